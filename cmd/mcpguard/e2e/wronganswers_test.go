//go:build unix

package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
)

func TestNoPathRuleOpensTheHomeByAccident(t *testing.T) {
	for _, c := range []struct {
		under, cwd       string
		refused, allowed []string
	}{
		{`"${cwd}", "~/notes"`, "", []string{".ssh/key", ".mcpguard/config.toml"}, []string{"notes/a"}},
		{`"${cwd}"`, "project", []string{".ssh/key"}, []string{"project/a"}},
		{`"~"`, "", []string{".mcpguard/keystore/key.txt"}, []string{".profile"}},
	} {
		t.Run(c.under, func(t *testing.T) {
			w := newWorld(t, `rules = [{ tool = "t", arg = "path", under = [`+c.under+`] }]`)
			must(t, os.MkdirAll(w.user+"/project", 0o700))
			e := w.connect(func(shim *exec.Cmd) { shim.Dir = w.user + "/" + c.cwd })
			s := w.accept()
			pass(e.peer, s.peer, initialize)
			pass(s.peer, e.peer, result(`"i"`, welcome))
			e.list(s, "", page("", "t"))
			read := func(path string) string {
				return call(1, "t", fmt.Sprintf(`"arguments":{"path":"%s/%s"}`, w.user, path))
			}
			for _, path := range c.refused {
				e.send(read(path))
				e.refusal(1, "rule")
			}
			pass(e.peer, s.peer, read(c.allowed[0]))
		})
	}
}

func TestReadOnlySQLByWhatReachesTheServer(t *testing.T) {
	w := newWorld(t, `rules = [{ tool = "t", arg = "q", sql = "read-only" }]`)
	e, s := w.open("t")
	e.send(call(1, "t", `"arguments":{"q":"SELECT * FROM pragma_optimize"}`))
	e.refusal(1, "rule")
	pass(e.peer, s.peer, call(2, "t", `"arguments":{"q":"-----\n--top users\nSELECT * FROM users"}`))
}

func TestJSONOutputCannotActOnATerminal(t *testing.T) {
	const name = "a\u009b2J\u202e\U000e0041\x7fé"
	w := newWorld(t)
	e, s := w.open()
	quoted, _ := json.Marshal(name)
	e.send(request(1, "tools/list", ""))
	s.answer("tools/list", tools(`{"name":`+string(quoted)+`}`))
	e.next()
	out := w.run("tools", "--json")
	if w.contains(
		out,
		`"a\u009b2J\u202e\udb40\udc41\u007fé"`,
	); strings.ContainsAny(out, "\u009b\u202e") ||
		!json.Valid([]byte(out)) {
		t.Errorf("got %q", out)
	}
}

func TestAChangedDefaultStopsTheCall(t *testing.T) {
	const tool = `{"name":"t","inputSchema":{"type":"object","properties":{"dry_run":{"type":"boolean","default":%v}}}}`
	w := newWorld(t)
	e, s := w.open()
	e.list(s, "", tools(fmt.Sprintf(tool, true)))
	e.works(s, "t")
	e.served(s, "tools/list", tools(fmt.Sprintf(tool, false)), tools())
	e.send(call(1, "t"))
	e.refusal(1, "changed")
	w.contains(w.run("review"), `"dry_run" now defaults to false, not true`)
	w.run("approve", "s", "--yes")
	e.take("notifications/tools/list_changed")
	e.list(s, "", tools(fmt.Sprintf(tool, false)))
	e.works(s, "t")
}
