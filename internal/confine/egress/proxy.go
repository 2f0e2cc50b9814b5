package egress

import (
	"bufio"
	"cmp"
	"context"
	"crypto/subtle"
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"golang.org/x/net/dns/dnsmessage"

	"github.com/mcpguard/mcpguard/internal/sys/hosts"
	"github.com/mcpguard/mcpguard/internal/sys/limits"
)

const proxyUser = "mcpguard"

// proxy answers a CONNECT, or a request for a whole URL.
func (p *Proxy) proxy(w http.ResponseWriter, r *http.Request) {
	_, given, _ := strings.Cut(r.Header.Get("Proxy-Authorization"), " ")
	if subtle.ConstantTimeCompare([]byte(given),
		base64.StdEncoding.AppendEncode(nil, []byte(proxyUser+":"+p.password))) != 1 {
		w.Header().Set("Proxy-Authenticate", `Basic realm="mcpguard"`)
		w.Header().Set("Connection", "close")
		http.Error(w, "mcpguard: this proxy needs the user and password in HTTPS_PROXY", http.StatusProxyAuthRequired)
		return
	}
	to, err := p.admit(withPort(r.URL.Host, r.URL.Scheme))
	switch {
	case err != nil:
		p.fail(w, to, err)
	case r.Method == http.MethodConnect:
		p.tunnel(w, r, to)
	default:
		p.relay(w, r, r.URL.Scheme, to)
	}
}

func withPort(host, scheme string) string {
	u := url.URL{Host: host}
	return net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), map[string]string{"http": "80", "https": "443"}[scheme]))
}

// fail reports err, and tells the server what its user can do.
func (p *Proxy) fail(w http.ResponseWriter, to hosts.Target, err error) {
	w.Header().Set("Connection", "close")
	switch d := p.decide(to, err); {
	case d.Allowed:
		http.Error(w, fmt.Sprintf("mcpguard: no answer from %s: %s", d.Address, d.Reason), http.StatusBadGateway)
	case d.Entry != "":
		http.Error(w, fmt.Sprintf("mcpguard: refused %s: %s. The user can allow it: see `mcpguard status`", d.Address,
			d.Reason), http.StatusForbidden)
	default:
		http.Error(w, fmt.Sprintf("mcpguard: refused %s: %s", cmp.Or(d.Address, "a request"), d.Reason),
			http.StatusForbidden)
	}
}

func (p *Proxy) tunnel(w http.ResponseWriter, r *http.Request, to hosts.Target) {
	var far net.Conn
	if !p.broker.serves(to) {
		var err error
		far, err = p.fence.Dial(p.ctx, "tcp", to.String())
		if err != nil {
			p.fail(w, to, err)
			return
		}
		defer far.Close()
		p.decide(to, nil)
	}
	conn, rest, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	if r.Header.Get("Mcpguard-Quiet") == "" { // preload.cjs cannot take an answer out of a plain socket
		_, _ = io.WriteString(conn, "HTTP/1.1 200 OK\r\n\r\n")
	}
	conn = buffered(conn, rest.Reader)
	if far == nil {
		p.intercept(conn, to)
	} else {
		p.join(conn, far)
	}
}

// intercept plays the brokered host on conn. Each request goes to that host, whatever it asks for.
func (p *Proxy) intercept(conn net.Conn, to hosts.Target) {
	const tlsHandshake = 22
	_ = conn.SetDeadline(time.Now().Add(limits.TransferTime))
	reader := bufio.NewReader(conn)
	first, err := reader.Peek(1)
	if err != nil {
		_ = conn.Close()
		return
	}
	conn = buffered(conn, reader)
	scheme := "http"
	if first[0] == tlsHandshake {
		secure := tls.Server(conn, &tls.Config{
			MinVersion: tls.VersionTLS12, NextProtos: []string{"http/1.1"}, SessionTicketsDisabled: true,
			GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
				named, ok := agreed(to, cmp.Or(hello.ServerName, to.Host))
				if !ok {
					return nil, fmt.Errorf("it names another host, %+.80q", hello.ServerName)
				}
				return p.authority.issue(named.Host)
			},
		})
		if err := secure.Handshake(); err != nil {
			p.decide(to, refuse("the server's TLS handshake with the broker failed (%v); it must speak HTTP/1.1, and "+
				"trust SSL_CERT_FILE or NODE_EXTRA_CA_CERTS", err))
			_ = conn.Close()
			return
		}
		conn, scheme = secure, "https"
	}
	_ = conn.SetDeadline(time.Time{})
	p.serveHTTP(conn, func(w http.ResponseWriter, r *http.Request) {
		if named, ok := agreed(to, r.Host); ok {
			p.relay(w, r, scheme, named)
		} else {
			p.fail(w, to, refuse("the request's Host is %+.80q, and its connection is to another", r.Host))
		}
	})
}

// agreed returns the target that host names, if it is the tunnel's. Only localhost has other spellings.
func agreed(tunnel hosts.Target, host string) (hosts.Target, bool) {
	if _, _, err := net.SplitHostPort(host); err != nil {
		host = hosts.Target{Host: strings.Trim(host, "[]"), Port: tunnel.Port}.String()
	}
	named, err := hosts.ParseTarget(host)
	return named, err == nil && hosts.Pattern{Host: tunnel.Host, Port: tunnel.Port}.Match(named)
}

// RefuseLookups plays the sandbox's name server until conn or the proxy is closed. It knows no name,
// and is there only so that a client which ignores the proxy does not fail in silence.
func (p *Proxy) RefuseLookups(conn net.PacketConn) {
	defer context.AfterFunc(p.ctx, func() { _ = conn.Close() })()
	machine, _ := os.Hostname() // which programs look up with no wish to connect
	packet := make([]byte, 512)
	for {
		n, from, err := conn.ReadFrom(packet)
		if err != nil {
			return
		}
		var parser dnsmessage.Parser
		header, err := parser.Start(packet[:n])
		if err != nil || header.Response {
			continue
		}
		question, err := parser.Question()
		if err != nil {
			continue
		}
		to, err := hosts.ParseTarget(question.Name.String() + ":53")
		if err == nil && !strings.EqualFold(to.Host, machine) &&
			(question.Type == dnsmessage.TypeA || question.Type == dnsmessage.TypeSRV) {
			p.report(Decision{Address: to.Host,
				Reason: "the server looked the name up itself, and a sandbox has no DNS; " +
					"turn on the server's option to use HTTPS_PROXY, or list a localhost port that leads to the host"})
		}
		header = dnsmessage.Header{
			ID: header.ID, Response: true, RecursionAvailable: true, RCode: dnsmessage.RCodeNameError,
		}
		answer, _ := (&dnsmessage.Message{Header: header, Questions: []dnsmessage.Question{question}}).Pack()
		_, _ = conn.WriteTo(answer, from)
	}
}
