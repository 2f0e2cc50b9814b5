package setup

import (
	"maps"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/mcpguard/mcpguard/cmd/mcpguard/internal/editors"
	"github.com/mcpguard/mcpguard/internal/confine/suggest"
	"github.com/mcpguard/mcpguard/internal/home/config"
	"github.com/mcpguard/mcpguard/internal/policy/detect"
	"github.com/mcpguard/mcpguard/internal/sys/desktop"
	"github.com/mcpguard/mcpguard/internal/sys/textutil"
	"github.com/mcpguard/mcpguard/internal/team"
)

const hidden = "••••••"

// preview shows the plan. It is drawn from our definitions and not from the editors' text, so it has no
// secret that was found, and shows each value that was not taken for one.
func (r *Run) preview(p *plan) {
	for _, m := range p.moves {
		r.say(desktop.Style.Bold, "%s", m.server.Name)
		for _, u := range m.uses {
			r.say(nil, "  %s", r.where(u))
		}
		for _, line := range describe(m.server) {
			r.say(desktop.Style.Bad, "  - %s", secretReference().ReplaceAllString(line, hidden))
		}
		var shown []string
		for _, u := range m.uses {
			w := r.wrapped(u)
			lines := append([]string{words(append([]string{w.Command}, w.Args...))}, assignments("env", "=", w.Env)...)
			for _, line := range lines {
				for _, p := range u.secretDefaults() {
					line = strings.ReplaceAll(line, p.Text, "${"+p.Variable+":-"+hidden+"}")
				}
				if !slices.Contains(shown, line) {
					r.say(desktop.Style.Good, "  + %s", line)
					shown = append(shown, line)
				}
			}
		}
		if m.trial != nil {
			r.previewTrial(m.trial)
		} else if !r.NoHarden && suggest.InContainer(m.server) {
			r.say(desktop.Style.Warn, "  ! It is not hardened: %s.", containerized)
		}
		r.consequences(m)
		r.say(nil, "")
	}
	if len(p.left) > 0 {
		r.say(desktop.Style.Bold, "Left as they are")
		for _, l := range p.left {
			r.say(nil, "  %s", r.where(&l.use))
			r.say(desktop.Style.Dim, "    %s", l.why)
			r.incomplete = r.incomplete || l.named
		}
		r.say(nil, "")
	}
	for _, file := range p.files {
		if file.Err != nil {
			r.fail("Not touched: %v", file.Err)
		}
	}
	switch {
	case len(p.moves) > 0, slices.ContainsFunc(p.project, func(f *team.File) bool { return len(f.Waiting(p.cfg)) > 0 }):
	case p.guarded > 0:
		r.say(nil, "Nothing to move. Behind mcpguard already: %s.", textutil.Count(p.guarded, "server"))
	case len(p.left) > 0 || len(r.Skip) > 0 || r.incomplete:
		r.say(nil, "Nothing to move.")
	default:
		r.say(nil, "No editor's config has a server to move. To add one by hand: mcpguard add NAME -- COMMAND")
	}
}

func (r *Run) where(u *use) string {
	text := strconv.Quote(u.entry.Name) + " in " + u.file.Editor + ", " + r.short(u.file.Path) + ":" +
		strconv.Itoa(u.entry.Line)
	if u.entry.Folder != "" && u.file.Project == "" {
		text += ", for " + r.short(u.entry.Folder)
	}
	return text
}

