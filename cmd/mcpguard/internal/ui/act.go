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
	name, query := r.PathValue("name"), r.URL.Query()
	access := ledger.Access{All: query.Has("all"), Server: query.Get("server"), Tool: query.Get("tool")}
	request := control.Request{Name: query.Get("id"), Access: access, Via: "on the page"}
	var done string
	switch name {
	case "once":
		request.Op, done = control.OpApprove, "Allowed once"
	case "grant":
		request.Op, request.TTL, done = control.OpApprove, grantLength, "Allowed for 30 minutes"
	case "deny":
		request.Op, done = control.OpDeny, "Denied"
	case "end":
		request.Op, done = control.OpDeny, "Ended"
	case "revoke":
		request.Op, done = control.OpRevoke, "Revoked "+access.String()
	case "restore":
		request.Op, done = control.OpRestore, "Restored "+access.String()
		// Given back twice, it would take with it the servers or tools that were revoked by name.
		if list, _ := ledger.LoadRevoked(p.home); !slices.Contains(list, access) {
			http.Error(w, "It is no longer revoked, so nothing was restored.", http.StatusConflict)
			return
		}
	case "approve":
		done = "Approved"
	case "read":
		done = "Marked as read"
	default:
		http.NotFound(w, r)
		return
	}
	var err error
	if request.Op == "" {
		err = review.ApproveShown(ctx, p.home, access.Server, query["digest"])
	} else {
		_, _, err = control.Ask(ctx, p.home, request)
	}
	if err != nil {
		http.Error(w, textutil.Escape(err.Error()), http.StatusConflict)
		return
	}
	// The daemon has recorded the decision itself, as it does for a command. This says where it was made.
	_ = p.record(audit.Record{
		Server: access.Server, Tool: access.Tool, Event: "ui_action",
		Detail: strings.TrimSpace(request.Name + " " + done),
	})
	fmt.Fprint(w, textutil.Escape(done))
}
