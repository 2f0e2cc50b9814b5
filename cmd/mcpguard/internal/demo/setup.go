package demo

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"

	"github.com/mcpguard/mcpguard/cmd/mcpguard/internal/editors"
	"github.com/mcpguard/mcpguard/cmd/mcpguard/internal/setup"
	"github.com/mcpguard/mcpguard/internal/sys/disk"
)

// setupAndUndo calls the package and not the command, which would refuse a binary of `go run`.
func setupAndUndo(s *stage) {
	token, path := rand.Text(), filepath.Join(s.folder, ".cursor", "mcp.json")
	before := fmt.Appendf(nil, `{"mcpServers": {"notes": {"command": %q, "args": ["demo", "server", "unused"], "env": {"NOTES_TOKEN": %q}}}}`, s.program, token)
	if !s.must(disk.Write(path, before)) {
		return
	}
	run := setup.Run{
		Home: s.home, Place: editors.Place{Home: s.folder, Cwd: s.folder, GOOS: runtime.GOOS, Env: s.command().Env}, Program: "mcpguard",
		Confirm: func(string) (bool, error) { return true, nil }, Out: io.Discard,
	}

	s.must(run.Setup(s.ctx))
	after, err := os.ReadFile(path)
	holding, searched := s.search(token)
	s.check(s.must(err) && bytes.Contains(after, []byte(`"connect"`)) && holding == 0,
		"the entry now runs `mcpguard connect notes`, and its token is in none of the %d files", searched)
	s.must(run.Undo(s.ctx))
	after, err = os.ReadFile(path)
	s.check(s.must(err) && bytes.Equal(after, before), "after --undo the file has the same bytes as before")
}
