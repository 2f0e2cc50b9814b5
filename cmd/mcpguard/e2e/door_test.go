//go:build unix

package e2e

import (
	"crypto/rand"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/mcpguard/mcpguard/internal/home"
	"github.com/mcpguard/mcpguard/internal/home/control"
	"github.com/mcpguard/mcpguard/internal/sys/limits"
)

func (c *webClient) address() string {
	parsed, err := url.Parse(c.URL)
	must(c.w.T, err)
	return parsed.Host
}

func TestTheDoor(t *testing.T) {
	w := newWorld(t)
	w.writeConfig("allow_origins = [\"https://App.example:443/\"]\n" + w.puppetTable("s") + w.puppetTable("other"))
	c := w.newToken()
	s := c.discover(page("", "t"))
	line := call(1, "t", modern)
	for header, status := range map[string]int{
		"Host: evil.example": 403, "Host: localhost.evil.example": 403, "Host: 127.0.0.1.evil.example": 403, "Host: 0.0.0.0": 403,
		"Origin: https://evil.example": 403, "Origin: null": 403, "Origin: http://127.0.0.1:1": 403, "Origin: http://localhost": 403,
		"Origin: https://app.example.evil.example": 403, "Origin: http://app.example": 403, "Sec-Fetch-Site: cross-site": 403,
		"Content-Type: text/plain": 415, "Content-Type:": 415, "Content-Type: application/x-www-form-urlencoded": 415,
		"Content-Type: application/json; charset=utf-16": 415, "Content-Encoding: gzip": 415,
		"Authorization:": 401, "Authorization: Bearer": 401, "Authorization: Bearer " + c.Token + "x": 401, "Authorization: Basic " + c.Token: 401,
	} {
		head := c.post(line, header).status(status).head.Header
		if head.Get("Access-Control-Allow-Origin") != "" || strings.Contains(head.Get("Www-Authenticate"), "resource_metadata") {
			t.Errorf("%s: %v", header, head)
		}
	}
	base := "http://" + c.address()
	for _, path := range []string{"/", "/mcp/s?access_token=" + c.Token, "/.well-known/oauth-protected-resource", "/mcp/s/" + c.Token} {
		elsewhere := &webClient{w: w}
		elsewhere.URL = base + path
		elsewhere.post(line, "Authorization:", "Cookie: token="+c.Token).status(401)
		elsewhere.do(http.MethodGet, "", "Authorization:").status(401)
	}
	elsewhere := *c
	elsewhere.URL = base + "/mcp/other"
	elsewhere.post(line).status(401)

	// That each of these is the next to reach the server shows that none of those did.
	for _, header := range []string{"Origin: " + base, "Host: localhost:1", "Host: [::1]", "Content-Type: Application/JSON; charset=UTF-8"} {
		c.exchange(s, call(2, "t", modern), done, header)
	}
	const allowed = "Origin: https://app.example"
	if head := c.exchange(s, line, done, allowed).head.Header; head.Get("Access-Control-Allow-Origin") != "https://app.example" {
		t.Errorf("an allowed page cannot read the answer: %v", head)
	}
	c.post(line, allowed, "Authorization:").status(401)
	c.do(http.MethodOptions, "", allowed, "Authorization:", "Access-Control-Request-Method: POST").status(204)
	c.do(http.MethodOptions, "", "Origin: https://evil.example", "Access-Control-Request-Method: POST").status(403)
	w.contains(w.run("status"), base, "refused 2 from origin https://evil.example")
	w.inNoFile(c.Token)
	if strings.Contains(strings.Join(s.Env, " "), c.Token) {
		t.Error("the server has the token")
	}
}

func TestOnlyLoopbackIsListenedOn(t *testing.T) {
	w := newWorld(t)
	for _, listen := range []string{"0.0.0.0:7483", ":7483", "[::]:7483", "192.0.2.1:7483", "example.com:7483", "7483", "127.0.0.1"} {
		w.writeConfig(fmt.Sprintf("listen = %q\n", listen))
		if out, err := w.command("status").Output(); err == nil || !strings.Contains(string(out), "loopback") {
			t.Errorf("listen = %q: %v: %s", listen, err, out)
		}
	}
	w.writeConfig("listen = \"localhost:0\"\n")
	w.run("daemon", "start")
	w.contains(w.status().Daemon.URL, "http://127.0.0.1:")
}

