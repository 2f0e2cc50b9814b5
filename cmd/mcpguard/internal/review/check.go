package review

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/mcpguard/mcpguard/cmd/mcpguard/internal/connect"
	"github.com/mcpguard/mcpguard/cmd/mcpguard/internal/editors"
	"github.com/mcpguard/mcpguard/internal/home"
	"github.com/mcpguard/mcpguard/internal/home/config"
	"github.com/mcpguard/mcpguard/internal/home/control"
	"github.com/mcpguard/mcpguard/internal/policy/pins"
	"github.com/mcpguard/mcpguard/internal/sys/desktop"
	"github.com/mcpguard/mcpguard/internal/sys/limits"
	"github.com/mcpguard/mcpguard/internal/sys/textutil"
	"github.com/mcpguard/mcpguard/internal/team"
	"github.com/mcpguard/mcpguard/internal/vault/secrets"
	"github.com/mcpguard/mcpguard/mcp"
)

// CheckReport is what `check --json` prints.
type CheckReport struct {
	OK      bool            `json:"ok"`
	Servers []CheckedServer `json:"servers"`
	Files   []CheckedFile   `json:"files"`
}

// CheckedServer is one server set against its entry.
type CheckedServer struct {
	Name    string       `json:"name"`
	Problem string       `json:"problem,omitempty"` // why it could not be checked
	Skipped bool         `json:"skipped,omitempty"` // the project declares it, and this home has not approved it
	Drift   []Difference `json:"drift"`
}

// CheckedFile is a project's file, with what should keep it from being committed.
type CheckedFile struct {
	Path   string   `json:"path"`
	Faults []string `json:"faults"`
}

// Difference is one definition that is not as locked.
type Difference struct {
	Kind     pins.Kind `json:"kind"`
	Name     string    `json:"name"`
	Class    Class     `json:"class"`
	Breaking []string  `json:"breaking"`
	Diff     []Field   `json:"diff"`
	Hints    []Hint    `json:"hints"`
}

// Class is how much a drift matters to a caller.
type Class string

// The classes.
const (
	ClassBreaking Class = "breaking" // removed, or a call that fitted may not fit now
	ClassAdded    Class = "added"
	Wording       Class = "wording" // only descriptions, titles or instructions
	Other         Class = "other"   // such as an optional input, an output schema or an annotation
)

// Check reads the project's files. Then it starts the named servers, or all in the lock file in the origin's folder,
// and compares them with that.
func Check(ctx context.Context, h home.Dir, here control.Origin, names []string) (CheckReport, error) {
	report, view := CheckReport{OK: true, Servers: []CheckedServer{}, Files: []CheckedFile{}}, team.Here(h, string(here.Cwd))
	for _, file := range view {
		if !file.Admin && file.Digest != "" {
			faults := append(append([]string{}, team.Faults(file.Path)...), undeclared(view, file)...)
			report.Files, report.OK = append(report.Files, CheckedFile{file.Path, faults}), report.OK && len(faults) == 0
		}
	}
	f, err := read(filepath.Join(string(here.Cwd), LockName))
	if errors.Is(err, fs.ErrNotExist) || err == nil && len(f.Servers) == 0 {
		if len(report.Files) > 0 && len(names) == 0 {
			return report, nil
		}
		return CheckReport{}, fmt.Errorf("this folder has no %s with a server in it; write one with `mcpguard lock`",
			LockName)
	} else if err != nil {
		return CheckReport{}, err
	}
	if len(names) == 0 {
		names = slices.Collect(maps.Keys(f.Servers))
	}
	names = sorted(names)
	for _, name := range names {
		if _, locked := f.Servers[name]; !locked {
			return CheckReport{}, fmt.Errorf("%s has no server named %q; add it with `mcpguard lock`", LockName, name)
		}
	}
	cfg, err := config.Load(h.Config())
	if err != nil {
		return CheckReport{}, err
	}
	names = slices.DeleteFunc(names, func(name string) bool {
		file := view.Declaring(name)
		waits := file != nil && slices.Contains(file.Waiting(cfg), name)
		if waits {
			report.Servers = append(report.Servers, CheckedServer{Name: name, Skipped: true, Drift: []Difference{}})
		}
		return waits
	})
	for i, found := range survey(ctx, h, cfg, here, names) {
		s := CheckedServer{Name: names[i], Drift: []Difference{}}
		if found.err != nil {
			s.Problem = found.err.Error()
		} else {
			s.Drift = f.compare(s.Name, found)
		}
		report.OK = report.OK && found.err == nil && len(s.Drift) == 0
		report.Servers = append(report.Servers, s)
	}
	return report, nil
}

