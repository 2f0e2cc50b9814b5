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

// launchers stand between an editor and one of its servers: the shells, and Claude Desktop's helper on macOS.
var launchers = strings.Fields("sh ash bash csh dash fish ksh nu tcsh zsh cmd powershell pwsh disclaimer")

// Agent names the editor that started this process: its nearest ancestor that is not a launcher.
func Agent() string {
	const ancestors = 16 // Windows reuses a dead parent's pid, which can close a loop
	p, _ := inspect(os.Getppid())
	for range ancestors {
		parent, ok := inspect(p.parent)
		if !ok || !slices.Contains(launchers, strings.TrimSuffix(strings.ToLower(p.name), ".exe")) {
			break
		}
		p = parent
	}
	return fmt.Sprintf("%s-%d-%x", p.name, p.PID, p.Started)
}
