// Package hosts reads and matches the destinations that a sandbox lists. It does no I/O.
package hosts

import (
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"strconv"
	"strings"

	"github.com/mcpguard/mcpguard/internal/sys/textutil"
)

// Target is one destination, in its only spelling.
type Target struct {
	Host string // a name in lower case with no final dot, or an address with no brackets
	Port uint16
}

// ParseTarget reads host:port. It refuses what another parser could read as a different host.
func ParseTarget(address string) (Target, error) {
	p, err := parse(address)
	if err == nil && (p.Wildcard || p.Port == 0) {
		err = errors.New("is not one host and a port")
	}
	if err != nil {
		return Target{}, fmt.Errorf("%+.80q %w", address, err)
	}
	return Target{p.Host, p.Port}, nil
}

func (t Target) String() string {
	if addr, err := netip.ParseAddr(t.Host); err == nil {
		return netip.AddrPortFrom(addr, t.Port).String()
	}
	return t.Host + ":" + strconv.Itoa(int(t.Port))
}

// Entry is the shortest pattern that allows t.
func (t Target) Entry() string {
	p := Pattern{Host: t.Host, Port: t.Port}
	if webPort(t.Port) && !p.Loopback() {
		p.Port = 0
	}
	return p.String()
}

// Pattern is one entry of a list of hosts.
type Pattern struct {
	Host     string // as in Target; empty for "*"
	Wildcard bool   // every name below Host, at any depth, and not Host itself
	Port     uint16 // 0 stands for 443 and 80
}

// Parse reads a name, "*.name", "*" or an address, each with an optional port. Loopback needs its port.
func Parse(pattern string) (Pattern, error) {
	p, err := parse(pattern)
	if err == nil && p.Loopback() && p.Port == 0 {
		p.Port = 5432
		err = fmt.Errorf("is this machine, so it needs a port, as in %q", p)
	}
	if err != nil {
		return Pattern{}, fmt.Errorf("%+.80q %w", pattern, err)
	}
	return p, nil
}

// ParseBroker is Parse for a host that gets a secret, which cannot be just anybody's.
func ParseBroker(pattern string) (Pattern, error) {
	p, err := Parse(pattern)
	if err == nil && p.Wildcard && !strings.Contains(p.Host, ".") {
		return Pattern{}, fmt.Errorf("%q would give the secret to strangers; name the API's host", pattern)
	}
	return p, err
}

// withPort splits as net.SplitHostPort does. The guards use this package, and must not link that one.
var withPort = textutil.LazyRegexp(`^(?:\[([^\[\]]*)\]|([^:\[\]]*)):([^:\[\]]*)$`)

func parse(text string) (p Pattern, err error) {
	if strings.ContainsAny(text, "/@") {
		return p, errors.New(`is not a host; write it as in "api.example.com", with no scheme, path or range`)
	}
	host := text
	if parts := withPort().FindStringSubmatch(text); parts != nil {
		name, port := parts[1]+parts[2], parts[3]
		number, err := strconv.ParseUint(port, 10, 16)
		if err != nil || number == 0 {
			return p, errors.New("needs a port from 1 to 65535, or none")
		}
		host, p.Port = name, uint16(number)
	} else if strings.HasPrefix(text, "[") && strings.HasSuffix(text, "]") {
		host = text[1 : len(text)-1]
	}
	if addr, err := netip.ParseAddr(host); err == nil {
		if addr.Zone() != "" || addr.Unmap().IsUnspecified() || addr.IsMulticast() {
			return p, errors.New("is not the address of one host")
		}
		p.Host = addr.Unmap().String()
		return p, nil
	}
	p.Wildcard = host == "*"
	if p.Wildcard {
		return p, nil
	}
	host, p.Wildcard = strings.CutPrefix(strings.TrimSuffix(host, "."), "*.")
	if !isName(host) {
		return p, errors.New(`is not a host; write a name in ASCII, "*." and a name, or an address`)
	}
	p.Host = strings.ToLower(host)
	return p, nil
}

// isName is false too for what some resolvers read as an address, such as 2130706433 and 0x7f.1.
func isName(host string) bool {
	last := ""
	for last = range strings.SplitSeq(host, ".") {
		if last == "" || len(last) > 63 ||
			strings.Trim(last, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_") != "" {
			return false
		}
	}
	return len(host) <= 253 && strings.Trim(last, "0123456789") != "" && !strings.HasPrefix(strings.ToLower(last), "0x")
}

func (p Pattern) String() string {
	host := p.Host
	switch {
	case p.Wildcard:
		host = strings.TrimSuffix("*."+host, ".")
	case strings.Contains(host, ":"):
		host = "[" + host + "]"
	}
	if p.Port == 0 {
		return host
	}
	return host + ":" + strconv.Itoa(int(p.Port))
}

// Loopback reports whether p names this machine.
func (p Pattern) Loopback() bool {
	_, ok := LoopbackAddr(p.Host)
	return ok && !p.Wildcard
}

// Match reports whether p allows t. "localhost" and its two addresses stand for each other.
func (p Pattern) Match(t Target) bool {
	isLocalhost := func(name, addr string) bool { return name == "localhost" && (addr == "127.0.0.1" || addr == "::1") }
	switch {
	case p.Port != t.Port && (p.Port != 0 || !webPort(t.Port)):
		return false
	case p.Wildcard:
		return p.Host == "" || strings.HasSuffix(t.Host, "."+p.Host)
	}
	return p.Host == t.Host || isLocalhost(p.Host, t.Host) || isLocalhost(t.Host, p.Host)
}

func webPort(port uint16) bool { return port == 443 || port == 80 }

// LoopbackAddr returns the address of "localhost" or of a loopback literal, and false for any other host.
func LoopbackAddr(host string) (netip.Addr, bool) {
	if strings.EqualFold(host, "localhost") {
		return netip.AddrFrom4([4]byte{127, 0, 0, 1}), true
	}
	addr, err := netip.ParseAddr(host)
	return addr.Unmap(), err == nil && addr.IsLoopback() && addr.Zone() == ""
}

// OnLoopback reports whether a URL names this machine.
func OnLoopback(u *url.URL) bool {
	_, local := LoopbackAddr(u.Hostname())
	return local
}

// Origin is a URL's scheme, host and port in one spelling.
func Origin(u *url.URL) string {
	usual := map[string]string{"http": ":80", "https": ":443"}[u.Scheme]
	return u.Scheme + "://" + strings.TrimSuffix(strings.ToLower(u.Host), usual)
}
