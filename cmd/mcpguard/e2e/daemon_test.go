//go:build unix

package e2e

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"
)

func TestTenShimsMakeOneDaemonOverAStaleSocket(t *testing.T) {
	w := newWorld(t)
	w.run("daemon", "start")
	w.killDaemon()
	for range 10 {
		w.connect()
	}
	for range 10 {
		w.accept()
	}
	if sessions := w.status().Sessions; len(sessions) != 10 {
		t.Errorf("the daemon has %d sessions", len(sessions))
	}
	if out, err := w.command("daemon", "run").CombinedOutput(); err == nil || !strings.Contains(string(out), "running already") {
		t.Errorf("a second daemon: %v: %s", err, out)
	}
}

func TestTheDaemonIsPrivateAndDetached(t *testing.T) {
	w := newWorld(t)
	must(t, os.Chmod(w.home, 0o755)) //nolint:gosec // for the daemon to close
	e := w.connect(func(shim *exec.Cmd) { shim.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} })
	w.accept()
	must(t, filepath.Walk(w.home, func(path string, info os.FileInfo, err error) error {
		if err == nil && info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s has mode %v", path, info.Mode())
		}
		return nil
	}))
	pid := w.status().Daemon.PID
	if runtime.GOOS == "linux" {
		proc := "/proc/" + strconv.Itoa(pid)
		if strings.Contains(w.read(proc+"/status"), "PPid:\t"+strconv.Itoa(e.shim.Process.Pid)+"\n") {
			t.Error("the daemon is the shim's child")
		}
		// Root can look, and must find nothing of the editor's. Anyone else must not be able to.
		if environ, err := os.ReadFile(proc + "/environ"); (err == nil) != (os.Geteuid() == 0) || strings.Contains(string(environ), "PATH=") {
			t.Errorf("the daemon's environment: %q, %v", environ, err)
		}
	}
	must(t, syscall.Kill(-e.shim.Process.Pid, syscall.SIGKILL))
	w.eventually("the session's end", func() bool { return len(w.status().Sessions) == 0 })
	if w.status().Daemon.PID != pid {
		t.Error("the daemon ended with the editor")
	}
}

func TestANewerDaemonTakesOverWhenNoCallIsInFlight(t *testing.T) {
	w := newWorld(t)
	e, s := w.open("t")
	pass(e.peer, s.peer, call(1, "t"))
	w.binary = upgraded()
	w.contains(w.run("status"), "older", "mcpguard daemon start")
	w.run("daemon", "start")
	w.eventually("the successor", func() bool { return strings.Contains(w.run("status"), "v1.1.0 takes over") })
	pass(s.peer, e.peer, result(1, done))
	w.eventually("the takeover", func() bool { return w.status().Daemon.Version == "v1.1.0" })
	w.gone(s.PID)

	e.send(call(2, "added"), call(3, "t"))
	e.refusal(2, "unlisted")
	w.resumed("t").expect(call(3, "t"))
	w.binary = binary()
	w.contains(w.run("daemon", "start"), "v1.1.0")
}

func TestAStoppedDaemonStaysStoppedUntilItIsNeeded(t *testing.T) {
	w := newWorld(t)
	w.contains(w.run("status"), "not running")
	e, s := w.open("t")
	pass(e.peer, s.peer, call(1, "t"))
	w.run("daemon", "stop")
	e.refusal(1, "outcome_unknown")
	if w.status().Daemon.Running || alive(s.PID) {
		t.Fatal("the daemon or its server is still there")
	}
	other := call(2, "t", `"arguments":{"n":2}`)
	e.send(other)
	w.resumed("t").expect(other)
}

func TestAShimAnswersWhenNoDaemonCanStart(t *testing.T) {
	w := newWorld(t)
	blocker := filepath.Join(w.home, "daemon.sock", "x")
	must(t, os.MkdirAll(blocker, 0o700))
	e := w.connect()
	e.send(initialize)
	w.contains(e.refusal(`"i"`, "unavailable"), "the daemon did not start", "daemon.sock")
	must(t, os.Remove(blocker))
	e.send(initialize)
	w.accept().expect(initialize)
}

