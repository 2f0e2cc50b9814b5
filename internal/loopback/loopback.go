// Package loopback tells the names of this machine from all others, without asking a resolver.
package loopback

import (
	"net/netip"
	"strings"
)

// Addr returns the address of "localhost" or of a loopback literal, and false for any other host.
func Addr(host string) (netip.Addr, bool) {
	if strings.EqualFold(host, "localhost") {
		return netip.AddrFrom4([4]byte{127, 0, 0, 1}), true
	}
	addr, err := netip.ParseAddr(host)
	return addr.Unmap(), err == nil && addr.IsLoopback() && addr.Zone() == ""
}
