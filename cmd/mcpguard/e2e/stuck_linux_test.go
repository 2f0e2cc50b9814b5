package e2e

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

// fillDisk makes every write of the daemon's to a file fail, until makeRoom.
func (w *world) fillDisk() (makeRoom func()) {
	pid := w.status().Daemon.PID
	limit := func(bytes uint64) {
		must(w.T, unix.Prlimit(pid, unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: bytes, Max: unix.RLIM_INFINITY}, nil))
	}
	limit(0)
	return func() { limit(unix.RLIM_INFINITY) }
}

func TestWhatTightensOutlivesAFullDisk(t *testing.T) {
	for _, roomFirst := range []bool{true, false} {
		t.Run(fmt.Sprint("room before the restart: ", roomFirst), func(t *testing.T) {
			w := newWorld(t, `private = ["mail"]`, `untrusted = ["mail"]`, `outbound = ["post"]`, `flow = "deny"`)
			e, s := w.open("mail", "post", "drop", "other")
			pass(e.peer, s.peer, call(1, "mail"))
			makeRoom := w.fillDisk()
			pass(s.peer, e.peer, result(1, done))
			w.run("revoke", "s", "drop")
			e.take("notifications/tools/list_changed")
			w.contains(w.run("status"), "not saved yet", "Revoked   s drop", "could be tricked")
			if roomFirst {
				makeRoom()
				w.eventually("the saves", func() bool { return !strings.Contains(w.run("status"), "not saved") })
				w.contains(w.read(w.home+"/state/revoked.json"), "drop")
				w.contains(w.read(w.home+"/state/flows.json"), "mail")
				w.contains(w.run("log", "--json"), `"event":"revoked"`)
			}
			w.replaceDaemon()
			e.send(call(2, "drop"))
			e.refusal(2, "revoked")
			e.send(call(3, "post"))
			e.refusal(3, "flow")
			w.run("restore", "s", "drop", "--yes")
			if left := w.status().Revoked; len(left) > 0 {
				t.Errorf("still revoked: %v", left)
			}
		})
	}
}

func TestNothingIsApprovedThatCannotBeRecorded(t *testing.T) {
	w := newWorld(t)
	e, s := w.open("t")
	e.works(s, "t")
	pass(e.peer, s.peer, request(1, "tools/list", ""))
	s.send(result(1, page("", "t", "new")))
	e.next()
	w.run("daemon", "stop")
	must(t, os.RemoveAll(w.home+"/audit"))
	must(t, os.WriteFile(w.home+"/audit", nil, 0o600))
	if out, err := w.command("approve", "s", "--yes").CombinedOutput(); err == nil || w.status().Servers[0].Withheld != 1 {
		t.Fatalf("it was approved: %s", out)
	}
	must(t, os.Remove(w.home+"/audit"))
	w.run("approve", "s", "--yes")
}

func TestAPausedDaemon(t *testing.T) {
	paused := func(t *testing.T) (w *world, e *editor, pid int) {
		w = newWorld(t, `env = { A = "${secret:a}" }`)
		w.setSecret("a")
		e, _ = w.open("t")
		pid = w.status().Daemon.PID
		must(t, syscall.Kill(pid, syscall.SIGSTOP))
		t.Cleanup(func() { _ = syscall.Kill(pid, syscall.SIGCONT) })
		return w, e, pid
	}
	t.Run("is shown with its pid", func(t *testing.T) {
		w, _, pid := paused(t)
		if daemon := w.status().Daemon; !daemon.Running || daemon.PID != pid {
			t.Errorf("it is %+v", daemon)
		}
	})
	t.Run("with no socket is not taken for none", func(t *testing.T) {
		w, _, pid := paused(t)
		must(t, os.Remove(w.home+"/daemon.sock"))
		out, err := w.command("secret", "rm", "a").CombinedOutput()
		if w.contains(string(out), strconv.Itoa(pid)); err == nil {
			t.Errorf("it succeeded: %s", out)
		}
	})
	t.Run("does not hold up the emergency stop", func(t *testing.T) {
		w, e, pid := paused(t)
		w.run("revoke", "--all")
		w.gone(pid)
		e.send(call(1, "t"))
		e.refusal(1, "revoked")
	})
}
