package ledger

import (
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/mcpguard/mcpguard/internal/home"
	"github.com/mcpguard/mcpguard/internal/sys/disk"
	"github.com/mcpguard/mcpguard/internal/sys/limits"
)

const actsVersion = 1

// Act is a loosening of protection, or an agent's attempt at one. The audit log has it too, among a day of calls.
type Act struct {
	Time    time.Time `json:"time"`
	Caller  string    `json:"caller"`
	What    string    `json:"what"`
	Refused bool      `json:"refused,omitempty"`
}

func actsPath(h home.Dir) string { return h.State("loosened.json") }

// ReadActs lists the last day's, the oldest first.
func ReadActs(h home.Dir) ([]Act, error) {
	acts, err := disk.ReadState[[]Act](actsPath(h), actsVersion)
	if err != nil {
		return nil, fmt.Errorf("%w; delete it, and see `mcpguard log` for what was loosened", err)
	}
	return slices.DeleteFunc(acts, func(a Act) bool { return time.Since(a.Time) > 24*time.Hour }), nil
}

var addingAct sync.Mutex

// AddAct is for the holder of the home's lock. Past the limit it forgets attempts before deeds.
func AddAct(h home.Dir, act Act) error {
	addingAct.Lock()
	defer addingAct.Unlock()
	acts, _ := ReadActs(h) // the log has what a damaged file had
	if len(acts) >= limits.Acts {
		at := max(slices.IndexFunc(acts, func(a Act) bool { return a.Refused }), 0)
		acts = slices.Delete(acts, at, at+1)
	}
	act.Time = time.Now().UTC()
	return disk.WriteState(actsPath(h), actsVersion, append(acts, act))
}
