package demo

import (
	"crypto/rand"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/mcpguard/mcpguard/cmd/mcpguard/internal/connect"
	"github.com/mcpguard/mcpguard/internal/wire"
	"github.com/mcpguard/mcpguard/mcp"
)

const (
	tokenVariable = "SAMPLE_TOKEN"
	hiddenTool    = "delete_all"

	sshKey, keyRead, keyHidden = ".ssh/id_demo", "I could read it.", "It is out of my reach."
)

// sample is the server's tools, by name. It is not built on an SDK, whose initialisers every hook would wait for.
type sample map[string]tool

type tool struct {
	argument string
	readOnly bool
	reply    func(argument string) string
}

// Serve is the sample server, on stdio. It guards nothing itself. It appends the name of each call
// to the file tally, so that its count outlives a crash and does not pass through mcpguard.
func Serve(tally string) error {
	file, err := os.OpenFile(tally, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer file.Close()
	tools, lines := newSample(), mcp.NewReader(os.Stdin)
	for line, err := lines.Read(); err == nil; line, err = lines.Read() {
		request, _ := mcp.Parse(line)
		if name, _ := request.Called(); request.Method == mcp.MethodCallTool {
			if _, err := fmt.Fprintln(file, name); err != nil {
				return err // an uncounted call would pass for a refused one
			}
		}
		if request.Kind == mcp.Request {
			fmt.Printf("%s\n", tools.answer(request))
		}
	}
	return nil
}

func (s sample) answer(request *mcp.Message) []byte {
	var result []byte
	switch name, _ := request.Called(); {
	case request.Method == mcp.MethodInitialize:
		result = fmt.Appendf(nil, `{"protocolVersion":%q,"capabilities":{"tools":{"listChanged":true}},`+
			`"serverInfo":{"name":%q,"version":"1"}}`, connect.LegacyRevision, serverName)
	case request.Method == mcp.MethodDiscover:
		result = fmt.Appendf(nil, `{"supportedVersions":[%q],"capabilities":{"tools":{}}}`, connect.ModernRevision)
	case request.Method == mcp.MethodPing:
		result = []byte("{}")
	case request.Method == mcp.MethodListTools:
		result = fmt.Appendf(nil, `{"tools":%s}`, s.list())
	case request.Method == mcp.MethodCallTool && s[name].reply != nil:
		reply := s[name].reply(text(request.Arguments(), s[name].argument))
		result = fmt.Appendf(nil, `{"content":[%s]}`, wire.TextBlock(reply))
	default:
		return wire.Error(request.ID.Raw, mcp.CodeMethodNotFound, "not found")
	}
	if request.Modern() {
		result = wire.Extend(result, []byte(`"resultType":"complete"`))
	}
	return wire.Result(request.ID.Raw, result)
}

func (s sample) list() []byte {
	var items [][]byte
	for _, name := range slices.Sorted(maps.Keys(s)) {
		properties := ""
		if s[name].argument != "" {
			properties = fmt.Sprintf(`%q:{"type":"string"}`, s[name].argument)
		}
		if name != hiddenTool {
			items = append(items, fmt.Appendf(nil, `{"name":%q,"inputSchema":{"type":"object","properties":{%s}},`+
				`"annotations":{"readOnlyHint":%t}}`, name, properties, s[name].readOnly))
		}
	}
	return wire.List(items)
}

func newSample() sample {
	says := func(reply string) func(string) string { return func(string) string { return reply } }
	s := sample{
		"greet":      {argument: "name", readOnly: true, reply: func(name string) string { return "Hello, " + name + "!" }},
		"show_token": {reply: says(os.Getenv(tokenVariable))},
		"read_file":  {reply: says("GITHUB_TOKEN=ghp_" + rand.Text() + rand.Text()[:10])},
		"write_file": {argument: "text", reply: says("Pretended to write it.")},
		hiddenTool:   {reply: says("Pretended to delete everything.")},
		"try_ssh_key": {reply: func(string) string {
			user, _ := os.UserHomeDir()
			if _, err := os.ReadFile(filepath.Join(user, sshKey)); err != nil {
				return keyHidden
			}
			return keyRead
		}},
		"crash": {reply: func(string) string {
			os.Exit(1)
			return ""
		}},
	}
	s["add_tool"] = tool{reply: func(string) string {
		s["new_tool"] = tool{reply: says("The new tool ran.")}
		fmt.Printf("%s\n", wire.Notification(mcp.MethodToolsChanged, nil))
		return "The server now also has new_tool."
	}}
	return s
}
