package upgrade

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/mcpguard/mcpguard/cmd/mcpguard/internal/connect"
	"github.com/mcpguard/mcpguard/cmd/mcpguard/internal/review"
	"github.com/mcpguard/mcpguard/internal/confine/packages"
	"github.com/mcpguard/mcpguard/internal/home"
	"github.com/mcpguard/mcpguard/internal/home/config"
	"github.com/mcpguard/mcpguard/internal/home/control"
	"github.com/mcpguard/mcpguard/internal/policy/pins"
	"github.com/mcpguard/mcpguard/internal/sys/desktop"
	"github.com/mcpguard/mcpguard/internal/sys/disk"
	"github.com/mcpguard/mcpguard/internal/sys/textutil"
)

// Run is one run of `upgrade`.
type Run struct {
	Home              home.Dir
	Origin            func(*config.Server) *control.Origin // where a server is tried from
	To                string
	Check, Undo, Diff bool
	Confirm           func(question string) (bool, error)
	Out               io.Writer
}

// All does the named servers, or every locked one. One that fails does not stop the rest.
func (r Run) All(ctx context.Context, names []string) error {
	cfg, err := config.Load(r.Home.Config())
	if err != nil {
		return err
	}
	if len(names) == 0 {
		names = slices.DeleteFunc(slices.Sorted(maps.Keys(cfg.Servers)), func(name string) bool {
			return cfg.Servers[name].Locked == ""
		})
	}
	if len(names) == 0 {
		fmt.Fprintln(r.Out, "No server is locked to a package; `mcpguard harden` locks those of npx and uvx.")
	}
	defer Sweep(r.Home)
	var failures []error
	for _, name := range names {
		server, err := cfg.Server(name)
		if err != nil {
			return err
		}
		if err := r.one(ctx, server); err != nil {
			failures = append(failures, fmt.Errorf("%s: %w", name, err))
		}
	}
	return errors.Join(failures...)
}

// move is one server on its way from one tree to another.
type move struct {
	Run
	origin *control.Origin
	server *config.Server
	from   *packages.Manifest
	book   *pins.Book
	style  desktop.Style
}

func (r Run) one(ctx context.Context, server *config.Server) error {
	if server.Locked == "" {
		if _, err := packages.Parse(server); err != nil {
			return fmt.Errorf("it has no package to lock, since %w", err)
		}
		return fmt.Errorf("it is not locked; run `mcpguard harden %s`", server.Name)
	}
	locked, err := packages.Find(r.Home, server)
	if err != nil {
		return err
	}
	m := move{Run: r, server: server, from: locked.Manifest, style: desktop.StyleFor(r.Out)}
	m.origin = r.Origin(server)
	m.book, err = pins.Read(r.Home, server.Name)
	if err != nil {
		return err
	}
	if r.Undo {
		return m.back(ctx)
	}
	return m.forward(ctx)
}

// draft resolves with the Node or Python that the server has now.
func (m move) draft(ctx context.Context, scripts bool) (*draft, error) {
	d, err := newDraft(ctx, Request{m.Home, m.server, m.origin, scripts})
	if err != nil {
		return nil, err
	}
	d.Path, d.Previous = m.from.Path, m.from.ID()
	d.Runtime = slices.DeleteFunc(slices.Clone(m.from.Runtime), func(path string) bool {
		_, err := os.Stat(path)
		return err != nil
	})
	return d, d.begin()
}

func (m move) forward(ctx context.Context) error {
	// uv cannot resolve without building. npm's scripts wait for the answer.
	d, err := m.draft(ctx, m.from.Scripts && m.from.Asked.Tool == packages.UV)
	if err != nil {
		return err
	}
	defer d.discard()
	want := d.Asked
	if want.Exact || m.To != "" {
		want = want.At(m.To)
	}
	if m.To != "" && !want.Exact {
		return fmt.Errorf("--to takes one version, such as 1.2.3, and not %q", m.To)
	}
	newest, dates := d.tool.releases(ctx, want)
	err = d.tool.install(ctx, goal{spec: want, anyAge: m.To != "", dry: m.Check})
	young := m.To == "" && newest != "" && (dates[newest].IsZero() || time.Since(dates[newest]) < ripe)
	if err != nil && (!young || !unripe().MatchString(err.Error())) {
		return err
	}
	found := err == nil && m.differs(d)
	m.describe(d, found, newest, dates)
	if m.Check || !found {
		m.from.Waiting, m.from.Summary = "", ""
		if found {
			m.from.Waiting, m.from.Summary = d.Release, summary(m.from, &d.Manifest)
		}
		return m.from.Save()
	}
	if _, err := d.commit(ctx); err != nil {
		return err
	}
	return m.offer(ctx, &d.Manifest)
}

// unripe is how the tools say that no release is old enough.
var unripe = textutil.LazyRegexp(`\b(ETARGET|ENOVERSIONS)\b|No solution found`)

// differs is false for a tree that the three-day rule has only set back.
func (m move) differs(d *draft) bool {
	if d.Release != m.from.Release {
		return m.To != "" || newer(d.Release, m.from.Release)
	}
	return slices.ContainsFunc(changes(m.from, &d.Manifest), func(c change) bool {
		return c.was != "" && newer(c.Version, c.was)
	})
}

func (m move) inspect(ctx context.Context, id string, blind bool) (connect.Offer, error) {
	origin := *m.origin
	origin.Trial, origin.Blind = &config.Hardening{Sandbox: m.server.Sandbox, Locked: id}, blind
	return connect.Inspect(ctx, m.Home, origin)
}

