package session

import (
	"strings"
	"testing"

	"github.com/mcpguard/mcpguard/internal/home/control"
)

func TestTheLogSaysWhy(t *testing.T) {
	const rule = "[[servers.s.rules]]\ntool = \"pay\"\narg = \"password\"\nonly = [\"x\"]\n"
	password := strings.ToLower(token[:12])
	last := func(g *rig) string { return g.log[len(g.log)-1].Folder + " " + g.log[len(g.log)-1].Why }
	story(t, "a rule, and a server's error", rule, func(g *rig) {
		e, s := g.open(func(o *control.Origin) { o.Cwd = control.Text("/shop") }), g.server()
		e.refused(e.call("pay", `{"password":"y"}`), "rule")
		g.holds(last(g), "/shop ", `the argument "password" must match "x"`)
		e.refused(e.call("pay", `{"password":"`+password+`"}`), "rule", password)
		g.lacks(last(g), password)
		e.use(s, "look", `{"password":"`+password+`"}`,
			`{"isError":true,"content":[{"type":"text","text":"no login with `+password+` or `+key+`"}]}`)
		g.holds(last(g), "no login with [mcpguard masked")
		g.lacks(last(g), password)
		g.lacks(last(g), key)
		e.use(s, "look", "{}", text("private"))
		g.lacks(last(g), "private")
		g.host.Secrets.Partial.Store(true)
		e.refused(e.call("pay", `{"password":"y"}`), "rule")
		g.lacks(last(g), "argument")
	})
}
