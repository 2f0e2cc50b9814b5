package editors

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/mcpguard/mcpguard/internal/sys/disk"
	"github.com/mcpguard/mcpguard/internal/sys/limits"
	"github.com/mcpguard/mcpguard/internal/sys/textutil"
)

// Entry is one server in an editor's file.
type Entry struct {
	Name   string
	Folder string // its project, from a project file or Claude Code's projects
	Line   int

	Command       Value
	Args          []Value
	Env           map[string]Value
	Unset         []string // what a null in VS Code's env takes away
	PassVariables []string // Codex's env_vars: what it hands on from its own environment
	Cwd           Value
	EnvFile       string // resolved; empty also if only the editor can tell where it is
	URL           Value
	Headers       map[string]Value
	Transport     string // "http" or "sse", if the editor would try no other
	Client        Client
	ExpandsTilde  bool // at the start of an argument; only Launched sets it

	Disabled bool
	OAuth    bool   // it has OAuth settings of its own
	Caution  string // why to leave it unless it is named; only Find knows the reasons that lie in other files
	Unfit    string // why it cannot be wrapped

	path    []string
	editor  *editor
	windows bool
}

// shape is where an entry keeps its launch.
type shape struct {
	under, command, env string // under is the key of a nested table, if there is one
}

func (ed *editor) shapeOf(entry table) shape {
	_, nestedCommand := entry["command"].(table)
	_, nestedTransport := entry["transport"].(table)
	switch {
	case ed == zed && nestedCommand:
		return shape{"command", "path", "env"}
	case ed == cline && nestedTransport:
		return shape{"transport", "command", "env"}
	case ed == opencode:
		return shape{"", "command", "environment"}
	}
	return shape{"", "command", "env"}
}

func (s shape) launch(entry table) table {
	if nested, ok := entry[s.under].(table); ok && s.under != "" {
		return nested
	}
	return entry
}

// reader fills an entry, and notes the first thing that makes it unfit.
type reader struct {
	*Entry
	file *File
}

func (f *File) readEntry(doc document, folder string, path []string) *Entry {
	r := reader{&Entry{Name: path[len(path)-1], Folder: folder, Line: doc.line(path...), path: path}, f}
	r.editor, r.windows = f.editor, f.place.GOOS == "windows"
	content, err := doc.value(path...)
	if err != nil {
		r.unfit(err.Error())
	}
	entry, _ := content.(table)
	shape := f.editor.shapeOf(entry)
	launch := shape.launch(entry)
	r.readLocal(launch, shape)
	r.readRemote(launch)
	r.Disabled = entry["disabled"] == true || entry["enabled"] == false
	if entry["sandboxEnabled"] == true || isSet(entry["sandbox"]) && entry["sandboxEnabled"] != false {
		r.Caution = "wrapping takes it out of " + f.Editor + "'s own sandbox"
	}
	r.checkFit(entry, launch)
	if toml, ok := doc.(*tomlDocument); ok && toml.apart(path, codex.remoteKeys) {
		r.unfit("other tables stand between its own; move them together")
	}
	return r.Entry
}

func (r reader) readLocal(launch table, s shape) {
	if r.file.editor != opencode {
		r.Command, r.Args = r.text(launch, s.command), r.list(launch, "args")
	} else if words := r.list(launch, s.command); len(words) > 0 {
		r.Command, r.Args = words[0], words[1:]
	}
	if env, ok := launch[s.env].(table); ok && r.editor == vsCode {
		launch, env = maps.Clone(launch), maps.Clone(env)
		for _, name := range slices.Sorted(maps.Keys(env)) {
			if env[name] == nil {
				r.Unset = append(r.Unset, name)
				delete(env, name)
			}
		}
		launch[s.env] = env
	}
	r.Env, r.Cwd = r.texts(launch, s.env), r.text(launch, "cwd")
	if r.editor == vsCode && r.Cwd.InHome() {
		r.Cwd = slices.Concat(Value{{Text: "~", Placeholder: true, Resolved: r.file.place.Home, Known: true}},
			plain(r.Cwd[0].Text[1:]), r.Cwd[1:])
	}
	if passed, _ := launch["env_vars"].([]any); r.editor == codex {
		for _, name := range passed {
			if described, ok := name.(table); ok {
				name = described["name"]
			}
			r.PassVariables = append(r.PassVariables, r.scalar(name, "env_vars").Raw())
		}
	}
	if path, known := r.text(launch, "envFile").Resolved(); known && path != "" {
		if rest, ok := strings.CutPrefix(path, "~/"); ok {
			path = filepath.Join(r.file.place.Home, rest)
		}
		r.EnvFile = absolute(cmp.Or(r.Folder, filepath.Dir(r.file.Path)), path)
	}
}

