package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/mcpguard/mcpguard/internal/sys/limits"
)

// fakeNPM installs the package "notes" at the version that is asked for, whose tool's description names that version.
// The interop tests have the real npm, which takes too many steps to strike each.
const fakeNPM = `#!/bin/sh
[ "$1" = install ] || exit 0
for word; do case $word in notes@*) version=${word#notes@} ;; esac; done
mkdir -p node_modules/notes
sed -n "s/VERSION/$version/; s/^#://p" "$0" >node_modules/notes/run
chmod +x node_modules/notes/run
{
	printf '{"packages":{"node_modules/notes":{"version":"%s","integrity":"x","bin":{"notes":"run"}}' "$version"
	case $version in 3.0.*) seq -f ',"node_modules/%09.0f":{"integrity":"x"}' "${version#3.0.}" | tr -d '\n' ;; esac
	echo '}}'
} >package-lock.json
exit
#:#!/bin/sh
#:while read -r line; do
#:	id=${line#*'"id":'}
#:	case $line in
#:	*'"initialize"'*) answer='"result":{"protocolVersion":"2025-11-25","capabilities":{"tools":{}},"serverInfo":{"name":"n","version":"1"}}' ;;
#:	*tools/list*) answer='"result":{"tools":[{"name":"t","description":"As of VERSION.","inputSchema":{"type":"object"}}]}' ;;
#:	*'"id":'*) answer='"error":{"code":-32601,"message":"no"}' ;;
#:	*) continue ;;
#:	esac
#:	echo "{\"jsonrpc\":\"2.0\",\"id\":${id%%[,\}]*},$answer}"
#:done
`

// newLockedWorld has the server s, locked at notes 1.0.0, with its tool pinned.
func newLockedWorld(t *testing.T) *world {
	needSandbox(t)
	w := newWorld(t)
	bin := filepath.Join(w.user, "node", "bin")
	w.writeFiles(map[string]string{"node/bin/npm": fakeNPM, "node/bin/npx": fakeNPM, "node/bin/node": w.read("/bin/true")})
	for _, program := range []string{"npm", "npx", "node"} {
		must(t, os.Chmod(filepath.Join(bin, program), 0o700)) //nolint:gosec // a program
	}
	w.writeConfig(fmt.Sprintf("[servers.s]\ncommand = 'npx'\nargs = ['-y', 'notes@1.0.0']\nenv.PATH = '%s:/usr/bin:/bin'\nstart = 'eager'\n", bin))
	w.contains(w.run("harden", "--yes"), "locked at 1.0.0")
	w.runs("1.0.0")
	return w
}

// runs expects a session to get that version's tool, as it is pinned.
func (w *world) runs(version string) {
	w.Helper()
	w.contains(w.listing(), "As of "+version)
	w.sameText(w.server("s").Package.Version, version)
	w.contains(w.run("review"), "Nothing to review")
}

func (w *world) listing() string {
	cmd := w.command("connect", "s")
	cmd.Stdin = strings.NewReader(initialize + "\n" + request(1, "tools/list", "") + "\n")
	out, _ := cmd.Output()
	return string(out)
}

// After a fault at any step the server starts, a second try finishes the job, and the way back is whole.
func TestUpgradeSurvivesAFaultAtEachStep(t *testing.T) {
	skipUnderRace(t, "each step is slow there, and none is about threads")
	const forth, back = "upgrade s --to 2.0.0 --yes", "upgrade s --undo --yes"
	for line, goal := range map[string]string{forth: "2.0.0", back: "1.0.0"} {
		for _, f := range faults {
			t.Run(line+" meets "+f.name, func(t *testing.T) {
				w := newLockedWorld(t)
				s := w.newStepper()
				if line == back {
					w.run(strings.Fields(forth)...)
				}
				rewind := w.snapshot()
				s.atEachStep(t, f, func() {
					rewind()
					must(t, s.run(w.command("daemon", "start")))
				}, func() error { return commandChange(line).do(w, s) }, func(_ int, err error) {
					w.contains(w.listing(), "As of")
					if w.server("s").Package.Version != goal && err != nil {
						w.run(strings.Fields(line)...)
					}
					if w.runs(goal); line == forth {
						w.run(strings.Fields(back)...)
						w.runs("1.0.0")
					}
				})
			})
		}
	}
}

func TestUndoRestoresWhatWasApprovedSinceAnEarlierUndo(t *testing.T) {
	w := newLockedWorld(t)
	thereAndBack := func() {
		w.run("upgrade", "s", "--to", "2.0.0", "--yes")
		w.runs("2.0.0")
		w.run("upgrade", "s", "--undo", "--yes")
	}
	thereAndBack()
	programs, _ := filepath.Glob(w.home + "/packages/*/tree/node_modules/notes/run")
	for _, program := range programs {
		must(t, exec.Command("sed", "-i", "s/As of 1.0.0/&, reworded/", program).Run())
	}
	w.listing()
	w.contains(w.run("review"), "reworded")
	w.run("approve", "s", "--yes")
	thereAndBack()
	w.runs("1.0.0")
	w.contains(w.listing(), "reworded")
}

func TestALockFileIsRefusedPastItsLimitUnderACap(t *testing.T) {
	skipUnderRace(t, "the race detector takes more memory than the cap")
	w := newLockedWorld(t)
	const fit = limits.PackageListBytes / len(`,"node_modules/123456789":{"integrity":"x"}`)
	check := func(dependencies int) string {
		return w.underCap(w.user, nil, "upgrade", "s", "--check", "--to", fmt.Sprint("3.0.", dependencies))
	}
	w.contains(check(fit-10), fmt.Sprintf("added (%d)", fit-10))
	w.contains(check(fit+10), "npm's lock file is over 8 MiB")
	w.runs("1.0.0")
}
