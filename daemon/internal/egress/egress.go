// Package egress is a sandboxed server's only way out: a proxy to the hosts that are listed, and
// a broker that puts real secrets in place of the stand-ins that the server holds.
package egress

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"github.com/mcpguard/mcpguard/internal/confine/outbound"
	"github.com/mcpguard/mcpguard/internal/sys/hosts"
	"github.com/mcpguard/mcpguard/internal/sys/limits"
)

// Options describe the way out of one process.
type Options struct {
	Hosts  []string
	Broker map[string][]string // by secret, the hosts that get its real value; they need not be in Hosts
	// Secret returns the current real value. It is called for each request, and each piece of a reply.
	Secret func(ctx context.Context, name string) (string, error)
	Env    []string       // the server's, for the company's proxy and certificates
	Report func(Decision) // called for each tunnel and request, from many goroutines

	Resolve outbound.Resolver // nil for the system's
	Dial    outbound.Dialer   // nil for the system's
}

// Decision is what became of one attempt to get out. It holds no secret.
type Decision struct {
	Address string // host:port, or a name that was looked up; empty if the server named none that can be read
	Allowed bool
	Reason  string // why it was refused, or why an allowed host was not reached
	Entry   string // what to add to hosts to allow it, where that would help
}

// Proxy serves one process.
type Proxy struct {
	ctx       context.Context
	cancel    context.CancelFunc
	listed    []hosts.Pattern
	broker    broker
	authority *authority // nil with no broker
	fence     *outbound.Fence
	password  string // keeps out other processes, where the listener is on the machine's own loopback
	slots     chan struct{}
	env       []string
	report    func(Decision)
}

// New returns a proxy that listens nowhere yet.
func New(o Options) (*Proxy, error) {
	p := &Proxy{password: rand.Text(), slots: make(chan struct{}, limits.EgressConnections), env: o.Env, report: o.Report}
	p.broker.current, p.broker.hosts = o.Secret, map[string][]hosts.Pattern{}
	if p.report == nil {
		p.report = func(Decision) {}
	}
	for name, list := range o.Broker {
		for _, text := range list {
			pattern, err := hosts.ParseBroker(text)
			if err != nil {
				return nil, fmt.Errorf("broker: %w", err)
			}
			p.broker.hosts[name], p.listed = append(p.broker.hosts[name], pattern), append(p.listed, pattern)
		}
	}
	if len(p.listed) > 0 {
		var err error
		if p.authority, err = newAuthority(p.listed); err != nil {
			return nil, err
		}
	}
	for _, text := range o.Hosts {
		pattern, err := hosts.Parse(text)
		if err != nil {
			return nil, fmt.Errorf("hosts: %w", err)
		}
		p.listed = append(p.listed, pattern)
	}
	p.ctx, p.cancel = context.WithCancel(context.Background())
	p.fence = outbound.NewFence(p.ctx, o.Env, p.listsAddress, o.Resolve, patiently(o.Dial))
	return p, nil
}

// Close closes every listener and connection.
func (p *Proxy) Close() { p.cancel() }

func matches(list []hosts.Pattern, to hosts.Target) bool {
	return slices.ContainsFunc(list, func(p hosts.Pattern) bool { return p.Match(to) })
}

// listsAddress opens a private address, which no wildcard does.
func (p *Proxy) listsAddress(addr netip.AddrPort) bool {
	to := hosts.Target{Host: addr.Addr().String(), Port: addr.Port()}
	return slices.ContainsFunc(p.listed, func(p hosts.Pattern) bool { return !p.Wildcard && p.Match(to) })
}

// refusal is an error of our own making, as against a host that is out of reach.
type refusal struct{ reason, entry string }

func (r *refusal) Error() string { return r.reason }

func refuse(format string, args ...any) error { return &refusal{reason: fmt.Sprintf(format, args...)} }

// admit judges a destination by its name. Its addresses are judged when it is dialled.
func (p *Proxy) admit(address string) (hosts.Target, error) {
	to, err := hosts.ParseTarget(address)
	switch {
	case err != nil:
		return to, refuse("%v", err)
	case !matches(p.listed, to):
		return to, &refusal{"it is not in the sandbox's hosts", to.Entry()}
	}
	return to, nil
}

// decide reports the end of an attempt, which err is nil for if it went through.
func (p *Proxy) decide(to hosts.Target, err error) Decision {
	d := Decision{Allowed: true}
	if to.Host != "" {
		d.Address = to.String()
	}
	if err != nil {
		d.Reason = string(p.broker.known().Apply([]byte(err.Error()))) // an error may quote the host's reply
	}
	if private, ok := errors.AsType[*outbound.PrivateError](err); ok {
		d.Allowed, d.Entry = false, hosts.Target{Host: private.Address.Addr().String(), Port: to.Port}.Entry()
		if _, err := hosts.Parse(d.Entry); err != nil {
			d.Entry = "" // such as 0.0.0.0, from a resolver that blocks the name
		}
	} else if refused, ok := errors.AsType[*refusal](err); ok {
		d.Allowed, d.Entry = false, refused.entry
	}
	p.report(d)
	return d
}
