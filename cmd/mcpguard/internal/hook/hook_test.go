//go:build unix

package hook

import (
	"bytes"
	"encoding/json"
	"os/exec"
	"strings"
	"testing"
)

var payloads = map[string]string{
	`{"hook_event_name":"PreToolUse","cwd":"/p/a","tool_name":"Bash","tool_input":{"command":"ls"}}`:                                           `claude shell {"command":"ls","cwd":"/p/a"}`,
	`{"hook_event_name":"PreToolUse","tool_name":"Grep","tool_input":{"pattern":"x"}}`:                                                         `claude read {"path":"/p"}`,
	`{"hook_event_name":"PreToolUse","tool_name":"Edit","tool_input":{"file_path":"f","old_string":"a","new_string":""}}`:                      `claude write {"path":"/p/f","content":""}`,
	`{"hook_event_name":"PreToolUse","tool_name":"MultiEdit","tool_input":{"file_path":"/f","edits":[{"new_string":"a"},{"new_string":"b"}]}}`: `claude write {"path":"/f","content":"a\nb"}`,
	`{"hook_event_name":"PreToolUse","tool_name":"Monitor","tool_input":{"ws":{"url":"ws://a.test"}}}`:                                         `claude fetch {"url":"ws://a.test"}`,
	`{"hook_event_name":"PreToolUse","tool_name":"WebFetch","tool_input":{"url":"http://a.test","prompt":"http://b.test"}}`:                    `claude fetch {"url":"http://a.test"}`,
	`{"hook_event_name":"PreToolUse","tool_name":"mcp__s__Bash","tool_input":{}}`:                                                              `claude`,
	`{"hook_event_name":"Stop"}`: `claude`,
	`{"hook_event_name":"PreToolUse","turn_id":"1","tool_name":"apply_patch","tool_input":{"command":"*** Begin Patch\n*** Update File: a\n*** Move to: /b\n-old\n+new\n*** End Patch"}}`: `codex write {"path":["/p/a","/b"],"content":"new"}`,
	`{"hook_event_name":"BeforeTool","tool_name":"web_fetch","tool_input":{"prompt":"Read https://a.test/x and http://b.test"}}`:                                                          `gemini fetch {"url":["https://a.test/x","http://b.test"]}`,
	`{"hook_event_name":"BeforeTool","tool_name":"read_many_files","tool_input":{"include":["a","b/*"]}}`:                                                                                 `gemini read {"path":["/p/a","/p/b/*"]}`,
	`{"hook_event_name":"BeforeTool","tool_name":"read_file","mcp_context":{},"tool_input":{"file_path":"a"}}`:                                                                            `gemini`,
	`{"hook_event_name":"tool.execute.before","tool_name":"grep","tool_input":{"pattern":"x","include":"*.go"}}`:                                                                          `opencode read {"path":"/p"}`,
	"\ufeff" + `{"hook_event_name":"beforeShellExecution","cursor_version":"2","cwd":"","command":"ls"}`:                                                                                  `cursor shell {"command":"ls"}`,
	`{"hook_event_name":"preToolUse","conversation_id":"c","tool_name":"Delete","tool_input":{"file_path":"/f"}}`:                                                                         `cursor write {"path":"/f","content":""}`,
	`{"hook_event_name":"preToolUse","conversation_id":"c","tool_name":"MCP:Shell","tool_input":{}}`:                                                                                      `cursor`,
	`{"hookEventName":"PreToolUse","tool_name":"fetch_webpage","tool_input":{"urls":["http://a.test"]}}`:                                                                                  `vscode fetch {"url":"http://a.test"}`,
	`{"toolName":"create","toolArgs":"{\"path\":\"f\",\"file_text\":\"t\"}"}`:                                                                                                             `copilot write {"path":"/p/f","content":"t"}`,
}

func TestEachDialectIsRead(t *testing.T) {
	for payload, want := range payloads {
		e, err := readEvent(strings.NewReader(payload))
		if err != nil {
			t.Fatal(payload, err)
		}
		got := e.name
		if e.tool != "" {
			arguments, _ := e.arguments("/p")
			got += " " + e.tool + " " + string(arguments)
		}
		if got != want {
			t.Errorf("%s\n got %s\nwant %s", payload, got, want)
		}
	}
}

func FuzzEvent(f *testing.F) {
	for payload := range payloads {
		f.Add(payload)
	}
	f.Fuzz(func(t *testing.T, payload string) {
		e, err := readEvent(strings.NewReader(payload))
		if err != nil {
			return
		}
		if arguments, err := e.arguments("/p"); err == nil && !json.Valid(arguments) {
			t.Errorf("%s", arguments)
		}
		if output := e.output(); output.Present() && !json.Valid(withheld(output, "no")) {
			t.Errorf("%s", output.Raw)
		}
	})
}

func TestHooksGoBesideTheUsersAndComeOutToTheByte(t *testing.T) {
	site := Site{dialect: claude.name}
	for _, before := range []string{
		"{}", "{}\n", `{"model":"x"}`, "\ufeff{\r\n\t\"a\": 1, // why\r\n}\r\n// end",
		`{"hooks":{"Stop":[{"hooks":[{"command":"mine"}]}]}}`,
		"{\n  \"hooks\": {\n    \"PreToolUse\": [\n      {\"hooks\": [{\"command\": \"mine\"}]} // kept\n    ],\n    \"PostToolUse\": [{\"matcher\": \"x\"},]\n  }\n}\n",
	} {
		with := func(content []byte, command ...string) []byte {
			content, err := site.With(content, command)
			if err != nil {
				t.Fatalf("%q: %v", before, err)
			}
			return content
		}
		old := with([]byte(before), "/old/mcpguard")
		moved := with(old, "/new/mcpguard")
		if bytes.Count(moved, []byte("exec /new/mcpguard hook")) != 2 || bytes.Contains(moved, []byte("/old/")) ||
			!bytes.Equal(with(moved, "/new/mcpguard"), moved) || strings.Contains(before, "mine") != bytes.Contains(moved, []byte("mine")) {
			t.Errorf("%s", moved)
		}
		if after := with(old); string(after) != before {
			t.Errorf("%q became %q", before, after)
		}
	}
	for _, broken := range []string{"{", "[]", `{"hooks":[]}`, `{"hooks":{"PreToolUse":{}}}`} {
		if _, err := site.With([]byte(broken), []string{"mcpguard"}); err == nil || !strings.Contains(err.Error(), "line 1") {
			t.Errorf("%s: %v", broken, err)
		}
	}
}

func TestADeletedProgramLocksNobodyOut(t *testing.T) {
	for program, want := range map[string]string{"/bin/echo": "it's; $x\n", "/gone/mcp guard": ""} {
		if out, err := exec.Command("sh", "-c", posix([]string{program, "it's; $x"})).CombinedOutput(); err != nil || string(out) != want {
			t.Errorf("%s: %q, %v", program, out, err)
		}
	}
}
