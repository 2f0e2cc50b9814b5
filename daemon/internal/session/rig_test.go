package session

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mcpguard/mcpguard/daemon/internal/consent"
	"github.com/mcpguard/mcpguard/daemon/internal/lazy"
	"github.com/mcpguard/mcpguard/daemon/internal/retry"
	"github.com/mcpguard/mcpguard/daemon/internal/telemetry"
	"github.com/mcpguard/mcpguard/internal/home"
	"github.com/mcpguard/mcpguard/internal/home/audit"
	"github.com/mcpguard/mcpguard/internal/home/config"
	"github.com/mcpguard/mcpguard/internal/home/control"
	"github.com/mcpguard/mcpguard/internal/home/ledger"
	"github.com/mcpguard/mcpguard/internal/policy/mask"
	"github.com/mcpguard/mcpguard/internal/policy/pins"
	"github.com/mcpguard/mcpguard/internal/policy/results"
	"github.com/mcpguard/mcpguard/internal/sys/disk"
	"github.com/mcpguard/mcpguard/mcp"
)

const (
	toolList = `{"tools":[{"name":"pay"},{"name":"edit"},{"name":"look","annotations":{"readOnlyHint":true}},{"name":"put","annotations":{"idempotentHint":true}}]}`
	modern   = `"_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28","io.modelcontextprotocol/clientCapabilities":{}}`
)

func text(words string) string {
	return `{"content":[{"type":"text","text":` + strconv.Quote(words) + `}]}`
}

// rig is a host on a fake clock. Its servers answer the opening requests, and leave the rest to the test.
type rig struct {
	*testing.T
	host     *Host
	home     home.Dir
	defaults string

	mu      sync.Mutex
	cfg     *config.Config
	revoked ledger.Revoked
	results map[string]string // by method
	broken  error             // no server starts
	servers []*fakeServer
	log     []audit.Record
}

// story runs with a server "s" that has these keys. Every session gets its process at once.
func story(t *testing.T, name, keys string, tell func(*rig)) {
	tellWith(t, name, "defaults.start = \"eager\"", keys, tell)
}

func lazyStory(t *testing.T, name, keys string, tell func(*rig)) { tellWith(t, name, "", keys, tell) }

func tellWith(t *testing.T, name, defaults, keys string, tell func(*rig)) {
	t.Run(name, func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			g := &rig{T: t, defaults: defaults, home: home.Dir(t.TempDir()), results: map[string]string{
				mcp.MethodInitialize: `{"protocolVersion":"2025-11-25","capabilities":{}}`, mcp.MethodListTools: toolList,
				mcp.MethodPing: "{}", mcp.MethodSetLevel: "{}", mcp.MethodSubscribe: "{}", mcp.MethodUnsubscribe: "{}",
			}}
			g.configure(keys)
			g.boot()
			tell(g)
		})
	})
}

func (g *rig) must(err error) {
	g.Helper()
	if err != nil {
		g.Fatal(err)
	}
}

func table(name string) string {
	self, _ := os.Executable()
	return fmt.Sprintf("\n[servers.%s]\ncommand = %q\n", name, self)
}

func (g *rig) configure(keys string) {
	g.must(os.WriteFile(g.home.Config(), []byte(g.defaults+table("s")+keys), 0o600))
	cfg, err := config.Load(g.home.Config())
	g.must(err)
	g.with(func() { g.cfg = cfg })
	if g.host != nil {
		g.reconfigure()
	}
}

func (g *rig) reconfigure() {
	for _, s := range g.host.Sessions() {
		s.Reconfigure(false)
	}
	synctest.Wait()
}

func (g *rig) with(do func()) {
	g.mu.Lock()
	defer g.mu.Unlock()
	do()
}

