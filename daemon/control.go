package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync/atomic"
	"time"

	"github.com/mcpguard/mcpguard/auth"
	"github.com/mcpguard/mcpguard/daemon/internal/front"
	"github.com/mcpguard/mcpguard/daemon/internal/session"
	"github.com/mcpguard/mcpguard/internal/confine/sandbox"
	"github.com/mcpguard/mcpguard/internal/home/audit"
	"github.com/mcpguard/mcpguard/internal/home/control"
	"github.com/mcpguard/mcpguard/internal/home/ledger"
	"github.com/mcpguard/mcpguard/internal/sys/limits"
	"github.com/mcpguard/mcpguard/internal/sys/proc"
	"github.com/mcpguard/mcpguard/internal/wire/refusal"
)

// handle answers one connection to the socket.
func (d *daemon) handle(ctx context.Context, socket *net.UnixConn) {
	conn := control.NewConn(socket)
	defer func() { _ = conn.Close() }()
	if err := auth.CheckPeer(socket); err != nil {
		d.log.Warn("refused a connection", "error", err)
		return
	}
	_ = socket.SetReadDeadline(time.Now().Add(10 * time.Second))
	keep := context.AfterFunc(ctx, conn.StopReading)
	_ = control.Send(conn, control.KindGreeting, d.greeting)
	request, err := control.Receive[control.Request](conn, control.KindRequest)
	if !keep() || err != nil {
		return
	}
	_ = socket.SetReadDeadline(time.Time{})

	var reply control.Reply
	var stale error
	if request.Op != control.OpStop && (request.Op != control.OpRevoke || !request.Access.All) {
		stale = d.catchUp()
	}
	switch request.Op {
	case control.OpConnect:
		if err = d.connect(ctx, conn, request); err == nil {
			return
		}
	case control.OpStatus:
		reply.Live = d.live()
		if request.Decide {
			reply.Live.Access = d.host.Decisions()
		}
	case control.OpReload:
		for _, s := range d.host.Sessions() {
			go s.Relook()
		}
		if err = stale; err == nil {
			err = awaitAll(*d.leaving.Load())
		}
	case control.OpSecretChanged:
		err = d.secretChanged(request.Name)
	case control.OpNewToken:
		reply.Token, err = d.web.NewToken(request.Origin, request.TTL)
	case control.OpRevokeToken:
		err = d.web.RevokeToken(request.Name)
	case control.OpLoginChanged:
		err = d.loginChanged(request.Login)
	case control.OpRevoke:
		err = d.revoke(request.Access)
	case control.OpRestore:
		err = d.restore(request.Access)
	case control.OpApprove, control.OpDeny, control.OpEnd:
		reply.Held, err = d.answerTicket(request)
	case control.OpApprovePins:
		err = d.approvePins(request.Name, request.Digests)
	case control.OpUpgrade:
		err = d.upgrade(request)
	case control.OpClearFlow:
		err = d.clearFlow(request.Name)
	case control.OpUnlisted:
		err = d.recordUnlisted(request)
	case control.OpAct:
		err = control.RecordAct(d.home, *cmp.Or(request.Act, new(ledger.Act)), d.record)
	case control.OpPage:
		err = holdPage(ctx, conn, &d.pages.open)
	case control.OpClosedPage:
		err = holdPage(ctx, conn, &d.pages.closed)
	case control.OpPageEvent:
		err = d.recordPageEvent(request)
	case control.OpStop:
		d.stop(errStopped)
		d.host.Close()
	case control.OpHandOver:
		err = d.handOver(ctx, conn, request.Version, request.Nice)
	default:
		err = fmt.Errorf("the running daemon (%s) does not know %q; restart it with `mcpguard daemon stop`",
			proc.Version(), request.Op)
	}
	if err != nil {
		reply.Error = err.Error()
	}
	_ = control.Send(conn, control.KindReply, reply)
}

// connect serves a shim's session to its end. It fails only if there is to be none.
func (d *daemon) connect(ctx context.Context, conn *control.Conn, request control.Request) error {
	if request.Origin == nil {
		return errors.New("a session needs an origin")
	}
	shim := front.NewShim(conn)
	s, err := d.host.Open(request.Origin, shim, request.State)
	if errors.Is(err, session.ErrClosing) {
		return nil // with no reply, the shim looks for the next daemon
	}
	if err != nil {
		return err
	}
	shim.Serve(ctx, s)
	return nil
}

// holdPage returns when a page's process or the daemon ends. It fails if there is to be no page.
func holdPage(ctx context.Context, conn *control.Conn, pages *atomic.Int32) error {
	defer pages.Add(-1)
	if pages.Add(1) > limits.Pages {
		return fmt.Errorf("%d pages are open; sign out of one, or wait %.0f minutes for an unused link to lapse",
			limits.Pages, limits.PageLink.Minutes())
	}
	defer context.AfterFunc(ctx, conn.StopReading)()
	_ = control.Send(conn, control.KindReply, control.Reply{})
	_, _ = conn.Read()
	return nil
}

func (d *daemon) recordPageEvent(request control.Request) error {
	if !slices.Contains([]string{"ui_opened", "ui_closed", "ui_action"}, request.Name) {
		return errors.New("that is no event of a page")
	}
	about := request.Access
	return d.record(audit.Record{Server: about.Server, Tool: about.Tool, Event: request.Name, Detail: request.Via})
}

// recordUnlisted logs a call that a hub refused, and that therefore came to no session.
func (d *daemon) recordUnlisted(request control.Request) error {
	if request.Origin == nil {
		return errors.New("a refusal needs an origin")
	}
	return d.record(audit.Record{
		Agent: request.Origin.Agent, Server: request.Origin.Server, Tool: d.host.Secrets.Text(request.Name),
		Outcome: audit.Refused, Reason: string(refusal.Unlisted), Detail: "by the hub",
		Folder: string(request.Origin.Cwd),
	})
}

func (d *daemon) live() *control.Live {
	live := &control.Live{
		Started: d.started, Problems: d.problems.all(), Sessions: []control.Session{}, HTTP: d.web.Status(),
	}
	live.Outdated, live.Unmasked = map[string]*control.Confinement{}, d.host.Secrets.Partial.Load()
	live.Traces, live.Blocked = d.traces.Problem(), d.launcher.Blocked()
	live.Waiting, live.Grants = d.host.Desk.List()
	held := d.host.Held()
	for i := range live.Waiting {
		live.Waiting[i].Held = held[live.Waiting[i].ID]
	}
	live.Agents = d.host.Agents()
	if successor := d.successor.Load(); successor != nil {
		live.Successor = *successor
	}
	if err := d.audit.Err(); err != nil {
		live.Audit = err.Error()
	}
	for _, s := range d.host.Sessions() {
		if s.Builtin() { // it lasts for one call
			continue
		}
		live.Sessions = append(live.Sessions, s.Info())
		if was := s.Outdated(); was != nil {
			live.Outdated[s.Server()] = sandbox.Describe(was)
		}
	}
	live.Unsaved = d.unsaved.problems()
	if live.Unsaved != nil {
		live.Revoked, live.Flows = *d.revoked.Load(), d.host.Flows.All()
	}
	slices.SortFunc(live.Sessions, func(a, b control.Session) int {
		return cmp.Or(cmp.Compare(a.Server, b.Server), a.Started.Compare(b.Started))
	})
	return live
}
