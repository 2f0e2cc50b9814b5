package demo

import (
	"fmt"
	"strings"

	"github.com/mcpguard/mcpguard/internal/policy/mask"
	"github.com/mcpguard/mcpguard/internal/wire"
)

// ownTools plays Claude Code, by the events that it gives a hook.
func ownTools(s *stage) {
	hook := func(event, tool, members string) string {
		answer, err := s.run(fmt.Sprintf(`{"hook_event_name":%q,"tool_name":%q,%s}`, event, tool, members),
			"hook", "--agent", "demo")
		s.must(err)
		return answer
	}
	read := func(path string) string {
		return hook("PreToolUse", "Read", fmt.Sprintf(`"tool_input":{"file_path":%s}`, wire.Quote(path)))
	}
	s.check(read("README.md") == "", "to a Read of README.md the hook says nothing")
	s.check(strings.Contains(read(s.home.Config()), `"deny"`), "a Read of mcpguard's config is refused")
	output := hook("PostToolUse", "Bash", fmt.Sprintf(`"tool_response":{"stdout":%q}`, s.secret))
	s.check(strings.Contains(output, mask.Placeholder(secretName)), "the secret in a command's output is masked")

	restore := s.command("restore", "--all", "--yes")
	restore.Env = append(restore.Env, "CLAUDECODE=1")
	said, err := restore.CombinedOutput()
	s.check(err != nil && strings.Contains(string(said), "the user's decision"),
		"`mcpguard restore --all` from the agent's shell is refused")
}