// offer shows what a new tree lists, asks, and moves to it once it has started as the real thing.
func (m move) offer(ctx context.Context, to *packages.Manifest) error {
	if len(m.origin.Args) < m.server.ArgSlots() {
		return fmt.Errorf("it takes %d argument(s) to be tried; give them after --", m.server.ArgSlots())
	}
	var proposal review.Proposal
	now, err := m.inspect(ctx, to.ID(), true)
	if err == nil {
		was, _ := m.inspect(ctx, m.from.ID(), true) // without it, all is set against the pins
		proposal = review.Propose(m.book, was, now)
		proposal.Print(m.Out, m.style, m.Diff)
	} else {
		fmt.Fprintf(m.Out, "  Its tools are not known, and any change to them will wait for `mcpguard review`.\n"+
			"  With no secrets, network or install scripts, %s\n", textutil.Line(err.Error(), 300))
	}
	question := fmt.Sprintf("Upgrade %s to %s", m.server.Name, to.Release)
	if len(proposal.Pins) > 0 {
		question += ", and approve these changes"
	}
	if agreed, err := m.Confirm(question + "?"); err != nil || !agreed {
		return err
	}
	if !m.from.Scripts || to.Scripts || !slices.ContainsFunc(to.Contents, hasScripts) {
		_, err = m.inspect(ctx, to.ID(), false)
	} else {
		err = errors.New("its install scripts have not run")
	}
	if err != nil && !to.Scripts && slices.ContainsFunc(to.Contents, hasScripts) {
		to, err = m.withScripts(ctx, to)
	}
	if err != nil {
		return fmt.Errorf("it stays at %s, since the new version does not work: %w", m.from.Release, err)
	}
	if err := m.keepPins(); err != nil {
		return err
	}
	if len(m.book.Pinned) == 0 { // its first session pins all that it lists
		proposal.Pins = nil
	}
	if err := m.switchTo(ctx, to, proposal.Pins); err != nil {
		return err
	}
	fmt.Fprintf(m.Out, "%s now runs %s. To go back: %s\n", m.server.Name, to.Release,
		m.style.Bold("mcpguard upgrade --undo "+m.server.Name))
	return nil
}

// withScripts installs the same packages again, with their scripts, and tries the result.
func (m move) withScripts(ctx context.Context, plain *packages.Manifest) (*packages.Manifest, error) {
	fmt.Fprintln(m.Out, "Running its install scripts in a sandbox.")
	d, err := m.draft(ctx, true)
	if err != nil {
		return nil, err
	}
	defer d.discard()
	err = d.tool.install(ctx, goal{spec: d.Asked.At(plain.Release), seed: seedOf(plain), anyAge: true})
	if err == nil {
		_, err = d.commit(ctx)
	}
	if err == nil {
		_, err = m.inspect(ctx, d.id, false)
	}
	return &d.Manifest, err
}

// pinsFile has a server's pins as they were when it left a tree.
func pinsFile(m *packages.Manifest) string { return filepath.Join(m.Folder, "pins.json") }

// keepPins leaves a file that is there: the run that wrote it was cut off, perhaps with the new pins in force.
func (m move) keepPins() error {
	if _, err := os.Stat(pinsFile(m.from)); err == nil {
		return nil
	}
	return disk.WriteState(pinsFile(m.from), 1, append([]pins.Pin{}, m.book.Pinned...))
}

func (m move) back(ctx context.Context) error {
	earlier := m.server.With(config.Hardening{Sandbox: m.server.Sandbox, Locked: m.from.Previous})
	to, err := packages.Find(m.Home, earlier)
	if err != nil {
		return errors.New("no earlier version of it is kept; name one with --to")
	}
	saved, err := disk.ReadState[[]pins.Pin](pinsFile(to.Manifest), 1)
	if err != nil {
		return err
	}
	question := fmt.Sprintf("Take %s back from %s to %s, with the pins that it had?", m.server.Name, m.from.Release,
		to.Release)
	if agreed, err := m.Confirm(question); err != nil || !agreed {
		return err
	}
	if err := m.switchTo(ctx, to.Manifest, saved); err != nil {
		return err
	}
	_ = os.Remove(pinsFile(to.Manifest)) // so that the next upgrade keeps what has been approved by then
	fmt.Fprintf(m.Out, "%s runs %s again.\n", m.server.Name, to.Release)
	return nil
}

// switchTo changes the pins first, so that no session meets the other tree's tools as a change.
func (m move) switchTo(ctx context.Context, to *packages.Manifest, approved []pins.Pin) error {
	adopt := func(list []pins.Pin, from, to *packages.Manifest) error {
		text, err := json.Marshal(list) //nolint:musttag // read back into the same type
		if err == nil {
			_, err = control.Call(ctx, m.Home, control.Request{Op: control.OpUpgrade, Name: m.server.Name, Pins: text,
				Via: fmt.Sprintf("%s from %s to %s", to.Asked.Name, from.Release, to.Release)})
		}
		return err
	}
	cfg, err := config.Load(m.Home.Config()) // again, since the user may have taken a while
	if err != nil {
		return err
	}
	server := cfg.Servers[m.server.Name]
	if server == nil || server.Locked != m.from.ID() {
		return errors.New("another command has changed it meanwhile; run this one again")
	}
	m.from.Waiting, m.from.Summary = "", ""
	_ = m.from.Save() // only a reminder
	if err := adopt(approved, m.from, to); err != nil {
		return err
	}
	hardening := config.Hardening{Sandbox: server.Sandbox, Locked: to.ID()}
	if err := config.SetHardening(ctx, m.Home.Config(), server.Name, hardening); err != nil {
		return errors.Join(err, adopt(m.book.Pinned, to, m.from))
	}
	_ = control.Reload(ctx, m.Home) // it also watches the file
	return nil
}
