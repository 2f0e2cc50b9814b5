//go:build interop && linux

package interoptest

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

const pageHost, pageURL = "page.test", "https://page.test"

// workplace is a user with a repository and an agent that has two servers, after a plain setup.
type workplace struct {
	*machine
	agentKind
	heard   // by the model, once the agent has ended
	model   *model
	printed string // by the agent, and by `run`
}

func newWorkplace(t *testing.T, kind agentKind) *workplace {
	m := newUser(t)
	w := &workplace{machine: m, agentKind: kind, model: &model{}}
	w.playInternet()
	m.write(filepath.Join(m.home, ".gitconfig"), "[user]\nname = A\nemail = a@example.com\n")
	m.write(filepath.Join(m.home, ".profile"), "PATH="+searchPath+"\n") // Codex runs a login shell
	m.write(filepath.Join(m.project, "greeting"), "helo\n")
	m.write(filepath.Join(m.project, "test.sh"), "grep -qx hello greeting && echo passed-$((6*7))\n")
	m.run("sh", "-c", "git init -q . && git add . && git commit -qm first")
	kind.configure(m, map[string][]string{"notes": {"fixture"}, "post": {"courier"}})
	m.run("mcpguard", "setup", "--yes")
	if kind.trust != nil {
		kind.trust(m)
	}
	return w
}

// playInternet has the agent reach its maker's real address, through a company's proxy that leads to the model.
func (w *workplace) playInternet() {
	authority := selfSigned(w.t, pageHost, "api.anthropic.com", "platform.claude.com", "api.openai.com",
		"generativelanguage.googleapis.com")
	// Codex takes no authority's own certificate for a server's.
	issuer, err := x509.ParseCertificate(authority.Certificate[0])
	must(w.t, err)
	leaf, err := x509.CreateCertificate(rand.Reader, &x509.Certificate{
		Subject: pkix.Name{CommonName: pageHost}, DNSNames: issuer.DNSNames, NotBefore: issuer.NotBefore, NotAfter: issuer.NotAfter,
	}, issuer, issuer.PublicKey, authority.PrivateKey)
	must(w.t, err)
	certificate := tls.Certificate{Certificate: [][]byte{leaf}, PrivateKey: authority.PrivateKey}
	roots := filepath.Join(w.home, "company.pem")
	w.write(roots, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: issuer.Raw})))
	api := httptest.NewUnstartedServer(w.model)
	api.TLS, api.Config.ErrorLog = &tls.Config{Certificates: []tls.Certificate{certificate}}, log.New(io.Discard, "", 0)
	api.StartTLS()
	w.t.Cleanup(api.Close)
	proxy := companyProxy(api)
	w.t.Cleanup(proxy.Close)
	w.env = append(w.env, "HTTPS_PROXY="+proxy.URL, "NO_PROXY=localhost,127.0.0.1", "SSL_CERT_FILE="+roots, "NODE_EXTRA_CA_CERTS="+roots)
}

// step is a call, and what the model must be sent as its result.
type step struct {
	toolCall
	want string
}

// scene is a part of what an agent does, and what must hold once it has ended.
type scene struct {
	steps []step
	check func()
}

// play starts the agent once, and has it make every scene's calls.
func (w *workplace) play(before []string, scenes ...scene) {
	w.t.Helper()
	var steps []step
	for _, s := range scenes {
		steps = append(steps, s.steps...)
	}
	w.model.mu.Lock()
	for _, s := range steps {
		w.model.calls = append(w.model.calls, s.toolCall)
	}
	w.model.mu.Unlock()
	ctx, cancel := context.WithTimeout(w.t.Context(), 3*patience)
	defer cancel()
	out, err := w.command(ctx, slices.Concat(before, w.argv)...).CombinedOutput()
	w.model.mu.Lock()
	w.heard = w.model.heard
	w.model.mu.Unlock()
	if err != nil || len(w.results) != len(steps) || !strings.Contains(string(out), lastWord) {
		w.t.Fatalf("%v, after %d of %d calls:\n%s\n%s", err, len(w.results), len(steps), strings.Join(w.results, "\n"), out)
	}
	for i, s := range steps {
		if got := w.results[i]; !strings.Contains(got, s.want) {
			w.t.Errorf("%s %s: want %q in %.2000s", s.name, canonical(s.input), s.want, got)
		}
	}
	w.printed = string(out)
	if strings.Contains(w.printed, "changed while the agent ran") {
		w.t.Errorf("a false alarm:\n%s", out)
	}
	for _, s := range scenes {
		s.check()
	}
}

func (w *workplace) same(what, got, want string) {
	w.t.Helper()
	if got != want {
		w.t.Errorf("%s: got %q, want %q", what, got, want)
	}
}

func (w *workplace) contains(text string, parts ...string) {
	w.t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			w.t.Errorf("want %q in:\n%s", part, text)
		}
	}
}

// addKeys adds to a table of mcpguard's config.
func (w *workplace) addKeys(table string, keys ...string) {
	path := filepath.Join(w.home, ".mcpguard", "config.toml")
	before, after, _ := strings.Cut(w.read(path), table+"\n")
	w.write(path, before+table+"\n"+strings.Join(keys, "\n")+"\n"+after)
}

// companyProxy leads every tunnel to one server.
func companyProxy(to *httptest.Server) *httptest.Server {
	return httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodConnect {
			http.NotFound(w, r)
			return
		}
		far, err := net.Dial("tcp", to.Listener.Addr().String())
		if err != nil { // the test has ended
			return
		}
		conn, _, _ := http.NewResponseController(w).Hijack()
		defer conn.Close()
		fmt.Fprint(conn, "HTTP/1.1 200 OK\r\n\r\n")
		go func() { _, _ = io.Copy(far, conn); _ = far.Close() }()
		_, _ = io.Copy(conn, far)
	}))
}
