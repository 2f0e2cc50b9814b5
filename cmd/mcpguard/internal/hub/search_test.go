package hub

import (
	"fmt"
	"slices"
	"testing"

	"github.com/mcpguard/mcpguard/mcp"
)

func tool(server, name, more string) searchable {
	return describeTool(server, server+"__"+name, mcp.Value{Raw: fmt.Appendf(nil, `{"name":%q%s}`, name, more)}.Object())
}

func TestRank(t *testing.T) {
	tools := []searchable{
		tool("shop", "refund", `,"description":"Gives back the money for an invoice"`),
		tool("shop", "deleteInvoice", ""),
		tool("bank", "delete_invoices", ""),
		tool("bank", "export", `,"inputSchema":{"properties":{"format":{"enum":["csv"]},"odd":7}}`),
		tool("天气", "查询天气", `,"description":null,"inputSchema":[]`),
	}
	for query, want := range map[string][]int{
		"invoices":              {2, 1, 0}, // a name counts for more than a description
		"erasing bank invoice":  {2, 1, 3},
		"CSV":                   {3},
		"bank__export":          {3, 2},
		"今天的天气":                 {4},
		"the of a":              nil,
		"nothing that it knows": nil,
	} {
		if got := rank(query, tools, 3); !slices.Equal(got, want) {
			t.Errorf("%q finds %v, not %v", query, got, want)
		}
	}
}

func FuzzRank(f *testing.F) {
	f.Add("getHTTP_ies", `{"name":"İs","inputSchema":{"items":{"properties":{"a":{"enum":[1]}}}}}`)
	f.Fuzz(func(t *testing.T, query, definition string) {
		tools := []searchable{describeTool("s", "s__t", mcp.Value{Raw: []byte(definition)}.Object())}
		rank(query, tools, 5)
		if len(rank("s__t", tools, 5)) != 1 {
			t.Error("a tool is not found by its name")
		}
	})
}

func BenchmarkSearch(b *testing.B) {
	for _, count := range []int{100, 10_000} {
		b.Run(fmt.Sprint(count), func(b *testing.B) {
			for b.Loop() {
				tools := make([]searchable, count)
				for i := range tools {
					tools[i] = tool("server", fmt.Sprint("get_thing_", i), `,"description":"Returns the thing, with its owner and the time of its last change"`)
				}
				rank("show who changed a thing", tools, 5)
			}
		})
	}
}
