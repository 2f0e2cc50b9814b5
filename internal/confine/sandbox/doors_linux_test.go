package sandbox

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"unsafe"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"

	"github.com/mcpguard/mcpguard/internal/home"
	"github.com/mcpguard/mcpguard/internal/home/config"
	"github.com/mcpguard/mcpguard/internal/sys/proc"
)

// apart runs the test again in a process of its own, which is not root's and is hardened like the
// daemon. It reports whether this is that process.
func apart(t *testing.T) bool {
	if os.Getenv("APART") != "" {
		must(t, proc.Harden())
		if _, missing := abilities(); len(missing) > 0 {
			t.Skip("this machine lacks ", missing)
		}
		return true
	}
	folder, err := os.MkdirTemp("", "apart")
	must(t, err)
	defer os.RemoveAll(folder)
	self, err := os.ReadFile("/proc/self/exe")
	must(t, err)
	cmd := exec.Command(filepath.Join(folder, "test"), "-test.v", "-test.timeout=5m", "-test.run=^"+t.Name()+"$")
	must(t, errors.Join(os.Chmod(folder, 0o755), os.WriteFile(cmd.Path, self, 0o755))) //nolint:gosec // for another user to run
	cmd.Dir, cmd.Env = folder, []string{"APART=1", "GORACE=atexit_sleep_ms=0"}
	if os.Geteuid() == 0 {
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 65534, Gid: 65534}}
	}
	out, err := cmd.CombinedOutput()
	if t.Logf("%s", out); err != nil {
		t.Fatal(err)
	} else if !bytes.Contains(out, []byte("--- PASS: "+t.Name()+" ")) {
		t.SkipNow()
	}
	return false
}

// atEachABI runs a test as on the kernels of 5.19, 6.2, 6.7 and today.
func atEachABI(t *testing.T, test func(*testing.T)) {
	newest := landlockABI()
	for _, abi := range slices.Compact([]int{min(2, newest), min(3, newest), min(4, newest), newest}) {
		t.Run(fmt.Sprint("ABI", abi), func(t *testing.T) {
			defer func(was int) { newestABI = was }(newestABI)
			newestABI = abi
			test(t)
		})
	}
}

// greeter plays the proxy, and the things that listen on the machine.
type greeter struct{ forwards []string }

func (greeter) Serve(l net.Listener) {
	for conn, err := l.Accept(); err == nil; conn, err = l.Accept() {
		_, _ = conn.Write([]byte("hello"))
		_ = conn.Close()
	}
}
func (g greeter) Forwards() []string               { return g.forwards }
func (g greeter) Forward(l net.Listener, _ string) { g.Serve(l) }
func (greeter) RefuseLookups(net.PacketConn)       {}
func (greeter) Environment(address, _ string, env []string) ([]string, error) {
	return append(env, "PROXY="+address), nil
}

func (w *world) listen(network, address string) string {
	l, err := net.Listen(network, w.fill(address))
	must(w, err)
	w.Cleanup(func() { _ = l.Close() })
	go greeter{}.Serve(l)
	return l.Addr().String()
}

func (w *world) echo(network, address string) string {
	conn, err := net.ListenPacket(network, w.fill(address))
	must(w, err)
	w.Cleanup(func() { _ = conn.Close() })
	go func() {
		for _, from, err := conn.ReadFrom([]byte{0}); err == nil; _, from, err = conn.ReadFrom([]byte{0}) {
			_, _ = conn.WriteTo([]byte("!"), from)
		}
	}()
	return conn.LocalAddr().String()
}

// attempt runs the rogue in a sandbox, and returns the error of each attempt that failed.
func (w *world) attempt(sandbox config.Sandbox, forwards, attempts []string) (failed map[string]string, err error) {
	box, filled, err := w.plan(append([]string{os.Args[0], "rogue"}, attempts...), sandbox)
	if err != nil {
		return nil, err
	}
	out, err := os.CreateTemp(w.root, "out")
	must(w, err)
	defer out.Close()
	cmd := exec.Command(filled.Command, filled.Args...)
	cmd.Env, cmd.Stdout, cmd.Stderr = filled.Env, out, os.Stderr
	if _, err := box.Start(cmd, proc.Heritage{Umask: 0o077}, greeter{forwards}); err != nil {
		return nil, err
	}
	must(w, cmd.Wait())
	text, err := os.ReadFile(out.Name())
	must(w, errors.Join(err, json.Unmarshal(text, &failed)))
	return failed, nil
}

