package front

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"net"
	"net/netip"
	"os"

	"github.com/mcpguard/mcpguard/daemon/internal/session"
	"github.com/mcpguard/mcpguard/internal/sys/disk"
)

// Rebind follows the config: it ends the tokens of servers that are gone, and listens where it says.
func (w *Web) Rebind() {
	w.binding.Lock()
	defer w.binding.Unlock()
	if !w.open {
		return
	}
	w.saving.Lock()
	finish, _ := w.followTokens() // status and revoke report what is wrong with the file
	w.saving.Unlock()
	w.work.Go(finish)
	address, local := w.host.Config().ListenAddress()
	if !local || w.listener != nil && address == w.asked {
		return
	}
	w.unbind()
	listener, err := w.bind(address)
	if w.asked, w.problem = address, err; err == nil {
		w.listener = listener
		w.work.Go(func() { _ = w.server.Serve(listener) })
	}
}

func (w *Web) unbind() {
	if w.listener != nil {
		_ = w.listener.Close()
	}
	w.listener, w.problem = nil, session.ErrClosing
}

func (w *Web) url() (string, error) {
	w.binding.Lock()
	defer w.binding.Unlock()
	if w.listener == nil {
		return "", w.problem
	}
	return "http://" + w.listener.Addr().String(), nil
}

// rememberedPort is the file that keeps URLs in editors' configs valid across restarts.
type rememberedPort struct {
	Version int    `json:"version"`
	Port    uint16 `json:"port"`
}

func (w *Web) bind(address netip.AddrPort) (net.Listener, error) {
	if address.Port() == 0 {
		path := w.home.State("port.json")
		data, err := os.ReadFile(path)
		if errors.Is(err, fs.ErrNotExist) {
			return bindFree(address.Addr(), path)
		}
		var remembered rememberedPort
		if err != nil || json.Unmarshal(data, &remembered) != nil || remembered.Version != 1 || remembered.Port == 0 {
			return nil, fmt.Errorf("%s cannot be read; set `listen` in the config, or delete the file to get a new port", path)
		}
		address = netip.AddrPortFrom(address.Addr(), remembered.Port)
	}
	listener, err := net.Listen("tcp", address.String())
	if err != nil {
		return nil, fmt.Errorf("the port is taken or closed to you (%w); end what uses it, or set another `listen` in the config", err)
	}
	return listener, nil
}

// bindFree chooses a port below those that systems give to outgoing connections, so that it is likely
// to be free the next time too.
func bindFree(addr netip.Addr, path string) (listener net.Listener, err error) {
	const first, count = 20_000, 12_000
	for range 50 {
		port := first + rand.N[uint16](count)
		if listener, err = net.Listen("tcp", netip.AddrPortFrom(addr, port).String()); err != nil {
			continue
		}
		data, _ := json.Marshal(rememberedPort{1, port})
		if err = disk.Write(path, data); err == nil {
			return listener, nil
		}
		_ = listener.Close()
		break
	}
	return nil, fmt.Errorf("no port could be had and remembered (%w); set `listen` in the config", err)
}
