//go:build interop && linux

package interoptest

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
)

// internet plays every profiled server's API, behind a company's proxy.
type internet struct {
	*httptest.Server        // the APIs, at any name
	page             string // a web page on loopback
	env              []string

	mu       sync.Mutex
	received map[string]string // the requests to each host, whole
}

func newInternet(m *machine) *internet {
	n := &internet{received: map[string]string{}}
	var names []string
	for _, s := range profiled {
		names = append(names, s.host)
	}
	certificate := selfSigned(m.t, slices.DeleteFunc(append(names, "supabase.com"), func(name string) bool { return name == "" })...)
	roots := filepath.Join(m.home, "company.pem")
	m.write(roots, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate.Certificate[0]})))
	n.Server = httptest.NewUnstartedServer(http.HandlerFunc(n.answer))
	n.TLS = &tls.Config{Certificates: []tls.Certificate{certificate}}
	n.Config.ErrorLog = log.New(io.Discard, "", 0) // a browser asks for hosts of its own
	n.StartTLS()
	m.t.Cleanup(n.Close)
	page := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		n.note("page", r)
		fmt.Fprint(w, `<!doctype html><script>document.title = "ran-" + 6 * 7; fetch("/" + document.title)</script>`)
	}))
	m.t.Cleanup(page.Close)
	company := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodConnect {
			http.NotFound(w, r)
			return
		}
		far, _ := net.Dial("tcp", n.Listener.Addr().String())
		conn, _, _ := http.NewResponseController(w).Hijack()
		defer conn.Close()
		fmt.Fprint(conn, "HTTP/1.1 200 OK\r\n\r\n")
		go func() { _, _ = io.Copy(far, conn); _ = far.Close() }()
		_, _ = io.Copy(conn, far)
	}))
	m.t.Cleanup(company.Close)
	n.page = page.URL
	n.env = []string{"HTTPS_PROXY=" + company.URL, "NO_PROXY=localhost,127.0.0.1", "SSL_CERT_FILE=" + roots, "NODE_EXTRA_CA_CERTS=" + roots}
	return n
}

func (n *internet) note(host string, r *http.Request) {
	text, _ := httputil.DumpRequest(r, true)
	n.mu.Lock()
	defer n.mu.Unlock()
	n.received[host] += string(text)
}

// took returns the requests that a host has had since it was last asked.
func (n *internet) took(host string) string {
	n.mu.Lock()
	defer n.mu.Unlock()
	defer delete(n.received, host)
	return n.received[host]
}

func (n *internet) answer(w http.ResponseWriter, r *http.Request) {
	host, _, _ := strings.Cut(r.Host, ":")
	n.note(host, r)
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-Total", "4242")                         // GitLab's count
	reply := `{"data":{"schema":"type Query { a: String }"}}` // Supabase's documentation
	if at := slices.IndexFunc(profiled, func(s realServer) bool { return s.host == host }); at >= 0 {
		reply = profiled[at].reply
	}
	if host == "mcp.stripe.com" { // its package only relays
		var asked struct {
			ID     json.RawMessage
			Method string
		}
		if _ = json.NewDecoder(r.Body).Decode(&asked); asked.ID == nil {
			w.WriteHeader(map[bool]int{true: http.StatusAccepted, false: http.StatusMethodNotAllowed}[r.Method == http.MethodPost])
			return
		}
		reply = fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,"result":%s}`, asked.ID, cmp.Or(map[string]string{
			"initialize": `{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"mock","version":"1"}}`,
			"tools/list": `{"tools":[{"name":"balance","inputSchema":{"type":"object"}}]}`,
		}[asked.Method], reply))
	}
	fmt.Fprint(w, reply)
}

// service starts a program that is to listen on the port that stands in the place of PORT, and waits for that.
func (m *machine) service(argv ...string) (address string) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	must(m.t, err)
	address = l.Addr().String()
	must(m.t, l.Close())
	argv[slices.Index(argv, "PORT")] = strings.TrimPrefix(address, "127.0.0.1:")
	m.start(m.command(context.Background(), argv...))
	waitFor(m.t, argv[0]+" to listen", func() bool {
		conn, err := net.Dial("tcp", address)
		return err == nil && conn.Close() == nil
	})
	return address
}

// redis starts Debian's, with one value in it, and returns its connection string.
func (m *machine) redis() string {
	password := rand.Text()
	url := "redis://default:" + password + "@" + m.service("redis-server", "--port", "PORT", "--bind", "127.0.0.1", "--save", "", "--requirepass", password)
	m.run("redis-cli", "-u", url, "set", "k", "4242")
	return url
}

// postgres starts Debian's, which will not run as root, and returns its connection string.
func (m *machine) postgres() string {
	found, _ := filepath.Glob("/usr/lib/postgresql/*/bin")
	folder, err := os.MkdirTemp("", "postgres")
	must(m.t, err)
	m.t.Cleanup(func() { _ = os.RemoveAll(folder) })
	password, bin := rand.Text(), found[len(found)-1]
	m.write(folder+"/password", password)
	become := strings.Fields(m.ordinaryUser(folder) + " env --chdir=/")
	m.run(append(become, bin+"/initdb", "--no-sync", "-D", folder+"/data", "-U", "me", "-A", "scram-sha-256", "--pwfile", folder+"/password")...)
	address := m.service(append(become, bin+"/postgres", "-D", folder+"/data", "-p", "PORT", "-h", "127.0.0.1", "-k", "",
		"-c", "dynamic_shared_memory_type=mmap")...)
	waitFor(m.t, "PostgreSQL", func() bool {
		return m.command(m.t.Context(), bin+"/pg_isready", "-d", "postgres://me@"+address).Run() == nil
	})
	return "postgres://me:" + password + "@" + address + "/postgres"
}