// undeclared finds the committed entries that would leave a teammate with no server.
func undeclared(view team.View, file *team.File) (faults []string) {
	place, err := editors.Here()
	if err != nil || file.Now == nil {
		return nil
	}
	for _, editor := range editors.Find(place) {
		if folder, _ := filepath.EvalSymlinks(editor.Project); editor.Project == "" || folder != file.Folder() {
			continue
		}
		for _, entry := range editor.Entries {
			if name, ours := entry.Connects(); ours && name != "" && view.Declaring(name) == nil && editor.Tracked() {
				faults = append(faults, fmt.Sprintf("%s runs the server %q, which %s does not declare; run `mcpguard "+
					"setup --project`", editor.Path, name, team.FileName))
			}
		}
	}
	return faults
}

func (f file) compare(server string, found finding) []Difference {
	all, owners := []Difference{}, map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(f.Servers)) {
		for tool := range f.Servers[name].Tools {
			if f.Servers[server].Tools[tool] == nil {
				owners[tool] = name
			}
		}
	}
	for _, kind := range []pins.Kind{pins.Instructions, pins.Tool, pins.Prompt} {
		locked, live, literal := f.Servers[server].of(kind), found.portable.of(kind), found.literal.of(kind)
		for _, name := range sorted(slices.AppendSeq(slices.Collect(maps.Keys(locked)), maps.Keys(live))) {
			before, after := normal(locked[name]), normal(live[name])
			// A server's fixed example of /app is no drift on a machine that happens to work in /app.
			if bytes.Equal(before, after) || before != nil && bytes.Equal(before, normal(literal[name])) {
				continue
			}
			d := Difference{kind, name, Other, []string{}, Diff(before, after), Hints(before, after, owners)}
			if after != nil {
				d.Breaking = append(d.Breaking, pins.Breaking(kind, before, after)...)
			} else if kind != pins.Instructions {
				d.Breaking = append(d.Breaking, "it was removed")
			}
			switch {
			case len(d.Breaking) > 0:
				d.Class = ClassBreaking
			case before == nil:
				d.Class = ClassAdded
			case kind == pins.Instructions || !slices.ContainsFunc(d.Diff, beyondWording):
				d.Class = Wording
			}
			all = append(all, d)
		}
	}
	return all
}

func beyondWording(field Field) bool {
	key := field.Path[strings.LastIndex(field.Path, ".")+1:]
	return key != "description" && key != "title"
}

var classWords = map[Class]string{
	ClassBreaking: "breaking change", ClassAdded: "added", Wording: "wording only",
	Other: "changed, and takes the same calls",
}

// Print writes the report for a person.
func (r CheckReport) Print(w io.Writer, style desktop.Style) {
	for _, f := range r.Files {
		if len(f.Faults) == 0 {
			fmt.Fprintf(w, "%s: %s\n", textutil.Escape(f.Path), style.Good("good"))
		}
		for _, fault := range f.Faults {
			fmt.Fprintln(w, style.Bad(textutil.Escape(fault)))
		}
	}
	drifted := false
	for _, s := range r.Servers {
		switch {
		case s.Skipped:
			fmt.Fprintf(w, "%s: not started; to compare its tools too, run `mcpguard setup` first\n", s.Name)
		case s.Problem != "":
			fmt.Fprintf(w, "%s: %s %s\n", s.Name, style.Bad("cannot be checked:"), textutil.Escape(s.Problem))
		case len(s.Drift) == 0:
			fmt.Fprintf(w, "%s: %s\n", s.Name, style.Good("as locked"))
		default:
			drifted = true
			fmt.Fprintf(w, "%s: %s\n", s.Name, style.Bad(textutil.Count(len(s.Drift), "difference")))
		}
		for _, d := range s.Drift {
			fmt.Fprintf(w, "  %s: %s\n", style.Bold(Title(d.Kind, d.Name)), classWords[d.Class])
			PrintDetail(w, style, d.Breaking, d.Diff, d.Hints)
		}
	}
	if drifted {
		fmt.Fprintf(w, "\nTo accept a server as it is now: %s\n", style.Bold("mcpguard lock SERVER"))
	}
}

