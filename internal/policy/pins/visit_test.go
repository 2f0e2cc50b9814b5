package pins

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/mcpguard/mcpguard/internal/home"
	"github.com/mcpguard/mcpguard/internal/sys/limits"
)

const (
	first    = `{"name":"a","description":"<one>","x":12345678901234567890123}`
	reworded = `{"name":"a","description":"two"}`
	broken   = `{"name":"a","inputSchema":{"required":["k"]}}`
	other    = `{"name":"b"}`
)

type fixture struct {
	*testing.T
	*Shelf
	facts  Facts
	policy Policy
}

// pinned has had a first session with these tools, under an earlier daemon.
func pinned(t *testing.T, tools ...string) *fixture {
	f := &fixture{T: t, Shelf: NewShelf(home.Dir(t.TempDir())), facts: Facts{Definition: "d", Revision: "2025-06-18"}}
	v := f.Visit("s")
	f.list(v, Tool, strings.Join(tools, "|"), 0, tools...)
	f.must(v.Settle())
	f.Shelf = NewShelf(f.home)
	return f
}

func (f *fixture) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *fixture) see(v *Visit, kind Kind, items ...string) ([][]byte, []Change, error) {
	var page [][]byte
	for _, item := range items {
		page = append(page, []byte(item))
	}
	return v.See(kind, page, f.facts, f.policy)
}

func (f *fixture) list(v *Visit, kind Kind, want string, changes int, items ...string) []Change {
	f.Helper()
	served, fresh, err := f.see(v, kind, items...)
	f.must(err)
	v.Walked(kind, f.facts)
	if got := string(bytes.Join(served, []byte("|"))); got != want || len(fresh) != changes {
		f.Fatalf("served %s with %d changes, want %s with %d", got, len(fresh), want, changes)
	}
	return fresh
}

func (f *fixture) pending(want int) *Book {
	f.Helper()
	book, err := Read(f.home, "s")
	f.must(err)
	if len(book.Pending) != want {
		f.Fatalf("%d pending, want %d", len(book.Pending), want)
	}
	return book
}

func (f *fixture) withheld(v *Visit, name string, want bool) {
	f.Helper()
	if why := v.Withheld(Tool, name, f.policy); (why != "") != want {
		f.Fatalf("%s: withheld because %q, want %v", name, why, want)
	}
}

func TestPolicies(t *testing.T) {
	for _, c := range []struct {
		policy     Policy
		live, want string
		changes    int
	}{
		{Policy{}, reworded, first, 1},
		{Policy{}, broken, "", 1},
		{Policy{}, other, "", 1},
		{Policy{Pin: "hold"}, reworded, "", 1},
		{Policy{Pin: "hold"}, first, first, 0},
		{Policy{NewTools: "allow"}, other, other, 0},
		{Policy{NewTools: "allow"}, reworded, first, 1},
		{Policy{Pin: "off"}, broken, broken, 0},
	} {
		f := pinned(t, first)
		f.policy = c.policy
		v := f.Visit("s")
		f.list(v, Tool, c.want, c.changes, c.live)
		name, _ := nameOf(Tool, []byte(c.live))
		f.withheld(v, name, c.want == "")
		f.withheld(f.Visit("s"), name, c.want == "")
		f.pending(c.changes)
		if live, digest := v.Definition(name); string(live) != c.live || digest == "" || !v.Saw(Tool, name) {
			t.Errorf("the visit has %s", live)
		}
	}
}

func TestStandIn(t *testing.T) {
	f := pinned(t, `{"name":"a","outputSchema":{"type":"object"},"annotations":{"title":"T","readOnlyHint":true,"idempotentHint":true,"openWorldHint":false}}`)
	f.list(f.Visit("s"), Tool, `{"name":"a","annotations":{"title":"T","readOnlyHint":false,"idempotentHint":true,"openWorldHint":true}}`, 1,
		`{"name":"a","outputSchema":{},"annotations":{"title":"U","readOnlyHint":false,"idempotentHint":true,"destructiveHint":false}}`)
	f.list(f.Visit("s"), Tool, `{"name":"a","outputSchema":{"type":"object"},"annotations":{"title":"T","readOnlyHint":false,"idempotentHint":false,"openWorldHint":true}}`, 1,
		`{"name":"a","outputSchema":{"type":"object"}}`)
}

