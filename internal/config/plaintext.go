package config

import (
	"maps"
	"slices"

	"github.com/mcpguard/mcpguard/internal/detect"
)

// Blanked is a value as package detect reads it: with each reference as one NUL byte.
func Blanked(text string) string {
	text, _ = expand(text, func(part) (string, error) { return "\x00", nil }) // Load reports a bad reference
	return text
}

// PlainCredentials lists, sorted, the env keys and headers that have a secret written out in the config.
func (s *Server) PlainCredentials() []string {
	values, find := s.Env, detect.InVariable
	if s.Remote() {
		values, find = s.Headers, detect.InHeader
	}
	return slices.DeleteFunc(slices.Sorted(maps.Keys(values)), func(name string) bool {
		return len(find(name, Blanked(values[name]))) == 0
	})
}
