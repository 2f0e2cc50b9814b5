package review

import (
	"bytes"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/mcpguard/mcpguard/cmd/mcpguard/internal/connect"
	"github.com/mcpguard/mcpguard/internal/policy/pins"
	"github.com/mcpguard/mcpguard/internal/sys/desktop"
	"github.com/mcpguard/mcpguard/internal/sys/textutil"
	"github.com/mcpguard/mcpguard/mcp"
)

// summary counts a server's changes in one line.
func (s Server) summary(removed int) string {
	var parts []string
	count := func(n int, noun, words string) {
		if n > 0 {
			parts = append(parts, textutil.Count(n, noun)+" "+words)
		}
	}
	changed, added, breaking, hinted := map[pins.Kind]int{}, map[pins.Kind]int{}, 0, 0
	for _, c := range s.Changes {
		if c.New {
			added[c.Kind]++
		} else {
			changed[c.Kind]++
		}
		breaking, hinted = breaking+min(1, len(c.Breaking)), hinted+min(1, len(c.Hints))
	}
	for _, kind := range []pins.Kind{pins.Tool, pins.Prompt} {
		count(changed[kind], string(kind), "changed")
		count(added[kind], string(kind), "added")
	}
	count(removed, "tool", "removed")
	if changed[pins.Instructions]+added[pins.Instructions] > 0 {
		parts = append(parts, "instructions changed")
	}
	count(breaking, "change", "breaking")
	count(hinted, "change", "worth a close look")
	count(len(s.Arrivals), "definition", "already in use")
	count(len(s.Drift), "change", "in results")
	return strings.Join(parts, ", ")
}

// heading is a server's name with its package and summary.
func (s Server) heading(style desktop.Style) string {
	name := style.Bold(s.Name)
	if p := s.Package; p != nil {
		name += " (" + textutil.Escape(strings.TrimSpace(p.Name+" "+p.Version))
		if !p.Locked {
			name += ", not locked"
		}
		name += ")"
	}
	return name + ": " + s.summary(0)
}

// Proposal is how a server's definitions would change with another version of it.
type Proposal struct {
	Pins []pins.Pin // what accepting it approves

	server  Server
	removed []string
}

// Propose sets what one version offers against another's. A definition that differs is shown against its pin,
// since accepting it replaces that.
func Propose(book *pins.Book, was, now connect.Offer) (p Proposal) {
	type key struct {
		kind pins.Kind
		name string
	}
	old, pinned := map[key][]byte{}, map[key][]byte{}
	for _, pin := range pinsOf(was) {
		old[key{pin.Kind, pin.Name}] = pins.Canonical(pin.Definition)
	}
	for _, pin := range book.Pinned {
		pinned[key{pin.Kind, pin.Name}] = pins.Canonical(pin.Definition)
	}
	if len(pinned) == 0 {
		pinned = old
	}
	listed := map[key]bool{}
	for _, pin := range pinsOf(now) {
		k, after := key{pin.Kind, pin.Name}, pins.Canonical(pin.Definition)
		repeated, before := listed[k], pinned[k]
		listed[k] = true
		if repeated || bytes.Equal(after, old[k]) || bytes.Equal(after, before) {
			continue
		}
		item := Item{Kind: pin.Kind, Name: pin.Name, Diff: Diff(before, after), Hints: Hints(before, after, nil)}
		change := Change{Item: item, New: before == nil, Breaking: pins.Breaking(pin.Kind, before, after)}
		p.Pins, p.server.Changes = append(p.Pins, pin), append(p.server.Changes, change)
	}
	for k := range old {
		if k.kind == pins.Tool && !listed[k] {
			p.removed = append(p.removed, k.name)
		}
	}
	slices.Sort(p.removed)
	return p
}

func pinsOf(offer connect.Offer) (list []pins.Pin) {
	add := func(kind pins.Kind, items ...mcp.Value) {
		for _, item := range items {
			if name, named := item.Object().Get("name").Text(); named || kind == pins.Instructions && item.Present() {
				list = append(list, pins.Pin{
					Kind: kind, Name: name, Definition: item.Raw, Via: pins.ViaApproved, Revision: offer.Revision,
				})
			}
		}
	}
	add(pins.Instructions, offer.Instructions)
	add(pins.Tool, offer.Tools...)
	add(pins.Prompt, offer.Prompts...)
	return list
}

// Print names each change, with what in it breaks calls or earns a hint. With whole it adds the text.
func (p Proposal) Print(w io.Writer, style desktop.Style, whole bool) {
	if len(p.Pins)+len(p.removed) == 0 {
		fmt.Fprintln(w, "  Its tools are the same.")
		return
	}
	fmt.Fprintf(w, "  %s:\n", p.server.summary(len(p.removed)))
	for _, c := range p.server.Changes {
		what := "changed"
		if c.New {
			what = "new"
		} else if !slices.ContainsFunc(c.Diff, beyondWording) {
			what = "reworded"
		}
		if !whole {
			c.Diff = nil
		}
		fmt.Fprintf(w, "  %s: %s\n", style.Bold(Title(c.Kind, c.Name)), what)
		PrintDetail(w, style, c.Breaking, c.Diff, c.Hints)
	}
	for _, name := range p.removed {
		fmt.Fprintf(w, "  %s: removed\n", style.Bold(Title(pins.Tool, name)))
	}
	if !whole && len(p.Pins) > 0 {
		fmt.Fprintln(w, "  Add --diff to read the text of these changes.")
	}
}
