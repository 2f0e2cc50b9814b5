package report

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"time"

	"github.com/mcpguard/mcpguard/internal/home"
	"github.com/mcpguard/mcpguard/internal/home/audit"
	"github.com/mcpguard/mcpguard/internal/home/config"
	"github.com/mcpguard/mcpguard/internal/home/settings"
	"github.com/mcpguard/mcpguard/internal/policy/rules"
	"github.com/mcpguard/mcpguard/internal/sys/desktop"
	"github.com/mcpguard/mcpguard/internal/sys/disk"
	"github.com/mcpguard/mcpguard/internal/sys/limits"
	"github.com/mcpguard/mcpguard/internal/sys/textutil"
	"github.com/mcpguard/mcpguard/mcp"
)

// Suggestion is the rules that the log's calls fit, and that the config lacks.
type Suggestion struct {
	Rules   []*Draft `json:"rules"`
	Notes   []string `json:"notes"`
	Written bool     `json:"written"`
}

// Draft is one rule, with what replaying the log against it showed.
type Draft struct {
	Server  string `json:"server"`
	Tool    string `json:"tool"`
	Arg     string `json:"arg"`
	TOML    string `json:"toml"`
	Fits    int    `json:"fits"`    // calls that were sent, have the argument, and pass
	Unknown int    `json:"unknown"` // those whose argument is masked or cut in the log

	rule   settings.Rule
	misfit bool
}

// history is what the calls to one server have shown.
type history struct {
	server      *config.Server
	definitions map[string]mcp.Object
	calls, lost int
	first, last time.Time
	habits      map[[2]string]*habit // by argument and tool, which is "*" for all of them
	drafts      []*Draft
}

// Suggest drafts rules for one server, or for all if server is empty. It writes nothing.
func Suggest(h home.Dir, server string) (*Suggestion, error) {
	cfg, err := config.Load(h.Config())
	if err != nil {
		return nil, err
	}
	var definitions map[string]map[string]mcp.Object
	if server != cfg.Builtin.Name {
		if definitions, err = readDefinitions(h, cfg, server); err != nil {
			return nil, err
		}
	}
	world := rules.World{Own: string(h), Resolve: disk.Resolve}
	world.Home, _ = os.UserHomeDir() // without one, no path is under ~
	histories := map[string]*history{}
	pass := func(take func(*history, audit.Record, rules.World)) error {
		reader := audit.Reader{Dir: h.Audit(), Filter: audit.Filter{Server: server}}
		return reader.Rows(func(row *audit.Row) bool {
			if named := cfg.Named(row.Server); named != nil && teaches(row) {
				if histories[row.Server] == nil {
					histories[row.Server] = &history{
						server: named, definitions: definitions[row.Server], habits: map[[2]string]*habit{}, last: row.Time,
					}
				}
				world.Cwd = row.Folder
				take(histories[row.Server], row.Record, world)
			}
			return true
		})
	}
	if err := pass((*history).learn); err != nil {
		return nil, err
	}
	for _, past := range histories {
		past.draft()
	}
	if err := pass((*history).replay); err != nil {
		return nil, err
	}
	s := &Suggestion{Rules: []*Draft{}, Notes: []string{}}
	if len(histories) == 0 {
		s.note("The history is too thin: the log has no call that was sent.")
	}
	for _, name := range slices.Sorted(maps.Keys(histories)) {
		if err := s.add(histories[name]); err != nil {
			return nil, err
		}
	}
	return s, nil
}

// teaches is true of a call that was let through. One that a hook left to the agent's prompt may have been declined.
func teaches(row *audit.Row) bool {
	return row.IsCall() && row.Forwarded && row.Outcome != audit.Refused &&
		!slices.ContainsFunc(row.Notes, func(note audit.Record) bool { return note.Event == "approval_asked" })
}

func (p *history) learn(call audit.Record, w rules.World) {
	p.calls++
	p.first = call.Time
	if call.NamesOnly {
		p.lost++
	}
	if config.IsGlob(call.Tool) || textutil.Line(call.Tool, limits.AuditNameBytes/4) != call.Tool {
		return
	}
	arguments, args := mcp.Value{Raw: call.Arguments}, map[string]bool{}
	argumentsOf(arguments, "", limits.DraftDepth, args)
	for arg := range args {
		found := rules.Find(arg, arguments)
		if lost(arg, call, found) != "" {
			continue
		}
		for _, key := range [][2]string{{arg, "*"}, {arg, call.Tool}} {
			if p.habits[key] == nil && len(p.habits) < limits.DraftArguments {
				p.habits[key] = &habit{}
			}
			if seen := p.habits[key]; seen != nil {
				seen.calls++
				for _, value := range found.Values {
					seen.see(arg, value, w)
				}
			}
		}
	}
}

