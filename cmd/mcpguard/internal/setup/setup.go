// Package setup moves editors' servers behind mcpguard and hardens them, and takes both back.
//
// An editor's file is written last, in one atomic step, after its secrets and its server are in place
// and have been seen to work. So at every moment each editor works, and a second run finishes the job.
package setup

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/mcpguard/mcpguard/cmd/mcpguard/internal/editors"
	"github.com/mcpguard/mcpguard/cmd/mcpguard/internal/upgrade"
	"github.com/mcpguard/mcpguard/internal/home"
	"github.com/mcpguard/mcpguard/internal/sys/desktop"
	"github.com/mcpguard/mcpguard/internal/sys/disk"
	"github.com/mcpguard/mcpguard/internal/sys/textutil"
)

// ErrIncomplete means that some server or file could not be done. Each has been reported.
var ErrIncomplete = errors.New("not everything could be done")

// Run is one setup, harden or uninstall, or its undo.
type Run struct {
	Home    home.Dir
	Place   editors.Place
	Program string // mcpguard's own stable path

	Only, Skip                       []string
	Login, Project, DryRun, NoHarden bool
	NoHooks                          bool
	ByAgent                          bool // which must not choose anew what a hardened server runs

	Confirm func(question string) (bool, error)
	Pasted  func() <-chan string // for logins
	Secret  func(name string) (string, error)
	Asks    bool // Confirm puts its question to a person
	Out     io.Writer

	incomplete bool
	moved      []string // the secrets' values
	talking    sync.Mutex
}

// say prints a line. Its arguments come from editors' files and from servers, so all of it is escaped.
func (r *Run) say(paint func(desktop.Style, string) string, format string, args ...any) {
	line := textutil.Escape(fmt.Sprintf(format, args...))
	if paint != nil {
		line = paint(desktop.StyleFor(r.Out), line)
	}
	fmt.Fprintln(r.Out, line)
}

func (r *Run) fail(format string, args ...any) {
	r.incomplete = true
	r.say(desktop.Style.Bad, format, args...)
}

func (r *Run) result() error {
	if r.incomplete {
		return ErrIncomplete
	}
	return nil
}

func (r *Run) short(path string) string {
	if rest, under := strings.CutPrefix(path, r.Place.Home+string(filepath.Separator)); under {
		return "~" + string(filepath.Separator) + rest
	}
	return path
}

// picks reports whether a server that goes by any of these names is to be done.
func (r *Run) picks(names ...string) bool {
	in := func(list []string) bool {
		return slices.ContainsFunc(names, func(name string) bool { return slices.Contains(list, name) })
	}
	return !in(r.Skip) && (len(r.Only) == 0 || in(r.Only))
}

// checkNames fails on a misspelt name: a --skip that skips nothing would do what the user ruled out.
func (r *Run) checkNames(known []string) error {
	for _, name := range slices.Concat(r.Only, r.Skip) {
		if slices.Contains(known, name) {
			continue
		}
		if near := textutil.Nearest(name, known, 1); len(near) > 0 {
			return fmt.Errorf("there is no server named %q here; the nearest name is %q", name, near[0])
		}
		return fmt.Errorf("there is no server named %q here", name)
	}
	return nil
}

// agreed asks the one question, and keeps any other run out from then on. With no lock, nothing is to be done.
func (r *Run) agreed(question string) (*disk.Lock, error) {
	if r.DryRun {
		r.say(nil, "This was a dry run: nothing was changed.")
		return nil, r.result()
	}
	if yes, err := r.Confirm(question); err != nil {
		return nil, err
	} else if !yes {
		r.say(nil, "Nothing was changed.")
		return nil, nil
	}
	if err := r.Home.Create(); err != nil {
		return nil, err
	}
	lock, err := disk.TryLock(r.Home.State("setup.lock"))
	if errors.Is(err, disk.ErrHeld) {
		return nil, errors.New("another `mcpguard setup` is running; let it finish")
	}
	return lock, err
}

// Setup shows what it would do, asks once, and does it.
func (r *Run) Setup(ctx context.Context) error {
	if !strings.HasPrefix(strings.ToLower(filepath.Base(r.Program)), "mcpguard") {
		return fmt.Errorf("entries that run %s could not be told from a server's; give the binary a name that starts "+
			"with mcpguard", r.Program)
	}
	planned, err := loadJournal(r.Home)
	if err != nil {
		return err
	}
	p, err := r.plan(ctx, planned)
	if err != nil {
		return err
	}
	r.preview(p)
	trials := r.planTrials(ctx, p.cfg, p.bare)
	var taken []string
	for _, m := range p.moves {
		taken = append(taken, m.server.Name)
	}
	joiners, due := r.planJoin(p.cfg, p.project, taken, r.Asks || len(r.Only) > 0), r.declarations(planned)
	for _, d := range due {
		r.say(desktop.Style.Good, "+ %s is declared in %s, as you have it now", d.portable.Name, r.short(d.path))
	}
	hooks := r.planHooks()
	if len(p.moves)+len(trials)+len(hooks)+len(joiners)+len(due) == 0 {
		if j, err := loadJournal(r.Home); err == nil && len(j.Wrapped) > 0 && !r.DryRun {
			j.noteSeen(p.files)
			return errors.Join(j.save(), r.result())
		}
		return r.result()
	}
	question := "Make these changes?"
	if servers := len(p.moves) + len(trials) + len(joiners); servers > 0 {
		question = fmt.Sprintf("Start %s for a check, and move what works behind mcpguard?",
			textutil.Count(servers, "server"))
	}
	lock, err := r.agreed(question)
	if lock == nil {
		return err
	}
	defer lock.Release()
	j, err := loadJournal(r.Home)
	if err != nil {
		return err
	}
	// A stale plan would fail on the other run's servers, and take back that run's undo records as its own.
	if !slices.Equal(j.Wrapped, planned.Wrapped) {
		return errors.New("nothing was changed, since another `mcpguard setup` has run meanwhile; run this one again")
	}
	r.registerHooks(ctx, j, hooks)
	if len(trials) > 0 {
		r.hardenAll(ctx, trials)
	}
	r.join(ctx, joiners)
	if len(p.moves) > 0 {
		defer upgrade.Sweep(r.Home)
		if err := r.apply(ctx, j, p); err != nil && !errors.Is(err, ErrIncomplete) {
			return err
		}
	}
	r.declare(ctx, j)
	return r.result()
}
