package egress

import (
	"bufio"
	"context"
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mcpguard/mcpguard/internal/sys/limits"
)

func TestOnlyListedHosts(t *testing.T) {
	w := newWorld(t, nil)
	for _, scheme := range []string{"https", "http"} {
		got := w.get(scheme+"://other.test/a", bearer)
		if got.passed(t, w.standIn); !got.decision.Allowed || strings.Contains(got.received, "Proxy-") {
			t.Errorf("%+v", got)
		}
		for host, entry := range map[string]string{"evil.test": "evil.test", "other.test:22": "other.test:22", public: public, "localhost:80": "localhost:80"} {
			got := w.get(scheme + "://" + host)
			if got.refused(t, "not in the sandbox's hosts", entry); got.dialled != "" {
				t.Errorf("%s led to %s, and a lookup alone can carry data", host, got.dialled)
			}
		}
		w.get(scheme+"://2130706433").refused(t, "is not a host", "")
	}
}

func TestOtherHostsAreTunnelledUntouched(t *testing.T) {
	w := newWorld(t, nil)
	for host, ours := range map[string]bool{"api.test": true, "other.test": false} {
		reply, err := w.client.Get("https://" + host)
		must(t, err)
		must(t, reply.Body.Close())
		if signed := reply.TLS.PeerCertificates[0].CheckSignatureFrom(w.proxy.authority.certificate) == nil; signed != ours {
			t.Errorf("%s: signed by the broker: %v", host, signed)
		}
	}
}

func TestPrivateAddresses(t *testing.T) {
	names := func() map[string][]string {
		return map[string][]string{
			"api.test": {"10.0.0.1"}, "inner.test": {"10.0.0.1"}, "mapped.test": {"::ffff:10.0.0.1"}, "link.test": {"169.254.1.1"},
			"blocked.test": {"0.0.0.0"}, "mixed.test": {"10.0.0.1 " + public}, "turns.test": {public, "10.0.0.1"},
		}
	}
	w := newWorld(t, func(w *world, o *Options) { w.names, o.Hosts = names(), []string{"*", "10.0.0.1:8080"} })
	for address, entry := range map[string]string{
		"https://api.test": "10.0.0.1", "https://inner.test": "10.0.0.1", "http://inner.test": "10.0.0.1", "https://mapped.test": "10.0.0.1",
		"https://10.0.0.1": "10.0.0.1", "https://link.test": "169.254.1.1", "https://blocked.test": "", "https://a.localhost": "127.0.0.1:443",
	} {
		got := w.get(address, bearer)
		if got.refused(t, "is not listed", entry); strings.Contains(got.dialled, ":") {
			t.Errorf("%s: dialled %s", address, got.dialled)
		}
	}
	for _, name := range []string{"mixed.test", "turns.test"} {
		got := w.get("https://"+name, "Connection: close")
		if got.passed(t, name); got.dialled != "?"+name+" "+public+":443" {
			t.Errorf("%s: %s", name, got.dialled)
		}
	}
	w.get("https://turns.test").refused(t, "private", "10.0.0.1")

	w = newWorld(t, func(w *world, o *Options) { w.names, o.Hosts = names(), []string{"inner.test", "10.0.0.1"} })
	w.get("https://inner.test").passed(t, "inner.test")
	w.get("https://api.test", bearer).passed(t, w.actual)
}

func TestProxyNeedsItsPassword(t *testing.T) {
	w := newWorld(t, nil)
	for _, user := range []*url.Userinfo{nil, url.UserPassword(proxyUser, ""), newWorld(t, nil).proxyURL().User} {
		w.client.Transport = &http.Transport{Proxy: http.ProxyURL(&url.URL{Scheme: "http", User: user, Host: w.proxyURL().Host})}
		for _, address := range []string{"http://other.test", "https://other.test"} {
			if got := w.get(address); got.dialled != "" || !strings.Contains(got.all, "Proxy-Authenticate") && !strings.Contains(got.all, "Authentication Required") {
				t.Errorf("%+v", got)
			}
		}
	}
}

func TestCompanyProxy(t *testing.T) {
	for _, scheme := range []string{"http", "https"} {
		asked := make(chan string, 10)
		w := newWorld(t, func(w *world, o *Options) {
			company := httptest.NewUnstartedServer(http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) {
				asked <- r.RequestURI
				switch {
				case r.Header.Get("Proxy-Authorization") != "Basic "+base64.StdEncoding.EncodeToString([]byte("me:a@b")) || r.Host == "banned.test:443":
					out.WriteHeader(http.StatusForbidden)
				case r.Method == http.MethodConnect:
					conn, _, _ := http.NewResponseController(out).Hijack()
					far, _ := net.Dial("tcp", w.secure.Listener.Addr().String())
					fmt.Fprint(conn, "HTTP/1.0 200 Fine\r\n\r\n")
					w.proxy.join(conn, far)
				}
			}))
			if company.TLS = w.secure.TLS.Clone(); scheme == "https" {
				company.StartTLS()
			} else {
				company.Start()
			}
			t.Cleanup(company.Close)
			w.routes["proxy.test:3128"], w.names["inner.test"], w.names["unknown.test"] = company.Listener.Addr().String(), []string{"10.0.0.1"}, []string{""}
			via := url.URL{Scheme: scheme, User: url.UserPassword("me", "a@b"), Host: "proxy.test:3128"}
			o.Hosts, o.Env = []string{"*.test"}, append(o.Env, "HTTPS_PROXY="+via.String(), "http_proxy="+via.String(), "NO_PROXY=near.test")
		})
		w.get("https://other.test").passed(t, "other.test")
		w.get("https://unknown.test").passed(t, "unknown.test")
		w.get("https://api.test", bearer).passed(t, w.actual)
		w.get("https://near.test").passed(t, "near.test")
		w.get("https://inner.test").refused(t, "private", "10.0.0.1")
		w.get("http://inner.test").refused(t, "private", "10.0.0.1")
		w.get("http://other.test/plain")
		if got := w.get("https://banned.test").decision; !got.Allowed || got.Reason != "the proxy proxy.test:3128: it answered 403 Forbidden" {
			t.Errorf("%+v", got)
		}
		var all []string
		for len(asked) > 0 {
			all = append(all, <-asked)
		}
		if got := strings.Join(all, " "); got != "other.test:443 unknown.test:443 api.test:443 http://other.test/plain banned.test:443" {
			t.Errorf("the company's proxy was asked for %s", got)
		}
		if env := strings.Join(w.env, " "); strings.Contains(env, "proxy.test") || strings.Contains(env, "NO_PROXY") {
			t.Errorf("the server was given the company's settings: %s", env)
		}
	}
}

