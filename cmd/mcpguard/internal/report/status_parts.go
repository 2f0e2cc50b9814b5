package report

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/mcpguard/mcpguard/internal/home"
	"github.com/mcpguard/mcpguard/internal/home/config"
	"github.com/mcpguard/mcpguard/internal/home/control"
	"github.com/mcpguard/mcpguard/internal/home/ledger"
	"github.com/mcpguard/mcpguard/internal/policy/pins"
	"github.com/mcpguard/mcpguard/internal/policy/rules"
	"github.com/mcpguard/mcpguard/internal/sys/textutil"
	"github.com/mcpguard/mcpguard/mcp"
)

// Flow is what an agent has read, and where it could send that.
type Flow struct {
	ledger.Mark
	Exits    []string `json:"exits"`     // the servers on which it holds an outbound tool, or has called one
	AllThree bool     `json:"all_three"` // and the agent is still there
}

// Task is one that no client has collected.
type Task struct {
	ledger.Task
	Stranded bool `json:"stranded"` // its session has ended
}

func (r *Status) addFlows(h home.Dir, daemon *control.Live) {
	marks, err := ledger.ReadFlows(h)
	if daemon.Unsaved != nil {
		marks, err = daemon.Flows, nil
	}
	r.unreadable(err)
	for _, mark := range marks {
		exits := []string{}
		if mark.Outbound.Made() {
			exits = append(exits, mark.Outbound.Server)
		}
		for _, session := range r.Sessions {
			if session.Agent == mark.Agent && session.Outbound && !slices.Contains(exits, session.Server) {
				exits = append(exits, session.Server)
			}
		}
		there := slices.ContainsFunc(r.Sessions, func(s control.Session) bool { return s.Agent == mark.Agent })
		r.Flows = append(r.Flows, Flow{mark, exits, there && mark.Exposed() && len(exits) > 0})
	}
}

func (r *Status) addTasks(h home.Dir) {
	open, err := ledger.ReadTasks(h)
	r.unreadable(err)
	for _, task := range open {
		r.Tasks = append(r.Tasks, Task{task, !slices.ContainsFunc(r.Sessions, func(s control.Session) bool {
			return s.ID == task.Session
		})})
	}
}

func (r *Status) printAgents(s screen) {
	exposed := slices.DeleteFunc(slices.Clone(r.Flows), func(f Flow) bool { return !f.AllThree })
	for _, f := range exposed[:min(len(exposed), rowsShown)] {
		s.field("Flow", f.Agent+" could be tricked into leaking data:")
		s.field("", fmt.Sprintf("it has read private data (%s)", f.Private.Server))
		s.field("", fmt.Sprintf("and text that a stranger may have written (%s),", f.Untrusted.Server))
		s.field("", fmt.Sprintf("and can send data out (%s).", strings.Join(f.Exits, ", ")))
		s.field("", "Watch what it sends. This notice ends when the agent does.")
	}
	s.more(len(exposed) - rowsShown)
	for _, task := range r.Tasks[:min(len(r.Tasks), rowsShown)] {
		state := map[bool]string{true: "stranded", false: "not collected"}[task.Stranded]
		s.field("Task", fmt.Sprintf("%s after %s: %s %s, %s", state, age(task.Accepted), task.Server,
			textutil.Cut(task.Tool, 30), task.ID))
	}
	s.more(len(r.Tasks) - rowsShown)
}

// addDecisions reports what the user has revoked, and the calls that wait for a word.
func (r *Status) addDecisions(h home.Dir, daemon *control.Live) {
	list, err := ledger.LoadRevoked(h)
	if daemon.Unsaved != nil {
		list, err = daemon.Revoked, nil
	}
	r.Revoked = append(ledger.Revoked{}, list...)
	if err != nil {
		r.unreadable(err)
	} else if slices.Contains(list, ledger.Everything) {
		r.Needs = append(r.Needs, Need{
			Text: "the emergency stop is on: every server is revoked", Fix: ledger.Everything.RestoreCommand(),
		})
	}
	for _, call := range r.Waiting {
		text := fmt.Sprintf("a call to %q waits for your approval", call.Tool)
		if !call.Held {
			text += ", after which its agent must make it again"
		}
		r.Needs = append(r.Needs, Need{Server: call.Server, Text: text, Fix: "mcpguard approve " + call.ID})
	}
}

