package daemon

import (
	"errors"

	"github.com/mcpguard/mcpguard/internal/audit"
	"github.com/mcpguard/mcpguard/internal/control"
	"github.com/mcpguard/mcpguard/internal/refusal"
)

// recordUnlisted logs a call that a hub refused, and that therefore came to no session.
func (d *daemon) recordUnlisted(request control.Request) error {
	if request.Origin == nil {
		return errors.New("a refusal needs an origin")
	}
	return d.host.Record(audit.Record{
		Agent: request.Origin.Agent, Server: request.Origin.Server, Tool: d.host.Secrets.Text(request.Name),
		Outcome: audit.Refused, Reason: string(refusal.Unlisted), Detail: "by the hub",
	})
}
