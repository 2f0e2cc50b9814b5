package report

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/mcpguard/mcpguard/internal/home"
	"github.com/mcpguard/mcpguard/internal/home/audit"
	"github.com/mcpguard/mcpguard/internal/home/config"
	"github.com/mcpguard/mcpguard/internal/home/settings"
	"github.com/mcpguard/mcpguard/internal/policy/known"
	"github.com/mcpguard/mcpguard/internal/policy/mask"
	"github.com/mcpguard/mcpguard/internal/policy/pins"
	"github.com/mcpguard/mcpguard/internal/policy/rules"
	"github.com/mcpguard/mcpguard/internal/sys/desktop"
	"github.com/mcpguard/mcpguard/internal/sys/disk"
	"github.com/mcpguard/mcpguard/internal/sys/textutil"
	"github.com/mcpguard/mcpguard/internal/team"
	"github.com/mcpguard/mcpguard/mcp"
)

// Replay counts each call once, and groups those that would not simply be sent.
type Replay struct {
	Calls   int     `json:"calls"`
	Allowed int     `json:"allowed"`
	Refused []Group `json:"refused"`
	Asked   []Group `json:"asked"`
	Unknown []Group `json:"unknown"`
	Damaged int     `json:"damaged"` // lines of the log that are not records

	Unbound []Unbound `json:"unbound"`
}

// Unbound is the tools that get around a rule.
type Unbound struct {
	Server string   `json:"server"`
	Tool   string   `json:"tool"` // the rule's
	Arg    string   `json:"arg"`
	Tools  []string `json:"tools"`
}

// Group is the calls of one tool that meet the same verdict for the same cause.
type Group struct {
	Server     string    `json:"server"`
	Tool       string    `json:"tool"`
	Why        string    `json:"why"` // of the latest call
	Calls      int       `json:"calls"`
	WasRefused int       `json:"was_refused"` // of those, how many were refused when they were made
	Last       time.Time `json:"last"`
}

type groupKey struct {
	server, tool, cause string
	verdict             verdict
}

// RunReplay replays the calls to one server, or to all if server is empty. It writes nothing.
func RunReplay(h home.Dir, server string) (*Replay, error) {
	cfg, err := config.Load(h.Config())
	if err != nil {
		return nil, err
	}
	definitions, err := readDefinitions(h, cfg, server)
	if err != nil {
		return nil, err
	}
	world := rules.World{Own: string(h), Resolve: disk.Resolve}
	world.Home, _ = os.UserHomeDir() // without one, no path is under ~

	report := &Replay{Refused: []Group{}, Asked: []Group{}, Unknown: []Group{}}
	groups, under := map[groupKey]Group{}, layering(h, cfg)
	here, _ := os.Getwd()
	report.Unbound = []Unbound{}
	for _, name := range slices.Sorted(maps.Keys(definitions)) {
		report.addUnbound(under(name, here), definitions[name])
	}
	reader := audit.Reader{Dir: h.Audit(), Filter: audit.Filter{Server: server}}
	err = reader.Read(func(r audit.Record) error {
		if !opensCall(r) {
			return nil
		}
		report.Calls++
		world.Cwd = r.Folder
		found := judgeWhole(under(r.Server, r.Folder), r, definitions[r.Server][r.Tool], world)
		if found.verdict == allowed {
			report.Allowed++
			return nil
		}
		key := groupKey{r.Server, r.Tool, found.cause, found.verdict}
		group := Group{
			r.Server, r.Tool, cmp.Or(found.why, found.cause), groups[key].Calls + 1, groups[key].WasRefused, r.Time,
		}
		if r.Outcome == audit.Refused {
			group.WasRefused++
		}
		groups[key] = group
		return nil
	})
	if err != nil {
		return nil, err
	}
	report.Damaged = reader.Skipped
	report.file(groups)
	return report, nil
}

// layering returns a server as a session in some folder has it now, or nil.
func layering(h home.Dir, cfg *config.Config) func(name, folder string) *config.Server {
	servers := map[[2]string]*config.Server{}
	return func(name, folder string) *config.Server {
		key := [2]string{name, folder}
		if servers[key] == nil && cfg.Named(name) != nil {
			servers[key], _ = team.Here(h, folder).Apply(cfg.Named(name))
		}
		return servers[key]
	}
}

