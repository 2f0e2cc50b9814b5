package session

import (
	"crypto/sha256"
	"fmt"
	"io"
	"strings"
	"sync"
	"time"

	"github.com/mcpguard/mcpguard/daemon/internal/guard"
	"github.com/mcpguard/mcpguard/internal/home/config"
	"github.com/mcpguard/mcpguard/internal/home/control"
	"github.com/mcpguard/mcpguard/internal/wire"
	"github.com/mcpguard/mcpguard/mcp"
)

// A hook is a client like any other, for the length of one call. Its server is a stand-in, since the agent runs
// its own tools: a call that reaches the stand-in may run.

// beginBuiltin has all of an agent's hooks count as one session in the log.
func (s *Session) beginBuiltin(cfg *config.Config) {
	s.origin.Server = cfg.Builtin.Name
	s.state.ID = fmt.Sprintf("%.4x", sha256.Sum256([]byte(s.origin.Agent)))
	s.callID = uint64(time.Now().UnixMicro())
}

// Builtin reports whether the session is a hook's.
func (s *Session) Builtin() bool { return s.origin.Builtin }

// leaveToAgent passes a call on the condition that the agent asks its user, whose answer mcpguard never learns.
func (s *Session) leaveToAgent(r *request, verdict guard.Verdict) guard.Verdict {
	s.notify(r, control.MethodAsk, fmt.Sprintf(`{"why":%s}`, wire.Quote(s.discreet(r, verdict.Why))))
	asked := guard.Note{Event: "approval_asked", Detail: "by the agent's own prompt"}
	return guard.Verdict{Action: guard.Allow, Notes: append(verdict.Notes, asked)}
}

type standIn struct {
	answers chan []byte
	done    <-chan struct{}
}

func (c *standIn) Write(request *mcp.Message) error {
	if request.Kind != mcp.Request {
		return nil
	}
	members := `"content":[]`
	switch request.Method {
	case mcp.MethodListTools:
		members = `"tools":` + builtinTools()
	case control.MethodOutput:
		members += string(wire.Member("output", request.Params.Get("output").Raw))
	}
	select {
	case c.answers <- wire.Result(request.ID.Raw, []byte(`{"resultType":"complete",`+members+"}")):
	case <-c.done:
	}
	return nil
}

func (c *standIn) Read() ([]byte, error) {
	select {
	case answer := <-c.answers:
		return answer, nil
	case <-c.done:
		return nil, io.EOF
	}
}

func (*standIn) Close() error { return nil }

var builtinTools = sync.OnceValue(func() string {
	var tools [][]byte
	for _, tool := range config.BuiltinTools {
		tools = append(tools, fmt.Appendf(nil, `{"name":%q,"inputSchema":{"type":"object","properties":{"%s":{}}}}`,
			tool[0], strings.Join(tool[1:], `":{},"`)))
	}
	return string(wire.List(tools))
})
