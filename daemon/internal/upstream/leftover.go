package upstream

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"sync"

	"github.com/mcpguard/mcpguard/internal/confine/sandbox"
	"github.com/mcpguard/mcpguard/internal/sys/proc"
)

// leftover is what the next daemon must end if this one is killed. It is a file while its server runs.
type leftover struct {
	Version   int        `json:"version"`
	Boot      string     `json:"boot"`
	Tree      *proc.Tree `json:"tree"`
	Container *container `json:"container,omitempty"`
}

const leftoverVersion = 1

func (l *Launcher) leftovers() string { return l.Home.State("running") }

func (l *Launcher) remember(running leftover) (forget func()) {
	running.Version, running.Boot = leftoverVersion, proc.Boot()
	data, _ := json.Marshal(running) // plain data
	path := filepath.Join(l.leftovers(), fmt.Sprintf("%d-%d.json", running.Tree.Root.PID, running.Tree.Root.Started))
	// One small write, and no sync: a power cut ends the processes too.
	err := os.MkdirAll(l.leftovers(), 0o700)
	if err == nil {
		err = os.WriteFile(path, data, 0o600)
	}
	if err != nil {
		l.Log.Warn("a server's processes would outlive a crash of the daemon", "error", err)
	}
	return func() { _ = os.Remove(path) }
}

// Sweep ends what a killed daemon left running. Their input has ended already, so they get little time.
func (l *Launcher) Sweep() {
	entries, _ := os.ReadDir(l.leftovers())
	var sweeps sync.WaitGroup
	for _, entry := range entries {
		sweeps.Go(func() {
			path := filepath.Join(l.leftovers(), entry.Name())
			data, err := os.ReadFile(path)
			var left leftover
			switch {
			case err != nil || json.Unmarshal(data, &left) != nil || left.Version != leftoverVersion || left.Tree == nil:
				l.Log.Warn("cannot read what an earlier daemon left running", "file", path)
			case left.Boot == proc.Boot():
				left.Tree.End(func() {}, grace/5)
				left.Container.stop(l.Log)
			}
			_ = os.Remove(path)
		})
	}
	sweeps.Wait()
	sandbox.Sweep(l.Home)
}
