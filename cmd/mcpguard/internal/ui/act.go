package ui

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/mcpguard/mcpguard/cmd/mcpguard/internal/review"
	"github.com/mcpguard/mcpguard/internal/home/audit"
	"github.com/mcpguard/mcpguard/internal/home/control"
	"github.com/mcpguard/mcpguard/internal/home/ledger"
	"github.com/mcpguard/mcpguard/internal/sys/textutil"
)

const grantLength = 30 * time.Minute

// act does what a button says. Each names its object exactly: a call by its id, a change by its digest.
func (p *page) act(w http.ResponseWriter, r *http.Request) {
	ctx := context.WithoutCancel(r.Context()) // closing the tab must not take back an emergency stop
	query := r.URL.Query()
	id := query.Get("id")
	access := ledger.Access{All: query.Has("all"), Server: query.Get("server"), Tool: query.Get("tool")}
	ask := func(op control.Op, lasts time.Duration) (control.Reply, error) {
		_, reply, err := control.Ask(ctx, p.home,
			control.Request{Op: op, Name: id, Access: access, TTL: lasts, Via: "on the page"})
		return reply, err
	}
	var (
		reply          control.Reply
		err            error
		done, loosened string
	)
	switch r.PathValue("name") {
	case "once":
		reply, err = ask(control.OpApprove, 0)
		done, loosened = "Allowed once"+callAgain[reply.Held], "approve "+id
	case "grant":
		reply, err = ask(control.OpApprove, grantLength)
		done, loosened = "Allowed for 30 minutes"+callAgain[reply.Held], "approve "+id+" --for 30m"
	case "deny":
		_, err = ask(control.OpDeny, 0)
		done = "Denied"
	case "end":
		_, err = ask(control.OpEnd, 0)
		done = "Ended"
	case "revoke":
		if access == ledger.Everything {
			err = control.Halt(ctx, p.home)
		} else {
			_, err = ask(control.OpRevoke, 0)
		}
		done = "Revoked " + access.String()
	case "restore":
		// Given back twice, it would take with it the servers or tools that were revoked by name.
		list, _ := ledger.LoadRevoked(p.home)
		if !slices.Contains(list, access) {
			http.Error(w, "It is no longer revoked, so nothing was restored.", http.StatusConflict)
			return
		}
		_, err = ask(control.OpRestore, 0)
		done, loosened = restored(access, list), strings.TrimPrefix(access.RestoreCommand(), "mcpguard ")
	case "approve":
		err = review.ApproveShown(ctx, p.home, access.Server, query["digest"])
		done, loosened = "Approved", "approve "+access.Server
		if list, _ := ledger.LoadRevoked(p.home); list.Server(access.Server) {
			done += ", but the server is still revoked"
		}
	case "read":
		done, err = "Marked as read", review.ApproveShown(ctx, p.home, access.Server, query["digest"])
	default:
		http.NotFound(w, r)
		return
	}
	if err != nil {
		http.Error(w, textutil.Escape(err.Error()), http.StatusConflict)
		return
	}
	// The daemon has recorded the decision itself, as it does for a command. These say where it was made.
	p.note(audit.Record{
		Server: access.Server, Tool: access.Tool, Event: "ui_action", Detail: strings.TrimSpace(id + " " + done),
	})
	if loosened != "" {
		_ = control.NoteAct(ctx, p.home, ledger.Act{Caller: "the page", What: textutil.Cut(loosened, 256)})
	}
	fmt.Fprint(w, textutil.Escape(done))
}

// callAgain is by whether the call was still held.
var callAgain = map[bool]string{false: ". The agent has stopped waiting: have it call again"}

// restored says what has been given back, and what that leaves revoked in the same place.
func restored(access ledger.Access, was ledger.Revoked) string {
	done := "Restored " + access.String()
	if access.All {
		done = "Lifted the emergency stop"
	}
	var left []string
	for _, other := range was.Without(access) {
		if access.All || other.All || other.Server == access.Server && (other.Tool == "" || access.Tool == "") {
			left = append(left, other.String())
		}
	}
	if left != nil {
		done += ". Still revoked: " + textutil.Cut(strings.Join(left, ", "), 200)
	}
	return done
}
