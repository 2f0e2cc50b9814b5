package setup

import (
	"context"
	"slices"

	"github.com/mcpguard/mcpguard/cmd/mcpguard/internal/hook"
	"github.com/mcpguard/mcpguard/internal/sys/desktop"
)

func (r *Run) hookCommand() []string {
	if r.homeIsElsewhere() {
		return []string{r.Program, "--home", string(r.Home)}
	}
	return []string{r.Program}
}

// planHooks shows and returns the editors that lack the hook. A run for named servers is only about those.
func (r *Run) planHooks() (due []hook.Site) {
	if r.NoHooks || len(r.Only) > 0 {
		return nil
	}
	for _, site := range hook.Sites(r.Place) {
		if current, err := site.Current(r.hookCommand()); err != nil {
			r.fail("No hook for %s: %s: %v", site.Editor, r.short(site.Path), err)
		} else if !current && (!site.On || !r.ByAgent) { // which could point it at a home with no rules
			due = append(due, site)
		}
	}
	if due != nil {
		r.say(desktop.Style.Bold, "The agents' own tools go through `mcpguard hook`")
		for _, site := range due {
			r.say(desktop.Style.Good, "  + %s, %s: %s", site.Editor, r.short(site.Path), site.Enforces)
		}
		r.say(nil, "")
	}
	return due
}

func (r *Run) registerHooks(ctx context.Context, j *journal, due []hook.Site) {
	for _, site := range due {
		var err error
		if !site.Exists() && !slices.Contains(j.HookFiles, site.Path) {
			j.HookFiles = append(j.HookFiles, site.Path)
			err = j.save()
		}
		if err == nil {
			err = site.Register(ctx, r.hookCommand())
		}
		if err != nil {
			r.fail("No hook for %s: %v", site.Editor, err)
		} else {
			r.say(nil, "%s runs the hook from its next start.", site.Editor)
		}
	}
}

// hooked shows and returns the editors whose hook an undo removes: one that leaves any server leaves them all.
func (r *Run) hooked() []hook.Site {
	sites := slices.DeleteFunc(hook.Sites(r.Place), func(site hook.Site) bool {
		return !site.On || r.NoHooks || len(r.Only)+len(r.Skip) > 0
	})
	for _, site := range sites {
		r.say(nil, "The hook in %s, %s", site.Editor, r.short(site.Path))
	}
	return sites
}

func (r *Run) removeHooks(ctx context.Context, j *journal, sites []hook.Site) {
	for _, site := range sites {
		made := slices.Index(j.HookFiles, site.Path)
		err := site.Remove(ctx, made >= 0)
		if err == nil && made >= 0 {
			j.HookFiles = slices.Delete(j.HookFiles, made, made+1)
			err = j.save()
		}
		if err != nil {
			r.fail("The hook in %s: %v", r.short(site.Path), err)
		}
	}
}
