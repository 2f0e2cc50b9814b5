package review

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/mcpguard/mcpguard/internal/home"
	"github.com/mcpguard/mcpguard/internal/home/config"
	"github.com/mcpguard/mcpguard/internal/home/control"
	"github.com/mcpguard/mcpguard/internal/policy/detect"
	"github.com/mcpguard/mcpguard/internal/policy/mask"
	"github.com/mcpguard/mcpguard/internal/policy/pins"
	"github.com/mcpguard/mcpguard/internal/sys/disk"
	"github.com/mcpguard/mcpguard/internal/sys/limits"
	"github.com/mcpguard/mcpguard/internal/sys/textutil"
)

// LockName is the file's name.
const LockName = "mcpguard.lock"

const version = 1

type file struct {
	Version int              `json:"version"`
	Servers map[string]entry `json:"servers"`
}

// entry is one server. It says nothing of how the server is started, which differs by machine.
type entry struct {
	Instructions json.RawMessage `json:"instructions,omitempty"`
	Prompts      definitions     `json:"prompts,omitempty"`
	Tools        definitions     `json:"tools"`
}

type definitions map[string]json.RawMessage

func (e entry) of(kind pins.Kind) definitions {
	switch {
	case kind == pins.Tool:
		return e.Tools
	case kind == pins.Prompt:
		return e.Prompts
	case e.Instructions != nil:
		return definitions{"": e.Instructions}
	}
	return nil
}

// read returns fs.ErrNotExist only if nothing is there: a cloned link must not steer a write elsewhere.
func read(path string) (f file, err error) {
	if _, err := os.Lstat(path); err != nil {
		return f, err
	}
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() || info.Size() > limits.LockFileBytes {
		return f, fmt.Errorf("%s is not a file of at most %d MiB; move it away and run `mcpguard lock`", path,
			limits.LockFileBytes>>20)
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return f, err
	}
	data = disk.Text(data)
	err = json.Unmarshal(data, &f)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		err = fmt.Errorf("line %d is not JSON", 1+bytes.Count(data[:max(syntax.Offset-1, 0)], []byte("\n")))
	} else if err != nil || f.Version != version || f.Servers == nil {
		err = errors.New("it is not a lock file")
	}
	for name := range f.Servers {
		if err == nil {
			err = config.ValidName(name)
		}
	}
	switch {
	case f.Version > version:
		return f, fmt.Errorf("%s has version %d; upgrade mcpguard", path, f.Version)
	case err != nil:
		return f, fmt.Errorf("%s cannot be read: %w; restore it, or delete it and run `mcpguard lock`", path, err)
	}
	return f, nil
}

func (f file) write(path string) error {
	data, err := textutil.Indented(f)
	if err != nil {
		return err
	}
	if len(data) > limits.LockFileBytes {
		return fmt.Errorf("%s would be over %d MiB; lock fewer servers", path, limits.LockFileBytes>>20)
	}
	_, missing := os.Lstat(path)
	if err := disk.Write(path, data); err != nil || missing == nil {
		return err
	}
	return os.Chmod(path, 0o644) //nolint:gosec // it is made to be shared
}

// normal is equal for a definition and for what reading it back from the file gives.
func normal(definition []byte) []byte {
	if definition == nil {
		return nil
	}
	return textutil.JSON(pins.Canonical(definition))
}

