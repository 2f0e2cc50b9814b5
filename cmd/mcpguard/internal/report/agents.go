package report

import (
	"slices"
	"strings"
	"time"

	"github.com/mcpguard/mcpguard/cmd/mcpguard/internal/hook"
	"github.com/mcpguard/mcpguard/internal/home/control"
)

// Agent is one that is at work, or an editor that is installed.
type Agent struct {
	Name       string `json:"agent,omitempty"` // empty if it is not at work
	Editor     string `json:"editor,omitempty"`
	Client     string `json:"client,omitempty"`
	Folder     string `json:"folder,omitempty"`
	Protection string `json:"protection"` // servers, hooked or walled
	Raise      *Step  `json:"raise,omitempty"`
}

// hookedFor is how long an agent with no session counts as at work after its hook's last call.
const hookedFor = time.Hour

// agentKinds has how each editor that has hooks begins its name as a client, and the program that `run` can start.
var agentKinds = []struct{ editor, clients, program string }{
	{"Claude Code", "claude-code", "claude"}, {"Codex", "codex", "codex"}, {"Gemini CLI", "gemini", "gemini"},
	{"opencode", "opencode", "opencode"}, {"Copilot CLI", "copilot-cli,github-copilot", "copilot"},
	{"Cursor", "cursor", ""}, {"VS Code", "vscode,visual studio code", ""},
}

func (r *Status) addAgents(daemon *control.Live) {
	for _, live := range daemon.Agents {
		connected := slices.ContainsFunc(r.Sessions, func(s control.Session) bool { return s.Agent == live.Name })
		if !connected && time.Since(live.Hooked) > hookedFor {
			continue
		}
		a := Agent{Name: live.Name, Client: live.Client, Folder: live.Folder, Protection: "servers"}
		if live.Walled {
			a.Protection = "walled"
		} else if !live.Hooked.IsZero() {
			a.Protection = "hooked"
		}
		for _, kind := range agentKinds {
			for client := range strings.SplitSeq(kind.clients, ",") {
				if strings.HasPrefix(strings.ToLower(a.Client), client) {
					a.Editor = kind.editor
				}
			}
		}
		r.Agents = append(r.Agents, a)
	}
}

// levelAgents adds what the editors' files say: an editor with its hooks in place counts as hooked.
func (r *Status) levelAgents() {
	for _, site := range r.Hooks {
		if !slices.ContainsFunc(r.Agents, func(a Agent) bool { return a.Editor == site.Editor }) {
			r.Agents = append(r.Agents, Agent{Editor: site.Editor, Protection: "servers"})
		}
	}
	for i := range r.Agents {
		a, site, program := &r.Agents[i], hook.Site{}, ""
		if at := slices.IndexFunc(r.Hooks, func(s hook.Site) bool { return s.Editor == a.Editor }); at >= 0 {
			site = r.Hooks[at]
		}
		for _, kind := range agentKinds {
			if kind.editor == a.Editor {
				program = kind.program
			}
		}
		switchedOff := strings.HasPrefix(site.Enforces, "nothing")
		if a.Protection == "servers" && site.On && !switchedOff {
			a.Protection = "hooked"
		}
		switch {
		case a.Protection == "servers" && switchedOff:
			a.Raise = &Step{Text: "Switch hooks on in " + site.Path}
		case a.Protection == "servers" && site.Editor != "":
			a.Raise = &Step{"Guard its own tools too", "mcpguard setup"}
		case a.Protection != "walled" && program != "":
			a.Raise = &Step{"Start it behind a wall", "mcpguard run -- " + program}
		}
	}
}
