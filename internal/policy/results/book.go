package results

import (
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"github.com/mcpguard/mcpguard/internal/home"
	"github.com/mcpguard/mcpguard/internal/sys/disk"
	"github.com/mcpguard/mcpguard/internal/sys/limits"
)

const version = 1

// Kind is what has happened to a result.
type Kind string

// The kinds.
const (
	Gone    Kind = "gone"
	Retyped Kind = "type"
	Schema  Kind = "schema"
)

// DriftFinding is one change in a tool's results. It holds no value from them.
type DriftFinding struct {
	Tool   string    `json:"tool"`
	Kind   Kind      `json:"kind"`
	Path   string    `json:"path"`
	Detail string    `json:"detail"`
	Since  time.Time `json:"since"`
}

// book is one server's file. Only the daemon writes it.
type book struct {
	Tools    map[string]*shape `json:"tools"`
	Findings []DriftFinding    `json:"findings"`

	keys    int
	changed bool
}

func driftPath(h home.Dir, server string) string {
	// Two names may differ only in case, and a file system may ignore it.
	return filepath.Join(h.State("drift"), server+"-"+digest(server)+".json")
}

// DriftFindings lists a server's findings, oldest first.
func DriftFindings(h home.Dir, server string) ([]DriftFinding, error) {
	b, err := load(h, server)
	if err != nil {
		return nil, err
	}
	return b.Findings, nil
}

func load(h home.Dir, server string) (*book, error) {
	b, err := disk.ReadState[book](driftPath(h, server), version)
	if err != nil {
		return nil, fmt.Errorf("%w, so the results of %s are not watched; delete it to start afresh", err, server)
	}
	if b.Tools == nil {
		b.Tools = map[string]*shape{}
	}
	for _, s := range b.Tools {
		b.keys += s.size()
	}
	b.expire()
	return &b, nil
}

func (b *book) save(h home.Dir, server string) error {
	err := disk.WriteState(driftPath(h, server), version, *b)
	b.changed = err != nil
	return err
}

func (b *book) expire() {
	b.Findings = slices.DeleteFunc(b.Findings, func(f DriftFinding) bool { return time.Since(f.Since) > limits.DriftFindingLife })
}

// add is false for a finding that is there already, and for one too many.
func (b *book) add(f DriftFinding) bool {
	b.expire()
	others := 0
	for _, other := range b.Findings {
		if other.Tool == f.Tool {
			if others++; other.Detail == f.Detail || others >= limits.DriftFindings {
				return false
			}
		}
	}
	if len(b.Findings) >= 25*limits.DriftFindings {
		return false
	}
	b.Findings, b.changed = append(b.Findings, f), true
	return true
}
