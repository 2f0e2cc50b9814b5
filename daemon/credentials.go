package daemon

import (
	"errors"
	"slices"

	"github.com/mcpguard/mcpguard/internal/audit"
	"github.com/mcpguard/mcpguard/internal/control"
	"github.com/mcpguard/mcpguard/internal/logins"
)

func (d *daemon) secretChanged(name string) {
	servers := d.config.Load().Servers
	d.renew(func(server string) bool {
		return servers[server] != nil && slices.Contains(servers[server].SecretNames(), name)
	})
}

// renew has the sessions of some servers take up a new credential, once they have no call in flight.
func (d *daemon) renew(affected func(server string) bool) {
	d.problems.forget(affected)
	for _, s := range d.host.Sessions() {
		if affected(s.Server()) {
			s.Reconfigure(true)
		}
	}
}

// recordLogin also reconnects after a lapse, or the streams that the wider grant opened would outlast it.
func (d *daemon) recordLogin(record audit.Record) error {
	if record.Event == logins.EventLapsed {
		d.renew(func(server string) bool { return server == record.Server })
	}
	return d.audit.Append(record)
}

func (d *daemon) loginChanged(change *control.LoginChange) error {
	if change == nil {
		return errors.New("no login was named")
	}
	d.logins.Changed(change.Server)
	event := "login"
	if change.Out {
		event = "logout"
		for _, s := range d.host.Sessions() {
			if s.Server() == change.Server {
				s.Disconnect(errors.New("the user logged out of the server"))
			}
		}
	} else {
		d.renew(func(server string) bool { return server == change.Server })
	}
	return d.audit.Append(audit.Record{Server: change.Server, Event: event, Detail: change.Detail})
}
