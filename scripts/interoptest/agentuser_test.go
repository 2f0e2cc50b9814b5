//go:build interop && linux

package interoptest

import (
	"cmp"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// becomeUser gives the user /srv, since the cache may be in root's home and agents treat a home in /tmp apart.
// ssh takes the home from passwd. The mounts are seen by these processes alone.
const becomeUser = `set -e
mount -t tmpfs stage "$1" && cd "$1" && mkdir cache && mkdir -m 1777 tmp
mount --bind "$2" cache && cp "$3" test && shift 3
echo user:x:1000:1000::/srv/tmp/user:/bin/bash >passwd && mount --bind passwd /etc/passwd
mount --no-mtab --move "$PWD" /srv && cd /srv
become='setpriv --reuid=1000 --regid=1000 --clear-groups'
! grep -q ' 1$' /proc/self/uid_map || become='unshare --map-user=1000 --map-group=1000' # this root is a user already
exec $become env TMPDIR=/srv/tmp ./test "$@"`

// ranAsUser runs the test again as a user other than root, and is false in that run.
func ranAsUser(t *testing.T) bool {
	if os.Geteuid() != 0 {
		return false
	}
	self, err := os.Executable()
	must(t, err)
	_, subtests, _ := strings.Cut(flag.Lookup("test.run").Value.String(), "/")
	cache := filepath.Dir(npmDir)
	cmd := exec.CommandContext(t.Context(), "unshare", "--mount", "sh", "-c", becomeUser, "sh", t.TempDir(), cache, self,
		"-test.run=^"+t.Name()+"$/"+cmp.Or(subtests, "."), "-test.v="+flag.Lookup("test.v").Value.String())
	for _, name := range []string{"INTEROP_NPM", "INTEROP_PATH", "INTEROP_SSH", "INTEROP_GO", "PATH"} {
		cmd.Env = append(cmd.Env, name+"="+strings.ReplaceAll(os.Getenv(name), cache, "/srv/cache"))
	}
	cmd.Stdout, cmd.Stderr = t.Output(), t.Output()
	must(t, cmd.Run())
	return true
}

// newUser is a machine for such a run.
func newUser(t *testing.T) *machine {
	m := newMachine(t)
	// conda's Node would look for the last where it was installed.
	m.env = append(m.env, "TMPDIR="+t.TempDir(), "SHELL=/bin/bash", "OPENSSL_CONF=/dev/null")
	return m
}
