package session

import (
	"fmt"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"

	"github.com/mcpguard/mcpguard/internal/home/ledger"
	"github.com/mcpguard/mcpguard/internal/sys/limits"
	"github.com/mcpguard/mcpguard/mcp"
)

func TestPathsAreFollowedAside(t *testing.T) {
	rule := fmt.Sprintf("[[servers.s.rules]]\ntool = \"edit\"\narg = \"path\"\nunder = [%q]", os.TempDir())
	inside := fmt.Sprintf(`{"path":%q}`, filepath.Join(os.TempDir(), "a"))
	hang := func(g *rig) {
		mounted := make(chan struct{})
		g.host.Resolve = func(path string) (string, error) { <-mounted; return path, nil }
		g.Cleanup(func() { close(mounted) })
	}
	story(t, "a disk that hangs holds up no revocation", rule, func(g *rig) {
		hang(g)
		e := g.open()
		id := e.call("edit", inside)
		e.unanswered(id)
		if e.session.Info().InFlight != 1 {
			g.Error("status does not see the call")
		}
		g.with(func() { g.revoked = ledger.Revoked{ledger.Everything} })
		g.reconfigure()
		e.refused(id, "revoked")
	})
	story(t, "nor the session, for long", rule, func(g *rig) {
		hang(g)
		e := g.open()
		id := e.call("edit", inside)
		e.call("pay", order)
		g.server().ran(0)
		g.wait(limits.DiskWait)
		e.refused(id, "rule", "did not answer")
		g.server().ran(1)
	})
	for name, moved := range map[string]bool{"a link made while the user is asked": true, "no such link": false} {
		story(t, name, "ask = [\"edit\"]\n"+rule, func(g *rig) {
			var linked atomic.Bool
			g.host.Resolve = func(path string) (string, error) {
				if linked.Load() && filepath.Base(path) == "a" {
					return filepath.VolumeName(path) + string(filepath.Separator), nil
				}
				return path, nil
			}
			e := g.open()
			id := e.call("edit", inside)
			linked.Store(moved)
			waiting, _ := g.host.Desk.List()
			g.must(g.host.Desk.Approve(waiting[0].ID, 0, "test"))
			if g.wait(0); moved {
				e.refused(id, "rule")
			}
			g.server().ran(map[bool]int{false: 1}[moved])
		})
	}
}

func TestAnOutdatedServerGetsNoNewCall(t *testing.T) {
	story(t, "and the call does not wait for ever", "", func(g *rig) {
		e, s := g.open(), g.server()
		e.call("pay", order)
		g.configure(`args = ["--read-only"]`)
		id := e.call("edit", "{}")
		g.wait(limits.RestartHold)
		e.refused(id, "unavailable", "did not run")
		s.ran(1)
	})
}

func TestAStateThatIsTooLargeReplacesTheLast(t *testing.T) {
	story(t, "and is not dropped", "", func(g *rig) {
		e := g.open()
		g.holds(string(e.state), "pay")
		e.session.state.LogLevel = make([]byte, limits.MessageBytes)
		e.ask(mcp.MethodListTools, "")
		g.lacks(string(e.state), "pay")
	})
}
