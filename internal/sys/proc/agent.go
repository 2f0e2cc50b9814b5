package proc

import (
	"fmt"
	"os"
	"slices"
	"strings"
)

// Identity names one process, also after its pid has been used again.
type Identity struct {
	PID     int   `json:"pid"`
	Started int64 `json:"started"`
}

type process struct {
	Identity
	parent int
	name   string
	zombie bool
}

// launchers stand between an editor and one of its servers: the shells, and Claude Desktop's helper on macOS.
var launchers = strings.Fields("sh ash bash csh dash fish ksh nu tcsh zsh cmd powershell pwsh disclaimer")

// Agent names the editor that started this process: its nearest ancestor that is not a launcher.
func Agent() string {
	const ancestors = 16 // Windows reuses a dead parent's pid, which can close a loop
	p, _ := inspect(os.Getppid())
	for range ancestors {
		parent, ok := inspect(p.parent)
		if !ok || !slices.Contains(launchers, strings.TrimSuffix(strings.ToLower(p.name), ".exe")) {
			break
		}
		p = parent
	}
	return p.id()
}

// Ancestors lists this process's, the nearest first, in the form of Agent.
func Ancestors() (all []string) {
	for p, ok := inspect(os.Getppid()); ok && len(all) < 64; p, ok = inspect(p.parent) {
		all = append(all, p.id())
	}
	return all
}

func (p process) id() string { return fmt.Sprintf("%s-%d-%x", p.name, p.PID, p.Started) }

// marks are the variables that coding agents set for the commands that they run, and not for their user's terminal.
var marks = [][2]string{
	{"CLAUDECODE", "Claude Code"}, {"CODEX_THREAD_ID", "Codex"}, {"CODEX_SANDBOX", "Codex"}, {"CODEX_CI", "Codex"},
	{"CODEX_SANDBOX_NETWORK_DISABLED", "Codex"}, {"GEMINI_CLI", "Gemini CLI"}, {"OPENCODE", "opencode"},
	{"CURSOR_AGENT", "Cursor"}, {"COPILOT_CLI", "Copilot CLI"}, {"COPILOT_AGENT", "Copilot"},
	{"CLINE_ACTIVE", "Cline"}, {"AI_AGENT", "a coding agent"},
}

// Marked names the coding agent that an environment says it is inside, if any.
func Marked(env []string) (agent, variable string) {
	for _, mark := range marks {
		if value := Getenv(env, mark[0]); value != "" && value != "0" && value != "false" {
			return mark[1], mark[0]
		}
	}
	return "", ""
}

// Caller says who started this process, for the log: its nearest ancestors, and the agent that marked it.
func Caller(env []string) string {
	var words []string
	for p, ok := inspect(os.Getppid()); ok && len(words) < 3; p, ok = inspect(p.parent) {
		words = append(words, fmt.Sprintf("%s[%d]", p.name, p.PID))
	}
	caller := strings.Join(words, " < ")
	if agent, _ := Marked(env); agent != "" {
		return agent + ": " + caller
	}
	return caller
}
