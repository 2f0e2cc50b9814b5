package results

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mcpguard/mcpguard/internal/home"
	"github.com/mcpguard/mcpguard/internal/home/audit"
	"github.com/mcpguard/mcpguard/internal/sys/disk"
	"github.com/mcpguard/mcpguard/internal/sys/limits"
)

func structured(value string) string { return `{"content":[],"structuredContent":` + value + `}` }
func text(value string) string {
	return fmt.Sprintf(`{"content":[{"type":"text","text":%q}]}`, value)
}
func wrapped(value string) string   { return structured(fmt.Sprintf(`{"result":%q}`, value)) }
func steady(result string) []string { return slices.Repeat([]string{result}, limits.DriftResults) }

// watch is one life of a daemon, and returns what it logged.
func watch(h home.Dir, tool, schema string, results ...string) (logged []string) {
	w := NewDriftWatcher(h, func(r audit.Record) error { logged = append(logged, r.Event+": "+r.Detail); return nil })
	for _, result := range results {
		buffer := []byte(result)
		w.Observe("s", tool, []byte(schema), buffer)
		clear(buffer)
	}
	w.Close()
	return logged
}

func TestWhatCountsAsDrift(t *testing.T) {
	for _, c := range []struct{ was, now, want string }{
		{`{"id":1,"a":2}`, `{"a":2}`, "id was always there, and is gone"},
		{`{"id":1}`, `{"id":"1"}`, "id was always a number, and is now a string"},
		{`{"l":[{"u":{"id":1,"a":1}}]}`, `{"l":[{"u":{"a":1}},{"u":{"a":1}}]}`, "l[].u.id was always there, and is gone"},
		{`{"u":{"id":1,"a":1}}`, `{}`, "u was always there, and is gone"},
		{`{"id":null}`, `{}`, "id was always there, and is gone"},
		{`[1]`, `{"items":[1]}`, "the result was always a list, and is now an object"},
		{`{"a@example.com":{"n":1}}`, `{"b@example.com":{"n":true}}`, "*.n was always a number, and is now a boolean"},

		{`{"id":1}`, `{"id":1.5,"new":1}`, ""},
		{`{"u":{"id":1}}`, `{"u":null}`, ""},
		{`{"u":null}`, `{"u":{"id":1}}`, ""},
		{`{"l":[{"id":1}]}`, `{"l":[]}`, ""},
		{`[{"id":1,"a":1}]`, `[{"id":1,"a":1},{"id":2}]`, ""},
		{`[1,"a"]`, `[true]`, ""},
		{`{"m":{"U0123ABC":1,"user_7":1,"a/b.go":1,"17":1}}`, `{"m":{}}`, ""},
		{`{"ann":{"n":1},"bob":{"n":1},"cy":{"n":1}}`, `{"dee":{"n":1}}`, ""},
		{`{"id":1}`, `{"error":{"code":404}}`, ""},
		{`{"id":1}`, `{"ok":false}`, ""},
	} {
		for _, form := range []func(string) string{structured, text, wrapped} {
			h := home.Dir(t.TempDir())
			logged := watch(h, "t", "", steady(form(c.was))...)
			logged = append(logged, watch(h, "t", "", form(c.now), form(c.now))...)
			logged = append(logged, watch(h, "t", "", form(c.now))...)
			found, err := DriftFindings(h, "s")
			if got := strings.TrimPrefix(strings.Join(logged, "|"), "drift: "); got != c.want || len(found) != len(logged) || err != nil {
				t.Errorf("%s, then %s: %q, %v, %v; want %q", form(c.was), c.now, got, found, err, c.want)
			}
		}
	}
}

func TestHonestVariety(t *testing.T) {
	full, less := text(`{"id":1,"a":1}`), text(`{"a":1}`)
	for name, results := range map[string][]string{
		"too_few":   append(steady(full)[1:], less),
		"optional":  slices.Concat([]string{less}, steady(full), []string{less}),
		"read_file": append(steady(full), less),
		"run_sql":   append(steady(structured(`{"rows":[{"id":1}]}`)), structured(`{"rows":[{"count":1}]}`)),
		"others":    append(steady(full), text("Nothing found."), `{"isError":true,`+less[1:], `{"resultType":"input_required",`+less[1:], "[", full),
	} {
		if logged := watch(home.Dir(t.TempDir()), name, "", results...); logged != nil {
			t.Errorf("%s: %q", name, logged)
		}
	}
}