// draft puts a rule for all tools before those for one, and leaves alone what the user has a rule for.
func (p *history) draft() {
	tools := map[string]int{}
	for key := range p.habits {
		tools[key[0]]++
	}
	for _, key := range slices.SortedFunc(maps.Keys(p.habits), func(a, b [2]string) int {
		return cmp.Or(cmp.Compare(a[0], b[0]), cmp.Compare(p.habits[b].calls, p.habits[a].calls),
			cmp.Compare(a[1], b[1]))
	}) {
		arg, tool := key[0], key[1]
		rule, ok := p.habits[key].rule(tool, arg)
		if ok && (tool != "*" || tools[arg] > 2) && !slices.ContainsFunc(p.server.Rules, func(has settings.Rule) bool {
			return has.Arg == arg && has.Never == nil && textutil.Glob(has.Tool, tool)
		}) {
			p.drafts = append(p.drafts, &Draft{Server: p.server.Name, Tool: tool, Arg: arg, rule: rule})
		}
	}
}

// replay has the daemon's own matchers judge a call, so that no draft stays that would have stopped one.
func (p *history) replay(call audit.Record, w rules.World) {
	arguments, schema := mcp.Value{Raw: call.Arguments}, p.definitions[call.Tool].Get("inputSchema")
	for _, d := range p.drafts {
		if d.misfit || !textutil.Glob(d.Tool, call.Tool) {
			continue
		}
		switch found := rules.Find(d.Arg, arguments); {
		case lost(d.Arg, call, found) != "":
			d.Unknown++
		case rules.Judge([]settings.Rule{d.rule}, call.Tool, arguments, schema, w).Failed:
			d.misfit = true
		case found.Absent: // with no pin, other calls show that the tool has the argument
			d.misfit = !schema.Present() && p.habits[[2]string{d.Arg, call.Tool}] != nil
		default:
			d.Fits++
		}
	}
}

func (s *Suggestion) add(p *history) (err error) {
	before, name := len(s.Rules), p.server.Name
	for _, d := range p.drafts {
		implied := slices.ContainsFunc(s.Rules[before:], func(wide *Draft) bool {
			return wide.Tool == "*" && wide.Arg == d.Arg && rules.Demand(wide.rule) == rules.Demand(d.rule)
		})
		if d.misfit || d.Unknown > d.Fits || implied {
			continue
		}
		if d.TOML, err = p.server.RuleText(d.rule); err != nil {
			return err
		}
		s.Rules = append(s.Rules, d)
	}
	switch calls := textutil.Count(p.calls, "call"); {
	case p.calls < limits.DraftCalls:
		s.note("%s: the history is too thin: %s, and a rule takes %d.", name, calls, limits.DraftCalls)
	case p.calls-p.lost < limits.DraftCalls:
		s.note("%s: the history is too thin: %d of %s were logged by name only.", name, p.lost, calls)
	case len(s.Rules) == before:
		s.note("%s: in %s, no argument that lacks a rule keeps to a few values or folders.", name, calls)
	case p.last.Sub(p.first) < young:
		s.note("%s: its %s span less than a week, so expect questions about work that you do rarely.", name, calls)
	}
	return nil
}

func (s *Suggestion) note(format string, args ...any) {
	s.Notes = append(s.Notes, fmt.Sprintf(format, args...))
}

// Write adds the rules to the config.
func (s *Suggestion) Write(ctx context.Context, h home.Dir) error {
	if len(s.Rules) == 0 {
		return nil
	}
	added := map[string][]settings.Rule{}
	for _, d := range s.Rules {
		added[d.Server] = append(added[d.Server], d.rule)
	}
	err := config.AddRules(ctx, h.Config(), added)
	s.Written = err == nil
	return err
}

// Print writes what can be pasted into the config.
func (s *Suggestion) Print(w io.Writer, style desktop.Style) {
	for _, d := range s.Rules {
		evidence := "# Replayed: " + textutil.Count(d.Fits, "call") + " fit, and none would have been asked about."
		if d.Unknown > 0 {
			evidence += fmt.Sprintf(" %d more are masked or cut in the log.", d.Unknown)
		}
		fmt.Fprintf(w, "%s\n%s\n\n", style.Dim(evidence), d.TOML)
	}
	for _, note := range s.Notes {
		fmt.Fprintln(w, "# "+note)
	}
	if count := textutil.Count(len(s.Rules), "rule"); s.Written {
		fmt.Fprintf(w, "# Added %s to the config.\n", count)
	} else if len(s.Rules) > 0 {
		fmt.Fprintf(w, "# Nothing was changed. Read the values, which an agent chose; --apply adds %s.\n", count)
	}
}
