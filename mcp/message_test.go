package mcp

import (
	"bytes"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/mcpguard/mcpguard/internal/sys/limits"
)

func rpc(members string) []byte { return []byte(`{"jsonrpc":"2.0",` + members + `}`) }

var parses = []struct {
	members string
	ok      bool
	kind    Kind
	id      string
}{
	{`"id":0,"method":"m","params":{"a":1, "b":[{}] ,"c":"\ud800"},"new":1e999`, true, Request, "0"},
	{`"id":null,"method":"m"`, true, Notification, ""},
	{`"result":null,"id":""`, true, Response, `""`},
	{`"id":null,"error":{"code":1}`, true, Response, ""},
	{`"id":1,"result":{},"error":{}`, false, Response, "1"},
	{`"id":1,"method":"m","result":{}`, false, Request, "1"},
	{`"id":1,"method":"m","\u006dethod":"n"`, false, Request, "1"},
	{`"id":1,"method":"m","Method":"n"`, false, Request, "1"},
	{`"id":1,"method":"m","ıd":2`, false, Request, "1"},
	{`"id":1,"method":"m","params":{"a":[{"b":1,"b":2}]}`, false, Request, "1"},
	{`"id":1,"method":"m","params":"` + "\xff" + `"`, false, Request, "1"},
	{`"id":1,"method":"m"}{"a":1`, false, Request, "1"},
	{`"id":1,"method":"m","params":{"cut`, false, Request, "1"},
	{`"id":{},"method":"m"`, false, Notification, ""},
	{`"id":1,"method":5`, false, Unknown, "1"},
	{`"id":1,"method":""`, false, Unknown, "1"},
	{`"id":1`, false, Unknown, "1"},
}

func TestParse(t *testing.T) {
	for _, c := range parses {
		m, err := Parse(rpc(c.members))
		if (err == nil) != c.ok || (m.Raw != nil) != c.ok || m.Kind != c.kind || string(m.ID.Raw) != c.id {
			t.Errorf("%s: kind %d, id %s, %v", c.members, m.Kind, m.ID.Raw, err)
		}
	}
}

func TestLineBreaksBecomeSpaces(t *testing.T) {
	if m, err := Parse(rpc("\r\n\"method\":\r\"m\"")); err != nil || !bytes.Equal(m.Raw, rpc(`  "method": "m"`)) {
		t.Errorf("%q, %v", m.Raw, err)
	}
}

func TestNestingLimitIsExact(t *testing.T) {
	brackets := `"\\\"` + strings.Repeat("[", 1000) + `\\"`
	for _, level := range [][2]string{{"[", "]"}, {`{"a":`, "}"}} {
		for _, key := range []string{"params", "other"} {
			for _, depth := range []int{limits.Nesting, limits.Nesting + 1, 20_000} {
				m, err := Parse(rpc(`"` + key + `":` + strings.Repeat(level[0], depth-1) + brackets + strings.Repeat(level[1], depth-1) + `,"method":"m","id":7`))
				if over := depth > limits.Nesting; (err != nil) != over || errors.Is(err, ErrTooLarge) != over || string(m.ID.Raw) != "7" {
					t.Errorf("%s %s %d deep: id %s, %v", key, level[0], depth, m.ID.Raw, err)
				}
			}
		}
	}
}

func TestKeysOfIDs(t *testing.T) {
	groups := [][]string{{`0`, `-0`, `0.0`}, {`"0"`, `"\u0030"`}, {`""`}, {`-1`}, {`9007199254740993`}, {`null`, `{}`}}
	for i, group := range groups {
		for j, others := range groups {
			for _, other := range others {
				if same := (Value{Raw: []byte(group[0])}).Key() == (Value{Raw: []byte(other)}).Key(); same != (i == j) {
					t.Errorf("%s and %s: same is %v", group[0], other, same)
				}
			}
		}
	}
}

func TestSplitBatch(t *testing.T) {
	for in, want := range map[string]string{` [ {"a":[1]} , 2 ] `: `{"a":[1]}|2`, `[1,]`: "", `[1] 2`: "", `[1`: "", `{}`: ""} {
		if got := bytes.Join(SplitBatch([]byte(in)), []byte("|")); string(got) != want {
			t.Errorf("%s: got %s", in, got)
		}
	}
}

func FuzzOutline(f *testing.F) {
	for _, c := range parses {
		f.Add(rpc(c.members), uint(20))
	}
	f.Fuzz(func(t *testing.T, raw []byte, cut uint) {
		var o outline
		cut %= uint(len(raw) + 1)
		o.feed(raw[:cut])
		o.feed(raw[cut:])
		small := o.json()
		if !json.Valid(small) {
			t.Fatalf("the outline %q is not JSON", small)
		}
		m, err := Parse(bytes.Clone(raw))
		if _, isText := m.ID.Text(); err != nil || len(raw) > outlineToken || !m.ID.Present() || m.ID.Raw[0] == '"' && !isText {
			return
		}
		if got, _ := Parse(small); got.Kind != m.Kind || got.Method != m.Method || !bytes.Equal(got.ID.Raw, m.ID.Raw) {
			t.Fatalf("the outline %s differs from the message", small)
		}
	})
}

func FuzzEdits(f *testing.F) {
	for drops := range uint8(8) {
		f.Add(`{ "a" : 1.0 , "\u0062":{"c":[ 9007199254740993 ]},"":"\/" }`, drops)
	}
	f.Fuzz(func(t *testing.T, params string, drops uint8) {
		const head, tail = `{"jsonrpc":"2.0", "method":"m","params":`, ` ,"z":1E2}`
		m, err := Parse([]byte(head + params + tail))
		if err != nil || string(m.Params.Raw) != params || params == "" {
			return
		}
		spelled := func(member Member) string { return string(member.key.Raw) + string(member.Raw) }
		var want, got []string
		edited, err := m.Apply(m.Params.Without(func(member Member) bool {
			drop := drops&1 == 1
			if drops >>= 1; !drop {
				want = append(want, spelled(member))
			}
			return drop
		})...)
		for _, member := range edited.Params.Members {
			got = append(got, spelled(member))
		}
		if err != nil || !json.Valid(edited.Raw) || !slices.Equal(got, want) || string(edited.Raw) != head+string(edited.Params.Raw)+tail {
			t.Fatalf("Without gave %s, %v; want the members %q", edited.Raw, err, want)
		}
		for _, member := range m.Params.Get("b").Object().Members {
			edited, err := m.Apply(member.Replace([]byte("true")))
			before, after, _ := bytes.Cut(m.Raw[member.at:], member.Raw)
			if err != nil || len(before) > 0 || string(edited.Raw) != string(m.Raw[:member.at])+"true"+string(after) {
				t.Fatalf("Replace gave %s, %v", edited.Raw, err)
			}
		}
	})
}
