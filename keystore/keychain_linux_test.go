package keystore

import (
	"context"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/mcpguard/mcpguard/internal/testkit/keychaintest"
)

func TestGnomeKeyring(t *testing.T) {
	ctx, session := t.Context(), keychaintest.New(t)
	s := Open(t.TempDir(), OS)
	state := func(kind Kind, failure error, fix string) {
		t.Helper()
		if got := Detect(ctx); got != kind {
			t.Fatalf("Detect = %s, want %s", got, kind)
		}
		_, err := s.Get(ctx, "absent")
		wantError(t, err, failure, fix)
	}
	state(File, ErrUnavailable, "secret move file")
	session.StartBus()
	state(File, ErrUnavailable, "secret move file")
	session.StartKeyring()
	state(OS, ErrNotFound, "secret set absent")
	contract(t, s)

	other := Open(t.TempDir(), OS)
	must(t, other.Set(ctx, "n1", "another home's"))
	wantValue(t, s, "n1", "1")

	session.Lock()
	state(OS, ErrLocked, "unlock it")
	wantError(t, s.Set(ctx, "n1", "new"), ErrLocked, "unlock it")
	wantError(t, s.Delete(ctx, "n1"), ErrLocked, "unlock it")
	if list, err := s.List(); len(list) != 8 {
		t.Errorf("List while locked = %v, %v", list, err)
	}

	session.Stop()
	state(File, ErrUnavailable, "secret move file")
	session.StartBus()
	session.StartKeyring()
	wantValue(t, s, "n1", "1")
}

func TestItemFromAnotherTool(t *testing.T) {
	session := keychaintest.New(t)
	if _, err := exec.LookPath("secret-tool"); err != nil {
		t.Skip("needs secret-tool")
	}
	session.StartBus()
	session.StartKeyring()
	dir := t.TempDir()
	cmd := exec.CommandContext(t.Context(), "secret-tool", "store", "--label=x", "service", "mcpguard", "username", "a"+itemSuffix(dir, ""), "extra", "1")
	cmd.Env = []string{"HOME=" + dir, "DBUS_SESSION_BUS_ADDRESS=" + os.Getenv("DBUS_SESSION_BUS_ADDRESS")}
	cmd.Stdin = strings.NewReader("theirs")
	must(t, cmd.Run())
	s := Open(dir, OS)
	wantValue(t, s, "a", "theirs")
	must(t, s.Set(t.Context(), "a", "ours"))
	must(t, s.Delete(t.Context(), "a"))
	_, err := s.Get(t.Context(), "a")
	wantError(t, err, ErrNotFound, "a")
}

func TestSilentBusTimesOut(t *testing.T) {
	path := filepath.Join(t.TempDir(), "bus")
	listener, err := new(net.ListenConfig).Listen(t.Context(), "unix", path)
	must(t, err)
	defer func() { _ = listener.Close() }()
	t.Setenv("DBUS_SESSION_BUS_ADDRESS", "unix:path="+path)
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	_, err = Open(t.TempDir(), OS).Get(ctx, "a")
	wantError(t, err, ErrTimeout, "try again")
	if Detect(ctx) != OS {
		t.Error("a slow keychain was taken for none")
	}
}
