// Package version says which release this binary is.
package version

import (
	"runtime/debug"

	"golang.org/x/mod/semver"
)

// release is set by the linker: -X …/internal/version.release=v1.2.3
var release string

// Current is a semantic version. A build that carries none is older than every other.
func Current() string {
	if release != "" {
		return release
	}
	if info, ok := debug.ReadBuildInfo(); ok && semver.IsValid(info.Main.Version) {
		return info.Main.Version
	}
	return "v0.0.0-0.dev"
}

// Newer reports whether a is a later release than b.
func Newer(a, b string) bool { return semver.Compare(a, b) > 0 }