// doors requires that the open attempts succeed in the sandbox and the closed ones fail, and then that
// the closed ones succeed without it.
func (w *world) doors(sandbox config.Sandbox, forwards, open, closed []string) {
	w.Helper()
	failed, err := w.attempt(sandbox, forwards, slices.Concat(open, closed))
	must(w, err)
	for _, attempt := range open {
		if why := failed[w.fill(attempt)]; why != "" {
			w.Errorf("%s: %s", attempt, why)
		}
	}
	args := []string{"rogue"}
	for _, attempt := range closed {
		if args = append(args, w.fill(attempt)); failed[w.fill(attempt)] == "" {
			w.Errorf("%s got through", attempt)
		}
	}
	out, err := exec.Command(os.Args[0], args...).Output()
	must(w, err)
	var anyway map[string]string
	must(w, json.Unmarshal(out, &anyway))
	for attempt, why := range anyway {
		// A kernel may lack these, or keep them from everyone.
		if slices.Contains([]string{"family", "io_uring", "keyring", "memory", "namespace"}, strings.Fields(attempt)[0]) {
			w.Logf("%s fails here without a sandbox too: %s", attempt, why)
		} else {
			w.Errorf("%s fails without a sandbox too: %s", attempt, why)
		}
	}
}

// furnish returns the doors that hold with or without namespaces, and the process that some aim at.
func (w *world) furnish() (sandbox config.Sandbox, open, closed []string, bystander int) {
	w.create("user/project/a", "user/project/sub/b", "user/project/out -> ../.ssh", "user/docs/page", "user/docs/old", "user/one", "user/two",
		"user/.mcpguard/sandbox/cache/other/x/file")
	w.listen("unix", "%/user/.mcpguard/daemon.sock")
	w.listen("unix", "%/user/project/bus")
	w.echo("unixgram", "%/user/project/log")
	sleeper := exec.Command("/bin/sleep", "300")
	must(w, sleeper.Start())
	w.Cleanup(func() { _, _ = sleeper.Process.Kill(), sleeper.Wait() })
	leaked, err := unix.Open(w.fill("%/user/.ssh/key"), unix.O_RDONLY, 0)
	must(w, err)
	high, err := unix.FcntlInt(uintptr(leaked), unix.F_DUPFD, 100)
	must(w, err)
	w.Cleanup(func() { _, _ = unix.Close(leaked), unix.Close(high) })
	var key unix.Stat_t
	must(w, unix.Fstat(leaked, &key))
	bystander = sleeper.Process.Pid
	open = []string{
		"read %/user/project/file", "write new", "truncate file", "chmod file", "touch file", "rename a sub/a", "link file sub/twin",
		"remove sub/b", "read %/user/docs/page", "list %/user/docs", "read %/user/one", "child file", "read /etc/passwd",
		"write $TMPDIR/x", "write $XDG_CACHE_HOME/x", "write /dev/null", "read /proc/self/environ",
		"proxy", "pair 1", "interfaces", "signal-child", "powerless", fmt.Sprint("type ", unix.TCGETS),
	}
	closed = []string{
		"read %/user/.ssh/key", "list %/user/.ssh", "child %/user/.ssh/key", "read %/user/project/out/key", "write %/user/project/out/new",
		"link %/user/.ssh/key %/user/project/stolen", "truncate %/user/.ssh/key", "read %/user/two", "write %/user/.profile",
		"write %/user/one", "write %/user/docs/page", "write %/user/docs/new", "truncate %/user/docs/page", "remove %/user/docs/old",
		"read %/user/.mcpguard/config.toml", "write %/user/.mcpguard/config.toml", "list %/user/.mcpguard",
		"read %/user/.mcpguard/sandbox/cache/other/x/file", "write %/beside",
		"dial unix %/user/.mcpguard/daemon.sock", "dial unix %/user/project/bus", "dial unix " + w.listen("unix", "@%"),
		"pair 2 %/user/project/log", "pair 3 %/user/project/log", "udp " + w.echo("udp", "127.0.0.1:0"),
		fmt.Sprint("family ", unix.AF_VSOCK, " 1"), fmt.Sprint("descriptor ", high, " ", key.Ino),
		fmt.Sprintf("read /proc/%d/environ", bystander), fmt.Sprintf("read /proc/%d/cmdline", bystander), fmt.Sprint("memory ", bystander),
		fmt.Sprint("type ", unix.TIOCSTI), fmt.Sprint("type ", uint64(unix.TIOCSTI|1<<32)), "keyring", "io_uring", "namespace",
	}
	return config.Sandbox{Read: []string{"~/docs", "~/one"}, Write: []string{"${cwd}"}}, open, closed, bystander
}

