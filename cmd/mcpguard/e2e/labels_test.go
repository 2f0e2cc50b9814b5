//go:build unix

package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// No label is in the config: two come from the programs' names, and one from an annotation.
func TestBuiltInLabelsFollowAFlowAcrossServers(t *testing.T) {
	w := newWorld(t)
	self, err := os.Executable()
	must(t, err)
	config := "[defaults]\nflow = 'deny'\nstart = 'eager'\n"
	for name, program := range map[string]string{"a": "mcp-server-filesystem", "b": "mcp-server-slack", "filesystem": "other"} {
		must(t, os.Symlink(self, filepath.Join(w.user, program)))
		config += fmt.Sprintf("[servers.%s]\ncommand = %q\nargs = ['puppet', %q]\n", name, filepath.Join(w.user, program), w.puppets.Addr())
	}
	w.writeConfig(config)
	open := func(agent, name, tools string) (*editor, *server) {
		e := w.connect(func(shim *exec.Cmd) { shim.Args = []string{shim.Args[0], "connect", name, "--agent", agent} })
		s := w.accept()
		pass(e.peer, s.peer, initialize)
		pass(s.peer, e.peer, result(`"i"`, welcome))
		pass(e.peer, s.peer, initialized)
		e.list(s, "", tools)
		return e, s
	}
	files, filesServer := open("one", "a", page("", "read_text_file"))
	chat, chatServer := open("one", "b", page("", "slack_post_message", "slack_list_channels"))
	other, otherServer := open("one", "filesystem",
		`{"tools":[{"name":"read_text_file","inputSchema":{"type":"object"},"annotations":{"openWorldHint":true,"readOnlyHint":true}}]}`)

	// The user's name for a server does not make its tool private.
	other.works(otherServer, "read_text_file")
	chat.works(chatServer, "slack_post_message")

	files.works(filesServer, "read_text_file")
	chat.send(call(1, "slack_post_message"))
	w.contains(chat.refusal(1, "flow"), `read_text_file\" on a`, `read_text_file\" on filesystem`)
	chat.works(chatServer, "slack_list_channels")
	w.contains(w.run("status"), "could be tricked")

	second, secondServer := open("two", "b", page("", "slack_post_message"))
	second.works(secondServer, "slack_post_message")

	w.run("flow", "clear", "--yes")
	chat.works(chatServer, "slack_post_message")
}
