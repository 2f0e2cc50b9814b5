package suggest

import (
	"context"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/mcpguard/mcpguard/internal/home/config"
	"github.com/mcpguard/mcpguard/internal/sys/hosts"
)

func TestProfiles(t *testing.T) {
	servers, err := os.ReadFile("../../policy/known/servers.toml")
	must(t, err)
	page, err := os.ReadFile("../../../docs/sandbox.md")
	must(t, err)
	if len(profiles()) < 40 {
		t.Errorf("only %d profiles", len(profiles()))
	}
	for id, p := range profiles() {
		if !strings.Contains(string(servers), "\n["+id+"]\n") {
			t.Errorf("%s is no known server", id)
		}
		level, run := map[bool]string{true: "confined", false: "fenced"}[p.Fence == ""], map[bool]string{true: "run", false: "not run"}[p.Run]
		if p.Secrets != nil {
			level += ", brokered"
		}
		_, row, _ := strings.Cut(string(page), "\n| "+level+" | "+run+" |")
		if row, _, _ = strings.Cut(row, "\n"); !strings.Contains(row, "`"+id+"`") {
			t.Errorf("docs/sandbox.md does not have %s as %s, %s", id, level, run)
		}
		if p.Secrets != nil && (!p.Run || p.API == nil) {
			t.Errorf("%s brokers a secret that nobody has seen it send", id)
		}
		// Anyone can rent a name under the likes of amazonaws.com, so a secret goes only to hosts that are named.
		for _, host := range p.API {
			if pattern, err := hosts.ParseBroker(host); err != nil || pattern.Wildcard {
				t.Errorf("%s would give its secret to %s (%v)", id, host, err)
			}
		}
		for _, host := range p.Hosts {
			_, err := hosts.Parse(host)
			must(t, err)
		}
	}
}

