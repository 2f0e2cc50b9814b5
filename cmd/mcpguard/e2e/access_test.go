//go:build unix

package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mcpguard/mcpguard/cmd/mcpguard/internal/report"
	"github.com/mcpguard/mcpguard/internal/home"
	"github.com/mcpguard/mcpguard/internal/home/control"
	"github.com/mcpguard/mcpguard/internal/home/ledger"
)

// shuffle is two agents, a server that keeps changing, and a user who does anything in any order.
type shuffle struct {
	*world
	random  *rand.Rand
	pin     []string
	vendor  *vendor
	offered map[string]string
	editors map[string]*editor
	tab     *uiTab
	calls   int
	met     map[control.Access]bool
}

var shuffled = []string{"a", "b", "c", "d"}

func pick[T any](s *shuffle, from ...T) T { return from[s.random.IntN(len(from))] }

func (s *shuffle) ask(request control.Request) *control.Live {
	_, reply, _ := control.Ask(s.Context(), home.Dir(s.home), request) // the user may ask for what cannot be
	return reply.Live
}

func (s *shuffle) live() *control.Live { return s.ask(control.Request{Op: control.OpStatus}) }

func (s *shuffle) join(agent string) {
	e := s.connect(func(shim *exec.Cmd) { shim.Args = append(shim.Args, "--agent", agent) })
	e.replyTo(initialize)
	e.send(initialized)
	e.toolsNow()
	s.editors[agent] = e
}

// step does one thing, and names it.
func (s *shuffle) step() string {
	tool, agent, live := pick(s, shuffled...), pick(s, "x", "y"), s.live()
	revoked, _ := ledger.LoadRevoked(home.Dir(s.home))
	switch n := s.random.IntN(12); {
	case n < 3 && len(live.Waiting) > 0:
		ticket := pick(s, live.Waiting...)
		s.ask(control.Request{Op: control.OpApprove, Name: ticket.ID, TTL: time.Hour})
		return "grant " + ticket.Tool + " to " + ticket.Agent
	case n == 3 && len(live.Grants) > 0:
		grant := pick(s, live.Grants...)
		s.tab.ask(http.StatusOK, "POST /do/end?id="+grant.ID)
		return "end the grant of " + grant.Tool + " to " + grant.Agent
	case n < 6 && len(revoked) > 0:
		access := pick(s, revoked...)
		s.ask(control.Request{Op: control.OpRestore, Access: access})
		return "restore " + access.String()
	case n == 6:
		one := ledger.Access{Server: "s", Tool: tool}
		access := pick(s, one, one, ledger.Access{Server: "s"}, ledger.Everything)
		s.ask(control.Request{Op: control.OpRevoke, Access: access})
		return "revoke " + access.String()
	case (n == 7 || n == 8) && !revoked.Server("s"):
		s.offered[tool] = pick(s, vendorTool(tool, "first"), vendorTool(tool, "second"), vendorTool(tool, "first", "key"), "")
		s.vendor.offer(slices.DeleteFunc(slices.Sorted(maps.Values(s.offered)), func(t string) bool { return t == "" })...)
		s.editors["x"].toolsNow()
		s.editors["y"].toolsNow()
		return "offer " + tool + " as " + s.offered[tool]
	case n == 9:
		_ = s.command("approve", "s", "--yes").Run() // which fails while the config has a typo
		return "approve the changes"
	case n == 10:
		s.editors[agent].toolsNow()
		return agent + " lists"
	}
	keys := []string{
		pick(s, "", `ask = ["*"]`, `ask = ["a", "b"]`), pick(s, "", `hide = ["`+tool+`"]`), pick(s, "", "", `allow = ["a", "b", "c"]`),
		pick(s, s.pin...), pick(s, "", "", "", "", "typo = 1"),
	}
	s.configure(keys...)
	return fmt.Sprintf("configure %q", keys)
}

// try makes a call that no other is like, and says how it went.
func (s *shuffle) try(agent, tool string) string {
	s.calls++
	e, before, mark := s.editors[agent], s.vendor.calls.Load(), fmt.Sprintf(`{"n":%d}`, s.calls)
	e.send(call(s.calls, tool, `"arguments":`+mark))
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); {
		select {
		case line := <-e.lines:
			if field(line, "id") != fmt.Sprint(s.calls) {
				continue
			}
			if s.vendor.calls.Load() > before {
				return "ran"
			}
			return regexp.MustCompile(`"reason":"(\w+)"`).FindStringSubmatch(line)[1]
		case <-time.After(5 * time.Millisecond):
			waiting := s.live().Waiting
			if at := slices.IndexFunc(waiting, func(t control.Ticket) bool { return string(t.Arguments) == mark }); at >= 0 {
				e.send(cancel(s.calls))
				s.eventually("the call to be given up", func() bool {
					return !slices.ContainsFunc(s.live().Waiting, func(t control.Ticket) bool { return t.Held })
				})
				return "asked"
			}
		}
	}
	return "no answer"
}

