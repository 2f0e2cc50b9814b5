//go:build !linux

package sandbox

import (
	"errors"
	"os/exec"
)

// proxyOnHost gives a server that has no network of its own its proxy, if what is missing may be.
func (b *Box) proxyOnHost(cmd *exec.Cmd, proxy Proxy, missing []string) (address string, err error) {
	if err := b.accept(missing...); err != nil {
		return "", err
	}
	address, err = b.serveOnHost(proxy)
	if err != nil || b.online {
		return "", err
	}
	cmd.Env, err = proxy.Environment(address, b.trust(), cmd.Env)
	return address, err
}

// Only mounts need these.
func exchange(_, _ string) error { return errors.ErrUnsupported }
func (*Box) lend(string)         {}
