package config

import (
	"maps"
	"regexp"
	"slices"
)

var credentialName = regexp.MustCompile(`(?i)(token|secret|passw(or)?d|passphrase|credentials?|apikey|(^|_)(key|pat|pass|auth|authorization|cookie))(_(key|value|\d+))?$`)

// PlainCredentials lists, sorted, the env keys that are named like a credential and whose value is
// written out in the config.
func (s *Server) PlainCredentials() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(s.Env)), func(name string) bool {
		text, _ := plain(s.Env[name]) // empty if it holds a reference
		return text == "" || !credentialName.MatchString(name)
	})
}
