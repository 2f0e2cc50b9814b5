//go:build unix

package install

import (
	"encoding/xml"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/mcpguard/mcpguard/internal/home"
)

// standIn notes its calls. As launchctl, it refuses to load twice or to unload what is not loaded.
const standIn = `#!/bin/sh
echo "$*" >>"$HOME/calls"
[ -z "$BROKEN" ] || { echo "no session" >&2; exit 1; }
case $1 in
print | kickstart) [ -s "$HOME/loaded" ] || exit 113 ;;
bootstrap) [ ! -s "$HOME/loaded" ] && echo yes >"$HOME/loaded" ;;
bootout) [ -s "$HOME/loaded" ] && : >"$HOME/loaded" ;;
esac
`

// newService has a throw-away HOME, and a PATH that holds only the stand-ins.
func newService(t *testing.T, system, folder string) Service {
	user := filepath.Join(t.TempDir(), "my home")
	for name, value := range map[string]string{"HOME": user, "PATH": filepath.Join(user, "bin"), "XDG_CONFIG_HOME": "", "BROKEN": ""} {
		t.Setenv(name, value)
	}
	write(t, filepath.Join(user, "bin", "systemctl"), standIn)
	write(t, filepath.Join(user, "bin", "launchctl"), standIn)
	service, err := serviceOn(system, home.Dir(filepath.Join(user, folder)))
	must(t, err)
	return service
}

func expectCalls(t *testing.T, want ...string) {
	t.Helper()
	path := filepath.Join(os.Getenv("HOME"), "calls")
	got, _ := os.ReadFile(path)
	if strings.TrimSpace(string(got)) != strings.Join(want, "\n") {
		t.Errorf("the calls were\n%swant %q", got, want)
	}
	write(t, path, "")
}

func expectError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("the error %v lacks %q", err, part)
		}
	}
}

func TestLaunchdLoadsOnce(t *testing.T) {
	s := newService(t, "darwin", ".mcpguard")
	domain := fmt.Sprint("gui/", os.Getuid())
	target := " " + domain + "/local.mcpguard"
	bootstrap := "bootstrap " + domain + " " + os.Getenv("HOME") + "/Library/LaunchAgents/local.mcpguard.plist"
	must(t, s.Install(t.Context(), "/bin/mcpguard"))
	expectCalls(t, "print"+target, "enable"+target, bootstrap)
	must(t, s.Install(t.Context(), "/bin/mcpguard"))
	expectCalls(t, "print"+target, "kickstart"+target)
	must(t, s.Install(t.Context(), "/moved/mcpguard"))
	expectCalls(t, "print"+target, "bootout"+target, "enable"+target, bootstrap)
	for _, want := range []bool{true, false} {
		if was, err := s.Uninstall(t.Context()); was != want || err != nil {
			t.Errorf("uninstall: %v, %v; want %v", was, err, want)
		}
	}
	expectCalls(t, "print"+target, "bootout"+target)

	write(t, s.File(), mark) // there, but not loaded
	_, err := s.Uninstall(t.Context())
	must(t, err)
	expectCalls(t, "print"+target)
}

func TestPathsAreQuoted(t *testing.T) {
	const program, folder = "/my $apps/100%h/<é&>/mcpguard", `a "b" 'c' \n ${D} %h ; <&>`
	s := newService(t, "linux", folder)
	must(t, s.Install(t.Context(), program))
	want := `ExecStart=:"/my $apps/100%%h/<é&>/mcpguard" "daemon" "run" "--service" "--home" "` + os.Getenv("HOME") + `/a \"b\" 'c' \\n ${D} %%h ; <&>"` + "\n"
	if got := read(t, s.File()); !strings.Contains(got, want) {
		t.Errorf("the unit lacks %s%s", want, got)
	}
	expectError(t, s.Install(t.Context(), "/it's/mcpguard"), "move /it's/mcpguard")

	s = newService(t, "darwin", folder)
	must(t, s.Install(t.Context(), program))
	var agent struct {
		Arguments []string `xml:"dict>array>string"`
	}
	must(t, xml.Unmarshal([]byte(read(t, s.File())), &agent))
	if !slices.Equal(agent.Arguments, []string{program, "daemon", "run", "--service", "--home", string(s.home)}) {
		t.Errorf("the agent runs %q", agent.Arguments)
	}
}

func TestFailuresLoseNothing(t *testing.T) {
	for system, next := range map[string]string{"linux": "systemctl --user enable --now mcpguard.service", "darwin": "launchctl bootstrap gui/"} {
		t.Run(system, func(t *testing.T) {
			s := newService(t, system, ".mcpguard")
			expectError(t, s.Install(t.Context(), "/a\nExecStart=/b"), "plain text")
			expectError(t, s.Install(t.Context(), "/a\xff"), "plain text")

			write(t, s.File(), "the user's own")
			expectError(t, s.Install(t.Context(), "/bin/mcpguard"), "did not write")
			_, err := s.Uninstall(t.Context())
			expectError(t, err, "did not write")
			if read(t, s.File()) != "the user's own" {
				t.Error("the user's file was changed")
			}
			expectCalls(t)
			must(t, os.Remove(s.File()))

			t.Setenv("BROKEN", "1")
			expectError(t, s.Install(t.Context(), "/bin/mcpguard"), "no session", next)
			t.Setenv("PATH", t.TempDir())
			expectError(t, s.Install(t.Context(), "/bin/mcpguard"), "not found", next)
			_, err = s.Uninstall(t.Context())
			expectError(t, err, "is kept", "rm '"+s.File()+"'")
			if !strings.Contains(read(t, s.File()), "/bin/mcpguard") {
				t.Error("the file was not kept")
			}
		})
	}
}

func TestOtherSystemsAreRefused(t *testing.T) {
	t.Setenv("HOME", t.TempDir())
	_, err := serviceOn("windows", "home")
	expectError(t, err, "systemd or launchd", "mcpguard daemon start")
}