func (r reader) readRemote(launch table) {
	for _, key := range []string{"httpUrl", "serverUrl", "url"} {
		if r.URL == nil && (key == "url" || slices.Contains(r.file.editor.remoteKeys, key)) {
			r.URL = r.text(launch, key)
		}
	}
	if r.URL != nil {
		r.Transport = r.forcedTransport(launch)
		r.readClient(launch)
	}
	if r.file.editor != codex {
		r.Headers = r.texts(launch, "headers")
		return
	}
	r.Headers = r.texts(launch, "http_headers")
	for header, name := range r.texts(launch, "env_http_headers") {
		variable := r.file.place.variable(name.Raw())
		r.Headers[header] = (Value{variable})
		if !variable.Known {
			r.Caution = "a variable in its env_http_headers is not set here: Codex then leaves the header out, but " +
				"mcpguard would not connect"
		}
	}
	if token := r.text(launch, "bearer_token"); token != nil {
		r.Headers["Authorization"] = plain("Bearer " + token.Raw())
	}
	if name := r.text(launch, "bearer_token_env_var"); name != nil {
		r.Headers["Authorization"] = append(plain("Bearer "), r.file.place.variable(name.Raw()))
	}
}

var transports = []string{
	"", "stdio", "local", "remote", "http", "sse", "streamablehttp", "streamable-http", "streamable_http",
}

func (r reader) checkFit(entry, launch table) {
	for _, key := range []string{"headersHelper", "http_headers_helper", "authProviderType", "targetServiceAccount",
		"tcp", "experimental_environment", "remote"} {
		if isSet(launch[key]) && launch[key] != "dynamic_discovery" && launch[key] != "local" {
			r.unfit("it uses " + key + ", which only " + r.file.Editor + " can act on")
		}
	}
	switch {
	case r.file.editor == zed && (entry["source"] == "extension" || r.Command == nil && r.URL == nil):
		r.unfit("an extension provides it")
	case !slices.Contains(transports, strings.ToLower(r.text(launch, "type").Raw())):
		r.unfit("its type is neither stdio nor HTTP")
	case r.Command == nil && r.URL == nil:
		r.unfit("it has neither a command nor a URL")
	case r.Command != nil && r.URL != nil:
		r.unfit("it has both a command and a URL; keep one")
	}
}

// isSet reports whether a setting is there, and not switched off.
func isSet(value any) bool {
	settings, _ := value.(table)
	return value != nil && value != false && settings["enabled"] != false
}

func (r reader) unfit(reason string) { r.Unfit = cmp.Or(r.Unfit, reason) }

func (r reader) text(from table, key string) Value {
	if from[key] == nil {
		return nil
	}
	return r.scalar(from[key], key)
}

func (r reader) scalar(value any, key string) Value {
	switch value := value.(type) {
	case string:
		if strings.Contains(value, "\x00") {
			r.unfit(key + " holds a NUL character")
		}
		return r.file.split(value)
	case json.Number, bool:
		return plain(fmt.Sprint(value))
	}
	r.unfit(key + " holds something that is not text")
	return nil
}

func (r reader) list(from table, key string) []Value {
	items, ok := from[key].([]any)
	if !ok && from[key] != nil {
		r.unfit(key + " is not a list")
	}
	var values []Value
	for _, item := range items {
		values = append(values, r.scalar(item, key))
	}
	return values
}

func (r reader) texts(from table, key string) map[string]Value {
	members, ok := from[key].(table)
	if !ok && from[key] != nil {
		r.unfit(key + " is not a table of names and values")
	}
	values := map[string]Value{}
	for name, member := range members {
		values[name] = r.scalar(member, key)
	}
	return values
}

// Connects reports whether the entry runs mcpguard connect, and for which server. That is empty for --all.
func (e *Entry) Connects() (server string, ok bool) {
	server, ok = e.connects()
	if ok {
		return server, ok
	}
	return e.Launched().connects()
}

func (e *Entry) connects() (server string, ok bool) {
	command := strings.ToLower(e.Command.Raw())
	if program := command[strings.LastIndexAny(command, `/\}`)+1:]; !strings.HasPrefix(program, "mcpguard") {
		return "", false
	}
	var words []string
	hub := false
	for i := 0; i < len(e.Args) && e.Args[i].Raw() != "--"; i++ {
		switch arg := e.Args[i].Raw(); {
		case arg == "--home" || arg == "--agent":
			i++
		case arg == "--all":
			hub = true
		case !strings.HasPrefix(arg, "-"):
			words = append(words, arg)
		}
	}
	if len(words) == 2 && words[0] == "connect" {
		return words[1], true
	}
	return "", hub && slices.Equal(words, []string{"connect"})
}

