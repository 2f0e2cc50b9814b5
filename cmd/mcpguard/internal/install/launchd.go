package install

import (
	"context"
	"errors"
	"fmt"
	"html"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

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