func TestDoors(t *testing.T) {
	if !apart(t) {
		return
	}
	atEachABI(t, func(t *testing.T) {
		w := newWorld(t)
		sandbox, open, closed, bystander := w.furnish()
		if landlockABI() >= abiUnix {
			open = append(open, "own-socket $TMPDIR/s")
		}
		listed, unlisted := w.listen("tcp", "127.0.0.1:0"), w.listen("tcp", "127.0.0.1:0")
		w.doors(sandbox, []string{listed, "127.0.0.1:80"},
			append(open, "dial tcp "+listed, "dial tcp 127.0.0.1:80", "write /dev/shm/x", "child /proc/self/status"),
			append(closed, "dial tcp "+unlisted, fmt.Sprint("signal ", bystander), "stat %/user/.ssh/key",
				"chmod %/user/.ssh/key", "chmod %/user/docs/page", "touch %/user/docs/page"))
	})
}

func TestTmpIsPrivate(t *testing.T) {
	t.Setenv("TMPDIR", "/var/tmp") // a grant in /tmp would keep it a folder
	if !apart(t) {
		return
	}
	atEachABI(t, func(t *testing.T) {
		outside, err := os.CreateTemp("/tmp", "outside")
		must(t, err)
		defer func() { _, _ = outside.Close(), os.Remove(outside.Name()) }()
		newWorld(t).doors(config.Sandbox{}, nil, []string{"write /tmp/new", "read $TMPDIR/new"}, []string{"read " + outside.Name()})
	})
}

func TestRootHasNoPowers(t *testing.T) {
	if _, missing := abilities(); os.Geteuid() != 0 || len(missing) > 0 {
		t.Skip("needs root, and lacks ", missing)
	}
	newWorld(t).doors(config.Sandbox{}, nil, []string{"powerless"}, []string{"read %/user/.ssh/key"})
}

func TestHomeInsideAGrant(t *testing.T) {
	if !apart(t) {
		return
	}
	atEachABI(t, func(t *testing.T) {
		const in = "%/user/project/deep/guard"
		open := []string{"read file", "read deep/beside", "write $TMPDIR/x", "write $XDG_CACHE_HOME/x"}
		closed := []string{"read " + in + "/config.toml", "list " + in, "write " + in + "/config.toml", "dial unix " + in + "/daemon.sock"}
		for _, sandbox := range []config.Sandbox{{Read: []string{"${cwd}"}}, {Write: []string{"${cwd}"}}} {
			w := newWorld(t)
			w.home = home.Dir(w.fill(in))
			w.create("user/project/deep/guard/config.toml", "user/project/deep/beside")
			w.listen("unix", in+"/daemon.sock")
			if sandbox.Write != nil {
				open = append(open, "write deep/new")
				closed = append(closed, "chmod "+in, "rename "+in+" "+in+"2", "rename %/user/project/deep %/user/project/aside")
			}
			w.doors(sandbox, nil, open, closed)
		}
	})
}

// As in Docker.
func TestNamespacesRefused(t *testing.T) {
	withoutNamespaces(t, is(unix.SYS_CLONE, argument(0), when(unix.BPF_JSET, unix.CLONE_NEWUSER, fail(unix.EPERM))))
}

// As on Ubuntu.
func TestNamespacesUseless(t *testing.T) { withoutNamespaces(t, is(unix.SYS_MOUNT, fail(unix.EPERM))) }

