package guard

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/mcpguard/mcpguard/internal/policy/mask"
	"github.com/mcpguard/mcpguard/mcp"
)

func rpc(members string) []byte { return []byte(`{"jsonrpc":"2.0",` + members + `}`) }

func parse(t *testing.T, members string) *mcp.Message {
	t.Helper()
	m, err := mcp.Parse(rpc(members))
	if err != nil {
		t.Fatalf("%s: %v", members, err)
	}
	return m
}

const calling = `"id":1,"method":"tools/call","params":`

// twins are messages to a session whose only tool is "ok".
var twins = []struct{ refused, allowed string }{
	{calling + `{"name":"OK"}`, calling + `{"name":"ok"}`},
	{calling + `{"name":"ok "}`, calling + `{"n\u0061me":"\u006fk"}`},
	{calling + `{"name":"no","name":"ok"}`, calling + `{"name":"ok","arguments":{"name":"no","Name":1}}`},
	{calling + `{"name":"ok","NAME":"no"}`, calling + `{"name":"ok","names":"no"}`},
	{calling + `{"name":"ok","name\u0000x":"no"}`, calling + `{"name":"ok","namex":"no"}`},
	{calling + `{"name":"ok","argumentſ":{}}`, calling + `{"name":"ok","arguments":{}}`},
	{calling + `{"name":"ok"},"paramſ":{"name":"no"}`, calling + `{"name":"ok"},"other":{"name":"no"}`},
	{calling + `{"name":["ok"]}`, calling + `{"name":"ok","_meta":{}}`},
	{calling + `["ok"]`, `"id":1,"method":"future","params":["no"]`},
	{`"method":"tools/call","params":{"name":"ok"}`, `"method":"future","params":{"name":"no"}`},
	{`"id":null,"method":"tools/call","params":{"name":"ok"}`, `"id":0,"method":"tools/call","params":{"name":"ok"}`},
	{`"id":1,"method":"tools\/call","params":{"name":"no"}`, `"id":1,"method":"tools\/call","params":{"name":"ok"}`},
	{`"id":1,"method":"Tools/Call"`, `"id":1,"method":"tools/caller"`},
	{`"id":1,"method":"\ufefftools/call\u001f"`, `"id":1,"method":"x/tools/call"`},
	{`"id":1,"method":"ping","METHOD":"tools/call"`, `"id":1,"method":"ping"`},
	{`"id":1,"method":"tools/list","params":{"Cursor":"a"}`, `"id":1,"method":"tools/list","params":{"cursor":"a"}`},
}

func passes(raw []byte) (*mcp.Message, bool) {
	m, err := mcp.Parse(raw)
	return m, err == nil && Judge(m, Facts{Checked: true, Listing: &Listing{Pages: []Page{{Tools: []string{"ok"}}}}}).Action == Allow
}

func TestSpellings(t *testing.T) {
	for _, c := range twins {
		if _, ok := passes(rpc(c.refused)); ok {
			t.Errorf("passed: %s", c.refused)
		}
		if _, ok := passes(rpc(c.allowed)); !ok {
			t.Errorf("refused: %s", c.allowed)
		}
	}
}

func FuzzWhatPassesIsReadAlike(f *testing.F) {
	for _, c := range twins {
		f.Add(rpc(c.refused))
		f.Add(rpc(c.allowed))
	}
	f.Fuzz(func(t *testing.T, raw []byte) {
		m, ok := passes(raw)
		if !ok {
			return
		}
		var envelope struct {
			Method string
			Params json.RawMessage
		}
		if err := json.Unmarshal(m.Raw, &envelope); err != nil || envelope.Method != m.Method {
			t.Fatalf("the method %q is read as %q, %v", m.Method, envelope.Method, err)
		}
		var params struct{ Name string }
		if m.Method == mcp.MethodCallTool && (json.Unmarshal(envelope.Params, &params) != nil || params.Name != "ok") {
			t.Fatalf("a call of %q passed", params.Name)
		}
	})
}

func TestClean(t *testing.T) {
	secret := strings.Repeat("aB3xY7", 3)
	var secrets mask.Set
	secrets.Add("s", secret)
	const untouched = `"id":9007199254740993, "new" : [1E400,"\u00e9\/"],"result":{"n":18446744073709551617,"structuredContent":{"mcpguard/refusal":1}`
	for in, want := range map[string]string{
		untouched + `}`: untouched + `}`,
		untouched + `,"_meta":{"mcpguard/refusal":{},"a":1.0},"t":"a $"}`:              untouched + `,"_meta":{"a":1.0},"t":"a *"}`,
		`"id":1,"error":{"message":"$","Data":{"a":1,"MCPGuard\/refu\u017fal":1}}`:     `"id":1,"error":{"message":"*","Data":{"a":1}}`,
		`"id":1,"result":{"_META":{"mcp_guard/refusal":1,"mcpguard/refusal\u0000":2}}`: `"id":1,"result":{"_META":{}}`,
		`"method":"m","params":{"result":{"_meta":{"mcpguard/refusal":1}},"$":1}`:      `"method":"m","params":{"result":{"_meta":{}},"*":1}`,
		`"id":"$","result":{"nextCursor":"$","requestState":"$","t":"$"}`:              `"id":"$","result":{"nextCursor":"$","requestState":"$","t":"*"}`,
	} {
		fill := strings.NewReplacer("$", secret, "*", mask.Placeholder("s")).Replace
		if got, _, err := Redact(parse(t, fill(in)), "", Redaction{Secrets: &secrets}); err != nil || string(got.Raw) != string(rpc(fill(want))) {
			t.Errorf("%s: got %s, %v", in, got.Raw, err)
		}
	}
}
