package settings

import (
	"slices"
	"strings"

	"github.com/mcpguard/mcpguard/internal/sys/textutil"
)

// Loosened names the keys by which g lets through something that was did not. A glob or a rule that is reworded
// is named too, unless it plainly covers the old one.
func (g Guards) Loosened(was Guards) (keys []string) {
	lower := func(now, before string, order []string) bool {
		return slices.Index(order, now) < slices.Index(order, before)
	}
	for key, looser := range map[string]bool{
		"list":          lower(g.List, was.List, lists),
		"folders":       len(was.Folders) > 0 && (len(g.Folders) == 0 || Adds(g.Folders, was.Folders)),
		"by_name":       was.ByName && !g.ByName,
		"harden":        was.Harden && !g.Harden,
		"allow":         was.Allow != nil && (g.Allow == nil || !covers(was.Allow, g.Allow)),
		"hide":          !covers(g.Hide, was.Hide),
		"ask":           !covers(g.Ask, was.Ask),
		"rules":         slices.ContainsFunc(was.Rules, g.lacks),
		"preset":        was.Preset != "none" && was.Preset != "" && lower(g.Preset, was.Preset, presets),
		"scope":         was.Scope != nil && (g.Scope == nil || !covers(was.Scope, g.Scope)),
		"pin":           lower(g.Pin, was.Pin, pinnings),
		"new_tools":     lower(g.NewTools, was.NewTools, newTools),
		"stage":         was.Stage != "" && g.Stage != was.Stage,
		"redact":        Adds(was.Redact, g.Redact),
		"redact_except": Adds(g.RedactExcept, was.RedactExcept),
		"unmask":        g.Unmask && !was.Unmask,
		"sampling":      lower(g.Sampling, was.Sampling, sampling),
		"max_result":    raised(g.MaxResult, was.MaxResult),
		"drop_fields":   Adds(was.DropFields, g.DropFields),
		"private":       unlabels(g.Private, was.Private),
		"untrusted":     unlabels(g.Untrusted, was.Untrusted),
		"outbound":      unlabels(g.Outbound, was.Outbound),
		"flow":          lower(g.Flow, was.Flow, flows),
		"timeout":       raised(g.Timeout, was.Timeout),
		"rate":          raised(g.Rate.Calls, was.Rate.Calls) || g.Rate.Per < was.Rate.Per,
		"serial":        !covers(g.Serial, was.Serial),
		"loop":          raised(g.Loop, was.Loop),
		"join":          was.Join && !g.Join,
	} {
		if looser {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	return keys
}

// covers reports whether globs match all that others do. One with a ? covers only itself.
func covers(globs, others []string) bool {
	return !slices.ContainsFunc(others, func(other string) bool {
		return !slices.ContainsFunc(globs, func(glob string) bool {
			return glob == other || !strings.Contains(glob, "?") && textutil.Glob(glob, other)
		})
	})
}

// lacks reports whether no rule of g is at least as strict as this one.
func (g Guards) lacks(was Rule) bool {
	return !slices.ContainsFunc(g.Rules, func(r Rule) bool {
		return r.Tool == was.Tool && r.Arg == was.Arg && r.SQL == was.SQL && (r.Else != "ask" || was.Else == "ask") &&
			(r.Only == nil) == (was.Only == nil) && (r.Under == nil) == (was.Under == nil) &&
			!Adds(r.Only, was.Only) && !Adds(r.Under, was.Under) && !Adds(was.Never, r.Never)
	})
}

// Adds reports whether a list has an item that another lacks.
func Adds(list, other []string) bool {
	return slices.ContainsFunc(list, func(item string) bool { return !slices.Contains(other, item) })
}

// raised is for a limit, of which zero is none.
func raised[T ~int | ~int64](now, was T) bool { return was > 0 && (now == 0 || now > was) }

// unlabels counts a change to or from the built-in labels, which nil stands for.
func unlabels(now, was []string) bool {
	return !slices.Contains(now, "*") && (Adds(was, now) || was == nil && now != nil)
}
