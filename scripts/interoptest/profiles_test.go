//go:build interop && linux

package interoptest

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/mcpguard/mcpguard/internal/confine/suggest"
	"github.com/mcpguard/mcpguard/internal/home/config"
	"github.com/mcpguard/mcpguard/internal/testkit/registrytest"
)

// realServer is an editor's entry for a package, and a call that shows it at work.
type realServer struct {
	profile, line string // the line is its variables, its package and its arguments
	level         string // "brokered", "confined" or "fenced"
	call          request
	host, reply   string // of its API
	want          string // in the answer, if not the 4242 that its API or database has
	bySetup       bool   // it is one of those that setup is given
}

const reference = "@modelcontextprotocol/server-"

// In a line or a call, <token> is a fresh one, PAGE a page's URL, and POSTGRES and REDIS are connection strings.
var profiled = []realServer{
	{"airtable", "AIRTABLE_API_KEY=<token> airtable-mcp-server", "brokered", call("list_bases", `{}`), "api.airtable.com", `{"bases":[{"id":"4242","name":"a","permissionLevel":"read"}]}`, "", false},
	{"brave-search", "BRAVE_API_KEY=<token> " + reference + "brave-search", "brokered", call("brave_web_search", `{"query":"a"}`), "api.search.brave.com", `{"web":{"results":[{"title":"4242","url":"https://a.test","description":"a"}]}}`, "", true},
	{"brave-search", "BRAVE_API_KEY=<token> @brave/brave-search-mcp-server", "brokered", call("brave_web_search", `{"query":"a"}`), "api.search.brave.com", "", "", false},
	{"chrome-devtools", "chrome-devtools-mcp --headless --isolated --executablePath=/usr/bin/chromium --chromeArg=--no-sandbox --no-usage-statistics", "fenced", call("new_page", `{"url":"PAGE"}`), "page", "", "ran-42", false},
	{"circleci", "CIRCLECI_TOKEN=<token> @circleci/mcp-server-circleci", "brokered", call("list_followed_projects", `{"params":{}}`), "circleci.com", `{"items":[{"name":"4242","slug":"gh/a/b","vcs_type":"github"}],"next_page_token":null}`, "", false},
	{"context7", "@upstash/context7-mcp --api-key ctx7sk-<token>", "brokered", call("resolve-library-id", `{"query":"a","libraryName":"a"}`), "context7.com", `{"results":[{"id":"/a/b","title":"4242","description":"a"}]}`, "", false},
	{"desktop-commander", "@wonderwhy-er/desktop-commander", "fenced", call("start_process", `{"command":"echo $((42 * 101))","timeout_ms":30000}`), "", "", "", false},
	{"everything", reference + "everything", "confined", call("get-sum", `{"a":4200,"b":42}`), "", "", "", true},
	{"exa", "EXA_API_KEY=<token> exa-mcp-server", "brokered", call("web_search_exa", `{"query":"a"}`), "api.exa.ai", `{"results":[{"title":"4242","url":"https://a.test"}]}`, "", false},
	{"figma", "figma-developer-mcp --figma-api-key=figd_<token> --stdio", "brokered", call("get_figma_data", `{"fileKey":"a"}`), "api.figma.com", `{"name":"4242","document":{"id":"0:0","type":"DOCUMENT","children":[]},"components":{},"componentSets":{},"styles":{}}`, "", false},
	{"filesystem", reference + "filesystem NOTES", "confined", call("read_text_file", `{"path":"PROJECT/a.txt"}`), "", "", "", true},
	{"firecrawl", "FIRECRAWL_API_KEY=fc-<token> firecrawl-mcp", "brokered", call("firecrawl_scrape", `{"url":"https://a.test"}`), "api.firecrawl.dev", `{"success":true,"data":{"markdown":"4242"}}`, "", false},
	{"github", "GITHUB_PERSONAL_ACCESS_TOKEN=ghp_<token> " + reference + "github", "brokered", call("search_repositories", `{"query":"a"}`), "api.github.com", `{"total_count":4242,"incomplete_results":false,"items":[]}`, "", true},
	{"gitlab", "GITLAB_PERSONAL_ACCESS_TOKEN=<token> GITLAB_API_URL=https://git.test/api/v4 " + reference + "gitlab", "brokered", call("search_repositories", `{"search":"a"}`), "git.test", `[]`, "", true},
	{"gitlab-zereight", "GITLAB_PERSONAL_ACCESS_TOKEN=<token> @zereight/mcp-gitlab", "brokered", call("get_project", `{"project_id":"1"}`), "gitlab.com", `{"id":4242,"name":"a","path_with_namespace":"a/a","description":""}`, "", false},
	{"google-maps", "GOOGLE_MAPS_API_KEY=<token> " + reference + "google-maps", "brokered", call("maps_geocode", `{"address":"a"}`), "maps.googleapis.com", `{"status":"OK","results":[{"place_id":"4242","geometry":{}}]}`, "", true},
	{"hubspot", "PRIVATE_APP_ACCESS_TOKEN=<token> @hubspot/mcp-server", "brokered", call("hubspot-list-objects", `{"objectType":"contacts"}`), "api.hubspot.com", `{"results":[{"id":"4242"}]}`, "", true},
	{"kubernetes", "mcp-server-kubernetes", "fenced", call("kubectl_generic", `{"command":"version"}`), "localhost", `{"major":"1","minor":"30","gitVersion":"v1.30.4242"}`, "", false},
	{"memory", reference + "memory", "confined", call("create_entities", `{"entities":[{"name":"<token>","entityType":"4242","observations":[]}]}`), "", "", "", true},
	{"notion", "NOTION_TOKEN=ntn_<token> @notionhq/notion-mcp-server", "brokered", call("API-get-self", `{}`), "api.notion.com", `{"id":"4242"}`, "", true},
	{"perplexity", "PERPLEXITY_API_KEY=<token> @perplexity-ai/mcp-server", "brokered", call("perplexity_search", `{"query":"a"}`), "api.perplexity.ai", `{"results":[{"title":"4242","url":"https://a.test"}]}`, "", false},
	{"playwright", "@playwright/mcp --headless --isolated --no-sandbox --executable-path /usr/bin/chromium", "fenced", call("browser_navigate", `{"url":"PAGE"}`), "page", "", "ran-42", true},
	{"postgres", reference + "postgres POSTGRES", "confined", call("query", `{"sql":"select 42 * 101"}`), "", "", "", true},
	{"puppeteer", "DOCKER_CONTAINER=true PUPPETEER_EXECUTABLE_PATH=/usr/bin/chromium " + reference + "puppeteer", "fenced", call("puppeteer_navigate", `{"url":"PAGE"}`), "page", "", "Navigated to", false},
	{"redis", reference + "redis REDIS", "confined", call("get", `{"key":"k"}`), "", "", "", false},
	{"sentry", "@sentry/mcp-server --access-token=sntryu_<token>", "brokered", call("find_organizations", `{}`), "sentry.io", `[{"id":"1","slug":"a4242","name":"a","links":{"regionUrl":"https://us.sentry.io","organizationUrl":"https://a.sentry.io"}}]`, "", false},
	{"sequential-thinking", reference + "sequential-thinking", "confined", call("sequentialthinking", `{"thought":"a","thoughtNumber":1,"totalThoughts":4242,"nextThoughtNeeded":true}`), "", "", "", true},
	{"slack", "SLACK_BOT_TOKEN=xoxb-<token> SLACK_TEAM_ID=T1 " + reference + "slack", "brokered", call("slack_list_channels", `{}`), "slack.com", `{"ok":true,"channels":[{"id":"4242"}]}`, "", true},
	{"stripe", "@stripe/mcp --api-key=rk_test_<token>", "brokered", call("balance", `{}`), "mcp.stripe.com", `{"content":[{"type":"text","text":"4242"}]}`, "", false},
	{"supabase", "SUPABASE_ACCESS_TOKEN=sbp_<token> @supabase/mcp-server-supabase", "brokered", call("list_organizations", `{}`), "api.supabase.com", `[{"id":"4242","slug":"a","name":"a"}]`, "", false},
	{"tavily", "TAVILY_API_KEY=tvly-<token> tavily-mcp", "confined", call("tavily_search", `{"query":"a"}`), "api.tavily.com", `{"results":[{"title":"4242","url":"https://a.test","content":"a"}]}`, "", false},
}

