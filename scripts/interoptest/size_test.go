//go:build interop && linux

package interoptest

import (
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// validatedCall is one call by the official TypeScript client, which holds the result to the tool's output schema.
func (m *machine) validatedCall(command []string, tool, arguments string) string {
	m.t.Helper()
	out, _ := m.run(slices.Concat([]string{"node", filepath.Join(npmDir, "calltool.js"), tool, arguments}, command)...)
	return out
}

func TestMaxResultSatisfiesTheClient(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	text := strings.Repeat("a \"quoted\" line, é 😀\n", 20_000)
	m.write(filepath.Join(m.project, "large.txt"), text)
	m.write(filepath.Join(m.home, ".mcpguard", "config.toml"), "[defaults]\nmax_result = '8KB'\ndrop_fields = ['content']\n")

	got := m.validatedCall(guarded(m, "files", filesystem), "read_text_file", `{"path":"large.txt"}`)
	path := regexp.MustCompile(regexp.QuoteMeta(m.home) + `[/.\w]+\.txt`).FindString(got)
	if len(got) > 8<<10 || path == "" || !strings.Contains(got, `"structuredContent":{"content":"a \"quoted\" line`) {
		t.Fatalf("got %d bytes: %.9000s", len(got), got)
	}
	if m.read(path) != text {
		t.Error("the file is not the text that was read")
	}

	// The client does reject a result whose required key is gone.
	careless := []string{"sh", "-c", `mcp-server-filesystem . | sed -u 's/"structuredContent":{"content"/"structuredContent":{"other"/'`}
	if got := m.validatedCall(careless, "list_directory", `{"path":"."}`); !strings.Contains(got, "does not match the tool's output schema") {
		t.Errorf("the client accepted %s", got)
	}
}
