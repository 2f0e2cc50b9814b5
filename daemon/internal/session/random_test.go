package session

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/mcpguard/mcpguard/internal/home/ledger"
	"github.com/mcpguard/mcpguard/mcp"
)

// Whatever happens, a request that was not cancelled gets one answer, no call is sent twice, and the lane ends up free.
func TestRandomStories(t *testing.T) {
	const keys = "serial = [\"pay\"]\nask = [\"edit\"]\ntimeout = \"20s\"\nidle = \"15s\"\nrate = \"20/m\"\n"
	for seed := range uint64(20) {
		lazyStory(t, fmt.Sprint(seed), keys, func(g *rig) {
			dice := rand.New(rand.NewPCG(seed, 1)) //nolint:gosec // seeded, to repeat
			form := []string{}
			open := func() *editor { return g.open() }
			if seed%2 == 1 {
				form = []string{strings.Replace(modern, "{}", `{"elicitation":{}}`, 1)}
				open = func() *editor { e := g.connect(); e.ask(mcp.MethodListTools, form[0]); return e }
			}
			editors := []*editor{open(), open(), open()}
			cancelled, answered, serial := map[string]bool{}, map[*mcp.Message]bool{}, 0
			for range 120 {
				e, s := editors[dice.IntN(3)], (*fakeServer)(nil)
				g.with(func() { s = g.servers[max(0, len(g.servers)-1-dice.IntN(3))] })
				switch n := dice.IntN(24); {
				case n < 9:
					serial++
					more := append([]string{fmt.Sprintf(`"n":%d`, serial)}, form...)
					e.call([]string{"pay", "pay", "edit", "look"}[dice.IntN(4)], "{}", more...)
				case n < 12:
					id := max(3, e.lastID-dice.IntN(3))
					cancelled[fmt.Sprintf("%p %d", e, id)] = true
					e.cancel(id)
				case n < 16:
					g.wait([]time.Duration{time.Second, time.Second, 3 * time.Second, 16 * time.Second}[dice.IntN(4)])
				case n < 20:
					for _, call := range s.got(mcp.MethodCallTool) {
						if !answered[call] && s.running() {
							answered[call] = true
							s.answerTo(call, []string{text("ok"), failure("no"), `{"resultType":"input_required","requestState":"x"}`}[dice.IntN(3)])
							break
						}
					}
				case n == 20:
					s.crash()
				case n == 21:
					if waiting, _ := g.host.Desk.List(); len(waiting) > 0 {
						_ = g.host.Desk.Approve(waiting[0].ID, 0, "test")
						g.wait(0)
					}
				case n == 22:
					g.configure(keys + fmt.Sprintf(`args = ["%d"]`, dice.IntN(2)))
				default:
					g.with(func() { g.revoked = []ledger.Revoked{{{Server: "s"}}, {{Server: "s", Tool: "pay"}}}[dice.IntN(2)] })
					g.reconfigure()
					g.with(func() { g.revoked = nil })
					g.reconfigure()
				}
			}
			g.wait(time.Hour)
			var servers []*fakeServer
			g.with(func() { servers = g.servers })
			for _, e := range editors {
				for id := 1; id <= e.lastID; id++ {
					if n := strings.Count(e.answers[id], `"jsonrpc"`); n > 1 || n == 0 && !cancelled[fmt.Sprintf("%p %d", e, id)] ||
						n == 1 && !strings.Contains(e.answers[id], fmt.Sprintf(`"id":%d,`, id)) {
						g.Errorf("request %d got %q", id, e.answers[id])
					}
				}
				if held := e.session.held; held.requests != 0 || held.bytes != 0 {
					g.Errorf("held: %+v", held)
				}
			}
			seen := map[string]bool{}
			for _, s := range servers {
				if s.running() {
					g.Error("a server is still running")
				}
				for _, call := range s.got(mcp.MethodCallTool) {
					n := string(call.Params.Get("n").Raw)
					if seen[n] {
						g.Errorf("call %s ran twice", n)
					}
					seen[n] = true
				}
			}
			turn := g.host.Lanes.Join("s", func() {})
			if turn.Waits() {
				g.Error("the lane is still held")
			}
		})
	}
}
