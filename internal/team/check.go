package team

import (
	"fmt"
	"maps"
	"slices"

	"github.com/mcpguard/mcpguard/internal/confine/packages"
	"github.com/mcpguard/mcpguard/internal/home/config"
	"github.com/mcpguard/mcpguard/internal/policy/detect"
)

// Shareable fails if a definition has a credential in it.
func Shareable(s *config.Server) error {
	found := map[string]bool{"url": !config.HasReference(s.URL) && len(detect.InURL(s.URL)) > 0}
	found["oauth.client_secret"] = s.OAuth.ClientSecret != "" && !config.HasReference(s.OAuth.ClientSecret)
	for i, spans := range detect.InArgs(s.Args) {
		found["args"] = found["args"] || len(spans) > 0 && !config.HasReference(s.Args[i])
	}
	for name, value := range s.Env {
		found["env."+name] = !config.HasReference(value) && len(detect.InVariable(name, value)) > 0
	}
	for name, value := range s.Headers {
		found["headers."+name] = !config.HasReference(value) && len(detect.InHeader(name, value)) > 0
	}
	for _, key := range slices.Sorted(maps.Keys(found)) {
		if found[key] {
			return fmt.Errorf("its %s holds a secret in plain text; write ${secret:NAME} in its place", key)
		}
	}
	return nil
}

// Faults is what should keep a project's file from being committed. It goes by no home, so it is the same anywhere.
func Faults(path string) (faults []string) {
	f := read(path, false)
	if f.Problem != nil {
		return []string{f.Problem.Error()}
	} else if f.Now == nil {
		return nil
	}
	for _, key := range f.Ignored(config.Default()) {
		faults = append(faults, fmt.Sprintf("%s:%d: %s is ignored: %s", path, key.Line, key.Key, key.Why))
	}
	for _, name := range slices.Sorted(maps.Keys(f.Now.Declared)) {
		s := f.Now.Declared[name]
		if err := Shareable(s); err != nil {
			faults = append(faults, fmt.Sprintf("%s: %s: %v", path, name, err))
		}
		if spec, err := packages.Parse(s); err == nil && !spec.Exact {
			faults = append(faults, fmt.Sprintf("%s: %s: its package has no exact version, so teammates may run "+
				"different ones; write one, as in %s", path, name, spec.At("1.2.3")))
		}
	}
	return faults
}
