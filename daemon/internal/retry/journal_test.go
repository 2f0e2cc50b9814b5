package retry

import (
	"bytes"
	"errors"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// Whatever is done to the journal, the next daemon reads what was last flushed.
func TestTheJournalReadsBack(t *testing.T) {
	path := filepath.Join(t.TempDir(), "calls")
	j, _ := OpenJournal(path)
	defer j.Close()
	dice := rand.New(rand.NewPCG(1, 1)) //nolint:gosec // seeded, to repeat
	var open []*note
	for serial := range byte(200) {
		open = append(open, j.add(entry{Stage: stageHeld, Request: [8]byte{serial}}))
		j.change(open[dice.IntN(len(open))], func(e *entry) { e.Stage = stageSent })
		if at := dice.IntN(2 * len(open)); at < len(open) {
			j.erase(open[at])
			open = slices.Delete(open, at, at+1)
		}
		if dice.IntN(3) == 0 {
			_ = j.Flush()
		}
	}
	flushErr := j.Flush()
	next, err := OpenJournal(path)
	if err = errors.Join(flushErr, err); err != nil {
		t.Fatal(err)
	}
	defer next.Close()
	stages := func(notes []*note) map[byte]stage {
		all := map[byte]stage{}
		for _, n := range notes {
			all[n.Request[0]] = n.Stage
		}
		return all
	}
	if got, want := stages(next.givenUp(func(entry) bool { return true })), stages(open); !maps.Equal(got, want) {
		t.Errorf("read %v in place of %v", got, want)
	}
}

func FuzzJournal(f *testing.F) {
	f.Add([]byte(journalHeader + strings.Repeat("\x02", entrySize+3)))
	f.Add([]byte("mcpguard calls 2\n"))
	f.Fuzz(func(t *testing.T, data []byte) {
		path := filepath.Join(t.TempDir(), "calls")
		if err := os.WriteFile(path, data, 0o600); err != nil {
			t.Fatal(err)
		}
		j, err := OpenJournal(path)
		if known := len(data) == 0 || bytes.HasPrefix(data, []byte(journalHeader)); known != (err == nil) {
			t.Errorf("opened with %v", err)
		}
		defer j.Close()
		j.add(entry{Stage: stageSent})
		if err := j.Flush(); err != nil {
			t.Error(err)
		}
	})
}
