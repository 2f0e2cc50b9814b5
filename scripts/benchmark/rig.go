package main

import (
	"bufio"
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
)

// rig starts the routes to the server, in a throw-away home.
type rig struct {
	self, mcpguard string
	home, secret   string
	keys           string // end the config, in the table of its server
	starting       sync.Mutex
	started        []*exec.Cmd
}

func newRig(mcpguard string) (*rig, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	home, err := os.MkdirTemp("", "bench")
	if err != nil {
		return nil, err
	}
	r := &rig{self: self, mcpguard: mcpguard, home: home, secret: rand.Text()}
	return r, os.Mkdir(r.project(), 0o700)
}

// project is where every command runs.
func (r *rig) project() string { return filepath.Join(r.home, "project") }

func (r *rig) direct(ctx context.Context) (*client, error) {
	return r.connect("direct", r.withSecret(r.command(ctx, r.self, "server")))
}

func (r *rig) relayed(ctx context.Context) (*client, error) {
	socket := filepath.Join(r.home, "relay.sock")
	_, stdout, err := r.start(r.withSecret(r.command(ctx, r.self, "far-relay", socket)))
	if err != nil {
		return nil, err
	}
	if _, err := bufio.NewReader(stdout).ReadString('\n'); err != nil {
		return nil, fmt.Errorf("the relay did not start: %w", err)
	}
	return r.connect("socket relays", r.command(ctx, r.self, "near-relay", socket))
}

func (r *rig) piped(ctx context.Context) (*client, error) {
	return r.connect("pipe relays", r.withSecret(r.command(ctx, r.self, "pipe-relay", "pipe-relay", "server")))
}

// hardened has the server confined, with a second secret that is brokered.
func (r *rig) hardened(ctx context.Context) (*client, error) {
	r.keys = "env.API_KEY = '${secret:api}'\nsandbox.broker.api = ['api.invalid']\n"
	if err := r.configure(ctx); err != nil {
		return nil, err
	}
	if _, err := r.run(ctx, rand.Text(), "secret", "set", "api"); err != nil {
		return nil, err
	}
	c, err := r.connect("mcpguard", r.command(ctx, r.mcpguard, "connect", "bench"))
	if err != nil {
		return nil, err
	}
	return c, r.checkMasked(c)
}

// configure gives mcpguard the server and its secret. args are the server's.
func (r *rig) configure(ctx context.Context, args ...string) error {
	// Named outright, the file store keeps the benchmark out of the real keychain on every system.
	config := fmt.Sprintf(`version = 1
keystore = "file"

[servers.bench]
command = %q
args = ["server", %q]
env.%s = "${secret:bench}"
%s`, r.self, strings.Join(args, " "), secretVariable, r.keys)
	folder := filepath.Join(r.home, ".mcpguard")
	if err := errors.Join(os.RemoveAll(folder), os.Mkdir(folder, 0o700),
		os.WriteFile(filepath.Join(folder, "config.toml"), []byte(config), 0o600)); err != nil {
		return err
	}
	_, err := r.run(ctx, r.secret, "secret", "set", "bench")
	return err
}

func (r *rig) checkMasked(c *client) error {
	answer, _, err := c.call(secretTool)
	if err == nil && (!bytes.HasPrefix(answer, []byte(answerStart)) || bytes.Contains(answer, []byte(r.secret))) {
		err = fmt.Errorf("mcpguard did not mask the secret: %s", answer)
	}
	return err
}

// checkAudited fails unless the log has at least that many calls that went well.
func (r *rig) checkAudited(ctx context.Context, calls int) error {
	log, err := r.run(ctx, "", "log", "--json")
	if logged := bytes.Count(log, []byte(`"outcome":"ok"`)); err == nil && logged < calls {
		err = fmt.Errorf("the audit log has %d of %d calls", logged, calls)
	}
	return err
}

// hangUp ends what the rig has started, which the daemon is not among.
func (r *rig) hangUp() {
	for _, cmd := range r.started {
		_ = cmd.Process.Kill() // a server ends when its input does
	}
	for _, cmd := range r.started {
		_ = cmd.Wait()
	}
	r.started = nil
}

func (r *rig) stop() error {
	r.hangUp()
	_, err := r.run(context.Background(), "", "daemon", "stop")
	return err
}

func (r *rig) close() error { return errors.Join(r.stop(), os.RemoveAll(r.home)) }

type report struct {
	Daemon   struct{ PID int }
	Sessions []struct{ State string }
}

func (r *rig) status(ctx context.Context) (status report, err error) {
	output, err := r.run(ctx, "", "status", "--json")
	return status, errors.Join(err, json.Unmarshal(output, &status))
}

func (r *rig) command(ctx context.Context, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir = r.project()
	cmd.Env = []string{
		"PATH=" + os.Getenv("PATH"), // for Node
		"HOME=" + r.home,
		"USERPROFILE=" + r.home,
		"DBUS_SESSION_BUS_ADDRESS=unix:path=" + filepath.Join(r.home, "no-bus"),
	}
	return cmd
}

func (r *rig) withSecret(cmd *exec.Cmd) *exec.Cmd {
	cmd.Env = append(cmd.Env, secretVariable+"="+r.secret)
	return cmd
}

// run runs one of mcpguard's commands.
func (r *rig) run(ctx context.Context, input string, args ...string) ([]byte, error) {
	cmd := r.command(ctx, r.mcpguard, args...)
	cmd.Stdin = strings.NewReader(input)
	output, err := cmd.CombinedOutput()
	if err != nil {
		return nil, fmt.Errorf("mcpguard %s: %w\n%.1000s", strings.Join(args, " "), err, output)
	}
	return output, nil
}

func (r *rig) start(cmd *exec.Cmd) (io.Writer, io.Reader, error) {
	stdin, stdout, err := startPiped(cmd)
	if err == nil {
		r.starting.Lock()
		defer r.starting.Unlock()
		r.started = append(r.started, cmd)
	}
	return stdin, stdout, err
}

func (r *rig) connect(route string, cmd *exec.Cmd) (*client, error) {
	stdin, stdout, err := r.start(cmd)
	if err != nil {
		return nil, err
	}
	return newClient(route, pipes{stdin, bufio.NewReaderSize(stdout, 24<<20)})
}
