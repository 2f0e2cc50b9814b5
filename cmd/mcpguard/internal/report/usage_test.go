package report

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mcpguard/mcpguard/internal/home"
	"github.com/mcpguard/mcpguard/internal/home/audit"
	"github.com/mcpguard/mcpguard/internal/home/config"
	"github.com/mcpguard/mcpguard/internal/policy/pins"
	"github.com/mcpguard/mcpguard/internal/policy/results"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

type fixture struct {
	testing.TB
	home home.Dir
	log  *audit.Log
}

func newFixture(t testing.TB, settings string, tools map[string][]string) *fixture {
	h := home.Dir(t.TempDir())
	must(t, h.Create())
	must(t, os.WriteFile(h.Config(), []byte(settings), 0o600))
	for server, names := range tools {
		var list [][]byte
		for _, name := range names {
			list = append(list, fmt.Appendf(nil, `{"name":%q,"inputSchema":{"type":"object"}}`, name))
		}
		_, _, err := pins.NewShelf(h).Visit(server).See(pins.Tool, list, pins.Facts{}, pins.Policy{})
		must(t, err)
	}
	f := &fixture{t, h, audit.Open(h.Audit())}
	t.Cleanup(func() { _ = f.log.Close() })
	return f
}

func (f *fixture) call(server, tool string, outcome audit.Outcome, took time.Duration) {
	record := audit.Record{Session: "a1b2c3d4", Agent: "4321@99", Client: "claude-code", Server: server, Tool: tool, Call: 1}
	if outcome != audit.Refused {
		sent := record
		sent.Outcome, sent.Arguments = audit.Sent, []byte(`{"owner":"acme","repo":"widgets","issue_number":42}`)
		must(f, f.log.Append(sent))
	}
	record.Outcome, record.Duration = outcome, took
	must(f, f.log.Append(record))
}

func (f *fixture) gather(server string) *Usage {
	report, err := GatherUsage(f.Context(), f.home, server)
	must(f, err)
	return report
}

func (f *fixture) config() string {
	text, err := os.ReadFile(f.home.Config())
	must(f, err)
	return string(text)
}

const twoServers = "[servers.a]\ncommand = \"x\"\nhide = [\"old_*\"] # mine\n\n[servers.b]\ncommand = \"x\"\n"

func TestGather(t *testing.T) {
	f := newFixture(t, twoServers, map[string][]string{"a": {"get", "idle", "old_one", "asked", "search"}, "b": {"old_one", "search"}})
	f.call("a", "get", audit.OK, 10*time.Millisecond)
	f.call("a", "get", audit.Error, 20*time.Millisecond)
	f.call("a", "get", audit.OK, 1234567*time.Microsecond)
	f.call("a", "get", audit.Unknown, time.Hour)
	f.call("a", "asked", audit.Refused, 0)
	f.call("a", "guessed", audit.Refused, 0)
	f.call("b", "search", audit.OK, time.Millisecond)
	f.call("b", "unpinned", audit.OK, time.Millisecond)
	f.call("removed", "get", audit.OK, time.Millisecond)
	must(t, f.log.Append(audit.Record{Server: "a", Tool: "idle", Event: "changed"}))

	report := f.gather("")
	var got []string
	for _, tool := range report.Tools {
		got = append(got, fmt.Sprint(tool.Server, " ", tool.Name, " ", tool.Calls, tool.Errors, tool.Refused, tool.MedianMS, tool.SlowestMS, tool.Tokens, tool.Hidden, tool.Unused))
	}
	want := []string{
		"a get 4 2 0 20 1234.567 12 false false", "a asked 0 0 1 0 0 12 false false", "a idle 0 0 0 0 0 12 false true",
		"a old_one 0 0 0 0 0 13 true false", "a search 0 0 0 0 0 13 false true",
		"b search 1 0 0 1 1 13 false false", "b unpinned 1 0 0 1 1 0 false false", "b old_one 0 0 0 0 0 13 false true",
	}
	if !slices.Equal(got, want) || report.Tokens != 75 || report.UnusedTokens != 38 {
		t.Errorf("got %q, with %d and %d tokens", got, report.Tokens, report.UnusedTokens)
	}
	one := f.gather("b")
	if want := []Clash{{"search", []string{"a", "b"}}}; !reflect.DeepEqual(one.Clashes, want) || len(one.Tools) != 3 {
		t.Errorf("b alone: %+v", one)
	}
	if _, err := GatherUsage(f.Context(), f.home, "bb"); err == nil || !strings.Contains(err.Error(), "the nearest name is b") {
		t.Errorf("an unknown server: %v", err)
	}
}

func TestARetryThatWasNotSentIsNoError(t *testing.T) {
	f := newFixture(t, twoServers, nil)
	for _, first := range []audit.Outcome{audit.Unknown, audit.Cancelled} {
		f.call("a", "pay", first, time.Second)
		must(t, f.log.Append(audit.Record{Server: "a", Tool: "pay", Call: 2, Outcome: audit.Unknown}))
	}
	if tool := f.gather("a").Tools[0]; tool.Calls != 2 || tool.Errors != 1 || tool.Refused != 2 {
		t.Errorf("%+v", tool)
	}
}

