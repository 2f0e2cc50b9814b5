package sandbox

import (
	"os"
	"os/exec"
	"slices"

	"github.com/mcpguard/mcpguard/internal/sys/proc"
)

const sandboxExec = "/usr/bin/sandbox-exec"

func abilities() (enforced, missing []string) {
	if _, err := os.Stat(sandboxExec); err != nil {
		return nil, []string{"any limit on files, network and processes, because " + sandboxExec +
			" is gone; upgrade mcpguard"}
	}
	return []string{"files", "network", "processes", "sockets"}, nil
}

func (b *Box) start(cmd *exec.Cmd, heritage proc.Heritage, proxy Proxy) (*proc.Tree, error) {
	_, missing := abilities()
	address, err := b.proxyOnHost(cmd, proxy, missing)
	if err != nil {
		return nil, err
	}
	if len(missing) == 0 {
		var loopback []string
		if !b.online {
			loopback = append([]string{address}, proxy.Forwards()...)
		}
		options := b.seatbelt(loopback, b.asksTrustd())
		cmd.Path, cmd.Args = sandboxExec, slices.Concat([]string{sandboxExec}, options, []string{"--", cmd.Path},
			cmd.Args[1:])
	}
	return proc.StartTree(cmd, heritage)
}