func TestOnlyProfilesThatAreRunAreMarkedSo(t *testing.T) {
	var run []string
	for _, s := range profiled {
		run = append(run, s.profile)
	}
	if run = slices.Compact(run); !slices.Equal(run, suggest.Tried()) {
		t.Errorf("run are\n%s\nand marked\n%s", run, suggest.Tried())
	}
}

// installed is a realServer on one machine.
type installed struct {
	realServer
	*machine
	*internet
	token string
	entry struct {
		Command string            `json:"command"`
		Args    []string          `json:"args"`
		Env     map[string]string `json:"env"`
	}
}

// install starts what the server needs, and gives it the entry that its README has.
func (s realServer) install(m *machine, n *internet) *installed {
	in := &installed{realServer: s, machine: m, internet: n, token: (rand.Text() + rand.Text())[:36]}
	line := strings.ReplaceAll(s.line, "<token>", in.token)
	switch s.profile {
	case "postgres":
		line = strings.Replace(line, "POSTGRES", m.postgres(), 1)
	case "redis":
		line = strings.Replace(line, "REDIS", m.redis(), 1)
	case "filesystem":
		m.write(m.home+"/notes/a.txt", "")
		m.write(m.project+"/a.txt", "4242") // the client's root
		line = strings.Replace(line, "NOTES", m.home+"/notes", 1)
	case "kubernetes":
		m.write(m.home+"/.kube/config", fmt.Sprintf(`{"apiVersion":"v1","kind":"Config","current-context":"a",
			"contexts":[{"name":"a","context":{"cluster":"a","user":"a"}}],"users":[{"name":"a","user":{"token":%q}}],
			"clusters":[{"name":"a","cluster":{"server":%q}}]}`, in.token, strings.Replace(n.URL, "127.0.0.1", "localhost", 1)))
	}
	in.entry.Command, in.entry.Args, in.entry.Env = "npx", []string{"-y"}, map[string]string{}
	for word := range strings.FieldsSeq(line) {
		if name, value, assigns := strings.Cut(word, "="); assigns && len(in.entry.Args) == 1 {
			in.entry.Env[name] = value
		} else {
			in.entry.Args = append(in.entry.Args, word)
		}
	}
	return in
}

