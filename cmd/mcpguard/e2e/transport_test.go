//go:build unix

package e2e

import (
	"crypto/rand"
	"testing"
	"time"

	"github.com/mcpguard/mcpguard/internal/sys/limits"
)

const endpointEvent = "event: endpoint\ndata: /messages\n\n"

// greetBySSE plays the handshake of HTTP+SSE from its GET on.
func (f *farSide) greetBySSE(e *editor) {
	f.w.Helper()
	stream := f.next(f.gets).stream().write(endpointEvent)
	h := f.post("initialize")
	f.w.sameText(h.r.URL.Path, "/messages")
	h.reply(202, "")
	stream.event(result(`"i"`, welcome))
	e.expect(result(`"i"`, welcome))
}

func TestTheTransportIsToldByTheFirstAnswer(t *testing.T) {
	for name, answer := range map[string]func(*hit){
		"its stream":  func(h *hit) { h.stream().write(endpointEvent) },
		"accepted":    func(h *hit) { h.reply(202, "") },
		"a page":      func(h *hit) { h.reply(200, "<html>", "Content-Type", "text/html") },
		"other JSON":  func(h *hit) { h.reply(200, `{"ok":true}`) },
		"a crash":     func(h *hit) { h.reply(500, "") },
		"a bad media": func(h *hit) { h.reply(415, "") },
	} {
		t.Run(name, func(t *testing.T) {
			e, f := newWorld(t).remote("")
			e.send(initialize)
			answer(f.post("initialize"))
			f.greetBySSE(e)
		})
	}
	t.Run("a refused POST, and a stream that starts late", func(t *testing.T) {
		e, f := newWorld(t).remote("")
		e.send(initialize)
		f.post("initialize").reply(405, "")
		time.Sleep(limits.SSEGuess + time.Second)
		f.greetBySSE(e)
	})
	t.Run("a probe that gets its stream", func(t *testing.T) {
		w := newWorld(t)
		e, f := w.remote("")
		e.send(request(0, "server/discover", modern))
		f.post("server/discover").stream().write(endpointEvent)
		w.sameText(field(e.next(), "error", "code"), "-32601")
	})
	t.Run("an error, and a stream that stays quiet", func(t *testing.T) {
		w := newWorld(t)
		e, f := w.remote("")
		e.send(initialize)
		f.post("initialize").reply(400, "")
		f.next(f.gets).stream()
		w.contains(e.refusal(`"i"`, "unavailable"), "HTTP 400")
	})
}

func TestTheTransportThatTheConfigNames(t *testing.T) {
	t.Run("sse", func(t *testing.T) {
		w := newWorld(t)
		e, f := w.remote(`transport = "sse"`)
		e.send(request(0, "server/discover", modern))
		w.sameText(field(e.next(), "error", "code"), "-32601")
		e.send(initialize)
		f.greetBySSE(e)
	})
	t.Run("http", func(t *testing.T) {
		w := newWorld(t)
		e, f := w.remote(`transport = "http"`)
		e.send(initialize)
		f.post("initialize").reply(405, "")
		if w.contains(e.refusal(`"i"`, "unavailable"), "405"); len(f.gets) > 0 {
			t.Error("the other transport was tried")
		}
	})
}

func TestCookiesStayWithTheirSession(t *testing.T) {
	w := newWorld(t)
	first, f := w.remote(`start = "eager"`) // or the second session may be answered from the first's record
	for _, e := range []*editor{first, w.connect()} {
		cookie := "node=" + rand.Text()
		e.send(initialize, initialized)
		f.post("initialize").has("Cookie", "").answer(welcome, "Mcp-Session-Id", "one", "Set-Cookie", cookie+"; Path=/; HttpOnly")
		f.post("notifications/initialized").has("Cookie", cookie).reply(202, "")
		f.next(f.gets).has("Cookie", cookie).reply(405, "")
		w.inNoFile(cookie)
	}
}

func TestAConfiguredCookieIsNotTheServersToReplace(t *testing.T) {
	e, f := newWorld(t).remote(`headers.cookie = "sid=mine"`)
	e.send(initialize, initialized)
	f.post("initialize").answer(welcome, "Set-Cookie", "sid=other")
	f.post("notifications/initialized").has("Cookie", "sid=mine").reply(202, "", "Set-Cookie", "node=1")
	f.next(f.gets).has("Cookie", "sid=mine; node=1").reply(405, "")
}
