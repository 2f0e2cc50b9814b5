package front

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mcpguard/mcpguard/internal/sys/limits"
)

// pipes is a listener whose connections keep to the fake clock.
type pipes chan net.Conn

func (p pipes) Accept() (net.Conn, error) {
	if conn, open := <-p; open {
		return conn, nil
	}
	return nil, net.ErrClosed
}
func (p pipes) Close() error { close(p); return nil }
func (pipes) Addr() net.Addr { return nil }

func (r *rig) serve() pipes {
	p := make(pipes)
	go func() { _ = r.web.server.Serve(p) }()
	return p
}

func (p pipes) dial(text string) net.Conn {
	near, far := net.Pipe()
	p <- far
	go func() { _, _ = io.WriteString(near, text) }()
	return near
}

// rest is what the front sends until it hangs up, which it must within the given time.
func rest(t *testing.T, conn net.Conn, within time.Duration) string {
	t.Helper()
	defer func() { _ = conn.Close() }()
	_ = conn.SetReadDeadline(time.Now().Add(within))
	text, err := io.ReadAll(conn)
	if err != nil {
		t.Errorf("still open after %v, with %.100q", within, text)
	}
	return string(text)
}

const (
	greeting = `{"jsonrpc":"2.0","id":1,"method":"initialize","params":{}}`
	jsonBody = "Content-Type: application/json\r\n"
)

func (r *rig) head(request string) string {
	return request + " HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer " + r.token + "\r\n"
}

func TestRequestsAsTheyAreOnTheWire(t *testing.T) {
	onFakeClock(t, map[string]time.Duration{"initialize": 0}, func(t *testing.T, r *rig) {
		p := r.serve()
		r.web.host.Config().AllowOrigins = []string{"https://app.example"}
		const last, page, asks = "Connection: close\r\n", "Origin: https://app.example\r\n", "Access-Control-Request-Method: POST\r\n"
		post, whole := r.head("POST /mcp/s")+jsonBody+last, fmt.Sprintf("Content-Length: %d\r\n\r\n%s", len(greeting), greeting)
		tokenless := func(request string) string { return request + " HTTP/1.1\r\nHost: localhost\r\n" + last }
		chunked := func(size int) string {
			return fmt.Sprintf("Transfer-Encoding: chunked\r\n\r\n%x\r\n%s%s\r\n0\r\n\r\n", size, greeting, strings.Repeat(" ", size-len(greeting)))
		}
		padded := func(size int) string { return "X-Pad: " + strings.Repeat("x", size) + "\r\n" }
		for name, c := range map[string]struct {
			text   string
			status int
		}{
			"plain":                   {post + whole, 200},
			"two types":               {post + jsonBody + whole, 415},
			"two tokens":              {post + "Authorization: Bearer " + r.token + "\r\n" + whole, 401},
			"same site":               {post + "Sec-Fetch-Site: same-site\r\n" + whole, 403},
			"same origin":             {post + "Sec-Fetch-Site: same-origin\r\n" + whole, 200},
			"long headers":            {post + padded(limits.HeaderBytes/2) + whole, 200},
			"barely too long headers": {post + padded(limits.HeaderBytes+100) + whole, 431},
			"too long headers":        {post + padded(2*limits.HeaderBytes) + whole, 431},
			"chunked":                 {post + chunked(1000), 200},
			"chunked, too long":       {post + chunked(limits.MessageBytes+1), 413},
			"OPTIONS *":               {tokenless("OPTIONS *") + "\r\n", 401},
			"preflight":               {tokenless("OPTIONS /mcp/s") + page + asks + "\r\n", 204},
			"preflight, no origin":    {tokenless("OPTIONS /mcp/s") + asks + "\r\n", 401},
			"preflight, own origin":   {tokenless("OPTIONS /mcp/s") + "Origin: http://localhost\r\n" + asks + "\r\n", 401},
			"preflight, no method":    {tokenless("OPTIONS /mcp/s") + page + "\r\n", 401},
			"preflight by GET":        {tokenless("GET /mcp/s") + page + asks + "\r\n", 401},
			"preflight with a body":   {tokenless("OPTIONS /mcp/s") + page + asks + jsonBody + whole, 401},
		} {
			before := len(r.servers)
			got := rest(t, p.dial(c.text), time.Minute)
			if !strings.HasPrefix(got, fmt.Sprint("HTTP/1.1 ", c.status)) || (len(r.servers) > before) != (c.status == http.StatusOK) {
				t.Errorf("%s: %d new servers, and %.200q", name, len(r.servers)-before, got)
			}
		}
	})
}

func TestABodyThatNeverComesIsNotWaitedFor(t *testing.T) {
	onFakeClock(t, map[string]time.Duration{"initialize": 0}, func(t *testing.T, r *rig) {
		p := r.serve()
		r.post("initialize", "")
		inSession := "Mcp-Session-Id: " + r.sessionID + "\r\n"
		expect := func(conn net.Conn, status string, within time.Duration) {
			t.Helper()
			if got := rest(t, conn, within); !strings.HasPrefix(got, "HTTP/1.1 "+status) {
				t.Errorf("got %.100q in place of %s", got, status)
			}
		}
		promise := func(head string) net.Conn { return p.dial(head + jsonBody + "Content-Length: 5\r\n\r\n") }
		const soon = 3 * time.Second
		expect(promise("POST /mcp/s HTTP/1.1\r\nHost: localhost\r\n"), "401", soon)
		expect(promise(r.head("POST /elsewhere")), "404", soon)
		expect(promise(r.head("PUT /mcp/s")), "405", soon)
		expect(promise(r.head("POST /mcp/s")+"Accept: text/html\r\n"), "406", soon)
		expect(promise(r.head("POST /mcp/s")), "408", limits.TransferTime+soon)
		get, deleted := promise(r.head("GET /mcp/s")+inSession), make(chan struct{})
		time.AfterFunc(time.Second, func() {
			defer close(deleted)
			expect(promise(r.head("DELETE /mcp/s")+inSession), "200", soon)
		})
		expect(get, "200", soon)
		<-deleted
	})
}

func TestTheOldestStrangerMakesRoom(t *testing.T) {
	onFakeClock(t, nil, func(t *testing.T, r *rig) {
		p := r.serve()
		arrive := func(text string) net.Conn {
			conn := p.dial(text)
			synctest.Wait()
			return conn
		}
		conns := []net.Conn{arrive(r.head("POST /mcp/s") + jsonBody + "Content-Length: 5\r\n\r\n")}
		for range limits.Strangers + 1 {
			conns = append(conns, arrive("POST"))
		}
		for i, conn := range conns {
			if _, err := conn.Write([]byte(" ")); (err != nil) != (i == 1) {
				t.Errorf("connection %d: %v", i, err)
			}
			_ = conn.Close()
		}
	})
}
