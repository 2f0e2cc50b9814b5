package telemetry

import (
	"crypto/rand"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mcpguard/mcpguard/internal/home"
	"github.com/mcpguard/mcpguard/internal/home/audit"
	"github.com/mcpguard/mcpguard/internal/home/config"
	"github.com/mcpguard/mcpguard/internal/policy/mask"
	"github.com/mcpguard/mcpguard/internal/sys/limits"
	"github.com/mcpguard/mcpguard/internal/vault/secrets"
	"github.com/mcpguard/mcpguard/mcp"
)

const patience = 30 * time.Second

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

type posted struct{ path, authorization, body string }

// rig is an exporter, and a collector that notes each request and then lets answer answer it.
type rig struct {
	testing.TB
	*Exporter
	url   string
	posts chan posted
}

func newRig(t testing.TB, answer http.HandlerFunc, keys ...string) *rig {
	r := &rig{TB: t, Exporter: New(home.Dir(t.TempDir()), new(mask.Set), slog.New(slog.DiscardHandler)), posts: make(chan posted, 1000)}
	r.linger = 2 * time.Millisecond
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		body, _ := io.ReadAll(request.Body)
		select {
		case r.posts <- posted{request.URL.Path, request.Header.Get("Authorization"), string(body)}:
		default:
		}
		if answer != nil {
			answer(w, request)
		}
	}))
	t.Cleanup(server.Close)
	t.Cleanup(r.Close)
	r.url = server.URL
	must(t, r.home.Create())
	r.configure(fmt.Sprintf("[otel]\nendpoint = %q\n%s", r.url, strings.Join(keys, "\n")))
	return r
}

func (r *rig) configure(text string) {
	must(r.TB, os.WriteFile(r.home.Config(), []byte("keystore = \"file\"\n"+text), 0o600))
	cfg, err := config.Load(r.home.Config())
	must(r.TB, err)
	r.Configure(cfg)
}

func parse(t testing.TB, params string) *mcp.Message {
	message, err := mcp.Parse([]byte(`{"jsonrpc":"2.0","id":7,"method":"tools/call","params":{` + params + `}}`))
	must(t, err)
	return message
}

func (r *rig) call(tool string) {
	span, _ := r.Start(parse(r.TB, `"name":"x","arguments":{"q":"private"}`), Call{Server: "s", Tool: tool})
	span.End(audit.OK, "", 0)
}

func (r *rig) next(parts ...string) posted {
	r.Helper()
	select {
	case post := <-r.posts:
		for _, part := range parts {
			if !strings.Contains(post.body, part) {
				r.Errorf("missing %s in %s", part, post.body)
			}
		}
		return post
	case <-time.After(patience):
		r.Fatalf("nothing reached the collector: %s", r.Problem())
		return posted{}
	}
}

// awaitProblem waits for a problem with this text, or with none for no problem.
func (r *rig) awaitProblem(text string) {
	r.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(time.Millisecond) {
		if problem := r.Problem(); strings.Contains(problem, text) && (text != "" || problem == "") {
			return
		} else if time.Now().After(deadline) {
			r.Fatalf("the problem is %q, want %q", problem, text)
		}
	}
}

func (r *rig) nothingMore() {
	r.Helper()
	if r.Close(); len(r.posts) > 0 {
		r.Errorf("the collector also got %v", <-r.posts)
	}
}

func pair(key, value string) string {
	return fmt.Sprintf(`{"key":%q,"value":{"stringValue":%q}}`, key, value)
}

func TestUnsetNothingLeaves(t *testing.T) {
	r := newRig(t, nil, "logs = true")
	t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", r.url)
	message := parse(t, `"name":"x"`)
	inFlight, _ := r.Start(message, Call{})
	r.configure("")
	inFlight.End(audit.OK, "", 0)
	allocations := testing.AllocsPerRun(10, func() {
		span, sent := r.Start(message, Call{})
		if span != nil || sent != message {
			t.Error("a span was made")
		}
		span.End(audit.OK, "", 0)
		r.Exporter.Log(audit.Record{Outcome: audit.OK})
	})
	if r.nothingMore(); allocations > 0 {
		t.Errorf("%v allocations", allocations)
	}
}

func TestQueuedIsWithdrawnWithItsCollectorAndFlushedOnClose(t *testing.T) {
	r := newRig(t, nil)
	r.configure("")
	r.linger = time.Hour
	r.configure(fmt.Sprintf("otel.endpoint = %q", r.url))
	r.call("withdrawn")
	old := r.sender.Load()
	r.configure(fmt.Sprintf("otel.endpoint = '%s/base/v1/traces/'", r.url))
	<-old.done
	r.call("kept")
	r.configure(fmt.Sprintf("otel.endpoint = '%s/base/v1/traces/'\naudit.hold = true", r.url))
	last := r.sender.Load()
	last.hurry() // Close, less its deadline
	<-last.done
	if post := r.next("kept"); post.path != "/base/v1/traces" || strings.Contains(post.body, "withdrawn") {
		t.Error(post)
	}
	r.nothingMore()
}

