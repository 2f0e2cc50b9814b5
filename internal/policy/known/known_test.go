package known

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/mcpguard/mcpguard/internal/home/config"
	"github.com/mcpguard/mcpguard/internal/home/settings"
	"github.com/mcpguard/mcpguard/mcp"
)

func TestIdentify(t *testing.T) {
	for line, want := range map[string]string{
		"npx|-y|@modelcontextprotocol/server-filesystem@2026.8.31|/src/tavily-mcp": "filesystem",
		"npx|-y|@playwright/mcp@latest":                                            "playwright",
		"npx|--registry|https://mcp.linear.app|-p|@sentry/mcp-server|x":            "sentry",
		"npx|--package=@upstash/context7-mcp@1|serve":                              "context7",
		`cmd|/c|npx.cmd|-y|firecrawl-mcp`:                                          "firecrawl",
		"bash|-c|FOO=1 exec npx -y 'tavily-mcp@latest'":                            "tavily",
		"/usr/local/bin/mcp-server-filesystem|/":                                   "filesystem",
		`C:\Program Files\gh\github-mcp-server.exe|stdio`:                          "github",
		"node|/a b/node_modules/@modelcontextprotocol/server-memory/dist/index.js": "memory",
		"node|/opt/server-filesystem/dist/index.js":                                "filesystem",
		"node|node_modules/@playwright/mcp/cli.js":                                 "playwright",
		"uvx|-p|3.12|mcp-server-git==1.2|--repository|.":                           "git",
		"uv|--directory|/src/mcp-server-git|run|mcp-server-fetch":                  "fetch",
		"python3.12|-m|mcp_server_fetch":                                           "fetch",
		"npx|mcp-remote@latest|https://mcp.linear.app/sse?a=b":                     "linear",
		"docker|run|-i|--rm|-e|TOKEN|ghcr.io/github/github-mcp-server:v1":          "github",
		"podman|run|--name|github-mcp-server|docker.io/mcp/fetch@sha256:00":        "fetch",
		"https://MCP.Notion.com:443/mcp/${env:X}":                                  "notion",

		"npx|-y|@other/server-filesystem":            "",
		"npx|-y|other|mcp-server-git":                "",
		"node|/src/tavily-mcp/tools/other.js":        "",
		"other|/src/mcp-server-git":                  "",
		"docker|run|--name|github-mcp-server|other":  "",
		"docker|run|example.com:5000/mcp/fetch":      "",
		"https://mcp.notion.com.example.com/mcp":     "",
		"https://mcp.notion.com@example.com/mcp":     "",
		"https://example.com/https://mcp.notion.com": "",
		"npx": "", "sh|-c": "", "docker|run|-e": "", "/": "",
	} {
		words := strings.Split(line, "|")
		server := &config.Server{Name: "github", Launch: config.Launch{Command: words[0], Args: words[1:]}}
		if strings.HasPrefix(line, "https:") {
			server.Launch = config.Launch{URL: line}
		}
		if got := Identify(server); got != want {
			t.Errorf("%s is %q, want %q", line, got, want)
		}
	}
}

func TestLabel(t *testing.T) {
	var none settings.Guards
	for _, c := range []struct {
		id, tool, hints string
		guards          settings.Guards
		want            Labels
	}{
		{"filesystem", "read_text_file", "", none, Labels{Private: true}},
		{"filesystem", "write_file", "", none, Labels{}},
		{"github", "issue_read", "", none, Labels{Private: true, Untrusted: true}},
		{"github", "resources/read", "", none, Labels{Private: true, Untrusted: true}},
		{"github", "get_me", "", none, Labels{Private: true}},
		{"github", "a_tool_of_next_year", "", none, Labels{Outbound: true}},
		{"github", "issue_read", "", settings.Guards{Private: []string{}, Outbound: []string{"x", "issue_*"}}, Labels{Untrusted: true, Outbound: true}},
		{"fetch", "fetch", `{"openWorldHint":false,"readOnlyHint":true}`, none, Labels{Untrusted: true, Outbound: true}},
		{"", "send", "", none, Labels{}},
		{"", "send", `{"readOnlyHint":false}`, none, Labels{}},
		{"", "send", `{"openWorldHint":true}`, settings.Guards{Outbound: []string{}}, Labels{Untrusted: true, Outbound: true}},
		{"", "search", `{"openWorldHint":true,"readOnlyHint":true}`, none, Labels{Untrusted: true}},
		{"", "any", `{"readOnlyHint":false,"destructiveHint":true,"idempotentHint":false,"openWorldHint":true}`, none, Labels{}},
	} {
		if got := Label(c.id, c.guards, c.tool, mcp.Value{Raw: []byte(c.hints)}); got != c.want {
			t.Errorf("%s %s %s: %+v, want %+v", c.id, c.tool, c.hints, got, c.want)
		}
	}
}

func TestEveryServerIsFoundAndDocumented(t *testing.T) {
	page, err := os.ReadFile("../../../docs/rules.md")
	if err != nil {
		t.Fatal(err)
	}
	for id, e := range servers() {
		if !strings.Contains(string(page), "\n| `"+id+"` |") {
			t.Errorf("docs/rules.md has no row for %s", id)
		}
		for _, name := range slices.Concat(e.Names, e.Hosts) {
			launch := config.Launch{Command: "npx", Args: []string{name}}
			if slices.Contains(e.Hosts, name) {
				launch = config.Launch{URL: "https://" + name}
			} else if strings.Contains(name, "/") && name[0] != '@' {
				launch = config.Launch{Command: "docker", Args: []string{"run", name}}
			}
			if got := Identify(&config.Server{Launch: launch}); got != id {
				t.Errorf("%s is %q, want %s", name, got, id)
			}
		}
	}
}
