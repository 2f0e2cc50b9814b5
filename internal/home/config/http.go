package config

import (
	"net"
	"net/netip"
	"net/url"
	"strconv"
	"strings"

	"github.com/mcpguard/mcpguard/internal/sys/hosts"
)

// ListenAddress is where the HTTP front listens. Port 0 stands for a free one, remembered.
// It is false for a `listen` that is not on loopback, which no loaded config has.
func (c *Config) ListenAddress() (netip.AddrPort, bool) {
	host, port := "localhost", "0"
	if c.Listen != "" {
		host, port, _ = net.SplitHostPort(c.Listen)
	}
	addr, local := hosts.LoopbackAddr(host)
	number, err := strconv.ParseUint(port, 10, 16)
	return netip.AddrPortFrom(addr, uint16(number)), local && err == nil
}

// validateHTTP also spells each allowed origin as browsers do.
func (c *Config) validateHTTP() *keyError {
	if _, ok := c.ListenAddress(); !ok {
		return badKey([]string{"listen"}, `must be a loopback address and a port, as in "127.0.0.1:7483"; mcpguard listens nowhere else`)
	}
	for i, text := range c.AllowOrigins {
		origin, err := url.Parse(strings.ToLower(strings.TrimSuffix(text, "/")))
		if err != nil || origin.Scheme == "" || origin.Hostname() == "" || strings.Contains(text, "*") ||
			origin.String() != origin.Scheme+"://"+origin.Host {
			return badKey([]string{"allow_origins", strconv.Itoa(i)}, `must be one whole origin, as in "http://localhost:6274", with no path or wildcard`)
		}
		usual := map[string]string{"http": ":80", "https": ":443"}[origin.Scheme]
		c.AllowOrigins[i] = strings.TrimSuffix(origin.String(), usual)
	}
	return nil
}
