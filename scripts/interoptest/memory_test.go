//go:build interop && linux

package interoptest

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// By default server-memory keeps its graph beside its own code.
func TestSandboxedMemoryKeepsItsGraph(t *testing.T) {
	m := newMachine(t)
	const name = "@modelcontextprotocol/server-memory"
	// A copy of the real package, with the rest of node_modules within its reach.
	folder := filepath.Join(m.home, ".npm", "_npx", "0123", "node_modules", name)
	must(t, os.CopyFS(folder, os.DirFS(filepath.Join(npmDir, "node_modules", name))))
	must(t, os.Symlink(filepath.Join(npmDir, "node_modules"), filepath.Join(m.home, "node_modules")))

	config := filepath.Join(m.home, ".mcpguard", "config.toml")
	open := func(table string) *client {
		m.run("mcpguard", "daemon", "stop")
		m.write(config, table)
		return m.open(mcpGo, []string{"mcpguard", "connect", "s"})
	}
	remember := func(c *client, what string) {
		t.Helper()
		entities := `{"entities":[{"name":"` + what + `","entityType":"t","observations":[]}]}`
		expect(t, c.do(call("create_entities", entities)), what, "structuredContent")
	}
	graph := call("read_graph", `{}`)

	unconfined := "[servers.s]\ncommand = 'node'\nargs = ['" + folder + "/dist/index.js']\n"
	remember(open(unconfined), "before-the-sandbox")
	original := m.read(folder + "/dist/memory.jsonl")

	byNpx := "[servers.s]\ncommand = 'npx'\nargs = ['--offline', '" + name + "']\ncwd = '" + npmDir + "'\n"
	m.write(config, byNpx)
	suggested, _ := m.run("mcpguard", "sandbox", "suggest", "s")
	c := open(byNpx + suggested)
	expect(t, c.do(graph), "before-the-sandbox")
	remember(c, "inside-it")

	m.run("mcpguard", "daemon", "stop")
	must(t, os.RemoveAll(filepath.Join(m.home, ".mcpguard", "sandbox", "cache")))
	pinned := strings.Replace(byNpx, name, name+"@2026.8.31", 1)
	expect(t, open(pinned+suggested).do(graph), "before-the-sandbox", "inside-it")
	expect(t, open(unconfined).do(graph), "before-the-sandbox", "inside-it")
	if m.read(folder+"/dist/memory.jsonl") != original {
		t.Error("the original was changed")
	}

	own := byNpx + "env.MEMORY_FILE_PATH = '" + folder + "/dist/memory.jsonl'\n"
	m.write(config, own)
	suggested, _ = m.run("mcpguard", "sandbox", "suggest", "s")
	remember(open(own+suggested), "in-its-own-file")
	got := m.read(folder + "/dist/memory.jsonl")
	if !strings.Contains(got, "before-the-sandbox") || !strings.Contains(got, "in-its-own-file") {
		t.Errorf("the file that the config names has %s", got)
	}
}
