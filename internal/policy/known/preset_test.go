package known

import (
	"strings"
	"testing"

	"github.com/mcpguard/mcpguard/internal/home/settings"
	"github.com/mcpguard/mcpguard/mcp"
)

func TestPreset(t *testing.T) {
	for _, c := range [][4]string{
		{"github", "get_issue", "", "reads"},
		{"github", "mark_all_notifications_read", "", "final"},
		{"github", "create_issue", "", "undoable"},
		{"github", "merge_pull_request", `{"readOnlyHint":true}`, "final"},
		{"github", "get_and_wipe", `{"readOnlyHint":false,"destructiveHint":true}`, "final"},
		{"github", "get_me", `{"readOnlyHint":false,"destructiveHint":true,"idempotentHint":false}`, "reads"},
		{"slack", "slack_post_message", "", "final"},
		{"postgres", "query", "", "reads"},
		{"", "get_issue", "", "final"},
		{"", "look", `{"readOnlyHint":true}`, "reads"},
		{"", "add", `{"destructiveHint":false}`, "undoable"},
		{"", "mail", `{"destructiveHint":false,"openWorldHint":true}`, "final"},
		{"", "resources/read", "", "reads"},
	} {
		hints := mcp.Value{Raw: []byte(c[2])}
		hidden, _ := Preset(c[0], &settings.Guards{Preset: "read-only"}, c[1], hints)
		_, asked := Preset(c[0], &settings.Guards{Preset: "careful"}, c[1], hints)
		if hidden != (c[3] != "reads") || asked != (c[3] == "final") {
			t.Errorf("%q: hidden %v, asked %v", c, hidden, asked)
		}
	}
}

func implied(id string, g settings.Guards, tool, declared, arguments string) string {
	schema := `{"properties":{"` + strings.Join(strings.Fields(declared), `":{},"`) + `":{}}}`
	result := Implied(id, &g, tool, mcp.Value{Raw: []byte(arguments)}, mcp.Value{Raw: []byte(schema)})
	return map[[2]bool]string{{}: "pass", {true}: "deny", {true, true}: "ask"}[[2]bool{result.Failed, result.Ask}]
}

func TestAPresetReadsSQL(t *testing.T) {
	for preset, want := range map[string]string{"none": "pass", "careful": "ask", "read-only": "deny"} {
		g := settings.Guards{Preset: preset}
		if got := implied("postgres", g, "query", "sql", `{"sql":"COMMIT; DROP TABLE a"}`); got != want ||
			implied("postgres", g, "query", "sql", `{"sql":"SELECT 1"}`) != "pass" {
			t.Errorf("%s: %s", preset, got)
		}
	}
}

