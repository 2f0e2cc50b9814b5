package config

import (
	"cmp"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/mcpguard/mcpguard/internal/home/settings"
)

// replaceable is g without the keys that add up.
func replaceable(g settings.Guards) settings.Guards {
	g.Hide, g.Ask, g.Rules = nil, nil, nil
	return g
}

// addUp puts the defaults' hide, ask and rules before g's own.
func addUp(g *settings.Guards, defaults settings.Guards) {
	// Unlike Concat this keeps an empty list empty, so a server with none of its own equals the defaults.
	g.Hide = append(slices.Clip(defaults.Hide), g.Hide...)
	g.Ask = append(slices.Clip(defaults.Ask), g.Ask...)
	g.Rules = append(slices.Clip(defaults.Rules), g.Rules...)
}

func validateGuards(g settings.Guards, path []string) *keyError {
	for i, rule := range g.Rules {
		if bad := validateRule(rule, at(path, "rules", strconv.Itoa(i))); bad != nil {
			return bad
		}
	}
	if g.Loop < 0 {
		return badKey(at(path, "loop"), "must be how many failures are allowed, or 0 for any number")
	}
	return cmp.Or(validateRedaction(g, path), validateFolders(g, path))
}

func validateRule(r settings.Rule, path []string) *keyError {
	if r.Tool == "" {
		return badKey(at(path, "tool"), `must name a tool, or be "*" for every one`)
	}
	if slices.Contains(strings.Split(r.Arg, "."), "") {
		return badKey(at(path, "arg"), `must name an argument, as in "owner" or "message.to"`)
	}
	matchers := 0
	for _, set := range []bool{r.Only != nil, r.Never != nil, r.Under != nil, r.SQL != ""} {
		if set {
			matchers++
		}
	}
	if matchers != 1 {
		return badKey(path, "must have exactly one of only, never, under and sql; write a rule for each")
	}
	if r.SQL == "" && len(r.Only)+len(r.Never)+len(r.Under) == 0 {
		return badKey(path, "has an empty list; fill it, or use hide to refuse the whole tool")
	}
	for i, folder := range r.Under {
		first, rest, _ := strings.Cut(filepath.ToSlash(folder), "/")
		if first != "~" && first != "${cwd}" && !filepath.IsAbs(folder) || strings.Contains(rest, "${") || strings.Contains(rest, "*") {
			return badKey(at(path, "under", strconv.Itoa(i)), "must be a folder, with no *: a whole path, or one that starts with ~ or ${cwd}")
		}
	}
	return nil
}