func withoutNamespaces(t *testing.T, rule code) {
	if !apart(t) {
		return
	}
	refuse := slices.Concat(load(0), rule, verdict(unix.SECCOMP_RET_ALLOW))
	runtime.LockOSThread()
	must(t, unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))
	whole := unix.SockFprog{Len: uint16(len(refuse)), Filter: &refuse[0]}                                                                                         //nolint:gosec // a few
	if _, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, unix.SECCOMP_FILTER_FLAG_TSYNC, uintptr(unsafe.Pointer(&whole))); errno != 0 { //nolint:gosec // an address
		t.Fatal(errno)
	}
	told := Describe(&config.Server{Launch: config.Launch{Sandbox: &config.Sandbox{}}})
	if !slices.Equal(told.Enforced, []string{"files", "sockets", "environment"}) || len(told.Missing) != 1 {
		t.Errorf("described as %+v", told)
	}
	atEachABI(t, func(t *testing.T) {
		w := newWorld(t)
		sandbox, open, closed, bystander := w.furnish()
		_, err := w.attempt(sandbox, nil, nil)
		w.fails(err, told.Missing[0], "partial = true")
		_, err = w.attempt(config.Sandbox{Read: []string{"~"}, Partial: true}, nil, nil)
		w.fails(err, "only namespaces can hide")
		listed := w.listen("tcp", "127.0.0.1:0")
		if landlockABI() >= abiTCP {
			closed = append(closed, "dial tcp "+w.listen("tcp", "127.0.0.1:0"))
		}
		if landlockABI() >= abiScopes {
			closed = append(closed, fmt.Sprint("signal ", bystander))
		}
		if landlockABI() < abiTruncate {
			open = slices.DeleteFunc(open, func(attempt string) bool { return attempt == "truncate file" })
		}
		sandbox.Partial = true
		w.doors(sandbox, []string{listed}, append(open, "dial tcp "+listed), closed)

		w = newWorld(t)
		open, closed = w.settleIn()
		fence := config.Sandbox{Base: "fence", Partial: true}
		box, _, err := w.plan([]string{"true"}, fence)
		must(t, err)
		must(t, box.probe(t.Context()))
		w.doors(fence, nil, open, append([]string{"write %/user/.zshenv"}, closed...))
	})
}

func TestWithoutLandlock(t *testing.T) {
	if !apart(t) {
		return
	}
	newestABI = 1
	w := newWorld(t)
	sandbox, open, closed, _ := w.furnish()
	_, err := w.attempt(sandbox, nil, nil)
	w.fails(err, "Landlock", "Linux 5.19", "partial = true")
	sandbox.Partial = true
	w.doors(sandbox, nil, open, closed)
}

func TestFailedExecIsAnError(t *testing.T) {
	if !apart(t) {
		return
	}
	w := newWorld(t)
	w.create("server: #!/nowhere/python")
	box, filled, err := w.plan([]string{"%/server"}, config.Sandbox{})
	must(t, err)
	_, err = box.Start(exec.Command(filled.Command), proc.Heritage{}, greeter{})
	w.fails(err, "cannot run %/server", "interpreter")
}

// A 32-bit or x32 program numbers its calls differently, and Go cannot make those calls.
func TestFilterKnowsOneArchitecture(t *testing.T) {
	if architecture() == 0 {
		t.Skip("no filter for this architecture")
	}
	var program []bpf.Instruction
	for _, step := range new(plan).program() {
		program = append(program, bpf.RawInstruction{Op: step.Code, Jt: step.Jt, Jf: step.Jf, K: step.K}.Disassemble())
	}
	machine, err := bpf.NewVM(program)
	must(t, err)
	for _, c := range [][3]uint32{
		{unix.SYS_GETPID, architecture(), unix.SECCOMP_RET_ALLOW},
		{unix.SYS_GETPID | 0x40000000, architecture(), unix.SECCOMP_RET_ERRNO | uint32(unix.ENOSYS)},
		{unix.SYS_GETPID, unix.AUDIT_ARCH_I386, unix.SECCOMP_RET_KILL_PROCESS},
		{unix.SYS_GETPID, unix.AUDIT_ARCH_ARM, unix.SECCOMP_RET_KILL_PROCESS},
	} {
		got, err := machine.Run(binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(nil, c[0]), c[1]))
		if err != nil || int64(got) != int64(c[2]) {
			t.Errorf("%#x: got %#x, %v", c, got, err)
		}
	}
}
