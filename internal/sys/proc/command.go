// Package proc holds the operating systems' hazards around processes: finding a program, starting
// it, and ending everything that it started.
package proc

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"

	"github.com/mcpguard/mcpguard/internal/sys/textutil"
)

// Getenv reads a variable from a list of NAME=value.
func Getenv(env []string, name string) string {
	value, _ := LookupEnv(runtime.GOOS, env, name)
	return value
}

// LookupEnv is Getenv as on some system. The last one wins, as it does for a child.
func LookupEnv(goos string, env []string, name string) (value string, set bool) {
	for _, entry := range slices.Backward(env) {
		key, value, _ := strings.Cut(entry, "=")
		if key == name || goos == "windows" && strings.EqualFold(key, name) {
			return value, true
		}
	}
	return "", false
}

// LookPath finds a program as a process in dir with the environment env would. exec.LookPath would
// use the daemon's folder and PATH, which are nobody's.
func LookPath(name, dir string, env []string) (string, error) {
	if filepath.Base(name) != name {
		if path, ok := executable(under(dir, name), env); ok {
			return path, nil
		}
		return "", fmt.Errorf("the command %s does not exist or is not executable", under(dir, name))
	}
	search := Getenv(env, "PATH")
	if search == "" {
		search = defaultPath
	}
	for _, folder := range filepath.SplitList(search) {
		if path, ok := executable(filepath.Join(under(dir, folder), name), env); ok {
			return path, nil
		}
	}
	return "", fmt.Errorf("the command %q was not found on PATH (%s)", name, search)
}

func under(dir, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(dir, path)
}

func executable(path string, env []string) (string, bool) {
	for _, candidate := range spellings(path, env) {
		info, err := os.Stat(candidate)
		if err == nil && !info.IsDir() && (runtime.GOOS == "windows" || info.Mode()&0o111 != 0) {
			return candidate, true
		}
	}
	return "", false
}

// Command is exec.CommandContext for a path from LookPath. On Windows the arguments of a batch
// file arrive whole, or the command fails to start.
func Command(ctx context.Context, path string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, path, args...)
	adapt(cmd)
	return cmd
}

// starting is held while a child starts, because StartTree lends process-wide settings to its child.
var starting sync.Mutex

// Start starts a child that belongs to no Tree. The daemon starts every child here or in StartTree.
func Start(cmd *exec.Cmd) error {
	starting.Lock()
	defer starting.Unlock()
	return cmd.Start()
}

// The program behind the batch file halves the backslashes that come before a quote.
var beforeQuote = textutil.LazyRegexp(`(\\*)("|$)`)

// BatchLine is the cmd.exe command line that runs a batch file, such as npx.cmd. A doubled quote leaves
// cmd.exe inside the quotes. It expands % even there, so each is followed by an empty piece of %cd%,
// which parts it from any name. Nothing carries a line break.
func BatchLine(path string, args []string) (string, error) {
	var words []string
	for i, arg := range append([]string{path}, args...) {
		if strings.ContainsAny(arg, "\r\n") {
			return "", fmt.Errorf("argument %d has a line break, which a batch file cannot receive; "+
				"pass it in the environment, or run the program that the batch file starts", i)
		}
		arg = beforeQuote().ReplaceAllString(arg, "$1$1$2$2")
		words = append(words, `"`+strings.ReplaceAll(arg, "%", "%%cd:~,%")+`"`)
	}
	return `cmd.exe /d /e:on /v:off /s /c "` + strings.Join(words, " ") + `"`, nil
}

// longMessage fills a pipe of the usual size several times.
const longMessage = 256 << 10

// FitPipe lets a pipe that has met a long message hold the next one, which spares its two ends many turns. It is
// not done for every pipe, since those of a user share a budget. A file that is no pipe stays as it is.
func FitPipe(pipe *os.File, message []byte) {
	if len(message) > longMessage {
		widen(pipe)
	}
}