func (r *Replay) addUnbound(server *config.Server, definitions map[string]mcp.Object) {
	id, open := known.Identify(server), map[string]mcp.Value{}
	for tool, definition := range definitions {
		hides, asks := known.Preset(id, &server.Guards, tool, definition.Get("annotations"))
		if server.Shows(tool) && !server.Asks(tool) && !hides && !asks {
			open[tool] = definition.Get("inputSchema")
		}
	}
	for _, rule := range server.Rules {
		if tools := rules.Unbound(rule, server.Rules, open); tools != nil {
			r.Unbound = append(r.Unbound, Unbound{server.Name, rule.Tool, rule.Arg, tools})
		}
	}
}

func (r *Replay) file(groups map[groupKey]Group) {
	lists := map[verdict]*[]Group{refused: &r.Refused, asked: &r.Asked, unknown: &r.Unknown}
	for _, key := range slices.SortedFunc(maps.Keys(groups), func(a, b groupKey) int {
		return cmp.Or(cmp.Compare(a.server, b.server), cmp.Compare(a.tool, b.tool), cmp.Compare(a.cause, b.cause))
	}) {
		*lists[key.verdict] = append(*lists[key.verdict], groups[key])
	}
}

// opensCall tells a call's first record, which has its arguments, from the later ones, which have a duration.
func opensCall(r audit.Record) bool {
	first := []audit.Outcome{audit.Sent, audit.Refused, audit.Cancelled, audit.Joined}
	return r.Event == "" && r.Tool != "" && slices.Contains(first, r.Outcome) &&
		(len(r.Arguments) > 0 || r.Duration == 0)
}

// readDefinitions returns the pinned ones, by server and tool.
func readDefinitions(h home.Dir, cfg *config.Config, only string) (map[string]map[string]mcp.Object, error) {
	names := slices.Sorted(maps.Keys(cfg.Servers))
	if only != "" {
		if _, err := cfg.Server(only); err != nil {
			return nil, err
		}
		names = []string{only}
	}
	all := map[string]map[string]mcp.Object{}
	for _, name := range names {
		book, err := pins.Read(h, name)
		if err != nil {
			return nil, err
		}
		if cfg.Servers[name] == nil {
			continue
		}
		all[name] = map[string]mcp.Object{}
		for method, schema := range mcp.Fetches {
			all[name][method] = mcp.Value{Raw: fmt.Appendf(nil, `{"inputSchema":%s}`, schema.Raw)}.Object()
		}
		for _, pin := range book.Pinned {
			if pin.Kind == pins.Tool {
				all[name][pin.Name] = mcp.Value{Raw: pin.Definition}.Object()
			}
		}
	}
	return all, nil
}

type verdict int

const (
	allowed verdict = iota
	asked
	unknown
	refused
)

// finding is a verdict with its cause, by which calls are grouped, and perhaps more about this call.
type finding struct {
	verdict    verdict
	cause, why string
}

// judgeWhole adds the preset and the scopes to judge.
func judgeWhole(server *config.Server, r audit.Record, definition mcp.Object, w rules.World) finding {
	schema := definition.Get("inputSchema")
	found := judge(server, r, schema, w)
	if found.verdict == refused || !server.Judges() {
		return found
	}
	id, more := known.Identify(server), finding{}
	hides, asks := known.Preset(id, &server.Guards, r.Tool, definition.Get("annotations"))
	switch result := known.Implied(id, &server.Guards, r.Tool, mcp.Value{Raw: r.Arguments}, schema); {
	case hides:
		more = finding{verdict: refused, cause: "the preset is read-only"}
	case result.Failed && (r.NamesOnly || r.Cut == audit.CutKeys || !schema.Present()):
		more = finding{verdict: unknown, cause: "the log or the pins lack what the scope goes by"}
	case result.Failed:
		more = finding{map[bool]verdict{true: asked, false: refused}[result.Ask], "scope", result.Text}
	case asks:
		more = finding{verdict: asked, cause: "the preset is careful"}
	}
	return slices.MaxFunc([]finding{found, more}, func(a, b finding) int { return int(a.verdict - b.verdict) })
}

