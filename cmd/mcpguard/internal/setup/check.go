package setup

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/mcpguard/mcpguard/cmd/mcpguard/internal/connect"
	"github.com/mcpguard/mcpguard/cmd/mcpguard/internal/editors"
	"github.com/mcpguard/mcpguard/internal/home/control"
	"github.com/mcpguard/mcpguard/internal/sys/desktop"
	"github.com/mcpguard/mcpguard/internal/sys/proc"
	"github.com/mcpguard/mcpguard/internal/sys/textutil"
	"github.com/mcpguard/mcpguard/internal/vault/logins"
)

// checkAll has each server list its tools through the daemon, and marks those that fail.
func (r *Run) checkAll(ctx context.Context, moves []*move) {
	const atOnce = 4
	r.step()
	r.say(nil, "Checking that each server lists its tools. A first download can take a minute.")
	var (
		checks  sync.WaitGroup
		talking sync.Mutex // also keeps logins to one at a time
		turns   = make(chan struct{}, atOnce)
	)
	for _, m := range moves {
		if m.failed {
			continue
		}
		checks.Go(func() {
			turns <- struct{}{}
			defer func() { <-turns }()
			origin, complete := r.originFor(m)
			var tools int
			err := errNotChecked
			if origin != nil {
				tools, err = connect.CountTools(ctx, r.Home, origin)
			}
			talking.Lock()
			defer talking.Unlock()
			if errors.Is(err, connect.ErrLogin) && r.Login {
				if err = r.login(ctx, origin); err == nil {
					tools, err = connect.CountTools(ctx, r.Home, origin)
				}
			}
			r.judge(m, tools, err, complete)
		})
	}
	checks.Wait()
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

// cause words a failure for a user whose entry is still in the editor's file. It also hides the secrets
// that are too ordinary for the daemon to mask.
func (r *Run) cause(m *move, err error) string {
	pairs := []string{r.Home.Config(), r.short(m.uses[0].file.Path)}
	for _, value := range m.secrets {
		pairs = append(pairs, value, hidden)
	}
	return strings.NewReplacer(pairs...).Replace(err.Error())
}

// originFor stands in for the editor of some entry, or returns nil if it can for none. complete is
// false if the editor would add variables from a file.
func (r *Run) originFor(m *move) (_ *control.Origin, complete bool) {
	for _, u := range m.uses {
		known := !u.entry.Disabled
		expand := func(value editors.Value) string {
			text, ok := value.Resolved()
			known = known && ok
			return text
		}
		given, args := map[string]string{}, []string{}
		for name, value := range u.env {
			given[name] = expand(value)
		}
		env := u.entry.Environment(r.Place.Env, given)
		names := slices.Collect(maps.Keys(given))
		for _, arg := range u.args {
			args = append(args, expand(arg))
		}
		expand(u.pass)
		expand(u.entry.Cwd)
		if known {
			return &control.Origin{
				Server: m.server.Name, Agent: "setup", Inspect: true, Cwd: control.Text(u.folder(r.Place.Cwd)),
				Env: control.Texts(env), Args: control.Texts(args), Umask: proc.Umask(),
				Resources: proc.Inherited(), Given: map[string][]string{m.server.Name: names},
			}, u.entry.EnvFile == ""
		}
	}
	return nil, false
}

func (r *Run) login(ctx context.Context, origin *control.Origin) error {
	return logins.Login(ctx, r.Home, logins.Request{
		Server: origin.Server, Cwd: string(origin.Cwd), Env: origin.Env.Strings(), Args: origin.Args.Strings(),
		Pasted: r.Pasted(), Out: r.Out,
	})
}
