package report

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/mcpguard/mcpguard/internal/home/config"
	"github.com/mcpguard/mcpguard/internal/home/settings"
	"github.com/mcpguard/mcpguard/internal/policy/rules"
	"github.com/mcpguard/mcpguard/internal/sys/limits"
	"github.com/mcpguard/mcpguard/internal/sys/textutil"
	"github.com/mcpguard/mcpguard/mcp"
)

// habit is what one argument has been. Each set is a way to describe all of its values, until one does not fit.
type habit struct {
	calls                  int
	folders, exact, family choices
	notSQL                 bool
}

type choices struct {
	seen   map[string]bool
	broken bool
}

// add takes what stands for a value, which is empty if nothing can.
func (c *choices) add(choice string) {
	// The text is a model's, and will stand in the config.
	c.broken = c.broken || choice == "" || len(choice) > limits.AuditNameBytes || textutil.Escape(choice) != choice ||
		len(c.seen) > limits.DraftValues
	if c.broken {
		c.seen = nil
	} else if c.seen == nil {
		c.seen = map[string]bool{choice: true}
	} else {
		c.seen[choice] = true
	}
}

// settled reports whether a list is short, and has been gone through often enough to be all that there is.
func (h *habit) settled(list []string) bool {
	return len(list) > 0 && len(list) <= limits.DraftChoices && h.calls >= len(list)*limits.DraftCallsAChoice
}

func (h *habit) see(arg string, value mcp.Value, w rules.World) {
	text, isText := value.Text()
	// Of numbers only an id is a choice: a page or a limit is not worth a question.
	if !isText && (value.Raw[0] == 't' || value.Raw[0] == 'f' || value.Raw[0] != '{' && namesID().MatchString(arg)) {
		text = string(value.Raw)
	}
	if !h.folders.broken {
		h.folders.add(folderFor(text, w))
	}
	if config.IsGlob(text) || strings.Count(text, " ") > 1 { // prose
		h.exact.add("")
	} else {
		h.exact.add(text)
	}
	if parts := familyOf().FindStringSubmatch(text); parts != nil {
		h.family.add(parts[1] + "*" + parts[2])
	} else {
		h.family.add("")
	}
	h.notSQL = h.notSQL || !strings.Contains(text, " ") || !admits(settings.Rule{SQL: "read-only"}, value, w)
}

var (
	namesID  = textutil.LazyRegexp(`(^|[._-])id$|[a-z]I[dD]$`)
	familyOf = textutil.LazyRegexp(`^(?:(https?://[\w.:-]+/).*|[\w.+-]+(@[\w.-]+))$`) // a site, or a mail domain
)

func admits(rule settings.Rule, value mcp.Value, w rules.World) bool {
	rule.Tool, rule.Arg = "*", "v"
	arguments := mcp.Value{Raw: slices.Concat([]byte(`{"v":`), value.Raw, []byte("}"))}
	return !rules.Judge([]settings.Rule{rule}, "", arguments, mcp.Value{}, w).Failed
}

// folderFor is the least that `under` needs for a path: the project, or else the folder that it is in.
func folderFor(path string, w rules.World) string {
	if rest, inHome := strings.CutPrefix(path, "~/"); inHome && w.Home != "" {
		path = w.Home + "/" + rest
	}
	if !filepath.IsAbs(path) || strings.Contains(path, "*") || strings.Contains(path, "${") {
		return ""
	}
	path, err := w.Resolve(path)
	if err != nil {
		return ""
	}
	home, _ := w.Resolve(w.Home)
	tooWide := func(folder string) bool { return filepath.Dir(folder) == folder || settings.Within(home, folder) }
	if cwd, err := w.Resolve(w.Cwd); err == nil && !tooWide(cwd) && settings.Within(path, cwd) {
		return "${cwd}"
	}
	if info, err := os.Stat(path); (err != nil || !info.IsDir()) && !tooWide(filepath.Dir(path)) {
		path = filepath.Dir(path)
	}
	switch {
	case tooWide(path):
		return ""
	case home != "" && settings.Within(path, home):
		return "~" + filepath.ToSlash(strings.TrimPrefix(path, home))
	}
	return path
}

// rule is the tightest that all the values fit, if they have settled on anything.
func (h *habit) rule(tool, arg string) (_ settings.Rule, ok bool) {
	rule := settings.Rule{Tool: tool, Arg: arg, Else: "ask"}
	folders := slices.Sorted(maps.Keys(h.folders.seen))
	folders = slices.DeleteFunc(slices.Clone(folders), func(inner string) bool {
		return slices.ContainsFunc(folders, func(outer string) bool {
			return outer != inner && settings.Within(inner, outer)
		})
	})
	switch exact, family := slices.Sorted(maps.Keys(h.exact.seen)), slices.Sorted(maps.Keys(h.family.seen)); {
	case h.calls < limits.DraftCalls:
		return rule, false
	case h.settled(folders):
		rule.Under = folders
	case !h.notSQL:
		rule.SQL = "read-only"
	case h.settled(exact):
		rule.Only = exact
	case h.settled(family):
		rule.Only = family
	default:
		return rule, false
	}
	return rule, true
}

// argumentsOf lists the dotted paths to the values of a call that are not objects.
func argumentsOf(value mcp.Value, path string, depth int, into map[string]bool) {
	switch {
	case !value.Present() || depth == 0:
	case value.Raw[0] == '[':
		for _, item := range value.Items() {
			argumentsOf(item, path, depth-1, into)
		}
	case value.Raw[0] == '{':
		for _, member := range value.Object().Members {
			if name := member.Name(); plainName().MatchString(name) {
				argumentsOf(member.Value, strings.TrimPrefix(path+"."+name, "."), depth-1, into)
			}
		}
	case path != "":
		into[path] = true
	}
}

var plainName = textutil.LazyRegexp(`^[\w$@:-]{1,64}$`)