// works makes the call, and judges it by its answer, by what reached the API, and by what the processes hold.
func (in *installed) works(c *client) {
	t := in.t
	t.Helper()
	in.took(in.host)
	params := strings.NewReplacer("PAGE", in.page, "PROJECT", in.project, "<token>", rand.Text()[:6]).Replace(string(in.call.Params))
	answer := c.do(ask("tools/call", params)).String()
	if !strings.Contains(answer, cmp.Or(in.want, "4242")) || strings.Contains(answer, `"isError":true`) || strings.Contains(answer, "mcpguard:") {
		t.Errorf("%s answered %.1500s", in.profile, answer)
	}
	got := in.took(in.host)
	if in.host == "page" && !t.Failed() {
		waitFor(t, "the page's script to run", func() bool { got += in.took("page"); return strings.Contains(got, "GET /ran-42") })
	} else if in.host != "" && in.host != "page" && !strings.Contains(got, in.token) {
		t.Errorf("%s did not get the real token: %.1500s", in.host, got)
	}
	if in.host == "" || in.host == "page" || in.profile == "kubernetes" {
		return
	}
	files, _ := filepath.Glob("/proc/[0-9]*/[ce][mn][dv]*") // cmdline and environ
	held := slices.ContainsFunc(files, func(path string) bool {
		text, _ := os.ReadFile(path)
		return strings.Contains(string(text), in.token)
	})
	if held == (in.level == "brokered") {
		t.Errorf("%s is %s, and a process holds the real token: %v", in.profile, in.level, held)
	}
}

type protections struct {
	Servers []struct {
		Name, Protection string
		Brokered         []string
	}
	Blocked []struct{ Server, Host, Path string }
}

// protections checks that status has each server at its level, and that none has hit a wall.
func (m *machine) protections(servers ...*installed) (p protections) {
	m.t.Helper()
	stdout, _ := m.run("mcpguard", "status", "--json")
	must(m.t, json.Unmarshal([]byte(stdout), &p))
	levels := map[string]string{}
	for _, s := range p.Servers {
		if levels[s.Name] = s.Protection; s.Protection == "confined" && len(s.Brokered) > 0 {
			levels[s.Name] = "brokered"
		}
	}
	for _, s := range servers {
		if levels[s.profile] != s.level {
			m.t.Errorf("%s is %q, want %s", s.profile, levels[s.profile], s.level)
		}
	}
	if len(p.Blocked) > 0 {
		m.t.Errorf("walls were hit: %v", p.Blocked)
	}
	return p
}

