package ledger

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"path/filepath"

	"github.com/mcpguard/mcpguard/internal/home"
	"github.com/mcpguard/mcpguard/internal/sys/disk"
	"github.com/mcpguard/mcpguard/internal/sys/limits"
)

const toolsVersion = 1

// Tools has the names that a server has listed, each with whether its last whole list had it.
type Tools map[string]bool

// toolsPath is by digest, since a file system may ignore the case of a name.
func toolsPath(h home.Dir, server string) string {
	return filepath.Join(h.State("tools"), fmt.Sprintf("%.12x.json", sha256.Sum256([]byte(server))))
}

// ReadTools is nil if no list has been seen. No call is judged by it, so a damaged file counts as none.
func ReadTools(h home.Dir, server string) Tools {
	tools, _ := disk.ReadState[Tools](toolsPath(h, server), toolsVersion)
	return tools
}

// NoteTools takes a whole list, and writes only if it is news.
func NoteTools(h home.Dir, server string, listed []string) error {
	was, now := ReadTools(h, server), Tools{}
	if len(was) <= limits.ListTools { // or the dropped ones are forgotten
		for name := range was {
			now[name] = false
		}
	}
	for _, name := range listed {
		now[name] = true
	}
	if was != nil && maps.Equal(was, now) {
		return nil
	}
	return disk.WriteState(toolsPath(h, server), toolsVersion, now)
}
