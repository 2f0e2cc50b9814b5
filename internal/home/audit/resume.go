package audit

import (
	"bytes"
	"fmt"
	"os"
	"slices"
	"time"
)

// The events that the log records about itself.
const (
	eventTorn     = "log_torn"
	eventHeadLost = "log_head_lost"
)

// resume finds where to write next, and repairs only what a crash can cause. After any other
// damage it carries on from the head in a new file, which leaves the break for Verify to find.
func (l *Log) resume(now time.Time) error {
	if err := os.MkdirAll(l.dir, 0o700); err != nil {
		return err
	}
	stored, lost, err := readHead(l.dir)
	if err != nil {
		return err
	}
	if !l.known {
		l.head = stored
	} else if lost == nil && stored != l.head {
		lost = errHeadDamaged
	}
	files, err := segments(l.dir, l.head.expired.file)
	if err != nil {
		return err
	}
	if lost == errHeadMissing && len(files) == 0 && l.head == emptyHead { //nolint:errorlint // never wrapped
		lost = nil // a new log
	}
	if lost != nil && !l.known {
		l.head, err = guessHead(files)
		if err != nil {
			return err
		}
	}
	next, torn, err := l.reopenNewest(files)
	if err != nil {
		return err
	}
	if lost != nil {
		// The loss enters the chain before there is a new head to hide it.
		l.head = next
		err = l.note(eventHeadLost, lost.Error(), now)
	} else {
		// In place if it can be, so that files can expire on a full disk.
		l.headFile, _ = os.OpenFile(headPath(l.dir), os.O_WRONLY, 0)
		err = l.saveHead(next)
	}
	if err != nil {
		return err
	}
	l.known = true
	if torn > 0 {
		return l.note(eventTorn, fmt.Sprintf("dropped %d bytes of a line that a crash left unfinished", torn), now)
	}
	return nil
}

func (l *Log) note(event, detail string, now time.Time) error {
	return l.commit((&Record{Event: event, Detail: detail}).appendFields(nil), now)
}

// reopenNewest opens the newest file, less a torn line, if the log ends at the head or carries on from it.
func (l *Log) reopenNewest(files []segment) (next head, torn int, err error) {
	next = l.head
	if len(files) == 0 {
		return next, 0, nil
	}
	l.segment = files[len(files)-1]
	end, torn, intact := findEnd(files, l.head.last)
	if !intact {
		return next, 0, nil
	}
	next.last = end
	file, err := os.OpenFile(l.segment.path, os.O_WRONLY, 0)
	if err != nil {
		return next, 0, nil //nolint:nilerr // a file that was made read-only must not stop the log
	}
	l.file = file
	info, err := file.Stat()
	if err != nil {
		return next, 0, err
	}
	l.size = info.Size() - int64(torn)
	if torn > 0 {
		err = file.Truncate(l.size)
	}
	return next, torn, err
}

// findEnd walks back from the last whole line, and calls the log intact if an unbroken chain leads to known.
func findEnd(files []segment, known mark) (end mark, torn int, intact bool) {
	var later entry
	for i, file := range slices.Backward(files) {
		done := false
		err := file.backward(func(line []byte, _ int64) bool {
			if i == len(files)-1 && later.seq == 0 && torn == 0 && unfinished(line) {
				torn = len(line)
				return true
			}
			e, ok := parseEntry(line)
			if later.seq == 0 {
				end = mark{e.link, file.number}
			} else {
				ok = ok && later.follows(e.link)
			}
			later = entry{e.link, bytes.Clone(e.body)}
			intact = ok && (e.link == known.link || e.follows(known.link))
			done = intact || !ok || e.seq <= known.seq
			return !done
		})
		if err != nil || done {
			return end, torn, intact
		}
	}
	// Files without a record are right only if they were begun after the known one.
	return known, torn, later.seq == 0 && known.file < files[0].number
}

// guessHead takes the files at their word, for want of a head.
func guessHead(files []segment) (head, error) {
	h := emptyHead
	if len(files) == 0 {
		return h, nil
	}
	err := files[0].forward(0, func(line []byte, _ int64) bool {
		if e, ok := parseEntry(line); ok && e.seq > 1 {
			h.expired = mark{link{e.seq - 1, unknownHash}, files[0].number - 1}
		}
		return false
	})
	h.last = h.expired
	for _, file := range slices.Backward(files) {
		if last, _, err := file.lastRecord(); err != nil || last.seq > 0 {
			h.last = last
			return h, err
		}
	}
	return h, err
}

// lastRecord returns the file's last readable record, or a seq of 0.
func (s segment) lastRecord() (last mark, at time.Time, err error) {
	err = s.backward(func(line []byte, _ int64) bool {
		e, ok := parseEntry(line)
		if r, err := decode(line); ok && err == nil {
			last, at = mark{e.link, s.number}, r.Time
		}
		return last.seq == 0
	})
	return last, at, err
}
