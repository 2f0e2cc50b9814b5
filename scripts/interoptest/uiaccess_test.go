//go:build interop && linux

package interoptest

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"
)

// What the page says of access is judged here by what the next call gets.

// asks makes a call that must wait for the user, who denies it.
func (d *desk) asks(r request) {
	d.m.t.Helper()
	d.client.requests <- r
	d.has("article.urgent", "Call waits")
	d.click("Deny")
	expect(d.m.t, d.client.receive(), `"declined"`)
	d.lacks("Call waits")
}

func toolRow(name string) string { return `tr[data-key="` + name + `"]` }

func TestUIAllowsCallsThatHaveStoppedWaiting(t *testing.T) {
	d := newDesk(t, "ask = ['echo', 'get-sum']")
	clients := []*client{d.client, d.connect(), d.connect()}
	for i, r := range []request{echo("one"), echo("two"), sum} {
		clients[i].requests <- r
		d.until(fmt.Sprintf(`document.querySelectorAll("article.urgent").length === %d`, i+1))
	}
	for _, c := range clients {
		expect(t, c.receive(), `"needs_approval"`)
	}
	d.lacks("Call waits")
	d.shows("Did not run", "it must call again")
	for _, message := range []string{`"one"`, `"two"`} {
		if strings.Contains(d.eval("document.body.innerText"), message) {
			d.click("Allow for 30 minutes")
			d.lacks(message)
		}
	}
	expect(t, d.client.do(echo("granted")), "Echo: granted")
	d.click("End now")
	d.lacks("Allowed for now")

	d.click("Allow once")
	d.shows("have it call again", "may call get-sum on careful once")
	d.click("End now")
	d.lacks("Allowed for now")
	d.asks(echo("ended"))
	d.asks(sum)
	d.reached("ended", 0)
	d.reached(`"get-sum"`, 0)
}

func TestUIForgetsTheGrantOfAChangedTool(t *testing.T) {
	d := newDesk(t)
	d.client.requests <- echo("first")
	d.click("Allow for 30 minutes")
	expect(t, d.client.receive(), "Echo: first")
	d.shows("Allowed for now")
	d.change("s|Echoes back|Repeats|")
	d.shows("is not as you approved it")
	d.lacks("Allowed for now")
	d.asks(echo("second"))
}

func TestUIKeepsARevokedServerInSight(t *testing.T) {
	d := newDesk(t)
	d.change("s|Echoes back|Repeats|")
	d.click("Revoke the server")
	d.has(`[data-key^="changed"]`, "Revoked")
	d.click("Approve 1 change")
	d.shows("still revoked", "1 revocation in force")
	d.click("Emergency stop")
	d.confirm("Lift it")
	d.shows("Lifted the emergency stop. Still revoked", "1 revocation in force", "Every call to careful is refused")
	expect(t, d.client.do(sum), `"revoked"`)
	d.confirm("Restore careful")
	d.shows("Nothing needs you")
	expect(t, d.client.do(listTools), "get-sum")
	expect(t, d.client.do(sum), "is 3")
}

func TestUIMarksEachTool(t *testing.T) {
	keys := []string{
		"hide = ['get-env']", "pin = 'hold'", "rate = '100/m'", "timeout = '1m'",
		"[[servers.careful.rules]]", "tool = 'get-sum'", "arg = 'a'", "only = ['1']",
	}
	d := newDesk(t, keys...)
	d.change(`s|Returns a tiny|Returns a small|; s|"get-resource-links"|"get-\\u202elinks"|`)
	d.click("Servers")
	d.has("summary", "1 hidden", "1 withheld", "1 dropped", "1 asks", "1 unusable")
	d.click("tokens of context")
	for tool, want := range map[string][2]string{
		"get-env": {"hidden", "unlisted"}, "get-tiny-image": {"withheld", "changed"}, "get-resource-links": {"dropped", "unlisted"},
	} {
		d.has(toolRow(tool), want[0])
		expect(t, d.client.do(call(tool, "{}")), `"`+want[1]+`"`)
	}
	d.has(toolRow("get-sum"), "allowed", `"a" must`, "at most 100 calls in 1m", "cancelled after 1m")
	expect(t, d.client.do(sum), "is 3")
	onOffer := strings.Count(d.client.do(listTools).String(), `"inputSchema"`)
	d.shows(fmt.Sprintf("%d tools on offer", onOffer))
	d.m.prints([]string{"mcpguard", "status", "--json"}, fmt.Sprintf(`"tools": %d,`, onOffer))
	d.click("Overview")
	d.shows("is left out, because its name", "rename it")

	d.click("Servers")
	d.configure(append([]string{"tpyo = 1"}, keys...)...)
	d.has(`.banner[data-key^="doubt"]`, "tpyo", "the last good config stays in force")
	d.click("tokens of context")
	d.has(toolRow("get-env"), "hidden")
	expect(t, d.client.do(call("get-sum", `{"a":6,"b":2}`)), `"rule"`)
	d.click("Revoke get-sum")
	d.has(toolRow("get-sum"), "revoked")
	expect(t, d.client.do(sum), `"revoked"`)
}

