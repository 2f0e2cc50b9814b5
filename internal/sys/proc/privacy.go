package proc

import (
	"fmt"
	"regexp"
)

// macOS asks who is responsible for a process, and for a server that is whoever started the daemon.
// Each sign is an error, and what it was about.
var privacySigns = []struct{ fault, place, setting string }{
	{
		`EPERM|operation not permitted`,
		`/(Documents|Desktop|Downloads|Volumes|Library/(Mobile Documents|CloudStorage))\b|uv_cwd|getcwd|current (working )?directory`,
		"Files & Folders",
	},
	{`EPERM|operation not permitted`, `/Library/(Mail|Messages|Safari|(Group )?Containers)\b`, "Full Disk Access"},
	{
		`EHOSTUNREACH|no route to host`, `\b(10|192\.168|172\.(1[6-9]|2\d|3[01])|169\.254)\.\d+\.\d|\.local\b|Errno 65`,
		"Local Network",
	},
}

// ExplainPrivacy adds the fix to an error that looks like a privacy grant that macOS has withheld.
func ExplainPrivacy(goos string, err error) error {
	if goos != "darwin" {
		return err
	}
	has := func(pattern string) bool { return regexp.MustCompile("(?i)" + pattern).MatchString(err.Error()) }
	for _, sign := range privacySigns {
		if has(sign.fault) && has(sign.place) {
			return fmt.Errorf("%w. macOS gives servers the privacy grants of whatever started mcpguard's daemon: run "+
				"`mcpguard daemon stop` and restart the server from this editor, or allow mcpguard in "+
				"System Settings > Privacy & Security > %s", err, sign.setting)
		}
	}
	return err
}
