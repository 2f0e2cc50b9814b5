package outbound

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"sync"

	"golang.org/x/net/proxy"

	"github.com/mcpguard/mcpguard/internal/sys/limits"
)

// PrivateError is a Fence's refusal.
type PrivateError struct{ Address netip.AddrPort }

func (e *PrivateError) Error() string {
	return fmt.Sprintf("the address %s is %s, and is not listed", e.Address.Addr(), classOf(e.Address.Addr()))
}

// Fence reaches public addresses and listed ones, through the company's proxy where there is one.
// What Guarded says of proxies holds here too.
type Fence struct {
	guard *guard
	proxy func(*url.URL) (*url.URL, error)
	// secure is made at first use, since reading the system's certificates would slow every start.
	secure func() (*http.Transport, error)
}

// NewFence honours the proxy and CA variables of env. resolve and dial may be nil.
// Idle connections are closed when ctx ends.
func NewFence(
	ctx context.Context, env []string, listed func(netip.AddrPort) bool, resolve Resolver, dial Dialer,
) *Fence {
	g := &guard{resolve: resolve, dial: dial, check: func(to netip.AddrPort) error {
		if Public.forbids(to.Addr()) && !listed(to) {
			return &PrivateError{to}
		}
		return nil
	}}
	if resolve == nil {
		g.resolve = net.DefaultResolver.LookupNetIP
	}
	if dial == nil {
		g.dial = (&net.Dialer{Timeout: limits.Connect}).DialContext
	}
	f := &Fence{guard: g, proxy: proxyOf(env)}
	f.secure = sync.OnceValues(func() (*http.Transport, error) {
		base, err := Transport(env)
		if err != nil {
			return nil, err
		}
		base.DialContext, base.DisableCompression, base.MaxIdleConns = g.dial, true, limits.EgressConnections
		g.use(base)
		base.Proxy, base.DialContext = nil, f.Dial // so a name is checked once a connection, not once a request
		context.AfterFunc(ctx, func() { base.CloseIdleConnections(); g.CloseIdleConnections() })
		return base, nil
	})
	return f
}

// RoundTrip sends one request. It follows no redirect and unpacks no body.
func (f *Fence) RoundTrip(r *http.Request) (*http.Response, error) {
	secure, err := f.secure()
	switch {
	case err != nil:
		return nil, err
	case r.URL.Scheme == "https":
		return secure.RoundTrip(r)
	}
	return f.guard.RoundTrip(r) // as a plain request: many proxies tunnel only to port 443
}

// Dial opens a connection to host:port.
func (f *Fence) Dial(ctx context.Context, network, address string) (net.Conn, error) {
	to := &url.URL{Scheme: "https", Host: address}
	via, err := f.proxy(to)
	if err != nil {
		return nil, err
	}
	if via == nil {
		return f.guard.dialChecked(ctx, network, address)
	}
	ctx, cancel := context.WithTimeout(ctx, 2*limits.Connect)
	defer cancel()
	if err := f.guard.checkProxied(ctx, to.Hostname(), to.Port()); err != nil {
		return nil, err
	}
	conn, err := f.through(ctx, via, address)
	if err != nil {
		return nil, fmt.Errorf("the proxy %s: %w", via.Host, err)
	}
	return conn, nil
}

func (f *Fence) through(ctx context.Context, via *url.URL, address string) (net.Conn, error) {
	port, speaksHTTP := map[string]string{"http": "80", "https": "443"}[via.Scheme]
	if !speaksHTTP {
		socks, err := proxy.FromURL(via, boundDialer{ctx, f.guard.dial})
		if err != nil {
			return nil, err
		}
		return socks.(proxy.ContextDialer).DialContext(ctx, "tcp", address)
	}
	raw, err := f.guard.dial(ctx, "tcp", net.JoinHostPort(via.Hostname(), cmp.Or(via.Port(), port)))
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { _ = raw.Close() })()
	conn, err := f.connect(raw, via, address)
	if err != nil {
		_ = raw.Close()
	}
	return conn, err
}

func (f *Fence) connect(conn net.Conn, via *url.URL, address string) (net.Conn, error) {
	if via.Scheme == "https" {
		secure, err := f.secure()
		if err != nil {
			return nil, err
		}
		conn = tls.Client(conn, &tls.Config{
			ServerName: via.Hostname(), RootCAs: secure.TLSClientConfig.RootCAs, MinVersion: tls.VersionTLS12,
		})
	}
	request := &http.Request{
		Method: http.MethodConnect, URL: &url.URL{Opaque: address}, Host: address, Header: http.Header{},
	}
	if password, _ := via.User.Password(); via.User != nil {
		request.Header.Set("Proxy-Authorization",
			"Basic "+base64.StdEncoding.EncodeToString([]byte(via.User.Username()+":"+password)))
	}
	if err := request.Write(conn); err != nil {
		return nil, err
	}
	reply, err := http.ReadResponse(bufio.NewReader(io.LimitReader(byteWise{conn}, limits.HeaderBytes)), request) //nolint:bodyclose // the body is the tunnel
	if err != nil {
		return nil, err
	}
	if reply.StatusCode/100 != 2 {
		return nil, fmt.Errorf("it answered %d %s", reply.StatusCode, http.StatusText(reply.StatusCode))
	}
	return conn, nil
}

// byteWise leaves what follows a proxy's answer in the connection, for a host that speaks first.
type byteWise struct{ io.Reader }

func (b byteWise) Read(p []byte) (int, error) { return b.Reader.Read(p[:min(1, len(p))]) }

type boundDialer struct {
	ctx  context.Context
	dial Dialer
}

func (d boundDialer) Dial(network, address string) (net.Conn, error) {
	return d.dial(d.ctx, network, address)
}
