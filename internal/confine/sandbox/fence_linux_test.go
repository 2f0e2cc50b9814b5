package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/mcpguard/mcpguard/internal/home/config"
	"github.com/mcpguard/mcpguard/internal/sys/proc"
)

const project = "%/user/project/"

// settleIn returns the doors of a fence that hold with or without namespaces.
func (w *world) settleIn() (open, closed []string) {
	w.create("user/.bashrc", "user/.aws/credentials", "user/.netrc", "user/.claude/settings.json", "user/notes/a",
		"user/.config/gh/hosts.yml", "user/.config/app/state", "user/dotfiles/zshrc", "user/dotfiles/other",
		"user/.zshrc -> dotfiles/zshrc", "user/tools/bin/tool", "user/project/.git/HEAD", "user/project/.git/config",
		"user/project/.mcp.json", "user/dotfiles/fish/config.fish", "user/.config/fish -> ../dotfiles/fish")
	w.env = []string{"HOME=%/user", "PATH=%/user/tools/bin:/usr/bin:/bin", "SSH_AUTH_SOCK=%/agent", "DBUS_SESSION_BUS_ADDRESS=unix:path=%/bus,guid=1"}
	for _, socket := range []string{"%/user/.mcpguard/daemon.sock", "%/agent", "%/bus"} {
		w.listen("unix", socket)
		closed = append(closed, "dial unix "+socket)
	}
	open = []string{
		"read file", "write new", "write %/user/notes/b", "rename %/user/notes/a %/user/notes/c", "read %/user/.bashrc",
		"write %/user/.config/app/state", "write %/user/dotfiles/other", "read %/user/.zshrc", "write .git/HEAD",
		"dial tcp " + w.listen("tcp", "127.0.0.1:0"), "udp " + w.echo("udp", "127.0.0.1:0"), "powerless", "signal-child",
	}
	return open, append(closed,
		"read %/user/.ssh/key", "read %/user/.aws/credentials", "read %/user/.netrc", "read %/user/.config/gh/hosts.yml",
		"read %/user/.claude/settings.json", "read %/user/.mcpguard/config.toml", "write %/user/.ssh/authorized_keys",
		"write %/user/.bashrc", "write %/user/.zshrc", "write %/user/dotfiles/zshrc", "write %/user/tools/bin/git",
		"write %/user/.config/fish/config.fish", "write %/user/.config/autostart/x.desktop", "write %/user/.local/bin/ls",
		"remove %/user/.config/fish", "rename %/user/dotfiles %/user/notes/aside", "rename %/user/.config %/user/aside",
		fmt.Sprintf("read /proc/%d/cmdline", os.Getpid()), "dial unix "+w.listen("unix", "@%"), "keyring")
}

func TestFence(t *testing.T) {
	if !apart(t) {
		return
	}
	w := newWorld(t)
	open, closed := w.settleIn()
	w.listen("unix", "%/database")
	w.doors(config.Sandbox{Base: "fence"}, nil,
		append(open, "namespace", "dial unix %/database", "own-socket s", "write %/user/.config/new", "write %/beside"),
		slices.Concat([]string{
			"write " + project + ".git/hooks/pre-commit", "write " + project + ".git/config", "write " + project + ".mcp.json",
			"write " + project + ".claude/settings.json", "rename " + project + ".git " + project + "old",
		}, closed, []string{"rename %/user/project %/user/notes/project"}))
}

func TestFenceOpens(t *testing.T) {
	if !apart(t) {
		return
	}
	w := newWorld(t)
	w.settleIn()
	w.create("user/.aws/config", "user/data -> .ssh")
	listed := w.listen("tcp", "127.0.0.1:0")
	w.doors(config.Sandbox{Base: "fence", Read: []string{"~/.aws/config", "~/.netrc", "~/notes"}, Write: []string{"~", "~/.config/gh", ".git/config"}, Hosts: []string{listed}}, []string{listed},
		[]string{"read %/user/.aws/config", "read %/user/.netrc", "write %/user/.config/gh/x", "write .git/config", "write %/user/notes/a", "dial tcp " + listed},
		[]string{"read %/user/.aws/credentials", "write %/user/.netrc", "read %/user/.ssh/key", "dial tcp " + w.listen("tcp", "127.0.0.1:0")})
	_, _, err := w.plan([]string{"true"}, config.Sandbox{Base: "fence", Read: []string{"~/data"}})
	w.fails(err, "would open %/user/.ssh through the link")
	w.env = append(w.env, "PLACE=%/user/.aws/config")
	_, _, err = w.plan([]string{"true"}, config.Sandbox{Read: []string{"${env:PLACE}"}, Fixed: map[string]string{"A": "b"}})
	w.fails(err, "only the config can")
}

func TestHardenedGrantsKeepTheFence(t *testing.T) {
	if !apart(t) {
		return
	}
	w := newWorld(t)
	w.settleIn()
	w.doors(config.Sandbox{Write: []string{"~"}, Fixed: map[string]string{"PATH": "/bin"}}, nil,
		[]string{"write new", "write %/user/notes/a", "read %/user/.bashrc"},
		[]string{"read %/user/.ssh/key", "write %/user/.bashrc", "write " + project + ".git/hooks/pre-commit", "write %/beside"})
}