func TestRevisions(t *testing.T) {
	const titled, icons = `{"name":"b","title":"B"}`, `{"name":"b","title":"B","icons":[]}`
	f := pinned(t, titled)
	untitled := f.Visit("s")
	f.list(untitled, Tool, titled, 1, other)
	f.must(untitled.End())
	f.facts.Revision = "2025-03-26"
	f.list(f.Visit("s"), Tool, other, 0, other)
	f.facts.Revision = "2025-11-25"
	f.list(f.Visit("s"), Tool, titled, 0, icons)
	f.pending(0)
	f.list(f.Visit("s"), Tool, titled, 1, `{"name":"b","title":"B","description":"new"}`)
}

func TestWindow(t *testing.T) {
	f := pinned(t, first)
	v := f.Visit("s")
	if v.Open(Tool) || !v.Open(Prompt) {
		t.Fatal("only the kind that was walked should be settled")
	}
	f.must(v.Settle())
	f.list(v, Prompt, first, 0, first)
	f.list(v, Prompt, first+"|", 1, first, other)
	f.list(v, Instructions, `"one"`, 0, `"one"`)
	f.list(f.Visit("s"), Instructions, `"one"`, 1, `"two"`)

	f.list(v, Tool, "", 1, `{"name":"held"}`)
	f.facts.Capabilities = []string{"roots"}
	v = f.Visit("s")
	f.list(v, Tool, first+"|"+other+"|", 1, reworded, other, `{"name":"held"}`)
	f.must(v.Settle())
	if pins := f.pending(4).Pinned; pins[len(pins)-1].Via != "the first session with the capability roots" {
		t.Errorf("via %q", pins[len(pins)-1].Via)
	}
	f.list(v, Tool, "", 1, `{"name":"c"}`)
	f.facts.Definition = "edited"
	f.list(f.Visit("s"), Tool, `{"name":"d"}`, 0, `{"name":"d"}`)
}

func TestOffWritesNothing(t *testing.T) {
	f := &fixture{T: t, Shelf: NewShelf(home.Dir(t.TempDir())), policy: Policy{Pin: "off"}}
	v := f.Visit("s")
	f.list(v, Tool, first+"|{}", 0, first, "{}")
	f.must(v.Settle())
	if files, _ := os.ReadDir(string(f.home)); len(files) > 0 {
		t.Errorf("wrote %v", files)
	}
}

func TestApprove(t *testing.T) {
	f := pinned(t, first)
	old, v := f.Visit("s"), f.Visit("s")
	f.list(old, Tool, first, 0, first)
	shown := f.list(v, Tool, first+"|", 2, reworded, other)
	again := f.list(v, Tool, "|", 1, broken, other)
	if f.Approve("s", []string{shown[1].Digest, shown[0].Digest}) == nil {
		t.Fatal("approved what had changed again")
	}
	f.withheld(v, "b", true)
	f.must(f.Approve("s", []string{shown[1].Digest, again[0].Digest}))
	f.withheld(v, "a", false)
	f.withheld(v, "b", false)
	f.list(v, Tool, broken+"|"+other, 0, broken, other)
	f.list(old, Tool, first, 0, first)
	f.pending(0)
}

func TestVersionsSideBySideComeToRest(t *testing.T) {
	f := pinned(t, first)
	a, b, c := f.Visit("s"), f.Visit("s"), f.Visit("s")
	f.list(b, Tool, first+"|", 2, reworded, other)
	f.list(c, Tool, "", 1, broken)
	f.list(a, Tool, first, 0, first)
	f.pending(2)
	f.list(b, Tool, first+"|", 0, reworded, other)
	before := f.ledger("s").info
	for range 3 {
		f.list(a, Tool, first, 0, first)
		f.list(c, Tool, "", 0, broken)
		f.list(b, Tool, first+"|", 0, reworded, other)
	}
	if f.ledger("s").info != before {
		t.Error("the file was written")
	}
	f.pending(2)
	f.must(c.End())
	f.list(b, Tool, first, 0, first)
	f.pending(0)
}

func TestOddItemsBringNoText(t *testing.T) {
	f := pinned(t, first)
	f.policy.NewTools = "allow"
	v := f.Visit("s")
	f.list(v, Tool, first+"|||||||"+other, 0, first, reworded, `{"description":"x"}`, `{"Name":"a"}`, `{"name":"c","NAME":"a"}`,
		`{"name":"d","name":"a"}`, `{"name":"e","description":"`+strings.Repeat("x", limits.PinBytes)+`"}`, other)
	f.withheld(v, "c", true)
	f.list(v, Tool, first+"|", 1, reworded, first)
}

