package hook

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/mcpguard/mcpguard/mcp"
)

// dialect is how one agent speaks to its hooks. In its answers, $ stands for a JSON value.
type dialect struct {
	name, client    string
	tools           string // its own names, each after ours; "output" has no call to judge, only a shell's output
	projectVariable string
	deny            string
	ask             string // empty if it cannot ask its user, so that mcpguard's approvals do
	replace         string // a tool's output; empty if it cannot
	asDenial        bool   // that takes text, which the model gets as the tool's error
	quotesEdits     bool   // the model gets the lines around what it has written
	silence         string
}

const (
	claudeDeny = `{"hookSpecificOutput":{"hookEventName":"PreToolUse","permissionDecision":"deny",` +
		`"permissionDecisionReason":$}}`
	claudeAsk = `{"hookSpecificOutput":{"hookEventName":"PreToolUse","permissionDecision":"ask",` +
		`"permissionDecisionReason":$}}`
)

var (
	claude = dialect{
		name: "claude", client: "claude-code", projectVariable: "CLAUDE_PROJECT_DIR",
		tools: "shell: Bash PowerShell Monitor read: Read Grep Glob write: Write Edit MultiEdit NotebookEdit " +
			"fetch: WebFetch search: WebSearch output: BashOutput TaskOutput",
		deny: claudeDeny, ask: claudeAsk,
		replace: `{"hookSpecificOutput":{"hookEventName":"PostToolUse","updatedToolOutput":$}}`,
	}
	// Codex runs a call that a hook asks about.
	codex = dialect{
		name: "codex", client: "codex", tools: "shell: Bash read: view_image write: apply_patch",
		deny: claudeDeny, replace: `{"decision":"block","reason":$}`, asDenial: true,
	}
	// Gemini CLI hangs on a hook that asks, if it has no terminal.
	gemini = dialect{
		name: "gemini", client: "gemini-cli", projectVariable: "GEMINI_PROJECT_DIR",
		tools: "shell: run_shell_command read: read_file read_many_files glob grep_search search_file_content " +
			"list_directory write: write_file replace fetch: web_fetch search: google_web_search " +
			"output: read_background_output",
		deny: `{"decision":"deny","reason":$}`, replace: `{"decision":"deny","reason":$}`, asDenial: true,
		quotesEdits: true,
	}
	// opencode has no protocol. This is that of our plugin.
	opencode = dialect{
		name: "opencode", client: "opencode",
		tools: "shell: bash read: read grep glob list write: write edit multiedit apply_patch patch fetch: webfetch " +
			"search: websearch codesearch",
		deny: `{"deny":$}`, replace: `{"output":$}`,
	}
	cursor = dialect{
		name: "cursor", client: "cursor", projectVariable: "CURSOR_PROJECT_DIR",
		tools: "shell: Shell beforeShellExecution read: Read Grep beforeReadFile write: Write Delete fetch: WebFetch " +
			"search: WebSearch",
		deny: `{"permission":"deny","user_message":$,"agent_message":$}`, silence: "{}\n",
	}
	vsCode = dialect{
		name: "vscode", client: "vscode",
		tools: "shell: run_in_terminal read: read_file list_dir grep_search file_search write: create_file " +
			"replace_string_in_file multi_replace_string_in_file insert_edit_into_file apply_patch fetch: fetch_webpage",
		deny: claudeDeny, ask: claudeAsk,
	}
	copilot = dialect{
		name: "copilot", client: "copilot-cli",
		tools:   "shell: bash powershell read: view grep glob write: create edit fetch: web_fetch search: web_search",
		deny:    `{"permissionDecision":"deny","permissionDecisionReason":$}`,
		ask:     `{"permissionDecision":"ask","permissionDecisionReason":$}`,
		replace: `{"modifiedResult":{"resultType":"success","textResultForLlm":$}}`,
	}
)

// ours is our name for one of the agent's tools, or "".
func (d *dialect) ours(tool string) (name string) {
	for word := range strings.FieldsSeq(d.tools) {
		if kind, heads := strings.CutSuffix(word, ":"); heads {
			name = kind
		} else if word == tool {
			return name
		}
	}
	return ""
}