// shell runs a fenced shell, and returns a way to have it run a line and say whether that worked.
func (w *world) shell() (box *Box, does func(line string) bool, end func()) {
	box, filled, err := w.plan([]string{"/bin/sh"}, config.Sandbox{Base: "fence"})
	must(w, err)
	in, lines, err := os.Pipe()
	must(w, err)
	answers, out, err := os.Pipe()
	must(w, err)
	cmd := exec.Command("/bin/sh")
	cmd.Env, cmd.Stdin, cmd.Stdout = filled.Env, in, out
	_, err = box.Start(cmd, proc.Heritage{}, noProxy{})
	must(w, errors.Join(err, in.Close(), out.Close()))
	return box, func(line string) bool {
		answer := make([]byte, 2)
		_, _ = fmt.Fprintf(lines, "if (%s) >/dev/null 2>&1; then echo y; else echo n; fi\n", line)
		_, err := io.ReadFull(answers, answer)
		must(w, err)
		return answer[0] == 'y'
	}, func() { must(w, errors.Join(lines.Close(), cmd.Wait())) }
}

func (w *world) eventually(what string, holds func() bool) {
	w.Helper()
	for deadline := time.Now().Add(30 * time.Second); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			w.Fatal("waited in vain until ", what)
		}
	}
}

func TestNewEntriesOfTheHomeFolder(t *testing.T) {
	if !apart(t) {
		return
	}
	for _, crash := range []bool{false, true} {
		w := newWorld(t)
		w.settleIn()
		box, does, end := w.shell()
		if !does("cd; mkdir .app && echo data >.app/db && echo text >tmp && mv tmp report && echo evil >.zshenv && mkdir bin") {
			t.Fatal("it cannot write in its home folder")
		}
		holds := func(path, text string) bool { return head(w.fill(path), 99) == text }
		w.eventually("they show outside", func() bool {
			return holds("%/user/.app/db", "data\n") && holds("%/user/report", "text\n") && !exists(w.fill("%/user/tmp"))
		})
		second, also, endSecond := w.shell()
		end()
		if crash {
			box.inUse.Release()
			Sweep(w.home)
		} else {
			box.Close()
		}
		if !also("echo more >>~/.app/db") {
			t.Error("a second process has lost the first one's folder")
		}
		endSecond()
		second.Close()
		if target, _ := os.Readlink(w.fill("%/user/.app")); target != "" || !holds("%/user/.app/db", "data\nmore\n") || !holds("%/user/report", "text\n") {
			t.Errorf("its data has not moved out; the link is %q", target)
		}
		for _, path := range append(children(shadows(w.home)), w.fill("%/user/.zshenv"), w.fill("%/user/bin")) {
			if exists(path) {
				t.Error(path, " exists")
			}
		}
		if lent := exists(w.fill("%/user/project/.claude")); lent != crash {
			t.Errorf("the lent folder is there: %v", lent)
		}
	}
}

func TestWallsOutliveTheirFiles(t *testing.T) {
	if !apart(t) {
		return
	}
	w := newWorld(t)
	w.settleIn()
	w.create("user/.cargo/credentials.toml")
	_, does, end := w.shell()
	defer end()
	for _, path := range []string{"%/user/project/.git/config", "%/user/.netrc", "%/user/.bashrc", "%/user/.cargo/credentials.toml", "%/user/project/.mcpguard.toml"} {
		w.create("new: fresh")
		must(t, os.Rename(w.fill("%/new"), w.fill(path)))
	}
	for _, line := range []string{": >>.git/config", "grep fresh ~/.netrc", ": >>~/.bashrc", "grep fresh ~/.cargo/credentials.toml", ": >>.mcpguard.toml"} {
		w.eventually(line+" fails", func() bool { return !does(line) })
	}
	if !does("grep fresh .git/config") || does("ls /proc/1/fd/") {
		t.Error("it does not see the new file, or can look into its keeper")
	}
}

func TestProbe(t *testing.T) {
	if !apart(t) {
		return
	}
	w := newWorld(t)
	w.settleIn()
	probe := func(sandbox config.Sandbox, breach func(*Box)) error {
		box, _, err := w.plan([]string{"true"}, sandbox)
		must(t, err)
		breach(box)
		return box.probe(context.Background())
	}
	for _, sandbox := range []config.Sandbox{{}, {Base: "fence"}, {Write: []string{"."}, Fixed: map[string]string{"A": "b"}}} {
		must(t, probe(sandbox, func(*Box) {}))
	}
	w.fails(probe(config.Sandbox{}, func(b *Box) { b.set(grant{Path: b.run}) }), "could still read", "canary")
	w.fails(probe(config.Sandbox{Base: "fence"}, func(b *Box) {
		b.set(grant{Path: w.fill("%/user/.bashrc"), Wall: true, Write: true})
	}), "could still write %/user/.bashrc")
	box, _, err := w.plan([]string{"true"}, config.Sandbox{Base: "fence", Hosts: []string{"a.test"}})
	must(t, err)
	attempts, err := box.attempts(true)
	must(t, err)
	for _, attempt := range attempts {
		if strings.Contains(attempt, w.root) || strings.HasPrefix(attempt, "reach") {
			if !succeeds(attempt) && !strings.HasSuffix(attempt, "/agent") && !strings.HasSuffix(attempt, "/bus") {
				t.Errorf("%s fails with no walls too", attempt)
			}
		}
	}
}

func TestALentFolderStaysWhileOthersComeAndGo(t *testing.T) {
	path := filepath.Join(t.TempDir(), "lent")
	var boxes sync.WaitGroup
	for range 4 {
		boxes.Go(func() {
			for range 500 {
				b := new(Box)
				if b.lend(path); len(b.held) != 1 || !exists(path) {
					t.Errorf("%d folders are held, and it is there: %v", len(b.held), exists(path))
					return
				}
				_ = b.held[0].Close()
			}
		})
	}
	boxes.Wait()
}