//nolint:gosec // the passwords are made up
func TestWalls(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("the cases have Unix paths")
	}
	user := t.TempDir()
	t.Setenv("HOME", user)
	for _, file := range []string{".pgpass", ".kube/config", ".aws/config", ".ssh/deploy", "notes/a", "project/a", "ca.pem", ".claude/own/a.js", ".claude/a.js"} {
		must(t, os.MkdirAll(filepath.Dir(filepath.Join(user, file)), 0o700))
		must(t, os.WriteFile(filepath.Join(user, file), nil, 0o600))
	}
	must(t, os.WriteFile(user+"/.kube/config", []byte("exec:\n  command: /usr/bin/aws\n"), 0o600))
	must(t, os.Mkdir(user+"/.azure", 0o700))
	was := resolve
	t.Cleanup(func() { resolve = was })
	resolve = func(_ context.Context, _, host string) ([]netip.Addr, error) {
		address := map[string]string{"corp.test": "10.1.2.3", "meta.test": "169.254.169.254"}[host]
		if address == "" {
			address = "93.184.216.34"
		}
		return []netip.Addr{netip.MustParseAddr(address)}, nil
	}
	secrets := map[string]string{
		"t": "hunter2hunter2", "dsn": "postgres://me:hunter2@db.test:6543/hunter2", "host": "hunter2.test",
		"json": `{"Authorization": "Bearer hunter2"}`,
	}
	const gitlab, token = "npx -y @modelcontextprotocol/server-gitlab", " GITLAB_PERSONAL_ACCESS_TOKEN=${secret:t}"
	const postgres, files = "npx @modelcontextprotocol/server-postgres ", "npx -y @modelcontextprotocol/server-filesystem "
	// After the bar come the entry's variables, and after a second the inherited ones.
	for line, want := range map[string]string{
		gitlab + "|" + token: "gitlab [] [] [] map[t:[gitlab.com]]",
		gitlab + "|GITLAB_API_URL=https://corp.test/v4" + token:        "gitlab [] [] [10.1.2.3] map[t:[corp.test]]",
		gitlab + "|GITLAB_API_URL=https://meta.test/v4" + token:        "gitlab [] [] [] map[t:[meta.test]]",
		gitlab + "|GITLAB_API_URL=http://git.test/v4" + token:          "gitlab [] [] [git.test] map[]",
		gitlab + "|" + token + "|GITLAB_API_URL=https://git.test/v4":   "gitlab [] [] [] map[t:[git.test]]",
		gitlab + "|GITLAB_API_URL=https://*.herokuapp.com" + token:     "fence gitlab [] [] [] map[]",
		gitlab + "|GITLAB_API_URL=${env:U}" + token + "|U=https://a.b": "fence gitlab [] [] [] map[]",
		gitlab + "|GITLAB_API_URL=${secret:host}" + token:              "fence gitlab [] [] [] map[]",
		gitlab + "|GITLAB_PERSONAL_ACCESS_TOKEN=${env:T}|T=hunter2":    "gitlab [] [] [gitlab.com] map[]",
		gitlab + "|SIGN_WITH=${secret:t}" + token:                      "gitlab [] [] [gitlab.com] map[]",
		"sh -c mcp-server-gitlab|" + token:                             "fence gitlab [] [] [] map[]",
		"npx mcp-remote https://mcp.notion.com/mcp":                    "fence notion [] [] [] map[]",

		"notion-mcp-server|OPENAPI_MCP_HEADERS=${secret:json}":      "notion [] [] [api.notion.com] map[]",
		`notion-mcp-server|OPENAPI_MCP_HEADERS={"A":"${secret:t}"}`: "notion [] [] [] map[t:[api.notion.com]]",
		"npx tavily-mcp|TAVILY_API_KEY=${secret:t}":                 "tavily [] [] [api.tavily.com] map[]",
		"npx tavily-mcp||TAVILY_API_KEY=hunter2":                    "tavily [] [] [api.tavily.com] map[]",
		"npx tavily-mcp":                                            "fence tavily [] [] [] map[]",
		"sentry-mcp --access-token=${secret:t} --host=sentry.io":    "sentry [] [] [mcp.sentry.dev] map[t:[sentry.io us.sentry.io de.sentry.io]]",
		"sentry-mcp --access-token ${secret:t} --insecure-http":     "fence sentry [] [] [] map[]",

		postgres + "${secret:dsn}":                                  "postgres [] [] [db.test:6543] map[]",
		postgres + "postgres://me:${secret:t}@corp.test/a":          "postgres [] [] [10.1.2.3:5432 corp.test:5432] map[]",
		postgres + "postgres://localhost/a?sslrootcert=HOME/ca.pem": "postgres [HOME/ca.pem ~/.pgpass] [] [localhost:5432] map[]",
		postgres + "postgres:///a":                                  "fence postgres [] [] [] map[]",
		postgres + "postgres://localhost/a?host=/run":               "fence postgres [] [] [] map[]",
		postgres + "${env:U}||U=postgres://localhost/a":             "fence postgres [] [] [] map[]",
		"uvx postgres-mcp|DATABASE_URI=${secret:dsn}":               "fence postgres-pro [] [] [] map[]",
		"uvx postgres-mcp|DATABASE_URI=postgres://a:b@localhost/a":  "postgres-pro [] [] [localhost:5432] map[]",
		"mcp-server-redis":                                          "redis [] [] [localhost:6379] map[]",
		"mcp-server-redis ${env:U}||U=redis://a.test":               "fence redis [] [] [] map[]",
		"uvx redis-mcp-server|REDIS_HOST=127.0.0.1 REDIS_PORT=7000": "redis-official [] [] [127.0.0.1:7000] map[]",
		"uvx redis-mcp-server|REDIS_HOST=${secret:host}":            "fence redis-official [] [] [] map[]",

		files + "HOME/notes docs": "filesystem [] [${cwd} HOME/notes docs] [] map[]",
		files + "HOME":            "fence filesystem [] [] [] map[]",
		files + "/":               "fence filesystem [] [] [] map[]",
		"mcp-server-memory|MEMORY_FILE_PATH=HOME/notes/m.json": "memory [] [HOME/notes] [] map[]",
		"mcp-server-memory|MEMORY_FILE_PATH=HOME/m.json":       "fence memory [] [] [] map[]",

		"npx mcp-server-kubernetes":                      "fence kubernetes [~/.kube/config] [~/.aws ~/.kube] [] map[]",
		"node HOME/.claude/own/a.js":                     "fence generic [HOME/.claude/own HOME/.claude/own/a.js] [] [] map[]",
		"node HOME/.claude/a.js":                         "fence generic [HOME/.claude/a.js] [] [] map[]",
		"npx @playwright/mcp":                            "fence playwright [] [] [] map[]",
		"uvx awslabs.aws-api-mcp-server@latest":          "fence aws-api [] [~/.aws] [] map[]",
		"other --key HOME/.ssh/deploy HOME/notes HOME":   "fence generic [HOME/.ssh/deploy] [] [] map[]",
		"other|KUBECONFIG=HOME/.kube/config:HOME/absent": "fence generic [HOME/.kube/config] [] [] map[]",
		"other https://api.test||KEY=HOME/.ssh/deploy":   "fence generic [] [] [] map[]",
	} {
		parts := strings.Split(strings.ReplaceAll(line, "HOME", user)+"||", "|")
		words := strings.Fields(parts[0])
		server := &config.Server{Name: "s", Launch: config.Launch{Command: words[0], Args: words[1:], Env: map[string]string{}}}
		for _, variable := range strings.Fields(parts[1]) {
			name, value, _ := strings.Cut(variable, "=")
			server.Env[name] = value
		}
		slots := config.Slots{
			Cwd: filepath.Join(user, "project"), Env: append(strings.Fields(parts[2]), "HOME="+user, "UNRELATED=1"),
			Secret: func(name string) (string, error) { return secrets[name], nil },
		}
		filled, err := server.Fill(slots)
		must(t, err)
		b := Walls(server, filled)
		got := strings.TrimSpace(fmt.Sprintln(b.Base, b.Profile, b.Read, b.Write, b.Hosts, b.Broker))
		if strings.ReplaceAll(got, user, "HOME") != want || strings.Contains(fmt.Sprint(*b), "hunter2") {
			t.Errorf("%s:\n got %s\nwant %s", line, got, want)
		}

		// It starts with no project open too, without the home; and what it inherited still arrives.
		slots.Cwd = user
		hardened, err := server.With(config.Hardening{Sandbox: b}).Fill(slots)
		must(t, err)
		if slices.Contains(slices.Concat(hardened.Read, hardened.Write), user) {
			t.Errorf("%s is granted the home", line)
		}
		if name, _, _ := strings.Cut(parts[2], "="); !b.Fenced() && (slices.Contains(hardened.Env, "UNRELATED=1") ||
			len(name) > 1 && !slices.Contains(hardened.Env, parts[2])) {
			t.Errorf("%s gets %s", line, hardened.Env)
		}
	}
}