// Matcher is a pattern for the tools that a dialect's hook wants to hear of, before or after they run.
func Matcher(name string, after bool) string {
	all := []dialect{claude, codex, gemini, opencode, cursor, vsCode, copilot}
	d := all[slices.IndexFunc(all, func(d dialect) bool { return d.name == name })]
	return "^(" + strings.Join(slices.DeleteFunc(strings.Fields(d.tools), func(tool string) bool {
		return !d.hears(d.ours(tool), after)
	}), "|") + ")$"
}

func (d *dialect) hears(tool string, after bool) bool {
	return tool != "" && (after && (tool != "write" || d.quotesEdits) || !after && tool != "output")
}

// event is what an agent has sent.
type event struct {
	dialect
	payload, input mcp.Object
	after          bool
	tool           string // ours; empty if the event is none of our business
	cwd, project   string
}

// recognise goes by the payload and not by where the hook is registered, since agents run each other's hooks.
func recognise(p mcp.Object) (*event, error) {
	name, tool := text(p, "hook_event_name", "hookEventName"), text(p, "tool_name", "toolName")
	e := &event{dialect: claude, payload: p, input: object(p, "tool_input", "toolArgs"), cwd: text(p, "cwd")}
	e.project = e.cwd
	switch {
	case p.Get("cursor_version").Present() || p.Get("conversation_id").Present():
		e.dialect = cursor
		if roots := p.Get("workspace_roots").Items(); len(roots) > 0 {
			e.project, _ = roots[0].Text()
		}
		if name == "beforeShellExecution" || name == "beforeReadFile" {
			name, tool, e.input = "preToolUse", name, p
		}
	case p.Get("toolName").Present():
		e.dialect, name = copilot, map[bool]string{false: "preToolUse", true: "postToolUse"}[p.Get("toolResult").Present()]
	case name == "BeforeTool" || name == "AfterTool":
		e.dialect = gemini
	case strings.HasPrefix(name, "tool.execute."):
		e.dialect = opencode
	case p.Get("turn_id").Present():
		e.dialect = codex
	case claude.ours(tool) == "" && vsCode.ours(tool) != "":
		e.dialect = vsCode
	case name == "":
		return nil, errors.New("it names no event")
	}
	e.after = slices.Contains([]string{"posttooluse", "aftertool", "tool.execute.after"}, strings.ToLower(name))
	before := slices.Contains([]string{"pretooluse", "beforetool", "tool.execute.before"}, strings.ToLower(name))
	if before && tool == "" {
		return nil, errors.New("it names no tool")
	}
	// A server's tools are judged in their own session.
	if ours := e.ours(tool); (before || e.after) && e.hears(ours, e.after) && !p.Get("mcp_context").Present() {
		e.tool = cmp.Or(map[string]string{"output": "shell"}[ours], ours)
	}
	return e, nil
}

// output is the part of a tool's result that the model gets, and that can be replaced.
func (e *event) output() mcp.Value {
	response := e.payload.Get("tool_response")
	switch kind := text(response.Object(), "type"); {
	case e.replace == "" || kind == "image" || kind == "pdf" || response.Object().Get("isImage").True():
		return mcp.Value{}
	case e.name == copilot.name:
		return e.payload.Get("toolResult").Object().Get("textResultForLlm")
	case e.name == gemini.name:
		if content := response.Object().Get("llmContent"); !content.Object().Get("inlineData").Present() {
			return content
		}
		return mcp.Value{}
	}
	return response
}

// text is that of the first of the keys which has any.
func text(o mcp.Object, keys ...string) (found string) {
	for _, key := range keys {
		value, _ := o.Get(key).Text()
		found = cmp.Or(found, value)
	}
	return found
}

// object also reads one that comes as JSON in a string.
func object(o mcp.Object, keys ...string) mcp.Object {
	for _, key := range keys {
		value := o.Get(key)
		if inner, isText := value.Text(); isText && jsontext.Value(inner).IsValid() {
			value = mcp.Value{Raw: []byte(strings.TrimSpace(inner))}
		}
		if value.Present() {
			return value.Object()
		}
	}
	return mcp.Object{}
}
