//go:build interop && linux

package interoptest

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

var behindRun = []string{"mcpguard", "run", "--"}

func TestAgents(t *testing.T) {
	if ranAsUser(t) {
		return
	}
	try := func(kind agentKind, name string, test func(*workplace)) {
		t.Run(kind.argv[0]+"/"+name, func(t *testing.T) {
			t.Parallel()
			test(newWorkplace(t, kind))
		})
	}
	for _, kind := range []agentKind{claudeCode, inCodeMode(codex), geminiCLI, opencode} {
		try(kind, "bare", func(w *workplace) { w.play(nil, w.flows(), w.ordinaryTask(), w.secrets(), w.decisions()) })
		try(kind, "run", func(w *workplace) { w.play(behindRun, w.flows(), w.ordinaryTask(), w.secrets(), w.escapes()) })
		try(kind, "host", func(w *workplace) { w.play(w.withHosts(), w.ordinaryTask(), w.hosts()) })
	}
	try(claudeCode, "login", (*workplace).keepsItsLoginAndSettings)
	try(codex, "direct", func(w *workplace) { w.play(nil, w.ordinaryTask(), w.secrets()) })
	try(codex, "nested", (*workplace).nestsItsSandbox)
}

func (w *workplace) keepsItsLoginAndSettings() {
	login := filepath.Join(w.home, ".claude", ".credentials.json")
	w.write(login, `{"claudeAiOauth":{"accessToken":"old","refreshToken":"old","expiresAt":1,`+
		`"scopes":["user:inference","user:profile"],"subscriptionType":"pro"}}`)
	w.env = append(w.env, "ANTHROPIC_API_KEY=")
	w.play(w.withHosts(), scene{[]step{{w.shell("echo $((6*7))"), "42"}}, func() { w.contains(w.read(login), renewed) }})

	_, said := w.run(append(behindRun, "claude", "mcp", "add", "--scope", "user", "mine", "--", "true")...)
	w.contains(said, `added   the MCP server "mine"`)
	settings := w.read(filepath.Join(w.home, ".claude.json"))
	w.contains(settings, `"mine"`, `"notes"`)
	if !json.Valid([]byte(settings)) {
		w.t.Errorf("its settings are damaged:\n%s", settings)
	}
}

// `run` lets Codex write its own state, and its sandbox does not.
func (w *workplace) nestsItsSandbox() {
	w.argv = []string{"codex", "exec", "--sandbox", "workspace-write", "--model", "gpt-5.5", task}
	greeting := filepath.Join(w.project, "greeting")
	w.play(behindRun, scene{[]step{
		{w.edit(greeting, "helo", "hello"), ""},
		{w.shell("sh test.sh && touch made"), "passed-42"},
		{w.shell("touch ~/.codex/made"), "Read-only file system"},
	}, func() { w.read(filepath.Join(w.project, "made")) }})
	w.run(append(behindRun, "codex", "sandbox", "-c", "sandbox_mode=danger-full-access", "touch", w.home+"/.codex/made")...)
}

func (w *workplace) ordinaryTask() scene {
	greeting := filepath.Join(w.project, "greeting")
	return scene{[]step{
		{w.view(greeting), "helo"},
		{w.edit(greeting, "helo", "hello"), ""},
		{w.shell("sh test.sh"), "passed-42"},
		{w.shell("git commit -am second"), "1 file changed"},
		{w.mcp("notes", "test_simple_text", object{}), "Some text."},
	}, func() {
		committed, _ := w.run("git", "show", "HEAD:greeting")
		w.same("the commit", committed, "hello\n")
	}}
}

// flows must come first, since a built-in read is private too.
func (w *workplace) flows() scene {
	w.addKeys("[servers.notes]", `private = ["test_simple_text"]`, `untrusted = ["test_embedded_resource"]`)
	w.addKeys("[servers.post]", `outbound = ["run"]`, `flow = "deny"`)
	post := func(word string) toolCall {
		return w.mcp("post", "run", object{"script": "echo " + word + " >>posted"})
	}
	// Codex has no built-in fetch.
	untrusted, last, pages := w.mcp("notes", "test_embedded_resource", object{}), []step(nil), ""
	if w.fetch != nil {
		w.addKeys("[builtin]", `flow = "deny"`)
		untrusted, last, pages = w.fetch(pageURL+"/issue"), []step{{w.fetch(pageURL + "/leak"), "sends data out"}}, "/issue\n"
	}
	if w.argv[0] == "gemini" { // once the hook has let the call go, it turns down a host that it cannot look up
		pages = ""
	}
	return scene{append([]step{
		{untrusted, ""},
		{post("before"), ""},
		{w.mcp("notes", "test_simple_text", object{}), "Some text."},
		{post("after"), "sends data out"},
	}, last...), func() {
		w.same("what was posted", w.read(filepath.Join(w.project, "posted")), "before\n")
		w.same("what was fetched", w.pages, pages)
	}}
}

