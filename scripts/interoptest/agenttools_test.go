//go:build interop && linux

package interoptest

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/mcpguard/mcpguard/internal/testkit/registrytest"
)

// Each script runs behind the wall with the whole network, and then with one host.
func TestToolsWorkBehindRun(t *testing.T) {
	if ranAsUser(t) {
		return
	}
	m := newUser(t)
	m.home = "/srv/tmp/user" // as in passwd
	m.env = append(m.env, "HOME="+m.home, "npm_config_offline=false", "GOTOOLCHAIN=local", "GOFLAGS=-buildvcs=false",
		"PATH="+searchPath+":"+os.Getenv("INTEROP_GO"))
	m.write(filepath.Join(m.home, ".gitconfig"), "[user]\nname = A\nemail = a@example.com\n")
	m.run("git", "init", "-q", "--initial-branch=main")
	both := func(host string, script func(round int) string, check func(round int, out string)) {
		for round, flags := range [][]string{nil, {"--host", host}} {
			out, _ := m.run(slices.Concat([]string{"mcpguard", "run"}, flags, []string{"--", "sh", "-ec", script(round)})...)
			check(round, out)
		}
	}

	registry := registrytest.New()
	defer registry.Close()
	m.write(filepath.Join(m.home, ".npmrc"), registry.NPMRC())
	m.write(filepath.Join(m.project, "package.json"), "{}")
	m.write(filepath.Join(m.project, "go.mod"), "module shop\n")
	m.write(filepath.Join(m.project, "main.go"), "package main\n\nfunc main() { println() }\n")
	m.write(filepath.Join(m.project, ".gitignore"), "node_modules\nshop\n")
	both(strings.TrimPrefix(registry.URL, "http://"), func(round int) string {
		registry.Publish(registrytest.Package{Name: fmt.Sprint("part", round), Version: "1.0.0", Program: "console.log('installed')"})
		return fmt.Sprintf("rm -f shop; go build; ./shop; npm install --no-audit part%d; npx part%[1]d; git add .; git commit -m %[1]d", round)
	}, func(round int, out string) {
		if last, _ := m.run("git", "log", "-1", "--format=%s"); !strings.Contains(out, "installed") || last != fmt.Sprintln(round) {
			t.Errorf("the last commit is %q, after:\n%s", last, out)
		}
	})

	remote, key := filepath.Join(m.root, "remote.git"), filepath.Join(m.home, ".ssh", "id_ed25519")
	m.run("git", "init", "-q", "--bare", remote)
	address := m.sshTo(key)
	m.run("cat", key)
	both(address, func(round int) string {
		return fmt.Sprintf("if cat %s; then exit 1; fi; git push ssh://%s%s main:round%d", key, address, remote, round)
	}, func(round int, _ string) {
		m.run("git", "-C", remote, "rev-parse", "--verify", fmt.Sprint("round", round))
	})
}

// sshTo makes a key, gives it to an ssh-agent, and returns the address of an sshd that takes it.
func (m *machine) sshTo(key string) string {
	socket, hostKey := filepath.Join(m.root, "agent"), filepath.Join(m.root, "host")
	m.write(filepath.Join(m.home, ".ssh", "config"), "BatchMode yes\n")
	m.env = append(m.env, "SSH_AUTH_SOCK="+socket)
	m.start(m.command(m.t.Context(), "ssh-agent", "-D", "-a", socket))
	for _, path := range []string{key, hostKey} {
		m.run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", path)
	}
	waitFor(m.t, "ssh-agent", func() bool { return m.command(m.t.Context(), "ssh-add", key).Run() == nil })

	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(m.t, err)
	m.t.Cleanup(func() { _ = listener.Close() })
	m.write(filepath.Join(m.home, ".ssh", "known_hosts"),
		fmt.Sprintf("[127.0.0.1]:%d %s", listener.Addr().(*net.TCPAddr).Port, m.read(hostKey+".pub")))
	bin, settings := os.Getenv("INTEROP_SSH"), filepath.Join(m.root, "sshd_config")
	m.write(settings, fmt.Sprintf("HostKey %s\nAuthorizedKeysFile %s.pub\nStrictModes no\nPasswordAuthentication no\n"+
		"SshdSessionPath %[3]s/../libexec/sshd-session\nSshdAuthPath %[3]s/../libexec/sshd-auth\n", hostKey, key, bin))
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			file, _ := conn.(*net.TCPConn).File()
			sshd := exec.CommandContext(m.t.Context(), filepath.Join(bin, "sshd"), "-i", "-f", settings, "-E", settings+".log")
			sshd.Stdin, sshd.Stdout = file, file
			_, _, _ = sshd.Run(), file.Close(), conn.Close()
		}
	}()
	return listener.Addr().String()
}
