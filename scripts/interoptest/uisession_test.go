//go:build interop && linux

package interoptest

import (
	"fmt"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

// lose has the browser drop each request for the path.
func (t *tab) lose(path string) {
	t.do("Network.enable", nil)
	t.do("Network.setBlockedURLs", params{"urls": []string{"*" + path + "*"}})
}

func TestUISaysThatAnEmergencyStopFailed(t *testing.T) {
	d := newDesk(t)
	d.shows("Nothing needs you")
	d.lose("/do/revoke")
	d.click("Emergency stop")
	d.has("#alarm", "not confirmed", "mcpguard revoke --all")
	expect(t, d.client.do(sum), "is 3")

	d.click("Servers")
	d.click("Revoke careful")
	d.m.run("mcpguard", "revoke", "careful")
	d.click("Restore careful")
	d.m.run("mcpguard", "daemon", "stop")
	d.m.run("mcpguard", "daemon", "start")
	d.shows("This page is closed", "The daemon has stopped or restarted")
	d.until(`!document.querySelector("dialog").open && document.querySelector("#alarm").checkVisibility()`)
}

func TestUISignsOut(t *testing.T) {
	opens := func(d *desk, credential string) string {
		return d.eval(fmt.Sprintf(`fetch("/alive", {headers: {Authorization: "Bearer %s"}}).then((r) => r.status)`, credential))
	}
	t.Run("while the daemon is paused", func(t *testing.T) {
		d := newDesk(t)
		d.shows("Nothing needs you")
		credential, daemon := d.eval("sessionStorage.credential"), d.m.status().Daemon.PID
		must(t, syscall.Kill(daemon, syscall.SIGSTOP))
		defer func() { must(t, syscall.Kill(daemon, syscall.SIGCONT)) }()
		d.click("Sign out")
		d.shows("You have signed out")
		if status := opens(d, credential); status != "401" {
			t.Errorf("the credential gets %s", status)
		}
	})
	t.Run("when the request is lost", func(t *testing.T) {
		d := newDesk(t)
		d.shows("Nothing needs you")
		credential := d.eval("sessionStorage.credential")
		d.lose("/sign-out")
		d.click("Sign out")
		d.shows("the sign-out is not confirmed")
		d.until(`!sessionStorage.length && !document.querySelector("main").innerText`)
		if status := opens(d, credential); status != "200" {
			t.Errorf("the credential gets %s", status)
		}
	})
}

// mcpguard-ahead is mcpguard with testdata/ahead.go, so that the page's clock can be moved.
func TestUIExpires(t *testing.T) {
	d := newDesk(t)
	link := func() string {
		out, _ := d.m.run("mcpguard-ahead", "ui", "--print")
		return strings.TrimSpace(out)
	}
	used, unused := link(), link()
	page := d.open(used)
	d.client.requests <- echo("late")
	page.shows("Call waits")
	allow := fmt.Sprintf(`fetch(%q, {method: "POST", headers: {Authorization: "Bearer %s"}}).then((r) => r.status)`,
		page.eval(labelled("Allow once")+".dataset.url"), page.eval("sessionStorage.credential"))
	d.m.write(filepath.Join(d.m.home, "ahead"), "8h")
	page.shows("This page is closed", "it expired")
	if status := page.eval(allow); status != "401" {
		t.Errorf("the expired credential gets %s", status)
	}
	d.reached("late", 0)
	for _, link := range []string{used, unused} {
		d.open(link).shows("has been used, or has expired", "To open a new page, run mcpguard ui")
	}
}
