package guard

import (
	"bytes"
	"fmt"

	"github.com/mcpguard/mcpguard/internal/wire/mirror"
	"github.com/mcpguard/mcpguard/mcp"
)

// DropInvalidTools takes out of a list the tools whose x-mcp-header is invalid, as a client of an HTTP
// server must, and says why for each.
func DropInvalidTools(list *mcp.Message) (_ *mcp.Message, dropped []string, err error) {
	tools := list.Result.Get("tools")
	var kept [][]byte
	for _, item := range tools.Items() {
		tool := item.Object()
		if _, invalid := mirror.Bindings(tool.Get("inputSchema")); invalid != nil {
			name, _ := tool.Get("name").Text()
			dropped = append(dropped, fmt.Sprintf("%s: %v", quoted(name), invalid))
		} else {
			kept = append(kept, item.Raw)
		}
	}
	if dropped != nil {
		list, err = list.Apply(tools.Replace(fmt.Appendf(nil, "[%s]", bytes.Join(kept, []byte(",")))))
	}
	return list, dropped, err
}
