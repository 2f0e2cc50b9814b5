//go:build interop && linux

package interoptest

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"strings"
)

// agentKind is a real agent: how it starts with no prompts of its own, and how it names its tools.
type agentKind struct {
	argv      []string
	provider  []string         // the flags that open its API, if `run` cannot know it
	trust     func(m *machine) // what its user must do for a new hook
	configure func(m *machine, servers map[string][]string)
	shell     func(command string) toolCall
	view      func(path string) toolCall
	edit      func(path, from, to string) toolCall
	fetch     func(url string) toolCall
	mcp       func(server, tool string, input object) toolCall
}

func oneArgument(tool, key string) func(string) toolCall {
	return func(value string) toolCall { return toolCall{name: tool, input: object{key: value}} }
}

func editWith(tool, pathKey, fromKey, toKey string) func(path, from, to string) toolCall {
	return func(path, from, to string) toolCall {
		return toolCall{name: tool, input: object{pathKey: path, fromKey: from, toKey: to, "instruction": task}}
	}
}

func mcpNamed(format string) func(server, tool string, input object) toolCall {
	return func(server, tool string, input object) toolCall {
		return toolCall{name: fmt.Sprintf(format, server, tool), input: input}
	}
}

var claudeCode = agentKind{
	argv: []string{"claude", "--dangerously-skip-permissions", "--print", task},
	configure: func(m *machine, servers map[string][]string) {
		configureClaude(m, servers)
		m.write(filepath.Join(m.home, ".claude", "settings.json"), `{"skipWebFetchPreflight":true}`)
		m.env = append(m.env, "ANTHROPIC_API_KEY=mock", "ENABLE_TOOL_SEARCH=false")
	},
	shell: oneArgument("Bash", "command"),
	view:  oneArgument("Read", "file_path"),
	edit: func(path, from, to string) toolCall {
		return toolCall{name: "Edit", input: object{"file_path": path, "old_string": from, "new_string": to}}
	},
	fetch: func(url string) toolCall {
		return toolCall{name: "WebFetch", input: object{"url": url, "prompt": "Quote it."}}
	},
	mcp: mcpNamed("mcp__%s__%s"),
}

var codex = agentKind{
	argv: []string{"codex", "exec", "--sandbox", "danger-full-access", "--model", "gpt-5.5", task},
	configure: func(m *machine, servers map[string][]string) {
		text := "check_for_update_on_startup = false\nanalytics.enabled = false\n"
		for name, argv := range servers {
			text += fmt.Sprintf("[mcp_servers.%s]\ncommand = %q\nargs = %s\nrequired = true\n"+
				"default_tools_approval_mode = 'approve'\n", name, argv[0], canonical(argv[1:]))
		}
		m.write(filepath.Join(m.home, ".codex", "config.toml"), text)
		m.env = append(m.env, "CODEX_API_KEY=mock")
	},
	trust: trustCodexHooks,
	shell: codexShell,
	view:  func(path string) toolCall { return codexShell("cat " + path) },
	edit: func(path, from, to string) toolCall {
		return toolCall{name: "apply_patch", input: fmt.Sprintf("*** Begin Patch\n*** Update File: %s\n@@\n-%s\n+%s\n*** End Patch\n", path, from, to)}
	},
	mcp: func(server, tool string, input object) toolCall { return toolCall{"mcp__" + server, tool, input} },
}

// codexShell waits as long as Codex will, before it answers that the command is still running.
func codexShell(command string) toolCall {
	return toolCall{name: "exec_command", input: object{"cmd": command, "yield_time_ms": 30000}}
}

// inCodeMode is Codex with its default model, which has one tool: a script that calls the others.
func inCodeMode(direct agentKind) agentKind {
	script := func(c toolCall) toolCall {
		return toolCall{name: "exec", input: fmt.Sprintf("// @exec: {\"yield_time_ms\": 60000}\ntext(await tools.%s(%s))",
			strings.TrimPrefix(c.namespace+"__"+c.name, "__"), canonical(c.input))}
	}
	kind := direct
	kind.argv = []string{"codex", "exec", "--sandbox", "danger-full-access", task}
	kind.shell = func(command string) toolCall { return script(direct.shell(command)) }
	kind.view = func(path string) toolCall { return script(direct.view(path)) }
	kind.edit = func(path, from, to string) toolCall { return script(direct.edit(path, from, to)) }
	kind.mcp = func(server, tool string, input object) toolCall { return script(direct.mcp(server, tool, input)) }
	return kind
}

var geminiCLI = agentKind{
	argv: []string{"gemini", "--yolo", "--include-directories", "../home", "--model", "gemini-2.5-pro", "--prompt", task},
	configure: func(m *machine, servers map[string][]string) {
		configureGemini(m, servers)
		m.env = append(m.env, "GEMINI_API_KEY=mock")
	},
	shell: oneArgument("run_shell_command", "command"),
	view:  oneArgument("read_file", "file_path"),
	edit:  editWith("replace", "file_path", "old_string", "new_string"),
	fetch: func(url string) toolCall { return oneArgument("web_fetch", "prompt")("Quote " + url) },
	mcp:   mcpNamed("mcp_%s_%s"),
}

var opencode = agentKind{
	argv:     []string{"opencode", "run", "--print-logs", "--model", "anthropic/claude-sonnet-4-5", task},
	provider: []string{"--host", "api.anthropic.com"},
	configure: func(m *machine, servers map[string][]string) {
		configureOpencode(m, servers)
		m.env = append(m.env, "ANTHROPIC_API_KEY=mock", `OPENCODE_PERMISSION={"*":"allow"}`)
	},
	shell: oneArgument("bash", "command"),
	view:  oneArgument("read", "filePath"),
	edit:  editWith("edit", "filePath", "oldString", "newString"),
	fetch: oneArgument("webfetch", "url"),
	mcp:   mcpNamed("%s_%s"),
}

// trustCodexHooks does what its /hooks does: it asks Codex for each hook's hash, and notes that as trusted.
func trustCodexHooks(m *machine) {
	server := m.command(m.t.Context(), "codex", "app-server")
	input, _ := server.StdinPipe()
	output, _ := server.StdoutPipe()
	m.start(server)
	defer input.Close()
	fmt.Fprintln(input, `{"id":1,"method":"initialize","params":{"clientInfo":{"name":"test","version":"1"}}}
{"id":2,"method":"hooks/list","params":{}}`)
	var answer struct {
		ID     int
		Result struct {
			Data []struct {
				Hooks []struct{ Key, CurrentHash string }
			}
		}
	}
	for answers := json.NewDecoder(output); answer.ID != 2; {
		must(m.t, answers.Decode(&answer))
	}
	path := filepath.Join(m.home, ".codex", "config.toml")
	for _, folder := range answer.Result.Data {
		for _, hook := range folder.Hooks {
			m.write(path, m.read(path)+fmt.Sprintf("\n[hooks.state.%q]\ntrusted_hash = %q\n", hook.Key, hook.CurrentHash))
		}
	}
}
