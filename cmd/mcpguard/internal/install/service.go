package install

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"html"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/mcpguard/mcpguard/internal/home"
	"github.com/mcpguard/mcpguard/internal/home/control"
	"github.com/mcpguard/mcpguard/internal/sys/disk"
)

// mark tells our files from one of the same name that the user wrote.
const mark = "Written by `mcpguard daemon install`, which replaces any edit."

// patience is how long the service manager may take over one command.
const patience = 30 * time.Second

// command is a program and its arguments.
type command []string

// manager is systemd or launchd, as it concerns one service.
type manager interface {
	file() string
	define(daemon command) (string, error)
	// start and stop give the commands that bring the manager from its present state to the wanted one.
	start(ctx context.Context, changed bool) []command
	stop(ctx context.Context) []command
	// forget gives the commands to run once the file is gone.
	forget() []command
}

// Service starts one home's daemon at login.
type Service struct {
	home    home.Dir
	manager manager
}

// ServiceFor returns the service of a home, installed or not.
func ServiceFor(h home.Dir) (Service, error) { return serviceOn(runtime.GOOS, h) }

func serviceOn(system string, h home.Dir) (Service, error) {
	user, err := os.UserHomeDir()
	if err != nil {
		return Service{}, fmt.Errorf("cannot find your home folder: %w; set HOME", err)
	}
	name := "mcpguard"
	if string(h) != filepath.Join(user, ".mcpguard") {
		name += fmt.Sprintf("-%.4x", sha256.Sum256([]byte(h)))
	}
	switch system {
	case "linux":
		return Service{h, newSystemd(user, name)}, nil
	case "darwin":
		return Service{h, newLaunchd(user, name)}, nil
	}
	return Service{}, fmt.Errorf("a service needs systemd or launchd, which %s lacks; editors start the daemon on "+
		"demand, or run `mcpguard daemon start` at login", system)
}

// File is where the service is defined.
func (s Service) File() string { return s.manager.file() }

// Install has the manager run program's daemon now and at each login.
func (s Service) Install(ctx context.Context, program string) error {
	daemon := command{program, "daemon", "run", "--service", "--home", string(s.home)}
	for _, word := range daemon {
		if !utf8.ValidString(word) || strings.ContainsFunc(word, unicode.IsControl) {
			return fmt.Errorf("a service cannot hold the path %q; choose one of plain text", word)
		}
	}
	definition, err := s.manager.define(daemon)
	if err != nil {
		return err
	}
	old, err := s.read()
	if err != nil {
		return err
	}
	if old != definition {
		if err := disk.Write(s.File(), []byte(definition)); err != nil {
			return fmt.Errorf("cannot write the service: %w", err)
		}
	}
	if left, err := runAll(ctx, s.manager.start(ctx, old != definition)); err != nil {
		return fmt.Errorf("%w\n%s is written, and editors still start the daemon on demand. To finish, run in a "+
			"login session:%s", err, s.File(), script(left))
	}
	return nil
}

// Uninstall removes the service, and ends the daemon if the service started it.
func (s Service) Uninstall(ctx context.Context) (wasInstalled bool, err error) {
	if old, err := s.read(); old == "" {
		return false, err
	}
	if left, err := runAll(ctx, s.manager.stop(ctx)); err != nil {
		left = append(append(left, command{"rm", s.File()}), s.manager.forget()...)
		return true, fmt.Errorf("%w\n%s is kept. To finish, run in a login session:%s", err, s.File(), script(left))
	}
	if err := os.Remove(s.File()); err != nil && !errors.Is(err, fs.ErrNotExist) { // systemctl removes a link itself
		return true, fmt.Errorf("the service is stopped, but its file remains: %w; remove it by hand", err)
	}
	if left, err := runAll(ctx, s.manager.forget()); err != nil {
		return true, fmt.Errorf("%w\nThe service is removed. To finish, run:%s", err, script(left))
	}
	return true, nil
}

// read returns the service's definition, or nothing if there is none.
func (s Service) read() (string, error) {
	text, err := os.ReadFile(s.File())
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return "", nil
	case err != nil:
		return "", fmt.Errorf("cannot read the service: %w", err)
	case !bytes.Contains(text, []byte(mark)):
		return "", fmt.Errorf("mcpguard did not write %s, and leaves it alone; move it away first", s.File())
	}
	return string(text), nil
}

// DaemonPID is the process that serves the home, or 0. A service that could not run its own daemon has
// nothing to retry while there is one.
func DaemonPID(h home.Dir) int {
	client, err := control.Dial(h)
	if err != nil {
		return 0
	}
	defer client.Close()
	return client.Daemon.PID
}

// runAll stops at the first failure, and returns the commands that are still to do.
func runAll(ctx context.Context, commands []command) (left []command, err error) {
	for i, c := range commands {
		if err := c.run(ctx); err != nil {
			return commands[i:], err
		}
	}
	return nil, nil
}

