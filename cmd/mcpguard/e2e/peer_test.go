//go:build unix

package e2e

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"time"
)

const modern = `"_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28","io.modelcontextprotocol/clientCapabilities":{"roots":{}},` +
	`"io.modelcontextprotocol/clientInfo":{"name":"modern-editor","version":"1"}}`

const (
	initialize  = `{"jsonrpc":"2.0","id":"i","method":"initialize","params":{"protocolVersion":"2025-06-18","capabilities":{"roots":{}},"clientInfo":{"name":"test-editor","version":"1"}}}`
	welcome     = `{"protocolVersion":"2025-06-18","capabilities":{"tools":{"listChanged":true}},"serverInfo":{"name":"puppet","version":"1"}}`
	initialized = `{"jsonrpc":"2.0","method":"notifications/initialized"}`
	done        = `{"content":[{"type":"text","text":"done"}]}`
)

func request(id any, method, params string) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":%v,"method":%q,"params":{%s}}`, id, method, params)
}

func notification(method, params string) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","method":%q,"params":{%s}}`, method, params)
}

func result(id any, body string) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":%v,"result":%s}`, id, body)
}

func call(id any, tool string, more ...string) string {
	return request(id, "tools/call", strings.Join(append([]string{`"name":"` + tool + `"`}, more...), ","))
}

func cancel(id any) string {
	return notification("notifications/cancelled", fmt.Sprintf(`"requestId":%v`, id))
}

// page is the result of a tools/list.
func page(next string, names ...string) string {
	var tools []string
	for _, name := range names {
		tools = append(tools, `{"name":"`+name+`","inputSchema":{"type":"object"}}`)
	}
	if next != "" {
		next = `,"nextCursor":"` + next + `"`
	}
	return `{"tools":[` + strings.Join(tools, ",") + `]` + next + `}`
}

// field returns the JSON at a path, or "".
func field(text string, path ...string) string {
	for _, key := range path {
		var object map[string]json.RawMessage
		_ = json.Unmarshal([]byte(text), &object)
		text = string(object[key])
	}
	return text
}

// peer is one end of a conversation in lines.
type peer struct {
	w     *world
	name  string
	out   io.WriteCloser
	lines chan string
}

func (w *world) newPeer(name string, in io.Reader, out io.WriteCloser) *peer {
	p := &peer{w, name, out, make(chan string, 4096)}
	go func() {
		defer close(p.lines)
		for reader := bufio.NewReader(in); ; {
			line, err := reader.ReadString('\n')
			if err != nil {
				return
			}
			p.lines <- strings.TrimSuffix(line, "\n")
		}
	}()
	w.Cleanup(func() { _ = out.Close() })
	return p
}

func (p *peer) send(lines ...string) {
	p.w.Helper()
	_, err := io.WriteString(p.out, strings.Join(lines, "\n")+"\n")
	must(p.w.T, err)
}

func (p *peer) next() string {
	p.w.Helper()
	select {
	case line, open := <-p.lines:
		if !open {
			p.w.Fatalf("the %s has ended", p.name)
		}
		return line
	case <-time.After(patience):
		p.w.Fatalf("nothing reached the %s", p.name)
		return ""
	}
}

func (p *peer) expect(want string) {
	p.w.Helper()
	if got := p.next(); got != want {
		p.w.Fatalf("the %s got\n%.500s\nin place of\n%.500s", p.name, got, want)
	}
}

// take returns the next message, which must have this method.
func (p *peer) take(method string) string {
	p.w.Helper()
	line := p.next()
	if field(line, "method") != strconv.Quote(method) {
		p.w.Fatalf("the %s got %.500s in place of %s", p.name, line, method)
	}
	return line
}

// answer gives the next request, which must have this method, a result. It returns the request.
func (p *peer) answer(method, body string) string {
	p.w.Helper()
	line := p.take(method)
	p.send(result(field(line, "id"), body))
	return line
}

// refusal returns the next message, which must refuse the id for this reason.
func (p *peer) refusal(id any, reason string) string {
	p.w.Helper()
	line := p.next()
	p.w.isRefusal(line, id, reason)
	return line
}

