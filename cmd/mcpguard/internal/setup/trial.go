package setup

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/mcpguard/mcpguard/cmd/mcpguard/internal/connect"
	"github.com/mcpguard/mcpguard/cmd/mcpguard/internal/upgrade"
	"github.com/mcpguard/mcpguard/internal/confine/sandbox"
	"github.com/mcpguard/mcpguard/internal/confine/suggest"
	"github.com/mcpguard/mcpguard/internal/home"
	"github.com/mcpguard/mcpguard/internal/home/config"
	"github.com/mcpguard/mcpguard/internal/home/control"
	"github.com/mcpguard/mcpguard/internal/policy/detect"
	"github.com/mcpguard/mcpguard/internal/sys/proc"
)

// trial finds the tightest hardening in which one server works. It writes no config.
type trial struct {
	home   home.Dir
	server *config.Server
	origin *control.Origin
	walls  []*config.Sandbox // to try, the tightest first
	doubt  string            // why the first of them is only a fence

	expected []string // the tools that it lists when it can read all
	sure     bool     // and has the network
	setbacks []string // why it got less than was planned, each with what would mend it
}

// newTrial plans. secret reads the real values, from which a database's host may come.
func newTrial(h home.Dir, server *config.Server, origin *control.Origin, secret func(string) (string, error)) (*trial, error) {
	t := &trial{home: h, server: server, origin: origin}
	filled, err := server.With(config.Hardening{}).Fill(config.Slots{
		Cwd: string(origin.Cwd), Env: origin.Env.Strings(), Args: origin.Args.Strings(), Secret: secret,
	})
	if err != nil {
		return nil, err
	}
	if server.Sandbox != nil { // with all that the user has allowed since
		t.walls = []*config.Sandbox{suggest.Again(server, filled)}
	} else if t.doubt = suggest.WhyFenced(server, filled); t.doubt == "" {
		t.walls = []*config.Sandbox{suggest.Walls(server, filled), suggest.Fence(server, filled)}
	} else {
		t.walls = []*config.Sandbox{suggest.Fence(server, filled)}
	}
	for _, walls := range t.walls {
		t.fix(walls, filled)
		if lacks := len(sandbox.Describe(server.With(config.Hardening{Sandbox: walls})).Missing) > 0; walls.Profile != "" {
			walls.Partial = lacks
		}
	}
	return t, nil
}

// fix records what decides which code runs, as it is now. What the editor's entry sets itself stays the editor's.
func (t *trial) fix(walls *config.Sandbox, filled config.Filled) {
	given, env := t.origin.Given[t.server.Name], t.origin.Env.Strings()
	walls.Fixed, walls.PassEnv = map[string]string{}, slices.Clone(walls.PassEnv)
	for _, entry := range env {
		switch name, value, _ := strings.Cut(entry, "="); {
		case !config.Steers(name) || slices.Contains(walls.PassEnv, name):
		case slices.Contains(given, name):
			walls.PassEnv = append(walls.PassEnv, name)
		case !detect.CredentialName(name) && len(detect.InVariable(name, value)) == 0 &&
			!strings.HasPrefix(name, "BASH_FUNC_"):
			walls.Fixed[name] = value
		}
	}
	var path []string
	for _, folder := range filepath.SplitList(proc.Getenv(env, "PATH")) {
		if strings.Contains(folder, "fnm_multishells") { // a link that lasts as long as one shell
			folder, _ = filepath.EvalSymlinks(folder)
		}
		if filepath.IsAbs(folder) && !slices.Contains(path, folder) {
			path = append(path, folder)
		}
	}
	walls.Fixed["PATH"] = strings.Join(path, string(os.PathListSeparator))
	walls.PassEnv = slices.DeleteFunc(walls.PassEnv, func(name string) bool { return name == "PATH" })

	// Code that is found from the working folder would be the caller's to choose, along with who gets the secret.
	if len(t.server.SecretNames()) == 0 || t.server.Cwd != "" || len(t.server.Folders) > 0 {
		return
	}
	at := slices.IndexFunc(filled.Args, func(arg string) bool { return !strings.HasPrefix(arg, "-") })
	here := func(word string) bool {
		info, err := os.Stat(filepath.Join(filled.Dir, word))
		return !filepath.IsAbs(word) && err == nil && (!info.IsDir() || slices.Contains(filled.Args, "-m"))
	}
	switch {
	case upgrade.Lockable(t.server):
	case strings.ContainsRune(filled.Command, '/') && here(filled.Command),
		at >= 0 && (here(filled.Args[at]) || here(filled.Args[at]+".py") || filled.Args[at] == "run"):
		walls.Fixed["PWD"] = filled.Dir
	case slices.Contains(filled.Args, "-m"):
		walls.Fixed["PYTHONSAFEPATH"] = "1"
	}
}

