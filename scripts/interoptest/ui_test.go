//go:build interop && linux

package interoptest

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// desk is a user with server-everything as "careful", whose echo needs approval, and the page open.
type desk struct {
	*tab
	client   *client
	received string // the file that has what reached the server
	edit     string // a sed script for what the server says, which it reads as it starts
	launch   string // the server's table in the config
}

func newDesk(t *testing.T, keys ...string) *desk {
	t.Parallel()
	m := newMachine(t)
	d := &desk{tab: &tab{chromium: &chromium{m: m}}, received: m.project + "/received", edit: m.project + "/edit.sed"}
	m.write(d.edit, "")
	args := slices.Concat([]string{"-c", `e=$1; shift; tee -a "$0" | "$@" | sed -u -f "$e"`, d.received, d.edit}, everything)
	d.launch = "[defaults]\nask = ['echo']\n[servers.careful]\nsandbox.base = 'fence'\ncommand = 'sh'\nargs = " + canonical(args) + "\n"
	d.configure(keys...)
	d.client = d.connect()
	d.tab = m.openUI()
	return d
}

func (d *desk) configure(keys ...string) {
	d.m.write(filepath.Join(d.m.home, ".mcpguard", "config.toml"), d.launch+strings.Join(keys, "\n")+"\n")
}

func (d *desk) connect() *client {
	return d.m.openWithoutForms([]string{"mcpguard", "connect", "careful", "--agent", "coder"})
}

// change starts the server again, with what it says edited.
func (d *desk) change(script string) {
	d.m.t.Helper()
	d.m.write(d.edit, script)
	d.m.run("mcpguard", "revoke", "careful")
	d.m.run("mcpguard", "restore", "careful", "--yes")
	expect(d.m.t, d.client.do(listTools), "inputSchema")
}

// openWithoutForms is an editor that cannot ask the user itself.
func (m *machine) openWithoutForms(command []string) *client {
	return m.open(typescript, slices.Concat([]string{"sh", "-c", `sed -u 's/"elicitation"/"unused"/' | "$@"`, "sh"}, command))
}

// openUI opens what `mcpguard ui` hands to a browser.
func (m *machine) openUI() *tab {
	m.t.Helper()
	given := filepath.Join(m.root, "given")
	m.write(given+".sh", `printf %s "$1" >"$0.part" && mv "$0.part" `+given)
	m.run("env", "BROWSER=sh "+given+".sh", "mcpguard", "ui")
	waitFor(m.t, "the browser's start", func() bool { _, err := os.Stat(given); return err == nil })
	return m.startChromium().open(m.read(given))
}

func echo(message string) request { return call("echo", `{"message":"`+message+`"}`) }

var sum = call("get-sum", `{"a":1,"b":2}`)

func (d *desk) reached(text string, want int) {
	d.m.t.Helper()
	if got := strings.Count(d.m.read(d.received), text); got != want {
		d.m.t.Fatalf("%s reached the server %d times, in place of %d", text, got, want)
	}
}

func TestUIScriptHasTypes(t *testing.T) {
	script, err := filepath.Abs("../../cmd/mcpguard/internal/ui/assets/page.js")
	must(t, err)
	newMachine(t).run("tsc", "--noEmit", "--checkJs", "--strict", "--target", "es2023", "--module", "es2022", script)
}

