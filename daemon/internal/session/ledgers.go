package session

import (
	"fmt"
	"time"

	"github.com/mcpguard/mcpguard/internal/home/config"
	"github.com/mcpguard/mcpguard/internal/home/ledger"
	"github.com/mcpguard/mcpguard/internal/policy/known"
	"github.com/mcpguard/mcpguard/internal/sys/textutil"
	"github.com/mcpguard/mcpguard/mcp"
)

// What outlasts a session: what its agent has read, and the tasks that its server has accepted.

func (s *Session) labels(server *config.Server, tool string) known.Labels {
	return known.Label(s.knownAs, server.Guards, tool, s.state.Listing.Hints(tool))
}

// exposure names the calls by which the agent has read private and untrusted content, if it has read both.
func (s *Session) exposure() string {
	mark := s.host.Flows.Of(s.origin.Agent)
	if !mark.Exposed() {
		return ""
	}
	return fmt.Sprintf("private data (%s) and untrusted content (%s)", mark.Private, mark.Untrusted)
}

// offersOutbound reports whether the client holds a tool that sends data out.
func (s *Session) offersOutbound() bool {
	server, err := s.server(s.host.Config())
	if err != nil {
		return false
	}
	for _, page := range s.state.Listing.Pages {
		for _, tool := range page.Tools {
			if s.labels(server, tool).Outbound {
				return true
			}
		}
	}
	return false
}

func (s *Session) markUntrusted(source string) { s.mark(source, known.Labels{Untrusted: true}) }

// markRead notes what an answer lets the agent read.
func (s *Session) markRead(r *request) {
	if r.labels.Private || r.labels.Untrusted {
		s.mark(r.source, known.Labels{Private: r.labels.Private, Untrusted: r.labels.Untrusted})
	}
}

// mark keeps the agent's mark alive, and adds labels to it. A new one is saved before what is delivered next.
func (s *Session) mark(tool string, labels known.Labels) {
	var more ledger.Mark
	if labels != (known.Labels{}) {
		call := ledger.Call{
			Server: s.origin.Server, Tool: textutil.Line(s.host.Secrets.Text(tool), 128), Time: time.Now().Round(0),
		}
		for into, has := range map[*ledger.Call]bool{&more.Private: labels.Private, &more.Untrusted: labels.Untrusted,
			&more.Outbound: labels.Outbound} {
			if has {
				*into = call
			}
		}
	}
	if s.host.Flows.Note(s.origin.Agent, more) {
		s.later(func() { _ = s.host.Keep("what agents have read", s.host.Flows.Save) })
	}
}

const (
	methodTaskResult = "tasks/result"
	methodTaskCancel = "tasks/cancel"
)

// task returns the task that params or a result names.
func (s *Session) task(object mcp.Object) (_ ledger.Task, named bool) {
	id, named := object.Get("taskId").Text()
	if !named {
		return ledger.Task{}, false
	}
	return ledger.Task{ID: textutil.Line(s.host.Secrets.Text(id), 256), Server: s.origin.Server,
		Session: s.state.ID}, true
}

// noteAccepted remembers the task that a call was answered with, in either protocol form.
func (s *Session) noteAccepted(r *request, answer *mcp.Message) {
	if answer.Finished() {
		return
	}
	task, named := s.task(answer.Result)
	if !named {
		task, named = s.task(answer.Result.Get("task").Object())
	}
	if named {
		task.Tool, task.Accepted = textutil.Line(s.host.Secrets.Text(r.tool), 256), time.Now()
		s.host.Tasks.Add(task)
		s.saveLater("the open tasks", s.host.Tasks.Save)
	}
}

// noteCollected notes a task whose end the client is being told. asked is its request, or nil.
func (s *Session) noteCollected(asked, message *mcp.Message) {
	task, named := s.task(body(message))
	status, _ := body(message).Get("status").Text()
	// Before 2026-07-28 a completed task's result is fetched apart.
	over := status == "failed" || status == "cancelled" ||
		status == "completed" && body(message).Get("result").Present()
	if asked != nil {
		task, named = s.task(asked.Params)
		over = over || asked.Method == methodTaskResult || asked.Method == methodTaskCancel && !message.Failed()
	}
	if named && over && s.host.Tasks.Collect(task, message.Failed()) {
		s.saveLater("the open tasks", s.host.Tasks.Save)
	}
}

func (s *Session) saveLater(what string, save func() error) {
	s.later(func() {
		if err := save(); err != nil {
			s.host.Log.Warn("cannot save "+what, "error", err)
		}
	})
}