// finding is what one server offers now.
type finding struct {
	portable entry // as it goes in the file
	literal  entry // with this machine's folders left in
	err      error
}

// survey starts the servers, a few at a time.
func survey(ctx context.Context, h home.Dir, cfg *config.Config, here control.Origin, names []string) []finding {
	const atOnce = 4
	var group sync.WaitGroup
	findings, turns := make([]finding, len(names)), make(chan struct{}, atOnce)
	for i, name := range names {
		turns <- struct{}{}
		group.Go(func() {
			defer func() { <-turns }()
			origin := here
			origin.Server = cfg.Local(name, string(here.Cwd))
			findings[i].err = findings[i].inspect(ctx, h, cfg, origin)
		})
	}
	group.Wait()
	return findings
}

func (f *finding) inspect(ctx context.Context, h home.Dir, cfg *config.Config, origin control.Origin) error {
	server := cfg.Servers[origin.Server]
	switch {
	case server == nil:
		return errors.New("it is not in the config; add it with `mcpguard add`")
	case server.ArgSlots() > len(origin.Args):
		return fmt.Errorf("it takes %d argument(s); give them after --", server.ArgSlots())
	}
	origin.Args = origin.Args[:server.ArgSlots()]
	offer, err := connect.Inspect(ctx, h, origin)
	if errors.Is(err, connect.ErrLogin) {
		return fmt.Errorf("%w; run `mcpguard login %s`", err, server.Name)
	} else if err != nil {
		return err
	}
	var scrub scrubber
	slots := config.Slots{Cwd: string(origin.Cwd), Env: origin.Env.Strings(), Args: origin.Args.Strings()}
	slots.Secret = func(name string) (string, error) {
		value, err := secrets.Read(ctx, h, cfg, name, slots.Env)
		if err == nil {
			scrub.secrets.Add(name, value)
		}
		return value, err
	}
	filled, err := server.Fill(slots)
	if err != nil {
		return err
	}
	scrub.addCredentials(filled)
	scrub.addFolders(slots.Cwd, slots.Args)
	f.literal, err = newEntry(offer, scrub.withoutSecrets)
	if err != nil {
		return err
	}
	f.portable, err = newEntry(offer, func(definition []byte) []byte {
		return scrub.withoutFolders(scrub.withoutSecrets(definition))
	})
	return err
}

func newEntry(offer connect.Offer, scrub func([]byte) []byte) (e entry, err error) {
	if offer.Instructions.Present() {
		e.Instructions = scrub(offer.Instructions.Raw)
	}
	if tooDeep(e.Instructions) {
		return e, errors.New("its instructions are not text")
	}
	e.Tools, err = byName(pins.Tool, offer.Tools, scrub)
	if err == nil {
		e.Prompts, err = byName(pins.Prompt, offer.Prompts, scrub)
	}
	return e, err
}

func byName(kind pins.Kind, items []mcp.Value, scrub func([]byte) []byte) (definitions, error) {
	all := definitions{}
	for _, item := range items {
		text := scrub(item.Raw)
		name, named := mcp.Value{Raw: text}.Object().Get("name").Text()
		switch {
		case !named:
			return nil, fmt.Errorf("it lists a %s with no name", kind)
		case all[name] != nil && !bytes.Equal(all[name], text):
			return nil, fmt.Errorf("it lists the %s twice, in different words", Title(kind, name))
		case tooDeep(text):
			return nil, fmt.Errorf("its %s is nested over %d deep", Title(kind, name), limits.LockNesting)
		}
		all[name] = text
	}
	return all, nil
}

func tooDeep(definition []byte) bool {
	decoder := jsontext.NewDecoder(bytes.NewBuffer(definition), jsontext.AllowInvalidUTF8(true),
		jsontext.AllowDuplicateNames(true))
	for decoder.StackDepth() <= limits.LockNesting {
		if _, err := decoder.ReadToken(); err != nil {
			return false
		}
	}
	return true
}