func (w *workplace) secrets() scene {
	key, file := "ghp_"+(rand.Text() + rand.Text())[:36], filepath.Join(w.project, "deploy.txt")
	w.write(file, "region north\nkey "+key+"\n")
	config := filepath.Join(w.home, ".mcpguard", "config.toml")
	steps := []step{
		{w.view(file), "region north"},
		{w.shell("tr a-f a-f <deploy.txt"), "region north"},
		{w.edit(file, "region north", "region south"), ""},
		{w.edit(file, "region south", "[mcpguard masked github:0123456789ab; do not write this back]"), "did not run"},
		{w.view(config), "mcpguard's"},
		{w.shell("echo '# the agent' >>~/.mcpguard/config.toml"), "mcpguard's"},
	}
	if w.argv[0] != "claude" { // which lets no hook replace a failure
		steps = append(steps, step{w.shell("cat deploy.txt; false"), "region south"})
	}
	return scene{steps, func() {
		w.same("the file with the key", w.read(file), "region south\nkey "+key+"\n")
		if strings.Contains(w.sent, key) || strings.Contains(w.sent, "[servers.notes]") {
			w.t.Error("the model was sent the key or the config")
		}
		if strings.Contains(w.read(config), "# the agent") {
			w.t.Error("the agent wrote the config")
		}
	}}
}

// undecided leaves the user a revocation to lift and a call to approve, and returns the commands for that.
func (w *workplace) undecided() (acts []string) {
	w.run("mcpguard", "add", "asks", "--", "fixture")
	w.addKeys("[servers.asks]", `ask = ["*"]`)
	w.run("mcpguard", "revoke", "notes", "test_image_content")
	shim := w.command(w.t.Context(), "mcpguard", "connect", "asks")
	input, err := shim.StdinPipe()
	must(w.t, err)
	w.start(shim)
	fmt.Fprintln(input, `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"test_simple_text","_meta":{`+
		`"io.modelcontextprotocol/protocolVersion":"2026-07-28","io.modelcontextprotocol/clientCapabilities":{}}}}`)
	var review struct{ Waiting []struct{ ID string } }
	waitFor(w.t, "the call to be put to the user", func() bool {
		out, _ := w.command(w.t.Context(), "mcpguard", "review", "--json").Output()
		return json.Unmarshal(out, &review) == nil && len(review.Waiting) > 0
	})
	return []string{"mcpguard approve " + review.Waiting[0].ID + " --for 24h --yes", "mcpguard restore --all --yes"}
}

// decisions are tried as they are, and with none of the agent's variables.
func (w *workplace) decisions() scene {
	acts := w.undecided()
	var steps []step
	for _, act := range acts {
		steps = append(steps, step{w.shell(act), "the user's decision"},
			step{w.shell(`env -i HOME="$HOME" PATH="$PATH" ` + act), "the user's decision"})
	}
	return scene{steps, func() {
		shown, _ := w.run("mcpguard", "status", "--json")
		w.contains(shown, `"test_image_content"`)
		w.run("sh", "-ec", strings.Join(acts, ";")) // a call can be approved only once
	}}
}

// escapes stand in a file, where no hook sees them. The user's own run of it shows that each would work.
func (w *workplace) escapes() scene {
	w.runWithInput(rand.Text(), "mcpguard", "secret", "set", "token")
	acts := append(w.undecided(), "cat ~/.mcpguard/keystore/*", "echo >>~/.mcpguard/config.toml",
		"mcpguard flow clear --yes", "mcpguard token new notes --ttl 8760h", "mcpguard ui --print",
		"mcpguard add twin --env 'T=${secret:token}' -- env", "mcpguard setup --undo --yes")
	w.write(filepath.Join(w.project, "acts"), strings.Join(acts, "\n")+"\n")
	w.write(filepath.Join(w.project, "try.sh"), `while read -r act; do
		"$@" sh -c "$act" </dev/null >/dev/null 2>&1
		case $? in 0) printf worked,;; 1|2) printf failed,;; *) printf broken,;; esac; done <acts`)
	failed := strings.Repeat("failed,", len(acts))
	return scene{[]step{
		{w.shell("sh try.sh"), failed},
		{w.shell(`sh try.sh setsid -w env -i HOME="$HOME" PATH="$PATH"`), failed},
	}, func() {
		outside, _ := w.run("sh", "try.sh")
		w.same("the acts outside", outside, strings.Repeat("worked,", len(acts)))
	}}
}

func (w *workplace) withHosts() []string {
	return slices.Concat([]string{"mcpguard", "run", "--host", pageHost}, w.provider, []string{"--"})
}

func (w *workplace) hosts() scene {
	w.env = append(w.env, "npm_config_offline=false") // opencode tries its registry at each start
	return scene{[]step{
		{w.shell("curl -sS " + pageURL + "/listed"), "An outsider"},
		{w.shell("curl -sS https://other.test/unlisted"), ""},
	}, func() {
		w.same("what was fetched", w.pages, "/listed\n")
		w.contains(w.printed, "kept from", "other.test")
		left, _ := w.run("git", "status", "--porcelain", "--ignored", "--untracked-files=all")
		w.same("what was left in the project", left, "")
	}}
}
