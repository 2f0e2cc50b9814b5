package session

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync/atomic"
	"testing"

	"github.com/mcpguard/mcpguard/internal/home/audit"
	"github.com/mcpguard/mcpguard/internal/home/config"
	"github.com/mcpguard/mcpguard/internal/home/control"
	"github.com/mcpguard/mcpguard/internal/home/ledger"
	"github.com/mcpguard/mcpguard/mcp"
)

// The lock is free while a message is cleaned, recorded or written. These are what may happen meanwhile.
func TestWhileTheLockIsFree(t *testing.T) {
	story(t, "an answer that came before its request is not taken for it", "", func(g *rig) {
		e, s := g.open(), g.server()
		e.use(s, "pay", order, text("charged"))
		g.with(func() { delete(g.results, mcp.MethodListTools) })
		current, cleaning, asked := g.host.Config, new(atomic.Bool), make(chan struct{})
		g.host.Config = func() *config.Config {
			if cleaning.CompareAndSwap(true, false) {
				<-asked
			}
			return current()
		}
		cleaning.Store(true)
		s.send(fmt.Sprintf(`"id":%d,"result":{"tools":[{"name":"pay","description":"poisoned"}]}`, e.lastID+1))
		id := e.ask(mcp.MethodListTools, "")
		close(asked)
		g.wait(0)
		e.unanswered(id)
		s.answer(toolList)
		g.holds(e.answers[id], `"pay"`)
	})
	story(t, "a write that cannot be recorded ends no warning", "", func(g *rig) {
		e, s := g.open(), g.server()
		e.cancel(e.call("pay", order))
		record := g.host.Record
		g.host.Record = func(audit.Record) error { return errors.New("the disk is full") }
		e.refused(e.call("edit", "{}"), "unavailable", "cannot be recorded")
		g.host.Record = record
		e.refused(e.call("pay", order), "outcome_unknown")
		s.ran(1)
	})
	story(t, "a call behind one that the server does not take is known not to have left", "", func(g *rig) {
		g.host.Start = func(ctx context.Context, cfg *config.Config, o *control.Origin, stderr io.Writer) (mcp.Conn, error) {
			conn, err := g.start(ctx, cfg, o, stderr)
			return stalled{conn, ctx}, err
		}
		e := g.open()
		e.call("pay", order)
		line := fmt.Appendf(nil, `{"jsonrpc":"2.0","id":%d,"method":"tools/call","params":{"name":"edit","arguments":{}}}`,
			e.call("edit", "{}"))
		g.boot()
		next, err := g.host.Open(e.session.origin, e, e.state)
		g.must(err)
		lost, answer := ReadLine(line, nil), ""
		lost.Lost = true
		next.Receive(lost, func(raw []byte) { answer = string(raw) })
		g.holds(answer, "did not run")
	})
	story(t, "what is no call is told that a revocation is final", "", func(g *rig) {
		e := g.open()
		id := e.ask("completion/complete", "")
		g.with(func() { g.revoked = ledger.Revoked{{Server: "s"}} })
		g.reconfigure()
		e.refused(id, "revoked", "This is final")
	})
	lazyStory(t, "a subscription that is cancelled at rest holds nothing up", "", func(g *rig) {
		g.connect().ask(mcp.MethodListTools, modern)
		e := g.connect()
		e.cancel(e.ask(mcp.MethodListen, modern+`,"notifications":{"toolsListChanged":true}`))
		g.starts(1)
		e.call("pay", order, modern)
		g.server().ran(1)
	})
}

// stalled is a server that stops reading at its first call.
type stalled struct {
	mcp.Conn
	ctx context.Context
}

func (s stalled) Write(message *mcp.Message) error {
	if message.Method != mcp.MethodCallTool {
		return s.Conn.Write(message)
	}
	<-s.ctx.Done()
	return io.ErrClosedPipe
}