func TestThePortIsKeptAndATakenOneStopsOnlyHTTP(t *testing.T) {
	w := newWorld(t)
	c := w.newToken()
	w.run("daemon", "stop")
	squatter, err := net.Listen("tcp", c.address())
	must(t, err)
	e, s := w.open("t")
	e.works(s, "t")
	w.contains(w.run("status"), "HTTP is off", "taken", c.address())
	if out, err := w.command("token", "new", "s").CombinedOutput(); err == nil || !strings.Contains(string(out), "taken") {
		t.Errorf("a token for somebody else's port: %v: %s", err, out)
	}
	must(t, squatter.Close())
	w.eventually("the port", func() bool { return w.status().Daemon.URL == "http://"+c.address() })
	c.greet()
}

func TestFloodsCostLittle(t *testing.T) {
	w := newWorld(t)
	c := w.newToken()
	s := c.discover(page("", "t"))
	const flood = 3 * limits.Origins
	for i := range flood {
		c.post("{}", fmt.Sprintf("Origin: http://evil%d.example", i)).status(403)
	}
	refused := w.status().HTTP.Refused
	if len(refused) != limits.Origins+1 || refused[0].Origin != "other" || refused[0].Count != flood-limits.Origins {
		t.Errorf("counted %d origins, first %+v", len(refused), refused[0])
	}
	if records := strings.Count(w.run("log", "--json"), "http_refused"); records == 0 || records > 2*limits.DoorRecords {
		t.Errorf("%d records for %d requests", records, flood)
	}

	dial := func(text string) net.Conn {
		conn, err := net.Dial("tcp", c.address())
		must(t, err)
		t.Cleanup(func() { _ = conn.Close() })
		_, _ = io.WriteString(conn, text)
		return conn
	}
	for range limits.Strangers + 10 {
		dial("POST /mcp/s HTTP/1.1\r\nHost: local")
	}
	c.exchange(s, call(1, "t", modern), done)
	slow := dial("POST /mcp/s HTTP/1.1\r\nHost: local")
	huge, _ := io.ReadAll(dial(fmt.Sprintf("POST /mcp/s HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer %s\r\n"+
		"Content-Type: application/json\r\nContent-Length: %d\r\n\r\n{", c.Token, limits.MessageBytes+1)))
	w.contains(string(huge), " 413 ", "too_large")
	_, _ = io.ReadAll(slow) // returns when the daemon gives up on it
}

func TestATokenEndsWithItsStreamsAndProcesses(t *testing.T) {
	for name, ttl := range map[string]string{"revoked": "8h", "expired": "6s"} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			other, spared := w.newToken().greet("t")
			c := w.newToken("--ttl", ttl)
			legacy, s := c.greet("t")
			get := legacy.do(http.MethodGet, "").status(200)
			open := legacy.post(call(1, "t"))
			s.take("tools/call")
			if name == "revoked" {
				if w.run("token", "revoke", c.ID); alive(s.PID) {
					t.Error("revoke returned before the server had ended")
				}
			}
			w.contains(open.refusal(1, "outcome_unknown"), name)
			get.ends()
			w.gone(s.PID)
			legacy.post(call(2, "t")).status(401)
			other.exchange(spared, call(2, "t"), done)

			w.run("daemon", "stop")
			w.run("daemon", "start")
			c.post(initialize).status(401)
			if list := w.run("token", "list"); strings.Contains(list, c.ID) || !strings.Contains(list, other.ID) || strings.Contains(list, other.Token) {
				t.Errorf("token list:\n%s", list)
			}
		})
	}
}

func TestATokenAndItsListOutliveTheDaemon(t *testing.T) {
	w := newWorld(t)
	c := w.newToken()
	c.discover(page("", "t"))
	legacy, _ := c.greet("old")
	w.killDaemon()
	w.run("daemon", "start")

	r := c.post(call(1, "added", modern))
	s := w.accept()
	s.answer("server/discover", discovered)
	r.status(200).refusal(1, "unlisted")
	c.post(call(2, "t", modern))
	s.answer("tools/list", page("", "t", "added"))
	s.expect(call(2, "t", modern))

	legacy.post(call(3, "t")).refusal(3, "unlisted")
	legacy.post(call(4, "old"))
	w.resumed("old").expect(call(4, "old"))
}

