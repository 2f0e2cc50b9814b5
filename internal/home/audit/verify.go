package audit

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
)

// Damage is what happened to the log. The chain proves where it broke; the kind is the likeliest cause.
type Damage string

// The kinds of damage.
const (
	Changed     Damage = "changed"
	Removed     Damage = "removed"
	Inserted    Damage = "inserted"
	Reordered   Damage = "reordered"
	FileDeleted Damage = "file_deleted"
	CutOff      Damage = "cut_off"
	HeadLost    Damage = "head_lost"
)

// Problem is one break in the chain.
type Problem struct {
	Kind   Damage `json:"kind"`
	File   string `json:"file"`
	Line   int    `json:"line"` // 0 where no line is left to point at
	Seq    uint64 `json:"seq"`  // the record that belongs there
	Detail string `json:"detail"`
}

// Report is what Verify found.
type Report struct {
	OK       bool      `json:"ok"`
	Files    int       `json:"files"`
	Records  int       `json:"records"`
	Expired  uint64    `json:"expired"` // how many records came before the oldest that is kept
	LastSeq  uint64    `json:"last_seq"`
	LastHash string    `json:"last_hash"`
	Torn     int       `json:"torn"`     // unfinished lines, which are not damage
	Problems []Problem `json:"problems"` // the first maxProblems, in the log's order
}

const maxProblems = 20

// Verify checks the chain from the oldest record kept to the head. The daemon may be writing meanwhile.
func Verify(dir string) (Report, error) {
	// A pass can overlap the log's creation, an expiry or a write that is taken back. Damage is what stays.
	var report, before Report
	var err error
	for range 5 {
		report, err = verifyOnce(dir)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err != nil || report.OK || len(before.Problems) > 0 && before.Problems[0] == report.Problems[0] {
			break
		}
		before = report
	}
	if err != nil {
		return Report{}, fmt.Errorf("cannot verify the audit log: %w", err)
	}
	return report, nil
}

func verifyOnce(dir string) (Report, error) {
	// The head is read first, so a running writer can only put the log ahead of it.
	h, lost, err := readHead(dir)
	if err != nil {
		return Report{}, err
	}
	files, err := segments(dir, h.expired.file)
	if err != nil {
		return Report{}, err
	}
	v := verifier{Report: Report{Files: len(files), Problems: []Problem{}}, file: segment{path: dir}}
	if lost != nil && (len(files) > 0 || errors.Is(lost, errHeadDamaged)) {
		v.Problems = append(v.Problems, Problem{Kind: HeadLost, File: headPath(dir), Detail: lost.Error() + lossHidden})
		h, err = guessHead(files)
		if err != nil {
			return Report{}, err
		}
	}
	v.head, v.previous, v.Expired, v.file.number = h.last, h.expired.link, h.expired.seq, h.expired.file
	for i, file := range files {
		v.fileBefore, v.file, v.line = v.file.number, file, 0
		var failed error
		err := file.forward(0, func(line []byte, _ int64) bool {
			failed = v.check(line, i == len(files)-1)
			return failed == nil
		})
		if err = errors.Join(err, failed); err != nil {
			return Report{}, err
		}
	}
	v.checkEnd()
	v.OK, v.LastSeq, v.LastHash = len(v.Problems) == 0, v.previous.seq, string(v.previous.hash[:])
	return v.Report, nil
}

const lossHidden = ", so records lost from either end would not show"

// verifier carries on past a break, so that old damage does not hide new.
type verifier struct {
	Report
	head       mark
	file       segment
	fileBefore uint64
	line       int
	previous   link
	broken     bool     // the line before was a problem
	branch     link     // where the chain was left at the last break
	open       *Problem // the last break, while later lines can still explain it
}