// Lock writes the named servers, or all that serve the origin's folder, to the file there.
// Any other server in the file keeps its entry, and so does one that fails.
func Lock(ctx context.Context, h home.Dir, here control.Origin, names []string, out io.Writer) error {
	path := filepath.Join(string(here.Cwd), LockName)
	f, err := read(path)
	if errors.Is(err, fs.ErrNotExist) {
		f = file{version, map[string]entry{}}
	} else if err != nil {
		return err
	}
	cfg, err := config.Load(h.Config())
	if err != nil {
		return err
	}
	if len(names) == 0 {
		names = slices.DeleteFunc(slices.Collect(maps.Keys(cfg.Servers)), func(name string) bool {
			return cfg.Servers[name].ByName || !cfg.Servers[name].Serves(string(here.Cwd))
		})
		for i, name := range names { // as teammates know it
			names[i] = cmp.Or(cfg.Servers[name].Declared.Name, name)
		}
	}
	names = sorted(names)
	if len(names) == 0 {
		return errors.New("there is no server to lock in this folder; add one with `mcpguard add`")
	}
	var failures []error
	var summary string
	for i, found := range survey(ctx, h, cfg, here, names) {
		if found.err != nil {
			failures = append(failures, fmt.Errorf("%s was not locked: %w", names[i], found.err))
			continue
		}
		f.Servers[names[i]] = found.portable
		summary += fmt.Sprintf("  %s: %s, %s\n", names[i], textutil.Count(len(found.portable.Tools), "tool"),
			textutil.Count(len(found.portable.Prompts), "prompt"))
	}
	if summary != "" {
		if err := f.write(path); err != nil {
			return err
		}
		fmt.Fprintf(out, "Wrote %s:\n%s", LockName, summary)
	}
	return errors.Join(failures...)
}

func sorted(names []string) []string { return slices.Compact(slices.Sorted(slices.Values(names))) }

// scrubber takes out of a definition what a server may repeat of this machine: its secrets and its folders.
type scrubber struct {
	secrets mask.Set
	folders []folder
}

type folder struct {
	pattern *regexp.Regexp
	name    string
}

// addCredentials masks what the server is given from outside the keystore.
func (s *scrubber) addCredentials(filled config.Filled) {
	add := func(text string, spans []detect.Span) {
		for _, span := range spans {
			s.secrets.Add(cmp.Or(span.Label, "credential"), text[span.Start:span.End])
		}
	}
	for _, variable := range filled.Env {
		name, value, _ := strings.Cut(variable, "=")
		add(value, detect.InVariable(name, value))
	}
	for i, spans := range detect.InArgs(filled.Args) {
		add(filled.Args[i], spans)
	}
	for name, value := range filled.Headers {
		add(value, detect.InHeader(name, value))
	}
	add(filled.URL, detect.InURL(filled.URL))
}

// addFolders goes from the longest path to the shortest, since a project usually lies in the home.
func (s *scrubber) addFolders(cwd string, args []string) {
	user, _ := os.UserHomeDir()
	var all [][2]string
	for i, arg := range args {
		all = append(all, [2]string{arg, fmt.Sprintf("${arg:%d}", i+1)})
	}
	all = append(all, [2]string{cwd, "${cwd}"}, [2]string{user, "${home}"})
	for _, named := range all {
		if resolved, err := filepath.EvalSymlinks(named[0]); err == nil && resolved != named[0] {
			all = append(all, [2]string{resolved, named[1]})
		}
	}
	slices.SortStableFunc(all, func(a, b [2]string) int { return len(b[0]) - len(a[0]) })
	for _, named := range all {
		if path := filepath.Clean(named[0]); filepath.IsAbs(path) && filepath.Dir(path) != path {
			quoted, _ := json.Marshal(path)
			quoted = pins.Canonical(quoted)
			// Whole components only: /app is not in /apple, nor in example.com/app.
			pattern := `(\\[nrt]|[^\w.}-])` + regexp.QuoteMeta(string(quoted[1:len(quoted)-1])) + `([^\w.-]|\.\W)`
			s.folders = append(s.folders, folder{regexp.MustCompile(pattern), named[1]})
		}
	}
}

func (s *scrubber) withoutSecrets(definition []byte) []byte {
	text := s.secrets.JSON(pins.Canonical(definition))
	var out []byte
	start := 0
	for _, match := range detect.Formats(text) {
		out, start = append(append(out, text[start:match.Start]...), mask.Placeholder(match.Name)...), match.End
	}
	return append(out, text[start:]...)
}

func (s *scrubber) withoutFolders(definition []byte) []byte {
	for _, f := range s.folders {
		for range 2 { // a match uses up the character that the next may begin with
			definition = f.pattern.ReplaceAll(definition, []byte("${1}$"+f.name+"${2}"))
		}
	}
	return pins.Canonical(definition)
}
