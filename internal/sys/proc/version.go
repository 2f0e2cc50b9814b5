package proc

import (
	"runtime/debug"

	"golang.org/x/mod/semver"
)

// release is set by the linker: -X …/internal/sys/proc.release=v1.2.3
var release string

// Version is a semantic version. A build that carries none is older than every other.
func Version() string {
	if release != "" {
		return release
	}
	if info, ok := debug.ReadBuildInfo(); ok && semver.IsValid(info.Main.Version) {
		return info.Main.Version
	}
	return "v0.0.0-0.dev"
}

// NewerVersion reports whether a is a later release than b.
func NewerVersion(a, b string) bool { return semver.Compare(a, b) > 0 }
