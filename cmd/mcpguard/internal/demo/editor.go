package demo

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/mcpguard/mcpguard/cmd/mcpguard/internal/connect"
	"github.com/mcpguard/mcpguard/internal/wire"
	"github.com/mcpguard/mcpguard/internal/wire/refusal"
	"github.com/mcpguard/mcpguard/mcp"
)

// editor is an MCP client that makes one request at a time.
type editor struct {
	in     io.Writer
	out    *mcp.Reader
	lastID int
}

// ask returns the answer, which is valid until the next.
func (e *editor) ask(method string, params []byte) (*mcp.Message, error) {
	e.lastID++
	err := e.send(wire.Request([]byte(strconv.Itoa(e.lastID)), method, params))
	for err == nil {
		var line []byte
		line, err = e.out.Read()
		if message, unreadable := mcp.Parse(line); message.Kind == mcp.Response {
			return message, unreadable
		}
	}
	return nil, fmt.Errorf("%s got no answer: %w", method, err)
}

// must is ask for a request that has to succeed.
func (e *editor) must(method string, params []byte) (result mcp.Object, err error) {
	reply, err := e.ask(method, params)
	if err != nil {
		return result, err
	} else if reply.Failed() {
		return result, errors.New(text(reply.Error.Value, "message"))
	}
	return reply.Result, nil
}

func (e *editor) send(message []byte) error {
	_, err := e.in.Write(append(message, '\n'))
	return err
}

// args are the arguments of a call.
type args map[string]string

// answer is how a call ended. Its reason is empty unless mcpguard answered in the server's place.
type answer struct {
	text   string
	reason refusal.Reason
	failed bool
}

func (e *editor) call(tool string, arguments args) (answer, error) {
	encoded, _ := json.Marshal(arguments) // strings cannot fail
	reply, err := e.ask(mcp.MethodCallTool, fmt.Appendf(nil, `{"name":%q,"arguments":%s}`, tool, encoded))
	if err != nil {
		return answer{}, err
	} else if reply.Failed() {
		return answer{text(reply.Error.Value, "message"), reasonIn(reply.Error.Get("data")), true}, nil
	}
	a := answer{reason: reasonIn(reply.Result.Get("_meta")), failed: reply.Result.Get("isError").True()}
	for _, block := range reply.Result.Get("content").Items() {
		a.text += text(block, "text")
	}
	return a, nil
}

func text(object mcp.Value, name string) string {
	text, _ := object.Object().Get(name).Text()
	return text
}

// reasonIn reads an error's data or a result's _meta. Whatever else they hold is no refusal.
func reasonIn(holder mcp.Value) refusal.Reason {
	return refusal.Reason(text(holder.Object().Get(refusal.Key), "reason"))
}

// connect runs `mcpguard connect`, as an editor would.
func (s *stage) connect() error {
	cmd := s.command("connect", serverName)
	stdin, err := cmd.StdinPipe()
	if err != nil {
		return err
	}
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		return err
	}
	s.shim, err = start(cmd)
	if err != nil {
		return err
	}
	context.AfterFunc(s.ctx, s.shim.kill)
	s.editor = &editor{in: stdin, out: mcp.NewReader(stdout)}
	_, err = s.editor.must(mcp.MethodInitialize, fmt.Appendf(nil,
		`{"protocolVersion":%q,"capabilities":{},"clientInfo":{"name":"demo","version":"1"}}`, connect.LegacyRevision))
	if err != nil {
		return err
	}
	return s.editor.send(wire.Notification(mcp.MethodInitialized, nil))
}

func (s *stage) list() {
	listing, err := s.editor.must(mcp.MethodListTools, nil)
	if !s.must(err) {
		return
	}
	var names []string
	for _, tool := range listing.Get("tools").Items() {
		names = append(names, text(tool, "name"))
	}
	s.show(s.style.Dim, "listed", strings.Join(names, ", "))
}

// call prints how a call ended, whatever the scene expects.
func (s *stage) call(tool string, arguments args) answer {
	a, err := s.editor.call(tool, arguments)
	switch {
	case !s.must(err):
		a.failed = true
	case a.reason == "":
		s.show(s.style.Good, "passed", tool+": "+a.text)
	default:
		label := "refused"
		if a.reason == refusal.OutcomeUnknown {
			label = "lost"
		}
		s.show(s.style.Warn, label, fmt.Sprintf("%s (%s)", tool, a.reason))
		s.show(s.style.Dim, "", a.text)
	}
	return a
}

// passes makes a call that must succeed, and returns its text.
func (s *stage) passes(tool string, arguments args) string {
	a := s.call(tool, arguments)
	if a.failed {
		s.must(errors.New(tool + " should have passed"))
	}
	return a.text
}

// refused makes a call that mcpguard must answer itself, with that reason.
func (s *stage) refused(tool string, reason refusal.Reason) { s.refusedWith(tool, args{}, reason) }

func (s *stage) refusedWith(tool string, arguments args, reason refusal.Reason) {
	if s.call(tool, arguments).reason != reason {
		s.must(fmt.Errorf("%s should have ended as %s", tool, reason))
	}
}

// received checks the server's own count of the calls to a tool.
func (s *stage) received(tool string, want int) {
	got := 0
	for _, name := range s.arrivals() {
		if name == tool {
			got++
		}
	}
	if got != want {
		s.must(fmt.Errorf("calls to %s that reached the server: %d, and not %d", tool, got, want))
		return
	}
	s.show(s.style.Dim, "checked", fmt.Sprintf("calls to %s that reached the server: %d", tool, got))
}
