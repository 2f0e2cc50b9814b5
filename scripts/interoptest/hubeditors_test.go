//go:build interop && linux

package interoptest

import (
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// The silent server makes each editor sit out the whole wait that a hub has for it.
func TestEditorConnectsToTheHub(t *testing.T) {
	for _, e := range editors {
		t.Run(e.command, func(t *testing.T) {
			t.Parallel()
			m := newMachine(t)
			for name, command := range map[string][]string{"working": {"fixture"}, "broken": {"false"}, "silent": {"sleep", "600"}} {
				guarded(m, name, command)
			}
			e.configure(m, map[string][]string{
				"all":    {"sh", "-c", "mcpguard connect --all | tee -a " + filepath.Join(m.project, "all")},
				"search": {"sh", "-c", "mcpguard connect --all --search | tee -a " + filepath.Join(m.project, "search")},
			})
			stdout, stderr := m.run(e.command, "mcp", "list")
			screen := colours.ReplaceAllString(stdout+stderr, "")
			for name, tool := range map[string]string{"all": "working__test_simple_text", "search": "search_tools"} {
				if line := fmt.Sprintf(e.connected, name); !regexp.MustCompile(line).MatchString(screen) {
					t.Errorf("want %q in:\n%s", line, screen)
				}
				if given := m.read(filepath.Join(m.project, name)); e.command != "gemini" && !strings.Contains(given, `"`+tool+`"`) { // which only pings
					t.Errorf("want %s in:\n%s", tool, given)
				}
			}
		})
	}
}
