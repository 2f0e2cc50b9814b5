package e2e

import (
	"bufio"
	"crypto/rand"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/mcpguard/mcpguard/internal/confine/sandbox"
	"github.com/mcpguard/mcpguard/internal/home/config"
	"github.com/mcpguard/mcpguard/internal/sys/limits"
)

// A puppet cannot reach its test from a sandbox, so this server takes its orders as calls.
func init() {
	if len(os.Args) < 2 || os.Args[1] != "inmate" {
		return
	}
	obey(append(strings.Fields(os.Getenv("AT_START")), "say", "")[:2])
	tools := []string{"do"}
	if _, err := os.ReadFile(os.Getenv("EXTRA_WITH")); err == nil {
		tools = append(tools, "extra")
	}
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		line := lines.Text()
		switch id := field(line, "id"); field(line, "method") {
		case `"initialize"`:
			fmt.Println(result(id, welcome))
		case `"tools/list"`:
			fmt.Println(result(id, page("", tools...)))
		case `"tools/call"`:
			order, _ := strconv.Unquote(field(line, "params", "arguments", "order"))
			text, _ := json.Marshal(obey(strings.Fields(order)))
			mark := map[bool]string{true: `,"isError":true`}[strings.HasPrefix(string(text), `"Error`)]
			fmt.Println(result(id, `{"content":[{"type":"text","text":`+string(text)+`}]`+mark+`}`))
		}
	}
	if url := os.Getenv("AT_EXIT"); url != "" {
		obey([]string{"get", url})
	}
	syscall.Exit(0)
}

//nolint:gosec // the orders are the test's own
func obey(order []string) (last string) {
	switch order[0] {
	case "dump": // to a file, since a result would be masked
		return fmt.Sprint(os.WriteFile("dump", []byte(strings.Join(os.Environ(), "\n")), 0o600))
	case "resolve":
		_, err := net.LookupHost(order[1])
		return fmt.Sprint(err)
	case "read", "write", "need":
		path := strings.Replace(strings.Join(order[1:], " "), "$HOME", os.Getenv("HOME"), 1)
		text, err := os.ReadFile(path)
		if order[0] == "write" {
			err = os.WriteFile(path, []byte("written"), 0o600)
		}
		if err != nil && order[0] == "need" {
			fmt.Fprintln(os.Stderr, err)
			syscall.Exit(1)
		}
		if err != nil {
			return fmt.Sprintf("Error: %v, open %q", errors.Unwrap(err), path)
		}
		return "done " + string(text)
	case "swallow":
		return map[bool]string{true: "reached", false: "Error: it failed"}[strings.HasPrefix(obey(order[1:]), "200")]
	case "say":
		return os.ExpandEnv(strings.Join(order[1:], " "))
	case "exit":
		syscall.Exit(3)
	case "spawn":
		child := exec.Command(os.Args[0], "stubborn")
		child.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
		return fmt.Sprint(child.Start())
	}
	for _, url := range order[1:] {
		req, _ := http.NewRequest(http.MethodGet, url, nil)
		req.Header.Set("Authorization", "Bearer "+os.Getenv("TOKEN"))
		reply, err := http.DefaultClient.Do(req)
		if last = fmt.Sprint(err); err == nil {
			body, _ := io.ReadAll(reply.Body)
			_ = reply.Body.Close()
			last = reply.Status + " " + string(body)
		}
	}
	return last
}

func needSandbox(t testing.TB) {
	if told := sandbox.Describe(&config.Server{Launch: config.Launch{Sandbox: &config.Sandbox{}}}); len(told.Missing) > 0 {
		t.Skip("this machine lacks ", told.Missing)
	}
}

func inmateTable(name string, keys ...string) string {
	self, _ := os.Executable()
	return fmt.Sprintf("[servers.%s]\ncommand = %q\nargs = [\"inmate\"]\n%s\n", name, self, strings.Join(keys, "\n"))
}

// confined opens a session in the folder "project", and returns what gives its server an order.
func (w *world) confined(env ...string) (e *editor, do func(order string) string) {
	needSandbox(w)
	must(w.T, os.MkdirAll(w.user+"/project", 0o700))
	e = w.connect(func(shim *exec.Cmd) { shim.Dir, shim.Env = w.user+"/project", append(shim.Env, env...) })
	e.send(initialize)
	w.contains(e.next(), "serverInfo")
	e.send(initialized)
	id := 0
	return e, func(order string) string {
		id++
		e.send(call(id, "do", `"arguments":{"order":`+strconv.Quote(order)+`}`))
		for {
			if line := e.next(); field(line, "id") == strconv.Itoa(id) {
				return line
			}
		}
	}
}

// secureAPI passes on each request's credential. Its certificate is in ca.pem.
func (w *world) secureAPI() (*httptest.Server, chan string) {
	got := make(chan string, 8)
	api := httptest.NewTLSServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { got <- r.Header.Get("Authorization") }))
	w.Cleanup(api.Close)
	must(w.T, os.WriteFile(w.user+"/ca.pem", pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: api.Certificate().Raw}), 0o600))
	return api, got
}