func TestForward(t *testing.T) {
	database := listen(t)
	go func() { // it speaks first, and answers only after the client's last byte
		conn, _ := database.Accept()
		defer conn.Close()
		fmt.Fprint(conn, "hello ")
		query, _ := io.ReadAll(conn)
		fmt.Fprint(conn, string(query))
	}()
	w := newWorld(t, func(w *world, o *Options) {
		w.routes["[::1]:5432"] = database.Addr().String()
		o.Hosts, o.Broker["key"] = []string{"localhost:5432", "127.0.0.1:5432", "10.0.0.1:1"}, []string{"127.0.0.1:8443"}
	})
	if got := w.proxy.Forwards(); !slices.Equal(got, []string{"127.0.0.1:5432", "127.0.0.1:8443"}) {
		t.Fatal(got)
	}
	forward := func(address string) (net.Conn, error) {
		l := listen(t)
		go w.proxy.Forward(l, address)
		return net.Dial("tcp", l.Addr().String())
	}
	conn, err := forward("127.0.0.1:5432")
	must(t, err)
	defer conn.Close()
	_, err = io.ReadFull(conn, make([]byte, len("hello ")))
	must(t, err)
	fmt.Fprint(conn, "query")
	must(t, closeWrite(conn))
	if got, _ := io.ReadAll(conn); string(got) != "query" {
		t.Errorf("got %q", got)
	}

	w.client.Transport = &http.Transport{TLSClientConfig: w.trust(""), DialContext: func(_ context.Context, _, address string) (net.Conn, error) {
		return forward(strings.Replace(address, "localhost", "127.0.0.1", 1))
	}}
	w.get("https://127.0.0.1:8443", bearer).passed(t, w.actual)
	w.get("https://localhost:8443", bearer).passed(t, w.actual)
	w.get("http://localhost:8443", bearer).refused(t, "plain http", "")
	w.get("http://localhost:9").refused(t, "not in the sandbox's hosts", "127.0.0.1:9")
}

// open sends the proxy a request line and its password.
func (w *world) open(line string) net.Conn {
	conn, err := net.Dial("tcp", w.proxyURL().Host)
	must(w.t, err)
	w.t.Cleanup(func() { _ = conn.Close() })
	must(w.t, conn.SetDeadline(time.Now().Add(time.Minute)))
	fmt.Fprintf(conn, "%s\r\nProxy-Authorization: Basic %s\r\n\r\n", line, base64.StdEncoding.EncodeToString([]byte(w.proxyURL().User.String())))
	return conn
}

func (w *world) tunnel(address, name string) *tls.Conn {
	return tls.Client(w.open("CONNECT "+address+" HTTP/1.1\r\nMcpguard-Quiet: 1"), w.trust(name))
}

// Some clients, such as axios, ask a proxy for an https URL in the clear.
func TestWholeURL(t *testing.T) {
	w := newWorld(t, nil)
	_, err := bufio.NewReader(w.open("GET https://api.test/a HTTP/1.1\r\nHost: other.test\r\nX-Api-Key: " + w.standIn)).ReadString('\n')
	must(t, err)
	if got := w.get("https://evil.test").received; !strings.HasPrefix(got, "api.test/a") || !strings.Contains(got, w.actual) {
		t.Error(got)
	}
}

func TestConnectionLimitAndClose(t *testing.T) {
	w := newWorld(t, nil)
	var open []net.Conn
	for range limits.EgressConnections {
		open = append(open, w.open("CONNECT api.test:443 HTTP/1.1"))
		_, err := open[len(open)-1].Read(make([]byte, 100))
		must(t, err)
	}
	w.get("https://other.test").refused(t, "limit", "")
	must(t, open[0].Close())
	for deadline := time.Now().Add(time.Minute); w.get("https://other.test").status != http.StatusOK; {
		if time.Now().After(deadline) {
			t.Fatal("a closed connection did not free its place")
		}
	}
	w.proxy.Close()
	for _, conn := range open[1:] {
		_, err := io.ReadAll(conn)
		must(t, err)
	}
}
