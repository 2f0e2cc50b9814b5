package setup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/mcpguard/mcpguard/cmd/mcpguard/internal/editors"
	"github.com/mcpguard/mcpguard/cmd/mcpguard/internal/upgrade"
	"github.com/mcpguard/mcpguard/internal/confine/packages"
	"github.com/mcpguard/mcpguard/internal/confine/sandbox"
	"github.com/mcpguard/mcpguard/internal/confine/suggest"
	"github.com/mcpguard/mcpguard/internal/home"
	"github.com/mcpguard/mcpguard/internal/home/config"
	"github.com/mcpguard/mcpguard/internal/sys/desktop"
	"github.com/mcpguard/mcpguard/internal/sys/disk"
	"github.com/mcpguard/mcpguard/internal/sys/textutil"
	"github.com/mcpguard/mcpguard/internal/vault/secrets"
)

// Outcome is what the last harden, or its undo, found of a server.
type Outcome struct {
	Tools  int    `json:"tools,omitempty"`
	Why    string `json:"why,omitempty"`    // it got no walls
	Undone bool   `json:"undone,omitempty"` // the user has chosen so
}

const outcomesFile, outcomesVersion = "hardened.json", 1

// Outcomes has them by server. They only inform, so a damaged file counts as none.
func Outcomes(h home.Dir) map[string]Outcome {
	all := map[string]Outcome{}
	stored, _ := disk.ReadState[map[string]Outcome](h.State(outcomesFile), outcomesVersion)
	maps.Copy(all, stored)
	return all
}

func note(h home.Dir, server string, o Outcome) error {
	all := Outcomes(h)
	if all[server] == o {
		return nil
	}
	all[server] = o
	maps.DeleteFunc(all, func(_ string, o Outcome) bool { return o == Outcome{} })
	return disk.WriteState(h.State(outcomesFile), outcomesVersion, all)
}

// addServer drops what was noted of an earlier server of the same name.
func addServer(ctx context.Context, h home.Dir, server *config.Server) error {
	if err := config.AddServer(ctx, h.Config(), server); err != nil {
		return err
	}
	_ = note(h, server.Name, Outcome{}) // the server is in, so its secrets must stay
	return nil
}

// Harden shows what each server would get, asks once, and gives each the most that its trial bears out.
func (r *Run) Harden(ctx context.Context) error {
	cfg, names, err := r.picked()
	if err != nil {
		return err
	}
	trials := r.planTrials(ctx, cfg, names)
	if len(trials) == 0 {
		r.say(nil, "There is nothing to harden.")
		return r.result()
	}
	lock, err := r.agreed(fmt.Sprintf("Start %s for a trial, and harden what works?", textutil.Count(len(trials), "server")))
	if lock == nil {
		return err
	}
	defer lock.Release()
	r.hardenAll(ctx, trials)
	return r.result()
}

// picked are the local servers of the config that the run is about.
func (r *Run) picked() (cfg *config.Config, names []string, err error) {
	cfg, err = config.Load(r.Home.Config())
	if err != nil {
		return nil, nil, err
	}
	names = slices.Sorted(maps.Keys(cfg.Servers))
	return cfg, slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		return !r.picks(name) || cfg.Servers[name].Remote()
	}), r.checkNames(names)
}

const containerized = "it runs in a container, which mcpguard cannot reach into; start its package or binary directly"

// planTrials shows and returns the trials of servers that are in the config.
func (r *Run) planTrials(ctx context.Context, cfg *config.Config, names []string) (trials []*trial) {
	files := editors.Find(r.Place)
	for _, name := range names {
		server := cfg.Servers[name]
		r.say(desktop.Style.Bold, "%s", name)
		if !server.Harden && !slices.Contains(r.Only, name) {
			r.say(desktop.Style.Dim, "  left as it is, since it has harden = false")
			continue
		}
		if r.ByAgent && server.Sandbox.Hardened() {
			r.say(desktop.Style.Dim, "  left as it is: it is hardened, and only the user may do that again")
			continue
		}
		if suggest.InContainer(server) {
			r.say(desktop.Style.Warn, "  left as it is: %s", containerized)
			continue
		}
		origin := Origin(r.Place, files, server)
		t, err := newTrial(r.Home, server, origin, func(secret string) (string, error) {
			return secrets.Read(ctx, r.Home, cfg, secret, origin.Env.Strings())
		})
		if err != nil {
			r.fail("  cannot be tried: %v", err)
			continue
		}
		r.previewTrial(t)
		trials = append(trials, t)
	}
	return trials
}

