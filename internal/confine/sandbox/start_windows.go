package sandbox

import (
	"os/exec"

	"github.com/mcpguard/mcpguard/internal/sys/proc"
)

func abilities() (enforced, missing []string) {
	return nil, []string{"any limit on files, network and processes, for which mcpguard has no means on Windows; run the editor's servers in WSL 2"}
}

func (b *Box) start(cmd *exec.Cmd, umask int, proxy Proxy) (*proc.Tree, error) {
	_, missing := abilities()
	if err := b.accept(missing...); err != nil {
		return nil, err
	}
	address, err := b.serveOnHost(proxy)
	if err != nil {
		return nil, err
	}
	if cmd.Env, err = proxy.Environment(address, b.trust(), cmd.Env); err != nil {
		return nil, err
	}
	return proc.StartTree(cmd, umask)
}