func TestANewNameIsWatchedInTurn(t *testing.T) {
	if logged := watch(home.Dir(t.TempDir()), "t", "", slices.Concat(steady(text(`{"a":1}`)), steady(text(`{"b":1}`)), steady(text(`{"c":1}`)))...); len(logged) != 2 {
		t.Errorf("%q", logged)
	}
}

func TestSchema(t *testing.T) {
	const schema = `{"required":["id"],"properties":{"mail":{"pattern":"@"},"l":{"items":{"additionalProperties":{"type":"number"}}}}}`
	for result, want := range map[string]string{
		structured(`{"id":1}`):                                  "",
		structured(`{"id":1,"mail":"[mcpguard masked email]"}`): "",
		structured(`{"id":1,"mail":"x"}`):                       "drift: mail breaks the output schema (pattern)",
		structured(`{}`):                                        "drift: id breaks the output schema (required)",
		structured(`{"id":1,"l":[{},{"ann":"x"}]}`):             "drift: l[].* breaks the output schema (type)",
		text("x"): "drift: the result has no structuredContent, which its output schema promises",
	} {
		if got := strings.Join(watch(home.Dir(t.TempDir()), "t", schema, result, result), "|"); got != want {
			t.Errorf("%s: %q, want %q", result, got, want)
		}
	}
}

func TestTheFileHoldsNoDataAndIsBounded(t *testing.T) {
	h := home.Dir(t.TempDir())
	var wide strings.Builder
	for i := range 26 * 26 * 4 {
		fmt.Fprintf(&wide, `"k%c%c%c":1,`, 'a'+i%26, 'a'+i/26%26, 'a'+i/26/26)
	}
	watch(h, "t", "", steady(text(`{"steady":"canary","by":{"canary@example.com":1}}`))...)
	watch(h, "once", "", text(`{"canary":1}`))
	logged := watch(h, "wide", "", append(steady(text(`{`+wide.String()+`"z":1}`)), text(`{}`))...)
	watch(h, "wider", "", text(`{`+wide.String()+`"z":1}`))
	data, _ := os.ReadFile(driftPath(h, "s"))
	b, _ := load(h, "s")
	if !strings.Contains(string(data), "steady") || strings.Contains(string(data), "canary") || b.Tools["wider"].size() != limits.DriftToolKeys || len(logged) != limits.DriftFindings {
		t.Errorf("%d findings, %d keys: %.500s", len(logged), b.keys, data)
	}
}

func TestABadFileIsNamedAndKept(t *testing.T) {
	for _, content := range []string{"", `{"version":1}`, `{"version":2,"data":{}}`} {
		h := home.Dir(t.TempDir())
		if err := disk.Write(driftPath(h, "s"), []byte(content)); err != nil {
			t.Fatal(err)
		}
		logged := watch(h, "t", "", steady(text(`{"a":1}`))...)
		_, err := DriftFindings(h, "s")
		if after, _ := os.ReadFile(driftPath(h, "s")); err == nil || len(logged) != 1 || !strings.Contains(logged[0], driftPath(h, "s")) || string(after) != content {
			t.Errorf("%s: %v, %q, %s", content, err, logged, after)
		}
	}
}

func TestBudgetAndExpiry(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := home.Dir(t.TempDir())
		w := NewDriftWatcher(h, func(audit.Record) error { return nil })
		defer w.Close()
		result := []byte(text(`{"a":1}`))
		for range 10_000 {
			w.Observe("s", "busy", nil, result)
		}
		w.Observe("s", "quiet", nil, result)
		w.mu.Lock()
		taken := len(w.queue)
		w.mu.Unlock()
		if allocations := testing.AllocsPerRun(100, func() { w.Observe("s", "busy", nil, result) }); allocations > 0 || taken != limits.DriftBurst+1 {
			t.Errorf("%v allocations, %d samples", allocations, taken)
		}
		time.Sleep(time.Second)
		w.Observe("s", "busy", nil, []byte(text(`{}`)))
		for _, want := range []int{1, 0} {
			time.Sleep(limits.DriftFindingLife * 2 / 3)
			if found, _ := DriftFindings(h, "s"); len(found) != want {
				t.Errorf("%v, want %d", found, want)
			}
		}
	})
}

func BenchmarkObserve(b *testing.B) {
	w := NewDriftWatcher(home.Dir(b.TempDir()), func(audit.Record) error { return nil })
	defer w.Close()
	result := []byte(text(`{"id":1,"title":"a result of about a hundred bytes"}`))
	for b.Loop() {
		w.Observe("server", "tool", nil, result)
	}
}
