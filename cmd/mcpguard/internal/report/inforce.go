package report

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/mcpguard/mcpguard/internal/home"
	"github.com/mcpguard/mcpguard/internal/home/config"
	"github.com/mcpguard/mcpguard/internal/home/settings"
	"github.com/mcpguard/mcpguard/internal/policy/rules"
	"github.com/mcpguard/mcpguard/internal/sys/desktop"
	"github.com/mcpguard/mcpguard/internal/sys/textutil"
	"github.com/mcpguard/mcpguard/internal/team"
)

// InForce is `rules show --json`.
type InForce struct {
	Folder   string    `json:"folder"`
	Servers  []Guarded `json:"servers"`
	Projects []Project `json:"projects"`
}

// Guarded is all that a server is under, beyond mcpguard's defaults.
type Guarded struct {
	Name   string `json:"name"`
	Barred string `json:"barred,omitempty"` // why it is not served
	Keys   []Key  `json:"keys"`
}

// Key is a guard key, or one of the rules.
type Key struct {
	Key   string `json:"key"`
	Value string `json:"value"`
	File  string `json:"file"`
}

// GatherInForce lists what holds in a folder, for one server or for all that it has.
func GatherInForce(h home.Dir, folder, only string) (*InForce, error) {
	cfg, err := config.InForce(h)
	if err != nil && len(cfg.Servers) == 0 {
		return nil, err
	}
	names := append(slices.Sorted(maps.Keys(cfg.Servers)), cfg.Builtin.Name)
	if only != "" {
		names = []string{cfg.Local(only, folder)}
		if _, err := cfg.Server(names[0]); err != nil {
			return nil, err
		}
	}
	view := team.Here(h, folder)
	r := &InForce{folder, []Guarded{}, append([]Project{}, projects(h, cfg, []string{folder}).Projects...)}
	for _, name := range names {
		own, base := cfg.Named(name), config.Default().Defaults
		if own.Builtin {
			base = config.Default().Builtin.Guards
		} else if only == "" && !own.Serves(folder) {
			continue
		}
		server, barred := view.Apply(own)
		g := Guarded{Name: name, Keys: keysOf(own.Guards, base, h.Config())}
		if barred != nil {
			g.Barred = barred.Error()
		}
		for _, layer := range server.Layers {
			g.Keys = append(g.Keys, keysOf(layer.Guards, settings.Neutral(), layer.File)...)
		}
		// Of a key that has one value, only the strictest counts. A list adds to the others, and each rate holds.
		counts := maps.Collect(config.Differences(server.Guards, settings.Guards{}))
		g.Keys = slices.DeleteFunc(g.Keys, func(k Key) bool {
			value, set := counts[k.Key]
			return set && value != k.Value && k.Value[0] != '[' && k.Key != "rate"
		})
		r.Servers = append(r.Servers, g)
	}
	return r, nil
}

func keysOf(g, base settings.Guards, file string) []Key {
	keys := []Key{}
	for key, value := range config.Differences(g, base) {
		keys = append(keys, Key{key, value, file})
	}
	for _, rule := range g.Rules {
		keys = append(keys, Key{"rules", fmt.Sprintf("%s of %s must %s, else %s", rule.Arg, rule.Tool, rules.Demand(rule),
			cmp.Or(rule.Else, "deny")), file})
	}
	return keys
}

// Print writes it for a terminal.
func (r *InForce) Print(w io.Writer, style desktop.Style) {
	for _, g := range r.Servers {
		fmt.Fprintln(w, style.Bold(textutil.Escape(g.Name)))
		if g.Barred != "" {
			fmt.Fprintln(w, " ", style.Bad("not served:"), textutil.Escape(g.Barred))
		} else if len(g.Keys) == 0 {
			fmt.Fprintln(w, " ", style.Dim("mcpguard's defaults"))
		}
		for i, key := range g.Keys {
			if i == 0 || key.File != g.Keys[i-1].File {
				fmt.Fprintln(w, " ", style.Dim(textutil.Escape(key.File)))
			}
			fmt.Fprintf(w, "    %-9s %s\n", key.Key, textutil.Escape(key.Value))
		}
	}
	if len(r.Projects) > 0 {
		fmt.Fprintln(w)
	}
	for _, p := range r.Projects {
		s := screen{w, style}
		(&Status{Projects: []Project{p}}).printProjects(s)
		if p.Problem != "" {
			s.field("", "  "+p.Problem)
		}
	}
}
