//go:build unix

package sandbox

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/mcpguard/mcpguard/internal/home"
	"github.com/mcpguard/mcpguard/internal/home/config"
)

func TestDataIsCarriedOverOnceAndThroughNoLink(t *testing.T) {
	user := t.TempDir()
	h := home.Dir(user + "/.mcpguard")
	const file = "/node_modules/@modelcontextprotocol/server-memory/dist/memory.jsonl"
	write := func(path, text string) {
		must(t, os.MkdirAll(filepath.Dir(path), 0o700))
		must(t, os.WriteFile(path, []byte(text), 0o700)) //nolint:gosec // one is a program
	}
	write(user+"/bin/mcp-server-memory", "")
	write(user+"/.npm/_npx/stale"+file, "stale")
	must(t, os.Chtimes(user+"/.npm/_npx/stale"+file, time.Time{}, time.Unix(1, 0)))
	write(user+"/.npm/_npx/used"+file, "outside")
	write(caches(h)+"/s/1/npm/_npx/a"+file, "inside")
	write(user+"/private/a"+file, "not the server's")
	must(t, os.MkdirAll(caches(h)+"/s/2/npm", 0o700))
	must(t, os.Symlink(user+"/private", caches(h)+"/s/2/npm/_npx"))

	server := &config.Server{
		Name:   "s",
		Launch: config.Launch{Command: user + "/bin/mcp-server-memory", Sandbox: &config.Sandbox{}},
	}
	plan := func(env ...string) (*Box, error) {
		return New(h, server, config.Filled{Command: server.Command, Dir: user, Env: append(env, "HOME="+user)}, nil)
	}
	kept := dataFolder(h, "s") + "/memory.jsonl"
	for _, want := range []string{"outside\ninside\n", "since"} {
		box, err := plan()
		must(t, err)
		if got, _ := os.ReadFile(kept); string(got) != want || box.settings[0] != "MEMORY_FILE_PATH="+kept {
			t.Errorf("%v holds %q, not %q", box.settings, got, want)
		}
		write(kept, "since")
	}
	if _, err := plan(
		"MEMORY_FILE_PATH=" + user + "/graph/memory.jsonl",
	); err == nil ||
		!strings.Contains(err.Error(), "/graph in write") {
		t.Errorf("a file that the sandbox hides: %v", err)
	}
}
