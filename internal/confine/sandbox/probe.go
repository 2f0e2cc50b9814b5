package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/mcpguard/mcpguard/internal/home"
	"github.com/mcpguard/mcpguard/internal/home/config"
	"github.com/mcpguard/mcpguard/internal/sys/proc"
)

// The probe is this same program. It makes the attempts in its arguments, and prints those that succeed.
const probeFlag = "--mcpguard-probe"

func init() {
	if len(os.Args) < 2 || os.Args[1] != probeFlag {
		return
	}
	for _, attempt := range os.Args[2:] {
		if succeeds(attempt) {
			fmt.Println(attempt)
		}
	}
	fmt.Print(probeFlag)
	syscall.Exit(0)
}

// succeeds makes an attempt of the form "VERB NETWORK TARGET". It reads no secret and changes nothing.
func succeeds(attempt string) bool {
	words := append(strings.SplitN(attempt, " ", 3), "", "")
	verb, network, target := words[0], words[1], words[2]
	var opened io.Closer
	var err error
	switch verb {
	case "read":
		opened, err = os.OpenFile(target, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	case "write":
		opened, err = os.OpenFile(target, os.O_WRONLY|syscall.O_NONBLOCK, 0)
		if isDir(target) {
			var made *os.File
			if made, err = os.CreateTemp(target, ".mcpguard-probe-"); err == nil {
				opened, err = made, os.Remove(made.Name())
			}
		}
	case "watch":
		opened, err = os.Open("/proc/" + target + "/mem")
		if err == nil && target == strconv.Itoa(os.Getpid()) { // the number is its own in here
			err = errors.Join(os.ErrNotExist, opened.Close())
		}
	default:
		opened, err = net.Dial(network, target) //nolint:gosec // a listener of the probe's own
	}
	return err == nil && opened.Close() == nil
}

// attempts lists what the walls are meant to stop. whole is false where Landlock is all that there is.
func (b *Box) attempts(whole bool) (all []string, err error) {
	canary := filepath.Join(b.run, "canary")
	if err := os.WriteFile(canary, []byte("closed"), 0o600); err != nil {
		return nil, err
	}
	all = []string{"read - " + canary, "write - " + canary}
	if runtime.GOOS == "linux" {
		all = append(all, "watch - "+strconv.Itoa(os.Getpid()))
	}
	for _, g := range b.Grants {
		if !g.Wall || g.Link || g.Soft && !whole {
			continue
		}
		all = append(all, "write - "+g.Path)
		inside := append([]string{g.Path}, children(g.Path)...)
		if at := slices.IndexFunc(inside, isFile); at >= 0 && !b.covers(inside[at], false) {
			all = append(all, "read - "+inside[at])
		}
	}
	// No longer than the name of the daemon's socket, and one by which uninstall knows what a killed probe has left.
	doors := [][2]string{{"unix", filepath.Join(b.Home, "probe."+filepath.Base(b.run)[:5])}}
	if strings.Contains(b.needs.getenv("DBUS_SESSION_BUS_ADDRESS"), "abstract=") {
		doors = append(doors, [2]string{"unix", "@" + filepath.Base(b.run)})
	}
	if whole && !b.online {
		doors = append(doors, [2]string{"tcp", "127.0.0.1:0"})
	}
	for _, door := range doors {
		l, err := net.Listen(door[0], door[1])
		if err != nil {
			return nil, err
		}
		b.held, all = append(b.held, l), append(all, "reach "+door[0]+" "+l.Addr().String())
	}
	return all, nil
}

// Probe builds a server's walls around a probe, and fails if any of its attempts gets through.
func Probe(ctx context.Context, h home.Dir, walls *config.Sandbox, filled config.Filled, session []string) (err error) {
	filled.Command, err = os.Executable()
	if err != nil {
		return err
	}
	filled.Args = nil
	b, err := New(h, &config.Server{Name: ".probe", Launch: config.Launch{Sandbox: walls}}, filled, session)
	if err != nil {
		return err
	}
	defer b.Close()
	return b.probe(ctx)
}

func (b *Box) probe(ctx context.Context) error {
	enforced, missing := abilities()
	if !slices.Contains(enforced, "files") {
		return errors.New("this machine lacks " + strings.Join(missing, "; "))
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	attempts, err := b.attempts(slices.Contains(enforced, "network"))
	if err != nil {
		return fmt.Errorf("cannot prepare the probe: %w", err)
	}
	if r, _ := follow(self); !b.covers(r.end, false) {
		b.own(self, false)
	}
	read, write, err := os.Pipe()
	if err != nil {
		return err
	}
	defer read.Close()
	cmd := exec.Command(self, append([]string{probeFlag}, attempts...)...)
	cmd.Stdout, cmd.Stderr, cmd.Dir, cmd.Env = write, write, b.Dir, []string{"GOMAXPROCS=1"}
	_, err = b.Start(cmd, proc.Heritage{Umask: 0o077}, noProxy{})
	if err := errors.Join(err, write.Close()); err != nil {
		return err
	}
	defer context.AfterFunc(ctx, func() { _ = cmd.Process.Kill() })()
	out, _ := io.ReadAll(read)
	through, finished := strings.CutSuffix(string(out), probeFlag)
	if err := cmd.Wait(); !finished {
		return fmt.Errorf("the probe did not finish (%w): %s", cmp.Or(err, io.ErrUnexpectedEOF), out)
	}
	if words := strings.SplitN(strings.SplitN(through, "\n", 2)[0], " ", 3); len(words) == 3 {
		return fmt.Errorf("a probe inside the walls could still %s %s", words[0], words[2])
	}
	return nil
}

type noProxy struct{}

func (noProxy) Serve(net.Listener)                                      {}
func (noProxy) Forwards() []string                                      { return nil }
func (noProxy) Forward(net.Listener, string)                            {}
func (noProxy) RefuseLookups(net.PacketConn)                            {}
func (noProxy) Environment(_, _ string, env []string) ([]string, error) { return env, nil }
