package setup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/mcpguard/mcpguard/cmd/mcpguard/internal/editors"
	"github.com/mcpguard/mcpguard/internal/confine/suggest"
	"github.com/mcpguard/mcpguard/internal/home/config"
	"github.com/mcpguard/mcpguard/internal/home/settings"
	"github.com/mcpguard/mcpguard/internal/team"
	"github.com/mcpguard/mcpguard/internal/vault/secrets"
	"github.com/mcpguard/mcpguard/keystore"
)

// plan is what a setup will do.
type plan struct {
	files   []*editors.File
	moves   []*move
	left    []left
	guarded int
	bare    []string // the servers that an earlier setup moved, and did not harden
	cfg     *config.Config
	project team.View
}

// move is one server of ours, and the entries that will run it.
type move struct {
	*translation // of its first entry
	uses         []*use
	exists       bool     // in our config already
	changed      bool     // there, by the user, since setup made it
	fetched      []string // the secrets that a command of the user's now gives
	trial        *trial   // nil if it is not to be hardened
	failed       bool
}

// use is one entry of one editor.
type use struct {
	file    *editors.File
	entry   *editors.Entry
	named   bool
	tracked bool
	*translation
}

type left struct {
	use
	why string
}

// comparing is the name under which definitions are compared, before they have their own.
const comparing = "server"

func (r *Run) plan(ctx context.Context, j *journal) (*plan, error) {
	cfg, err := config.Load(r.Home.Config())
	if err != nil {
		return nil, err
	}
	p := &plan{files: editors.Find(r.Place), cfg: cfg, project: team.Here(r.Home, r.Place.Cwd)}
	var known []string
	for _, file := range p.project {
		for name := range cmp.Or(file.Now, new(config.Policy)).Declared {
			known = append(known, name)
			// One that lacked its secret has yet to be hardened.
			if s := file.Taken(cfg, name); s != nil && r.picks(name) && !s.Sandbox.Hardened() &&
				!slices.Contains(file.Waiting(cfg), name) && r.neverTried(s.With(config.Hardening{})) {
				p.bare = append(p.bare, s.Name)
			}
		}
	}
	for _, file := range p.files {
		tracked := file.Project != "" && len(file.Entries) > 0 && file.Tracked()
		for _, entry := range file.Entries {
			known = append(known, entry.Name)
			if name, guarded := entry.Connects(); guarded {
				p.guarded++
				if server := cfg.Servers[name]; server != nil && r.picks(entry.Name) && slices.Contains(j.Made, name) &&
					!entry.Disabled && !slices.Contains(p.bare, name) && r.neverTried(server) {
					p.bare = append(p.bare, name)
				}
			} else if r.picks(entry.Name) {
				r.place(p, &use{file: file, entry: entry, named: slices.Contains(r.Only, entry.Name), tracked: tracked})
			}
		}
	}
	if err := r.checkNames(known); err != nil {
		return nil, err
	}
	stored, err := secrets.List(r.Home, cfg)
	if err != nil {
		return nil, err
	}
	n := namer{run: r, cfg: cfg, stored: stored, servers: map[string]bool{}, secrets: map[string]bool{}}
	moves := p.moves
	p.moves = nil
	for _, m := range moves {
		err := n.name(ctx, m, j.Kept)
		if why, ok := errors.AsType[otherSecret](err); ok {
			for _, u := range m.uses {
				p.left = append(p.left, left{*u, why.Error()})
			}
			continue
		}
		if err != nil {
			return nil, err
		}
		r.planTrial(ctx, cfg, m)
		r.moved, p.moves = slices.AppendSeq(r.moved, maps.Values(m.secrets)), append(p.moves, m)
	}
	return p, nil
}

func (r *Run) neverTried(server *config.Server) bool {
	_, tried := Outcomes(r.Home)[server.Name]
	return !r.NoHarden && !tried && server.Harden && server.Sandbox == nil && !server.Remote() && !suggest.InContainer(server)
}

// place joins an entry to the move of an identical one, gives it its own, or leaves it.
func (r *Run) place(p *plan, u *use) {
	if err := r.consider(u); err != nil {
		p.left = append(p.left, left{*u, err.Error()})
		return
	}
	at := slices.IndexFunc(p.moves, func(m *move) bool { return !slices.ContainsFunc(m.uses, u.apart) })
	if at < 0 {
		at, p.moves = len(p.moves), append(p.moves, &move{translation: u.translation})
	}
	p.moves[at].uses = append(p.moves[at].uses, u)
}

