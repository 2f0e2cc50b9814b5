//go:build interop && linux

package interoptest

import (
	"context"
	"encoding/json"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mcpguard/mcpguard/internal/testkit/registrytest"
)

// schema is enough of one to make up a value that fits.
type schema struct {
	Type       string
	Enum       []any
	Required   []string
	Properties map[string]schema
	Items      *schema
	AnyOf      []schema
}

func (s schema) sample(given map[string]string) any {
	switch {
	case s.AnyOf != nil:
		return s.AnyOf[0].sample(given)
	case s.Enum != nil:
		return s.Enum[0]
	case s.Type == "object":
		object := map[string]any{}
		for name, property := range s.Properties {
			if value, is := given[name]; is {
				object[name] = value
			} else if slices.Contains(s.Required, name) {
				object[name] = property.sample(given)
			}
		}
		return object
	case s.Type == "array":
		return []any{s.Items.sample(given)}
	}
	return map[string]any{"string": "a", "number": 1, "integer": 1, "boolean": true}[s.Type]
}

// doOrDeny says no if the user is asked.
func (m *machine) doOrDeny(c *client, r request) reply {
	c.requests <- r
	for {
		select {
		case answer := <-c.replies:
			return answer
		case <-time.After(200 * time.Millisecond):
			for _, ticket := range m.status().Waiting {
				m.run("mcpguard", "deny", ticket.ID)
			}
		}
	}
}

// A lead commits GitHub's server, held to one repository. A teammate clones, and runs setup.
func TestATeamSharesAScopedServer(t *testing.T) {
	registry := registrytest.New()
	defer registry.Close()
	must(t, registry.PublishInstalled(filepath.Join(npmDir, "node_modules")))
	github := profiled[slices.IndexFunc(profiled, func(s realServer) bool { return s.profile == "github" })]
	person := func() *installed {
		m := newMachine(t)
		n := newInternet(m)
		m.write(m.home+"/.npmrc", registry.NPMRC())
		m.env = append(slices.DeleteFunc(m.env, func(v string) bool { return v == "npm_config_offline=true" }), n.env...)
		return github.install(m, n)
	}
	setUp := func(in *installed, input string, flags ...string) {
		ctx, cancel := context.WithTimeout(t.Context(), 5*patience)
		defer cancel()
		cmd := in.command(ctx, append([]string{"mcpguard", "setup", "--yes"}, flags...)...)
		cmd.Stdin = strings.NewReader(input)
		shown, err := cmd.CombinedOutput()
		t.Logf("%s", shown)
		must(t, err)
	}

	lead := person()
	lead.run("git", "init", "-q")
	lead.write(lead.project+"/.mcp.json", canonical(params{"mcpServers": params{"github": lead.entry}}))
	setUp(lead, "", "--project")
	file := lead.project + "/.mcpguard.toml"
	lead.write(file, strings.Replace(lead.read(file), "[servers.github]\n", "[servers.github]\nscope = ['acme/shop']\n", 1))
	lead.run("git", "add", ".")
	lead.run("git", "-c", "user.name=a", "-c", "user.email=a@a.test", "commit", "-qm", "servers")

	mate := person()
	mate.run("git", "clone", "-q", lead.project, ".")
	mate.run("mcpguard", "check")
	setUp(mate, mate.token+"\n")
	if changed, _ := mate.run("git", "status", "--porcelain"); changed != "" {
		t.Errorf("setup changed the clone: %s", changed)
	}
	mate.protections(mate)
	c := mate.openWithoutForms([]string{"mcpguard", "connect", "github"})
	var list struct {
		Tools []struct {
			Name        string
			InputSchema schema
		}
	}
	must(t, json.Unmarshal(c.do(listTools).Result, &list))
	var unbound []string
	for _, tool := range list.Tools {
		try := func(owner, repo string) (answer reply, arrived string) {
			search := "a repo:" + owner + "/" + repo
			arguments := tool.InputSchema.sample(map[string]string{"owner": owner, "repo": repo, "q": search, "query": search})
			return mate.doOrDeny(c, call(tool.Name, canonical(arguments))), mate.took(github.host)
		}
		if answer, arrived := try("other", "x"); arrived != "" || !strings.Contains(answer.String(), "mcpguard/refusal") {
			t.Errorf("%s, out of scope, got %s, and sent %s", tool.Name, answer, arrived)
		}
		if answer, arrived := try("acme", "shop"); strings.Contains(answer.String(), `"declined"`) {
			unbound = append(unbound, tool.Name)
		} else if !strings.Contains(arrived, mate.token) {
			t.Errorf("%s, in scope, got %s, and sent %q", tool.Name, answer, arrived)
		}
	}
	if t.Logf("%d tools; asked about: %s", len(list.Tools), unbound); len(list.Tools) < 26 || len(unbound) > 4 {
		t.Error("too few tools passed in scope")
	}
}