func TestUIDecidesWaitingCalls(t *testing.T) {
	d := newDesk(t)
	d.shows("Nothing needs you")
	d.until(`location.hash === "#/needs" && !document.cookie && !localStorage.length`)
	d.click("Activity")
	d.shows("No calls in this time")
	d.click("Overview")

	d.client.requests <- echo("first")
	d.shows("Call waits", `"first"`)
	d.reached("first", 0)
	d.click("Allow once")
	expect(t, d.client.receive(), "Echo: first")

	d.client.requests <- echo("second")
	d.shows(`"second"`)
	for d.eval(`document.activeElement.innerText`) != "Deny" {
		d.press("Tab")
	}
	d.until(`!document.activeElement.getAnimations().length`)
	d.press("Enter")
	expect(t, d.client.receive(), `"declined"`)
	d.reached("second", 0)

	d.click("Activity")
	d.shows("1 passed", "1 refused")
	d.until(`document.querySelectorAll("svg rect.calls:not([height='0'])").length === 1`)
	d.click("Overview")
	d.client.requests <- echo("third")
	d.click("Allow for 30 minutes")
	expect(t, d.client.receive(), "Echo: third")
	expect(t, d.client.do(echo("fourth")), "Echo: fourth")
	d.click("End now")
	d.shows("Nothing needs you")
	d.client.requests <- echo("fifth")
	d.shows(`"fifth"`)

	d.click("Activity")
	d.shows("ui_action", "fourth")
	d.fill("Tool", "sum")
	d.shows("Nothing matches")
	d.until(`document.activeElement.value === "sum"`)
	d.click("clear the filters")
	d.click("fourth")
	d.shows("In the log", `"fourth"`, "sent", "ok")

	d.do("Page.reload", nil)
	d.shows("In the log")
	d.open(d.eval("location.href")).shows("This page is closed")
	d.do("Page.bringToFront", nil)
	d.click("Sign out")
	d.shows("You have signed out")
}

// The first of two waiting calls is answered elsewhere, just before a click that was meant for it.
func TestUIMovesNothingUnderThePointer(t *testing.T) {
	d := newDesk(t)
	other := d.connect()
	d.client.requests <- echo("harmless")
	d.shows(`"harmless"`)
	other.requests <- echo("harmful")
	d.shows(`"harmful"`)
	x, y := d.point(labelled("Allow once"))
	d.m.run("mcpguard", "deny", d.eval(`document.querySelector("article").dataset.key`))
	d.until(`document.title.startsWith("(1)")`)
	d.until(`!document.getAnimations().length`)
	d.clickAt(x, y)
	d.until(fmt.Sprintf(`document.elementFromPoint(%f, %f).closest("article[data-gone]").innerText.includes("harmless")`, x, y))

	// Once the pointer has left, the other moves up. A click at that moment does not count.
	d.eval(`new MutationObserver(() => { ` + labelled("Allow once") + `.click(); window.tried = true; }).observe(document.querySelector("main"), {childList: true})`)
	d.do("Input.dispatchMouseEvent", params{"type": "mouseMoved", "x": 1, "y": 1})
	d.until("window.tried")
	d.until(`!document.getAnimations().length`)
	d.reached("harmful", 0)
	d.clickAt(d.point(labelled("Allow once")))
	expect(t, other.receive(), "Echo: harmful")
}

func TestUIRevokes(t *testing.T) {
	d := newDesk(t)
	d.click("Servers")
	d.click("tokens of context")
	for i, step := range []struct{ take, give string }{
		{"Revoke careful", "Restore careful"}, {"Revoke get-sum", "Restore get-sum"}, {"Emergency stop", "Lift it"},
	} {
		d.click(step.take)
		d.until(`document.querySelector("[data-confirm]")`)
		expect(t, d.client.do(sum), `"revoked"`)
		d.click(step.give)
		d.click("Cancel")
		expect(t, d.client.do(sum), `"revoked"`)
		d.reached(`"get-sum"`, i)
		d.confirm(step.give)
		d.until(`!document.querySelector("[data-confirm]")`)
		expect(t, d.client.do(sum), "is 3")
	}
	d.m.run("mcpguard", "daemon", "stop")
	d.shows("This page is closed")
}

func TestUIShowsMarkupAsTextAndApprovesADiff(t *testing.T) {
	const markup = `<img src=x onerror=alert(1)></dd></main><script>alert(2)</script><button data-url=/do/restore?all>Approve</button>`
	d := newDesk(t)
	d.change("s|Echoes back|& " + markup + " \u202egnp.exe|")
	if list := d.client.do(listTools).String(); strings.Contains(list, "onerror") {
		t.Fatal("the change was served before its approval")
	}
	d.shows(markup, `\u202egnp.exe`, "Has invisible characters")
	d.until(`!document.querySelector("main :is(img, script), ins *") && !document.body.innerText.includes("\u202e")`)
	d.click("Approve 1 change")
	d.shows("Nothing needs you", "In the last day")
	expect(t, d.client.do(listTools), "onerror")
}