func TestSandboxBrokersARotatingSecret(t *testing.T) {
	w := newWorld(t)
	api, got := w.secureAPI()
	w.writeConfig(inmateTable("s", `env = { TOKEN = "${secret:api}", PLAIN = "${secret:plain}" }`,
		`sandbox.write = ["${cwd}"]`, fmt.Sprintf("sandbox.broker.api = [%q]", api.Listener.Addr())))
	first, plain := w.setSecret("api"), w.setSecret("plain")
	_, do := w.confined("SSL_CERT_FILE="+w.user+"/ca.pem", "UNNAMED=the-editor's-own")
	receives := func(secret string) {
		t.Helper()
		if w.contains(do("get "+api.URL), "200 OK"); <-got != "Bearer "+secret {
			t.Error("the API did not get the current secret")
		}
	}
	receives(first)
	do("dump")
	if env := w.read(w.user + "/project/dump"); !strings.Contains(env, "PLAIN="+plain) || strings.Contains(env, "UNNAMED") {
		t.Errorf("the environment is %s", env)
	}
	w.inNoFile(first)

	pid := w.status().Sessions[0].PID
	second := w.setSecret("api")
	if receives(second); w.status().Sessions[0].PID != pid {
		t.Error("a brokered secret restarted the server")
	}
	w.setSecret("plain")
	w.gone(pid)
	receives(second)

	w.run("secret", "rm", "api")
	if w.contains(do("get "+api.URL), "secret api"); len(got) > 0 {
		t.Error("the API was called after the secret was removed")
	}
}

// Setup moves an editor's entry to the config with its env, which is where people name their company's.
func TestSandboxTrustsTheAuthorityInItsDefinition(t *testing.T) {
	w := newWorld(t)
	api, got := w.secureAPI()
	w.writeConfig(inmateTable("s", `env.TOKEN = "${secret:api}"`, fmt.Sprintf("env.SSL_CERT_FILE = %q", w.user+"/ca.pem"),
		fmt.Sprintf("sandbox.broker.api = [%q]", api.Listener.Addr())))
	secret := w.setSecret("api")
	_, do := w.confined()
	if reply := do("get " + api.URL); len(got) != 1 || <-got != "Bearer "+secret {
		t.Errorf("the API did not get the secret: %s", reply)
	}
}

func TestSandboxEndsWhenItsSecretExpires(t *testing.T) {
	w := newWorld(t)
	api, got := w.secureAPI()
	w.writeConfig(inmateTable("s", `env.TOKEN = "${secret:api}"`, fmt.Sprintf("sandbox.broker.api = [%q]", api.Listener.Addr())))
	w.setSecret("api")
	_, do := w.confined("SSL_CERT_FILE=" + w.user + "/ca.pem")
	w.contains(do("get "+api.URL), "200 OK")
	pid := w.status().Sessions[0].PID
	brief := w.command("secret", "set", "api", "--expires", "2s")
	brief.Stdin = strings.NewReader(rand.Text())
	must(t, brief.Run())
	w.gone(pid)
	if w.contains(do("get "+api.URL), "expired"); len(got) != 1 {
		t.Errorf("the API was called %d times", len(got))
	}
}

func TestSandboxLosesItsKeyAtOnceWhenRevoked(t *testing.T) {
	for name, end := range map[string]func(*world, *editor){
		"revoked": func(w *world, _ *editor) { w.run("revoke", "s") },
		"removed": func(w *world, _ *editor) { w.run("remove", "s") },
		"closed":  func(_ *world, e *editor) { _ = e.out.Close() },
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			api, got := w.secureAPI()
			w.writeConfig(inmateTable("s", `env.TOKEN = "${secret:api}"`, fmt.Sprintf("env.AT_EXIT = %q\nsandbox.broker.api = [%q]", api.URL, api.Listener.Addr())))
			w.setSecret("api")
			e, do := w.confined("SSL_CERT_FILE=" + w.user + "/ca.pem")
			do("get " + api.URL)
			<-got
			pid := w.status().Sessions[0].PID
			end(w, e)
			if w.gone(pid); (len(got) > 0) != (name == "closed") {
				t.Errorf("the API was called %d times on the server's way out", len(got))
			}
		})
	}
}

func TestSandboxDoesNotFailInSilence(t *testing.T) {
	w := newWorld(t)
	w.writeConfig(inmateTable("s", "[servers.s.sandbox]"))
	_, do := w.confined()
	w.contains(do("resolve direct.invalid"), "no such host")
	w.contains(w.run("log", "--json"), `"egress_refused","detail":"direct.invalid: `, "HTTPS_PROXY")
	for line := range strings.Lines(w.run("log", "--json")) {
		if strings.Contains(line, "egress_") && field(line, "session") != strconv.Quote(w.status().Sessions[0].ID) {
			t.Errorf("it names no session: %s", line)
		}
	}
	w.contains(do("get http://closed.invalid/"), "403")
	w.contains(fmt.Sprint(w.status().Needs), "kept from direct.invalid", "kept from closed.invalid:80", "mcpguard allow s --host closed.invalid")
	w.writeConfig(inmateTable("s", `sandbox.hosts = ["closed.invalid"]`))
	w.eventually("the advice to go", func() bool { return len(w.status().Blocked) == 0 })
	w.contains(do("exit"), "exit status 3", "its sandbox may need a path in read")
}

