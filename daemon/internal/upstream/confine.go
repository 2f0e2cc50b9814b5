package upstream

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/mcpguard/mcpguard/daemon/internal/egress"
	"github.com/mcpguard/mcpguard/internal/config"
	"github.com/mcpguard/mcpguard/internal/sandbox"
)

// confinement is the sandbox of one process, with its way out.
type confinement struct {
	*sandbox.Box
	proxy    *egress.Proxy
	server   string
	brokered map[string]*brokered
	among    *confinements
}

// brokered is the real value of a secret, kept since the keychain is too slow to ask for each request.
type brokered struct {
	changes atomic.Int64

	mu    sync.Mutex // held while it is read, which may wait for the user
	value string
	as    int64 // of this many changes
}

func (b *brokered) current(read func() (string, error)) (string, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if now := b.changes.Load(); b.value == "" || b.as != now {
		value, err := read()
		if err != nil {
			return "", err
		}
		b.value, b.as = value, now
	}
	return b.value, nil
}

// confine prepares a server's sandbox, and fills its definition with stand-ins for the brokered secrets.
func (l *Launcher) confine(ctx context.Context, cfg *config.Config, server *config.Server, slots config.Slots) (*confinement, config.Filled, error) {
	read := slots.Secret
	slots.Secret = func(string) (string, error) { return "", nil }
	outline, err := server.Fill(slots)
	if err != nil {
		return nil, config.Filled{}, err
	}
	c := &confinement{server: server.Name, brokered: map[string]*brokered{}, among: &l.confined}
	if c.Box, err = sandbox.New(l.Home, server, outline, slots.Env); err != nil {
		return nil, config.Filled{}, err
	}
	for name := range server.Sandbox.Broker {
		c.brokered[name] = new(brokered)
	}
	env := slots.Env
	current := func(ctx context.Context, name string) (string, error) {
		return c.brokered[name].current(func() (string, error) { return l.secret(ctx, cfg, server, name, env) })
	}
	c.proxy, err = egress.New(egress.Options{Hosts: c.Hosts, Broker: server.Sandbox.Broker, Secret: current, Env: env, Report: l.reporter(server)})
	if err != nil {
		c.Close()
		return nil, config.Filled{}, err
	}
	l.confined.add(c) // before a secret is read, so that no change to it is missed
	slots.Secret = func(name string) (string, error) {
		if !server.Sandbox.Brokers(name) {
			return read(name)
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
	return c, filled, nil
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

func (s *confinements) add(c *confinement) { s.Store(c, nil) }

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