func (w *world) isRefusal(line string, id any, reason string) {
	w.Helper()
	got := field(line, "error", "data", "mcpguard/refusal", "reason") + field(line, "result", "_meta", "mcpguard/refusal", "reason")
	if got != strconv.Quote(reason) || field(line, "id") != fmt.Sprint(id) || !strings.Contains(line, `":"mcpguard: `) {
		w.Fatalf("got %.600s in place of %s for id %v", line, reason, id)
	}
}

// pass sends a line, and checks that it is the next to arrive, byte for byte. So nothing else did.
func pass(from, to *peer, line string) {
	from.w.Helper()
	from.send(line)
	to.expect(line)
}

type lockedBuffer struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (b *lockedBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *lockedBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

type editor struct {
	*peer
	shim   *exec.Cmd
	stderr lockedBuffer
}

func (w *world) connect(adjust ...func(*exec.Cmd)) *editor {
	e := &editor{shim: w.command("connect", "s")}
	stdin, err := e.shim.StdinPipe()
	must(w.T, err)
	stdout, err := e.shim.StdoutPipe()
	must(w.T, err)
	e.shim.Stderr = &e.stderr
	for _, change := range adjust {
		change(e.shim)
	}
	must(w.T, e.shim.Start())
	e.peer = w.newPeer("editor", stdout, stdin)
	w.Cleanup(func() {
		_ = e.shim.Process.Kill()
		_ = e.shim.Wait()
	})
	return e
}

type server struct {
	*peer
	launch
}

// accept waits for the next server process to start.
func (w *world) accept() *server {
	w.Helper()
	_ = w.puppets.SetDeadline(time.Now().Add(patience))
	conn, err := w.puppets.Accept()
	must(w.T, err)
	s := &server{peer: w.newPeer("server", conn, conn)}
	must(w.T, json.Unmarshal([]byte(s.next()), &s.launch))
	return s
}

// open is a session that has shaken hands and, if tools are given, listed them.
func (w *world) open(tools ...string) (*editor, *server) {
	w.Helper()
	e := w.connect()
	s := w.accept()
	pass(e.peer, s.peer, initialize)
	pass(s.peer, e.peer, result(`"i"`, welcome))
	pass(e.peer, s.peer, initialized)
	if tools != nil {
		e.list(s, "", page("", tools...))
	}
	return e, s
}

// replayed accepts a new process, which must first get the editor's handshake.
func (w *world) replayed() *server {
	w.Helper()
	s := w.accept()
	if got := s.answer("initialize", welcome); field(got, "params") != field(initialize, "params") {
		w.Fatalf("the handshake changed: %s", got)
	}
	s.expect(initialized)
	return s
}

// resumed is a replayed process that a call waits for, and whose list is therefore read first.
func (w *world) resumed(tools ...string) *server {
	w.Helper()
	s := w.replayed()
	s.answer("tools/list", page("", tools...))
	return s
}

// worksAgain makes the first call to a new process.
func (e *editor) worksAgain(s *server, tool string) {
	e.w.Helper()
	e.send(call(`"w"`, tool))
	s.answer("tools/list", page("", tool))
	s.expect(call(`"w"`, tool))
	pass(s.peer, e.peer, result(`"w"`, done))
}

func (e *editor) list(s *server, cursor, answer string) {
	e.w.Helper()
	if cursor != "" {
		cursor = `"cursor":"` + cursor + `"`
	}
	pass(e.peer, s.peer, request(`"l"`, "tools/list", cursor))
	pass(s.peer, e.peer, result(`"l"`, answer))
}

// works makes a whole call.
func (e *editor) works(s *server, tool string) {
	e.w.Helper()
	pass(e.peer, s.peer, call(`"w"`, tool))
	pass(s.peer, e.peer, result(`"w"`, done))
}

func (s *server) print(stream, text string) { s.send("!" + stream + " " + strconv.Quote(text)) }

// spawn starts a grandchild that is hard to end, and returns its pid.
func (s *server) spawn() int {
	s.send("!spawn")
	pid, err := strconv.Atoi(s.next())
	must(s.w.T, err)
	return pid
}
