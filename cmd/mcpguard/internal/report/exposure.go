package report

import (
	"fmt"
	"time"

	"github.com/mcpguard/mcpguard/cmd/mcpguard/internal/editors"
	"github.com/mcpguard/mcpguard/cmd/mcpguard/internal/scan"
	"github.com/mcpguard/mcpguard/cmd/mcpguard/internal/setup"
	"github.com/mcpguard/mcpguard/internal/home"
	"github.com/mcpguard/mcpguard/internal/sys/limits"
	"github.com/mcpguard/mcpguard/internal/sys/textutil"
)

// sumUpProtection claims only what holds: a sandbox with a part missing confines nothing for certain.
func (s *Server) sumUpProtection() {
	s.Protection, s.Brokered = "none", []string{}
	if s.Origin != "" {
		s.Protection = "remote"
	}
	if s.Sandbox != nil {
		s.Brokered = append(s.Brokered, s.Sandbox.Brokered...)
		if len(s.Sandbox.Missing) == 0 {
			s.Protection = "confined"
		}
	}
}

// addExposures notes what goes around mcpguard.
func (r *Status) addExposures(h home.Dir) {
	read := make(chan *Status, 1)
	go func() { read <- exposures(h) }() // a project may be on a mount that hangs
	select {
	case found := <-read:
		r.Needs, r.Unreadable = append(r.Needs, found.Needs...), r.Unreadable || found.Unreadable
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
