package outbound

import (
	"net/netip"
	"slices"
)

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
	metadataRanges = prefixes("fd00:ec2::/32", "fd20:ce::254/128", "100.100.100.200/32", "168.63.129.16/32", "192.0.0.192/32")
	privateRanges  = prefixes("100.64.0.0/10", "192.0.0.0/24", "198.18.0.0/15", "fec0::/10", "64:ff9b:1::/48")
	reservedRanges = prefixes("0.0.0.0/8", "240.0.0.0/4", "2001::/32")
	endsInIPv4     = prefixes("::ffff:0:0/96", "64:ff9b::/96", "::ffff:0:0:0/96", "::/96") // mapped, NAT64, translated, compatible
	sixToFour      = prefixes("2002::/16")
)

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