// apart reports whether two entries may be different servers, which must not share pins or a login.
// Some that read alike are: two accounts side by side in one editor, or `node index.js` in two folders.
func (u *use) apart(other *use) bool {
	a, b := u.entry, other.entry
	if !u.same(other.translation) || u.file == other.file && a.Folder == b.Folder {
		return true
	}
	return !u.server.Remote() && (a.Cwd.Raw() != b.Cwd.Raw() || a.Folder != b.Folder &&
		a.Folder != "" && b.Folder != "")
}

func (r *Run) consider(u *use) (err error) {
	const byName = "; name it to wrap it anyway"
	switch {
	case u.entry.Unfit != "":
		return errors.New(u.entry.Unfit)
	case u.file.Project != "" && !r.Project:
		return errors.New("a project's file is shared with people who may lack mcpguard; --project rewrites it")
	case u.entry.Caution != "" && !u.named:
		return errors.New(u.entry.Caution + byName)
	}
	u.translation, err = translate(u.entry, comparing)
	if err != nil {
		return config.OfServer(err)
	}
	// One on loopback is tried, since that costs nobody anything, and left if it asks for a login.
	mayHaveLogin := u.entry.OAuth || u.server.OAuth.ClientID != "" || !u.hasCredential() && !u.onLoopback()
	if u.server.Remote() && mayHaveLogin && !u.named && !r.Login {
		return errors.New("the editor may hold its login, and mcpguard would need a new one; name it, or use --login")
	}
	return nil
}

// folders keeps a server to its projects, unless some editor has it everywhere.
func (m *move) folders() []string {
	var folders []string
	for _, u := range m.uses {
		if u.entry.Folder == "" {
			return nil
		}
		folders = append(folders, u.entry.Folder)
		if dir := u.folder(""); !settings.Within(dir, u.entry.Folder) {
			folders = append(folders, dir)
		}
	}
	slices.Sort(folders)
	return slices.Compact(folders)
}

// folder is where the editor starts the entry, as far as can be told.
func (u *use) folder(otherwise string) string {
	base := cmp.Or(u.entry.Folder, otherwise)
	cwd, known := u.entry.Cwd.Resolved()
	if known && filepath.IsAbs(cwd) {
		return cwd
	}
	if known {
		return filepath.Join(base, cwd)
	}
	return base
}

// namer finds each move a name that takes nothing from anyone.
type namer struct {
	run              *Run
	cfg              *config.Config
	stored           []secrets.Entry
	servers, secrets map[string]bool // given out in this run
}

// otherSecret is why an entry cannot go back to its server.
type otherSecret string

func (server otherSecret) Error() string {
	return fmt.Sprintf("mcpguard still has it as %[1]s, with another secret; give that this entry's value "+
		"(`mcpguard secret set`), or run `mcpguard remove %[1]s`", string(server))
}

// call translates the move's entries for a server of this name.
func (m *move) call(name string) (err error) {
	transport := ""
	for _, u := range m.uses {
		u.translation, err = translate(u.entry, name)
		if err != nil {
			return err
		}
		transport = cmp.Or(transport, u.server.Transport)
	}
	m.translation = m.uses[0].translation
	m.server.Transport, m.server.Folders = transport, m.folders()
	m.server.ByName = !slices.ContainsFunc(m.uses, func(u *use) bool { return !u.entry.Disabled })
	return nil
}

// former is the server that an undo left behind for one of the move's entries, if that is still as it was.
func (n *namer) former(m *move, all []kept) string {
	for _, k := range all {
		for _, u := range m.uses {
			if k.spot != spotOf(u.file, u.entry) || n.cfg.Servers[k.Server] == nil {
				continue
			}
			if t, _ := translate(u.entry, k.Server); t.digest() == k.Digest {
				return k.Server
			}
		}
	}
	return ""
}

