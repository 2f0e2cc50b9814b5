//go:build interop && linux

package interoptest

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base32"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

// brokerRig is a user other than root, a mock API, and a company proxy by which the API is api.test.
type brokerRig struct {
	*machine
	asUser       []string
	cache, token string // the cache where the user sees it
	local        string // the API's address on loopback

	mu       sync.Mutex
	received []string // credentials
}

func newBrokerRig(t *testing.T) *brokerRig {
	m := newMachine(t)
	r := &brokerRig{machine: m, cache: filepath.Join(m.root, "cache"), token: "glpat" + "-" + rand.Text()[:20]}
	home, roots := filepath.Join(m.root, "user"), filepath.Join(m.root, "user", "company.pem")
	certificate := selfSigned(t)
	m.write(roots, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate.Certificate[0]})))

	api := httptest.NewUnstartedServer(http.HandlerFunc(r.answer))
	api.TLS, api.EnableHTTP2 = &tls.Config{Certificates: []tls.Certificate{certificate}}, true
	api.StartTLS()
	t.Cleanup(api.Close)
	plain := httptest.NewServer(http.HandlerFunc(r.answer))
	t.Cleanup(plain.Close)
	r.local = strings.Replace(api.Listener.Addr().String(), "127.0.0.1", "localhost", 1)
	company := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if request.Method != http.MethodConnect {
			r.answer(w, request)
			return
		}
		far, _ := net.Dial("tcp", map[string]*httptest.Server{"443": api, "80": plain}[request.URL.Port()].Listener.Addr().String())
		conn, _, _ := http.NewResponseController(w).Hijack()
		defer conn.Close()
		fmt.Fprint(conn, "HTTP/1.1 200 OK\r\n\r\n")
		go func() { _, _ = io.Copy(far, conn); _ = far.Close() }()
		_, _ = io.Copy(conn, far)
	}))
	t.Cleanup(company.Close)

	// The cache may be in root's home. It is mounted where only this user's processes have it.
	must(t, os.Mkdir(r.cache, 0o700))
	become := m.ordinaryUser(m.root)
	r.asUser = []string{
		"unshare", "--mount", "sh", "-c", `mount --bind "$0" "$1" && shift && exec ` + become + ` "$@"`, filepath.Dir(npmDir), r.cache,
		"env", "HOME=" + home, "PATH=" + r.inCache(searchPath), "HTTPS_PROXY=" + company.URL, "HTTP_PROXY=" + company.URL, "SSL_CERT_FILE=" + roots, "NODE_EXTRA_CA_CERTS=" + roots,
	}
	t.Cleanup(func() { m.run(r.mcpguard("daemon", "stop")...) })
	r.setToken(r.token)
	return r
}

// ordinaryUser gives a folder to a user other than root, and returns the command that becomes that user.
func (m *machine) ordinaryUser(folder string) string {
	if strings.Fields(m.read("/proc/self/uid_map"))[2] == "1" { // the tests' root is one already
		return "unshare --map-user=1000 --map-group=1000"
	}
	m.run("chown", "-hR", "1000:1000", folder)
	return "setpriv --reuid=1000 --regid=1000 --clear-groups"
}

func selfSigned(t *testing.T, more ...string) tls.Certificate {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "mock"}, DNSNames: append(more, "localhost", "api.test", "other.test"), NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour),
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageDigitalSignature,
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	must(t, err)
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}
}

// answer plays GitLab's search, and elsewhere echoes the credential and the body.
func (r *brokerRig) answer(w http.ResponseWriter, request *http.Request) {
	credential := strings.TrimPrefix(request.Header.Get("Authorization"), "Bearer ")
	if _, password, ok := request.BasicAuth(); ok {
		credential = password
	}
	r.mu.Lock()
	r.received = append(r.received, credential)
	r.mu.Unlock()
	if body, _ := io.ReadAll(request.Body); request.URL.Path == "/api/v4/projects" {
		w.Header().Set("X-Total", "42")
		fmt.Fprint(w, "[]")
	} else {
		fmt.Fprintf(w, "echo %s %s.", credential, body) //nolint:gosec // no browser reads it
	}
}

