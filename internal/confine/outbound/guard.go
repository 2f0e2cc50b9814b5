package outbound

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/mcpguard/mcpguard/internal/sys/hosts"
	"github.com/mcpguard/mcpguard/internal/sys/limits"
)

// ErrForbiddenAddress is the guard's refusal, for errors.Is.
var ErrForbiddenAddress = errors.New("a login may not lead to an address more private than its server")

// Resolver looks up a name, as (*net.Resolver).LookupNetIP does.
type Resolver func(ctx context.Context, network, host string) ([]netip.Addr, error)

// Option adjusts Guarded and Classify.
type Option func(*guard)

// WithResolver replaces the system's resolver.
func WithResolver(resolve Resolver) Option {
	return func(g *guard) { g.resolve = resolve }
}

// Dialer opens a connection, as (*net.Dialer).DialContext does.
type Dialer func(ctx context.Context, network, address string) (net.Conn, error)

type guard struct {
	check           func(netip.AddrPort) error // nil for an address that may be dialled
	resolve         Resolver
	dial            Dialer
	direct, proxied *http.Transport
}

func newGuard(options []Option) *guard {
	g := &guard{resolve: net.DefaultResolver.LookupNetIP}
	for _, option := range options {
		option(g)
	}
	return g
}

// Classify finds a server's class, to be stored with its login. It is the most public of the name's
// addresses and of those that base reached the server at, so a private answer to one lookup gains it
// nothing. A name is Public if it does not resolve, or if a proxy hides where it leads.
func Classify(
	ctx context.Context, base *http.Transport, serverURL string, reached []netip.Addr, options ...Option,
) Class {
	u, err := url.Parse(serverURL)
	if err != nil {
		return Public
	}
	if base.Proxy != nil {
		if proxy, err := base.Proxy(&http.Request{URL: u}); proxy != nil || err != nil {
			return mostPublic(fixedAddresses(u.Hostname()))
		}
	}
	addrs, err := newGuard(options).addresses(ctx, u.Hostname())
	if err != nil || len(reached) == 0 {
		return Public
	}
	return mostPublic(slices.Concat(addrs, reached))
}

// Guarded returns a client for the addresses that a server's OAuth discovery leads to. It connects
// to none that is more private than the server's class. An unknown class counts as Public.
//
// A proxy resolves names itself. Through one, only literals and the names that also resolve here
// are checked, and a name may answer the proxy differently.
func Guarded(base *http.Transport, class Class, options ...Option) *http.Client {
	g := newGuard(options)
	g.check = func(to netip.AddrPort) error {
		if class.forbids(to.Addr()) {
			return forbidden(to.Addr())
		}
		return nil
	}
	g.dial = base.DialContext
	if g.dial == nil {
		g.dial = new(net.Dialer).DialContext
	}
	g.use(base)
	return &http.Client{Transport: g}
}

func (g *guard) use(base *http.Transport) {
	g.direct, g.proxied = base.Clone(), base.Clone()
	g.direct.Proxy, g.direct.DialContext, g.direct.DialTLSContext = nil, g.dialChecked, nil
}

func (g *guard) RoundTrip(r *http.Request) (*http.Response, error) {
	transport, err := g.route(r)
	if err != nil {
		if r.Body != nil {
			_ = r.Body.Close() // a RoundTripper must
		}
		return nil, err
	}
	return transport.RoundTrip(r)
}

func (g *guard) CloseIdleConnections() {
	g.direct.CloseIdleConnections()
	g.proxied.CloseIdleConnections()
}

// route keeps the two transports apart, so that the proxy's own address is open to no request.
func (g *guard) route(r *http.Request) (*http.Transport, error) {
	if g.proxied.Proxy == nil {
		return g.direct, nil
	}
	if proxy, err := g.proxied.Proxy(r); proxy == nil {
		return g.direct, err
	}
	return g.proxied, g.checkProxied(r.Context(), r.URL.Hostname(), cmp.Or(r.URL.Port(), r.URL.Scheme))
}

// checkProxied checks what can be known here of a host that a proxy will resolve.
func (g *guard) checkProxied(ctx context.Context, host, port string) error {
	addrs, err := g.addresses(ctx, host)
	if err != nil && !plainName(host) {
		return fmt.Errorf("%w: a proxy could read %+q as any address", ErrForbiddenAddress, host)
	}
	_, err = g.sift(addrs, port)
	return err
}

// sift returns the addresses that may be dialled, and the first refusal among the others.
func (g *guard) sift(addrs []netip.Addr, port string) (allowed []netip.AddrPort, refusal error) {
	number, err := net.LookupPort("tcp", port)
	if err != nil {
		return nil, err
	}
	for _, addr := range addrs {
		to := netip.AddrPortFrom(addr.Unmap(), uint16(number)) //nolint:gosec // LookupPort checks the range
		if err := g.check(to); err == nil {
			allowed = append(allowed, to)
		} else if refusal == nil {
			refusal = err
		}
	}
	return allowed, refusal
}