// envLine is NAME=value, where quotes may span lines.
var envLine = textutil.LazyRegexp(`(?m)^([ \t#]*)(?:export[ \t]+)?([A-Za-z_][\w.-]*)[ \t]*=[ \t]*` +
	`("(?:[^"\\]|\\.)*"|'[^']*'|[^\s#]\S*(?:[ \t]+[^\s#]\S*)*|)`)

// EnvSetting is one variable of an envFile.
type EnvSetting struct {
	Name, Value string // the value as it is written
	Line        int
	Commented   bool
}

// ParseEnv reads the text of an envFile, with any line endings.
func ParseEnv(text string) (settings []EnvSetting) {
	text = strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text)
	line, counted := 1, 0
	for _, m := range envLine().FindAllStringSubmatchIndex(text, -1) {
		line, counted = line+strings.Count(text[counted:m[0]], "\n"), m[0]
		commented := strings.Contains(text[m[2]:m[3]], "#")
		settings = append(settings, EnvSetting{text[m[4]:m[5]], text[m[6]:m[7]], line, commented})
	}
	return settings
}

// EnvFileNames lists the variables that the entry's envFile sets.
func (e *Entry) EnvFileNames() (names []string) {
	text, _ := disk.Head(e.EnvFile, limits.ConfigBytes) // then its editor gets none from it either
	for _, setting := range ParseEnv(string(disk.Text(text))) {
		if !setting.Commented {
			names = append(names, setting.Name)
		}
	}
	return names
}

// Same reports whether two entries launch the same thing, as written.
func (e *Entry) Same(other *Entry) bool {
	return other != nil && e.Command.same(other.Command) && e.Cwd.same(other.Cwd) && e.URL.same(other.URL) &&
		slices.EqualFunc(e.Args, other.Args, Value.same) && maps.EqualFunc(e.Env, other.Env, Value.same) &&
		maps.EqualFunc(e.Headers, other.Headers, Value.same) && e.EnvFile == other.EnvFile &&
		slices.Equal(e.PassVariables, other.PassVariables) &&
		e.Transport == other.Transport && e.Client.same(other.Client)
}

func (v Value) same(other Value) bool {
	return slices.EqualFunc(v, other, func(a, b Piece) bool {
		return a.Text == b.Text && a.Placeholder == b.Placeholder && a.Variable == b.Variable
	})
}

// cautionMerged marks entries that the editor would combine with one of the same name in another file.
func cautionMerged(files []*File) {
	named := map[[2]string][]*File{}
	for _, f := range files {
		for _, e := range f.Entries {
			if id := [2]string{f.Editor, e.Name}; f.editor.merges {
				named[id] = append(named[id], f)
			}
		}
	}
	for _, f := range files {
		for _, e := range f.Entries {
			for _, other := range named[[2]string{f.Editor, e.Name}] {
				if other != f && (covers(f.Project, other.Project) || covers(other.Project, f.Project)) {
					e.Caution = cmp.Or(e.Caution, f.Editor+" merges it with the entry of the same name in "+other.Path)
				}
			}
		}
	}
}

// covers reports whether the settings of one project, or the user's, hold in another.
func covers(outer, inner string) bool {
	return outer == "" || outer == inner || strings.HasPrefix(inner, outer+string(filepath.Separator))
}

// cautionAllowLists marks the entries of editors whose administrator picks servers by command or URL.
func cautionAllowLists(p Place, files []*File) {
	if p.System == "" {
		return
	}
	claudeDir, codexDir := "etc/claude-code", "etc/codex"
	switch p.GOOS {
	case "darwin":
		claudeDir = "Library/Application Support/ClaudeCode"
	case "windows":
		claudeDir, codexDir = "Program Files/ClaudeCode", "ProgramData/OpenAI/Codex"
	}
	type policy struct {
		editor *editor
		path   string
		marks  []string
	}
	policies := []policy{{codex, filepath.Join(p.System, codexDir, "requirements.toml"), []string{"mcp_servers"}}}
	managed := filepath.Join(p.System, claudeDir, "managed-settings")
	for _, path := range append([]string{managed + ".json"}, inEach(managed+".d", "", "")...) {
		if filepath.Ext(path) == ".json" && filepath.Base(path)[0] != '.' {
			policies = append(policies, policy{claudeCode, path, []string{`"serverCommand"`, `"serverUrl"`}})
		}
	}
	for _, policy := range policies {
		// The editor runs as this user, and obeys only what it can read.
		content, _ := policy.editor.readFile(policy.path)
		if !slices.ContainsFunc(policy.marks, func(mark string) bool {
			return bytes.Contains(disk.Text(content), []byte(mark))
		}) {
			continue
		}
		for _, f := range files {
			for _, e := range f.Entries {
				if f.editor == policy.editor {
					e.Caution = cmp.Or(e.Caution,
						policy.path+" allows or bars servers by command or URL, which wrapping changes")
				}
			}
		}
	}
}
