package front

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mcpguard/mcpguard/auth"
	"github.com/mcpguard/mcpguard/daemon/internal/consent"
	"github.com/mcpguard/mcpguard/daemon/internal/lazy"
	"github.com/mcpguard/mcpguard/daemon/internal/retry"
	"github.com/mcpguard/mcpguard/daemon/internal/session"
	"github.com/mcpguard/mcpguard/daemon/internal/telemetry"
	"github.com/mcpguard/mcpguard/internal/home"
	"github.com/mcpguard/mcpguard/internal/home/audit"
	"github.com/mcpguard/mcpguard/internal/home/config"
	"github.com/mcpguard/mcpguard/internal/home/control"
	"github.com/mcpguard/mcpguard/internal/home/ledger"
	"github.com/mcpguard/mcpguard/internal/policy/mask"
	"github.com/mcpguard/mcpguard/internal/policy/pins"
	"github.com/mcpguard/mcpguard/internal/policy/results"
	"github.com/mcpguard/mcpguard/internal/sys/limits"
	"github.com/mcpguard/mcpguard/mcp"
)

// fakeServer answers each method after its delay, and never one that has none.
type fakeServer struct {
	delays  map[string]time.Duration
	answers chan []byte
	closed  chan struct{}
	got     []string
}

func (f *fakeServer) Read() ([]byte, error) {
	select {
	case answer := <-f.answers:
		return answer, nil
	case <-f.closed:
		return nil, io.EOF
	}
}

func (f *fakeServer) Write(m *mcp.Message) error {
	f.got = append(f.got, m.Method)
	if delay, answers := f.delays[m.Method]; answers {
		time.AfterFunc(delay, func() {
			f.answers <- []byte(`{"jsonrpc":"2.0","id":` + string(m.ID.Raw) + `,"result":{"supportedVersions":[],"tools":[{"name":"t"}]}}`)
		})
	}
	return nil
}

func (f *fakeServer) Close() error {
	close(f.closed)
	return nil
}

type recorder struct{ *httptest.ResponseRecorder }

func (recorder) SetReadDeadline(time.Time) error { return nil }

type rig struct {
	server           *config.Server
	notices          int
	web              *Web
	token, sessionID string
	servers          []*fakeServer
	patience         time.Duration // of the client
}

// onFakeClock runs a test on a front with one token, and no sockets or processes.
func onFakeClock(t *testing.T, delays map[string]time.Duration, test func(*testing.T, *rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{patience: 24 * time.Hour}
		cfg := &config.Config{Servers: map[string]*config.Server{"s": {Name: "s", Guards: config.Default().Defaults}}}
		r.server = cfg.Servers["s"]
		h := home.Dir(t.TempDir())
		marks, _ := ledger.OpenFlows(h)
		shapes := results.NewDriftWatcher(h, func(audit.Record) error { return nil })
		defer shapes.Close()
		journal, _ := retry.OpenJournal(h.State("calls"))
		defer journal.Close()
		r.web = NewWeb(h, &session.Host{
			Home: string(h), Journal: journal,
			Records: &lazy.Shelf{Home: h}, Flows: marks, Drift: shapes, Traces: new(telemetry.Exporter),
			Config: func() *config.Config { return cfg }, Record: func(audit.Record) error { return nil },
			Revoked: func() ledger.Revoked { return nil }, Pins: pins.NewShelf(home.Dir(t.TempDir())),
			Desk:          &consent.Desk{Record: func(audit.Record) error { return nil }, Notify: func(string, string) { r.notices++ }, Answered: func() {}},
			ConfigProblem: func() error { return nil },
			Report:        func(string, *control.Problem) {}, Secrets: new(mask.Set), Log: slog.New(slog.DiscardHandler),
			Start: func(context.Context, *config.Config, *control.Origin, io.Writer) (mcp.Conn, error) {
				r.servers = append(r.servers, &fakeServer{delays: delays, answers: make(chan []byte, 8), closed: make(chan struct{})})
				return r.servers[len(r.servers)-1], nil
			},
		})
		var hash string
		r.token, hash = auth.NewToken()
		token := control.Token{ID: "a", Hash: hash, Expires: time.Now().Add(2 * time.Hour), Origin: control.Origin{Server: "s"}}
		r.web.holders[hash] = r.web.newHolder(token, nil)
		ctx, stop := context.WithCancelCause(t.Context())
		go r.web.Run(ctx)
		test(t, r)
		stop(errors.New("the test is over"))
		time.Sleep(time.Minute)
	})
}