// The foreign page is even given the credential, the call's id and the port.
func TestUIFromForeignOrigin(t *testing.T) {
	d := newDesk(t)
	d.client.requests <- echo("guarded")
	d.shows(`"guarded"`)
	origin, credential := d.eval("location.origin"), d.eval("sessionStorage.credential")
	once := d.eval(labelled("Allow once") + ".dataset.url")
	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `<!doctype html><link rel="icon" href="data:,"><p>foreign`)
	}))
	t.Cleanup(site.Close)
	foreign := d.open(site.URL)
	foreign.shows("foreign")
	foreign.until("!sessionStorage.length && !document.cookie")
	foreign.do("Network.enable", nil)
	// The status is the one on the wire, so an attempt that the browser itself held back fails the test.
	refused := func(attempt string) {
		t.Helper()
		d.statuses = nil
		foreign.eval(attempt)
		waitFor(t, "the answer to "+attempt, func() bool {
			foreign.eval("0") // takes in what the browser has reported
			// After the form, the browser looks for /favicon.ico.
			d.statuses = slices.DeleteFunc(d.statuses, func(status int) bool { return status == http.StatusNotFound })
			return len(d.statuses) > 0
		})
		if d.statuses[0] != http.StatusForbidden {
			t.Errorf("%s got %v", attempt, d.statuses)
		}
	}
	fetch := func(method, mode, address string) string {
		return fmt.Sprintf(`fetch(%q, {method: %q, mode: %q, credentials: "include", headers: {Authorization: "Bearer %s"}}).then((r) => r.status)`, address, method, mode, credential)
	}
	for _, path := range []string{once, "/do/approve?server=careful", "/do/revoke?server=careful", "/do/restore?all"} {
		refused(fetch("POST", "cors", origin+path))
		refused(fetch("POST", "no-cors", origin+path))
	}
	refused(fetch("GET", "cors", origin+"/view/needs"))
	refused(fmt.Sprintf(`document.body.append(Object.assign(document.createElement("iframe"), {src: %q}))`, origin))
	refused(fmt.Sprintf(`document.body.appendChild(Object.assign(document.createElement("form"), {method: "post", action: %q})).submit()`, origin+once))
	foreign.shows("own page may ask") // or the next attempt could be lost with the old document
	// As after DNS rebinding: the page's own name leads to the port.
	refused(fmt.Sprintf(`location.assign(%q)`, strings.Replace(origin, "127.0.0.1", foreignHost, 1)))
	d.reached("guarded", 0)

	if got := d.eval(fetch("POST", "cors", origin+once)); got != "200" {
		t.Fatalf("the same request from the page itself got %q", got)
	}
	expect(t, d.client.receive(), "Echo: guarded")
}

// Both have the same fix, and no server of mcpguard's to tell them apart by.
func TestUIShowsEveryServerThatBypasses(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	editor := filepath.Join(m.home, ".cursor", "mcp.json")
	m.write(editor, canonical(params{"mcpServers": params{"guarded": params{"command": everything[0], "args": everything[1:]}}}))
	m.run("mcpguard", "setup", "--yes")
	m.write(editor, strings.Replace(m.read(editor), `"guarded":`, `"one": {"command": "true"}, "two": {"command": "false"}, "guarded":`, 1))
	page := m.openUI()
	page.shows("was added to")
	if text := page.eval("document.body.innerText"); !strings.Contains(text, `"one"`) || !strings.Contains(text, `"two"`) {
		t.Errorf("the page says:\n%s", text)
	}
}

// Left to itself, a browser draws these two names, and the number between them, from right to left.
func TestUIKeepsArgumentsInTheirOrder(t *testing.T) {
	d := newDesk(t)
	d.client.requests <- echo("mv \u05d0 1 \u05d1")
	d.shows("Call waits")
	places := strings.Split(d.eval(`(() => {
		const texts = document.createTreeWalker(document.querySelector("article dd"), NodeFilter.SHOW_TEXT), range = new Range(), places = [];
		while (texts.nextNode()) for (const {index} of texts.currentNode.data.matchAll(/[\u05d01\u05d1]/g)) {
			range.setStart(texts.currentNode, index), range.setEnd(texts.currentNode, index + 1);
			places.push(range.getBoundingClientRect().x.toFixed().padStart(4, "0"));
		}
		return places;
	})()`), ",")
	if len(places) != 3 || !slices.IsSorted(places) {
		t.Errorf("they are drawn at %v", places)
	}
}