// These run from the installed packages, since locking them all would take minutes.
func TestProfiles(t *testing.T) {
	for _, s := range profiled {
		if s.bySetup {
			continue
		}
		t.Run(s.profile, func(t *testing.T) {
			t.Parallel()
			m := newMachine(t)
			n := newInternet(m)
			m.env = append(m.env, n.env...)
			if s.profile == "stripe" || s.profile == "supabase" { // with no sandbox too, their lists come from the API
				m.env = append(m.env, "NODE_USE_ENV_PROXY=1")
			}
			in := s.install(m, n)
			m.write(m.home+"/.cursor/mcp.json", canonical(map[string]any{"mcpServers": map[string]any{s.profile: in.byNode()}}))
			m.run("mcpguard", "setup", "--yes")
			in.works(m.editorOf("mcpguard", "connect", s.profile))
			m.protections(in)
		})
	}
}

func TestSetupHardensRealServers(t *testing.T) {
	m, registry := newMachine(t), registrytest.New()
	defer registry.Close()
	must(t, registry.PublishInstalled(filepath.Join(npmDir, "node_modules")))
	m.write(m.home+"/.npmrc", registry.NPMRC())
	n := newInternet(m)
	m.env = append(slices.DeleteFunc(m.env, func(v string) bool { return v == "npm_config_offline=true" }), n.env...)
	files := []string{m.home + "/.cursor/mcp.json", m.home + "/.gemini/settings.json"}
	entries := []map[string]any{{}, {}}
	var servers []*installed
	for _, s := range profiled {
		if s.bySetup {
			in := s.install(m, n)
			servers, entries[len(servers)%2][s.profile] = append(servers, in), in.entry
		}
	}
	for i, file := range files {
		m.write(file, canonical(map[string]any{"mcpServers": entries[i]}))
	}

	ctx, cancel := context.WithTimeout(t.Context(), 10*patience)
	defer cancel()
	shown, err := m.command(ctx, "mcpguard", "setup", "--yes").CombinedOutput()
	t.Logf("%s", shown)
	must(t, err)
	registry.Close() // now nothing but a locked package can start
	must(t, os.Remove(m.root+"/node_modules"))
	cfg, err := config.Load(m.home + "/.mcpguard/config.toml")
	must(t, err)

	var clients []*client
	for i, in := range servers {
		var file struct {
			MCPServers map[string]struct {
				Command string
				Args    []string
			}
		}
		text := m.read(files[i%2])
		must(t, json.Unmarshal([]byte(text), &file))
		if strings.Contains(text+string(shown)+m.read(m.home+"/.mcpguard/config.toml"), in.token) {
			t.Errorf("the token of %s is still in plain text", in.profile)
		}
		entry := file.MCPServers[in.profile]
		clients = append(clients, m.editorOf(append([]string{entry.Command}, entry.Args...)...))
		in.works(clients[i])
	}
	confined, status := 0, m.protections(servers...)
	for _, s := range status.Servers {
		if s.Protection == "confined" {
			confined++
		}
		if cfg.Servers[s.Name].Locked == "" {
			t.Errorf("%s is not locked", s.Name)
		}
	}
	if len(status.Servers) < 12 || confined < 10 {
		t.Errorf("%d of %d servers are confined", confined, len(status.Servers))
	}

	daemon := m.status().Daemon
	must(t, syscall.Kill(daemon.PID, syscall.SIGKILL))
	waitFor(t, "the sessions to return", func() bool { return !daemon.running() && len(m.status().Sessions) == len(servers) })
	for i, in := range servers {
		in.works(clients[i])
	}
}

// byNode is the entry with the package's script in the place of npx.
func (in *installed) byNode() any {
	folder := filepath.Join(npmDir, "node_modules", in.entry.Args[1])
	var manifest struct{ Bin json.RawMessage }
	must(in.t, json.Unmarshal([]byte(in.read(folder+"/package.json")), &manifest))
	script := regexp.MustCompile(`"([^"]*\.[cm]?js)"`).FindSubmatch(manifest.Bin)
	entry := in.entry
	entry.Command, entry.Args = "node", append([]string{filepath.Join(folder, string(script[1]))}, entry.Args[2:]...)
	return entry
}

// editorOf connects to a server by either era's handshake, and lists its tools.
func (m *machine) editorOf(command ...string) *client {
	m.t.Helper()
	c, handshake := m.connect(mcpGo, command)
	expect(m.t, handshake, `serverInfo"`)
	expect(m.t, c.do(listTools), `"inputSchema"`)
	return c
}