func judge(server *config.Server, r audit.Record, schema mcp.Value, w rules.World) finding {
	if server == nil {
		return finding{verdict: refused, cause: "the server is not in the config"}
	}
	if !server.Shows(r.Tool) {
		return finding{verdict: refused, cause: "allow or hide leaves the tool out"}
	}
	var worst, mayAsk finding
	if server.Asks(r.Tool) {
		worst = finding{verdict: asked, cause: "the tool is in ask"}
	}
	for _, rule := range server.Rules {
		if !textutil.Glob(rule.Tool, r.Tool) {
			continue
		}
		if found := judgeRule(rule, r, schema, w); found.verdict == unknown && rule.Else == "ask" {
			mayAsk = found // in doubt only if nothing else asks or refuses
		} else if found.verdict > worst.verdict {
			worst = found
		}
	}
	if worst.verdict == allowed {
		return mayAsk
	}
	return worst
}

func judgeRule(rule settings.Rule, r audit.Record, schema mcp.Value, w rules.World) finding {
	arguments := mcp.Value{Raw: r.Arguments}
	doubt := func(why string) finding {
		return finding{verdict: unknown, cause: "the argument " + strconv.Quote(rule.Arg) + " " + why}
	}
	try := func(rule settings.Rule) rules.Result {
		return rules.Judge([]settings.Rule{rule}, r.Tool, arguments, schema, w)
	}
	found := rules.Find(rule.Arg, arguments)
	if why := lost(rule.Arg, r, found); why != "" {
		return doubt(why)
	}
	result := try(rule)
	if result.Failed && w.Cwd == "" &&
		slices.ContainsFunc(rule.Under, func(folder string) bool { return strings.HasPrefix(folder, "${cwd}") }) {
		anywhere := rule
		anywhere.Under = []string{filepath.VolumeName(w.Home) + string(filepath.Separator)}
		if !try(anywhere).Failed {
			return doubt("may have been under ${cwd}, which is not logged")
		}
	}
	cause := rule.Arg + " " + rules.Demand(rule)
	switch {
	case result.Ask:
		return finding{asked, cause, result.Text}
	case result.Failed:
		return finding{refused, cause, result.Text}
	case found.Absent && !schema.Present():
		return doubt("is missing, and no pinned schema says whether the tool has it")
	}
	return finding{}
}

// lost says why a record may not have the argument as it was given, or is empty.
func lost(arg string, r audit.Record, found rules.Found) string {
	holds := func(key string) bool { return strings.HasPrefix(arg+".", key+".") }
	logged := slices.ContainsFunc(mcp.Value{Raw: r.Arguments}.Object().Members, func(m mcp.Member) bool {
		return holds(m.Name())
	})
	switch {
	case r.NamesOnly && logged:
		return "was logged by name only"
	case r.Cut == audit.CutKeys && !logged, slices.ContainsFunc(r.Shortened, holds):
		return "was cut short in the log"
	case slices.ContainsFunc(found.Values, func(v mcp.Value) bool {
		return bytes.Contains(v.Raw, []byte(mask.Opening))
	}):
		return "is masked in the log"
	}
	return ""
}

// Print writes the replay for a terminal.
func (r *Replay) Print(w io.Writer, style desktop.Style) {
	section := func(title string, groups []Group) {
		if len(groups) == 0 {
			return
		}
		fmt.Fprint(w, title+"\n")
		for _, g := range groups {
			fmt.Fprintf(w, "  %s %s: %s", textutil.Line(g.Server, 64), textutil.Line(g.Tool, 64),
				textutil.Count(g.Calls, "call"))
			if g.WasRefused > 0 {
				fmt.Fprintf(w, ", %d refused at the time", g.WasRefused)
			}
			fmt.Fprintf(w, "\n    %s\n", style.Dim(textutil.Escape(g.Why)))
		}
		fmt.Fprint(w, "\n")
	}
	section(style.Bad("Would be refused"), r.Refused)
	section(style.Warn("Would ask"), r.Asked)
	section(style.Bold("Too little in the log to judge"), r.Unknown)
	for _, u := range r.Unbound {
		fmt.Fprintf(w, "%s\n  %s\n\n", style.Warn(textutil.Escape(fmt.Sprintf("%s: the rule on %s of %s does not bind",
			u.Server, u.Arg, u.Tool))), textutil.Escape(strings.Join(u.Tools, ", ")))
	}
	if r.Calls == 0 {
		fmt.Fprint(w, "The audit log has no calls to replay.\n")
	} else {
		fmt.Fprintf(w, "%d of %s would be allowed.\n", r.Allowed, textutil.Count(r.Calls, "call"))
	}
	if r.Damaged > 0 {
		fmt.Fprintf(w, "Skipped %s; run `mcpguard log verify`.\n", textutil.Count(r.Damaged, "damaged line"))
	}
}
