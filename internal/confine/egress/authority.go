package egress

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"net"
	"time"

	"github.com/mcpguard/mcpguard/internal/sys/hosts"
)

// authority vouches for the brokered hosts, to one process. Its key is never written anywhere.
type authority struct {
	certificate  *x509.Certificate
	key, leafKey *ecdsa.PrivateKey
}

func newAuthority(brokered []hosts.Pattern) (a *authority, err error) {
	template := &x509.Certificate{
		Subject:   pkix.Name{Organization: []string{"mcpguard broker"}, SerialNumber: rand.Text()},
		NotBefore: time.Now().AddDate(-10, 0, 0), NotAfter: time.Now().AddDate(10, 0, 0), // the clock may be put right
		IsCA: true, BasicConstraintsValid: true, MaxPathLenZero: true, KeyUsage: x509.KeyUsageCertSign,
		PermittedDNSDomainsCritical: true,
	}
	for _, pattern := range brokered {
		names, addresses := subjects(pattern.Host)
		template.PermittedDNSDomains = append(template.PermittedDNSDomains, names...)
		for _, ip := range addresses {
			template.PermittedIPRanges = append(template.PermittedIPRanges, &net.IPNet{
				IP: ip, Mask: net.CIDRMask(8*len(ip), 8*len(ip)),
			})
		}
	}
	// A kind of name with no constraint would be permitted whole.
	if template.PermittedDNSDomains == nil {
		template.PermittedDNSDomains = []string{"invalid"}
	}
	if template.PermittedIPRanges == nil {
		template.PermittedIPRanges = []*net.IPNet{{IP: net.IPv4zero.To4(), Mask: net.CIDRMask(32, 32)}}
	}
	a = new(authority)
	for _, key := range []**ecdsa.PrivateKey{&a.key, &a.leafKey} {
		*key, err = ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
		if err != nil {
			return nil, err
		}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, a.key.Public(), a.key)
	if err == nil {
		a.certificate, err = x509.ParseCertificate(der)
	}
	return a, err
}

// subjects spells a host as a certificate does. A client may call this machine by any of its three names.
func subjects(host string) (names []string, addresses []net.IP) {
	switch ip := net.ParseIP(host); {
	case host == "localhost" || host == "127.0.0.1" || host == "::1":
		return []string{"localhost"}, []net.IP{{127, 0, 0, 1}, net.IPv6loopback}
	case ip == nil:
		return []string{host}, nil
	case ip.To4() != nil:
		return nil, []net.IP{ip.To4()}
	default:
		return nil, []net.IP{ip}
	}
}

// issue signs anew for each connection: that costs less than the handshake, and nothing piles up.
func (a *authority) issue(host string) (*tls.Certificate, error) {
	template := &x509.Certificate{
		Subject:   pkix.Name{Organization: []string{"brokered by mcpguard"}},
		NotBefore: time.Now().AddDate(0, 0, -1), NotAfter: time.Now().AddDate(0, 0, 1),
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	template.DNSNames, template.IPAddresses = subjects(host)
	der, err := x509.CreateCertificate(rand.Reader, template, a.certificate, a.leafKey.Public(), a.key)
	return &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: a.leafKey}, err
}