func (r *rig) post(method, params string, headers ...string) *httptest.ResponseRecorder {
	ctx, hangUp := context.WithTimeout(context.Background(), r.patience)
	defer hangUp()
	request := httptest.NewRequestWithContext(ctx, http.MethodPost, "http://localhost/mcp/s",
		strings.NewReader(`{"jsonrpc":"2.0","id":1,"method":"`+method+`","params":{`+params+`}}`))
	headers = append(headers, "Authorization", "Bearer "+r.token, "Content-Type", jsonType, "Mcp-Session-Id", r.sessionID)
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	out := recorder{httptest.NewRecorder()}
	r.web.door(out, request)
	if method == mcp.MethodInitialize {
		r.sessionID = out.Header().Get("Mcp-Session-Id")
	}
	synctest.Wait()
	return out.ResponseRecorder
}

func (f *fakeServer) running() bool {
	select {
	case <-f.closed:
		return false
	default:
		return true
	}
}

func TestALongCallIsKeptAliveAndIsNotReaped(t *testing.T) {
	const long = 2*limits.SessionIdle + time.Second
	onFakeClock(t, map[string]time.Duration{"initialize": 0, "tools/list": 0, "tools/call": long}, func(t *testing.T, r *rig) {
		if quick := r.post("initialize", ""); quick.Header().Get("Content-Type") != jsonType {
			t.Errorf("a quick answer came as %v", quick.Header())
		}
		body := r.post("tools/call", `"name":"t"`).Body.String()
		if strings.Count(body, ": keep-alive\n\n") != int(long/limits.KeepAlive) || !strings.HasSuffix(body, `"name":"t"}]}}`+"\n\n") {
			t.Errorf("got %q", body)
		}
	})
}

func TestAnAbandonedSessionIsParkedAndKeepsItsList(t *testing.T) {
	onFakeClock(t, map[string]time.Duration{"initialize": 0, "tools/list": 0, "tools/call": 0}, func(t *testing.T, r *rig) {
		r.post("initialize", "")
		r.post("tools/list", "")
		time.Sleep(limits.SessionIdle - time.Minute)
		if !r.servers[0].running() {
			t.Fatal("reaped too soon")
		}
		time.Sleep(2 * time.Minute)
		if r.servers[0].running() || len(r.web.host.Sessions()) != 0 {
			t.Fatal("not reaped")
		}
		r.post("tools/call", `"name":"t"`)
		if got := strings.Join(r.servers[1].got, " "); got != "initialize tools/list tools/call" {
			t.Errorf("the next process got %s", got)
		}
	})
}

func TestACallThatNeverReturnsDoesNotKeepItsSessionForEver(t *testing.T) {
	onFakeClock(t, map[string]time.Duration{"initialize": 0, "tools/list": 0}, func(t *testing.T, r *rig) {
		r.post("initialize", "")
		r.patience = time.Second
		r.post("tools/call", `"name":"t"`)
		if time.Sleep(limits.SessionStuck - time.Minute); !r.servers[0].running() {
			t.Fatal("reaped too soon")
		}
		if time.Sleep(2 * time.Minute); r.servers[0].running() || !r.web.host.PauseAll() {
			t.Error("it still runs, or blocks an upgrade")
		}
	})
}

func (r *rig) modernList() *httptest.ResponseRecorder {
	return r.post("tools/list", `"_meta":{"`+mcp.MetaVersion+`":"2026-07-28","`+mcp.MetaCapabilities+`":{}}`,
		"Mcp-Protocol-Version", "2026-07-28", "Mcp-Method", "tools/list")
}

func TestASlowServerIsToldFromOneThatIgnoresTheProbe(t *testing.T) {
	const start = 30 * time.Second
	for name, c := range map[string]struct {
		delays map[string]time.Duration
		status int
		text   string
	}{
		"slow":              {map[string]time.Duration{"server/discover": start, "tools/list": 0}, 200, `"tools"`},
		"slow, ping first":  {map[string]time.Duration{"server/discover": start, "ping": start - probeWait - time.Second, "tools/list": 0}, 200, `"tools"`},
		"ignores the probe": {map[string]time.Duration{"ping": start}, 400, `"retryable":false`},
		"silent":            {nil, 503, `"retryable":true`},
	} {
		onFakeClock(t, c.delays, func(t *testing.T, r *rig) {
			out := r.modernList()
			if got := r.servers[0].got; out.Code != c.status || !strings.Contains(out.Body.String(), c.text) || slices.Contains(got, "tools/list") != (c.status == 200) {
				t.Errorf("%s: %d %s, and the server got %v", name, out.Code, out.Body, got)
			}
		})
	}
}

