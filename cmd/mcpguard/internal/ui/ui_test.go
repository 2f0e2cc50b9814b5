package ui

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mcpguard/mcpguard/cmd/mcpguard/internal/report"
	"github.com/mcpguard/mcpguard/cmd/mcpguard/internal/review"
	"github.com/mcpguard/mcpguard/internal/confine/packages"
	"github.com/mcpguard/mcpguard/internal/home"
	"github.com/mcpguard/mcpguard/internal/home/audit"
	"github.com/mcpguard/mcpguard/internal/home/control"
	"github.com/mcpguard/mcpguard/internal/sys/limits"
	"github.com/mcpguard/mcpguard/internal/vault/logins"
	"github.com/mcpguard/mcpguard/internal/wire/refusal"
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

// A template's mistake shows only when it runs, so this has what the tests of the command do not bring about.
func TestRareCards(t *testing.T) {
	login := &logins.Info{LoggedIn: true, Scopes: []string{"read"}, Wider: []string{"write"}}
	sandbox := &control.Confinement{Enforced: []string{"files"}, Missing: []string{"network"}, Brokered: []string{"key"}}
	report := &report.Status{
		Servers:  []report.Server{{Name: "s", Login: login, Sandbox: sandbox, Package: &packages.Info{Name: "n", Version: "1.0.0", Locked: true, Upgrade: "1.1.0", Summary: "Dependencies: 2 added."}}},
		Needs:    []report.Need{{Server: "s", Text: "needs a login", Fix: "mcpguard login s"}, {Server: "s", Text: "was kept from a.test:443 (once)", Fix: "mcpguard allow s"}},
		Blocked:  []control.Destination{{Server: "s", Host: "a.test:443", Fix: "mcpguard allow s"}},
		Flows:    []report.Flow{{AllThree: true, Exits: []string{"mail"}}, {Exits: []string{"unexposed"}}},
		Tasks:    []report.Task{{Stranded: true}},
		Activity: report.Activity{AfterCancel: []audit.Record{{Tool: "late"}}},
	}
	p, _ := newPage(home.Dir(t.TempDir()), unrecorded)
	v := view{Status: report, Chores: chores(report)}
	v.Needs, _ = p.needs(t.Context(), report)
	v.Servers = []server{{Server: report.Servers[0]}}
	v.Needs.Arrived = []card{{Server: review.Server{Arrivals: []review.Arrival{{}}, Drift: []review.Drift{{}}}, Digests: []string{"d"}, More: 3}}
	for name, wanted := range map[string][]string{
		"needs": {
			">Login<", "mcpguard login s", "a.test:443", "mcpguard allow s", "send data out", "(mail)", "its session has ended", "after it was cancelled",
			"1.0.0 → 1.1.0", "Dependencies: 2 added.", "mcpguard upgrade s", "without a question", "its results changed", "3 more did not fit", "Mark as read", `data-count="2"`,
		},
		"servers": {"read; write until", "Enforced: files", "Not enforced: network", "stand-ins for <code>key", "n</code> 1.0.0", ">locked", "1.1.0 waits"},
	} {
		var out strings.Builder
		v.Name = name
		if err := templates().ExecuteTemplate(&out, "view", v); err != nil {
			t.Fatal(err)
		}
		for _, text := range wanted {
			if n := strings.Count(out.String(), text); n == 0 || text == "send data out" && n > 1 {
				t.Errorf("%s has %q %d times", name, text, n)
			}
		}
	}
}

func TestChart(t *testing.T) {
	now := time.Date(2026, 3, 1, 12, 0, 30, 0, time.UTC)
	c := newChart(now.Add(-time.Hour), now)
	for ago, row := range map[time.Duration]audit.Record{
		0: {Outcome: audit.Sent}, 1: {Outcome: audit.Joined, Duration: 1}, 2: {Outcome: audit.Refused}, 3: {Outcome: audit.Cancelled},
		-time.Hour: {Outcome: audit.OK, Duration: 1}, time.Hour: {Outcome: audit.Refused},
	} {
		row.Time = now.Add(-ago)
		c.add(&row)
	}
	if first, last := c.Bars[0], c.Bars[60]; c.Calls != 2 || c.Refused != 2 || first.Refused != 1 || last.Calls != 2 || last.Refused != 1 || c.Top() != 3 || c.Height(3) != 100 {
		t.Errorf("%+v", c)
	}
	for _, since := range []time.Time{now, now.AddDate(0, 0, -7), {}} {
		if c := newChart(since, now); len(c.Bars) == 0 || len(c.Bars) > mostBars || len(c.Labels) == 0 {
			t.Errorf("since %v there are %d bars and %d labels", since, len(c.Bars), len(c.Labels))
		}
	}
}

func TestOnlyOurOwnBackticksMakeCode(t *testing.T) {
	for text, want := range map[string]string{
		"run `a <b>` now":                  "run <code>a &lt;b&gt;</code> now",
		"\"x `y`\" and `z`":                "&#34;x `y`&#34; and <code>z</code>",
		"\"x\\\" `y`\" has one ` \"open `": "&#34;x\\&#34; `y`&#34; has one ` &#34;open `",
	} {
		if got := string(prose(text)); got != want {
			t.Errorf("%s became %s", text, got)
		}
	}
}

func TestEveryRefusalHasANextStep(t *testing.T) {
	for _, reason := range refusal.Reasons() {
		if nextSteps[reason].Text == "" {
			t.Errorf("%s has none", reason)
		}
	}
}
