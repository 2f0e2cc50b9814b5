package session

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/mcpguard/mcpguard/internal/limits"
)

// Journal keeps, for the next daemon, which calls may have run unanswered and which have not left yet.
// It is a header and a row of fixed slots, so that a note costs one write and no rename. It is not
// synced: what outlives a power cut has no client left to retry it. It is safe for concurrent use.
type Journal struct {
	mu    sync.Mutex
	path  string
	file  *os.File // nil until it could be opened
	notes []*note  // by slot
	free  []int
}

const journalHeader = "mcpguard calls 1\n"

// note is a call in the journal.
type note struct {
	slot int
	entry
}

// entry is what a slot holds. The digests are salted with the session's id, which the file does not have.
type entry struct {
	Stage            stage
	Session, Request [8]byte
	Attempt          [16]byte
	Since            int64 // in Unix milliseconds, when its answer was given up; zero before that
}

type stage byte

const (
	stageHeld stage = iota + 1 // no byte of it has left
	stageSent
)

var entrySize = binary.Size(entry{})

// OpenJournal takes over what the last daemon left. The journal works even with an error.
func OpenJournal(path string) (*Journal, error) {
	j := &Journal{path: path}
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return j, nil
	}
	slots, known := bytes.CutPrefix(data, []byte(journalHeader))
	if !known && len(data) > 0 {
		return j, errors.Join(fmt.Errorf("%s is damaged, or from a newer mcpguard", path), os.Remove(path))
	}
	for slot := range slices.Chunk(slots, entrySize) {
		n := &note{slot: len(j.notes)}
		_, _ = binary.Decode(slot, binary.BigEndian, &n.entry) // a short one stays empty
		j.notes = append(j.notes, n)
		switch {
		case n.Stage == 0:
			j.notes[n.slot], j.free = nil, append(j.free, n.slot)
		case n.Since == 0:
			j.giveUp(n)
		}
	}
	j.Expire()
	return j, err
}

// Close is due once the sessions have ended.
func (j *Journal) Close() { _ = j.file.Close() }

// add fails if the note could not be stored.
func (j *Journal) add(e entry) (*note, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	n := &note{slot: len(j.notes), entry: e}
	if last := len(j.free) - 1; last >= 0 {
		n.slot, j.free = j.free[last], j.free[:last]
	} else {
		j.notes = append(j.notes, nil)
	}
	if err := j.store(n.slot, e); err != nil {
		j.free = append(j.free, n.slot)
		return nil, err
	}
	j.notes[n.slot] = n
	return n, nil
}

func (j *Journal) store(slot int, e entry) (err error) {
	if j.file == nil {
		_ = os.MkdirAll(filepath.Dir(j.path), 0o700) // if it fails, so does the next
		if j.file, err = os.OpenFile(j.path, os.O_WRONLY|os.O_CREATE, 0o600); err != nil {
			return err
		}
	}
	data, _ := binary.Append(nil, binary.BigEndian, &e) // it has a fixed size
	at := len(journalHeader) + slot*entrySize
	if slot == 0 {
		data, at = append([]byte(journalHeader), data...), 0
	}
	_, err = j.file.WriteAt(data, int64(at))
	return err
}

// change stores what edit makes of a note, unless the note has been erased.
func (j *Journal) change(n *note, edit func(*entry)) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	if n == nil || j.notes[n.slot] != n {
		return nil
	}
	edit(&n.entry)
	if n.Stage == 0 {
		j.notes[n.slot], j.free = nil, append(j.free, n.slot)
	}
	return j.store(n.slot, n.entry)
}

// The next two only overwrite. Should that fail, the next daemon warns of a call once too often.
func (j *Journal) erase(n *note) { _ = j.change(n, func(e *entry) { *e = entry{} }) }

func (j *Journal) giveUp(n *note) {
	_ = j.change(n, func(e *entry) { e.Since = time.Now().UnixMilli() })
}

// givenUp lists the notes that nobody waits on any more and that match.
func (j *Journal) givenUp(match func(entry) bool) []*note {
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(j.notes), func(n *note) bool { return n == nil || n.Since == 0 || !match(n.entry) })
}

// Expire erases what is too old for a retry.
func (j *Journal) Expire() {
	for _, n := range j.givenUp(func(e entry) bool { return time.Since(time.UnixMilli(e.Since)) >= limits.RetryMemory }) {
		j.erase(n)
	}
}

func (s *Session) salted(text string) []byte {
	sum := sha256.Sum256([]byte(s.state.ID + " " + text))
	return sum[:]
}

func (s *Session) journalEntry(r *request, at stage) entry {
	return entry{Stage: at, Session: [8]byte(s.salted("")), Request: [8]byte(s.salted(r.message.ID.Key())), Attempt: r.attempt}
}

// journalHeld notes the calls that have to wait, so that a crash meanwhile leaves no doubt about them.
func (s *Session) journalHeld() {
	for _, r := range s.waiting {
		if r.call != 0 && r.note == nil && !r.committed {
			r.note, _ = s.host.Journal.add(s.journalEntry(r, stageHeld)) // without one, its outcome counts as unknown
		}
	}
}

// journalSent must succeed before a call leaves.
func (s *Session) journalSent(r *request) (err error) {
	if r.note != nil {
		return s.host.Journal.change(r.note, func(e *entry) { e.Stage = stageSent })
	}
	if s.mayBeRetried(r) {
		r.note, err = s.host.Journal.add(s.journalEntry(r, stageSent))
	}
	return err
}

// readJournal takes up what this session left undone in its last life.
func (s *Session) readJournal() {
	session := [8]byte(s.salted(""))
	for _, n := range s.host.Journal.givenUp(func(e entry) bool { return e.Session == session }) {
		if n.Stage == stageHeld {
			s.neverLeft = append(s.neverLeft, n.entry)
			s.host.Journal.erase(n)
		} else {
			s.unsettled = append(s.unsettled, &unsettled{attempt: n.Attempt, since: time.UnixMilli(n.Since), note: n})
		}
	}
}

// wasHeld reports whether a call that died with the last daemon is known not to have left it.
func (s *Session) wasHeld(r *request) bool {
	like := s.journalEntry(r, stageHeld)
	at := slices.IndexFunc(s.neverLeft, func(e entry) bool { return e.Request == like.Request && e.Attempt == like.Attempt })
	if at >= 0 {
		s.neverLeft = slices.Delete(s.neverLeft, at, at+1)
	}
	return at >= 0
}
