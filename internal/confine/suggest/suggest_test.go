package suggest

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/mcpguard/mcpguard/internal/home"
	"github.com/mcpguard/mcpguard/internal/home/audit"
	"github.com/mcpguard/mcpguard/internal/home/config"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestDrafts(t *testing.T) {
	const gitlab = `args = ["@modelcontextprotocol/server-gitlab@1"]` + "\n" + `env.GITLAB_PERSONAL_ACCESS_TOKEN = "${secret:a.b}"` + "\n"
	folder := t.TempDir()
	for _, c := range []struct{ definition, log, want string }{
		{gitlab, "egress_allowed old.test:443", "gitlab [] [] [] map[a.b:[gitlab.com]] [] []"},
		{gitlab + `env.GITLAB_API_URL = "https://git.test:8443/v4"`, "", "gitlab [] [] [] map[a.b:[git.test:8443]] [] []"},
		{gitlab + `env.GITLAB_API_URL = "${env:URL}"`, "", "gitlab [] [] [] map[] [] [a.b]"},
		{`args = ["mcp-server-filesystem"]`, "", "filesystem [] [${cwd}] [] map[] [] []"},
		{`args = ["mcp-server-filesystem", 'FOLDER', "${arg:1}"]`, "", "filesystem [] [${arg:1} ${cwd} FOLDER] [] map[] [] []"},
		{`args = ["mcp-server-fetch"]`, "egress_refused a.test:443 (needs a.test): no|egress_refused b.test:443 (needs 10.0.0.1): no", "fetch [] [] [*] map[] [10.0.0.1] []"},
		{
			`args = ["x", '--root=FOLDER', "${cwd}/a", "/hunter2", "postgres://me:${secret:db}@localhost/a", "https://me:hunter2@api.test/hunter2", "https://${env:H}/"]`,
			`egress_allowed cdn.test:443: down|egress_allowed api.test:443|egress_refused evil.test:22 (needs evil.test:22): no|egress_refused a:1: certificate|egress_refused a:1 (needs *): no|egress_refused a:1 (needs "]): no|other b.test:443`,
			" [${cwd}/a FOLDER] [] [api.test cdn.test localhost:5432] map[] [evil.test:22] [db]",
		},
	} {
		h := home.Dir(t.TempDir())
		text := "[servers.s]\ncommand = \"npx\"\n" + strings.ReplaceAll(c.definition, "FOLDER", folder) + "\n"
		must(t, os.WriteFile(h.Config(), []byte(text), 0o600))
		log := audit.Open(h.Audit())
		for line := range strings.SplitSeq(c.log, "|") {
			event, detail, _ := strings.Cut(line, " ")
			must(t, log.Append(audit.Record{Server: "s", Event: event, Detail: detail}))
		}
		must(t, log.Append(audit.Record{Server: "another", Event: "egress_allowed", Detail: "another.test:443"}))
		must(t, log.Close())
		d, err := Run(h, "s")
		must(t, err)
		if got := fmt.Sprintln(d.Profile, d.Read, d.Write, d.Hosts, d.Broker, d.Refused, d.Unbrokered); got != strings.ReplaceAll(c.want, "FOLDER", folder)+"\n" {
			t.Errorf("got %swant %s", got, c.want)
		}

		// Pasted, it loads, opens nothing that was refused, and is its own next draft.
		must(t, os.WriteFile(h.Config(), []byte(text+d.TOML()), 0o600))
		cfg, err := config.Load(h.Config())
		must(t, err)
		again, err := Run(h, "s")
		must(t, err)
		if !slices.Equal(cfg.Servers["s"].Sandbox.Hosts, d.Hosts) || again.TOML() != d.TOML() || strings.Contains(d.TOML(), "hunter") {
			t.Errorf("%s\nbecame\n%s", d.TOML(), again.TOML())
		}
	}
}

func TestADraftKeepsWhatHardenWrote(t *testing.T) {
	const server = "[servers.s]\ncommand = 'x'\n"
	h := home.Dir(t.TempDir())
	must(t, os.WriteFile(h.Config(), []byte(server+"sandbox = { base = 'fence', profile = 'generic', fixed.PATH = '/bin' }"), 0o600))
	d, err := Run(h, "s")
	must(t, err)
	must(t, os.WriteFile(h.Config(), []byte(server+d.TOML()), 0o600))
	cfg, err := config.Load(h.Config())
	must(t, err)
	if b := cfg.Servers["s"].Sandbox; !b.Fenced() || b.Profile != Generic || b.Fixed["PATH"] != "/bin" {
		t.Error(d.TOML())
	}
}

func TestDraftHasTheScriptsFolder(t *testing.T) {
	user := t.TempDir()
	t.Setenv("HOME", user)
	t.Setenv("USERPROFILE", user)
	for line, want := range map[string]string{
		"node --no-warnings a.js": "[.]", "node dist/a.js": "[dist]", "python3 " + user + "/tools/a.py": "[" + user + "/tools]",
		"python3 " + user + "/a.py": "[]", "npx -y package.js": "[]", "node ${secret:x}/a.js": "[]",
	} {
		h, words := home.Dir(t.TempDir()), strings.Fields(line)
		must(t, os.WriteFile(h.Config(), fmt.Appendf(nil, "[servers.s]\ncommand = %q\nargs = ['%s']", words[0], strings.Join(words[1:], "', '")), 0o600))
		d, err := Run(h, "s")
		if must(t, err); fmt.Sprint(d.Read) != want {
			t.Errorf("%s: got %s, want %s", line, d.Read, want)
		}
	}
}

func TestADraftThatGrantsTheHomeSaysSo(t *testing.T) {
	above := t.TempDir()
	t.Setenv("HOME", above+"/me")
	t.Setenv("USERPROFILE", above+"/me")
	must(t, os.MkdirAll(above+"/me/project", 0o700))
	for folder, want := range map[string]bool{above: true, above + "/me": true, "~": true, above + "/me/project": false} {
		h := home.Dir(t.TempDir())
		must(t, os.WriteFile(h.Config(), fmt.Appendf(nil, "[servers.s]\ncommand = \"mcp-server-filesystem\"\nargs = [%q]", folder), 0o600))
		draft, err := Run(h, "s")
		must(t, err)
		if strings.Contains(strings.Join(draft.Notes, ""), "whole home") != want {
			t.Errorf("%s: %q", folder, draft.Notes)
		}
	}
}
