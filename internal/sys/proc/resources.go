package proc

import (
	"os/exec"
	"sync"
)

// Resources is a process's limit on open files and its priority, which its children inherit.
type Resources struct {
	Files     uint64 `json:"files"`
	MostFiles uint64 `json:"most_files"` // the hard limit
	Nice      int    `json:"nice"`
}

// granted holds the Resources of commands that are about to start.
var granted sync.Map

// Grant has StartTree start cmd with r in place of this process's own, whatever a sandbox makes of cmd
// before that. A nil r changes nothing.
func (r *Resources) Grant(cmd *exec.Cmd) (forget func()) {
	if r != nil {
		granted.Store(cmd, *r)
	}
	return func() { granted.Delete(cmd) }
}