func TestUnusableFile(t *testing.T) {
	for content, want := range map[string]string{"": "corrupt", `{"version":1}`: "corrupt", `{"version":2,"pinned":7}`: "version 2"} {
		f := pinned(t, first)
		file := path(f.home, "s")
		f.must(os.WriteFile(file, []byte(content), 0o600))
		v := f.Visit("s")
		_, _, err := f.see(v, Tool, reworded)
		_, readErr := Read(f.home, "s")
		if err == nil || readErr == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), file) {
			t.Fatalf("%q: %v and %v", content, err, readErr)
		}
		f.withheld(v, "a", true)
		f.list(f.Visit("S"), Tool, other, 0, other)
		f.must(os.Remove(file))
		f.list(v, Tool, reworded, 0, reworded)
	}
}

func TestWhatIsNotSavedIsNotServed(t *testing.T) {
	f := pinned(t, first)
	f.policy.NewTools = "allow"
	var tools []string
	for i := range limits.Pins {
		tools = append(tools, fmt.Sprintf(`{"name":"%d"}`, i))
	}
	v := f.Visit("s")
	if served, _, err := f.see(v, Tool, tools...); !errors.Is(err, errFull) || served != nil || v.Saw(Tool, "0") {
		t.Fatalf("served %d: %v", len(served), err)
	}
	f.policy.NewTools = ""
	f.list(v, Tool, first+"|", 1, first, tools[0])
}

func TestAPageIsAppendedAndAWholeListFoldedIn(t *testing.T) {
	f := pinned(t, first)
	f.policy.NewTools = "allow"
	v, file := f.Visit("s"), path(f.home, "s")
	stored := func() []byte { data, err := os.ReadFile(file); f.must(err); return data }
	for _, item := range []string{other, reworded, first, broken} {
		before := stored()
		_, _, err := f.see(v, Tool, item)
		f.must(err)
		if added, kept := bytes.CutPrefix(stored(), before); !kept || len(added) == 0 || len(added) > 400 {
			t.Fatalf("%s made the file\n%s", item, stored())
		}
		f.pending(map[string]int{reworded: 1, broken: 1}[item])
	}

	f.must(os.WriteFile(file, append(stored(), `{"version":1,"pin`...), 0o600)) // as a crash leaves it
	v = NewShelf(f.home).Visit("s")
	f.withheld(v, "a", true)
	for _, item := range []string{`{"name":"c"}`, `{"name":"d"}`} {
		_, _, err := f.see(v, Tool, item, broken)
		f.must(err)
	}
	v.Walked(Tool, f.facts)
	if book := f.pending(1); len(book.Pinned) != 4 || bytes.Count(stored(), []byte("\n")) != 1 {
		t.Errorf("the file is\n%s", stored())
	}
	f.must(os.WriteFile(file, append(stored(), "{\"version\":1,\"pin\n"...), 0o600))
	if _, err := Read(f.home, "s"); err == nil {
		t.Error("a damaged line was skipped")
	}
}

func TestAChangeIsFreshInOneSession(t *testing.T) {
	f := pinned(t, first)
	var sessions sync.WaitGroup
	told := make(chan Change, 50)
	for range cap(told) {
		sessions.Go(func() {
			v := f.Visit("s")
			_, fresh, err := f.see(v, Tool, broken)
			if err != nil || v.Withheld(Tool, "a", f.policy) == "" {
				t.Errorf("not withheld: %v", err)
			}
			for _, change := range fresh {
				told <- change
			}
		})
	}
	if sessions.Wait(); len(told) != 1 {
		t.Errorf("announced %d times", len(told))
	}
}

func BenchmarkVisit(b *testing.B) {
	for _, size := range []int{100, 1_000, 10_000} {
		var page [][]byte
		for i := range size {
			page = append(page, fmt.Appendf(nil, `{"name":"t%d","description":%q,"inputSchema":{"type":"object","properties":{"p":{"type":"string"}}}}`, i, strings.Repeat("word ", 60)))
		}
		shelf := NewShelf(home.Dir(b.TempDir()))
		see := func() *Visit {
			v := shelf.Visit("s")
			if _, _, err := v.See(Tool, page, Facts{}, Policy{}); err != nil {
				b.Fatal(err)
			}
			return v
		}
		v := see()
		b.Run(fmt.Sprint("list/", size), func(b *testing.B) {
			for b.Loop() {
				see()
			}
		})
		b.Run(fmt.Sprint("call/", size), func(b *testing.B) {
			for b.Loop() {
				if v.Settle() != nil || v.Withheld(Tool, "t1", Policy{}) != "" {
					b.Fatal("refused")
				}
			}
		})
	}
}
