package guard

import (
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/mcpguard/mcpguard/internal/home/settings"
	"github.com/mcpguard/mcpguard/internal/sys/limits"
	"github.com/mcpguard/mcpguard/mcp"
)

func TestListing(t *testing.T) {
	const walk = ":a:1 1:b:2 2:c: " // each page is cursor:tools:next, and each letter a tool
	for name, c := range map[string]struct {
		pages, listed, withdrawn string
		more                     bool
	}{
		"three pages":           {walk, "abc", "", false},
		"page one again":        {walk + ":a:1", "abc", "", true},
		"page two changes":      {walk + "1:x:2", "acx", "b", true},
		"new cursors":           {walk + ":a:7 7:x:8 8:c:", "acx", "b", false},
		"the list shrinks":      {walk + ":a:", "a", "bc", false},
		"a tool moves":          {walk + ":ab:1 1::2", "abc", "", true},
		"a tool returns":        {":ab: :a: :ab:", "ab", "", false},
		"a name twice":          {":aa: :b:", "b", "a", false},
		"a cursor repeats":      {":a:1 1:b:1", "ab", "", false},
		"cursors form a circle": {":a:1 1:b:2 2:c:1", "abc", "", false},
	} {
		var live Listing
		var more bool
		for page := range strings.FieldsSeq(c.pages) {
			part := strings.Split(page, ":")
			more, _ = live.Add(Page{Cursor: part[0], Tools: strings.Split(part[1], ""), Next: part[2]})
		}
		var restored Listing
		if saved, _ := json.Marshal(live); json.Unmarshal(saved, &restored) != nil {
			t.Fatalf("%s: cannot restore %s", name, saved)
		}
		for _, l := range []Listing{live, restored} {
			listed, withdrawn := strings.Join(slices.Sorted(maps.Keys(l.index())), ""), strings.Join(slices.Sorted(maps.Keys(l.Withdrawn)), "")
			if listed != c.listed || withdrawn != c.withdrawn || more != c.more {
				t.Errorf("%s: listed %q, withdrawn %q, more %v", name, listed, withdrawn, more)
			}
		}
	}
}

func TestListLimits(t *testing.T) {
	for _, c := range []struct{ pages, each int }{{limits.ListPages, 1}, {10, limits.ListTools / 10}} {
		var l Listing
		for i := range c.pages + 1 {
			_, err := l.Add(Page{Cursor: strconv.Itoa(i), Next: strconv.Itoa(i + 1), Tools: slices.Repeat([]string{strconv.Itoa(i)}, c.each)})
			if over := i == c.pages; errors.Is(err, mcp.ErrTooLarge) != over || l.Has(strconv.Itoa(i)) == over {
				t.Fatalf("page %d of %d: %v", i, c.pages, err)
			}
		}
	}
}

func TestReadPage(t *testing.T) {
	long := strings.Repeat("n", limits.ToolName)
	for answer, want := range map[string]string{
		`"result":{"tools":[{"name":"\u0061"},7,{"name":7},{}],"nextCursor":""}`: "a" + mcp.EmptyCursor,
		`"result":{"tools":[{"name":"` + long + `"},{"name":"` + long + `n"}]}`:  long,
		`"result":{"tools":null}`:                      "",
		`"error":{"code":1}`:                           "no page",
		`"result":{"tools":[],"Tools":[]}`:             "error",
		`"result":{"tools":[{"name":"a","Name":"b"}]}`: "error",
	} {
		page, err := ReadPage(parse(t, `"id":1,"method":"tools/list"`), parse(t, `"id":1,`+answer))
		got := "no page"
		if err != nil {
			got = "error"
		} else if page != nil {
			got = strings.Join(page.Tools, " ") + page.Cursor + page.Next
		}
		if got != want {
			t.Errorf("%.80s: got %.80q", answer, got)
		}
	}
}

func TestGate(t *testing.T) {
	pages := []Page{{Tools: []string{"read", "write\x1b"}}}
	for _, c := range []struct {
		mode, tool string
		list       Listing
		action     Action
		text       string
	}{
		{"auto", "read", Listing{}, ListFirst, ""},
		{"auto", "read", Listing{Pages: pages, Fetched: true}, Allow, ""},
		{"auto", "reed", Listing{Pages: pages, Fetched: true}, Refuse, `tools: "read", "write\x1b".`},
		{"auto", "gone", Listing{Pages: pages, Withdrawn: map[string]bool{"gone": true}}, Refuse, "withdrawn"},
		{"auto", "read", Listing{Pages: []Page{{}}}, Refuse, "empty"},
		{"strict", "read", Listing{Pages: pages, Fetched: true}, Refuse, "List the tools"},
		{"strict", "read", Listing{Pages: pages}, Allow, ""},
	} {
		v := Judge(parse(t, calling+`{"name":"`+c.tool+`"}`), Facts{Checked: true, Guards: settings.Guards{List: c.mode}, Listing: &c.list})
		if v.Action != c.action || !strings.Contains(v.Refusal.Text, c.text) {
			t.Errorf("%+v: got %+v", c, v)
		}
	}
}

func TestClientsListReplacesFetchedOne(t *testing.T) {
	l := Listing{Pages: []Page{{Next: "1", Tools: []string{"a"}}, {Cursor: "1", Tools: []string{"b"}}}, Fetched: true}
	if _, err := l.Add(Page{Next: "1", Tools: []string{"a"}}); err != nil || !l.Given() || !l.Has("a") || l.Has("b") || l.Withdrawn["b"] {
		t.Errorf("%+v, %v", l, err)
	}
}
