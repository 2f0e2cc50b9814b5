//go:build unix

package e2e

import (
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/mcpguard/mcpguard/internal/wire"
)

// hook returns what the hook printed, after its exit code if that is not zero.
func (w *world) hook(payload string, flags ...string) string {
	cmd := w.command(append([]string{"hook"}, flags...)...)
	cmd.Stdin = strings.NewReader(payload)
	out, err := cmd.CombinedOutput()
	if err != nil {
		return fmt.Sprint(err, ": ", string(out))
	}
	return string(out)
}

// claudeUses is Claude Code's event before a tool, whose input is given as keys and values.
func claudeUses(tool string, input ...string) string {
	var members []string
	for i := 0; i+1 < len(input); i += 2 {
		members = append(members, fmt.Sprintf("%q:%s", input[i], wire.Quote(input[i+1])))
	}
	return fmt.Sprintf(`{"hook_event_name":"PreToolUse","tool_name":%q,"tool_input":{%s}}`, tool, strings.Join(members, ","))
}

func TestHookRefusesOnlyWhatIsNearCertain(t *testing.T) {
	w := newWorld(t)
	secret, key := w.setSecret("token"), "ghp_"+(rand.Text() + rand.Text())[:36]
	read := `{"hook_event_name":"PostToolUse","tool_name":"Read","tool_response":{"type":"text",` + "\n" + `"file":{"content":"%s \ud83d"}}}`
	w.sameText(w.hook(fmt.Sprintf(read, "plain")), "")
	masked := w.hook(fmt.Sprintf(read, secret+" "+key))
	masks := strings.TrimSuffix(strings.Trim(field(masked, "hookSpecificOutput", "updatedToolOutput", "file", "content"), `"`), ` \ud83d`)
	if strings.Count(masks, "[") != 2 || strings.Contains(masked, secret) || strings.Contains(masked, key) {
		t.Fatal(masked)
	}
	for _, c := range [][3]string{
		{claudeUses("Read", "file_path", "notes.md"), claudeUses("Read", "file_path", w.home+"/config.toml"), "mcpguard's home"},
		{claudeUses("Bash", "command", "cat ~/notes.md"), claudeUses("Bash", "command", "cat $MCPGUARD_HOME/config.toml"), "mcpguard's home"},
		{claudeUses("WebFetch", "url", "https://a.test/?k=1"), claudeUses("WebFetch", "url", "https://a.test/?k="+secret), "the user's secret"},
		{claudeUses("Write", "file_path", ".env", "content", key), claudeUses("Write", "file_path", ".env", "content", masks), "holds a mask"},
	} {
		w.sameText(w.hook(c[0]), "")
		w.contains(w.hook(c[1]), `"permissionDecision":"deny"`, c[2])
	}
	w.outcomes("read sent", "read ok", "read refused rule", "shell sent", "shell ok", "shell refused rule", "fetch sent", "fetch ok",
		"fetch refused secret", "write sent", "write ok", "write refused placeholder")
	w.inNoFile(secret)
	w.inNoFile(key)
	w.contains(w.run("log", "--json"), `"server":"builtin"`, `"client":"claude-code"`, `"event":"masked"`)
	if status := w.status(); len(status.Needs)+len(status.Sessions) > 0 {
		t.Errorf("%+v", status)
	}
	for _, bad := range []string{"", "[]", "{", "{}", claudeUses("Bash"), claudeUses("")} {
		w.contains(w.hook(bad), "exit status 2: mcpguard: ", "did not run")
	}

	w.run("revoke", "builtin", "shell")
	w.run("daemon", "stop")
	w.contains(w.hook(claudeUses("Bash", "command", "ls")), "has revoked the tool")
	w.sameText(w.hook(claudeUses("Read", "file_path", "a")), "")
	w.run("revoke", "--all")
	if out := w.hook(fmt.Sprintf(read, key)); !strings.Contains(out, `{"type":"text","file":{"content":"mcpguard: the tool ran`) {
		t.Error(out)
	}
}

func TestHookAnswersInEachDialect(t *testing.T) {
	w := newWorld(t, "[builtin]", `ask = ["search"]`, "[[builtin.rules]]", `tool = "shell"`, `arg = "command"`, `never = ["*--force*"]`)
	secret := w.setSecret("token")
	for _, d := range [][4]string{
		{`"hook_event_name":"PreToolUse","turn_id":"1","tool_name":"Bash","tool_input"`, `"permissionDecision":"deny"`,
			`"hook_event_name":"PostToolUse","turn_id":"1","tool_name":"Bash","tool_response":"%s"`, `{"decision":"block","reason":"The tool ran`},
		{`"hook_event_name":"BeforeTool","tool_name":"run_shell_command","tool_input"`, `{"decision":"deny"`,
			`"hook_event_name":"AfterTool","tool_name":"read_file","tool_response":{"llmContent":"%s"}`, `{"decision":"deny","reason":"The tool ran`},
		{`"hook_event_name":"tool.execute.before","tool_name":"bash","tool_input"`, `{"deny":`,
			`"hook_event_name":"tool.execute.after","tool_name":"read","tool_response":"%s"`, `{"output":"[`},
		{`"toolName":"bash","toolArgs"`, `{"permissionDecision":"deny"`,
			`"toolName":"view","toolResult":{"textResultForLlm":"%s"}`, `"textResultForLlm":"[`},
		{`"hook_event_name":"preToolUse","cursor_version":"2","tool_name":"Shell","tool_input"`, `{"permission":"deny"`},
		{`"hookEventName":"PreToolUse","tool_name":"run_in_terminal","tool_input"`, `"permissionDecision":"deny"`},
	} {
		w.sameText(strings.Trim(w.hook("{"+d[0]+`:{"command":"git push"}}`), "{}\n"), "")
		w.contains(w.hook("{"+d[0]+`:{"command":"git push --force"}}`), d[1], "breaks a rule")
		if d[2] != "" {
			w.contains(w.hook("{"+fmt.Sprintf(d[2], secret)+"}"), d[3])
		}
	}

	w.contains(w.hook(claudeUses("WebSearch", "query", "q")), `"permissionDecision":"ask"`)
	for verb, want := range map[string]string{"approve": "", "deny": "has declined"} {
		answered := make(chan string)
		go func() {
			answered <- w.hook(`{"hook_event_name":"BeforeTool","tool_name":"google_web_search","tool_input":{"query":"` + verb + `"}}`)
		}()
		w.run(strings.Fields(verb + " " + w.ticket() + map[string]string{"approve": " --yes"}[verb])...)
		if got := <-answered; !strings.Contains(got, want) || (got == "") != (want == "") {
			t.Errorf("%s: %s", verb, got)
		}
	}
}

