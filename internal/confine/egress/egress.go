// Package egress is a sandboxed server's only way out: a proxy to the hosts that are listed, and
// a broker that puts real secrets in place of the stand-ins that the server holds.
package egress

import (
	"bufio"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"sync"
	"time"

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
	p := &Proxy{
		password: rand.Text(), slots: make(chan struct{}, limits.EgressConnections), env: o.Env, report: o.Report,
	}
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
		p.authority, err = newAuthority(p.listed)
		if err != nil {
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

// Serve answers proxy requests until l or the proxy is closed.
func (p *Proxy) Serve(l net.Listener) {
	p.accept(l, func(conn net.Conn) { p.serveHTTP(conn, p.proxy) })
}

// Forwards returns the listed addresses on loopback, each as a literal and a port.
func (p *Proxy) Forwards() (addresses []string) {
	for _, pattern := range p.listed {
		if addr, _ := hosts.LoopbackAddr(pattern.Host); pattern.Loopback() {
			addresses = append(addresses, hosts.Target{Host: addr.String(), Port: pattern.Port}.String())
		}
	}
	slices.Sort(addresses)
	return slices.Compact(addresses)
}

// Forward joins each connection to address, one of Forwards, until l or the proxy is closed.
// A brokered address goes through the broker here too, since some clients use no proxy for loopback.
func (p *Proxy) Forward(l net.Listener, address string) {
	p.accept(l, func(conn net.Conn) {
		to, err := p.admit(address)
		if err == nil && p.broker.serves(to) {
			p.intercept(conn, to)
			return
		}
		var far net.Conn
		if err == nil {
			dialled := to
			if to.Host == "127.0.0.1" {
				dialled.Host = "localhost" // which is ::1 as well, if that is how it was listed
			}
			far, err = p.fence.Dial(p.ctx, "tcp", dialled.String())
		}
		p.decide(to, err)
		if err != nil {
			_ = conn.Close()
			return
		}
		p.join(conn, far)
	})
}

// accept hands each connection to serve, which must see that it is closed.
func (p *Proxy) accept(l net.Listener, serve func(net.Conn)) {
	defer context.AfterFunc(p.ctx, func() { _ = l.Close() })()
	for {
		conn, err := l.Accept()
		if errors.Is(err, net.ErrClosed) || err != nil && p.ctx.Err() != nil {
			return
		} else if err != nil {
			time.Sleep(100 * time.Millisecond) // out of descriptors, for now
			continue
		}
		select {
		case p.slots <- struct{}{}:
			stop := context.AfterFunc(p.ctx, func() { _ = conn.Close() })
			go serve(&wrapped{conn, conn, sync.OnceFunc(func() { stop(); <-p.slots })})
		default:
			p.decide(hosts.Target{}, refuse("the server has %d connections open, which is the limit",
				limits.EgressConnections))
			_ = conn.Close()
		}
	}
}

// wrapped is a connection that is read through something else, or whose end someone waits for.
type wrapped struct {
	net.Conn
	reader io.Reader
	closed func()
}

func buffered(conn net.Conn, reader *bufio.Reader) net.Conn { return &wrapped{conn, reader, func() {}} }

func (w *wrapped) Read(p []byte) (int, error) { return w.reader.Read(p) }
func (w *wrapped) CloseWrite() error          { return closeWrite(w.Conn) }
func (w *wrapped) Close() error               { w.closed(); return w.Conn.Close() }

func closeWrite(conn io.Closer) error {
	if half, ok := conn.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return conn.Close()
}

// join copies both ways until both have ended, or one has failed.
func (p *Proxy) join(near, far io.ReadWriteCloser) {
	end := func() { _, _ = near.Close(), far.Close() }
	defer end()
	defer context.AfterFunc(p.ctx, end)()
	pour := func(to, from io.ReadWriteCloser) {
		if _, err := io.Copy(to, from); err != nil || closeWrite(to) != nil {
			end()
		}
	}
	var back sync.WaitGroup
	back.Go(func() { pour(near, far) })
	pour(far, near)
	back.Wait()
}

// serveHTTP starts to serve the requests of one connection.
func (p *Proxy) serveHTTP(conn net.Conn, handle http.HandlerFunc) {
	server := &http.Server{
		Handler: handle, BaseContext: func(net.Listener) context.Context { return p.ctx },
		ReadHeaderTimeout: limits.TransferTime, IdleTimeout: limits.EgressIdle, MaxHeaderBytes: limits.HeaderBytes,
		ErrorLog: log.New(io.Discard, "", 0), Protocols: new(http.Protocols), DisableGeneralOptionsHandler: true,
	}
	server.Protocols.SetHTTP1(true)
	_ = server.Serve(&single{conn: conn})
}

// single is a listener with one connection.
type single struct {
	conn  net.Conn
	taken bool
}

func (s *single) Accept() (net.Conn, error) {
	if s.taken {
		return nil, net.ErrClosed
	}
	s.taken = true
	return s.conn, nil
}
func (s *single) Close() error   { return nil }
func (s *single) Addr() net.Addr { return s.conn.LocalAddr() }
