package upstream

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/mcpguard/mcpguard/internal/confine/egress"
	"github.com/mcpguard/mcpguard/internal/confine/packages"
	"github.com/mcpguard/mcpguard/internal/confine/sandbox"
	"github.com/mcpguard/mcpguard/internal/home/config"
	"github.com/mcpguard/mcpguard/internal/home/control"
)

// confinement is the sandbox of one process, with its way out.
type confinement struct {
	*sandbox.Box
	proxy    *egress.Proxy
	server   string
	brokered map[string]*brokered
	among    *confinements
	walls    walls
}

// brokered is the real value of a secret, kept since the keychain is too slow to ask for each request.
type brokered struct {
	read    func(context.Context) (string, error)
	changes atomic.Int64

	mu    sync.Mutex // held while it is read, which may wait for the user
	value string
	as    int64 // of this many changes
}

func (b *brokered) current(ctx context.Context) (string, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if now := b.changes.Load(); b.value == "" || b.as != now {
		value, err := b.read(ctx)
		if err != nil {
			return "", err
		}
		b.value, b.as = value, now
	}
	return b.value, nil
}

// confine prepares a server's sandbox, and fills its definition with stand-ins for the brokered secrets.
func (l *Launcher) confine(
	ctx context.Context, cfg *config.Config, server *config.Server, locked *packages.Locked,
	origin *control.Origin, slots config.Slots,
) (*confinement, config.Filled, error) {
	read, given := slots.Secret, map[string]string{}
	entries := origin.Given
	if entries == nil && origin.Token == "" { // the sandbox was added after the editor had connected
		var err error
		entries, err = control.AskGiven(ctx, l.Home, origin)
		if err != nil {
			return nil, config.Filled{}, fmt.Errorf("cannot tell what its editor's entry gives it: %w; reconnect it",
				err)
		}
	}
	if server.PassEnv != nil || !server.Sandbox.Fenced() {
		server.PassEnv = append(slices.Clone(server.PassEnv), entries[server.Name]...)
	}
	slots.Secret = func(name string) (_ string, err error) {
		if !server.Sandbox.Brokers(name) {
			given[name], err = read(name)
		}
		return given[name], err
	}
	outline, err := server.Fill(slots) // with no brokered secret
	if err != nil {
		return nil, config.Filled{}, err
	}
	outline.Trial = origin.Trial != nil
	c := &confinement{server: server.Name, brokered: map[string]*brokered{}, among: &l.confined}
	c.Box, err = sandbox.New(l.Home, owner(server, origin), locked.Launch(outline), slots.Env)
	if err != nil {
		return nil, config.Filled{}, err
	}
	for name := range server.Sandbox.Broker {
		c.brokered[name] = &brokered{read: func(ctx context.Context) (string, error) {
			return l.secret(ctx, cfg, server, name, slots.Env)
		}}
	}
	current := func(ctx context.Context, name string) (string, error) { return c.brokered[name].current(ctx) }
	c.proxy, err = egress.New(egress.Options{
		Hosts: c.Hosts, Broker: server.Sandbox.Broker, Secret: current, Report: l.reporter(server, origin),
		Env: c.ProxyEnv(outline.Env, server.Sandbox.AllHosts()),
	})
	if err != nil {
		c.Close()
		return nil, config.Filled{}, err
	}
	c.walls = walls{l, server, c.Box, slots.Env}
	l.confined.Store(c, nil) // before a brokered secret is read, so that no change to it is missed
	slots.Secret = func(name string) (string, error) {
		if !server.Sandbox.Brokers(name) {
			return given[name], nil
		}
		value, err := current(ctx, name)
		if err != nil {
			return "", err
		}
		return c.proxy.StandIn(name, value), nil
	}
	filled, err := server.Fill(slots)
	if err != nil {
		c.close()
		return nil, config.Filled{}, err
	}
	return c, locked.Launch(filled), nil
}

func (c *confinement) close() {
	if c != nil {
		c.among.Delete(c)
		c.proxy.Close()
		c.Close()
	}
}

// confinements is the set of those in use.
type confinements struct{ sync.Map }

func (s *confinements) all(yield func(*confinement) bool) {
	for c := range s.Range {
		if !yield(c.(*confinement)) {
			return
		}
	}
}

// SecretChanged has each broker read the secret again for its next request.
func (l *Launcher) SecretChanged(name string) {
	for c := range l.confined.all {
		if secret := c.brokered[name]; secret != nil {
			secret.changes.Add(1)
		}
	}
}

// CutOff closes the way out of a server's sandboxes now, since its processes take a while to end.
func (l *Launcher) CutOff(server string) {
	for c := range l.confined.all {
		if c.server == server {
			c.proxy.Close()
		}
	}
}
