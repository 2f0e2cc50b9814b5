// Package keychaintest runs a real gnome-keyring for a test, on a private bus with a throw-away HOME.
package keychaintest

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"time"

	"github.com/godbus/dbus/v5"
	ss "github.com/zalando/go-keyring/secret_service"
)

// The bus has no service folders, so it can start nothing that is installed on the machine.
const busConfig = `<busconfig><type>session</type><listen>ADDRESS</listen><auth>EXTERNAL</auth>
<policy context="default"><allow send_destination="*"/><allow receive_sender="*"/><allow own="*"/></policy></busconfig>`

// T is the part of a test that a Session needs, so that the soak can have one too.
type T interface {
	Helper()
	Skip(args ...any)
	Fatal(args ...any)
	Cleanup(do func())
	Setenv(key, value string)
	Context() context.Context
}

// Session is a desktop session in which nothing runs yet.
type Session struct {
	t            T
	dir, address string
	running      []*exec.Cmd
}

// New points the test at a private bus address, or skips it where the programs are not installed.
func New(t T) *Session {
	t.Helper()
	for _, program := range []string{"dbus-daemon", "gnome-keyring-daemon"} {
		if _, err := exec.LookPath(program); err != nil || runtime.GOOS != "linux" {
			t.Skip("needs Linux and " + program)
		}
	}
	dir, err := os.MkdirTemp("", "bus") // t.TempDir can be too long for a socket
	s := &Session{t: t, dir: dir, address: "unix:path=" + dbus.EscapeBusAddressValue(filepath.Join(dir, "bus"))}
	s.check(err)
	t.Cleanup(func() {
		s.Stop()
		_ = os.RemoveAll(dir)
	})
	t.Setenv("DBUS_SESSION_BUS_ADDRESS", s.address)
	return s
}

// StartBus starts the bus, with no keyring on it.
func (s *Session) StartBus() {
	config := filepath.Join(s.dir, "bus.conf")
	s.check(os.WriteFile(config, []byte(strings.Replace(busConfig, "ADDRESS", s.address, 1)), 0o600))
	s.start("dbus-daemon", "--nofork", "--config-file="+config)
	s.await("org.freedesktop.DBus", "/", "org.freedesktop.DBus.GetId")
}

// StartKeyring starts the keyring, unlocked, with whatever it held before.
func (s *Session) StartKeyring() {
	s.start("gnome-keyring-daemon", "--foreground", "--unlock", "--components=secrets")
	s.await("org.freedesktop.secrets", login, "org.freedesktop.DBus.Properties.Get",
		"org.freedesktop.Secret.Collection", "Locked")
}

const password = "test"

const login dbus.ObjectPath = "/org/freedesktop/secrets/collection/login"

// Connect is for a test that plays the keyring itself.
func (s *Session) Connect() *dbus.Conn {
	conn, err := dbus.Connect(s.address, dbus.WithContext(s.t.Context()))
	s.check(err)
	return conn
}

// Lock locks the keyring.
func (s *Session) Lock() {
	s.await("org.freedesktop.secrets", "/org/freedesktop/secrets", "org.freedesktop.Secret.Service.Lock",
		[]dbus.ObjectPath{login})
}

// Unlock does what the user's password does.
func (s *Session) Unlock() {
	conn := s.Connect()
	defer conn.Close()
	service := conn.Object("org.freedesktop.secrets", "/org/freedesktop/secrets")
	secret := ss.NewSecret("", password)
	s.check(service.Call("org.freedesktop.Secret.Service.OpenSession", 0, "plain", dbus.MakeVariant("")).
		Store(new(dbus.Variant), &secret.Session))
	s.check(service.Call("org.gnome.keyring.InternalUnsupportedGuiltRiddenInterface.UnlockWithMasterPassword", 0,
		login, secret).Err)
}

// Stall keeps the keyring from answering for some seconds from now.
func (s *Session) Stall(seconds int) {
	keyring := strconv.Itoa(s.running[len(s.running)-1].Process.Pid)
	s.check(exec.CommandContext(s.t.Context(), "sh", "-c",
		`kill -STOP "$0"; (sleep "$1"; kill -CONT "$0") >/dev/null 2>&1 &`, keyring, strconv.Itoa(seconds)).Run())
}

// Stop ends the keyring and the bus.
func (s *Session) Stop() {
	for _, cmd := range s.running {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	}
	s.running = nil
	_ = os.Remove(filepath.Join(s.dir, "bus"))
}

func (s *Session) start(program string, args ...string) {
	cmd := exec.CommandContext(s.t.Context(), program, args...)
	cmd.Env = []string{"HOME=" + s.dir, "XDG_RUNTIME_DIR=" + s.dir, "DBUS_SESSION_BUS_ADDRESS=" + s.address}
	cmd.Stdin = strings.NewReader(password)
	s.check(cmd.Start())
	s.running = append(s.running, cmd)
}

// await repeats a call until it succeeds.
func (s *Session) await(service string, path dbus.ObjectPath, method string, args ...any) {
	for start := time.Now(); ; time.Sleep(20 * time.Millisecond) {
		conn, err := dbus.Connect(s.address)
		if err == nil {
			err = conn.Object(service, path).Call(method, 0, args...).Err
			_ = conn.Close()
		}
		if err == nil || time.Since(start) > time.Minute {
			s.check(err)
			return
		}
	}
}

func (s *Session) check(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}
