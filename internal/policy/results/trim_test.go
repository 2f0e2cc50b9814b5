package results

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"reflect"
	"runtime"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/mcpguard/mcpguard/internal/home"
	"github.com/mcpguard/mcpguard/internal/policy/outputschema"
	"github.com/mcpguard/mcpguard/internal/sys/limits"
	"github.com/mcpguard/mcpguard/internal/wire"
	"github.com/mcpguard/mcpguard/mcp"
)

const (
	aMask = "[mcpguard masked secret:x; do not write this back]"
	path  = "/home/results/file.txt"
)

func answer(t *testing.T, result string) *mcp.Message {
	t.Helper()
	m, err := mcp.Parse([]byte(`{"jsonrpc":"2.0","id":1,"result":` + result + `}`))
	if err != nil {
		t.Fatal(err, result)
	}
	return m
}

func schemaOf(text string) mcp.Value { return mcp.Value{Raw: []byte(text)} }
func texts(quoted string) string     { return `"content":[{"type":"text","text":` + quoted + `}]` }

func capped(t *testing.T, in *mcp.Message, most int, schema string) (out *mcp.Message, file string) {
	t.Helper()
	out, err := Cap(in, most, schemaOf(schema), func(whole []byte) (string, error) { file = string(whole); return path, nil })
	if err != nil {
		t.Fatal(err)
	}
	return out, file
}

func TestDrop(t *testing.T) {
	for _, c := range []struct{ schema, in, want string }{
		{"", `{"structuredContent":{"x1":1, "x2":2, "a": 1.50,"x":{},"l":[{"x":1}]},"_meta":{"x":1}}`, `{"structuredContent":{"a": 1.50,"l":[{}]},"_meta":{"x":1}}`},
		{"", `{` + texts(`"{\n \"\u00e9\ud83d\ude00\ud800\":\"\/\",\n \"\\u0078\": 1\n}"`) + `}`, `{` + texts(`"{\n \"\u00e9\ud83d\ude00\ud800\":\"\/\"\n}"`) + `}`},
		{"", `{` + texts(`"{\"x\":1}"`) + `,"structuredContent":{"content":"{\"x\":1}"}}`, `{` + texts(`"{}"`) + `,"structuredContent":{"content":"{}"}}`},
		{"", `{` + texts(`"{\"x\":1} and prose"`) + `}`, ""},
		{"", `{"resultType":"input_required","structuredContent":{"x":1}}`, ""},
		{`{"required":["x"]}`, `{"structuredContent":{"x":1,"x2":2,"in":{"x":3}}}`, `{"structuredContent":{"x":1,"in":{}}}`},
		{`{"minProperties":1}`, `{"structuredContent":{"x":1}}`, ""},
		{`{"required":["never"]}`, `{"structuredContent":{"x":1}}`, `{"structuredContent":{}}`},
		{`{"$ref":"elsewhere.json"}`, `{"structuredContent":{"x":1}}`, ""},
	} {
		in := answer(t, c.in)
		out, err := Drop(in, []string{"x*"}, schemaOf(c.schema))
		if err != nil || c.want == "" && out != in || c.want != "" && string(out.Result.Raw) != c.want {
			t.Errorf("%s\n became %s (%v)\n   want %s", c.in, out.Result.Raw, err, c.want)
		}
	}
}

func TestCapShrinksARepeatedText(t *testing.T) {
	const schema = `{"type":"object","properties":{"content":{"type":"string"}},"required":["content"],"additionalProperties":false}`
	text := strings.Repeat("é😀\"\n"+aMask, 500)
	quoted := strings.ReplaceAll(string(wire.Quote(text)), "😀", `\ud83d\ude00`)
	in := answer(t, `{`+texts(quoted)+`,"structuredContent":{"content":`+quoted+`}}`)
	for most := 2000; most < 2200; most++ {
		out, file := capped(t, in, most, schema)
		blocks := out.Result.Get("content").Items()
		head, whole := textOf(blocks[0]).Text()
		copied, _ := out.Result.Get("structuredContent").Object().Get("content").Text()
		copied, mark, _ := strings.Cut(copied, outputschema.CutMark)
		for _, head := range []string{head, copied} {
			if !whole || len(head) < 300 || !strings.HasPrefix(text, head) || !utf8.ValidString(head) || strings.Count(head, "[") != strings.Count(head, aMask) {
				t.Fatalf("at %d the head is %q", most, head)
			}
		}
		if file != text || len(out.Result.Raw) > most || !strings.Contains(mark, path) || !bytes.Contains(blocks[1].Raw, []byte(path)) {
			t.Fatalf("at %d: %s", most, out.Raw)
		}
	}
}