func (n *namer) name(ctx context.Context, m *move, all []kept) error {
	// A server of a new name would lack the guards that the user has given this one.
	if name := n.former(m, all); name != "" && !n.servers[strings.ToLower(name)] {
		if err := m.call(name); err != nil {
			return err
		}
		m.exists, m.changed = true, true
		if fits, err := n.claim(ctx, m); err != nil || fits {
			return err
		}
		return otherSecret(name)
	}
	first := m.uses[0]
	base := slug(first.entry.Name, 40)
	if config.ValidName(base) != nil {
		base = strings.TrimSuffix("server-"+base, "-")
	}
	second := first.file.Editor
	if folders := m.folders(); len(folders) == 1 {
		second = filepath.Base(folders[0])
	}
	for try := 0; ; try++ {
		name := base
		if suffix := slug(strings.ToLower(second), 20); try == 1 && suffix != "" {
			name += "-" + suffix
		} else if try > 0 {
			name += fmt.Sprint("-", try)
		}
		if err := m.call(name); err != nil {
			return err
		}
		if fits, err := n.fits(ctx, m); err != nil || fits {
			return err
		}
	}
}

// fits reports whether the names of the server and its secrets are free, or hold just this already.
func (n *namer) fits(ctx context.Context, m *move) (bool, error) {
	if n.servers[strings.ToLower(m.server.Name)] {
		return false, nil
	}
	m.exists = false
	for name, other := range n.cfg.Servers {
		if strings.EqualFold(name, m.server.Name) {
			launch := unhardened(other.Launch)
			launch.Sandbox, launch.PassEnv, m.exists = nil, nil, true // those guard it, and make it no other server
			if name != m.server.Name || !alike(launch, m.server.Launch) || !covers(other.Folders, m.server.Folders) {
				return false, nil
			}
		}
	}
	return n.claim(ctx, m)
}

// claim takes the move's names, if those of its secrets are free or hold just these values.
func (n *namer) claim(ctx context.Context, m *move) (bool, error) {
	for name, value := range m.secrets {
		at := slices.IndexFunc(n.stored, func(e secrets.Entry) bool { return e.Name == name })
		switch {
		case m.changed && at >= 0 && n.stored[at].Source == secrets.SourceCommand:
			m.fetched = append(m.fetched, name)
		case n.secrets[name], at >= 0 && n.stored[at].Source == secrets.SourceCommand:
			return false, nil
		case at < 0:
		default:
			if free, err := n.mayHold(ctx, n.stored[at], value, m.exists); !free {
				return false, err
			}
		}
	}
	n.servers[strings.ToLower(m.server.Name)] = true
	for name := range m.secrets {
		n.secrets[name] = true
	}
	return true, nil
}

// mayHold reports whether a known secret can be given a value. It may be one that an earlier run was cut off storing.
func (n *namer) mayHold(ctx context.Context, secret secrets.Entry, value string, ours bool) (bool, error) {
	if secret.Source == secrets.SourceMissing {
		return ours, nil // or another server refers to it, and must not be handed this value
	}
	held, err := secrets.Reclaim(ctx, n.run.Home, n.cfg, secret.Name, nil)
	if errors.Is(err, keystore.ErrNotFound) {
		return secret.Unfinished && (ours || len(secret.UsedBy) == 0), nil
	}
	return err == nil && held == value, err
}

func covers(has, needs []string) bool {
	return len(has) == 0 || len(needs) > 0 && !slices.ContainsFunc(needs, func(folder string) bool {
		return !slices.Contains(has, folder)
	})
}

func (r *Run) homeIsElsewhere() bool {
	return string(r.Home) != filepath.Join(r.Place.Home, ".mcpguard")
}

// wrapped is what the editor's entry becomes. In a file that git tracks it names no path of this user's.
func (r *Run) wrapped(u *use) editors.Wrapped {
	w := editors.Wrapped{Command: "mcpguard", Args: []string{"connect", u.server.Name}, Env: map[string]string{}}
	if !u.tracked {
		w.Command = r.Program
		if r.homeIsElsewhere() {
			w.Args = append(w.Args, "--home", string(r.Home))
		}
	}
	if len(u.args) > 0 {
		w.Args = append(w.Args, "--")
	}
	for _, arg := range u.args {
		w.Args = append(w.Args, arg.Raw())
	}
	for name, value := range u.env {
		w.Env[name] = value.Raw()
	}
	for _, piece := range u.pass {
		w.PassVariables = append(w.PassVariables, piece.Variable)
	}
	return w
}
