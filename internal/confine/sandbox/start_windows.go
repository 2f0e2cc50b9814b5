package sandbox

import (
	"os/exec"

	"github.com/mcpguard/mcpguard/internal/sys/proc"
)

func abilities() (enforced, missing []string) {
	return nil, []string{"any limit on files, network and processes, for which mcpguard has no means on Windows; run " +
		"the editor's servers in WSL 2"}
}

func (b *Box) start(cmd *exec.Cmd, heritage proc.Heritage, proxy Proxy) (*proc.Tree, error) {
	_, missing := abilities()
	if _, err := b.proxyOnHost(cmd, proxy, missing); err != nil {
		return nil, err
	}
	return proc.StartTree(cmd, heritage)
}
