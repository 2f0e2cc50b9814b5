package report

import (
	"bytes"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/mcpguard/mcpguard/cmd/mcpguard/internal/editors"
	"github.com/mcpguard/mcpguard/internal/home"
	"github.com/mcpguard/mcpguard/internal/home/config"
	"github.com/mcpguard/mcpguard/internal/policy/known"
	"github.com/mcpguard/mcpguard/internal/sys/limits"
	"github.com/mcpguard/mcpguard/internal/sys/textutil"
	"github.com/mcpguard/mcpguard/internal/team"
)

// Project is an administrator's or a project's file that is in force here, or for some session.
type Project struct {
	Path     string           `json:"path"`
	Admin    bool             `json:"admin"`
	Problem  string           `json:"problem,omitempty"`
	Waiting  []string         `json:"waiting"`  // its servers that the user has not approved
	Weakened []string         `json:"weakened"` // keys that it has given up, and that stay in force until approved
	Ignored  []config.Ignored `json:"ignored"`
}

func (r *Status) addProjects(h home.Dir, cfg *config.Config) {
	here, _ := os.Getwd()
	folders := map[string]bool{here: true}
	for _, s := range r.Sessions {
		folders[s.Folder] = true
	}
	read := make(chan *Status, 1)
	go func() { read <- projects(h, cfg, slices.Sorted(maps.Keys(folders))) }() // a project's mount may hang
	r.Projects = []Project{}
	select {
	case found := <-read:
		r.Needs, r.Projects = append(r.Needs, found.Needs...), append(r.Projects, found.Projects...)
	case <-time.After(limits.DiskWait):
		r.Needs = append(r.Needs, Need{Text: "a project's rules cannot be read in time; check the disk that it is on"})
	}
}

func projects(h home.Dir, cfg *config.Config, folders []string) *Status {
	r := new(Status)
	need := func(n Need) {
		if !slices.Contains(r.Needs, n) {
			r.Needs = append(r.Needs, n)
		}
	}
	for _, folder := range folders {
		view := team.Here(h, folder)
		for _, f := range view {
			if !slices.ContainsFunc(r.Projects, func(p Project) bool { return p.Path == f.Path }) {
				r.addProject(cfg, f)
			}
		}
		for _, name := range slices.Sorted(maps.Keys(cfg.Servers)) {
			server, barred := view.Apply(cfg.Servers[name])
			if barred != nil && !slices.ContainsFunc(view, func(f *team.File) bool { return f.Closed }) {
				need(Need{Server: name, Text: "is not served: " + barred.Error()})
			}
			for range server.Scopes {
				if !known.Binds(known.Identify(server)) {
					need(Need{Server: name, Text: "has a scope, which binds only GitHub's, GitLab's and Slack's servers, " +
						"so every call asks; write rules in its place"})
				}
			}
		}
	}
	return r
}

func (r *Status) addProject(cfg *config.Config, f *team.File) {
	p := Project{
		Path: f.Path, Admin: f.Admin, Waiting: append([]string{}, f.Waiting(cfg)...),
		Weakened: append([]string{}, f.Weakened()...), Ignored: append([]config.Ignored{}, f.Ignored(cfg)...),
	}
	approve := "mcpguard approve " + textutil.ShellWord(f.Path)
	if f.Problem != nil {
		p.Problem = f.Problem.Error()
		r.Needs = append(r.Needs, Need{Text: p.Problem + ". Until it is fixed, " +
			map[bool]string{true: "no call is passed on", false: "its last good rules stay in force"}[f.Closed]})
	}
	if len(p.Waiting) > 0 {
		r.Needs = append(r.Needs, Need{Project: true, Fix: approve,
			Text: fmt.Sprintf("%s declares what you have not approved: %s", f.Path, strings.Join(p.Waiting, ", "))})
	}
	if len(p.Weakened) > 0 && !asCommitted(f) { // or each change of branch would nag
		r.Needs = append(r.Needs, Need{Project: true, Fix: approve, Text: fmt.Sprintf(
			"%s was weakened, which counts only once you approve: %s", f.Path, strings.Join(p.Weakened, ", "))})
	}
	r.Projects = append(r.Projects, p)
}

func asCommitted(f *team.File) bool {
	place, err := editors.Here()
	if err != nil {
		return false
	}
	committed, known := place.Committed(f.Path)
	plain := func(text []byte) []byte { return bytes.ReplaceAll(text, []byte("\r"), nil) }
	return known && bytes.Equal(plain(committed), plain(f.Text()))
}

func (r *Status) printProjects(s screen) {
	for _, p := range r.Projects[:min(len(r.Projects), rowsShown)] {
		s.field("Policy", p.Path)
		if len(p.Weakened) > 0 {
			s.field("", "  kept from an earlier version: "+strings.Join(p.Weakened, ", "))
		}
		for _, key := range p.Ignored[:min(len(p.Ignored), rowsShown)] {
			s.field("", fmt.Sprintf("  line %d: %s is ignored: %s", key.Line, key.Key, key.Why))
		}
		s.more(len(p.Ignored) - rowsShown)
	}
	s.more(len(r.Projects) - rowsShown)
}
