package mcp

import (
	"bytes"
	"encoding/json"
	"reflect"
	"slices"
	"testing"

	"github.com/mcpguard/mcpguard/internal/sys/limits"
)

// What Parse accepts has, for encoding/json, the same members, whether it matches keys exactly or in any case.
func FuzzEnvelope(f *testing.F) {
	for _, c := range parses {
		f.Add(rpc(c.members))
	}
	for _, content := range []string{`[ {"a":"[","b":[{}]} , [] ]`, `[{"a":1,"a":2}]`, `[{"a":1]}`, `[{"a"}]`, `[{1:2}]`, `[{"a":1,}]`, `[1,]`, `[[`} {
		f.Add(rpc(`"id":1,"result":{"content":` + content + `,"z":1}`))
	}
	f.Add(rpc(`"id":1,"result":0`))
	f.Fuzz(func(t *testing.T, raw []byte) {
		// A long message is read in smaller steps, to the same end.
		long, longErr := Parse(append(bytes.Clone(raw), bytes.Repeat([]byte(" "), limits.Nesting)...))
		m, err := Parse(raw)
		if (err == nil) != (longErr == nil) || !reflect.DeepEqual([]Object{m.Params, m.Result, m.Error}, []Object{long.Params, long.Result, long.Error}) {
			t.Fatalf("%q is read otherwise when padded: %v, %v", raw, err, longErr)
		}
		if err != nil {
			return
		}
		var exact map[string]json.RawMessage
		var loose struct {
			ID, Params, Result, Error json.RawMessage
			Method                    string
		}
		if json.Unmarshal(m.Raw, &exact) != nil || json.Unmarshal(m.Raw, &loose) != nil || bytes.ContainsAny(m.Raw, "\r\n") || loose.Method != m.Method {
			t.Fatalf("%q is not one line of JSON with the method %q", m.Raw, m.Method)
		}
		for key, read := range map[string][2][]byte{
			"id": {m.ID.Raw, loose.ID}, "params": {m.Params.Raw, loose.Params}, "result": {m.Result.Raw, loose.Result}, "error": {m.Error.Raw, loose.Error},
		} {
			want := read[1]
			if string(want) == "null" || key != "id" && !bytes.HasPrefix(want, []byte("{")) {
				want = nil // a body that is no object is in the envelope alone
			}
			if !bytes.Equal(read[1], exact[key]) || !bytes.Equal(read[1], m.Envelope.Get(key).Raw) || !bytes.Equal(read[0], want) {
				t.Fatalf("%s is %s, %s or %s", key, read[0], read[1], exact[key])
			}
		}
	})
}

func FuzzBatch(f *testing.F) {
	for _, seed := range []string{`[]`, ` [ {"a":[1,"]"]} , 2,"\"," ]`, `[1,]`, `[1]]`, `{"a":[1]}`, `[{"a":1,"a":2},"\ud800"]`} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, raw []byte) {
		var want []json.RawMessage
		got := SplitBatch(raw)
		if json.Unmarshal(raw, &want) == nil && got != nil && len(want) < 1000 &&
			!slices.EqualFunc(got, want, func(a []byte, b json.RawMessage) bool { return bytes.Equal(a, b) }) {
			t.Fatalf("split into %q", got)
		}
	})
}
