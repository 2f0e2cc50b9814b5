//go:build unix

package e2e

import (
	"bufio"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/mcpguard/mcpguard/internal/home/control"
)

// webClient holds one token and, after greet, one legacy session.
type webClient struct {
	w *world
	control.NewToken
	session string
}

func (w *world) newToken(args ...string) *webClient {
	c := &webClient{w: w}
	must(w.T, json.Unmarshal([]byte(w.run(append([]string{"token", "new", "s", "--json"}, args...)...)), &c.NewToken))
	return c
}

// response is a request under way. Its peer yields the JSON body, or each event's data.
type response struct {
	*peer
	hangUp  func()
	arrived chan struct{}
	head    *http.Response
}

type nopWriteCloser struct{ io.Writer }

func (nopWriteCloser) Close() error { return nil }

// do sends a request as a good client would. headers are "Name: value" to set, or "Name:" to leave out.
func (c *webClient) do(method, body string, headers ...string) *response {
	ctx, hangUp := context.WithCancel(c.w.Context())
	r, err := http.NewRequestWithContext(ctx, method, c.URL, strings.NewReader(body))
	must(c.w.T, err)
	text := func(path ...string) string { return strings.Trim(field(body, path...), `"`) }
	usual := []string{
		"Authorization: Bearer " + c.Token, "Content-Type: application/json", "Accept: application/json, text/event-stream", "Mcp-Session-Id: " + c.session,
	}
	if version := text("params", "_meta", "io.modelcontextprotocol/protocolVersion"); version != "" {
		usual = append(usual, "Mcp-Protocol-Version: "+version, "Mcp-Method: "+text("method"), "Mcp-Name: "+text("params", "name"))
	}
	for _, header := range append(usual, headers...) {
		name, value, _ := strings.Cut(header, ":")
		if r.Header.Set(name, strings.TrimSpace(value)); strings.TrimSpace(value) == "" {
			r.Header.Del(name)
		}
	}
	r.Host, r.Close = r.Header.Get("Host"), true
	messages, feed := io.Pipe()
	out := &response{peer: c.w.newPeer("HTTP client", messages, nopWriteCloser{}), hangUp: hangUp, arrived: make(chan struct{})}
	go func() {
		defer func() { _ = feed.Close() }()
		head, err := new(http.Transport).RoundTrip(r)
		out.head = head
		if close(out.arrived); err != nil {
			return
		}
		defer func() { _ = head.Body.Close() }()
		for lines := bufio.NewReader(head.Body); err == nil; {
			var line string
			line, err = lines.ReadString('\n')
			if data := strings.TrimSpace(strings.TrimPrefix(line, "data: ")); data != "" && strings.Contains("{[", data[:1]) {
				_, _ = io.WriteString(feed, data+"\n")
			}
		}
	}()
	return out
}

func (c *webClient) post(body string, headers ...string) *response {
	return c.do(http.MethodPost, body, headers...)
}

func (r *response) status(want int) *response {
	r.w.Helper()
	r.w.eventually("a response", func() bool {
		select {
		case <-r.arrived:
			return true
		default:
			return false
		}
	})
	if r.head == nil {
		r.w.Fatalf("the request failed, in place of status %d", want)
	}
	if r.head.StatusCode != want {
		time.AfterFunc(time.Second, r.hangUp) // a stream may never send a line
		r.w.Fatalf("status %d in place of %d: %s", r.head.StatusCode, want, <-r.lines)
	}
	return r
}

func (r *response) ends() {
	r.w.Helper()
	r.w.eventually("the stream's end", func() bool {
		select {
		case line, open := <-r.lines:
			if open {
				r.w.Fatalf("got %s in place of the end", line)
			}
			return true
		default:
			return false
		}
	})
}

// exchange posts a request that must reach the server unchanged, and whose answer must come back so.
func (c *webClient) exchange(s *server, line, answer string, headers ...string) *response {
	c.w.Helper()
	r := c.post(line, headers...)
	s.expect(line)
	pass(s.peer, r.peer, result(field(line, "id"), answer))
	return r.status(http.StatusOK)
}

// greet opens a legacy session under the same token.
func (c *webClient) greet(tools ...string) (*webClient, *server) {
	c.w.Helper()
	legacy := &webClient{w: c.w, NewToken: c.NewToken}
	r := legacy.post(initialize)
	s := c.w.accept()
	s.answer("initialize", welcome)
	legacy.session = r.status(http.StatusOK).head.Header.Get("Mcp-Session-Id")
	legacy.post(initialized).status(http.StatusAccepted)
	s.expect(initialized)
	if tools != nil {
		legacy.exchange(s, request(`"l"`, "tools/list", ""), page("", tools...))
	}
	return legacy, s
}

const discovered = `{"resultType":"complete","supportedVersions":["2026-07-28"],"capabilities":{"tools":{}}}`

// discover starts the token's own session on a modern server.
func (c *webClient) discover(list string) *server {
	c.w.Helper()
	r := c.post(request(0, "server/discover", modern))
	s := c.w.accept()
	s.answer("server/discover", discovered)
	r.status(http.StatusOK).expect(result(0, discovered))
	c.exchange(s, request(`"l"`, "tools/list", modern), list)
	return s
}
