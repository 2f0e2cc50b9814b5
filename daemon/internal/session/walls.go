package session

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/mcpguard/mcpguard/internal/policy/results"
	"github.com/mcpguard/mcpguard/mcp"
)

// walled is a server that may be in a sandbox.
type walled interface {
	Explain(words string, since time.Time) string
}

// shortResult is the most that a server takes to report a failure without marking it as one, as many do.
const shortResult = 2048

// explainWall adds to a call's answer which wall of its sandbox the server has met. The lock is not held.
func explainWall(p *process, answer *mcp.Message, about subject) *mcp.Message {
	server, local := p.conn.(walled)
	if !local || about.call == 0 {
		return answer
	}
	var words []string
	if failed(answer) {
		message, _ := answer.Error.Get("message").Text()
		words = append(words, message)
		for _, block := range answer.Result.Get("content").ItemsUpTo(4) {
			text, _ := block.Object().Get("text").Text()
			words = append(words, text)
		}
	} else if len(answer.Raw) > shortResult || answer.Result.Get("structuredContent").Present() {
		return answer
	}
	if note := server.Explain(strings.Join(words, "\n"), about.began); note != "" {
		if noted, err := results.Remark(answer, note, about.schema); err == nil {
			return noted
		}
	}
	return answer
}

// explainEnd is the same for a server that has ended by itself.
func (s *Session) explainEnd(p *process, stderr *stderr) string {
	server, local := p.conn.(walled)
	if _, planned := errors.AsType[stopped](context.Cause(p.ctx)); planned || !local {
		return ""
	}
	stderr.mu.Lock()
	words := string(stderr.tail)
	stderr.mu.Unlock()
	return server.Explain(s.host.Secrets.Text(words), time.Now().Add(-min(time.Since(p.began), 5*time.Second)))
}