// took returns the credentials that have arrived since it was last asked.
func (r *brokerRig) took() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	all := strings.Join(slices.Compact(r.received), " ")
	r.received = nil
	return all
}

func (r *brokerRig) inCache(path string) string {
	return strings.ReplaceAll(path, filepath.Dir(npmDir), r.cache)
}

func (r *brokerRig) mcpguard(args ...string) []string {
	return slices.Concat(r.asUser, []string{"mcpguard"}, args)
}

func (r *brokerRig) setToken(token string) {
	r.token = token
	r.runWithInput(token, r.mcpguard("secret", "set", "api")...)
}

func (r *brokerRig) configure(text string) {
	r.runWithInput(text, append(slices.Clone(r.asUser), "sh", "-c", "cat >>~/.mcpguard/config.toml")...)
}

// courier starts a server that runs scripts, with more lines for its sandbox.
func (r *brokerRig) courier(name, sandbox string) func(script string) string {
	r.configure(fmt.Sprintf("\n[servers.%s]\ncommand = 'courier'\nenv.TOKEN = '${secret:api}'\nloop = 0\n[servers.%[1]s.sandbox]\nread = [%q]\n%s\n", name, r.cache, sandbox))
	c, _ := r.connect(mcpGo, r.mcpguard("connect", name))
	return func(script string) string {
		r.t.Helper()
		got := c.do(call("run", canonical(map[string]string{"script": script})))
		var result struct{ Content []struct{ Text string } }
		must(r.t, json.Unmarshal(got.Result, &result))
		output, err := base32.StdEncoding.DecodeString(result.Content[0].Text)
		if err != nil {
			r.t.Fatal(got)
		}
		return string(output)
	}
}

// The later Pythons check certificates this strictly by default.
const pythonClient = `/usr/bin/python3 -c '
import os, ssl, sys, urllib.request as u
strict = ssl.create_default_context()
strict.verify_flags |= ssl.VERIFY_X509_STRICT
print(u.urlopen(u.Request(sys.argv[1], headers={"Authorization": "Bearer " + os.environ["TOKEN"]}), context=strict).read().decode())'`

func TestBrokerServesEachRuntime(t *testing.T) {
	r := newBrokerRig(t)
	run := r.courier("brokered", fmt.Sprintf("hosts = ['other.test']\nbroker.api = ['api.test', %q]", r.local))
	standIn := run(`printf %s "$TOKEN"`)
	if user := run("id -u"); user != "1000\n" || standIn == r.token || len(standIn) != len(r.token) || !strings.HasPrefix(standIn, "glpat-") {
		t.Fatalf("user %s has %s", user, standIn)
	}
	clients := map[string]string{"go": "courier", "python": pythonClient, "curl": `curl -sS -u "me:$TOKEN"`}
	for _, version := range []string{"20", "24"} {
		node := r.inCache(os.Getenv("INTEROP_NODE"+version)) + "/node"
		if got := run(node + " --version"); !strings.HasPrefix(got, "v"+version+".") {
			t.Fatalf("want Node %s: %s", version, got)
		}
		for _, way := range []string{"fetch", "upload", "get", "agent", "axios", "undici"} {
			clients["node "+version+" "+way] = node + " " + r.inCache(npmDir) + "/get.js " + way
		}
	}
	for name, client := range clients {
		for address, want := range map[string]string{"https://api.test": r.token, "https://" + r.local: r.token, "https://other.test": standIn, "http://other.test": standIn} {
			output := run(client + " " + address)
			if got := r.took(); got != want || !strings.Contains(output, "echo "+standIn) || strings.HasSuffix(name, "upload") && len(output) < 4<<20 {
				t.Errorf("%s, %s: the API got %q, and the client %.600q", name, address, got, output)
			}
		}
		output := run(client + " https://evil.test")
		told := "mcpguard: refused evil.test:443"
		if !strings.HasPrefix(name, "node") || strings.HasSuffix(name, "axios") {
			told = "403|Forbidden" // they drop the text of a proxy's answer
		}
		if r.took() != "" || !regexp.MustCompile(told).MatchString(output) {
			t.Errorf("%s got out, or was not told that it was refused: %.600q", name, output)
		}
	}
	// These fail on the mock's reply, by when it has the token.
	for _, script := range []string{
		`git -c http.extraHeader="Authorization: Bearer $TOKEN" ls-remote https://api.test/a`,
		`PATH=` + r.inCache(os.Getenv("INTEROP_NODE20")) + `:$PATH npm whoami --cache "$TMPDIR" --no-update-notifier --registry https://api.test --//api.test/:_authToken="$TOKEN"`,
		`echo a | ` + r.inCache(os.Getenv("INTEROP_UV")) + `/uv pip compile --no-cache --python /usr/bin/python3 --default-index "https://me:$TOKEN@api.test" -`,
	} {
		if output, got := run(script), r.took(); got != r.token {
			t.Errorf("%s: the API got %q: %s", script, got, output)
		}
	}

	pid := run("echo $PPID")
	r.setToken(rand.Text())
	if output, got := run("courier https://api.test"), r.took(); got != r.token || output != "echo "+standIn+" ." || run("echo $PPID") != pid {
		t.Errorf("after a rotation the API got %q, and the client %q; or the server was restarted", got, output)
	}
}

