package proc

import (
	"fmt"
	"os"
	"slices"
	"strings"
)

// Identity names one process, also after its pid has been used again.
type Identity struct {
	PID     int   `json:"pid"`
	Started int64 `json:"started"`
}

type process struct {
	Identity
	parent int
	name   string
	zombie bool
}

var shells = []string{"sh", "ash", "bash", "csh", "dash", "fish", "ksh", "nu", "tcsh", "zsh", "cmd", "powershell", "pwsh"}

// Agent names the editor that started this process: its nearest ancestor that is not a shell.
func Agent() string {
	const ancestors = 16 // Windows reuses a dead parent's pid, which can close a loop
	p, _ := inspect(os.Getppid())
	for range ancestors {
		parent, ok := inspect(p.parent)
		if !ok || !slices.Contains(shells, strings.TrimSuffix(strings.ToLower(p.name), ".exe")) {
			break
		}
		p = parent
	}
	return fmt.Sprintf("%s-%d-%x", p.name, p.PID, p.Started)
}
