package desktop

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/godbus/dbus/v5"

	"github.com/mcpguard/mcpguard/internal/testkit/keychaintest"
)

func TestBusAddress(t *testing.T) {
	for _, c := range []struct{ given, xdg, want string }{
		{"unix:path=/given", "/xdg", "unix:path=/given"},
		{"", "/x;y", "unix:path=/x%3by/bus;unix:path=/user/bus"},
		{"", "", "unix:path=/user/bus"},
		{"autolaunch:", "", "unix:path=/user/bus"},
	} {
		env := map[string]string{"DBUS_SESSION_BUS_ADDRESS": c.given, "XDG_RUNTIME_DIR": c.xdg}
		if got := address(func(name string) string { return env[name] }, "/user"); got != c.want {
			t.Errorf("%v: %s", c, got)
		}
	}
}

func TestBusIsFoundWithoutItsVariable(t *testing.T) {
	keychaintest.New(t).StartBus()
	runtimeDir := filepath.Dir(strings.TrimPrefix(os.Getenv("DBUS_SESSION_BUS_ADDRESS"), "unix:path="))
	env := map[string]string{"XDG_RUNTIME_DIR": t.TempDir()}
	conn, err := dbus.Connect(address(func(name string) string { return env[name] }, runtimeDir))
	if err != nil {
		t.Fatal(err)
	}
	_ = conn.Close()
}
