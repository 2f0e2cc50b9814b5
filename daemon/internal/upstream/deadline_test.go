package upstream

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptrace"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mcpguard/mcpguard/internal/home"
	"github.com/mcpguard/mcpguard/internal/home/audit"
	"github.com/mcpguard/mcpguard/internal/home/config"
	"github.com/mcpguard/mcpguard/internal/policy/mask"
	"github.com/mcpguard/mcpguard/internal/sys/limits"
	"github.com/mcpguard/mcpguard/internal/vault/logins"
	"github.com/mcpguard/mcpguard/internal/wire/refusal"
	"github.com/mcpguard/mcpguard/mcp"
)

// dripping is a server that sends the same text each minute for an hour, and then the answer.
type dripping string

func (d dripping) RoundTrip(r *http.Request) (*http.Response, error) {
	httptrace.ContextClientTrace(r.Context()).WroteHeaders()
	body, feed := io.Pipe()
	go func() {
		for range 60 {
			if !pause(r.Context(), time.Minute) {
				_ = feed.CloseWithError(r.Context().Err())
				return
			}
			_, _ = io.WriteString(feed, string(d))
		}
		_, _ = io.WriteString(feed, "data: {\"jsonrpc\":\"2.0\",\"id\":1,\"result\":{}}\n\n")
		_ = feed.Close()
	}()
	return &http.Response{StatusCode: http.StatusOK, Header: http.Header{"Content-Type": {eventsType}}, Body: body}, nil
}

func TestASlowServerIsGivenUpAndALiveOneIsNot(t *testing.T) {
	for _, c := range []struct {
		method string
		drip   dripping
		after  time.Duration // zero if the answer comes
	}{
		{"tools/list", ": alive\n\n", limits.QuickAnswer},
		{"tools/call", "", limits.Silence},
		{"tools/call", "data: endless\n: alive\n", limits.Silence},
		{"tools/call", ": alive\n\n", 0},
		{"subscriptions/listen", "", 0},
	} {
		synctest.Test(t, func(t *testing.T) {
			server := &config.Server{Name: "s", Launch: config.Launch{URL: "https://mcp.invalid", Headers: map[string]string{"Authorization": "x"}}}
			launcher := Launcher{Logins: logins.NewKeeper(home.Dir(t.TempDir()), new(mask.Set), func(audit.Record) error { return nil })}
			conn, err := launcher.openRemote(config.Default(), server, config.Filled{URL: server.URL}, nil)
			if err != nil {
				t.Fatal(err)
			}
			defer func() { _ = conn.Close() }()
			conn.(*remote).client.Transport = c.drip
			message, _ := mcp.Parse([]byte(`{"jsonrpc":"2.0","id":1,"method":"` + c.method + `"}`))
			began := time.Now()
			_ = conn.Write(message)
			_, err = conn.Read()
			failure, failed := errors.AsType[*refusal.Failure](err)
			if failed != (c.after != 0) || failed && (time.Since(began) != c.after || !failure.Sent || !strings.Contains(err.Error(), "no answer in")) {
				t.Errorf("%s with %q: %v after %v", c.method, c.drip, err, time.Since(began))
			}
		})
	}
}
