package daemon

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/mcpguard/mcpguard/internal/home/audit"
	"github.com/mcpguard/mcpguard/internal/home/control"
	"github.com/mcpguard/mcpguard/internal/sys/limits"
	"github.com/mcpguard/mcpguard/internal/sys/proc"
	"github.com/mcpguard/mcpguard/internal/vault/logins"
	"github.com/mcpguard/mcpguard/internal/vault/secrets"
	"github.com/mcpguard/mcpguard/internal/wire/refusal"
)

func (d *daemon) secretChanged(name string) error {
	d.launcher.SecretChanged(name)
	gone := d.enforceSecrets()
	d.learnSecrets()
	servers := d.config.Load().Servers
	uses := func(server string) bool {
		return servers[server] != nil && slices.Contains(servers[server].SecretNames(), name)
	}
	d.problems.forget(uses)
	d.renew(func(server string) bool { return uses(server) && !servers[server].Sandbox.Brokers(name) })
	return awaitAll(gone)
}

// enforceSecrets ends the servers that hold a secret which is gone, has expired or is of another stage.
func (d *daemon) enforceSecrets() (gone []<-chan struct{}) {
	d.enforcing.Lock()
	defer d.enforcing.Unlock()
	cfg := d.config.Load()
	var next *time.Time
	for name, server := range cfg.Servers {
		until, err := secrets.Check(d.home, cfg, server)
		if err == nil {
			if !until.IsZero() && (next == nil || until.Before(*next)) {
				next = &until
			}
			continue
		}
		d.launcher.CutOff(name)
		for _, s := range d.host.Sessions() {
			if s.Server() == name && s.Info().State != "stopped" {
				gone = append(gone, s.Withdraw(refusal.Final{Text: "the server was ended, because " + err.Error()}))
			}
		}
	}
	d.expiry.Store(next)
	return gone
}

// tick saves what is due, and expires secrets. It looks at the wall clock, since a timer would not count a laptop's
// sleep.
func (d *daemon) tick(ctx context.Context) {
	for {
		wait := proc.UntilBeat()
		if next := d.expiry.Load(); next != nil {
			wait = min(wait, time.Until(*next))
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(wait):
		}
		d.unsaved.retry()
		if next := d.expiry.Load(); next != nil && !time.Now().Before(*next) {
			d.enforceSecrets()
		}
	}
}

// learnSecrets masks all that is stored. For a slow keychain only messages wait, so that `status` and `revoke` work.
func (d *daemon) learnSecrets() {
	done := make(chan struct{})
	go func() {
		defer close(done)
		d.readStored(context.Background())
	}()
	select {
	case <-done:
	case <-time.After(limits.StoredWait):
		d.host.Secrets.Partial.Store(true)
		d.host.SlowSecrets.Store(&done)
	}
}

func (d *daemon) readStored(ctx context.Context) {
	err := d.launcher.LearnStored(ctx, d.config.Load())
	if was := d.host.Secrets.Partial.Swap(err != nil); err != nil && !was {
		d.log.Warn("stored secrets cannot be masked yet, so the audit log keeps no argument's value", "error", err)
	}
}

// awaitKeychain reads the stored secrets once a keychain that was locked or away lets it.
func (d *daemon) awaitKeychain(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(proc.UntilBeat()):
		}
		if d.host.Secrets.Partial.Load() {
			d.readStored(ctx)
		}
	}
}

// scopes is what the user has granted a server's login.
func (d *daemon) scopes(server string) []string {
	held, _ := logins.Status(d.home, d.config.Load()) // unread, they open no window
	at := slices.IndexFunc(held, func(info logins.Info) bool { return info.Server == server })
	if at < 0 {
		return nil
	}
	return slices.DeleteFunc(slices.Concat(held[at].Scopes, held[at].Wider), func(scope string) bool {
		return slices.Contains(held[at].Unasked, scope)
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
	return d.record(record)
}

func (d *daemon) loginChanged(change *control.LoginChange) error {
	if change == nil {
		return errors.New("no login was named")
	}
	d.logins.Changed(change.Server)
	defer d.learnSecrets()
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
	return d.record(audit.Record{Server: change.Server, Event: event, Detail: change.Detail})
}
