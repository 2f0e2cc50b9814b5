package hosts

import (
	"net/netip"
	"strings"
)

// LoopbackAddr returns the address of "localhost" or of a loopback literal, and false for any other host.
func LoopbackAddr(host string) (netip.Addr, bool) {
	if strings.EqualFold(host, "localhost") {
		return netip.AddrFrom4([4]byte{127, 0, 0, 1}), true
	}
	addr, err := netip.ParseAddr(host)
	return addr.Unmap(), err == nil && addr.IsLoopback() && addr.Zone() == ""
}