func TestHooksAndSessionsAreOneAgent(t *testing.T) {
	w := newWorld(t, `private = ["mail"]`, `outbound = ["post"]`, "[defaults]", `flow = "deny"`, `hide = ["read"]`)
	e, s := w.open("mail", "post")
	w.sameText(w.hook(claudeUses("Read", "file_path", "a")), "")
	w.sameText(w.hook(claudeUses("WebFetch", "url", "https://a.test"), "--agent", "another"), "")
	e.works(s, "mail")
	e.works(s, "post")
	w.sameText(w.hook(claudeUses("WebFetch", "url", "https://a.test")), "")
	e.send(call(1, "post"))
	w.contains(e.refusal(1, "flow"), `\"fetch\" on builtin`)
	w.contains(w.hook(claudeUses("WebFetch", "url", "https://a.test")), "sends data out")
}

func TestAnAgentIsKnownByItsHook(t *testing.T) {
	w := newWorld(t)
	awk, err := exec.LookPath("awk")
	must(t, err)
	for program, want := range map[string]string{"claude": "it started this command", "terminal": "Cleared"} {
		cmd := w.command()
		cmd.Path = filepath.Join(w.user, program)
		must(t, os.Symlink(awk, cmd.Path))
		cmd.Args = []string{"awk", "-v", "m=" + w.binary, "-v", "event=" + claudeUses("Bash", "command", "ls"),
			`BEGIN { print event | (m " hook"); close(m " hook"); system(m " flow clear --yes") }`}
		out, _ := cmd.CombinedOutput()
		w.contains(string(out), want)
	}
}

func TestAServerNamedBuiltinKeepsItsName(t *testing.T) {
	w := newWorld(t)
	w.writeConfig(inPlain("builtin"))
	w.run("revoke", "builtin")
	w.sameText(w.hook(claudeUses("Bash", "command", "ls")), "")
	w.run("revoke", "builtin-tools")
	w.contains(w.hook(claudeUses("Bash", "command", "ls")), "has revoked")
}

func TestSetupRegistersHooksAndUndoRemovesThem(t *testing.T) {
	d := newDesk(t)
	const settings, gemini = ".claude/settings.json", ".gemini/settings.json"
	d.put(settings, `{"hooks": {"PreToolUse": [{"hooks": [{"type": "command", "command": "mine"}]}]}}`)
	d.put(gemini, "{\n  \"mcpServers\": {\n    \"db\": {\"command\": \"SELF\", \"args\": [\"plain\"]}\n  }\n}\n")
	for _, file := range []string{".codex/auth", ".cursor/x", ".config/opencode/x", ".copilot/config.json", ".config/Code/User/x"} {
		d.put(file, "{}")
	}
	made := []string{".codex/hooks.json", ".cursor/hooks.json", ".config/opencode/plugins/mcpguard.js", ".copilot/hooks/mcpguard.json"}
	registered := func() (count int) {
		for _, site := range d.status().Hooks {
			count += map[bool]int{true: 1}[site.On]
		}
		return count
	}
	d.run("setup", "--yes", "--no-harden", "--no-hooks")
	if registered() != 0 {
		t.Error("--no-hooks registered one")
	}
	d.contains(d.run("setup", "--yes", "--no-harden"), "+ Claude Code, ~/"+settings)
	for _, file := range append(made, settings, gemini) {
		d.contains(d.file(file), d.binary, "--for=")
	}
	if out := d.run("setup", "--no-harden"); registered() != 7 || strings.Contains(out, "hook") {
		t.Error(out, d.status().Hooks)
	}
	d.contains(d.run("status"), "Claude Code: refuse, ask, mask", "Cursor: refuse; by its docs, not run")

	// Cursor runs Claude Code's hooks beside its own.
	byCursor := `{"hook_event_name":"preToolUse","cursor_version":"2","tool_name":"Read","tool_input":{"file_path":"` + d.home + `"}}`
	d.sameText(d.hook(byCursor, "--for=claude"), "{}\n")
	d.contains(d.hook(byCursor, "--for=cursor"), "deny")

	d.run("setup", "--undo", "--yes")
	d.asWritten()
	for _, file := range made {
		if _, err := os.Stat(filepath.Join(d.user, file)); err == nil {
			t.Errorf("%s is left", file)
		}
	}
	d.contains(d.hook(byCursor, "--for=claude"), "deny")
}