func TestABodyCountsWhileItWaitsForTheProbe(t *testing.T) {
	onFakeClock(t, map[string]time.Duration{"server/discover": time.Second, "tools/list": 2 * time.Second}, func(t *testing.T, r *rig) {
		held := &r.web.allHolders()[0].bodyBytes
		go r.modernList()
		if synctest.Wait(); held.Load() == 0 {
			t.Error("not counted during the probe")
		}
		if time.Sleep(2 * time.Second); held.Load() != 0 {
			t.Error("still counted when the session has it")
		}
	})
}

func TestATokenIsRefusedAtItsLimits(t *testing.T) {
	onFakeClock(t, map[string]time.Duration{"initialize": 0}, func(t *testing.T, r *rig) {
		h := r.web.allHolders()[0]
		expect := func(what string, status int) {
			before := len(r.servers)
			if got := r.post("initialize", "").Code; got != status || (len(r.servers) > before) != (status == 200) {
				t.Errorf("%s: status %d, with %d new servers", what, got, len(r.servers)-before)
			}
		}
		h.requests.Store(2 * limits.InFlight)
		expect("too many requests", 429)
		h.requests.Add(-1)
		expect("the last request", 200)
		h.bodyBytes.Store(limits.HeldBytes - 10)
		expect("too many bytes", 429)
		h.bodyBytes.Add(-100)
		expect("the last bytes", 200)
		time.Sleep(time.Until(h.token.Expires)) // nothing here retires it, so this is the door's own check
		expect("expired", 401)
	})
}

func TestAStoppingDaemonSaysSo(t *testing.T) {
	onFakeClock(t, map[string]time.Duration{"initialize": 0}, func(t *testing.T, r *rig) {
		r.post("initialize", "")
		r.web.allHolders()[0].end(session.ErrClosing, false)
		for _, out := range []*httptest.ResponseRecorder{r.post("ping", ""), r.modernList(), r.post("initialize", "")} {
			if out.Code != http.StatusServiceUnavailable {
				t.Errorf("%d %s", out.Code, out.Body)
			}
		}
	})
}

func TestAListThatNeverComesIsUnavailable(t *testing.T) {
	onFakeClock(t, map[string]time.Duration{"initialize": 0, "tools/call": 0}, func(t *testing.T, r *rig) {
		r.post("initialize", "")
		body := r.post("tools/call", `"name":"t"`).Body.String()
		if got := strings.Join(r.servers[0].got, " "); !strings.Contains(body, `"reason":"unavailable"`) || got != "initialize tools/list" {
			t.Errorf("the server got %s, and the client %s", got, body)
		}
	})
}

func TestACallIsHeldBrieflyAndAnApprovalIsGoodOnceAndLapses(t *testing.T) {
	onFakeClock(t, map[string]time.Duration{"initialize": 0, "tools/list": 0, "tools/call": 0}, func(t *testing.T, r *rig) {
		r.server.Ask = []string{"t"}
		r.post("initialize", "")
		desk := r.web.host.Desk
		held := func(arguments string) (ticket string) {
			t.Helper()
			began := time.Now()
			body := r.post("tools/call", `"name":"t","arguments":`+arguments).Body.String()
			if !strings.Contains(body, `"reason":"needs_approval"`) || strings.Contains(body, "--yes") || time.Since(began) != limits.ApprovalHold {
				t.Fatalf("after %v: %s", time.Since(began), body)
			}
			waiting, _ := desk.List()
			return waiting[len(waiting)-1].ID
		}
		passes := func(arguments string) {
			t.Helper()
			if body := r.post("tools/call", `"name":"t","arguments":`+arguments).Body.String(); strings.Contains(body, "mcpguard") {
				t.Fatal(body)
			}
		}
		approve := func(ticket string, length time.Duration) {
			t.Helper()
			if err := desk.Approve(ticket, length, ""); err != nil {
				t.Fatal(err)
			}
		}
		const call = `{"a":9007199254740993,"b":2}`
		ticket := held(call)
		if held(call) != ticket || r.notices != 1 {
			t.Errorf("the same call was asked about twice: %d notices", r.notices)
		}
		approve(ticket, 0)
		held(`{"a":9007199254740992,"b":2}`)
		passes(`{"b":2, "a":9007199254740993}`)

		approve(held(call), 0)
		time.Sleep(limits.ApprovalLife)
		ticket = held(call)
		time.Sleep(limits.ApprovalLife)
		if desk.Approve(ticket, 0, "") == nil {
			t.Error("a ticket that had lapsed was approved")
		}

		approve(held(call), 5*time.Minute)
		passes(call)
		passes("{}")
		time.Sleep(5 * time.Minute)
		held(call)
	})
}