func (r *Run) previewTrial(t *trial) {
	walls := t.walls[0]
	add := func(format string, args ...any) { r.say(desktop.Style.Good, "  + "+format, args...) }
	list := func(what string, items []string) {
		if len(items) > 0 {
			add("  %s %s", what, strings.Join(items, ", "))
		}
	}
	switch {
	case t.server.Sandbox != nil:
		add("%s as before, and started only with today's PATH", levelOf(walls))
	case walls.Fenced():
		add("fenced, since %s: kept from your keys and logins, and from what runs later", t.doubt)
	default:
		add("confined, by the profile %s", walls.Profile)
	}
	list("reads", walls.Read)
	list("writes", walls.Write)
	list("reaches", walls.AllHosts())
	list("holds only a stand-in for", slices.Sorted(maps.Keys(walls.Broker)))
	if folder := walls.Fixed["PWD"]; folder != "" {
		add("  always starts in %s, where its code is", r.short(folder))
	}
	if upgrade.Lockable(t.server) && t.server.Locked == "" {
		add("locked to the version that you run today, until `mcpguard upgrade`")
	}
}

// inTurns does a few at a time.
func inTurns[T any](items []T, do func(T)) {
	var all sync.WaitGroup
	turns := make(chan struct{}, 4)
	for _, item := range items {
		turns <- struct{}{}
		all.Go(func() {
			defer func() { <-turns }()
			do(item)
		})
	}
	all.Wait()
}

func (r *Run) hardenAll(ctx context.Context, trials []*trial) {
	r.say(nil, "Trying each server behind its walls. A first download can take a minute.")
	inTurns(trials, func(t *trial) {
		h, tools, err := t.run(ctx)
		r.talking.Lock()
		defer r.talking.Unlock()
		if err == nil {
			err = r.commit(ctx, t, h, tools)
		}
		if err != nil {
			r.fail("  failed  %s, so it is left as it was: %v", t.server.Name, err)
		}
	})
	upgrade.Sweep(r.Home)
}

// commit makes the one change that hardens a server, and reports it.
func (r *Run) commit(ctx context.Context, t *trial, h config.Hardening, tools int) error {
	name, outcome := t.server.Name, Outcome{Tools: tools}
	if cfg, err := config.Load(r.Home.Config()); err != nil {
		return err
	} else if now := cfg.Servers[name]; now == nil || !now.Equal(t.server.Launch) {
		return errors.New("it was edited meanwhile; run this again")
	}
	if err := config.SetHardening(ctx, r.Home.Config(), name, h); err != nil {
		return err
	}
	server := t.server.With(h)
	parts, paint := []string{textutil.Count(tools, "tool"), "NOT protected"}, desktop.Style.Warn
	if told := sandbox.Describe(server); told != nil {
		parts[1] = cmp.Or(told.Level, "only partly fenced")
		if len(told.Brokered) > 0 {
			parts = append(parts, "brokered")
		}
		for _, missing := range told.Missing {
			t.setback("This machine lacks %s", missing)
		}
	} else if len(t.setbacks) > 0 {
		outcome.Why = r.hide(t.setbacks[len(t.setbacks)-1])
	}
	if p := packages.Of(r.Home, server); p != nil && p.Locked {
		parts = append(parts, "locked at "+p.Version)
	}
	if len(t.setbacks) == 0 {
		paint = desktop.Style.Good
	}
	r.say(paint, "  ok      %s: %s", name, strings.Join(parts, ", "))
	for _, setback := range t.setbacks {
		r.say(desktop.Style.Warn, "          %s.", r.hide(setback))
	}
	if len(t.walls) > 0 && h.Sandbox != t.walls[0] {
		r.say(desktop.Style.Warn, "          To give it what it lacks, edit the table that `mcpguard sandbox suggest %s` "+
			"drafts, and put that in the config.", name)
	}
	return note(r.Home, name, outcome)
}

// Unharden takes away what harden added. A sandbox that the user wrote stays.
func (r *Run) Unharden(ctx context.Context) error {
	cfg, names, err := r.picked()
	if err != nil {
		return err
	}
	names = slices.DeleteFunc(names, func(name string) bool {
		server := cfg.Servers[name]
		return !server.Sandbox.Hardened() && server.Locked == "" && (server.Sandbox != nil || len(r.Only) == 0)
	})
	if len(names) == 0 {
		r.say(nil, "There is nothing to undo.")
		return nil
	}
	r.say(nil, "%s", strings.Join(names, ", "))
	lock, err := r.agreed("Let these run with all that you can do, in whatever version their commands find?")
	if lock == nil {
		return err
	}
	defer lock.Release()
	for _, name := range names {
		err := config.SetHardening(ctx, r.Home.Config(), name, unhardened(cfg.Servers[name].Launch).Hardening())
		if err == nil {
			err = note(r.Home, name, Outcome{Undone: true})
		}
		if err != nil {
			r.fail("%s: %v", name, err)
		} else {
			r.say(nil, "%[1]s is not hardened, as you have chosen. To go back: mcpguard harden %[1]s", name)
		}
	}
	upgrade.Sweep(r.Home)
	return r.result()
}

// unhardened is a launch without what harden added.
func unhardened(l config.Launch) config.Launch {
	l.Locked = ""
	if l.Sandbox != nil && l.Sandbox.Profile != "" {
		l.Sandbox = nil
	} else if l.Sandbox != nil {
		l.Sandbox = new(*l.Sandbox)
		l.Sandbox.Fixed = nil
	}
	return l
}