func (r *Run) consequences(m *move) {
	if len(m.secrets) > 0 {
		r.say(nil, "  to the keystore: %s", strings.Join(slices.Sorted(maps.Keys(m.secrets)), ", "))
	}
	if plain := plainNames(m.server); len(plain) > 0 {
		r.say(nil, "  stays in plain text, in %s: %s", r.short(r.Home.Config()), strings.Join(plain, ", "))
	}
	if m.changed {
		r.say(nil, "  goes back to the server that mcpguard has, as you have changed it")
	} else if len(m.server.Folders) > 0 {
		r.say(nil, "  only for editors in: %s", strings.Join(m.server.Folders, ", "))
	}
	warn := func(format string, args ...any) { r.say(desktop.Style.Warn, "  ! "+format, args...) }
	if m.server.InsecureHTTP {
		warn("It is reached by plain http, as it was, so it gets insecure_http = true.")
	}
	for _, u := range m.uses {
		if u.entry.Caution != "" {
			warn("%s", u.entry.Caution)
		}
		if u.entry.EnvFile != "" {
			warn("Secrets in %s stay there: the editor reads that file.", r.short(u.entry.EnvFile))
		}
		for _, p := range u.secretDefaults() {
			warn("The default of %s is a secret, and stays in %s in plain text. Take the default out, or write it in "+
				"place of the placeholder.",
				p.Variable, r.short(u.file.Path))
		}
		if lost := u.entry.Client.Others; len(lost) > 0 {
			warn("These OAuth settings have no match in mcpguard: %s.", strings.Join(lost, ", "))
		}
		if m.server.OAuth.ClientID != "" && m.server.OAuth.ClientSecret == "" && u.entry.Client.SecretApart {
			warn("If %s holds a secret for this OAuth client, give it to mcpguard too, as oauth.client_secret.",
				u.file.Editor)
		}
		if u.file.Project != "" && !m.server.Remote() {
			warn("The check runs this command, even if you never approved it in the editor. Skip it unless you trust "+
				"whoever wrote %s.", r.short(u.file.Path))
		}
		if u.file.Project != "" {
			r.say(desktop.Style.Good, "  + declared in %s, without its secrets", r.short(filepath.Join(u.file.Project, team.FileName)))
		}
		if u.tracked {
			warn("git tracks %s. Teammates will need mcpguard on their PATH, and to run `mcpguard setup`.", r.short(u.file.Path))
		}
		if _, err := exec.LookPath("mcpguard"); u.tracked && err != nil {
			warn("mcpguard is not on your own PATH. Put it there, or the entry will not start.")
		}
		if u.tracked && r.homeIsElsewhere() {
			warn("The entry cannot name your mcpguard home. Start the editor with MCPGUARD_HOME=%s.", r.Home)
		}
		if u.tracked && len(m.secrets) > 0 {
			warn("A secret that was committed stays in git's history: replace it at its issuer.")
		}
	}
}

// secretDefaults are the placeholders that hold a secret themselves, as in ${TOKEN:-secret}.
func (t *translation) secretDefaults() (found []editors.Piece) {
	look := func(key string, value editors.Value) {
		for _, p := range value {
			if len(detect.InVariable(key, p.Default))+len(detect.InVariable(p.Variable, p.Default)) > 0 {
				found = append(found, p)
			}
		}
	}
	for _, arg := range t.args {
		look("", arg)
	}
	for _, key := range slices.Sorted(maps.Keys(t.env)) {
		look(key, t.env[key])
	}
	return found
}

var secretReference = textutil.LazyRegexp(`\$\{secret:[^}]*\}`)

func describe(s *config.Server) []string {
	if s.Remote() {
		settings := map[string]string{
			"client_id": s.OAuth.ClientID, "client_secret": s.OAuth.ClientSecret, "redirect": s.OAuth.Redirect,
			"issuer": s.OAuth.Issuer, "scopes": strings.Join(s.OAuth.Scopes, " "),
		}
		maps.DeleteFunc(settings, func(_, value string) bool { return value == "" })
		return slices.Concat(
			[]string{s.URL}, assignments("header", ": ", s.Headers), assignments("oauth", "=", settings))
	}
	return append([]string{words(append([]string{s.Command}, s.Args...))}, assignments("env", "=", s.Env)...)
}

// plainNames lists the parts of a definition whose values were not taken for secrets.
func plainNames(s *config.Server) []string {
	names := []string{"the command line"}
	values := s.Env
	if s.Remote() {
		names, values = []string{"the URL"}, s.Headers
	}
	for _, name := range slices.Sorted(maps.Keys(values)) {
		if !config.HasReference(values[name]) {
			names = append(names, name)
		}
	}
	return names
}

func assignments(kind, separator string, values map[string]string) (lines []string) {
	for _, name := range slices.Sorted(maps.Keys(values)) {
		lines = append(lines, kind+" "+name+separator+values[name])
	}
	return lines
}

func words(list []string) string {
	for i, word := range list {
		if word == "" || strings.ContainsAny(word, " \t") {
			list[i] = "'" + word + "'"
		}
	}
	return strings.Join(list, " ")
}