// boot starts a daemon's worth of state from the home.
func (g *rig) boot() {
	secrets, log := new(mask.Set), slog.New(slog.DiscardHandler)
	keep := func(r audit.Record) error {
		r.Arguments = bytes.Clone(r.Arguments)
		g.with(func() { g.log = append(g.log, r) })
		return nil
	}
	h := &Host{
		Home:   string(g.home),
		Config: func() (cfg *config.Config) { g.with(func() { cfg = g.cfg }); return cfg }, ConfigProblem: func() error { return nil },
		Revoked: func() (list ledger.Revoked) { g.with(func() { list = g.revoked }); return list },
		Start:   g.start, Record: keep, Report: func(string, *control.Problem) {}, Pins: pins.NewShelf(g.home), Secrets: secrets, Log: log,
		Records: &lazy.Shelf{Home: g.home}, Spool: &results.Spool{Home: g.home}, Drift: results.NewDriftWatcher(g.home, keep), Traces: telemetry.New(g.home, secrets, log),
	}
	h.Desk = &consent.Desk{Record: keep, Notify: func(string, string) {}, Answered: func() {
		for _, s := range h.Sessions() {
			s.Wake()
		}
	}}
	h.Flows, _ = ledger.OpenFlows(g.home)
	h.Tasks, _ = ledger.OpenTasks(g.home)
	h.Journal, _ = retry.OpenJournal(g.home.State("calls"))
	h.Resolve, h.Keep = disk.Resolve, func(_ string, save func() error) error { return save() }
	g.host = h
	g.Cleanup(func() {
		for _, s := range h.Sessions() {
			s.End(io.EOF)
		}
		h.Journal.Close()
		h.Drift.Close()
		h.Traces.Close()
	})
}

func (g *rig) wait(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func (g *rig) starts(want int) {
	g.Helper()
	if len(g.servers) != want {
		g.Fatalf("%d processes were started, in place of %d", len(g.servers), want)
	}
}

func (g *rig) server() *fakeServer { return g.servers[len(g.servers)-1] }

// logged checks the outcomes and events in the log.
func (g *rig) logged(want string) {
	g.Helper()
	var got []string
	for _, r := range g.log {
		got = append(got, strings.TrimSuffix(string(r.Outcome)+r.Event+":"+r.Reason, ":"))
	}
	if strings.Join(got, " ") != want {
		g.Fatalf("the log has %s\nin place of %s", got, want)
	}
}

func (g *rig) holds(text string, parts ...string) {
	g.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			g.Fatalf("missing %s in %q", part, text)
		}
	}
}

func (g *rig) lacks(text, part string) {
	g.Helper()
	if strings.Contains(text, part) {
		g.Fatalf("found %s in %q", part, text)
	}
}

type fakeServer struct {
	g        *rig
	out      chan []byte
	closed   chan struct{}
	close    func()
	received []*mcp.Message
}

func (g *rig) start(context.Context, *config.Config, *control.Origin, io.Writer) (mcp.Conn, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.broken != nil {
		return nil, g.broken
	}
	s := &fakeServer{g: g, out: make(chan []byte, 1024), closed: make(chan struct{})}
	s.close = sync.OnceFunc(func() { close(s.closed) })
	g.servers = append(g.servers, s)
	return s, nil
}

func (s *fakeServer) Read() ([]byte, error) {
	select {
	case line := <-s.out:
		return line, nil
	case <-s.closed:
		return nil, errors.New("ended")
	}
}

func (s *fakeServer) Write(message *mcp.Message) error {
	message, err := mcp.Parse(bytes.Clone(message.Raw))
	s.g.with(func() {
		s.received = append(s.received, message)
		cursor, given := message.Params.Get("cursor").Text()
		if given && cursor == "" {
			cursor = mcp.EmptyCursor
		}
		if result, known := s.g.results[message.Method+cursor]; known {
			s.out <- answerTo(message, result)
		}
	})
	return err
}

func answerTo(request *mcp.Message, result string) []byte {
	if !strings.HasPrefix(result, `"error"`) {
		result = `"result":` + result
	}
	return fmt.Appendf(nil, `{"jsonrpc":"2.0","id":%s,%s}`, request.ID.Raw, result)
}

func (s *fakeServer) Close() error { s.close(); return nil }

func (s *fakeServer) crash() { s.close(); synctest.Wait() }

func (s *fakeServer) running() bool {
	select {
	case <-s.closed:
		return false
	default:
		return true
	}
}

func (s *fakeServer) send(members string) {
	s.out <- []byte(`{"jsonrpc":"2.0",` + members + `}`)
	synctest.Wait()
}