// dialChecked dials by address, so that the name cannot change between check and use.
func (g *guard) dialChecked(ctx context.Context, network, address string) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, limits.Connect)
	defer cancel()
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	addrs, err := g.addresses(ctx, host)
	if err != nil {
		return nil, err
	}
	allowed, refusal := g.sift(addrs, port)
	if len(allowed) == 0 {
		return nil, refusal
	}
	share := max(limits.Connect/time.Duration(len(allowed)), 2*time.Second) // a dead address leaves time for the next
	for _, addr := range allowed {
		turn, cancel := context.WithTimeout(ctx, share)
		conn, dialErr := g.dial(turn, network, addr.String())
		cancel()
		if dialErr == nil {
			return conn, nil
		}
		err = cmp.Or(err, dialErr)
	}
	return nil, err
}

// fixedAddresses returns those of a host that needs no lookup.
func fixedAddresses(host string) []netip.Addr {
	if addr, err := netip.ParseAddr(host); err == nil {
		return []netip.Addr{addr}
	}
	name := strings.TrimSuffix(strings.ToLower(host), ".")
	if addr, ok := hosts.LoopbackAddr(name[strings.LastIndex(name, ".")+1:]); ok { // localhost and all below it
		return []netip.Addr{addr, netip.IPv6Loopback()}
	}
	return nil
}

// addresses returns at least one address, or an error.
func (g *guard) addresses(ctx context.Context, host string) ([]netip.Addr, error) {
	if addrs := fixedAddresses(host); addrs != nil {
		return addrs, nil
	}
	addrs, err := g.resolve(ctx, "ip", host)
	if err == nil && len(addrs) == 0 {
		err = &net.DNSError{Err: "no such host", Name: host, IsNotFound: true}
	}
	return addrs, err
}

// plainName is false for what some resolvers read as an address: 2130706433, 0x7f.1, or wide digits.
func plainName(host string) bool {
	name := strings.TrimSuffix(strings.ToLower(host), ".")
	last := name[strings.LastIndex(name, ".")+1:]
	return strings.Trim(name, "abcdefghijklmnopqrstuvwxyz0123456789-_.") == "" &&
		strings.Trim(last, "0123456789") != "" && !strings.HasPrefix(last, "0x")
}

func forbidden(addr netip.Addr) error {
	return fmt.Errorf("%w: %s is %s", ErrForbiddenAddress, addr.WithZone("").Unmap(), classOf(addr))
}

// Class says how private an address is. It can be stored as text.
type Class string

// A server may lead to addresses of its own class and of those before it.
const (
	Public    Class = "public"
	Private   Class = "private"    // loopback and carrier-grade NAT too
	LinkLocal Class = "link-local" // and the other addresses of cloud metadata services

	reserved Class = "reserved" // unspecified, multicast and the like, which no server may lead to
)

var classes = []Class{Public, Private, LinkLocal}

var (
	metadataRanges = prefixes("fd00:ec2::/32", "fd20:ce::254/128", "100.100.100.200/32", "168.63.129.16/32",
		"192.0.0.192/32")
	privateRanges  = prefixes("100.64.0.0/10", "192.0.0.0/24", "198.18.0.0/15", "fec0::/10", "64:ff9b:1::/48")
	reservedRanges = prefixes("0.0.0.0/8", "240.0.0.0/4", "2001::/32")
	// Mapped, NAT64, translated, compatible.
	endsInIPv4 = prefixes("::ffff:0:0/96", "64:ff9b::/96", "::ffff:0:0:0/96", "::/96")
	sixToFour  = prefixes("2002::/16")
)

// IsPrivate reports whether an address is on this machine or a private network, and is no metadata service's.
func IsPrivate(addr netip.Addr) bool { return classOf(addr.Unmap()) == Private }

func classOf(addr netip.Addr) Class {
	addr = addr.WithZone("") // no prefix contains an address with a zone
	switch bytes := addr.As16(); {
	case addr.IsLoopback():
		return Private
	case within(endsInIPv4, addr):
		return classOf(netip.AddrFrom4([4]byte(bytes[12:])))
	case within(sixToFour, addr):
		return classOf(netip.AddrFrom4([4]byte(bytes[2:6])))
	case addr.IsLinkLocalUnicast() || within(metadataRanges, addr):
		return LinkLocal
	case !addr.IsGlobalUnicast() || within(reservedRanges, addr):
		return reserved
	case addr.IsPrivate() || within(privateRanges, addr):
		return Private
	}
	return Public
}

func (c Class) forbids(addr netip.Addr) bool {
	rank := slices.Index(classes, classOf(addr))
	return rank < 0 || rank > max(0, slices.Index(classes, c))
}

func mostPublic(addrs []netip.Addr) Class {
	for _, class := range classes {
		if slices.ContainsFunc(addrs, func(addr netip.Addr) bool { return classOf(addr) == class }) {
			return class
		}
	}
	return Public
}

func within(ranges []netip.Prefix, addr netip.Addr) bool {
	return slices.ContainsFunc(ranges, func(p netip.Prefix) bool { return p.Contains(addr) })
}

func prefixes(texts ...string) (parsed []netip.Prefix) {
	for _, text := range texts {
		parsed = append(parsed, netip.MustParsePrefix(text))
	}
	return parsed
}
