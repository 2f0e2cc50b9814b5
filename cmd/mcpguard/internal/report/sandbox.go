package report

import (
	"fmt"
	"strings"

	"github.com/mcpguard/mcpguard/internal/home/config"
	"github.com/mcpguard/mcpguard/internal/sys/textutil"
)

func (r *Status) addSandboxNeeds(cfg *config.Config) {
	for _, s := range r.Servers {
		if s.Sandbox != nil && len(s.Sandbox.Missing) > 0 && !cfg.Servers[s.Name].Sandbox.Partial && s.Problem == "" {
			r.Needs = append(r.Needs, Need{Server: s.Name, Text: "will not start, since its sandbox cannot be enforced: " + strings.Join(s.Sandbox.Missing, "; ")})
		}
	}
	for _, d := range r.Blocked {
		text := fmt.Sprintf("was kept from %s (%s): %s", d.Host, textutil.Count(d.Count, "time"), d.Reason)
		if d.Allow != "" {
			text += fmt.Sprintf(". To allow it, set in [servers.%s.sandbox]: %s", d.Server, d.Allow)
		}
		r.Needs = append(r.Needs, Need{Server: d.Server, Text: text})
	}
}

// printSandboxes has a line for the servers that are confined alike, which is most often all.
func (r *Status) printSandboxes(s screen) {
	var kinds []string
	servers := map[string][]string{}
	for _, server := range r.Servers {
		if server.Sandbox == nil {
			continue
		}
		kind := "enforces " + strings.Join(server.Sandbox.Enforced, ", ")
		if len(server.Sandbox.Enforced) == 0 {
			kind = "enforces nothing"
		}
		for _, missing := range server.Sandbox.Missing {
			kind += "\nNOT enforced: " + missing
		}
		if servers[kind] == nil {
			kinds = append(kinds, kind)
		}
		name := server.Name
		if len(server.Sandbox.Brokered) > 0 {
			name += " (brokered)"
		}
		servers[kind] = append(servers[kind], name)
	}
	for _, kind := range kinds {
		s.field("Sandbox", strings.Join(servers[kind], ", "))
		for line := range strings.SplitSeq(kind, "\n") {
			s.field("", line)
		}
	}
}
