package results

import (
	"strings"
	"testing"

	"github.com/mcpguard/mcpguard/internal/policy/mask"
)

func TestConform(t *testing.T) {
	var set mask.Set
	masked := set.Mask("email", []byte("a"))
	id := masked[len(mask.Opening+"email:"):][:12]
	fill := strings.NewReplacer("MASK", masked, "HEX", id)
	for _, c := range []struct{ schema, in, want string }{
		{`{"type":"string"}`, `MASK`, `{"structuredContent":{"a":["MASK"],"b":"MASK"},"_meta":{}}`},
		{`{"format":"email"}`, `MASK`, `{"structuredContent":{"a":["mcpguard-masked-email-HEX@do-not-write-this-back.invalid"],"b":"MASK"},"_meta":{}}`},
		{`{"format":"uri"}`, `x:MASK`, `{"structuredContent":{"a":["x:%5Bmcpguard%20masked%20email:HEX%3B%20do%20not%20write%20this%20back%5D"],"b":"MASK"},"_meta":{}}`},
		{`{"maxLength":20}`, `MASK`, `{\"a\":[\"MASK\"],\"b\":\"MASK\"}"}],"_meta":{}}`},
	} {
		in := answer(t, fill.Replace(`{"structuredContent":{"a":["`+c.in+`"],"b":"MASK"},"_meta":{}}`))
		got, err := Conform(in, schemaOf(`{"properties":{"a":{"items":`+c.schema+`}}}`))
		if err != nil || !strings.HasSuffix(string(got.Result.Raw), fill.Replace(c.want)) ||
			got.Result.Get("isError").Present() == got.Result.Get("structuredContent").Present() {
			t.Errorf("%s: got %s, %v", c.schema, got.Result.Raw, err)
		}
	}
}
