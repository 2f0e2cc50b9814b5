//go:build unix

package sandbox

import (
	"debug/buildinfo"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
)

// The Mach services are those for users' names, logging and reading the network's settings, without which some
// uv versions panic: not the keychain, the pasteboard, DNS, or any that starts a program. Others' environments
// are behind two doors, kern.procargs2 and process-info, and the default does not shut the second.
const seatbeltBase = `(version 1)
(deny default)
(allow process-fork process-exec)
(deny process-info*)
(allow signal process-info* (target self) (target same-sandbox))
(allow sysctl-read (sysctl-name-prefix "hw." "machdep.cpu." "kern.os" "net.routetable." "sysctl.")
  (sysctl-name "kern.argmax" "kern.boottime" "kern.hostname" "kern.maxfilesperproc" "kern.maxproc" "kern.ngroups"
    "kern.secure_kernel" "kern.usrstack64" "kern.version" "vm.loadavg"))
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo" "com.apple.system.notification_center"
  "com.apple.system.logger" "com.apple.logd"
  "com.apple.SystemConfiguration.configd" "com.apple.SystemConfiguration.DNSConfiguration"))
(allow ipc-posix-sem)
(allow file-read-metadata)
(allow file-read* (literal "/" "/dev/random" "/dev/urandom"))
(allow file-read* file-write-data (literal "/dev/null" "/dev/zero") (subpath "/dev/fd"))
`

// The fence leaves all open but the keychain, other processes, and the ways to have launchd start a program outside.
const seatbeltFence = `(version 1)
(allow default)
(deny signal process-info* mach-task-name mach-priv-task-port)
(allow signal process-info* mach-task-name (target self) (target same-sandbox))
(deny sysctl-read (sysctl-name-prefix "kern.procargs"))
(deny appleevent-send lsopen job-creation user-preference-write)
(deny mach-lookup (global-name "com.apple.SecurityServer" "com.apple.securityd.xpc" "com.apple.secd"
  "com.apple.security.agent" "com.apple.coreservices.appleevents"))
(deny file-ioctl (ioctl-command TIOCSTI))
`

// asksTrustd reports whether the server can check a certificate only through macOS, as Go's programs do. No other
// server may: trustd fetches the addresses in a certificate that it is given, from outside the sandbox.
func (b *Box) asksTrustd() bool {
	isGo := func(path string) bool {
		if head(path, 1) == "" { // a folder, or a pipe that would block
			return false
		}
		_, err := buildinfo.ReadFile(path)
		return err == nil
	}
	programs := slices.Concat(b.needs.paths, b.needs.filled.Read)
	return len(b.Hosts) > 0 && (b.needs.systemTrust || slices.ContainsFunc(programs, isGo))
}

// seatbelt is the options of macOS's sandbox-exec. Paths are parameters, so none is read as a rule.
// The last rule that matches decides, and a folder's comes before those of what is in it.
func (v view) seatbelt(loopback []string, trustd bool) (options []string) {
	var profile strings.Builder
	profile.WriteString(map[bool]string{false: seatbeltBase, true: seatbeltFence}[v.Fenced])
	if v.Fenced && loopback != nil {
		fmt.Fprintln(&profile, `(deny network-outbound (remote ip) (literal "/private/var/run/mDNSResponder"))`)
	}
	if trustd {
		fmt.Fprintln(&profile, `(allow mach-lookup (global-name "com.apple.trustd.agent"))`)
	}
	fmt.Fprintln(&profile, `(allow file-read-data (literal (param "DIR")))`) // or getcwd fails
	options = []string{"-D", "DIR=" + v.Dir}
	for i, g := range v.Grants {
		options = append(options, "-D", fmt.Sprintf("P%d=%s", i, g.Path))
		rule := `(allow file-read* file-read-data file-map-executable (subpath (param "P%d")))`
		if g.Hidden {
			rule = `(deny file-read* file-read-data file-write* file-link (subpath (param "P%d")))` + "\n" +
				`(allow file-read-metadata (subpath (param "P%[1]d")))` + "\n" +
				`(deny network-outbound (subpath (param "P%[1]d")))`
		} else if g.Link {
			rule = `(deny file-write* (literal (param "P%d")))`
		} else if v.Kept && !g.Write {
			rule += "\n" + `(deny file-write* file-link (subpath (param "P%[1]d")))`
			if !isDir(g.Path) && exists(g.Path) { // it may be a socket that has been opened
				rule += "\n" + `(allow network-outbound (literal (param "P%[1]d")))`
			}
		} else if g.Write {
			rule = `(allow file-read* file-read-data file-write* file-link file-map-executable (subpath (param "P%d")))` + "\n" +
				`(deny file-write-unlink (literal (param "P%[1]d")))`
		}
		fmt.Fprintf(&profile, rule+"\n", i)
	}
	if v.Doors != "" {
		options = append(options, "-D", "DOORS="+v.Doors)
		fmt.Fprintln(&profile, `(allow file-read-data (literal (param "DOORS")))`)
	}
	for _, address := range loopback {
		_, port, _ := net.SplitHostPort(address)
		if number, err := strconv.Atoi(port); err == nil {
			fmt.Fprintf(&profile, "(allow network-outbound (remote tcp \"localhost:%d\"))\n", number)
		}
	}
	return append(options, "-p", profile.String())
}