func TestScope(t *testing.T) {
	const shop = `{"owner":"acme","repo":"shop"`
	scopes := map[string][]string{
		"github": {"acme/shop", "labs/*"}, "gitlab": {"acme/shop", "labs/*"}, "slack": {"C0123ABCD"}, "": {"a"},
	}
	for _, c := range [][5]string{
		{"pass", "github", "get_issue", "owner repo", shop + `}`},
		{"pass", "github", "get_issue", "owner repo", `{"owner":"Labs","repo":"Any"}`},
		{"pass", "github", "get_me", "", `{}`},
		{"deny", "github", "get_issue", "owner repo", `{"owner":"other","repo":"shop"}`},
		{"deny", "github", "get_issue", "owner repo", `{"owner":"labs","repo":"../other/x"}`},
		{"deny", "github", "get_issue", "owner repo", `{"owner":"labs","repo":".."}`},
		{"deny", "github", "get_issue", "owner repo", `{"owner":["acme"],"repo":"shop"}`},
		{"deny", "github", "get_issue", "owner repo", shop + `,"Owner":"other"}`},
		{"ask", "github", "get_issue", "owner repo", `{"owner":"acme"}`},
		{"ask", "github", "list_gists", "username", shop + `}`},
		{"ask", "github", "get_file_contents", "owner repo", shop + `,"path":"../../../other/x/contents/a"}`},
		{"ask", "github", "get_file_contents", "owner repo", shop + `,"branch":"a\\%2\te.\\b"}`},
		{"pass", "github", "create_or_update_file", "owner repo", shop + `,"path":"a..b","content":"../a"}`},
		{"ask", "github", "discussion_comment_write", "owner repo", shop + `,"commentNodeID":"x"}`},
		{"deny", "github", "issue_dependency_write", "owner repo", shop + `,"related_owner":"o","related_repo":"x"}`},
		{"ask", "github", "issue_dependency_write", "owner repo", shop + `,"related_owner":"o"}`},
		{"ask", "github", "issue_dependency_write", "owner repo", shop + `,"related_repo":"x"}`},
		{"pass", "github", "create_pull_request", "owner repo", shop + `,"head":"acme:dev"}`},
		{"deny", "github", "create_pull_request", "owner repo", shop + `,"head":"other:dev"}`},
		{"pass", "github", "fork_repository", "owner repo organization", shop + `,"organization":"labs"}`},
		{"deny", "github", "fork_repository", "owner repo organization", shop + `,"organization":"other"}`},
		{"ask", "github", "fork_repository", "owner repo organization", shop + `}`},
		{"pass", "github", "create_repository", "name organization", `{"name":"x","organization":"labs"}`},
		{"ask", "github", "create_repository", "name", `{"name":"x","organization":"labs"}`},
		{"pass", "github", "search_code", "q", `{"q":"\"a (b) or c\" repo:acme/shop language:go"}`},
		{"pass", "github", "search_code", "query", `{"query":"a org:labs"}`},
		{"pass", "github", "search_issues", "owner repo query", shop + `,"query":"crash"}`},
		{"deny", "github", "search_code", "q", shop + `,"q":"a"}`},
		{"deny", "github", "search_code", "q", `{"q":"a repo:acme/shop repo:other/x"}`},
		{"deny", "github", "search_code", "q", `{"q":"a repo:acme/shop,other/x"}`},
		{"deny", "github", "search_code", "q", `{"q":"a repo:acme/shop ORG:acme"}`},
		{"deny", "github", "search_code", "q", `{"q":"a","query":"repo:acme/shop"}`},
		{"deny", "github", "search_code", "q", `{"query":"repo:acme/shop"}`},
		{"ask", "github", "search_code", "q", `{"q":"repo:acme/shop OR secret"}`},
		{"ask", "github", "search_code", "q", `{"q":"a NOT repo:acme/shop"}`},
		{"ask", "github", "search_code", "q", `{"q":"\"a repo:acme/shop \""}`},
		{"ask", "github", "search_code", "q", `{"q":"/a* repo:acme/shop */"}`},
		{"ask", "github", "search_issues", "owner repo query", shop + `,"query":"-repo:acme/shop"}`},
		{"ask", "github", "resources/read", "uri", `{"uri":"repo://other/x/contents"}`},
		{"pass", "gitlab", "get_issue", "project_id", `{"project_id":"acme%2Fshop"}`},
		{"pass", "gitlab", "get_issue", "project_id", `{"project_id":"labs/team/x"}`},
		{"deny", "gitlab", "get_issue", "project_id", `{"project_id":"labs/%2e%2e/other"}`},
		{"deny", "gitlab", "get_issue", "project_id", `{"project_id":"other/x"}`},
		{"ask", "gitlab", "get_issue", "project_id", `{"project_id":4711}`},
		{"deny", "gitlab", "move_work_item", "project_id", `{"project_id":"acme/shop","target_project_id":"o/x"}`},
		{"pass", "gitlab", "list_group_projects", "group_id", `{"group_id":"labs"}`},
		{"deny", "gitlab", "list_group_projects", "group_id", `{"group_id":"acme"}`},
		{"deny", "gitlab", "fork_repository", "project_id namespace", `{"project_id":"acme/shop","namespace":"o"}`},
		{"ask", "gitlab", "search_repositories", "search", `{"search":"a"}`},
		{"pass", "slack", "slack_post_message", "channel_id", `{"channel_id":"C0123ABCD","text":"../a"}`},
		{"deny", "slack", "slack_post_message", "channel_id", `{"channel_id":"C9"}`},
		{"ask", "slack", "slack_post_message", "channel_id", `{"channel_id":"#general"}`},
		{"ask", "slack", "slack_search_public", "query", `{"query":"a"}`},
		{"ask", "", "get_issue", "owner repo", shop + `}`},
	} {
		if got := implied(c[1], settings.Guards{Scope: scopes[c[1]]}, c[2], c[3], c[4]); got != c[0] {
			t.Errorf("%s: %q", got, c)
		}
	}
}
