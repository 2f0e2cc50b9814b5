//go:build unix

package e2e

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"slices"
	"strconv"
	"time"
)

// farSide is a remote server that the test plays, one HTTP request at a time.
type farSide struct {
	w *world
	*httptest.Server
	posts, gets, deletes chan *hit
}

// hit is a request that has arrived and waits for its response.
type hit struct {
	w    *world
	r    *http.Request
	body string
	acts chan func(http.ResponseWriter)
	gone chan struct{}
}

func (w *world) newFarSide() *farSide {
	f := &farSide{w: w, posts: make(chan *hit, 64), gets: make(chan *hit, 64), deletes: make(chan *hit, 64)}
	f.Server = httptest.NewUnstartedServer(http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		h := &hit{w, r, string(body), make(chan func(http.ResponseWriter), 16), make(chan struct{})}
		defer close(h.gone)
		map[string]chan *hit{"POST": f.posts, "GET": f.gets, "DELETE": f.deletes}[r.Method] <- h
		for r.Method != http.MethodDelete {
			select {
			case act, more := <-h.acts:
				if !more {
					return
				}
				act(out)
				_ = http.NewResponseController(out).Flush()
			case <-r.Context().Done():
				return
			}
		}
	}))
	w.Cleanup(func() {
		f.CloseClientConnections()
		go f.Close() // a live daemon may still open a stream
	})
	return f
}

// remote makes the server "s" one that the test plays, and connects an editor.
func (w *world) remote(keys string, adjust ...func(*exec.Cmd)) (*editor, *farSide) {
	f := w.newFarSide()
	f.Start()
	w.writeConfig(fmt.Sprintf("[servers.s]\nurl = \"%s/mcp\"\n%s\n", f.URL, keys))
	return w.connect(adjust...), f
}

func (f *farSide) next(from chan *hit) *hit {
	f.w.Helper()
	select {
	case h := <-from:
		return h
	case <-time.After(patience):
		f.w.Fatal("no request came")
		return nil
	}
}

// post returns the next POST, which must have this method.
func (f *farSide) post(method string) *hit {
	f.w.Helper()
	h := f.next(f.posts)
	if field(h.body, "method") != strconv.Quote(method) {
		f.w.Fatalf("got %s in place of %s", h.body, method)
	}
	return h
}

// greet plays a legacy handshake, and gives the session an id.
func (f *farSide) greet(session string) {
	f.w.Helper()
	f.post("initialize").has("Mcp-Session-Id", "").answer(welcome, "Mcp-Session-Id", session)
	f.post("notifications/initialized").has("Mcp-Session-Id", session, "Mcp-Protocol-Version", "2025-06-18").reply(202, "")
}

// shake is a whole legacy opening, with one tool.
func (e *editor) shake(f *farSide) {
	e.w.Helper()
	e.send(initialize, initialized, request(`"l"`, "tools/list", ""))
	f.greet("one")
	f.post("tools/list").answer(page("", "t"))
	e.expect(result(`"i"`, welcome))
	e.expect(result(`"l"`, page("", "t")))
}

// has checks headers, given as name and value. An empty value must be absent.
func (h *hit) has(headers ...string) *hit {
	h.w.Helper()
	for pair := range slices.Chunk(headers, 2) {
		if got := h.r.Header.Get(pair[0]); got != pair[1] {
			h.w.Fatalf("%s is %q in place of %q", pair[0], got, pair[1])
		}
	}
	return h
}

func (h *hit) begin(status int, headers ...string) *hit {
	h.acts <- func(out http.ResponseWriter) {
		for i := 0; i < len(headers); i += 2 {
			out.Header().Set(headers[i], headers[i+1])
		}
		out.WriteHeader(status)
	}
	return h
}

func (h *hit) write(text string) *hit {
	h.acts <- func(out http.ResponseWriter) { _, _ = io.WriteString(out, text) }
	return h
}

func (h *hit) end() { close(h.acts) }

func (h *hit) reply(status int, body string, headers ...string) {
	h.begin(status, append([]string{"Content-Type", "application/json"}, headers...)...).write(body).end()
}

func (h *hit) answer(body string, headers ...string) {
	h.reply(200, result(field(h.body, "id"), body), headers...)
}

func (h *hit) stream() *hit { return h.begin(200, "Content-Type", "Text/Event-Stream; charset=utf-8") }

func (h *hit) event(data string) *hit { return h.write("data: " + data + "\n\n") }

func (h *hit) hungUp() {
	h.w.Helper()
	select {
	case <-h.gone:
	case <-time.After(patience):
		h.w.Fatal("the request is still open")
	}
}
