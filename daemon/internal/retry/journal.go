package retry

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/mcpguard/mcpguard/internal/sys/limits"
)

// Journal keeps, for the next daemon, which calls may have run unanswered and which have not left yet.
// It is a header and a row of fixed slots, so that a note costs one write and no rename. It is not
// synced: what outlives a power cut has no client left to retry it. It is safe for concurrent use.
type Journal struct {
	path    string
	writing sync.Mutex // taken before mu
	file    *os.File   // nil until it could be opened

	mu    sync.Mutex // never held over a write
	notes []*note    // by slot
	free  []int
	dirty []int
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
	if err := j.open(); err != nil {
		return j, err
	}
	data, err := io.ReadAll(j.file)
	slots, known := bytes.CutPrefix(data, []byte(journalHeader))
	if !known && len(data) > 0 {
		return j, errors.Join(fmt.Errorf("%s is damaged, or from a newer mcpguard", path), j.file.Truncate(0))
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

// Flush stores every change that has been made. What it cannot store is left for the next time.
func (j *Journal) Flush() error {
	j.writing.Lock()
	defer j.writing.Unlock()
	for {
		slot, e, found := j.takeDirty()
		if !found {
			return nil
		}
		if err := j.store(slot, e); err != nil {
			j.mu.Lock()
			defer j.mu.Unlock()
			j.touch(slot)
			return err
		}
	}
}

func (j *Journal) takeDirty() (slot int, e entry, found bool) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if len(j.dirty) == 0 {
		return 0, e, false
	}
	slot = j.dirty[0]
	j.dirty = slices.Delete(j.dirty, 0, 1)
	if n := j.notes[slot]; n != nil {
		e = n.entry
	}
	return slot, e, true
}

// touch keeps the slots in order, so that the header, which goes with the first, is written before any other.
func (j *Journal) touch(slot int) {
	if at, found := slices.BinarySearch(j.dirty, slot); !found {
		j.dirty = slices.Insert(j.dirty, at, slot)
	}
}

func (j *Journal) open() (err error) {
	if j.file == nil {
		_ = os.MkdirAll(filepath.Dir(j.path), 0o700) // if it fails, so does the next
		j.file, err = os.OpenFile(j.path, os.O_RDWR|os.O_CREATE, 0o600)
	}
	return err
}

func (j *Journal) store(slot int, e entry) error {
	if err := j.open(); err != nil {
		return err
	}
	data, _ := binary.Append(nil, binary.BigEndian, &e) // it has a fixed size
	at := len(journalHeader) + slot*entrySize
	if slot == 0 {
		data, at = append([]byte(journalHeader), data...), 0
	}
	_, err := j.file.WriteAt(data, int64(at))
	return err
}

func (j *Journal) add(e entry) *note {
	j.mu.Lock()
	defer j.mu.Unlock()
	n := &note{slot: len(j.notes), entry: e}
	if last := len(j.free) - 1; last >= 0 {
		n.slot, j.free = j.free[last], j.free[:last]
	} else {
		j.notes = append(j.notes, nil)
	}
	j.notes[n.slot] = n
	j.touch(n.slot)
	return n
}

// change edits a note, unless it has been erased.
func (j *Journal) change(n *note, edit func(*entry)) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if n == nil || j.notes[n.slot] != n {
		return
	}
	edit(&n.entry)
	j.touch(n.slot)
	if n.Stage == 0 {
		j.notes[n.slot], j.free = nil, append(j.free, n.slot)
	}
}

func (j *Journal) erase(n *note) { j.change(n, func(e *entry) { *e = entry{} }) }

func (j *Journal) giveUp(n *note) { j.change(n, func(e *entry) { e.Since = time.Now().UnixMilli() }) }

// givenUp lists the notes that nobody waits on any more and that match.
func (j *Journal) givenUp(match func(entry) bool) []*note {
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(j.notes), func(n *note) bool {
		return n == nil || n.Since == 0 || !match(n.entry)
	})
}

// Expire erases what is too old for a retry.
func (j *Journal) Expire() {
	old := func(e entry) bool { return time.Since(time.UnixMilli(e.Since)) >= limits.RetryMemory }
	for _, n := range j.givenUp(old) {
		j.erase(n)
	}
	_ = j.Flush() // if it fails, the next call that depends on it is refused
}
