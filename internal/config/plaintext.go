package config

import (
	"maps"
	"regexp"
	"slices"
)

var credentialName = regexp.MustCompile(`(?i)(token|secret|passw(or)?d|passphrase|credentials?|apikey|(^|[_-])(key|pat|pass|auth|authorization|cookie))(_(key|value|\d+))?$`)

// PlainCredentials lists, sorted, the env keys and headers that are named like a credential and whose value is
// written out in the config.
func (s *Server) PlainCredentials() []string {
	values := s.Env
	if s.Remote() {
		values = s.Headers
	}
	return slices.DeleteFunc(slices.Sorted(maps.Keys(values)), func(name string) bool {
		text, _ := plain(values[name]) // empty if it holds a reference
		return text == "" || !credentialName.MatchString(name)
	})
}
