//go:build unix

package sandbox

import (
	"fmt"
	"net"
	"strconv"
	"strings"
)

// The Mach services are those for users' names, logging and checking a certificate: not the keychain,
// the pasteboard, DNS, or any that starts a program. kern.procargs2 would give others' environments.
const seatbeltBase = `(version 1)
(deny default)
(allow process-fork process-exec)
(allow signal process-info* (target same-sandbox))
(allow sysctl-read (sysctl-name-prefix "hw." "machdep.cpu." "kern.os" "net.routetable." "sysctl.")
  (sysctl-name "kern.argmax" "kern.boottime" "kern.hostname" "kern.maxfilesperproc" "kern.maxproc" "kern.ngroups"
    "kern.secure_kernel" "kern.usrstack64" "kern.version" "vm.loadavg"))
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo" "com.apple.system.notification_center"
  "com.apple.system.logger" "com.apple.logd" "com.apple.trustd.agent"))
(allow ipc-posix-sem)
(allow file-read-metadata)
(allow file-read* (literal "/" "/dev/random" "/dev/urandom"))
(allow file-read* file-write-data (literal "/dev/null" "/dev/zero") (subpath "/dev/fd"))
`

// seatbelt is the options of macOS's sandbox-exec. Paths are parameters, so none is read as a rule.
// The last rule that matches decides, and a folder's comes before those of what is in it.
func (v view) seatbelt(loopback []string) (options []string) {
	var profile strings.Builder
	profile.WriteString(seatbeltBase)
	fmt.Fprintln(&profile, `(allow file-read-data (literal (param "DIR")))`) // or getcwd fails
	options = []string{"-D", "DIR=" + v.Dir}
	for i, g := range v.Grants {
		options = append(options, "-D", fmt.Sprintf("P%d=%s", i, g.Path))
		rule := `(allow file-read* file-read-data file-map-executable (subpath (param "P%d")))`
		if g.Hidden {
			rule = `(deny file-read* file-read-data file-write* file-link (subpath (param "P%d")))` + "\n" +
				`(allow file-read-metadata (subpath (param "P%[1]d")))`
		} else if g.Write {
			rule = `(allow file-read* file-read-data file-write* file-link file-map-executable (subpath (param "P%d")))` + "\n" +
				`(deny file-write-unlink (literal (param "P%[1]d")))`
		}
		fmt.Fprintf(&profile, rule+"\n", i)
	}
	for _, address := range loopback {
		_, port, _ := net.SplitHostPort(address)
		if number, err := strconv.Atoi(port); err == nil {
			fmt.Fprintf(&profile, "(allow network-outbound (remote tcp \"localhost:%d\"))\n", number)
		}
	}
	return append(options, "-p", profile.String())
}
