package review

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"

	"github.com/mcpguard/mcpguard/internal/home"
	"github.com/mcpguard/mcpguard/internal/home/config"
	"github.com/mcpguard/mcpguard/internal/home/control"
	"github.com/mcpguard/mcpguard/internal/sys/textutil"
)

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
	}
	if names = sorted(names); len(names) == 0 {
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
		summary += fmt.Sprintf("  %s: %s, %s\n", names[i], textutil.Count(len(found.portable.Tools), "tool"), textutil.Count(len(found.portable.Prompts), "prompt"))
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
