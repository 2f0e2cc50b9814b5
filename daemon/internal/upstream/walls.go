package upstream

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/mcpguard/mcpguard/internal/confine/sandbox"
	"github.com/mcpguard/mcpguard/internal/home/config"
	"github.com/mcpguard/mcpguard/internal/home/settings"
	"github.com/mcpguard/mcpguard/internal/sys/hosts"
	"github.com/mcpguard/mcpguard/internal/sys/proc"
	"github.com/mcpguard/mcpguard/internal/sys/textutil"
)

// walls tells which wall of one process's sandbox a failure has met.
type walls struct {
	launcher *Launcher
	server   *config.Server
	box      *sandbox.Box
	env      []string // the editor's
}

// Explain is a note for the model on the wall that the server has met since a time, or that its words name. It is
// empty if there is none. It reads the disk.
func (c *child) Explain(words string, since time.Time) string {
	if c.walls == nil {
		return ""
	}
	l := c.walls.launcher
	r, found := l.blocked.since(c.walls.server.Name, since)
	if !found {
		r, found = c.walls.named(textutil.Cut(words, 8192))
		if !found {
			return ""
		}
		l.blocked.add(r)
	}
	d := l.describe(r)
	note := fmt.Sprintf("mcpguard: this server's sandbox kept it from %q: %s.", cmp.Or(d.Path, d.Host),
		textutil.Line(d.Reason, 300))
	if d.Fix == "" {
		return note
	}
	return strings.TrimSpace(note+" "+d.Caution) + " Do not work round this or open it yourself. Ask the user, who " +
		"can open it, with no restart, by running `" + d.Fix + "`"
}

var (
	// The system's words, and not those of a server that refuses by its own rules.
	fileError = textutil.LazyRegexp(`(?i)ENOENT|EACCES|EPERM|EROFS|EBUSY|no such file|cannot find module|` +
		`does not exist|permission denied|not permitted|read-only file`)
	writing  = textutil.LazyRegexp(`(?i)EROFS|EBUSY|read-only|mkdir|rename|writ(e|ing)\b|parent directory`)
	pathWord = textutil.LazyRegexp(`'(/[^'\n]+)'|"(/[^"\n]+)"|(?:^|[\s=(])(/[^\s'":,;)]+)`)
	// No proxy sees a connection to the sandbox's own loopback.
	closedPort = textutil.LazyRegexp(`ECONNREFUSED (?:127\.0\.0\.1|::1):(\d+)`)
)

// named believes the server's words only as far as the walls bear them out.
func (w *walls) named(words string) (refused, bool) {
	if port := closedPort().FindStringSubmatch(words); port != nil {
		to, err := hosts.ParseTarget("localhost:" + port[1])
		r := refused{under: w.server}
		r.Address, r.Entry, r.Reason = to.String(), to.Entry(), "it is not in the sandbox's hosts"
		if err == nil && r.stands(w.server) {
			return r, true
		}
	}
	lines := slices.DeleteFunc(strings.Split(words, "\n"), func(line string) bool {
		return !fileError().MatchString(line)
	})
	for _, line := range lines[:min(len(lines), 8)] {
		write := writing().MatchString(pathWord().ReplaceAllString(line, ""))
		for _, match := range pathWord().FindAllStringSubmatch(line, 4) {
			if r, found := w.file(cmp.Or(match[1:]...), write); found {
				return r, true
			}
		}
	}
	return refused{}, false
}

func (w *walls) file(path string, write bool) (refused, bool) {
	if _, err := os.Lstat(path); err != nil && write { // a new file takes its folder
		path = filepath.Dir(path)
	}
	path, err := sandbox.Grantable(w.launcher.Home, path)
	user, _ := filepath.EvalSymlinks(proc.Getenv(w.env, "HOME"))
	if err != nil || settings.Within(user, path) || textutil.Line(path, 256) != path ||
		strings.Contains(path, "`") || strings.Contains(path, "--yes") || !w.box.Blocks(path, write) {
		return refused{}, false
	}
	r := refused{under: w.server, access: "read", caution: sandbox.Caution(w.env, path, write)}
	r.Address, r.Reason = path, "it is hidden from the server"
	if write {
		r.access, r.Reason = "write", "the server may not write there"
	}
	return r, true
}
