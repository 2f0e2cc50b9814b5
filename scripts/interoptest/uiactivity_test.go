//go:build interop && linux

package interoptest

import (
	"fmt"
	"path/filepath"
	"testing"
)

func (d *desk) rows(n int) {
	d.m.t.Helper()
	d.until(fmt.Sprintf(`document.querySelectorAll(".row").length === %d`, n))
}

func TestUIExplainsARefusal(t *testing.T) {
	d := newDesk(t)
	policy := filepath.Join(d.m.project, ".mcpguard.toml")
	d.m.write(policy, "[[servers.careful.rules]]\ntool = 'get-sum'\narg = 'a'\nonly = ['1']\n")
	expect(t, d.client.do(sum), "is 3")
	expect(t, d.client.do(call("get-sum", `{"a":77,"b":2}`)), `"rule"`)
	expect(t, d.client.do(call("get-sums", `{}`)), `"unlisted"`)

	d.click("Servers")
	d.click("tokens of context")
	d.click("get-sum")
	d.rows(2)
	d.shows("1 passed", "1 refused")
	d.eval(`location.hash += "&outcome=sent"`)
	d.shows("Nothing matches")
	d.eval(`location.hash = location.hash.replace("sent", "refused")`)
	d.rows(1)
	d.shows("0 passed", "1 refused")

	d.resize(375, 700)
	d.until(`document.documentElement.scrollWidth <= 375`)
	d.until(`[...document.querySelectorAll(".row .what, .row .why strong")].every((e) => e.checkVisibility() && e.scrollWidth <= e.offsetWidth)`)
	d.has(".row", "careful get-sum", "rule")
	d.click("get-sum")
	d.has("article", `"a"`, `"1"`, policy, "77", "What you can do", "mcpguard rules test careful")
	d.click("← Activity")
	d.rows(1)
	d.until(`document.querySelector("[name=outcome]").value === "refused"`)
	d.click("Activity") // which the pointer reaches only if nothing covers it
	d.until(`document.querySelector("[name=outcome]").value === ""`)

	d.eval(`location.hash = "/activity?server=removed"`)
	d.until(`document.querySelector("[name=server]").value === "removed"`)
}

func TestUIFollowsAFlowThroughAnAgentsCalls(t *testing.T) {
	d := newDesk(t, "untrusted = ['get-sum']", "outbound = ['get-tiny-image']")
	hook := func(event, more string) {
		d.m.runWithInput(fmt.Sprintf(`{"hook_event_name":%q,"session_id":"s","tool_use_id":"1","cwd":%q,"tool_name":"Read",`+
			`"tool_input":{"file_path":%q}%s}`, event, d.m.project, d.m.home+"/notes", more), "mcpguard", "hook", "--agent", "coder")
	}
	hook("PreToolUse", "")
	hook("PostToolUse", `,"tool_response":"text"`)
	expect(t, d.client.do(sum), "is 3")
	expect(t, d.client.do(call("get-tiny-image", "{}")), "image")
	d.has(`[data-key="protection"]`, "hooked")
	d.click("coder")
	d.shows("Timeline of coder", "It read private data at")
	d.until(`/builtin read\s+private[^]*get-sum\s+untrusted[^]*get-tiny-image\s+(flow )?outbound/.test(document.body.innerText)`)

	d.fill("Folder", "/elsewhere")
	d.shows("Nothing matches")
	d.fill("Since", "teatime")
	d.has(".hint.bad", "teatime")
}