func (s *fakeServer) got(method string) []*mcp.Message {
	s.g.mu.Lock()
	defer s.g.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(s.received), func(m *mcp.Message) bool { return m.Method != method })
}

// ran checks how many calls have arrived.
func (s *fakeServer) ran(want int) {
	s.g.Helper()
	if got := len(s.got(mcp.MethodCallTool)); got != want {
		s.g.Fatalf("%d calls reached the server, in place of %d", got, want)
	}
}

func (s *fakeServer) last() *mcp.Message { return s.received[len(s.received)-1] }

// answer answers the last request that has arrived.
func (s *fakeServer) answer(result string) {
	for _, message := range slices.Backward(s.received) {
		if message.Kind == mcp.Request {
			s.answerTo(message, result)
			return
		}
	}
}

func (s *fakeServer) answerTo(request *mcp.Message, result string) {
	s.out <- answerTo(request, result)
	synctest.Wait()
}

type editor struct {
	g       *rig
	session *Session
	lastID  int
	answers map[int]string
	told    []string
	state   []byte
}

func (e *editor) Send(m *mcp.Message) { e.g.with(func() { e.told = append(e.told, string(m.Raw)) }) }
func (e *editor) Stderr([]byte)       {}
func (e *editor) Save(state []byte)   { e.g.with(func() { e.state = state }) }

func (g *rig) connect(adjust ...func(*control.Origin)) *editor {
	origin := &control.Origin{Server: "s", Agent: "agent", Cwd: control.Text(filepath.Dir(string(g.home)))}
	for _, change := range adjust {
		change(origin)
	}
	e := &editor{g: g, answers: map[int]string{}}
	var err error
	e.session, err = g.host.Open(origin, e, nil)
	g.must(err)
	synctest.Wait()
	return e
}

func on(server string) func(*control.Origin) { return func(o *control.Origin) { o.Server = server } }

// open is a session that has shaken hands and listed its tools.
func (g *rig) open(adjust ...func(*control.Origin)) *editor {
	g.Helper()
	return g.connect(adjust...).shake(`{"roots":{}}`)
}

func (e *editor) shake(capabilities string) *editor {
	e.g.Helper()
	e.g.holds(e.answers[e.ask(mcp.MethodInitialize, `"protocolVersion":"2025-11-25","capabilities":`+capabilities)], "2025-11-25")
	e.send(0, `"method":"notifications/initialized"`)
	e.g.holds(e.answers[e.ask(mcp.MethodListTools, "")], `"tools"`)
	return e
}

func (e *editor) send(id int, members string) {
	e.session.Receive(ReadLine([]byte(`{"jsonrpc":"2.0",`+members+`}`), nil), func(answer []byte) {
		if answer != nil {
			e.g.with(func() { e.answers[id] += string(answer) })
		}
	})
	synctest.Wait()
}

func (e *editor) ask(method, params string) (id int) {
	e.lastID++
	e.send(e.lastID, fmt.Sprintf(`"id":%d,"method":%q,"params":{%s}`, e.lastID, method, params))
	return e.lastID
}

func (e *editor) call(tool, arguments string, more ...string) (id int) {
	return e.ask(mcp.MethodCallTool, strings.Join(append([]string{`"name":"` + tool + `","arguments":` + arguments}, more...), ","))
}

// use makes a call, which must reach the server, and has it answered.
func (e *editor) use(s *fakeServer, tool, arguments, result string) string {
	e.g.Helper()
	before := len(s.got(mcp.MethodCallTool))
	id := e.call(tool, arguments)
	s.ran(before + 1)
	s.answer(result)
	return e.answers[id]
}

func (e *editor) cancel(id int) {
	e.send(0, fmt.Sprintf(`"method":"notifications/cancelled","params":{"requestId":%d}`, id))
}

func (e *editor) refused(id int, reason string, parts ...string) {
	e.g.Helper()
	e.g.holds(e.answers[id], append(parts, `"reason":"`+reason+`"`, fmt.Sprintf(`"id":%d,`, id))...)
}

func (e *editor) unanswered(id int) {
	e.g.Helper()
	if answer := e.answers[id]; answer != "" {
		e.g.Fatalf("request %d got %s", id, answer)
	}
}

func (e *editor) close() { e.session.End(io.EOF); synctest.Wait() }
