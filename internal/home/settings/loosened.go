package settings

import (
	"reflect"
	"slices"
)

// Loosened names the keys by which g lets through something that was did not. Globs and rules count by their
// text, so one that is reworded is named too.
func (g Guards) Loosened(was Guards) (keys []string) {
	lower := func(now, before string, order ...string) bool {
		return slices.Index(order, now) < slices.Index(order, before)
	}
	for key, looser := range map[string]bool{
		"list":          lower(g.List, was.List, "auto", "strict"),
		"folders":       len(was.Folders) > 0 && (len(g.Folders) == 0 || Adds(g.Folders, was.Folders)),
		"by_name":       was.ByName && !g.ByName,
		"harden":        was.Harden && !g.Harden,
		"allow":         was.Allow != nil && (g.Allow == nil || Adds(g.Allow, was.Allow)),
		"hide":          Adds(was.Hide, g.Hide),
		"ask":           Adds(was.Ask, g.Ask),
		"rules":         Adds(was.Rules, g.Rules),
		"pin":           lower(g.Pin, was.Pin, "off", "keep", "hold"),
		"new_tools":     lower(g.NewTools, was.NewTools, "allow", "hold"),
		"stage":         was.Stage != "" && g.Stage != was.Stage,
		"redact":        Adds(was.Redact, g.Redact),
		"redact_except": Adds(g.RedactExcept, was.RedactExcept),
		"unmask":        g.Unmask && !was.Unmask,
		"sampling":      lower(g.Sampling, was.Sampling, "allow", "deny"),
		"max_result":    raised(g.MaxResult, was.MaxResult),
		"drop_fields":   Adds(was.DropFields, g.DropFields),
		"private":       unlabels(g.Private, was.Private),
		"untrusted":     unlabels(g.Untrusted, was.Untrusted),
		"outbound":      unlabels(g.Outbound, was.Outbound),
		"flow":          lower(g.Flow, was.Flow, "log", "ask", "deny"),
		"timeout":       raised(g.Timeout, was.Timeout),
		"rate":          raised(g.Rate.Calls, was.Rate.Calls) || g.Rate.Per < was.Rate.Per,
		"serial":        Adds(was.Serial, g.Serial),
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

// Adds reports whether a list has an item that another lacks.
func Adds[T any](list, other []T) bool {
	return slices.ContainsFunc(list, func(item T) bool {
		return !slices.ContainsFunc(other, func(known T) bool { return reflect.DeepEqual(item, known) })
	})
}

// raised is for a limit, of which zero is none.
func raised[T ~int | ~int64](now, was T) bool { return was > 0 && (now == 0 || now > was) }

// unlabels counts a change to or from the built-in labels, which nil stands for.
func unlabels(now, was []string) bool {
	return !slices.Contains(now, "*") && (Adds(was, now) || was == nil && now != nil)
}