func TestATokenKeepsNoVariableThatMayBeACredential(t *testing.T) {
	w := newWorld(t, `env = { KEY = "${env:MY_KEY}" }`)
	cmd := w.command("token", "headers", "s")
	proxy := "me:" + rand.Text() + "@/@127.0.0.1:9"
	cmd.Env = append(cmd.Env, "MY_KEY=asked-for", "OTHER_KEY=not-asked-for", "HTTPS_PROXY=http://"+proxy, "all_proxy="+proxy)
	out, err := cmd.Output()
	must(t, err)
	c := &webClient{w: w}
	c.URL, c.Token = w.status().Daemon.URL+"/mcp/s", strings.TrimPrefix(strings.Trim(field(string(out), "Authorization"), `"`), "Bearer ")
	if _, s := c.greet(); s.getenv("KEY") != "asked-for" || s.getenv("OTHER_KEY") != "" || s.getenv("HTTPS_PROXY") != "http://"+proxy ||
		s.getenv("PATH") != "/usr/bin:/bin" || s.Dir != w.user {
		t.Errorf("started as %+v", s.launch)
	}
	stored, err := control.LoadTokens(home.Dir(w.home))
	must(t, err)
	if env := stored[0].Origin.Env.Strings(); !slices.Equal(env, []string{"HOME=" + w.user, "HTTPS_PROXY=http://127.0.0.1:9", "PATH=/usr/bin:/bin", "all_proxy=127.0.0.1:9"}) {
		t.Errorf("the file has %q", env)
	}
}

func TestARevocationIsSavedAsSoonAsItCanBe(t *testing.T) {
	w := newWorld(t)
	c, other := w.newToken(), w.newToken()
	path := w.home + "/state/tokens.json"
	must(t, os.Rename(path, path+".away"))
	must(t, os.Mkdir(path, 0o700))
	if out, err := w.command("token", "revoke", c.ID).CombinedOutput(); err == nil || !strings.Contains(string(out), "not saved") {
		t.Errorf("%v: %s", err, out)
	}
	c.post(initialize).status(401)
	other.greet()
	must(t, os.Remove(path))
	must(t, os.Rename(path+".away", path))
	w.eventually("the save", func() bool { return !strings.Contains(w.run("token", "list"), c.ID) })
	w.run("token", "revoke", c.ID)
	w.killDaemon()
	w.run("daemon", "start")
	c.post(initialize).status(401)
	other.greet()
}

func TestTheTokensThatWorkAreThoseOfTheFile(t *testing.T) {
	w := newWorld(t)
	c, revoked := w.newToken(), w.newToken()
	_, s := c.greet()
	path := w.home + "/state/tokens.json"
	good := w.read(path)
	must(t, os.WriteFile(path, []byte("{"), 0o600))
	w.gone(s.PID)
	c.post(initialize).status(401)

	must(t, os.WriteFile(path, []byte(good), 0o600))
	w.run("token", "revoke", revoked.ID) // which only the file has
	revoked.post(initialize).status(401)
	_, s = c.greet()
	if list := w.run("token", "list"); strings.Contains(list, revoked.ID) || !strings.Contains(list, c.ID) {
		t.Errorf("token list:\n%s", list)
	}

	must(t, os.Remove(path))
	w.gone(s.PID)
	c.post(initialize).status(401)
}

func TestRemovingAServerEndsItsTokens(t *testing.T) {
	w := newWorld(t)
	c := w.newToken()
	w.writeConfig("not TOML")
	w.status()
	c.greet()
	w.configure()
	w.run("remove", "s")
	w.configure()
	w.contains(w.run("token", "list"), "No live tokens")
	w.newToken().greet()
	c.post(initialize).status(401)
}

func TestRemovingAServerEndsItsTokensWhileTheDaemonIsStopped(t *testing.T) {
	w := newWorld(t)
	c := w.newToken()
	w.run("daemon", "stop")
	w.run("daemon", "start")
	c.greet()
	w.run("daemon", "stop")
	w.run("remove", "s")
	w.configure()
	w.newToken().greet()
	c.post(initialize).status(401)
}

func TestADamagedTokenFileIsNamedAndKept(t *testing.T) {
	w := newWorld(t)
	c := w.newToken()
	w.run("daemon", "stop")
	path := w.home + "/state/tokens.json"
	must(t, os.WriteFile(path, []byte("{"), 0o600))
	for _, args := range [][]string{{"token", "new", "s"}, {"token", "list"}, {"status"}} {
		if out, err := w.command(args...).CombinedOutput(); err == nil || !strings.Contains(string(out), path) {
			t.Errorf("%v: %v: %s", args, err, out)
		}
	}
	if c.post(initialize).status(401); w.read(path) != "{" {
		t.Error("the file was overwritten")
	}
}
