package logins

import (
	"context"
	"errors"
	"net/url"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/mcpguard/mcpguard/internal/loopback"
	"github.com/mcpguard/mcpguard/internal/proc"
)

// openable stands between an issuer's text and the system's opener, which runs any scheme's handler.
func openable(address string) (*url.URL, error) {
	parsed, err := url.Parse(address)
	if err == nil && parsed.Hostname() != "" && parsed.User == nil {
		if _, local := loopback.Addr(parsed.Hostname()); parsed.Scheme == "https" || parsed.Scheme == "http" && local {
			return parsed, nil
		}
	}
	return nil, errors.New("the issuer's login page is neither https nor on loopback; tell its operator")
}

// openBrowser reports whether it started one. The address is one argument, and no shell sees it.
func openBrowser(address *url.URL, env []string) bool {
	for _, words := range browsers(env) {
		path, err := proc.LookPath(words[0], "", env)
		if err != nil {
			continue
		}
		args := words[1:]
		if at := slices.Index(args, "%s"); at >= 0 {
			args[at] = address.String()
		} else {
			args = append(args, address.String())
		}
		cmd := proc.Command(context.Background(), path, args...)
		cmd.Env = env
		if proc.StartDetached(cmd) == nil {
			go func() { _ = cmd.Wait() }()
			return true
		}
	}
	return false
}

// browsers lists the commands to try. Each entry of $BROWSER is a path, or else a command with arguments.
func browsers(env []string) (commands [][]string) {
	for _, entry := range filepath.SplitList(proc.Getenv(env, "BROWSER")) {
		if words := strings.Fields(entry); len(words) > 0 {
			commands = append(commands, []string{entry}, words)
		}
	}
	switch {
	case commands != nil:
		return commands
	case runtime.GOOS == "darwin":
		return [][]string{{"/usr/bin/open"}}
	case runtime.GOOS == "windows":
		return [][]string{{"rundll32", "url.dll,FileProtocolHandler"}}
	case proc.Getenv(env, "DISPLAY")+proc.Getenv(env, "WAYLAND_DISPLAY") != "":
		return [][]string{{"xdg-open"}}
	}
	return nil
}
