package guard

import (
	"crypto/rand"
	"strings"
	"testing"

	"github.com/mcpguard/mcpguard/internal/mask"
	"github.com/mcpguard/mcpguard/mcp"
)

func BenchmarkResult(b *testing.B) {
	const line = `The function \"parse\" returns nil, as the README says, when a line is empty.\n`
	raw := []byte(`{"jsonrpc":"2.0","id":1,"result":{"content":[{"type":"text","text":"` + strings.Repeat(line, 1<<20/len(line)) + `"}]}}`)
	var secrets mask.Set
	secrets.Add("one", "t"+rand.Text())
	message, _ := mcp.Parse(raw)
	for name, step := range map[string]func() (*mcp.Message, error){
		"parse": func() (*mcp.Message, error) { return mcp.Parse(raw) },
		"clean": func() (*mcp.Message, error) { return Clean(message, &secrets) },
	} {
		b.Run(name, func(b *testing.B) {
			b.SetBytes(int64(len(raw)))
			for b.Loop() {
				if _, err := step(); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
