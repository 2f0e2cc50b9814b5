package report

import (
	"fmt"
	"slices"
	"strings"

	"github.com/mcpguard/mcpguard/internal/home"
	"github.com/mcpguard/mcpguard/internal/home/control"
	"github.com/mcpguard/mcpguard/internal/home/ledger"
	"github.com/mcpguard/mcpguard/internal/sys/textutil"
)

// Flow is what an agent has read, and where it could send that.
type Flow struct {
	ledger.Mark
	Exits    []string `json:"exits"` // the servers on which it holds an outbound tool, or has called one
	AllThree bool     `json:"all_three"`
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
	if err != nil {
		r.unreadable(err)
	}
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
		r.Flows = append(r.Flows, Flow{mark, exits, mark.Exposed() && len(exits) > 0})
	}
}

func (r *Status) addTasks(h home.Dir) {
	open, err := ledger.ReadTasks(h)
	if err != nil {
		r.unreadable(err)
	}
	for _, task := range open {
		r.Tasks = append(r.Tasks, Task{task, !slices.ContainsFunc(r.Sessions, func(s control.Session) bool { return s.ID == task.Session })})
	}
}

func (r *Status) printAgents(s screen) {
	exposed := slices.DeleteFunc(slices.Clone(r.Flows), func(f Flow) bool { return !f.AllThree })
	for _, f := range exposed[:min(len(exposed), rowsShown)] {
		s.field("Flow", f.Agent+" holds all three:")
		s.field("", fmt.Sprintf("private (%s), untrusted (%s), outbound (%s)", f.Private.Server, f.Untrusted.Server, strings.Join(f.Exits, ", ")))
	}
	s.more(len(exposed) - rowsShown)
	for _, task := range r.Tasks[:min(len(r.Tasks), rowsShown)] {
		state := map[bool]string{true: "stranded", false: "not collected"}[task.Stranded]
		s.field("Task", fmt.Sprintf("%s after %s: %s %s, %s", state, age(task.Accepted), task.Server, textutil.Cut(task.Tool, 30), task.ID))
	}
	s.more(len(r.Tasks) - rowsShown)
}