func TestBrokeredServerHasNoRealValue(t *testing.T) {
	r := newBrokerRig(t)
	// Every file that it can read, but the system's programs and the cache.
	search := `courier https://api.test >"$TMPDIR/reply"; env; cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline; find ` + r.root +
		` "$TMPDIR" "$(dirname "$SSL_CERT_FILE")" -path ` + r.cache + ` -prune -o -type f -exec cat {} +`
	for name, sandbox := range map[string]string{"brokered": "broker.api = ['api.test']", "trusted": "hosts = ['api.test']"} {
		seen := r.courier(name, sandbox)(search)
		if got := r.took(); got != r.token || !strings.Contains(seen, "BEGIN CERTIFICATE") || !strings.Contains(seen, "echo glpat-") {
			t.Fatalf("%s: the API got %q, and the search %.2000q", name, got, seen)
		}
		if holds := strings.Contains(seen, r.token); holds != (name == "trusted") || strings.Contains(seen, "PRIVATE KEY") {
			t.Errorf("%s: holds the real value: %v", name, holds)
		}
	}
}

func TestSuggestedSandboxBrokersServerGitLab(t *testing.T) {
	r := newBrokerRig(t)
	for _, version := range []string{"20", "24"} {
		name := "gitlab" + version
		r.run(r.mcpguard("add", name, "--env", "GITLAB_PERSONAL_ACCESS_TOKEN=${secret:api}", "--env", "GITLAB_API_URL=https://"+r.local+"/api/v4", "--",
			r.inCache(os.Getenv("INTEROP_NODE"+version))+"/node", r.inCache(npmDir)+"/node_modules/@modelcontextprotocol/server-gitlab/dist/index.js")...)
		draft, _ := r.run(r.mcpguard("sandbox", "suggest", name)...)
		r.configure(draft)
		expect(t, r.open(mcpGo, r.mcpguard("connect", name)).do(call("search_repositories", `{"search":"a"}`)), `count\": 42`)
		if got := r.took(); got != r.token {
			t.Errorf("Node %s: the API got %q", version, got)
		}
	}
	environments, _ := filepath.Glob("/proc/[0-9]*/environ")
	standIns := 0
	for _, path := range environments {
		text, _ := os.ReadFile(path)
		if standIns += strings.Count(string(text), "GITLAB_PERSONAL_ACCESS_TOKEN=glpat-"); strings.Contains(string(text), r.token) {
			t.Errorf("%s has the real value", path)
		}
	}
	if standIns < 2 {
		t.Errorf("found %d servers with a stand-in", standIns)
	}
}