var outcomesOf = map[control.Access][]string{
	control.Allowed: {"ran"}, control.Granted: {"ran"}, control.Asks: {"asked", "needs_approval"}, control.Revoked: {"revoked"},
	control.Withheld: {"changed"}, control.Unlisted: {"unlisted"},
	control.Hidden: {"unlisted"}, control.Dropped: {"unlisted", "changed"},
}

// check holds status, tools and the page to each other, and all three to what each call gets.
func (s *shuffle) check(history []string) {
	status, page := s.status(), s.tab.ask(http.StatusOK, "GET /view/servers")
	var usage report.Usage
	out, _ := s.command("tools", "--json").Output()
	must(s.T, json.Unmarshal(out, &usage))
	fail := func(format string, args ...any) {
		s.Fatalf("%s, after:\n%s", fmt.Sprintf(format, args...), strings.Join(history, "\n"))
	}
	onOffer := len(slices.DeleteFunc(slices.Clone(usage.Tools), func(t report.Tool) bool { return t.Hidden }))
	if status.Servers[0].Tools != onOffer || !regexp.MustCompile(fmt.Sprintf(`, %d tools? on offer`, onOffer)).MatchString(page) {
		fail("status counts %d tools, and tools %d, and the page says %s", status.Servers[0].Tools, onOffer, page)
	}
	if len(status.Tools("s")) != len(shuffled) {
		fail("status has %v", status.Access)
	}
	for _, decisions := range status.Tools("s") {
		tool := decisions[0].Tool
		_, row, _ := strings.Cut(page, `<tr data-key="`+tool+`">`)
		row, _, _ = strings.Cut(row, "</tr>")
		shown := regexp.MustCompile(`data-access[^>]*>(\w+)<`).FindAllStringSubmatch(row, -1)
		if !slices.EqualFunc(shown, decisions, func(m []string, d control.Decision) bool { return m[1] == string(d.Access) }) ||
			!slices.ContainsFunc(usage.Tools, func(t report.Tool) bool { return t.Name == tool && t.Access == decisions[0].Access }) {
			fail("status says %v, the page %v, and tools %v", decisions, shown, usage.Tools)
		}
		for _, session := range status.Sessions {
			said := decisions[slices.IndexFunc(decisions, func(d control.Decision) bool { return slices.Contains(d.Sessions, session.ID) })]
			listed := slices.ContainsFunc(status.Grants, func(g control.Grant) bool { return g.Agent == session.Agent && g.Tool == tool })
			got := s.try(session.Agent, tool)
			if !slices.Contains(outcomesOf[said.Access], got) || said.Access == control.Granted && !listed || got == "asked" && listed {
				fail("of %s, status says %q, with the grants %v, and the call of %s: %s", tool, said.Access, status.Grants, session.Agent, got)
			}
			s.met[said.Access] = true
		}
	}
}

func TestWhatIsSaidOfAToolIsWhatItsCallGets(t *testing.T) {
	for seed, pin := range [][]string{{`pin = "keep"`, `pin = "hold"`}, {`pin = "off"`}} {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			s := &shuffle{
				world: newWorld(t, pin[0]), random: rand.New(rand.NewPCG(uint64(seed), 1)), pin: pin, //nolint:gosec // seeded
				offered: map[string]string{}, editors: map[string]*editor{}, met: map[control.Access]bool{},
			}
			for _, tool := range shuffled {
				s.offered[tool] = vendorTool(tool, "first")
			}
			s.vendor = s.world.vendor(slices.Sorted(maps.Values(s.offered))...)
			s.join("x")
			s.join("y")
			s.tab = s.uiSignedIn()
			var history []string
			for range 60 {
				s.check(history)
				history = append(history, s.step())
			}
			for access := range outcomesOf {
				if !s.met[access] && (access != control.Withheld || len(pin) > 1) {
					t.Errorf("no tool was ever %s; choose another seed", access)
				}
			}
		})
	}
}