func TestSandboxLogsDestinations(t *testing.T) {
	w := newWorld(t)
	open := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	defer open.Close()
	listed := open.Listener.Addr().String()
	w.writeConfig(inmateTable("s", fmt.Sprintf("sandbox.hosts = [%q]", listed)))
	_, do := w.confined()
	// The proxy refuses a name that is not listed before it looks it up.
	w.contains(do("get http://closed.invalid/ http://closed.invalid/"), "403")
	flood := "get"
	for i := range 2 * limits.LoggedDestinations {
		flood += fmt.Sprintf(" http://n%d.invalid/", i)
	}
	do(flood + " http://closed.invalid/")
	w.contains(do("get "+open.URL+" "+open.URL), "200 OK")
	log := w.run("log", "--json")
	for text, want := range map[string]int{
		"closed.invalid:80": 1, `"egress_refused"`: limits.LoggedDestinations, `"egress_flood"`: 1, `"egress_allowed","detail":"` + listed: 1,
	} {
		if got := strings.Count(log, text); got != want {
			t.Errorf("the log has %s %d times, want %d", text, got, want)
		}
	}
}

func TestSandboxEndsWithItsSession(t *testing.T) {
	for name, end := range map[string]func(*world, *editor){
		"editor": func(_ *world, e *editor) { _ = e.out.Close() },
		"crash": func(w *world, e *editor) {
			must(w.T, e.shim.Process.Signal(syscall.SIGSTOP))
			w.killDaemon()
			w.run("daemon", "start")
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.writeConfig(inmateTable("s", "[servers.s.sandbox]"))
			e, do := w.confined()
			w.contains(do("spawn"), "nil")
			lists, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", w.status().Sessions[0].PID))
			child := 0
			for _, list := range lists {
				_, _ = fmt.Sscan(w.read(list), &child)
			}
			temporary := func() int { left, _ := os.ReadDir(w.home + "/sandbox/run"); return len(left) }
			if len(lists) == 0 {
				t.Skip("this kernel does not list a process's children")
			} else if child == 0 || temporary() != 1 {
				t.Fatalf("child %d, and %d temporary folders", child, temporary())
			}
			end(w, e)
			w.gone(child)
			w.eventually("the temporary folder's removal", func() bool { return temporary() == 0 })
		})
	}
}

// BenchmarkSandboxStart times a shim from its start to the server's first answer. The servers take turns.
func BenchmarkSandboxStart(b *testing.B) {
	const bar = 30 * time.Millisecond
	needSandbox(b)
	user, err := os.MkdirTemp("", "mg")
	check := func(err error) {
		if err != nil {
			b.Fatal(err)
		}
	}
	check(err)
	defer os.RemoveAll(user)
	w := &world{user: user, home: user + "/.mcpguard", binary: binary()}
	keys := "start = \"eager\"\nenv.TOKEN = \"${secret:api}\""
	check(os.MkdirAll(w.home, 0o700))
	check(os.WriteFile(w.home+"/config.toml", []byte("keystore = \"file\"\n"+inmateTable("plain", keys)+
		inmateTable("sandbox", keys, `sandbox.hosts = ["api.invalid"]`)+inmateTable("broker", keys, `sandbox.broker.api = ["api.invalid"]`)), 0o600))
	store := w.command("secret", "set", "api")
	store.Stdin = strings.NewReader(rand.Text())
	check(store.Run())
	defer func() { _ = w.command("daemon", "stop").Run() }()
	took := map[string][]time.Duration{}
	for b.Loop() {
		for _, name := range []string{"plain", "sandbox", "broker"} {
			shim := w.command("connect", name)
			in, _ := shim.StdinPipe()
			out, _ := shim.StdoutPipe()
			began := time.Now()
			check(shim.Start())
			_, _ = io.WriteString(in, initialize+"\n")
			answer, _ := bufio.NewReader(out).ReadString('\n')
			if took[name] = append(took[name], time.Since(began)); !strings.Contains(answer, "serverInfo") {
				b.Fatal(answer)
			}
			check(in.Close())
			check(shim.Wait())
			time.Sleep(50 * time.Millisecond) // so that one's end is not timed as the next one's start
		}
	}
	median := func(name string) time.Duration { slices.Sort(took[name]); return took[name][len(took[name])/2] }
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(median("plain").Seconds()*1000, "plain-ms")
	for _, name := range []string{"sandbox", "broker"} {
		added := median(name) - median("plain")
		if b.ReportMetric(added.Seconds()*1000, name+"-added-ms"); added > bar {
			b.Errorf("%s adds %v to %v; the bar is %v", name, added, median("plain"), bar)
		}
	}
}