func TestAgainOpensOnlyWhatTheEntryHasComeToName(t *testing.T) {
	user := t.TempDir()
	t.Setenv("HOME", user)
	for _, folder := range []string{"old", "new", ".aws"} {
		must(t, os.Mkdir(filepath.Join(user, folder), 0o700))
	}
	was := resolve
	t.Cleanup(func() { resolve = was })
	resolve = func(context.Context, string, string) ([]netip.Addr, error) { return nil, nil }
	const files, gitlab = "mcp-server-filesystem HOME/old HOME/new", "mcp-server-gitlab"
	elsewhere := map[string]string{"GITLAB_PERSONAL_ACCESS_TOKEN": "${secret:t}", "GITLAB_API_URL": "https://git.test"}
	brokered := map[string][]string{"t": {"gitlab.com"}}
	for _, c := range []struct {
		line string
		env  map[string]string
		has  config.Sandbox
		want string
	}{
		{files, nil, config.Sandbox{Profile: "filesystem", Read: []string{user + "/old"}}, "[HOME/old] [HOME/new] [] map[]"},
		{files, nil, config.Sandbox{}, "[] [] [] map[]"},
		{files + " HOME", nil, config.Sandbox{Profile: "filesystem"}, "[] [] [] map[]"},
		{gitlab, elsewhere, config.Sandbox{Profile: "gitlab", Broker: brokered}, "[] [] [] map[t:[gitlab.com git.test]]"},
		{gitlab, elsewhere, config.Sandbox{Profile: "gitlab"}, "[] [] [git.test] map[]"},
		{"mcp-server-redis redis://localhost:7000", nil, config.Sandbox{Profile: "redis", Hosts: []string{"a.test"}}, "[] [] [a.test localhost:7000] map[]"},
		{"other HOME/.aws", nil, config.Sandbox{Profile: Generic, Base: "fence"}, "[] [HOME/.aws] [] map[]"},
	} {
		words := strings.Fields(strings.ReplaceAll(c.line, "HOME", user))
		server := &config.Server{Name: "s", Launch: config.Launch{Command: words[0], Args: words[1:], Env: c.env}}
		filled, err := server.Fill(config.Slots{
			Cwd: user + "/old", Env: []string{"HOME=" + user}, Secret: func(string) (string, error) { return "x", nil },
		})
		must(t, err)
		before := fmt.Sprint(c.has)
		server.Sandbox = &c.has
		for range 2 { // the second time adds nothing
			b := Again(server, filled)
			if got := strings.ReplaceAll(fmt.Sprint(b.Read, b.Write, b.Hosts, b.Broker), user, "HOME"); got != c.want {
				t.Errorf("%s with %s:\n got %s\nwant %s", c.line, before, got, c.want)
			}
			server.Sandbox = b
		}
		if fmt.Sprint(c.has) != before {
			t.Errorf("%s: the table in force was changed", c.line)
		}
	}
}
