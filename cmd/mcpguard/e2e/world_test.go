//go:build unix

package e2e

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/mcpguard/mcpguard/cmd/mcpguard/internal/report"
	"github.com/mcpguard/mcpguard/internal/home/audit"
)

// patience only bounds a failing test.
const patience = 30 * time.Second

var (
	buildDir string
	binary   = build("v1.0.0")
	upgraded = build("v1.1.0")
)

func TestMain(m *testing.M) {
	switch {
	case len(os.Args) > 2 && os.Args[1] == "puppet":
		puppet(os.Args[2], os.Args[3:])
	case len(os.Args) > 2 && os.Args[1] == "knock":
		knock(os.Args[2])
	case len(os.Args) > 1 && os.Args[1] == "plain":
		plain()
	case len(os.Args) > 1 && os.Args[1] == "stubborn":
		stubborn()
	default:
		buildDir, _ = os.MkdirTemp("", "mcpguard-e2e")
		defer func() { _ = os.RemoveAll(buildDir) }()
		m.Run()
	}
}

func build(release string) func() string {
	return sync.OnceValue(func() string {
		readSourceFolders()
		path := filepath.Join(buildDir, release, "mcpguard")
		args := []string{"build", "-o", path, "-ldflags=-X github.com/mcpguard/mcpguard/internal/sys/proc.release=" + release}
		if info, _ := debug.ReadBuildInfo(); slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
			args = append(args, "-race")
		}
		if out, err := exec.Command("go", append(args, "..")...).CombinedOutput(); err != nil {
			panic(string(out))
		}
		return path
	})
}

// readSourceFolders ties a cached result to the binary's sources. `go test` notes the size and time of
// all that is in a folder which a test has read, but knows nothing of what `go build` reads.
func readSourceFolders() {
	const root = "../../.."
	if err := filepath.WalkDir(root, func(path string, entry os.DirEntry, err error) error {
		if err == nil && entry.IsDir() && path != root && entry.Name()[0] == '.' {
			return filepath.SkipDir
		}
		return err
	}); err != nil {
		panic(err)
	}
}

// world is one user: a throw-away HOME whose config has a puppet as the server "s".
type world struct {
	*testing.T
	user, home string
	binary     string
	puppets    *net.UnixListener
	account    *syscall.Credential // nil for the tests' own
}

