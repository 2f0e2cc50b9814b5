package refusal

import (
	"encoding/json"
	"errors"
	"strings"
	"testing"

	"github.com/mcpguard/mcpguard/mcp"
)

func TestAnswer(t *testing.T) {
	const call = `"id":9007199254740993,"method":"tools/call","params":`
	cause := errors.New("a \"quoted\"\ncause")
	for _, c := range []struct {
		refusal                  Refusal
		request, revision, start string
	}{
		{Lost(cause), call + `{}`, "", `"id":9007199254740993,"result":{"content"`},
		{Lost(cause), call + `{"_meta":{"` + mcp.MetaVersion + `":"2026-07-28"}}`, "", `"id":9007199254740993,"result":{"resultType":"complete"`},
		{NotSent(cause), call + `{"task":{}}`, "", `"id":9007199254740993,"error":{"code":-32603`},
		{Unreadable(mcp.ErrTooLong), `"id":"","method":"ping"`, "", `"id":"","error":{"code":-32600`},
		{Unreadable(mcp.ErrSyntax), `x`, "2025-06-18", `"id":null,"error":{"code":-32700`},
		{Unreadable(cause), `x`, "2025-11-25", `"error":{"code":-32600`},
	} {
		request, _ := mcp.Parse([]byte(`{"jsonrpc":"2.0",` + c.request + `}`))
		got := string(c.refusal.Answer(request, c.revision))
		if !json.Valid([]byte(got)) || !strings.HasPrefix(got, `{"jsonrpc":"2.0",`+c.start) || !strings.Contains(got, Key+`":{"reason":"`+string(c.refusal.Reason)) {
			t.Errorf("%s: got %s", c.request, got)
		}
	}
}
