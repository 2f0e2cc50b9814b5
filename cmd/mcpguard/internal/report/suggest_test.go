package report

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/mcpguard/mcpguard/internal/home"
	"github.com/mcpguard/mcpguard/internal/home/audit"
	"github.com/mcpguard/mcpguard/internal/policy/mask"
	"github.com/mcpguard/mcpguard/internal/policy/rules"
)

func TestSuggest(t *testing.T) {
	user := t.TempDir()
	t.Setenv("HOME", user)
	t.Setenv("USERPROFILE", user)
	times := func(count int, call string) (calls []string) {
		for i := range count {
			calls = append(calls, strings.ReplaceAll(call, "#", fmt.Sprint(i)))
		}
		return calls
	}
	acme := times(10, `sent t {"owner":"acme","page":1,"title":"t#"}`)
	const onlyAcme = `t owner match "acme"`
	for name, c := range map[string]struct {
		calls, more []string
		want        string
	}{
		"one value":   {acme, nil, onlyAcme},
		"too thin":    {acme[1:], times(20, `refused t {"owner":"acme"}`), "too thin: 9 calls"},
		"no calls":    {nil, nil, "too thin"},
		"refused":     {acme, times(20, `refused t {"owner":"evil"}`), onlyAcme},
		"never ran":   {acme, times(20, `cancelled t {"owner":"evil"}`), onlyAcme},
		"agent asked": {acme, times(20, `asked t {"owner":"evil"}`), onlyAcme},
		"masked":      {acme, times(4, `sent t {"owner":"`+mask.Placeholder("a")+`"}`), onlyAcme},
		"cut":         {acme, times(4, `sent t {"owner":"`+strings.Repeat("x", 5000)+`"}`), onlyAcme},
		"optional":    {acme, []string{`sent t {}`}, "no argument"},
		"wildcard":    {times(10, `sent t {"owner":"*"}`), nil, "no argument"},
		"has a rule":  {times(10, `sent t {"ruled":"a"}`), nil, "no argument"},
		"all tools":   {acme, times(4, `sent u {"owner":"acme"}`), `* owner match "acme"`},
		"one tighter": {acme, times(4, `sent u {"owner":"b"}`), `* owner match "acme" or "b"; ` + onlyAcme},
		"nested":      {times(10, `sent t {"m":[{"to":"p#@acme.test"}]}`), nil, `t m.to match "*@acme.test"`},
		"a site":      {times(10, `sent t {"u":"https://acme.test/#?a"}`), nil, `t u match "https://acme.test/*"`},
		"reads":       {times(10, `sent t {"q":"SELECT #"}`), nil, "t q be one SQL statement that only reads"},
		"writes":      {times(10, `sent t {"q":"SELECT #"}`), []string{`sent t {"q":"DROP TABLE a"}`}, "no argument"},
		"paths": {times(10, `sent t {"p":"~/shop/#/a"}`), []string{`sent t {"p":"~/notes/a"}`, `sent t {"p":"~/notes/b/c"}`},
			`t p be a path under "${cwd}" or "~/notes"`},
		"all of home": {times(10, `sent t {"p":"~/shop/#"}`), []string{`sent t {"p":"~/shop/.."}`}, "no argument"},
	} {
		h := home.Dir(t.TempDir())
		const text = "[servers.s]\ncommand = \"x\"\nrules = [{ tool = \"*\", arg = \"ruled\", only = [\"a\", \"b\"] }]\n"
		err := os.WriteFile(h.Config(), []byte(text), 0o600)
		log := audit.Open(h.Audit())
		for i, call := range append(c.more, c.calls...) {
			words := strings.SplitN(call, " ", 3)
			first := audit.Record{Server: "s", Folder: filepath.Join(user, "shop"), Call: uint64(i + 1), Tool: words[1]}
			last := first
			first.Outcome, first.Arguments = audit.Outcome(strings.Replace(words[0], "asked", "sent", 1)), []byte(words[2])
			last.Outcome, last.Duration = audit.OK, time.Second
			if words[0] == "asked" {
				last.Outcome, last.Event = "", "approval_asked"
			}
			if err == nil {
				err = log.Append(first)
			}
			if err == nil && first.Outcome == audit.Sent {
				err = log.Append(last)
			}
		}
		if err != nil || log.Close() != nil {
			t.Fatal(err)
		}
		s, err := Suggest(h, "")
		if err != nil {
			t.Fatal(err)
		}
		var drafted []string
		for _, d := range s.Rules {
			drafted = append(drafted, d.Tool+" "+d.Arg+" "+rules.Demand(d.rule))
		}
		if got := strings.Join(drafted, "; "); got != c.want && (got != "" || !strings.Contains(fmt.Sprint(s.Notes), c.want)) {
			t.Errorf("%s: got %s %s; want %s", name, got, s.Notes, c.want)
		}
	}
}