func TestCapKeepsToTheSchema(t *testing.T) {
	long := strings.Repeat("a", 3000)
	rows := `{"rows":[` + strings.Repeat(`{"id":1,"name":"n"},`, 999) + `{"id":1,"name":"n"}],"next":"cursor"}`
	for _, c := range []struct {
		schema, value, holds string
		atMost               int
	}{
		{``, rows, `"next":"cursor","mcpguard":"[mcpguard cut`, 2000},
		{`{"additionalProperties":false,"properties":{"next":{},"rows":{"items":{"required":["id","name"]}}}}`, rows, `}],"next":"cursor"}`, 2000},
		{`{"properties":{"rows":{"minItems":200}}}`, rows, strings.Repeat(`{"id":1,"name":"n"},`, 199), 5000},
		{`{"properties":{"a":{"format":"byte"}}}`, `{"a":"` + long + `","b":"` + long + `"}`, long + `","b":"[mcpguard cut`, 4000},
		{`{"minLength":3000}`, `"` + long + `"`, long, 4000},
		{`{"$ref":"elsewhere.json"}`, rows, rows, 30000},
	} {
		for _, content := range []string{"", texts(string(wire.Quote(c.value))) + ","} {
			out, file := capped(t, answer(t, `{`+content+`"structuredContent":`+c.value+`}`), 2000, c.schema)
			got := out.Result.Get("structuredContent").Raw
			if faults, _ := outputschema.Check([]byte(c.schema), got); faults != nil || !bytes.Contains(got, []byte(c.holds)) || len(got) > c.atMost {
				t.Errorf("%s: %v in %d bytes: %.3000s", c.schema, faults, len(got), got)
			}
			if !bytes.Equal(inLines([]byte(file)), inLines([]byte(c.value))) {
				t.Errorf("%s: the file holds %.100s", c.schema, file)
			}
		}
	}
}

func TestCapLosesNothing(t *testing.T) {
	long := strings.Repeat("a", 3000)
	out, file := capped(t, answer(t, `{"content":[{"type":"image","data":"`+long+`I"},{"type":"text","text":"seen"},`+
		`{"type":"resource","resource":{"uri":"a:b","text":"`+long+`R"}},{"type":"text","text":"last"}],"isError":true,"structuredContent":[7]}`), 1000, "")
	for _, part := range []string{long + "I", "seen", "a:b", long + "R", "last", "7"} {
		if !strings.Contains(file, part) {
			t.Errorf("the file lacks %.20s", part)
		}
	}
	if got := string(out.Result.Raw); len(got) > 1000 || !strings.Contains(got, `"seen"},{"type":"resource","resource":{"uri":"a:b","text":"aaa`) || !strings.Contains(got, `"isError":true`) {
		t.Error(got)
	}

	full := errors.New("disk full")
	for result, want := range map[string]error{
		`{` + texts(`"`+long+`"`) + `}`:                               full,
		`{` + texts(`"short"`) + `,"_meta":{"a":"` + long + `"}}`:     nil,
		`{"resultType":"input_required",` + texts(`"`+long+`"`) + `}`: nil,
		`{"resultType":"task",` + texts(`"`+long+`"`) + `}`:           nil,
		`{"task":{"taskId":"1"},` + texts(`"`+long+`"`) + `}`:         nil,
	} {
		in := answer(t, result)
		if out, err := Cap(in, 1000, mcp.Value{}, func([]byte) (string, error) { return "", full }); out != in || !errors.Is(err, want) {
			t.Errorf("%.50s: %v", result, err)
		}
	}
}

// random returns a JSON value, and a schema that it satisfies.
func random(r *rand.Rand, depth int) (value, schema string) {
	var values, schemas, required []string
	switch kind := r.IntN(4); {
	case depth == 0 || kind == 0:
		size := r.IntN(40)
		return `"` + strings.Repeat(`é\n\ud83d\ude00`+aMask, size) + `"`, []string{`{}`, `{"pattern":"^$|back]$"}`, fmt.Sprintf(`{"minLength":%d}`, size*20)}[r.IntN(3)]
	case kind == 1:
		for range 1 + r.IntN(5) {
			value, schema = random(r, depth-1)
			values, schemas = append(values, value), append(schemas, schema)
		}
		return "[" + strings.Join(values, " , ") + "]", fmt.Sprintf(`{"minItems":%d,"prefixItems":[%s]}`, r.IntN(len(values)+1), strings.Join(schemas, ","))
	}
	for _, i := range r.Perm(4)[r.IntN(4):] {
		key := []string{`"x"`, `"x2"`, `"a"`, `"b"`}[i]
		value, schema = random(r, depth-1)
		values, schemas = append(values, key+": "+value), append(schemas, key+":"+schema)
		if r.IntN(2) == 0 {
			required = append(required, key)
		}
	}
	return "{ " + strings.Join(values, ", ") + "}", fmt.Sprintf(`{"anyOf":[{"type":"null"},{"type":"object","additionalProperties":%v,"required":[%s],"properties":{%s}}]}`,
		r.IntN(2) == 0, strings.Join(required, ","), strings.Join(schemas, ","))
}

