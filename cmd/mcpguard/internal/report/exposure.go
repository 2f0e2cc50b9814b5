package report

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/mcpguard/mcpguard/cmd/mcpguard/internal/editors"
	"github.com/mcpguard/mcpguard/cmd/mcpguard/internal/hook"
	"github.com/mcpguard/mcpguard/cmd/mcpguard/internal/scan"
	"github.com/mcpguard/mcpguard/cmd/mcpguard/internal/setup"
	"github.com/mcpguard/mcpguard/internal/confine/suggest"
	"github.com/mcpguard/mcpguard/internal/home"
	"github.com/mcpguard/mcpguard/internal/home/config"
	"github.com/mcpguard/mcpguard/internal/sys/limits"
	"github.com/mcpguard/mcpguard/internal/sys/textutil"
)

// addProtection claims only what holds on this machine, and asks about a server that has less than it could.
func (r *Status) addProtection(s *Server, server *config.Server, last setup.Outcome) {
	s.Protection, s.Brokered = "none", []string{}
	if s.Sandbox != nil {
		s.Protection, s.Brokered = cmp.Or(s.Sandbox.Level, "none"), append(s.Brokered, s.Sandbox.Brokered...)
	}
	keep := "; to keep it so, run `mcpguard harden --undo " + s.Name + "`"
	switch {
	case server.Remote():
		s.Protection = "remote"
	case s.Protection != "none" || !server.Harden || last.Undone:
	case server.Sandbox.Hardened() && s.Sandbox != nil:
		r.Needs = append(r.Needs, Need{Server: s.Name, Text: "is only partly fenced. This machine lacks " +
			strings.Join(s.Sandbox.Missing, "; ") + ". To keep it so, give it harden = false"})
	case server.Sandbox != nil: // the user's own partial = true
	case suggest.InContainer(server):
		r.Needs = append(r.Needs, Need{Server: s.Name, Text: "has only its container's protection" + keep})
	case last.Why != "":
		r.Needs = append(r.Needs, Need{Server: s.Name, Text: "is not protected. " + last.Why + keep})
	default:
		r.bare = append(r.bare, s.Name)
	}
	s.Raise = s.nextStep(server)
}

// Step is what would raise a level of protection.
type Step struct {
	Text    string `json:"text"`
	Command string `json:"command,omitempty"`
}

func (s *Server) nextStep(server *config.Server) *Step {
	harden := "mcpguard harden " + s.Name
	switch {
	case server.Remote():
		return nil
	case s.Sandbox != nil && len(s.Sandbox.Missing) > 0:
		return &Step{Text: "This machine lacks " + strings.Join(s.Sandbox.Missing, "; ")}
	case s.Protection == "none" && suggest.InContainer(server):
		return &Step{Text: "Start its package or binary directly, and harden it"}
	case s.Protection == "none":
		return &Step{"Put walls around it", harden}
	case s.Package != nil && !s.Package.Locked:
		return &Step{"Lock its package", harden}
	case s.Protection == "fenced":
		return &Step{"Draft a sandbox that grants only what it needs", "mcpguard sandbox suggest " + s.Name}
	}
	return nil
}

func (r *Status) addBareNeed() {
	if len(r.bare) > 0 {
		r.Needs = append(r.Needs, Need{
			Text: textutil.Count(len(r.bare), "server") + " can do all that you can: " + strings.Join(r.bare, ", "),
			Fix:  "mcpguard harden",
		})
	}
}

// addExposures notes what goes around mcpguard.
func (r *Status) addExposures(h home.Dir) {
	read := make(chan *Status, 1)
	go func() { read <- exposures(h) }() // a project may be on a mount that hangs
	select {
	case found := <-read:
		r.Needs, r.Unreadable = append(r.Needs, found.Needs...), r.Unreadable || found.Unreadable
		r.Hooks = append(r.Hooks, found.Hooks...)
	case <-time.After(limits.DiskWait):
		r.Needs = append(r.Needs,
			Need{Text: "the editors' files cannot be read in time; check the disks that your projects are on"})
	}
}

func exposures(h home.Dir) *Status {
	r := new(Status)
	place, err := editors.Here()
	if err != nil { // with no home folder there is no editor's file
		return r
	}
	r.Hooks = hook.Sites(place)
	bypasses, ever, err := setup.Bypasses(h, place)
	r.unreadable(err)
	if ever {
		for _, b := range bypasses {
			r.Needs = append(r.Needs, drifted(b))
		}
	} else if len(bypasses) > 0 {
		r.Needs = append(r.Needs, Need{
			Text: "your editors run " + textutil.Count(len(bypasses), "server") + " with no guard",
			Fix:  "mcpguard setup",
		})
	}
	if plain := scan.Plaintext(place, h.Config()); len(plain) > 0 {
		r.Needs = append(r.Needs, Need{
			Text: textutil.Count(len(plain), "secret") + " in plain text, as in " + plain[0].Place,
			Fix:  "mcpguard scan",
		})
	}
	return r
}

func drifted(b setup.Bypass) Need {
	need := Need{
		Text: fmt.Sprintf("%q was added to %s since setup, and bypasses mcpguard", b.Name, b.Editor),
		Fix:  "mcpguard setup",
	}
	if b.Unwrapped {
		need.Text = fmt.Sprintf("%q in %s no longer goes through mcpguard", b.Name, b.Editor)
	}
	if b.Project {
		need.Fix += " --project"
	}
	return need
}

func (r *Status) printHooks(s screen) {
	label, bare := "Hooks", []string{}
	for _, site := range r.Hooks {
		if site.On {
			s.field(label, site.Editor+": "+site.Enforces)
			label = ""
		} else {
			bare = append(bare, site.Editor)
		}
	}
	if len(bare) > 0 {
		s.field(label, "`mcpguard setup` adds them to "+strings.Join(bare, ", "))
	}
}
