// Package hook is what an agent runs before and after its built-in tools. It judges nothing: it turns the agent's
// words into a call to the server `builtin`, and the daemon's answer back into the agent's words.
package hook

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/mcpguard/mcpguard/cmd/mcpguard/internal/connect"
	"github.com/mcpguard/mcpguard/internal/home"
	"github.com/mcpguard/mcpguard/internal/home/control"
	"github.com/mcpguard/mcpguard/internal/sys/disk"
	"github.com/mcpguard/mcpguard/internal/sys/limits"
	"github.com/mcpguard/mcpguard/internal/sys/proc"
	"github.com/mcpguard/mcpguard/internal/wire"
	"github.com/mcpguard/mcpguard/mcp"
)

// Hook is one run of it.
type Hook struct {
	Home   home.Dir
	Origin *control.Origin
	// Twin reports whether this dialect's agent runs another hook of ours for the same call.
	Twin func(dialect string) bool
}

// refused is the exit code by which every agent takes standard error for a refusal.
const refused = 2

// Run answers the event on stdin, and returns the exit code. With no objection it says nothing, so that the agent's
// own prompts stay.
func (h Hook) Run(ctx context.Context, stdin io.Reader, stdout, stderr io.Writer) int {
	e, err := readEvent(stdin)
	var answer []byte
	switch {
	case err != nil:
	case e.tool == "" || h.Twin(e.name):
	case e.after:
		answer = h.after(ctx, e)
	default:
		answer, err = h.before(ctx, e)
	}
	if err != nil {
		fmt.Fprintf(stderr, "mcpguard: its hook cannot read what the agent sent: %v. The call did not run. If that "+
			"goes on, the user can upgrade mcpguard, or remove the hook from the agent's settings.\n", err)
		return refused
	}
	if answer == nil {
		answer = []byte(e.silence)
	}
	_, _ = stdout.Write(answer)
	return 0
}

func readEvent(stdin io.Reader) (*event, error) {
	text, err := io.ReadAll(io.LimitReader(stdin, limits.MessageBytes+1))
	if len(text) > limits.MessageBytes {
		return nil, fmt.Errorf("it is over %d MiB", limits.MessageBytes>>20)
	}
	text = bytes.TrimSpace(disk.Text(text))
	if err := cmp.Or(err, check(text)); err != nil {
		return nil, err
	}
	return recognise(mcp.Value{Raw: text}.Object())
}

// check stops at a limit, since an agent that has waited too long runs the tool.
func check(event []byte) error {
	tokens := jsontext.NewDecoder(bytes.NewBuffer(event), jsontext.AllowInvalidUTF8(true))
	for range limits.HookParts {
		_, err := tokens.ReadToken()
		switch depth := tokens.StackDepth(); {
		case err != nil || event[0] != '{' || depth == 0 && int(tokens.InputOffset()) < len(event):
			return errors.New("it is not one JSON object, with each key once")
		case depth > limits.Nesting:
			return fmt.Errorf("it has over %d levels of nesting", limits.Nesting)
		case depth == 0:
			return nil
		}
	}
	return fmt.Errorf("it has over %d keys and values", limits.HookParts)
}

func (h Hook) before(ctx context.Context, e *event) ([]byte, error) {
	h.place(e)
	arguments, err := e.arguments(string(h.Origin.Cwd))
	if err != nil {
		return nil, err
	}
	h.Origin.Asks = e.ask != ""
	var why string
	_, refusal := h.exchange(ctx, e, mcp.MethodCallTool, fmt.Sprintf(`"name":%q,"arguments":%s`, e.tool, arguments),
		func(asked *mcp.Message) { why, _ = asked.Params.Get("why").Text() })
	switch {
	case refusal != "":
		return fill(e.deny, wire.Quote(refusal)), nil
	case why != "":
		return fill(e.ask, wire.Quote("mcpguard: "+why)), nil
	}
	return nil, nil
}

// after withholds an output that could not be searched.
func (h Hook) after(ctx context.Context, e *event) []byte {
	output := e.output()
	if !output.Present() {
		return nil
	}
	h.place(e)
	result, refusal := h.exchange(ctx, e, control.MethodOutput,
		fmt.Sprintf(`"tool":%q,"output":%s`, e.tool, oneLine(output.Raw)), nil)
	masked := result.Get("output")
	if refusal != "" {
		masked.Raw = withheld(output, "mcpguard: the tool ran, but its output is withheld, since it could not be "+
			"searched for secrets. That request was answered: "+strings.TrimPrefix(refusal, "mcpguard: "))
	} else if bytes.Equal(masked.Raw, oneLine(output.Raw)) {
		return nil
	}
	if e.asDenial {
		text, isText := masked.Text()
		if !isText {
			text = string(masked.Raw)
		}
		masked.Raw = wire.Quote("The tool ran. This is its output, in which mcpguard has masked secrets:\n" + text)
	}
	return fill(e.replace, masked.Raw)
}

// place has the session be in the agent's project, wherever its shell has gone since. `run` has its own word on that.
func (h Hook) place(e *event) {
	if h.Origin.Beside == nil {
		h.Origin.Cwd = control.Text(cmp.Or(proc.Getenv(h.Origin.Env.Strings(), e.projectVariable), e.project,
			string(h.Origin.Cwd)))
	}
	h.Origin.Builtin = true
}

// exchange makes one request, which starts the daemon if need be. It returns the result, or why there is none.
func (h Hook) exchange(
	ctx context.Context, e *event, method, members string, asked func(*mcp.Message),
) (_ mcp.Object, refusal string) {
	s := connect.Start(ctx, h.Home, h.Origin, io.Discard, func(heard *mcp.Message) {
		if heard.Method == control.MethodAsk && asked != nil {
			asked(heard)
		}
	})
	defer s.Input.Close()
	answers := make(chan *mcp.Message, 1)
	s.Request(method, fmt.Appendf(nil, `{%s,"_meta":{%q:%q,%q:{},%q:{"name":%q,"version":""}}}`, members,
		mcp.MetaVersion, connect.ModernRevision, mcp.MetaCapabilities, mcp.MetaClient, e.client),
		func(answer *mcp.Message) { answers <- answer })
	select {
	case answer := <-answers:
		if answer.Failed() {
			return mcp.Object{}, cmp.Or(text(answer.Error, "message"), "mcpguard: refused")
		}
		for _, block := range answer.Result.Get("content").Items() {
			refusal += text(block.Object(), "text")
		}
		return answer.Result, refusal
	case <-time.After(limits.HookWait): // before the agent gives up, and takes that for a yes
		return mcp.Object{}, "mcpguard: its daemon did not answer in time, so the call did not run. The user can " +
			"look at `mcpguard status`."
	}
}

func fill(form string, value []byte) []byte {
	return append(bytes.ReplaceAll([]byte(form), []byte("$"), value), '\n')
}

// oneLine drops the line breaks of a JSON text, which are never inside its strings.
func oneLine(doc []byte) []byte {
	return bytes.ReplaceAll(bytes.ReplaceAll(doc, []byte("\n"), nil), []byte("\r"), nil)
}

// withheld keeps an output's shape, since Claude Code ignores a replacement of another.
func withheld(output mcp.Value, notice string) []byte {
	switch output.Raw[0] {
	case '{':
		return output.Object().Rewrite(func(name string, value []byte) []byte {
			if name == "type" || name == "mode" || string(value) == `""` {
				return value
			}
			return withheld(mcp.Value{Raw: value}, notice)
		})
	case '[':
		return []byte("[]")
	case '"':
		return wire.Quote(notice)
	}
	return output.Raw
}