func TestALongHome(t *testing.T) {
	w := newWorld(t)
	w.home = filepath.Join(w.user, strings.Repeat("long", 40))
	w.configure()
	if runtime.GOOS != "linux" {
		e := w.connect()
		e.send(initialize)
		w.contains(e.refusal(`"i"`, "unavailable"), "too long", "--home")
		return
	}
	e, s := w.open("t")
	e.works(s, "t")
}

func TestADeletedSocketHealsAndADeletedHomeEndsTheDaemon(t *testing.T) {
	w := newWorld(t)
	w.run("daemon", "start")
	pid := w.status().Daemon.PID
	must(t, os.Remove(filepath.Join(w.home, "daemon.sock")))
	w.eventually("a new socket", func() bool { return w.status().Daemon.PID == pid })
	must(t, os.RemoveAll(w.home))
	w.gone(pid)
}

func TestAClientThatNeverReadsHarmsNoOther(t *testing.T) {
	w := newWorld(t)
	stuck, flooding := w.open()
	must(t, stuck.shim.Process.Signal(syscall.SIGSTOP))
	go func() {
		_, _ = flooding.out.Write([]byte(strings.Repeat(notification("flood", `"a":"`+strings.Repeat("a", 1000)+`"`)+"\n", 10_000)))
	}()
	e, s := w.open("t")
	e.works(s, "t")
	w.configure(`list = "strict"`)
	if len(w.status().Sessions) != 2 {
		t.Error("status does not show both sessions")
	}
	w.run("daemon", "stop")
	w.gone(flooding.PID)
}

func TestATakeoverWaitsForNeitherANotificationNorAProbe(t *testing.T) {
	w := newWorld(t)
	failing := w.connect(func(shim *exec.Cmd) { shim.Args[2] = "missing" })
	failing.send(initialize)
	failing.refusal(`"i"`, "unavailable")
	e := w.connect()
	probe := request(0, "server/discover", modern)
	pass(e.peer, w.accept().peer, probe)
	w.writeConfig(w.puppetTable("s") + "[servers.missing]\ncommand = \"no-such-program\"")
	w.status()
	failing.send(initialize)
	failing.refusal(`"i"`, "unavailable")
	failing.send(initialized)

	w.binary = upgraded()
	w.run("daemon", "start")
	w.accept().expect(probe)
}

// File modes keep other users out first, so the test opens them up to reach the check behind.
func TestAnotherUserGetsNoAnswer(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("only root can be another user")
	}
	w := newWorld(t)
	w.run("daemon", "start")
	self, _ := os.Executable()
	socket, program := filepath.Join(w.home, "daemon.sock"), filepath.Join(w.user, "knock")
	must(t, os.WriteFile(program, []byte(w.read(self)), 0o600))
	for _, path := range []string{w.user, w.home, socket, program} {
		must(t, os.Chmod(path, 0o777)) //nolint:gosec // see above
	}
	for uid, want := range map[uint32]string{0: "answered", 65534: "hung up on"} {
		var got []byte
		w.eventually("the copy to be runnable", func() bool { // another test's fork may still hold it open
			cmd := exec.Command(program, "knock", socket)
			cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: uid, Gid: uid}}
			got, _ = cmd.Output()
			return len(got) > 0
		})
		if string(got) != want {
			t.Errorf("user %d was %s", uid, got)
		}
	}
}

func knock(socket string) {
	conn, err := net.Dial("unix", socket) //nolint:gosec // the test's own daemon
	if err != nil {
		fmt.Print("not connected")
	} else if _, err = conn.Read(make([]byte, 1)); err != nil {
		fmt.Print("hung up on")
	} else {
		fmt.Print("answered")
	}
}