func TestEditsKeepToRandomSchemas(t *testing.T) {
	r, shrunk, over := rand.New(rand.NewPCG(1, 2)), 0, 0 //nolint:gosec // seeded
	for range 200 {
		value, schema := random(r, 3)
		in := answer(t, `{"content":[],"structuredContent":`+value+`}`)
		dropped, err := Drop(in, []string{"x*"}, schemaOf(schema))
		cut, _ := capped(t, in, 1500, schema)
		for _, out := range []*mcp.Message{in, dropped, cut} {
			if faults, checked := outputschema.Check([]byte(schema), out.Result.Get("structuredContent").Raw); faults != nil || !checked || err != nil {
				t.Fatalf("%v %v: %s\nunder %s", faults, err, out.Raw, schema)
			}
		}
		if len(value) > 5000 {
			if over++; len(cut.Raw) < len(in.Raw) {
				shrunk++
			}
		}
		checkEdits(t, value)
	}
	if shrunk < over*3/4 {
		t.Errorf("only %d of %d shrank", shrunk, over)
	}
}

func decoded(raw []byte, prune bool) (value any) {
	decoder := json.NewDecoder(bytes.NewReader(raw))
	decoder.UseNumber()
	_ = decoder.Decode(&value)
	for queue := []any{value}; prune && len(queue) > 0; queue = queue[1:] {
		items, _ := queue[0].([]any)
		members, _ := queue[0].(map[string]any)
		queue = append(queue, items...)
		for key, member := range members {
			if queue = append(queue, member); strings.HasPrefix(key, "x") {
				delete(members, key)
			}
		}
	}
	return value
}

// checkEdits compares Drop with the same done on decoded values, and has Cap yield a message.
func checkEdits(t *testing.T, value string) {
	in, err := mcp.Parse([]byte(`{"jsonrpc":"2.0","id":1,"result":{` + texts(string(wire.Quote(value))) + `,"structuredContent":[` + value + `]}}`))
	if err != nil || !json.Valid([]byte(value)) {
		return
	}
	out, err := Drop(in, []string{"x*"}, mcp.Value{})
	if err != nil {
		t.Fatal(err)
	}
	for _, got := range [][]byte{wire.Unquote(textOf(out.Result.Get("content").Items()[0]).Raw), out.Result.Get("structuredContent").Items()[0].Raw} {
		if !json.Valid(got) || !reflect.DeepEqual(decoded(got, false), decoded([]byte(value), true)) {
			t.Fatalf("%s became %s", value, got)
		}
	}
	rest := in.Raw
	for _, c := range out.Raw {
		at := bytes.IndexByte(rest, c)
		if at < 0 {
			t.Fatalf("Drop did more than remove bytes from %s", value)
		}
		rest = rest[at+1:]
	}
	for _, most := range []int{1, 40, 600} {
		if cut, file := capped(t, in, most, ""); cut != in && !strings.HasPrefix(file, value) {
			t.Fatalf("the file of %s is %s", value, file)
		}
	}
}

func FuzzEdits(f *testing.F) {
	f.Add(`{"x":1, "a":[{"b":"\ud800\u00e9","x2":{}},"` + strings.Repeat(aMask, 6) + `"],"mcpguard":null}`)
	f.Fuzz(checkEdits)
}

func TestSpool(t *testing.T) {
	spool := Spool{Home: home.Dir(t.TempDir())}
	keep := func(age time.Duration, size int64) string {
		path, err := spool.Keep([]byte("whole"))
		if err = errors.Join(err, os.Truncate(path, size), os.Chtimes(path, time.Time{}, time.Now().Add(-age))); err != nil {
			t.Fatal(err)
		}
		return path
	}
	there := func(path string) bool { _, err := os.Stat(path); return err == nil }
	fresh, stale := keep(0, 5), keep(limits.SpoolLife+time.Minute, 5)
	if spool.Expire(); there(stale) || !there(fresh) {
		t.Error("Expire must take the old file, and only that")
	}
	if large := keep(time.Hour, limits.SpoolBytes-7); !there(keep(0, 5)) || there(large) || !there(fresh) {
		t.Error("a full spool must lose its oldest file, and only that")
	}
	text, _ := os.ReadFile(fresh)
	if info, _ := os.Stat(fresh); string(text) != "whole" || runtime.GOOS != "windows" && info.Mode().Perm() != 0o600 {
		t.Errorf("the file has %q and mode %v", text, info.Mode())
	}
}