func (c command) run(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	cmd := exec.CommandContext(ctx, c[0], c[1:]...)
	cmd.WaitDelay = time.Second
	output, err := cmd.CombinedOutput()
	if err == nil {
		return nil
	}
	output = bytes.TrimSpace(output)
	if len(output) > 0 {
		return fmt.Errorf("%s failed (%w): %s", c[0], err, output)
	}
	return fmt.Errorf("%s failed: %w", c[0], err)
}

// script writes the commands for a shell, each on a new line.
func script(commands []command) string {
	special := func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("/._-", r)
	}
	var text strings.Builder
	for _, c := range commands {
		text.WriteString("\n ")
		for _, word := range c {
			if strings.ContainsFunc(word, special) {
				word = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
			}
			text.WriteString(" " + word)
		}
	}
	return text.String()
}

// As under systemd, an exit of 0 is not restarted. Without ProcessType, launchd throttles the servers.
const agentText = `<?xml version="1.0" encoding="UTF-8"?>
<!DOCTYPE plist PUBLIC "-//Apple//DTD PLIST 1.0//EN" "http://www.apple.com/DTDs/PropertyList-1.0.dtd">
<!-- %s -->
<plist version="1.0">
<dict>
	<key>Label</key>
	<string>%s</string>
	<key>ProgramArguments</key>
	<array>
%s	</array>
	<key>RunAtLoad</key>
	<true/>
	<key>KeepAlive</key>
	<dict>
		<key>SuccessfulExit</key>
		<false/>
	</dict>
	<key>ProcessType</key>
	<string>Interactive</string>
</dict>
</plist>
`

type launchd struct{ folder, domain, label string }

func newLaunchd(user, name string) launchd {
	return launchd{filepath.Join(user, "Library", "LaunchAgents"), fmt.Sprint("gui/", os.Getuid()), "local." + name}
}

func (l launchd) file() string { return filepath.Join(l.folder, l.label+".plist") }

func (l launchd) target() string { return l.domain + "/" + l.label }

func (l launchd) define(daemon command) (string, error) {
	var words strings.Builder
	for _, word := range daemon {
		fmt.Fprintf(&words, "\t\t<string>%s</string>\n", html.EscapeString(word))
	}
	return fmt.Sprintf(agentText, mark, l.label, &words), nil
}

// start minds that launchd refuses to load an agent twice, and reads the file only when it loads one.
func (l launchd) start(ctx context.Context, changed bool) []command {
	load := []command{{"launchctl", "enable", l.target()}, {"launchctl", "bootstrap", l.domain, l.file()}}
	switch {
	case l.find(ctx) != nil:
		return load
	case changed:
		return append([]command{l.unload()}, load...)
	}
	return []command{{"launchctl", "kickstart", l.target()}}
}

func (l launchd) stop(ctx context.Context) []command {
	const notLoaded = 113
	if exit, ok := errors.AsType[*exec.ExitError](l.find(ctx)); ok && exit.ExitCode() == notLoaded {
		return nil
	}
	return []command{l.unload()}
}

func (l launchd) find(ctx context.Context) error {
	return command{"launchctl", "print", l.target()}.run(ctx)
}

func (l launchd) unload() command { return command{"launchctl", "bootout", l.target()} }

func (launchd) forget() []command { return nil }

// The daemon exits 0 when it is stopped, hands over, or finds another running, so none of those restarts
// it. There is no hardening, because every server would inherit it.
const unitText = `# %s
[Unit]
Description=mcpguard, a local security daemon for MCP servers
StartLimitIntervalSec=60
StartLimitBurst=5

[Service]
Type=exec
ExecStart=:%s
Restart=on-failure
RestartSec=1
# The daemon ends its servers itself, and outlives one that runs out of memory.
KillMode=mixed
OOMPolicy=continue

[Install]
WantedBy=default.target
`

type systemd struct{ folder, unit string }

func newSystemd(user, name string) systemd {
	config := os.Getenv("XDG_CONFIG_HOME")
	if !filepath.IsAbs(config) {
		config = filepath.Join(user, ".config")
	}
	return systemd{filepath.Join(config, "systemd", "user"), name + ".service"}
}

func (s systemd) file() string { return filepath.Join(s.folder, s.unit) }

func (systemd) define(daemon command) (string, error) {
	if strings.ContainsAny(daemon[0], `"'\`) {
		return "", fmt.Errorf("systemd runs no program with a quote or backslash in its path; move %s", daemon[0])
	}
	// The colon in ExecStart keeps a $ as it is.
	escape := strings.NewReplacer(`\`, `\\`, `"`, `\"`, `%`, `%%`)
	var words []string
	for _, word := range daemon {
		words = append(words, `"`+escape.Replace(word)+`"`)
	}
	return fmt.Sprintf(unitText, mark, strings.Join(words, " ")), nil
}

func (s systemd) start(context.Context, bool) []command {
	return []command{systemctl("daemon-reload"), systemctl("enable", "--now", s.unit)}
}

func (s systemd) stop(context.Context) []command {
	return []command{systemctl("disable", "--now", s.unit)}
}

func (systemd) forget() []command { return []command{systemctl("daemon-reload")} }

func systemctl(args ...string) command { return append(command{"systemctl", "--user"}, args...) }
