package sandbox

import (
	_ "embed" // the script
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/mcpguard/mcpguard/internal/sys/proc"
)

//go:embed rename.cjs
var renameScript []byte

func (n *needs) isNode() bool {
	return slices.ContainsFunc(n.paths, func(path string) bool { return filepath.Base(path) == "node" })
}

// mendRenames has Node load the script with which it can move a file between two granted folders.
func (b *Box) mendRenames(env []string) error {
	script := filepath.Join(b.trust(), "mcpguard-rename.cjs")
	option := `--require "` + strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(script) + `" `
	b.settings = append(b.settings, "NODE_OPTIONS="+strings.TrimSpace(option+proc.Getenv(env, "NODE_OPTIONS")))
	return os.WriteFile(script, renameScript, 0o600)
}
