package ui

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mcpguard/mcpguard/internal/audit"
	"github.com/mcpguard/mcpguard/internal/home"
	"github.com/mcpguard/mcpguard/internal/limits"
	"github.com/mcpguard/mcpguard/internal/review"
)

func unrecorded(audit.Record) error { return nil }

func (p *page) ask(method, path, token string) *httptest.ResponseRecorder {
	r, w := httptest.NewRequest(method, "http://127.0.0.1:1"+path, nil), httptest.NewRecorder()
	r.Header.Set("Authorization", "Bearer "+token)
	p.handler().ServeHTTP(w, r)
	return w
}

func TestLinksAndSessionsExpire(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		signIn := func(after time.Duration) (*page, *httptest.ResponseRecorder) {
			p, link := newPage(home.Dir(t.TempDir()), unrecorded)
			time.Sleep(after)
			return p, p.ask(http.MethodPost, "/sign-in", link)
		}
		if p, reply := signIn(limits.PageLink); reply.Code != http.StatusUnauthorized || p.alive() {
			t.Errorf("a late link got %d", reply.Code)
		}
		// How long a session lasts that makes a request at these intervals.
		for pause, want := range map[time.Duration]time.Duration{limits.PageIdle: 0, limits.PageIdle / 2: limits.PageLife - limits.PageIdle/2} {
			p, reply := signIn(limits.PageLink - time.Second)
			if reply.Code != http.StatusOK {
				t.Fatalf("a link in time got %d", reply.Code)
			}
			var lasted time.Duration
			for ; lasted < 2*limits.PageLife; lasted += pause {
				if time.Sleep(pause); p.ask(http.MethodPost, "/do/nothing", reply.Body.String()).Code == http.StatusUnauthorized {
					break
				}
			}
			if lasted != want {
				t.Errorf("with pauses of %v it lasted %v, in place of %v", pause, lasted, want)
			}
		}
	})
}

func TestPagesAreBoundedAndEndWithTheDaemon(t *testing.T) {
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	var last string
	for i := range limits.Pages + 1 {
		link, err := Open(ctx, home.Dir(t.TempDir()), unrecorded, slog.Default())
		if (err != nil) != (i == limits.Pages) {
			t.Fatalf("page %d: %v", i+1, err)
		} else if err == nil {
			last = link
		}
	}
	address, _ := url.Parse(last)
	stop()
	for deadline := time.Now().Add(30 * time.Second); pagesOpen.Load() > 0; time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("%d pages stay open", pagesOpen.Load())
		}
	}
	listener, err := net.Listen("tcp", address.Host)
	if err != nil {
		t.Fatalf("the port is still held: %v", err)
	}
	_ = listener.Close()
}

func TestVisible(t *testing.T) {
	for text, want := range map[string]string{
		"a\u202eb\u200b\U000e0041\x1b\r": `a\u202eb\u200b\U000e0041\x1b\r`,
		"a\n\n \n\tb":                    "a\\n\n\\n \\n\\tb",
		"é 日本":                           "é 日本",
	} {
		if got := strings.TrimSuffix(visible(text), "\n"); got != want {
			t.Errorf("%q became %q", text, got)
		}
	}
}

func TestACardApprovesOnlyWhatFitsOnIt(t *testing.T) {
	var c card
	huge := []review.Field{{Spans: []review.Span{{Op: review.Added, Text: strings.Repeat("x", limits.PageDiffBytes+1)}}}}
	c.takes("huge", huge)
	for i := range limits.PageCards + 1 {
		c.takes(fmt.Sprint(i), nil)
	}
	if len(c.Digests) != limits.PageCards || c.More != 2 || slices.Contains(c.Digests, "huge") {
		t.Errorf("%d more, and %v", c.More, c.Digests)
	}
}

func TestChart(t *testing.T) {
	now := time.Date(2026, 3, 1, 12, 0, 30, 0, time.UTC)
	c := newChart("1h", now)
	for ago, outcome := range map[time.Duration]audit.Outcome{0: audit.Sent, 1: audit.OK, 2: audit.Refused, -time.Hour: audit.Sent, 59 * time.Minute: audit.Refused} {
		c.add(&audit.Record{Time: now.Add(-ago), Outcome: outcome})
	}
	if first, last := c.Bars[0], c.Bars[59]; c.Calls != 2 || c.Refused != 2 || first.Refused != 1 || last.Calls != 2 || last.Refused != 1 || c.Top() != 4 || c.Height(2) != 50 {
		t.Errorf("%+v", c)
	}
}

func TestACallIsOneRow(t *testing.T) {
	var got []string
	for _, row := range fold([]audit.Record{
		{Seq: 1, Session: "a", Call: 1, Outcome: audit.Sent}, {Seq: 2, Session: "b", Call: 1, Outcome: audit.Sent},
		{Seq: 3, Session: "a", Call: 1, Outcome: audit.Error}, {Seq: 4, Session: "a", Outcome: audit.Refused}, {Seq: 5, Session: "c", Call: 1, Outcome: audit.OK},
	}) {
		got = append(got, fmt.Sprint(row.Seq, " ", row.Outcome))
	}
	if want := []string{"1 error", "2 sent", "4 refused", "5 ok"}; !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}