func TestUIRestoresAToolThatHasNoPin(t *testing.T) {
	d := newDesk(t, "pin = 'off'", "allow = ['echo', 'get-sum', 'get-env']")
	d.m.run("mcpguard", "revoke", "careful", "get-sum")
	d.click("Servers")
	d.has("summary", "1 revoked")
	d.shows("2 tools on offer")
	d.click("1 revoked")
	d.confirm("Restore get-sum")
	d.lacks("1 revoked")
	expect(t, d.client.do(listTools), "get-sum")
	expect(t, d.client.do(sum), "is 3")
	d.shows("3 tools on offer")
}

func TestUIMarksServersThatDoNotWork(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	config := filepath.Join(m.home, ".mcpguard", "config.toml")
	m.write(config, "[servers.s]\ncomand = 'x'\n")
	page := m.openUI()
	page.shows("No server is in force", `nearest valid key is "command"`)

	locked := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("WWW-Authenticate", "Bearer")
		w.WriteHeader(http.StatusUnauthorized)
	}))
	t.Cleanup(locked.Close)
	remote, _ := everythingByHTTP.start(m, newPort())
	m.write(config, fmt.Sprintf(`
		servers.keyless = {command = "true", env = {KEY = "${secret:its-key}"}}
		servers.mute = {command = "sleep", args = ["600"]}
		servers.crash = {command = "sh", args = ["-c", 'echo "$0" >&2; exit 1', "run %s now"]}
		servers.locked.url = %q
		servers.far.url = %q`, "`this`", locked.URL, remote[0]))
	connect := func(name string) []string { return []string{"mcpguard", "connect", name} }
	typescript(m, &client{t: t, replies: make(chan reply, 8)}, connect("mute"))
	typescript(m, &client{t: t, replies: make(chan reply, 8)}, connect("crash"))
	typescript(m, &client{t: t, replies: make(chan reply, 8)}, connect("locked"))
	far := m.open(typescript, connect("far"))

	card := func(name string) string { return `[data-key="server ` + name + `"]` }
	page.click("Servers")
	page.has(card("keyless"), "failing", "not set", "mcpguard secret set its-key")
	page.has(card("mute"), "failing", "has not answered")
	page.has(card("crash"), "failing", "run `this` now")
	page.has(card("locked"), "not logged in", "mcpguard login locked")
	page.has(card("far"), "running", "remote", strings.TrimSuffix(remote[0], "/mcp"))
	expect(t, far.do(sum), "is 3")
	page.click("Revoke far")
	page.has(card("far"), "revoked")
	expect(t, far.do(sum), `"revoked"`)
}

func TestUIShowsProtectionAndWhatWaits(t *testing.T) {
	d := newDesk(t)
	d.configure("[servers.bare]", "command = 'true'")
	d.has(`[data-key="protection"]`, "careful", "fenced", "bare", "none", "mcpguard harden bare", "servers only")
	policy := filepath.Join(d.m.project, ".mcpguard.toml")
	d.m.write(policy, "[servers.theirs]\ncommand = 'true'\n")
	d.has(`[data-key^="chore"]:has(.info)`, "Its file waits", "theirs", "mcpguard approve "+policy)
	d.configure("loop = 0")
	d.has(`[data-key="acts"]`, "loop")
}
