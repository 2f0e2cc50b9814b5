package egress

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/mcpguard/mcpguard/internal/sys/hosts"
	"github.com/mcpguard/mcpguard/internal/sys/proc"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// world is a proxy, and a made-up network whose every address is one of the test's own listeners.
type world struct {
	t             testing.TB
	proxy         *Proxy
	env           []string // the server's
	client        *http.Client
	secure, plain *httptest.Server
	standIn       string

	mu        sync.Mutex
	actual    string
	answer    http.HandlerFunc
	names     map[string][]string // the answers in turn, the last for ever
	routes    map[string]string   // from a made-up address to a listener
	dialled   []string
	received  []string
	decisions []Decision
}

const public = "203.0.113.1"

// newWorld brokers the secret "key" for api.test, and lists other.test. change may be nil.
func newWorld(t testing.TB, change func(*world, *Options)) *world {
	w := &world{t: t, actual: "key_" + rand.Text() + "/+a1", names: map[string][]string{}}
	handler := http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) {
		var text strings.Builder
		text.WriteString(r.Host + r.RequestURI + "\n")
		_ = r.Header.Write(&text)
		_, _ = io.Copy(&text, r.Body)
		w.mu.Lock()
		answer := w.answer
		w.received = append(w.received[max(0, len(w.received)-9):], text.String())
		w.mu.Unlock()
		if answer != nil {
			answer(out, r)
		}
	})
	issuer, err := newAuthority([]hosts.Pattern{{Host: "test"}, {Host: "localhost"}})
	must(t, err)
	roots := filepath.Join(t.TempDir(), "roots.pem")
	must(t, os.WriteFile(roots, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: issuer.certificate.Raw}), 0o600))
	w.plain, w.secure = httptest.NewServer(handler), httptest.NewUnstartedServer(handler)
	local, err := issuer.issue("localhost")
	must(t, err)
	w.secure.Config.ErrorLog = log.New(io.Discard, "", 0)
	w.secure.TLS = &tls.Config{Certificates: []tls.Certificate{*local}, GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
		return issuer.issue(strings.TrimPrefix(hello.ServerName, "forged."))
	}}
	w.secure.StartTLS()
	t.Cleanup(w.plain.Close)
	t.Cleanup(w.secure.Close)
	secure := w.secure.Listener.Addr().String()
	w.routes = map[string]string{public + ":443": secure, public + ":80": w.plain.Listener.Addr().String(), "10.0.0.1:443": secure, "127.0.0.1:8443": secure}

	o := Options{
		Hosts: []string{"other.test"}, Broker: map[string][]string{"key": {"api.test"}}, Env: []string{"SSL_CERT_FILE=" + roots, "NODE_EXTRA_CA_CERTS=" + roots},
		Resolve: w.resolve, Dial: w.dial,
		Secret: func(context.Context, string) (string, error) {
			w.mu.Lock()
			defer w.mu.Unlock()
			if w.actual == "" {
				return "", errors.New("locked")
			}
			return w.actual, nil
		},
		Report: func(d Decision) {
			w.locked(func() { w.decisions = append(w.decisions[max(0, len(w.decisions)-9):], d) })
		},
	}
	if change != nil {
		change(w, &o)
	}
	w.proxy, err = New(o)
	must(t, err)
	t.Cleanup(w.proxy.Close)
	w.standIn = w.proxy.StandIn("key", w.actual)
	l := listen(t)
	go w.proxy.Serve(l)
	w.env, err = w.proxy.Environment(l.Addr().String(), t.TempDir(), o.Env)
	must(t, err)
	w.client = &http.Client{
		Transport:     &http.Transport{Proxy: http.ProxyURL(w.proxyURL()), TLSClientConfig: w.trust(""), DisableCompression: true},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	return w
}

func listen(t testing.TB) net.Listener {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { _ = l.Close() })
	return l
}

func (w *world) locked(do func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	do()
}

func (w *world) answers(h http.HandlerFunc) { w.locked(func() { w.answer = h }) }

func (w *world) proxyURL() *url.URL {
	u, err := url.Parse(proc.Getenv(w.env, "HTTPS_PROXY"))
	must(w.t, err)
	return u
}

func (w *world) trust(name string) *tls.Config {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(readFile(proc.Getenv(w.env, "NODE_EXTRA_CA_CERTS")))
	return &tls.Config{RootCAs: roots, ServerName: name}
}

func (w *world) resolve(_ context.Context, _, host string) (addrs []netip.Addr, _ error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.dialled = append(w.dialled, "?"+host)
	answers := append(w.names[host], public)[:max(1, len(w.names[host]))]
	w.names[host] = answers[min(1, len(answers)-1):]
	for text := range strings.FieldsSeq(answers[0]) {
		addrs = append(addrs, netip.MustParseAddr(text))
	}
	return addrs, nil
}

func (w *world) dial(_ context.Context, _, address string) (net.Conn, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.dialled = append(w.dialled, address); w.routes[address] == "" {
		return nil, errors.New("nothing is there")
	}
	return net.Dial("tcp", w.routes[address])
}

// outcome is all that the server could read, and all that happened outside.
type outcome struct {
	status            int
	body, all         string
	received, dialled string
	decision          Decision
}

// ask sends a request whose URL, body and "Name: value" headers have the stand-in for each KEY.
func (w *world) ask(method, address, body string, headers ...string) (o outcome) {
	w.t.Helper()
	fill := strings.NewReplacer("KEY", w.standIn).Replace
	r, err := http.NewRequest(method, fill(address), strings.NewReader(fill(body)))
	must(w.t, err)
	for _, header := range headers {
		name, value, _ := strings.Cut(fill(header), ": ")
		r.Header.Add(name, value)
	}
	r.Host = r.Header.Get("Host")
	var all strings.Builder
	if reply, err := w.client.Do(r); err != nil {
		all.WriteString(err.Error())
	} else {
		defer reply.Body.Close()
		text, err := io.ReadAll(reply.Body)
		if o.body = string(text); err == nil {
			o.status = reply.StatusCode
		}
		_, _ = reply.Header.Write(&all), reply.Trailer.Write(&all)
	}
	o.all = all.String() + o.body
	w.locked(func() {
		o.received, o.dialled = strings.Join(w.received, ""), strings.Join(w.dialled, " ")
		o.decision = slices.Concat([]Decision{{}}, w.decisions)[len(w.decisions)]
		w.received, w.dialled, w.decisions = nil, nil, nil
	})
	return o
}

func (w *world) get(address string, headers ...string) outcome {
	w.t.Helper()
	return w.ask("GET", address, "", headers...)
}

const bearer = "Authorization: Bearer KEY"

func (o outcome) passed(t testing.TB, received string) {
	t.Helper()
	if o.status != http.StatusOK || o.received == "" || !strings.Contains(o.received, received) {
		t.Errorf("want %q to arrive: %+v", received, o)
	}
}

func (o outcome) refused(t testing.TB, reason, entry string) {
	t.Helper()
	if o.received != "" || o.decision.Allowed || !strings.Contains(o.decision.Reason, reason) || o.decision.Entry != entry {
		t.Errorf("want a refusal for %q with the entry %q: %+v", reason, entry, o)
	}
}
