package front

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/mcpguard/mcpguard/daemon/internal/session"
	"github.com/mcpguard/mcpguard/internal/home"
	"github.com/mcpguard/mcpguard/internal/home/control"
	"github.com/mcpguard/mcpguard/internal/sys/disk"
	"github.com/mcpguard/mcpguard/internal/sys/limits"
	"github.com/mcpguard/mcpguard/internal/sys/proc"
)

// Web is the HTTP front. A request travels door.go, endpoint.go, then modern.go or legacy.go, and from
// a visit takes the same path as a shim's.
type Web struct {
	home      home.Dir
	host      *session.Host
	server    *http.Server
	strangers strangers
	refused   tally
	work      sync.WaitGroup

	binding  sync.Mutex
	open     bool
	listener net.Listener
	asked    netip.AddrPort // what the config said when listener was bound
	problem  error

	saving  sync.Mutex        // of the token file; taken after binding and before mu
	ended   map[string]string // why, by token id; no file brings these back
	mu      sync.RWMutex
	holders map[string]*holder // by the token's hash; changed under saving too
}

// NewWeb neither listens nor reads anything until Start.
func NewWeb(h home.Dir, host *session.Host) *Web {
	w := &Web{home: h, host: host, ended: map[string]string{}, holders: map[string]*holder{}}
	w.server = &http.Server{
		Handler:                      http.HandlerFunc(w.door),
		ReadHeaderTimeout:            limits.HeaderTime,
		IdleTimeout:                  2 * time.Minute,
		MaxHeaderBytes:               limits.HeaderBytes,
		ConnContext:                  w.strangers.arrive,
		ConnState:                    w.strangers.watch,
		DisableGeneralOptionsHandler: true,
		ErrorLog:                     slog.NewLogLogger(host.Log.Handler(), slog.LevelWarn),
	}
	return w
}

// Start loads the tokens and listens. A failure of either shows in status, and stops nothing else.
func (w *Web) Start() {
	w.removeStraySessions()
	w.binding.Lock()
	w.open = true
	w.binding.Unlock()
	w.Rebind()
}

// Run looks after the front until ctx ends, then ends its sessions, which the next daemon can resume.
func (w *Web) Run(ctx context.Context) {
	for ctx.Err() == nil {
		select {
		case <-ctx.Done():
		case <-time.After(proc.UntilBeat()):
			w.sweep()
		}
		w.Rebind() // also on the way out: it is the last chance to save a revocation
	}
	w.binding.Lock()
	w.open = false
	w.unbind()
	w.binding.Unlock()
	for _, h := range w.allHolders() {
		w.work.Go(func() { h.end(context.Cause(ctx), false) })
	}
	w.work.Wait()
	grace, cancel := context.WithTimeout(context.Background(), 200*time.Millisecond)
	defer cancel()
	_ = w.server.Shutdown(grace)
	_ = w.server.Close()
}

func (w *Web) allHolders() []*holder {
	w.mu.RLock()
	defer w.mu.RUnlock()
	return slices.Collect(maps.Values(w.holders))
}

// sweep stops the servers of abandoned sessions.
func (w *Web) sweep() {
	for _, h := range w.allHolders() {
		for _, v := range h.allVisits() {
			if abandoned, _ := v.abandoned(); abandoned {
				w.work.Go(v.park)
			}
		}
	}
}

// Status describes the front.
func (w *Web) Status() control.HTTP {
	status := control.HTTP{Tokens: len(w.allHolders()), Refused: w.refused.all()}
	var err error
	status.URL, err = w.url()
	if err != nil {
		status.Problem = err.Error()
	}
	return status
}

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
	w.asked, w.problem = address, err
	if err == nil {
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
	disk.Versioned
	Port uint16 `json:"port"`
}

var portFormat = disk.Format{Version: 1, Repair: "set `listen` in the config, or delete the file to get a new port"}

func (p *rememberedPort) Sound() bool { return p.Port != 0 }

func (w *Web) bind(address netip.AddrPort) (net.Listener, error) {
	if address.Port() == 0 {
		path := w.home.State("port.json")
		var remembered rememberedPort
		if err := portFormat.Read(path, &remembered); err != nil {
			return nil, err
		} else if remembered.Port == 0 {
			return bindFree(address.Addr(), path)
		}
		address = netip.AddrPortFrom(address.Addr(), remembered.Port)
	}
	listener, err := net.Listen("tcp", address.String())
	if err != nil {
		return nil, fmt.Errorf("the port is taken or closed to you (%w); end what uses it, or set another `listen` "+
			"in the config", err)
	}
	return listener, nil
}

// bindFree chooses a port below those that systems give to outgoing connections, so that it is likely
// to be free the next time too.
func bindFree(addr netip.Addr, path string) (listener net.Listener, err error) {
	const first, count = 20_000, 12_000
	for range 50 {
		port := first + rand.N[uint16](count)
		listener, err = net.Listen("tcp", netip.AddrPortFrom(addr, port).String())
		if err != nil {
			continue
		}
		err = portFormat.Write(path, &rememberedPort{Port: port})
		if err == nil {
			return listener, nil
		}
		_ = listener.Close()
		break
	}
	return nil, fmt.Errorf("no port could be had and remembered (%w); set `listen` in the config", err)
}