func TestOutcomes(t *testing.T) {
	r := newRig(t, nil)
	for _, c := range []struct {
		outcome               audit.Outcome
		reason                string
		code                  int
		wantName, wantFailure string
	}{
		{audit.OK, "", 0, "tools/call x", ""}, {audit.Joined, "", 0, "tools/call x", ""},
		{audit.Error, "", 0, "tools/call x", "tool_error"}, {audit.Error, "", -32603, "tools/call x", "-32603"},
		{audit.Refused, "rule", 0, "tools/call x", "rule"}, {audit.Refused, "unlisted", -32602, "tools/call", "-32602"},
		{audit.Cancelled, "", 0, "tools/call x", "cancelled"},
	} {
		span, _ := r.Start(parse(t, `"name":"x"`), Call{Tool: "x", Remote: true})
		span.End(c.outcome, c.reason, c.code)
		span.End(audit.AfterCancel, "", 0)
		body := r.next(`"name":"`+c.wantName+`"`, pair("mcpguard.outcome", string(c.outcome)), pair("network.transport", "tcp"), pair("jsonrpc.request.id", "7")).body
		failed := c.wantFailure != ""
		if strings.Contains(body, pair("error.type", c.wantFailure)) != failed || strings.Contains(body, `"status":{"code":2}`) != failed ||
			strings.Contains(body, "status_code") != (c.code != 0) || strings.Contains(body, "after_cancel") {
			t.Errorf("%+v: %s", c, body)
		}
	}
}

func TestNoArgumentDetailOrSecretLeaves(t *testing.T) {
	r := newRig(t, nil, "logs = true")
	secret := "tk" + rand.Text()
	r.secrets.Add("k", secret)
	across := "\xff" + strings.Repeat("x", limits.TraceTextRunes-20) + secret + strings.Repeat("x", 1<<13)
	message, err := mcp.Parse(fmt.Appendf(nil, `{"jsonrpc":"2.0","id":%q,"method":"tools/call","params":{"name":"x","arguments":{"q":"private"},`+
		`"_meta":{"traceparent":%q,"tracestate":"a=%[1]s","baggage":"u=private"}}}`, secret, caller))
	must(t, err)
	span, _ := r.Start(message, Call{Server: secret, Tool: across, Session: secret, Client: secret, Revision: secret})
	span.End(audit.OK, "", 0)
	r.Exporter.Log(audit.Record{
		Server: secret, Tool: across, Session: secret, Client: secret, Agent: secret, Outcome: audit.Sent,
		Arguments: []byte(`{"private":1}`), Shortened: []string{"private"}, Detail: "private",
	})
	for _, path := range []string{"/v1/traces", "/v1/logs"} {
		if post := r.next("masked secret:k"); post.path != path || strings.Contains(post.body, "private") || strings.Contains(post.body, secret[:10]) || len(post.body) > 4000 {
			t.Errorf("%.4000v", post)
		}
	}
}

func TestLogsAreOptIn(t *testing.T) {
	r := newRig(t, nil)
	r.Exporter.Log(audit.Record{Outcome: audit.OK})
	r.call("x")
	r.next(`"spans"`)
	r.nothingMore()
}

func TestHeaderSecretIsReadLateMaskedAndFollowed(t *testing.T) {
	r := newRig(t, nil, `headers = { Authorization = "Bearer ${secret:team}" }`)
	r.call("x")
	r.awaitProblem("mcpguard secret set team")
	for range 2 {
		value := "tk" + rand.Text()
		must(t, secrets.Set(t.Context(), r.home, "team", value, io.Discard))
		if r.secrets.Text(value) != value {
			t.Error("the secret was read before it was needed")
		}
		r.call("x")
		if post := r.next(); post.authorization != "Bearer "+value || r.secrets.Text(value) == value {
			t.Errorf("sent %q, or left it unmasked", post.authorization)
		}
	}
	must(t, secrets.Remove(t.Context(), r.home, "team", io.Discard))
	r.call("x")
	r.awaitProblem("mcpguard secret set team")
	r.nothingMore()
}

func TestHangingCollectorHoldsUpNothing(t *testing.T) {
	r := newRig(t, func(_ http.ResponseWriter, request *http.Request) { <-request.Context().Done() })
	r.call("x")
	r.next()
	for range limits.TraceQueue + 5 {
		r.call("x")
	}
	r.awaitProblem("dropped: 5")
	s := r.sender.Load()
	r.Close()
	<-s.done
}

func TestBatchOutlivesAnOutage(t *testing.T) {
	var up atomic.Bool
	r := newRig(t, func(w http.ResponseWriter, _ *http.Request) {
		if !up.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	})
	r.call("x")
	r.awaitProblem("answered 503")
	up.Store(true)
	r.awaitProblem("")
	if first, second := r.next(), r.next(); first != second {
		t.Errorf("%v, then %v", first, second)
	}
}

func TestFinalAnswersAreNotRepeatedOrFollowed(t *testing.T) {
	for problem, answer := range map[string]http.HandlerFunc{
		"answered 307": func(w http.ResponseWriter, r *http.Request) {
			http.Redirect(w, r, "/elsewhere", http.StatusTemporaryRedirect)
		},
		"answered 400": func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(400) },
		"the headers":  func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(401) },
		"rejected": func(w http.ResponseWriter, _ *http.Request) {
			fmt.Fprint(w, `{"partialSuccess":{"rejectedSpans":"1"}}`)
		},
	} {
		r := newRig(t, answer)
		r.call("x")
		r.awaitProblem(problem)
		r.awaitProblem("dropped: 1")
		r.next()
		r.nothingMore()
	}
}

func BenchmarkSpan(b *testing.B) {
	r := newRig(b, func(_ http.ResponseWriter, request *http.Request) { <-request.Context().Done() })
	message := parse(b, `"name":"get_issue","arguments":{"owner":"acme","repo":"widgets","issue_number":42}`)
	for _, name := range []string{"on", "off"} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				span, _ := r.Start(message, Call{Server: "github", Tool: "get_issue", Session: "a1b2c3d4", Client: "editor", Revision: "2025-11-25"})
				span.End(audit.OK, "", 0)
			}
		})
		r.configure("")
	}
}
