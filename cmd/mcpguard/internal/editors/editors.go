// Package editors finds, reads and edits the files in which editors list their MCP servers.
package editors

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"

	"github.com/mcpguard/mcpguard/internal/sys/proc"
	"github.com/mcpguard/mcpguard/internal/sys/textutil"
)

// editor is what differs from one editor to the next.
type editor struct {
	name         string
	userFiles    func(Place) []string
	projectFiles []string
	key          string                // of the table of servers
	placeholders func() *regexp.Regexp // nil if it has none
	stdioType    string                // what "type" says of a local server; empty if the key must go
	remoteKeys   []string              // beside commonRemoteKeys
	locks        bool                  // by making the folder FILE.lock
	merges       bool                  // entries of one name, across files
}

var (
	commonRemoteKeys = []string{"url", "headers", "oauth"}

	claudeCode = &editor{
		name: "Claude Code", key: "mcpServers", stdioType: "stdio", locks: true,
		// The second form is VS Code's, which reads .mcp.json too.
		placeholders: textutil.LazyRegexp(`\$\{(?:(?P<variable>[^}:]+)(?P<default>:-[^}]*)?|(?:env|input):[^}]+)\}`),
		projectFiles: []string{".mcp.json"},
		userFiles: func(p Place) []string {
			return []string{filepath.Join(p.folder("CLAUDE_CONFIG_DIR"), ".claude.json")}
		},
	}
	claudeDesktop = &editor{
		name: "Claude Desktop", key: "mcpServers", stdioType: "stdio",
		userFiles: func(p Place) []string {
			const file = "Claude/claude_desktop_config.json"
			files := []string{filepath.Join(p.applications(), file)}
			if p.GOOS == "windows" {
				packages := filepath.Join(p.folder("LOCALAPPDATA", "AppData", "Local"), "Packages")
				files = append(files, inEach(packages, "Claude_", "LocalCache/Roaming/"+file)...)
			}
			return files
		},
	}
	cursor = &editor{
		name: "Cursor", key: "mcpServers", stdioType: "stdio", remoteKeys: []string{"auth"},
		placeholders: workbenchPlaceholders,
		projectFiles: []string{".cursor/mcp.json"},
		userFiles:    func(p Place) []string { return []string{filepath.Join(p.Home, ".cursor/mcp.json")} },
	}
	vsCode = &editor{
		name: "VS Code", key: "servers", stdioType: "stdio",
		placeholders: workbenchPlaceholders,
		projectFiles: []string{".vscode/mcp.json"},
		userFiles: func(p Place) []string {
			var files []string
			for _, user := range p.workbenches() {
				files = append(files, inEach(filepath.Join(user, "profiles"), "", "mcp.json")...)
				files = append(files, filepath.Join(user, "mcp.json"))
			}
			return append(files, filepath.Join(p.folder("COPILOT_HOME", ".copilot"), copilotFile))
		},
	}
	windsurf = &editor{
		name: "Windsurf", key: "mcpServers",
		remoteKeys:   []string{"serverUrl", "transport", "oauthClientId", "oauthClientSecret", "oauthResource"},
		projectFiles: under(".devin", "mcp_config.json", "mcp_config.local.json", "config.json", "config.local.json"),
		placeholders: textutil.LazyRegexp(`\$\{(?:env:(?P<variable>[^}]+)|file:[^}]+)\}`),
		userFiles: func(p Place) []string {
			settings := p.xdg()
			if p.GOOS == "windows" {
				settings = p.applications()
			}
			return append(under(p.Home, ".codeium/windsurf/mcp_config.json"),
				under(settings, "devin/mcp_config.json", "devin/config.json")...)
		},
	}
	zed = &editor{
		name: "Zed", key: "context_servers",
		projectFiles: []string{".zed/settings.json"},
		userFiles: func(p Place) []string {
			switch p.GOOS {
			case "windows":
				return []string{filepath.Join(p.applications(), "Zed/settings.json")}
			case "darwin":
				return []string{filepath.Join(p.Home, ".config/zed/settings.json")}
			}
			return []string{filepath.Join(p.xdg(), "zed/settings.json")}
		},
	}
	codex = &editor{
		name: "Codex", key: "mcp_servers", merges: true,
		remoteKeys: []string{
			"http_headers", "env_http_headers", "bearer_token", "bearer_token_env_var", "oauth_resource",
			"scopes", "auth",
		},
		projectFiles: []string{".codex/config.toml"},
		userFiles: func(p Place) []string {
			return []string{filepath.Join(p.folder("CODEX_HOME", ".codex"), "config.toml")}
		},
	}
	gemini = &editor{
		name: "Gemini CLI", key: "mcpServers", remoteKeys: []string{"httpUrl"},
		placeholders: textutil.LazyRegexp(`\$(?:(?P<variable>\w+)|\{(?P<variable>[^}:]+)(?P<default>:-[^}]*)?\})`),
		projectFiles: []string{".gemini/settings.json"},
		userFiles: func(p Place) []string {
			return []string{filepath.Join(p.folder("GEMINI_CLI_HOME"), ".gemini/settings.json")}
		},
	}
	opencode = &editor{
		name: "opencode", key: "mcp", stdioType: "local", merges: true,
		placeholders: textutil.LazyRegexp(`\{(?:env:(?P<variable>[^}]+)|file:[^}]+)\}`),
		projectFiles: slices.Concat(opencodeFiles, under(".opencode", opencodeFiles...)),
		userFiles: func(p Place) []string {
			own := filepath.Join(p.xdg(), "opencode")
			files := append(p.named("OPENCODE_CONFIG"), filepath.Join(own, "config.json"))
			for _, dir := range append(p.named("OPENCODE_CONFIG_DIR"), own, filepath.Join(p.Home, ".opencode")) {
				files = append(files, under(dir, opencodeFiles...)...)
			}
			return files
		},
	}
	cline = &editor{
		name: "Cline", key: "mcpServers", stdioType: "stdio", locks: true,
		placeholders: textutil.LazyRegexp(`\$\{env:(?P<variable>[^}]+)\}`),
		userFiles: func(p Place) []string {
			const file = "settings/cline_mcp_settings.json"
			folders := append(p.named("CLINE_DATA_DIR"), filepath.Join(p.folder("CLINE_DIR", ".cline"), "data"))
			for _, user := range p.workbenches() {
				folders = append(folders, filepath.Join(user, "globalStorage/saoudrizwan.claude-dev"))
			}
			files := p.named("CLINE_MCP_SETTINGS_PATH")
			for _, dir := range folders {
				files = append(files, filepath.Join(dir, file))
			}
			return files
		},
	}

	opencodeFiles = []string{"opencode.json", "opencode.jsonc"}

	all = []*editor{claudeCode, claudeDesktop, cursor, vsCode, windsurf, zed, codex, gemini, opencode, cline}

	workbenchPlaceholders = textutil.LazyRegexp(`\$\{(?:env:(?P<variable>[^}]+)|(?P<builtin>[^}]+))\}`)
)

