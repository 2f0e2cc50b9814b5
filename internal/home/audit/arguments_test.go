package audit

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/mcpguard/mcpguard/internal/sys/limits"
	"github.com/mcpguard/mcpguard/internal/sys/textutil"
)

func TestArguments(t *testing.T) {
	long := strings.Repeat("x", 1<<20)
	many := "{"
	for i := range 5000 {
		many += fmt.Sprintf(`"k%d":1,`, i)
	}
	for _, c := range []struct {
		given, begins, ends string
		namesOnly           bool
		cut                 Cut
		shortened           []string
	}{
		{given: "{ \"a b\" :\r\n [1e400, \"\\\" \u009b\"] }", begins: `{"a b":[1e400,"\" \u009b"]}`},
		{given: `{"a":"` + long + `\\","z":{"n":1}}`, begins: `{"a":"xx`, ends: `x…","z":{"n":1}}`, cut: CutValues, shortened: []string{"a"}},
		{given: `{"a":["` + long + `"],"b":"` + long + `"}`, begins: `{"a":"[\"xx`, cut: CutValues, shortened: []string{"a", "b"}},
		{given: `{"` + long + `":1,"b":2}`, begins: `{"b":2}`, cut: CutKeys},
		{given: many + `"z":1}`, begins: `{"k0":1,`, cut: CutKeys},
		{given: `{"a":"secret","b":{"secret":1}}`, namesOnly: true, begins: `{"a":null,"b":null}`},
		{given: `{}`, namesOnly: true, begins: `{}`},
		{given: `["secret"]`, namesOnly: true, cut: CutKeys},
		{given: `{"a":secret}`, cut: CutKeys},
	} {
		f := newFixture(t, 0)
		f.Configure(30, false, c.namesOnly)
		must(t, f.Append(Record{Arguments: []byte(c.given)}))
		r := f.last()
		got := string(r.Arguments)
		if !strings.HasPrefix(got, c.begins) || !strings.HasSuffix(got, c.ends) || strings.Contains(got, "secret") ||
			len(got) > limits.AuditArgumentBytes || r.Cut != c.cut || !slices.Equal(r.Shortened, c.shortened) || r.NamesOnly != c.namesOnly {
			t.Errorf("%.40s became %.60s, %q, %v", c.given, got, r.Cut, r.Shortened)
		}
	}
}

func FuzzLine(f *testing.F) {
	for _, unit := range []string{`\ud83d\ude00`, `\ud83d`, `\\`, `\"`, "é", "\x7f", "\xff", "\u202e", `\`, `","b":"`, `"`} {
		for _, count := range []uint16{1, 4000, 5000} {
			f.Add(`{"a":"`, unit, `","z":[1]}`, count)
		}
	}
	f.Fuzz(func(t *testing.T, before, unit, after string, count uint16) {
		given := before + strings.Repeat(unit, int(count)%(1+1<<16/(len(unit)+1))) + after
		r := Record{
			Session: given, Agent: given, Client: given, Server: given, Tool: given, Outcome: Outcome(given),
			Reason: given, Event: given, Detail: given, Arguments: []byte(given),
		}
		r.fitArguments(false)
		line, _ := r.MarshalJSON()
		if !json.Valid(line) || textutil.Escape(string(line)) != string(line) || len(line) > lineBytes/2 {
			t.Fatalf("unsafe line %q", line)
		}
		stored, err := decode(line)
		must(t, err)
		var want, got map[string]any
		if !jsontext.Value(given).IsValid() || json.Unmarshal([]byte(given), &want) != nil || stored.Cut == CutKeys {
			return
		}
		must(t, json.Unmarshal(stored.Arguments, &got))
		if !jsontext.Value(stored.Arguments).IsValid() || len(got) != len(want) {
			t.Fatalf("stored %s", stored.Arguments)
		}
		for key, value := range want {
			if reflect.DeepEqual(got[key], value) == slices.Contains(stored.Shortened, key) {
				t.Fatalf("%q is %v, and shortened is %v", key, got[key], stored.Shortened)
			}
		}
	})
}

func FuzzStored(f *testing.F) {
	line, _ := seal(origin, call.appendFields(appendStamp(nil, 1, call.Time)))
	f.Add(line)
	f.Add(emptyHead.encode(nil))
	f.Fuzz(func(t *testing.T, data []byte) {
		_, _ = decodeHead(data)
		_, _ = parseEntry(data)
		if r, err := decode(data); err == nil {
			if line, _ := r.MarshalJSON(); !json.Valid(line) || textutil.Escape(string(line)) != string(line) {
				t.Fatalf("unsafe line %q", line)
			}
		}
	})
}
