package desktop

import (
	"context"
	"crypto/rand"
	"fmt"
	"html"
	"net/url"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/mcpguard/mcpguard/internal/sys/disk"
	"github.com/mcpguard/mcpguard/internal/sys/limits"
	"github.com/mcpguard/mcpguard/internal/sys/proc"
)

// Browse reports whether it started one. The address is one argument, and no shell sees it.
func Browse(address *url.URL, env []string) bool {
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

// BrowseSecret opens a link that holds a secret. Every user can read a process's arguments, so the
// browser is given a private file in folder, which sends it on.
func BrowseSecret(link, folder string, env []string) (opened bool, err error) {
	earlier, _ := os.ReadDir(folder)
	for _, entry := range earlier {
		if info, err := entry.Info(); err == nil && time.Since(info.ModTime()) > limits.PageLink {
			_ = os.Remove(filepath.Join(folder, entry.Name()))
		}
	}
	path := filepath.Join(folder, rand.Text()+".html")
	page := fmt.Appendf(nil, `<!doctype html><title>mcpguard</title><meta http-equiv="refresh" content="0;url=%s">`,
		html.EscapeString(link))
	if err := disk.Write(path, page); err != nil {
		return false, fmt.Errorf("cannot hand the link to a browser: %w; use --print", err)
	}
	if Browse(&url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(path), "/")}, env) {
		return true, nil
	}
	return false, os.Remove(path)
}
