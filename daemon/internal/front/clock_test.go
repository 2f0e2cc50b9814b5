package front

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mcpguard/mcpguard/auth"
	"github.com/mcpguard/mcpguard/daemon/internal/session"
	"github.com/mcpguard/mcpguard/internal/audit"
	"github.com/mcpguard/mcpguard/internal/config"
	"github.com/mcpguard/mcpguard/internal/control"
	"github.com/mcpguard/mcpguard/internal/home"
	"github.com/mcpguard/mcpguard/internal/limits"
	"github.com/mcpguard/mcpguard/internal/mask"
	"github.com/mcpguard/mcpguard/internal/tokens"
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
			f.answers <- []byte(`{"jsonrpc":"2.0","id":` + string(m.ID.Raw) + `,"result":{"tools":[{"name":"t"}]}}`)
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
	web              *Web
	token, sessionID string
	servers          []*fakeServer
}

// onFakeClock runs a test on a front with one token, and no sockets or processes.
func onFakeClock(t *testing.T, delays map[string]time.Duration, test func(*testing.T, *rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := new(rig)
		cfg := &config.Config{Servers: map[string]*config.Server{"s": {Name: "s"}}}
		r.web = NewWeb(home.Dir(t.TempDir()), &session.Host{
			Config: func() *config.Config { return cfg }, Record: func(audit.Record) error { return nil },
			Report: func(string, *control.Problem) {}, Secrets: new(mask.Set), Log: slog.New(slog.DiscardHandler),
			Start: func(context.Context, *config.Config, *control.Origin, io.Writer) (mcp.Conn, error) {
				r.servers = append(r.servers, &fakeServer{delays: delays, answers: make(chan []byte, 8), closed: make(chan struct{})})
				return r.servers[len(r.servers)-1], nil
			},
		})
		var hash string
		r.token, hash = auth.NewToken()
		r.web.holders[hash] = r.web.newHolder(tokens.Token{ID: "a", Hash: hash, Expires: time.Now().Add(8 * time.Hour), Origin: control.Origin{Server: "s"}}, nil)
		ctx, stop := context.WithCancelCause(t.Context())
		go r.web.Run(ctx)
		test(t, r)
		stop(errors.New("the test is over"))
		time.Sleep(time.Minute)
	})
}

func (r *rig) post(method, params string, headers ...string) *httptest.ResponseRecorder {
	request := httptest.NewRequest(http.MethodPost, "http://localhost/mcp/s",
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
		if got := strings.Join(r.servers[1].got, " "); got != "initialize tools/call" {
			t.Errorf("the next process got %s", got)
		}
	})
}

func TestASilentServerMakesAModernClientFallBack(t *testing.T) {
	onFakeClock(t, nil, func(t *testing.T, r *rig) {
		out := r.post("tools/list", `"_meta":{"`+mcp.MetaVersion+`":"2026-07-28","`+mcp.MetaCapabilities+`":{}}`,
			"Mcp-Protocol-Version", "2026-07-28", "Mcp-Method", "tools/list")
		if out.Code != http.StatusBadRequest || strings.Contains(strings.Join(r.servers[0].got, " "), "tools/list") {
			t.Errorf("status %d, and the server got %v", out.Code, r.servers[0].got)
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