// copilotFile is the one file of VS Code's that keeps its servers under mcpServers.
const copilotFile = "mcp-config.json"

func (f *File) serversKey() string {
	if f.editor == vsCode && strings.HasPrefix(filepath.Base(f.Path), copilotFile) {
		return "mcpServers"
	}
	return f.editor.key
}

// Place is where to look. Nothing else is taken from the process.
type Place struct {
	Home, Cwd, GOOS string
	Env             []string
	// System is the root under which administrators' policies lie. If it is empty, none is read.
	System string
}

// Here is the place of this process.
func Here() (Place, error) {
	home, err := os.UserHomeDir()
	if err != nil {
		return Place{}, fmt.Errorf("cannot find the editors' files: %w", err)
	}
	cwd, err := os.Getwd()
	if err != nil {
		return Place{}, fmt.Errorf("cannot tell the current folder: %w", err)
	}
	system := os.Getenv("SystemDrive") + string(filepath.Separator)
	return Place{Home: home, Cwd: cwd, GOOS: runtime.GOOS, Env: os.Environ(), System: system}, nil
}

func (p Place) lookup(variable string) (string, bool) { return proc.LookupEnv(p.GOOS, p.Env, variable) }

// folder is what the variable names or, without it, a folder under the home.
func (p Place) folder(variable string, underHome ...string) string {
	if dir, _ := p.lookup(variable); dir != "" {
		return absolute(p.Cwd, dir)
	}
	return filepath.Join(p.Home, filepath.Join(underHome...))
}

// named is the path that the variable names, if it is set.
func (p Place) named(variable string) []string {
	if path, _ := p.lookup(variable); path != "" {
		return []string{absolute(p.Cwd, path)}
	}
	return nil
}

func under(dir string, names ...string) (paths []string) {
	for _, name := range names {
		paths = append(paths, filepath.Join(dir, name))
	}
	return paths
}

// workbenches are the user folders of VS Code's builds.
func (p Place) workbenches() []string {
	return under(p.applications(), "Code/User", "Code - Insiders/User", "Code - OSS/User", "VSCodium/User")
}

func (p Place) xdg() string { return p.folder("XDG_CONFIG_HOME", ".config") }

func (p Place) applications() string {
	switch p.GOOS {
	case "darwin":
		return filepath.Join(p.Home, "Library/Application Support")
	case "windows":
		return p.folder("APPDATA", "AppData", "Roaming")
	}
	return p.xdg()
}

func absolute(base, path string) string {
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(base, path)
}

// inEach joins rest to each name in dir that has the prefix. Unlike a glob, it takes dir literally.
func inEach(dir, prefix, rest string) []string {
	var paths []string
	children, _ := os.ReadDir(dir) // most of these folders do not exist
	for _, child := range children {
		if strings.HasPrefix(child.Name(), prefix) {
			paths = append(paths, filepath.Join(dir, child.Name(), rest))
		}
	}
	return paths
}
