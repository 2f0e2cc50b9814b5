package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/mcpguard/mcpguard/internal/home/control"
)

// token is a session over HTTP.
type token struct {
	*editor
	issued  control.NewToken
	session string

	unused chan connection
}

// connection takes one request at a time. A shared transport dials spare ones, which the door closes after a while.
type connection struct {
	*http.Transport
	daemon uint64 // the count of daemonDown that it dates from
}

func (e *editor) newToken() *token {
	t := &token{editor: e, unused: make(chan connection, 4*callsInFlight)}
	e.must(json.Unmarshal(e.command("", "token", "new", e.server, "--agent", e.name, "--ttl", "30d", "--json"), &t.issued))
	return t
}

// take never returns one to an earlier daemon, so that only a call that meets a daemon's end is excused.
func (t *token) take() connection {
	for now := t.daemonDown.Load(); ; {
		select {
		case c := <-t.unused:
			if c.daemon == now {
				return c
			}
			c.CloseIdleConnections()
		default:
			return connection{&http.Transport{IdleConnTimeout: 30 * time.Second}, now}
		}
	}
}

func (t *token) ask(m message, cancel <-chan time.Time) ([]byte, error) {
	ctx, hangUp := context.WithTimeout(context.Background(), patience)
	defer hangUp()
	var answer []byte
	done := make(chan error, 1)
	c, began := t.take(), time.Now()
	go func() {
		var err error
		answer, err = t.post(ctx, c.Transport, m)
		done <- err
	}()
	select {
	case err := <-done:
		if err != nil && t.daemonDown.touchedSince(c.daemon) {
			err = errCut
		} else if err != nil {
			err = fmt.Errorf("%w, after %v", err, time.Since(began)) // the door waits only so long for a header
		}
		t.unused <- c
		return answer, err
	case <-cancel:
		defer c.CloseIdleConnections()
		if !t.modern {
			t.tell(cancellation(m))
		}
		return nil, errCancelled
	}
}

func (t *token) tell(m message) { _, _ = t.ask(m, nil) }

func (t *token) post(ctx context.Context, transport *http.Transport, m message) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, t.issued.URL, bytes.NewReader(m.bytes()))
	if err != nil {
		return nil, err
	}
	request.Header = http.Header{
		"Authorization": {"Bearer " + t.issued.Token}, "Content-Type": {"application/json"},
		"Accept": {"application/json, text/event-stream"},
	}
	switch {
	case t.modern:
		request.Header.Set("Mcp-Protocol-Version", modernVersion)
		request.Header.Set("Mcp-Method", m.method)
		if m.tool != "" {
			request.Header.Set("Mcp-Name", m.tool)
		}
	case m.method != "initialize":
		request.Header.Set("Mcp-Session-Id", t.session)
	}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	switch {
	case err != nil:
		return nil, err
	case response.StatusCode != http.StatusOK && !bytes.Contains(body, fmt.Appendf(nil, `"id":%d,`, m.id)):
		return nil, fmt.Errorf("%s: %s", response.Status, body)
	case m.method == "initialize":
		t.session = response.Header.Get("Mcp-Session-Id")
	}
	if response.Header.Get("Content-Type") != "text/event-stream" {
		return body, nil
	}
	var answers [][]byte
	for line := range bytes.Lines(body) {
		if data, is := bytes.CutPrefix(line, []byte("data:")); is && !bytes.Contains(data, []byte(`"method":`)) {
			answers = append(answers, data)
		}
	}
	if len(answers) != 1 {
		return nil, fmt.Errorf("a stream with %d answers: %.300s", len(answers), body)
	}
	return answers[0], nil
}

func (t *token) close() {
	t.command("", "token", "revoke", t.issued.ID)
	for len(t.unused) > 0 {
		(<-t.unused).CloseIdleConnections()
	}
}
