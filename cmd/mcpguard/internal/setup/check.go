package setup

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/mcpguard/mcpguard/cmd/mcpguard/internal/connect"
	"github.com/mcpguard/mcpguard/internal/confine/suggest"
	"github.com/mcpguard/mcpguard/internal/home/config"
	"github.com/mcpguard/mcpguard/internal/home/control"
	"github.com/mcpguard/mcpguard/internal/sys/desktop"
	"github.com/mcpguard/mcpguard/internal/sys/textutil"
	"github.com/mcpguard/mcpguard/internal/vault/logins"
	"github.com/mcpguard/mcpguard/internal/vault/secrets"
)

// checkAll has each server list its tools through the daemon, and marks those that fail.
func (r *Run) checkAll(ctx context.Context, moves []*move) {
	r.say(nil, "Checking that each server lists its tools. A first download can take a minute.")
	inTurns(moves, func(m *move) {
		if m.failed {
			return
		}
		origin, complete := r.originFor(m)
		var hardening config.Hardening
		var tools int
		err := errNotChecked
		if m.trial != nil {
			hardening, tools, err = m.trial.run(ctx)
		} else if origin != nil {
			tools, err = connect.CountTools(ctx, r.Home, origin)
		}
		r.talking.Lock() // also keeps logins to one at a time
		defer r.talking.Unlock()
		if errors.Is(err, connect.ErrLogin) && r.Login {
			if err = r.login(ctx, origin); err == nil {
				tools, err = connect.CountTools(ctx, r.Home, origin)
			}
		}
		if err == nil && m.trial != nil {
			if err = r.commit(ctx, m.trial, hardening, tools); err == nil {
				return
			}
		} else if origin == nil {
			err = errNotChecked
		}
		r.judge(m, tools, err, complete)
	})
}

var errNotChecked = errors.New("not checked")

func (r *Run) judge(m *move, tools int, err error, complete bool) {
	name := m.server.Name
	switch needsLogin := errors.Is(err, connect.ErrLogin); {
	case err == nil:
		r.say(desktop.Style.Good, "  ok      %s: %s", name, textutil.Count(tools, "tool"))
	case errors.Is(err, errNotChecked):
		r.say(desktop.Style.Warn, "  unsure  %s: wrapped without being started, since it is disabled or needs a "+
			"value that only its editor has", name)
	case needsLogin && slices.ContainsFunc(m.uses, func(u *use) bool { return u.named }):
		r.say(desktop.Style.Warn, "  login   %[1]s: it works once you have run `mcpguard login %[1]s`", name)
	case needsLogin:
		m.failed = true
		r.say(desktop.Style.Warn, "  left    %s: it needs a login; name it, or use --login", name)
	case !complete:
		r.say(desktop.Style.Warn, "  unsure  %s: wrapped, since it may need its editor's envFile. Without that: %s",
			name, r.cause(m, err))
	default:
		m.failed = true
		r.fail("  failed  %s, so it is left as it was: %s", name, r.cause(m, err))
	}
}

// cause words a failure for a user whose entry is still in the editor's file.
func (r *Run) cause(m *move, err error) string {
	return strings.ReplaceAll(r.hide(err.Error()), r.Home.Config(), r.short(m.uses[0].file.Path))
}

// hide covers the secrets that are too ordinary for the daemon to mask.
func (r *Run) hide(text string) string {
	for _, value := range r.moved {
		text = strings.ReplaceAll(text, value, hidden)
	}
	return text
}

// originFor stands in for the editor of some entry, or returns nil if it can for none. complete is
// false if the editor would add variables from a file.
func (r *Run) originFor(m *move) (_ *control.Origin, complete bool) {
	for _, u := range m.uses {
		if origin, known := u.origin(r.Place); known && !u.entry.Disabled {
			return origin, u.entry.EnvFile == ""
		}
	}
	return nil, false
}

// planTrial gives a move its trial, if its server is to be hardened.
func (r *Run) planTrial(ctx context.Context, cfg *config.Config, m *move) {
	server := cmp.Or(cfg.Servers[m.server.Name], m.server)
	at := slices.IndexFunc(m.uses, func(u *use) bool { return !u.entry.Disabled })
	if r.NoHarden || at < 0 || server.Remote() || suggest.InContainer(server) || server.Sandbox != nil ||
		m.exists && !server.Harden || !m.exists && !cfg.Defaults.Harden {
		return
	}
	origin, _ := r.originFor(m)
	if origin == nil {
		origin, _ = m.uses[at].origin(r.Place)
	}
	m.trial, _ = newTrial(r.Home, server, origin, func(name string) (string, error) { // the check says what is wrong
		if value, moved := m.secrets[name]; moved {
			return value, nil
		}
		return secrets.Read(ctx, r.Home, cfg, name, r.Place.Env)
	})
}

func (r *Run) login(ctx context.Context, origin *control.Origin) error {
	return logins.Login(ctx, r.Home, logins.Request{
		Server: origin.Server, Cwd: string(origin.Cwd), Env: origin.Env.Strings(), Args: origin.Args.Strings(),
		Pasted: r.Pasted(), Out: r.Out,
	})
}