func newWorld(t *testing.T, serverKeys ...string) *world {
	t.Parallel()
	user, err := os.MkdirTemp("", "mg") // short, for the sockets
	must(t, err)
	user, err = filepath.EvalSymlinks(user)
	must(t, err)
	w := &world{T: t, user: user, home: filepath.Join(user, ".mcpguard"), binary: binary()}
	w.puppets, err = net.ListenUnix("unix", &net.UnixAddr{Name: filepath.Join(user, "puppets"), Net: "unix"})
	must(t, err)
	w.configure(serverKeys...)
	t.Cleanup(func() {
		_ = w.command("daemon", "stop").Run()
		_ = w.puppets.Close()
		// A race or a panic in the daemon shows only here.
		if log, _ := os.ReadFile(filepath.Join(w.home, "daemon.log")); t.Failed() || bytes.Contains(log, []byte("goroutine ")) {
			t.Errorf("daemon.log:\n%s", log)
		}
		races, _ := filepath.Glob(filepath.Join(user, "race.*"))
		for _, path := range races {
			t.Errorf("%s", w.read(path))
		}
		_ = os.RemoveAll(user)
	})
	return w
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// puppetTable is the config of a server that the test plays.
func (w *world) puppetTable(name string) string {
	self, err := os.Executable()
	must(w.T, err)
	return fmt.Sprintf("[servers.%s]\ncommand = %q\nargs = [\"puppet\", %q]\nstart = \"eager\"\nharden = false\n", name, self, w.puppets.Addr())
}

func (w *world) configure(serverKeys ...string) {
	w.writeConfig(w.puppetTable("s") + strings.Join(serverKeys, "\n") + "\n")
}

func (w *world) writeConfig(text string) {
	must(w.T, os.MkdirAll(w.home, 0o700))
	must(w.T, os.WriteFile(filepath.Join(w.home, "new"), []byte("keystore = \"file\"\n"+text), 0o600))
	must(w.T, os.Rename(filepath.Join(w.home, "new"), filepath.Join(w.home, "config.toml")))
}

func (w *world) read(path string) string {
	data, err := os.ReadFile(path)
	must(w.T, err)
	return string(data)
}

func (w *world) command(args ...string) *exec.Cmd {
	cmd := exec.Command(w.binary, args...)
	cmd.Dir, cmd.SysProcAttr = w.user, &syscall.SysProcAttr{Credential: w.account}
	cmd.Env = []string{
		"HOME=" + w.user, "MCPGUARD_HOME=" + w.home, "PATH=/usr/bin:/bin", "DBUS_SESSION_BUS_ADDRESS=unix:path=" + w.user + "/no-bus",
		"GORACE=atexit_sleep_ms=0 log_path=" + w.user + "/race",
	}
	return cmd
}

func (w *world) run(args ...string) string {
	w.Helper()
	var stderr bytes.Buffer
	cmd := w.command(args...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		w.Fatalf("mcpguard %v: %v\n%s%s", args, err, out, &stderr)
	}
	return string(out)
}

// setSecret stores a new random value, and returns it.
func (w *world) setSecret(name string) string {
	value := "tk" + rand.Text()
	cmd := w.command("secret", "set", name)
	cmd.Stdin = strings.NewReader(value + "\n")
	must(w.T, cmd.Run())
	return value
}

func (w *world) status() (report report.Status) {
	out, _ := w.command("status", "--json").Output()
	must(w.T, json.Unmarshal(out, &report))
	return report
}

// outcomes waits for the log to read "TOOL OUTCOME [REASON]" as given.
func (w *world) outcomes(want ...string) {
	w.Helper()
	var got []string
	defer func() {
		if !slices.Equal(answersLast(got), answersLast(want)) {
			w.Errorf("the log has %q", got)
		}
	}()
	w.eventually("the log", func() bool {
		got = nil
		for line := range strings.Lines(w.run("log", "--json")) {
			var record audit.Record
			must(w.T, json.Unmarshal([]byte(line), &record))
			if record.Outcome != "" {
				got = append(got, strings.TrimSpace(fmt.Sprint(record.Tool, " ", record.Outcome, " ", record.Reason)))
			}
		}
		return slices.Equal(answersLast(got), answersLast(want))
	})
}

// answersLast sets the answered calls' records apart. An answer does not wait for the log, so the client's next call
// may be recorded first.
func answersLast(records []string) []string {
	var others, answers []string
	for _, record := range records {
		if strings.HasSuffix(record, " ok") || strings.HasSuffix(record, " error") {
			answers = append(answers, record)
		} else {
			others = append(others, record)
		}
	}
	return append(others, answers...)
}

func (w *world) eventually(what string, holds func() bool) {
	w.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			w.Fatalf("waited in vain for %s", what)
		}
	}
}

func (w *world) killDaemon() {
	pid := w.status().Daemon.PID
	if pid == 0 {
		w.Fatal("no daemon to kill")
	}
	must(w.T, syscall.Kill(pid, syscall.SIGKILL))
	w.gone(pid)
}

func alive(pid int) bool {
	stat, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
	return syscall.Kill(pid, 0) == nil && !bytes.Contains(stat, []byte(") Z "))
}

func (w *world) gone(pid int) {
	w.Helper()
	w.eventually(fmt.Sprint("the end of process ", pid), func() bool { return !alive(pid) })
}

// inNoFile fails if any file of this user holds the text.
func (w *world) inNoFile(text string) {
	w.Helper()
	must(w.T, filepath.WalkDir(w.user, func(path string, entry os.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() && strings.Contains(w.read(path), text) {
			w.Errorf("%s holds the secret", path)
		}
		return err
	}))
}

func (w *world) contains(text string, parts ...string) {
	w.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			w.Fatalf("missing %q in %.2000s", part, text)
		}
	}
}
