package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"os/exec"
)

const (
	codeUnsupportedVersion = -32022
	// tries is how often a request is sent: once, and again after each login or change of version.
	tries = 3
)

// editor is a plain stdio client of one `mcpguard connect`, with one request in flight.
type editor struct {
	user   user
	shim   *exec.Cmd
	in     io.WriteCloser
	out    *json.Decoder
	meta   json.RawMessage
	lastID int
}

func openEditor(u user, revision string) (*editor, error) {
	shim := u.mcpguard("connect", serverName)
	shim.Stdout = nil
	in, inErr := shim.StdinPipe()
	out, outErr := shim.StdoutPipe()
	if err := errors.Join(inErr, outErr); err != nil {
		return nil, err
	}
	meta := fmt.Appendf(nil, `{
		"io.modelcontextprotocol/protocolVersion": %q,
		"io.modelcontextprotocol/clientInfo": {"name": "clientdriver", "version": "1"},
		"io.modelcontextprotocol/clientCapabilities": {"roots": {}, "sampling": {}, "elicitation": {}}}`, revision)
	return &editor{user: u, shim: shim, in: in, out: json.NewDecoder(out), meta: meta}, shim.Start()
}

func (e *editor) close() error { return errors.Join(e.in.Close(), e.shim.Wait()) }

// useEverything lists what the server offers, and uses each item once. If calls are given, they are
// made in place of one to each listed tool.
func (e *editor) useEverything(calls []params) error {
	discovered, err := e.request("server/discover", params{})
	if err != nil {
		return err
	}
	for _, kind := range []struct{ name, use string }{{"tools", "call"}, {"resources", "read"}, {"prompts", "get"}} {
		if discovered.Capabilities[kind.name] == nil {
			continue
		}
		list, err := e.request(kind.name+"/list", params{})
		if err != nil {
			return err
		}
		items := list.items()
		if kind.name == "tools" && calls != nil {
			items = calls
		}
		for _, item := range items {
			if err := e.use(kind.name+"/"+kind.use, item); err != nil {
				return err
			}
		}
	}
	return nil
}

// use sends a request, and accepts whatever the server asks of the user.
func (e *editor) use(method string, p params) error {
	got, err := e.request(method, p)
	if err != nil || got.ResultType != "input_required" {
		return err
	}
	p.RequestState, p.InputResponses = got.RequestState, got.InputRequests
	for key := range p.InputResponses {
		p.InputResponses[key] = json.RawMessage(`{"action":"accept","content":{}}`)
	}
	_, err = e.request(method, p)
	return err
}

// request fails only on a refusal that a login does not mend. A server's own error is an answer.
func (e *editor) request(method string, p params) (result, error) {
	for try := 1; ; try++ {
		got, err := e.exchange(method, p)
		if err != nil {
			return result{}, err
		}
		reason, text := got.refusal()
		switch {
		case got.Error.Code == codeUnsupportedVersion && try < tries:
		case reason == "":
			return got.Result, nil
		case reason != "login" || try == tries:
			return result{}, fmt.Errorf("%s was refused (%s): %s", method, reason, text)
		default:
			if err := e.user.logIn(text); err != nil {
				return result{}, err
			}
		}
	}
}

func (e *editor) exchange(method string, p params) (got response, err error) {
	e.lastID++
	p.Meta = e.meta
	if err := json.NewEncoder(e.in).Encode(request{"2.0", e.lastID, method, p}); err != nil {
		return got, err
	}
	for got.ID != e.lastID {
		var line json.RawMessage
		if err := e.out.Decode(&line); err != nil {
			return got, fmt.Errorf("no answer to %s: %w", method, err)
		}
		log.Printf("%s: %.600s", method, line)
		if err := json.Unmarshal(line, &got); err != nil {
			return got, err
		}
	}
	return got, nil
}
