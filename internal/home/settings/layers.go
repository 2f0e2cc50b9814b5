package settings

import (
	"cmp"
	"fmt"
	"slices"
)

// Layer is one table of guard keys from an administrator's or a project's file. It can only tighten.
type Layer struct {
	File string
	Guards
}

// NotLayered are the guard keys that are the user's alone.
var NotLayered = []string{"folders", "by_name", "harden", "stage", "start", "idle"}

// Neutral is a layer's keys before its file sets any.
func Neutral() Guards {
	return Guards{
		List: "auto", Pin: "off", NewTools: "allow", Sampling: "allow", Flow: "log", Unmask: true,
		Private: []string{}, Untrusted: []string{}, Outbound: []string{},
	}
}

// The values of each key that has a few, from the loosest.
var (
	lists    = []string{"auto", "strict"}
	pinnings = []string{"off", "keep", "hold"}
	newTools = []string{"allow", "hold"}
	sampling = []string{"allow", "deny"}
	flows    = []string{"log", "ask", "deny"}
	presets  = []string{"", "careful", "read-only"}
)

// Under returns g with a layer over it: for each key, the stricter of the two.
func (g Guards) Under(l Layer) Guards {
	stricter := func(a, b string, order []string) string {
		return order[max(slices.Index(order, a), slices.Index(order, b), 0)]
	}
	g.List, g.Pin = stricter(g.List, l.List, lists), stricter(g.Pin, l.Pin, pinnings)
	g.NewTools, g.Sampling = stricter(g.NewTools, l.NewTools, newTools), stricter(g.Sampling, l.Sampling, sampling)
	g.Flow, g.Preset = stricter(g.Flow, l.Flow, flows), stricter(g.Preset, l.Preset, presets)
	g.Hide, g.Ask, g.Serial = union(g.Hide, l.Hide), union(g.Ask, l.Ask), union(g.Serial, l.Serial)
	g.Redact, g.DropFields = union(g.Redact, l.Redact), union(g.DropFields, l.DropFields)
	g.Timeout, g.MaxResult, g.Loop = least(g.Timeout, l.Timeout), least(g.MaxResult, l.MaxResult), least(g.Loop, l.Loop)
	g.Unmask, g.Join = g.Unmask && l.Unmask, g.Join || l.Join
	if l.RedactExcept != nil {
		g.RedactExcept = slices.DeleteFunc(slices.Clone(g.RedactExcept), func(entry string) bool {
			return !slices.Contains(l.RedactExcept, entry)
		})
	}
	g.Rules = slices.Clip(g.Rules)
	for _, rule := range l.Rules {
		rule.File = l.File
		g.Rules = append(g.Rules, rule)
	}
	g.Layers = append(slices.Clip(g.Layers), l)
	return g
}

func union(list, more []string) []string {
	list = slices.Clip(list)
	for _, item := range more {
		if !slices.Contains(list, item) {
			list = append(list, item)
		}
	}
	return list
}

// least is for a limit, of which zero is none.
func least[T ~int | ~int64](a, b T) T { return min(cmp.Or(a, b), cmp.Or(b, a)) }

// Rates yields each rate that holds, with a name for its count. A layer's calls are counted apart, so that a project
// neither uses up nor resets what holds elsewhere.
func (g Guards) Rates(yield func(count string, rate Rate) bool) {
	if g.Rate.Calls > 0 && !yield("", g.Rate) {
		return
	}
	var counted []string
	for _, l := range g.Layers {
		if l.Rate.Calls == 0 {
			continue
		}
		count := fmt.Sprint("/", l.File, l.Rate)
		if !slices.Contains(counted, count) && !yield(count, l.Rate) {
			return
		}
		counted = append(counted, count)
	}
}

// Scopes yields each scope that holds, after the file that it came from if that is not the user's config.
func (g Guards) Scopes(yield func(file string, scope []string) bool) {
	if g.Scope != nil && !yield("", g.Scope) {
		return
	}
	for i := range g.Layers {
		if l := &g.Layers[i]; l.Scope != nil && !yield(l.File, l.Scope) {
			return
		}
	}
}

// Judges reports whether a call's arguments, or what its tool is said to do, may decide its fate.
func (g Guards) Judges() bool {
	for range g.Scopes {
		return true
	}
	return len(g.Rules) > 0 || slices.Index(presets, g.Preset) > 0
}

// Labelled reports whether a layer gives a tool the label that pick reads.
func (g Guards) Labelled(tool string, pick func(*Guards) []string) bool {
	for i := range g.Layers {
		if anyMatches(pick(&g.Layers[i].Guards), tool) {
			return true
		}
	}
	return false
}

// Weakened is Loosened for two versions of a layer.
func (g Guards) Weakened(was Guards) []string {
	// There, no redact_except leaves the user's as it is.
	if was.RedactExcept == nil {
		g.RedactExcept = nil
	} else if g.RedactExcept == nil {
		g.RedactExcept = append(slices.Clip(was.RedactExcept), "")
	}
	return g.Loosened(was)
}
