package demo

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/mark3labs/mcp-go/client"
	"github.com/mark3labs/mcp-go/client/transport"
	"github.com/mark3labs/mcp-go/mcp"

	"github.com/mcpguard/mcpguard/internal/wire/refusal"
)

// editor is an ordinary MCP client. It is also its own transport, to see the error data that mcp-go drops.
type editor struct {
	*transport.Stdio
	client *client.Client
	last   *transport.JSONRPCResponse
}

func (e *editor) SendRequest(
	ctx context.Context, request transport.JSONRPCRequest,
) (_ *transport.JSONRPCResponse, err error) {
	e.last, err = e.Stdio.SendRequest(ctx, request)
	return e.last, err
}

// args are the arguments of a call.
type args map[string]string

// answer is how a call ended. Its reason is empty unless mcpguard answered in the server's place.
type answer struct {
	text   string
	reason refusal.Reason
	failed bool
}

func (e *editor) call(ctx context.Context, tool string, arguments args) (answer, error) {
	e.last = nil
	result, err := e.client.CallTool(ctx, mcp.CallToolRequest{Params: mcp.CallToolParams{
		Name: tool, Arguments: arguments,
	}})
	if e.last != nil && e.last.Error != nil {
		return answer{e.last.Error.Message, reasonIn(e.last.Error.Data), true}, nil
	}
	if err != nil {
		return answer{}, err
	}
	a := answer{reason: reasonIn(result.Meta), failed: result.IsError}
	for _, content := range result.Content {
		a.text += mcp.GetTextFromContent(content)
	}
	return a, nil
}

// reasonIn reads an error's data or a result's _meta. Whatever else they hold is no refusal.
func reasonIn(holder any) refusal.Reason {
	raw, _ := json.Marshal(holder)
	var fields map[string]refusal.Refusal
	_ = json.Unmarshal(raw, &fields)
	return fields[refusal.Key].Reason
}

// connect runs `mcpguard connect`, as an editor would.
func (s *stage) connect() error {
	cmd := s.command("connect", serverName)
	stdin, err := cmd.StdinPipe()
	if err != nil {
		return err
	}
	// Not StdoutPipe: Wait would close that under the client, which logs it as an error.
	stdout, shimOut := io.Pipe()
	cmd.Stdout = shimOut
	s.shim, err = start(cmd)
	if err != nil {
		return err
	}
	go func() {
		<-s.shim.exited
		_ = shimOut.Close()
	}()
	s.editor = &editor{Stdio: transport.NewIO(stdout, stdin, nil)}
	s.editor.client = client.NewClient(s.editor)
	if err := s.editor.client.Start(s.ctx); err != nil {
		return err
	}
	_, err = s.editor.client.Initialize(s.ctx, mcp.InitializeRequest{
		Params: mcp.InitializeParams{ClientInfo: mcp.Implementation{Name: "demo", Version: "1"}},
	})
	return err
}

func (s *stage) list() {
	listing, err := s.editor.client.ListTools(s.ctx, mcp.ListToolsRequest{})
	if !s.must(err) {
		return
	}
	var names []string
	for _, tool := range listing.Tools {
		names = append(names, tool.Name)
	}
	s.show(s.style.Dim, "listed", strings.Join(names, ", "))
}

// call prints how a call ended, whatever the scene expects.
func (s *stage) call(tool string, arguments args) answer {
	a, err := s.editor.call(s.ctx, tool, arguments)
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