func TestHideTakesExactNamesAndNoWholeServer(t *testing.T) {
	long := strings.Repeat("n", 300)
	f := newFixture(t, twoServers, map[string][]string{"a": {"get", "*", "g?t", `say "hi"`, "idle", "old_one", long}, "b": {"one", "two"}})
	unused := f.gather("").Unused(time.Now())
	must(t, unused.Write(t.Context(), f.home))
	if text := unused.Text(); f.config() != twoServers || !strings.Contains(text, "log is empty") || !strings.Contains(text, "nothing to hide") {
		t.Fatalf("with an empty log:\n%s\n%s", text, f.config())
	}

	f.call("a", "get", audit.OK, time.Millisecond)
	f.call("a", long, audit.OK, time.Millisecond)
	if notes := f.gather("").Unused(time.Now().Add(young + time.Second)).Notes; strings.Contains(fmt.Sprint(notes), "week") {
		t.Errorf("a log of a week is called young: %q", notes)
	}
	unused = f.gather("").Unused(time.Now())
	must(t, unused.Write(t.Context(), f.home))
	if want := strings.Replace(twoServers, `"old_*"`, `"old_*", "idle", "say \"hi\""`, 1); f.config() != want {
		t.Errorf("the config is\n%s", f.config())
	}
	for _, want := range []string{`"*" of a is left alone`, `"g?t" of a is left alone`, "b is left alone", "2 tools the log covers less than a week", "Hid 2 tools"} {
		if !strings.Contains(unused.Text(), want) {
			t.Errorf("missing %q in\n%s", want, unused.Text())
		}
	}
	if again := f.gather("").Unused(time.Now()); len(again.Hide) > 0 {
		t.Errorf("a second run would hide %v", again.Hide)
	}
	if config.HideTools(t.Context(), f.home.Config(), map[string][]string{"b": {"*"}}) == nil {
		t.Error("a glob was written")
	}
}

func TestDamagedLogHidesNothing(t *testing.T) {
	f := newFixture(t, twoServers, map[string][]string{"a": {"get", "put"}})
	f.call("a", "get", audit.OK, time.Millisecond)
	files, _ := filepath.Glob(filepath.Join(f.home.Audit(), "*.jsonl"))
	data, err := os.ReadFile(files[0])
	must(t, err)
	must(t, os.WriteFile(files[0], append(data, "perhaps a call to put\n"...), 0o600))
	if err := f.gather("").Unused(time.Now()).Write(t.Context(), f.home); err == nil || f.config() != twoServers {
		t.Errorf("%v\n%s", err, f.config())
	}
}

func TestNamesStayText(t *testing.T) {
	f := newFixture(t, twoServers, nil)
	f.call("a", "x\x1b[2J\ty\n", audit.OK, time.Millisecond)
	if text := f.gather("").Text(); !strings.Contains(text, `x\x1b[2J\ty\n`) || !strings.Contains(text, "No tool list is stored for a, b") {
		t.Error(text)
	}
}

func TestMedianIsWithinHalfAPercent(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2)) //nolint:gosec // seeded, to be repeatable
	for _, count := range []int{1, 2, 3, 100, 50_000} {
		var counted times
		all := make([]time.Duration, count)
		for i := range all {
			all[i] = time.Duration(1+random.Int64N(1<<random.IntN(32))) * time.Microsecond
			counted.add(all[i])
		}
		slices.Sort(all)
		if got, want := counted.median(), all[(count-1)/2]; (got-want).Abs() > want/200 || counted.slowest != all[count-1] || len(counted.counts) > 7300 {
			t.Errorf("of %d: median %v, want %v; %d counts", count, got, want, len(counted.counts))
		}
	}
}

func TestTokens(t *testing.T) {
	for definition, want := range map[string]int{
		``: 0, `not JSON!`: 3, `"some instructions"`: 5,
		`{"name":"get","description":"a  b"}`:                                         9,
		`{ "name" : "get",  "description" : "a  b" }`:                                 9,
		`{"icons":[{"src":"data:AAAA"}],"name":"get","description":"a  b","_meta":1}`: 9,
	} {
		if got := results.Tokens([]byte(definition)); got != want {
			t.Errorf("%s: %d, want %d", definition, got, want)
		}
	}
}

func BenchmarkGather(b *testing.B) {
	f := newFixture(b, twoServers, nil)
	made := 0
	for _, records := range []int{1000, 1_000_000} {
		for ; made < records; made += 2 {
			f.call("a", fmt.Sprint("tool_", made%80), audit.OK, time.Duration(made*7919%1e6)*time.Microsecond)
		}
		b.Run(fmt.Sprint(records), func(b *testing.B) {
			for b.Loop() {
				f.gather("")
			}
		})
	}
}