// run returns the hardening that worked, and how many tools it listed. It has the server run with no walls
// only once they have failed: until then its code has had no chance at the user's files.
func (t *trial) run(ctx context.Context) (config.Hardening, int, error) {
	var first error
	t.walls = slices.DeleteFunc(t.walls, func(walls *config.Sandbox) bool {
		err := t.probe(ctx, walls)
		if err != nil {
			first = cmp.Or(first, err)
			t.setback("It cannot be %s: %v", levelOf(walls), err)
		}
		return err != nil
	})
	if t.server.Sandbox != nil && first != nil {
		return config.Hardening{}, 0, first
	}
	var failures []string
	var lock string
	for locked := range t.locks(ctx) {
		lock, failures = cmp.Or(lock, locked), nil
		for _, walls := range t.walls {
			tools, err := t.try(ctx, config.Hardening{Sandbox: walls, Locked: locked})
			if err == nil {
				if locked == "" && lock != "" {
					t.setback("It does not work from a locked package (%v), so a new release may run unasked", first)
				}
				t.setbacks = append(t.setbacks, failures...)
				return config.Hardening{Sandbox: walls, Locked: locked}, tools, nil
			}
			first, failures = cmp.Or(first, err), append(failures, fmt.Sprintf("It does not work %s: %v", levelOf(walls), err))
		}
	}
	if t.server.Sandbox != nil || ctx.Err() != nil {
		return config.Hardening{}, 0, cmp.Or(ctx.Err(), first)
	}
	t.setbacks = append(t.setbacks, failures...)
	if lock != "" {
		if tools, err := t.try(ctx, config.Hardening{Locked: lock}); err == nil {
			return config.Hardening{Locked: lock}, tools, nil
		}
	}
	tools, err := t.list(ctx, config.Hardening{Locked: t.server.Locked})
	return config.Hardening{Locked: t.server.Locked}, len(tools), err
}

func levelOf(walls *config.Sandbox) string {
	if walls.Fenced() {
		return "fenced"
	}
	return "confined"
}

func (t *trial) setback(format string, args ...any) {
	t.setbacks = append(t.setbacks, fmt.Sprintf(format, args...))
}

// locks yields the packages to try: with no install script run, with them, and as the command itself finds it.
func (t *trial) locks(ctx context.Context) func(func(string) bool) {
	return func(yield func(string) bool) {
		var last string
		var failure error
		for _, scripts := range []bool{false, true} {
			if !upgrade.Lockable(t.server) || scripts && len(t.walls) == 0 {
				break
			}
			server := t.server.With(config.Hardening{Sandbox: t.server.Sandbox, Locked: cmp.Or(last, t.server.Locked)})
			id, err := upgrade.Lock(ctx, upgrade.Request{Home: t.home, Server: server, Origin: t.origin, Scripts: scripts})
			failure = cmp.Or(failure, err)
			if err == nil && id != last && !yield(id) {
				return
			}
			last = cmp.Or(id, last)
		}
		if last == "" && failure != nil {
			t.setback("It cannot be locked, so a new release may run unasked: %v", failure)
		}
		if t.server.Locked == "" || !upgrade.Lockable(t.server) { // a lock is not given up unasked
			yield("")
		}
	}
}

func (t *trial) probe(ctx context.Context, walls *config.Sandbox) error {
	server := t.server.With(config.Hardening{Sandbox: walls})
	cwd, env := server.Steady(string(t.origin.Cwd), t.origin.Env.Strings())
	filled, err := server.Fill(config.Slots{
		Cwd: cwd, Env: env, Args: t.origin.Args.Strings(), Secret: func(string) (string, error) { return "", nil },
	})
	if err != nil {
		return err
	}
	return sandbox.Probe(ctx, t.home, walls, filled, env)
}

// rehearse learns the tools from a start in which the server can read all, but keep and send nothing.
// Many a server cannot start so, and then any list will do. Some wait for the network for ever, so it gets only a
// few times as long as a real start took.
func (t *trial) rehearse(ctx context.Context, locked string, took time.Duration) {
	ctx, cancel := context.WithTimeout(ctx, 3*took+3*time.Second)
	defer cancel()
	if !t.sure && len(t.walls) > 0 && t.server.Sandbox == nil && (locked != "" || !upgrade.Lockable(t.server)) {
		walls := &config.Sandbox{Rehearsal: true, PassEnv: []string{"*"}}
		t.expected, _ = t.list(ctx, config.Hardening{Sandbox: walls, Locked: locked})
	}
}

func (t *trial) try(ctx context.Context, h config.Hardening) (int, error) {
	began := time.Now()
	tools, err := t.list(ctx, h)
	if err == nil {
		t.rehearse(ctx, h.Locked, time.Since(began))
	}
	lost := func() []string {
		return slices.DeleteFunc(slices.Clone(t.expected), func(name string) bool { return slices.Contains(tools, name) })
	}
	if err == nil && len(lost()) > 0 && !t.sure { // the network may be what makes the difference
		t.expected, _ = t.list(ctx, config.Hardening{Locked: h.Locked})
		t.sure = true
	}
	if missing := lost(); err == nil && len(missing) > 0 {
		err = fmt.Errorf("it then lacks %d of its tools, such as %q, and may need a file of yours", len(missing), missing[0])
	}
	return len(tools), err
}

func (t *trial) list(ctx context.Context, h config.Hardening) (names []string, err error) {
	origin := *t.origin
	origin.Trial = &h
	offer, err := connect.Inspect(ctx, t.home, origin)
	for _, tool := range offer.Tools {
		name, _ := tool.Object().Get("name").Text()
		names = append(names, name)
	}
	return names, err
}