// addPins counts a server's pending changes. Only those that take something away need the user.
func (r *Status) addPins(h home.Dir, cfg *config.Config, s *Server) {
	server := cfg.Servers[s.Name]
	book, err := pins.Read(h, server.Name)
	if err != nil {
		r.unreadable(err)
		return
	}
	policy := pins.Policy{Pin: server.Pin, NewTools: server.NewTools}
	for _, change := range book.Pending {
		if server.Pin == "off" || change.Kind == pins.Tool && !server.Shows(change.Name) {
			continue
		}
		s.Changed++
		if change.Withheld(policy) {
			s.Withheld++
		}
	}
	if s.Withheld > 0 {
		r.Needs = append(r.Needs, Need{
			Server: s.Name, Text: textutil.Count(s.Withheld, "new or changed definition") + " withheld",
			Fix: "mcpguard review " + s.Name,
		})
	}
	if tools := schemas(book); len(tools) > 0 {
		own := server.Guards
		own.Rules = own.Rules[len(cfg.Defaults.Rules):] // a default one is not meant for every server
		for _, warning := range rules.Stale(own, tools) {
			r.Needs = append(r.Needs, Need{Server: s.Name, Text: warning})
		}
	}
}

// schemas has the input schema of each tool that the server is known to have, as it last listed it.
func schemas(book *pins.Book) map[string]mcp.Value {
	tools := map[string]mcp.Value{}
	add := func(kind pins.Kind, name string, definition []byte) {
		if kind == pins.Tool {
			tools[name] = mcp.Value{Raw: definition}.Object().Get("inputSchema")
		}
	}
	for _, pin := range book.Pinned {
		add(pin.Kind, pin.Name, pin.Definition)
	}
	for _, change := range book.Pending {
		add(change.Kind, change.Name, change.New)
	}
	if len(tools) > 0 {
		maps.Copy(tools, mcp.Fetches)
	}
	return tools
}

// KnowsTool is false only if the server has listed tools, and never one of this name.
func KnowsTool(h home.Dir, server, tool string) bool {
	book, err := pins.Read(h, server)
	if err != nil {
		return true
	}
	tools := schemas(book)
	_, known := tools[tool]
	return known || len(tools) == 0
}

func (r *Status) addSandboxNeeds(cfg *config.Config) {
	for _, s := range r.Servers {
		if s.Sandbox != nil && len(s.Sandbox.Missing) > 0 && !cfg.Servers[s.Name].Sandbox.Partial && s.Problem == "" {
			need := Need{Server: s.Name, Stops: true, Text: "will not start, since its sandbox cannot be enforced: " +
				strings.Join(s.Sandbox.Missing, "; ")}
			if cfg.Servers[s.Name].Sandbox.Profile != "" { // harden then settles for what this machine can do
				need.Fix = "mcpguard harden " + s.Name
			}
			r.Needs = append(r.Needs, need)
		}
	}
	for _, d := range r.Blocked {
		text := fmt.Sprintf("was kept from %s (%s): %s", d.Host+d.Path, textutil.Count(d.Count, "time"), d.Reason)
		if d.Caution != "" {
			text += ". " + d.Caution
		}
		r.Needs = append(r.Needs, Need{Server: d.Server, Text: text, Fix: d.Fix})
	}
}

// printSandboxes has a line for the servers that are confined alike, which is most often all.
func (r *Status) printSandboxes(s screen) {
	var kinds []string
	servers := map[string][]string{}
	for _, server := range r.Servers {
		if server.Sandbox == nil {
			continue
		}
		kind := "enforces " + strings.Join(server.Sandbox.Enforced, ", ")
		if len(server.Sandbox.Enforced) == 0 {
			kind = "enforces nothing"
		}
		for _, missing := range server.Sandbox.Missing {
			kind += "\nNOT enforced: " + missing
		}
		if servers[kind] == nil {
			kinds = append(kinds, kind)
		}
		name := server.Name
		if len(server.Sandbox.Brokered) > 0 {
			name += " (brokered)"
		}
		servers[kind] = append(servers[kind], name)
	}
	for _, kind := range kinds {
		s.field("Sandbox", strings.Join(servers[kind], ", "))
		for line := range strings.SplitSeq(kind, "\n") {
			s.field("", line)
		}
	}
}

func (r *Status) addLoosened(h home.Dir) {
	acts, err := ledger.ReadActs(h)
	r.unreadable(err)
	r.Loosened = append([]ledger.Act{}, acts...)
	if r.Daemon.Running {
		return
	}
	for _, change := range config.Unseen(h) {
		if info, err := os.Stat(h.Config()); err == nil && change.Loosened != nil {
			act := change.Act()
			act.Time = info.ModTime().UTC()
			r.Loosened = append(r.Loosened, act)
		}
	}
}

func (r *Status) printLoosened(s screen) {
	for i, act := range slices.Backward(r.Loosened[max(len(r.Loosened)-rowsShown, 0):]) {
		label, what := "", act.What
		if i == min(len(r.Loosened), rowsShown)-1 {
			label = "Loosened"
		}
		if act.Refused {
			what = "REFUSED " + what
		}
		s.field(label, fmt.Sprintf("%s ago: %s", age(act.Time), what))
		s.field("", "  by "+act.Caller)
	}
	s.more(len(r.Loosened) - rowsShown)
}
