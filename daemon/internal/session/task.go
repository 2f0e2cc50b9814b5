package session

import (
	"time"

	"github.com/mcpguard/mcpguard/internal/tasks"
	"github.com/mcpguard/mcpguard/internal/termtext"
	"github.com/mcpguard/mcpguard/mcp"
)

const (
	methodTaskResult = "tasks/result"
	methodTaskCancel = "tasks/cancel"
)

// task returns the task that params or a result names.
func (s *Session) task(object mcp.Object) (_ tasks.Task, named bool) {
	id, named := object.Get("taskId").Text()
	if !named {
		return tasks.Task{}, false
	}
	return tasks.Task{ID: termtext.Line(s.host.Secrets.Text(id), 256), Server: s.origin.Server, Session: s.state.ID}, true
}

// noteAccepted remembers the task that a call was answered with, in either protocol form.
func (s *Session) noteAccepted(r *request, answer *mcp.Message) {
	if finished(answer) {
		return
	}
	task, named := s.task(answer.Result)
	if !named {
		task, named = s.task(answer.Result.Get("task").Object())
	}
	if named {
		task.Tool, task.Accepted = termtext.Line(s.host.Secrets.Text(r.tool), 256), time.Now()
		s.host.Tasks.Add(task)
		s.saveLater("the open tasks", s.host.Tasks.Save)
	}
}

// noteCollected notes a task whose end the client is being told. asked is its request, or nil.
func (s *Session) noteCollected(asked, message *mcp.Message) {
	task, named := s.task(body(message))
	status, _ := body(message).Get("status").Text()
	// Before 2026-07-28 a completed task's result is fetched apart.
	over := status == "failed" || status == "cancelled" || status == "completed" && body(message).Get("result").Present()
	if asked != nil {
		task, named = s.task(asked.Params)
		over = over || asked.Method == methodTaskResult || asked.Method == methodTaskCancel && !message.Failed()
	}
	if named && over && s.host.Tasks.Collect(task, message.Failed()) {
		s.saveLater("the open tasks", s.host.Tasks.Save)
	}
}
