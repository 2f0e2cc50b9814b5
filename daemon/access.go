package daemon

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/mcpguard/mcpguard/daemon/internal/consent"
	"github.com/mcpguard/mcpguard/daemon/internal/session"
	"github.com/mcpguard/mcpguard/internal/home"
	"github.com/mcpguard/mcpguard/internal/home/audit"
	"github.com/mcpguard/mcpguard/internal/home/config"
	"github.com/mcpguard/mcpguard/internal/home/control"
	"github.com/mcpguard/mcpguard/internal/home/ledger"
	"github.com/mcpguard/mcpguard/internal/policy/pins"
)

func (d *daemon) loadRevoked() {
	list, err := ledger.LoadRevoked(d.home)
	if err != nil {
		d.log.Warn("cannot read what is revoked", "error", err)
	}
	d.revoked.Store(&list)
}

// revoke is in force before it is saved, and waits for no edit of the config, so that neither a full disk nor one
// that hangs can keep the emergency stop from working.
func (d *daemon) revoke(access ledger.Access) error {
	if !access.Valid() {
		return errors.New("name a server, or everything")
	}
	d.revoking.Lock()
	list := d.revoked.Load().With(access)
	d.revoked.Store(&list)
	d.revoking.Unlock()
	gone := d.reconfigure()
	d.host.Desk.Clear(func(c *consent.Call) bool {
		return list.Server(c.Server) || slices.Contains(list.Tools(c.Server), c.Tool)
	})
	d.wake()
	record := audit.Record{Server: access.Server, Tool: access.Tool, Event: "revoked", Detail: access.String()}
	_ = d.unsaved.keep("the record of revoking "+access.String(), func() error { return d.record(record) })
	if err := d.unsaved.keep("what is revoked", d.saveRevoked); err != nil &&
		ledger.MarkRevoked(d.home, access) != nil {
		return fmt.Errorf("it is revoked, but would not be after a restart of the daemon: %w; make room, and it is "+
			"saved by itself", err)
	}
	return awaitAll(gone)
}

func (d *daemon) saveRevoked() error {
	d.restoring.Lock()
	defer d.restoring.Unlock()
	return ledger.SaveRevoked(d.home, *d.revoked.Load())
}

// restore is saved and recorded before it is in force.
func (d *daemon) restore(access ledger.Access) error {
	d.restoring.Lock()
	defer d.restoring.Unlock()
	was := *d.revoked.Load()
	list := was.Without(access)
	if len(list) == len(was) {
		return fmt.Errorf("%s is not revoked by that name; `mcpguard status` shows what is", access)
	}
	if err := d.record(audit.Record{Server: access.Server, Tool: access.Tool, Event: "restored",
		Detail: access.String()}); err != nil {
		return err
	}
	if err := ledger.SaveRevoked(d.home, list); err != nil {
		return fmt.Errorf("nothing was restored: %w", err)
	}
	d.revoking.Lock()
	list = slices.Concat(list, (*d.revoked.Load())[len(was):]) // what has been revoked meanwhile
	d.revoked.Store(&list)
	d.revoking.Unlock()
	d.reconfigure()
	return nil
}

// reconfigure has every session take up what is in force. It returns what to wait on for the ends of
// the servers that have been taken away.
func (d *daemon) reconfigure() []<-chan struct{} {
	sessions := d.host.Sessions()
	gone := make([]<-chan struct{}, len(sessions))
	var each sync.WaitGroup // so that a record which one cannot write holds up no other
	for i, s := range sessions {
		if name := s.Server(); d.revoked.Load().Server(name) || d.config.Load().Servers[name] == nil {
			d.launcher.CutOff(name)
		}
		each.Go(func() { gone[i] = s.Reconfigure(false) })
	}
	each.Wait()
	return gone
}

func awaitAll(gone []<-chan struct{}) error {
	ctx, cancel := context.WithTimeout(context.Background(), 8*time.Second)
	defer cancel()
	for _, end := range gone {
		if end == nil {
			continue
		}
		select {
		case <-end:
		case <-ctx.Done():
			return errors.New("no further call can pass, but a server's process has not ended yet; see " +
				"`mcpguard status`")
		}
	}
	return nil
}

func (d *daemon) wake() {
	for _, s := range d.host.Sessions() {
		s.Wake()
	}
}

func (d *daemon) answerTicket(request control.Request) (held bool, err error) {
	where := cmp.Or(request.Via, "by command")
	switch request.Op {
	case control.OpDeny:
		return false, d.host.Desk.Deny(request.Name, where)
	case control.OpEnd:
		return false, d.host.Desk.End(request.Name, where)
	}
	held = d.host.Held()[request.Name]
	return held, d.host.Desk.Approve(request.Name, request.TTL, where)
}

// Foresee decides as a daemon would that was started now. It starts nothing and writes nothing.
func Foresee(h home.Dir, cfg *config.Config) []control.Decision {
	revoked, _ := ledger.LoadRevoked(h) // with an error, everything is
	flows, _ := ledger.OpenFlows(h)
	host := session.Host{
		Home: string(h), Config: func() *config.Config { return cfg }, Pins: pins.NewShelf(h), Flows: flows,
		Revoked: func() ledger.Revoked { return revoked }, Desk: new(consent.Desk),
	}
	return host.Decisions()
}

func (d *daemon) approvePins(server string, digests []string) error {
	if err := d.record(audit.Record{Server: server, Event: "changes_approved",
		Detail: fmt.Sprint(digests)}); err != nil {
		return fmt.Errorf("nothing was approved, since it cannot be recorded: %w", err)
	}
	if err := d.host.Pins.Approve(server, digests); err != nil {
		_ = d.record(audit.Record{Server: server, Event: "approval_failed", Detail: err.Error()})
		return err
	}
	for _, s := range d.host.Sessions() {
		if s.Server() == server {
			s.Approved()
		}
	}
	return nil
}

// upgrade comes just before the config's change, which restarts the server's processes and has clients list again.
func (d *daemon) upgrade(request control.Request) error {
	var list []pins.Pin
	if err := json.Unmarshal(request.Pins, &list); err != nil {
		return err
	}
	if err := d.record(audit.Record{Server: request.Name, Event: "package_changed", Detail: request.Via}); err != nil {
		return fmt.Errorf("nothing was changed, since it cannot be recorded: %w", err)
	}
	return d.host.Pins.Adopt(request.Name, list)
}
