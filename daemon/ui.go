package daemon

import (
	"context"

	"github.com/mcpguard/mcpguard/daemon/internal/ui"
)

// openPage gives the link to a new page, which ends with ctx at the latest.
func (d *daemon) openPage(ctx context.Context) (link string, err error) {
	return ui.Open(ctx, d.home, d.record, d.log)
}