func (v *verifier) check(line []byte, newest bool) error {
	v.line++
	wasBroken := v.broken
	e, ok := parseEntry(line)
	switch {
	case unfinished(line) && newest && v.previous.seq >= v.head.seq:
		v.Torn++ // the head moves only once a line is whole
		return nil
	case unfinished(line):
		v.breakAt(CutOff, link{v.previous.seq + 1, unknownHash},
			"the file ends in the middle of a record that was once whole")
		return nil
	case !ok && wasBroken:
		v.previous = link{v.previous.seq + 1, unknownHash}
		return nil
	case !ok:
		v.breakAt(Changed, link{v.previous.seq + 1, unknownHash}, "the line is no longer a record")
		return nil
	}
	v.Records++
	v.broken = false
	switch {
	case e.follows(v.previous):
		if e.seq == v.head.seq && e.hash != v.head.hash {
			v.add(Changed, e.seq,
				"the record is not the one that the head names: the chain was rewritten at or before it")
		}
		v.previous = e.link
		return v.checkContent(line, e.seq)
	case e.follows(v.branch):
		if v.open != nil && (v.open.Kind == Removed || v.open.Kind == FileDeleted) {
			v.explain(Reordered, "records are out of order")
		} else {
			v.explain(Inserted, notWritten)
		}
		v.branch = v.previous
	case wasBroken || v.previous.hash == unknownHash && e.seq == v.previous.seq+1:
		if wasBroken && e.seq == v.branch.seq+2 && v.open != nil && v.open.Kind != CutOff {
			v.explain(Changed, hashDiffers)
		}
	case e.seq == v.previous.seq+1:
		v.breakAt(Changed, e.link, hashDiffers)
	case e.seq <= v.previous.seq:
		v.breakAt(Inserted, e.link, notWritten)
	case v.line == 1 && v.file.number > v.fileBefore+1:
		v.breakAt(FileDeleted, e.link, fmt.Sprintf("file %08d was deleted: %s", v.fileBefore+1,
			missing(v.previous.seq+1, e.seq-1)))
	default:
		v.breakAt(Removed, e.link, missing(v.previous.seq+1, e.seq-1)+" before this line")
	}
	v.previous = e.link
	return nil
}

const (
	hashDiffers = "the record does not match its hash"
	notWritten  = "the line does not belong here"
)

// checkContent looks at what a sound line says. Few say anything about the log, so few are decoded.
func (v *verifier) checkContent(line []byte, seq uint64) error {
	if bytes.HasPrefix(line, currentPrefix) && !bytes.Contains(line, []byte(`,"event":"log_`)) {
		return nil
	}
	switch r, err := decode(line); {
	case errors.Is(err, errNotRecord):
		v.add(Changed, seq, "the line is no longer a record")
	case err != nil:
		return fmt.Errorf("%s:%d is %w", v.file.path, v.line, err)
	case r.Event == eventTorn:
		v.Torn++
	case r.Event == eventHeadLost:
		v.add(HeadLost, seq, "before this record, "+r.Detail+lossHidden)
	}
	return nil
}

var currentPrefix = fmt.Appendf(nil, "%s%d,", linePrefix, format)

func (v *verifier) checkEnd() {
	end := max(v.previous.seq, v.branch.seq)
	if v.broken {
		end = max(end, v.branch.seq+1)
	}
	if end >= v.head.seq {
		return
	}
	v.line++
	if v.file.number >= v.head.file && v.Files > 0 {
		v.add(CutOff, end+1, missing(end+1, v.head.seq)+" from the end")
		return
	}
	if v.Files > 0 {
		v.file.path = filepath.Dir(v.file.path)
	}
	v.line = 0
	v.add(FileDeleted, end+1, fmt.Sprintf("the newest file, %08d, was deleted: %s", v.head.file,
		missing(end+1, v.head.seq)))
}

// breakAt reports this line, and takes the chain up again from next.
func (v *verifier) breakAt(kind Damage, next link, detail string) {
	v.open = v.add(kind, v.previous.seq+1, detail)
	v.branch, v.previous, v.broken = v.previous, next, true
}

func (v *verifier) explain(kind Damage, detail string) {
	if v.open != nil {
		v.open.Kind, v.open.Detail, v.open = kind, detail, nil
	}
}

func (v *verifier) add(kind Damage, seq uint64, detail string) *Problem {
	if len(v.Problems) == maxProblems {
		return nil
	}
	// All the room is taken at once, so that the pointers stay good.
	v.Problems = append(slices.Grow(v.Problems, maxProblems-len(v.Problems)), Problem{
		kind, v.file.path, v.line, seq, detail,
	})
	return &v.Problems[len(v.Problems)-1]
}

func missing(from, to uint64) string {
	if from == to {
		return fmt.Sprintf("record %d is missing", from)
	}
	return fmt.Sprintf("records %d to %d are missing", from, to)
}
