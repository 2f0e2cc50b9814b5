package mcp

import (
	"bytes"
	"encoding/json"
	"slices"
	"testing"
)

// What Parse accepts has, for encoding/json, the same members, whether it matches keys exactly or in any case.
func FuzzEnvelope(f *testing.F) {
	for _, c := range parses {
		f.Add(rpc(c.members))
	}
	f.Fuzz(func(t *testing.T, raw []byte) {
		m, err := Parse(raw)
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
			absent := read[0] == nil && string(read[1]) == "null"
			if !bytes.Equal(read[1], exact[key]) || !absent && !bytes.Equal(read[0], read[1]) {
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
