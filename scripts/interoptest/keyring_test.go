//go:build interop && linux

package interoptest

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

const loginKeyring = "/org/freedesktop/secrets/collection/login"

// startKeyring gives the machine a session bus, and an unlocked gnome-keyring on it.
func (m *machine) startKeyring() {
	m.t.Helper()
	bus := filepath.Join(m.root, "bus")
	m.env = append(m.env, "XDG_RUNTIME_DIR="+m.root)
	m.start(m.command(context.Background(), "dbus-daemon", "--session", "--nofork", "--address=unix:path="+bus))
	waitFor(m.t, "the bus", func() bool {
		return m.command(m.t.Context(), "dbus-send", "--print-reply", "--dest=org.freedesktop.DBus", "/", "org.freedesktop.DBus.GetId").Run() == nil
	})

	keyring := m.command(context.Background(), "gnome-keyring-daemon", "--foreground", "--unlock", "--components=secrets")
	keyring.Stdin = strings.NewReader(rand.Text())
	m.start(keyring)
	// Asking the service itself would make the bus start a second, locked one.
	waitFor(m.t, "the keyring", func() bool {
		owned, _ := m.run("dbus-send", "--print-reply", "--dest=org.freedesktop.DBus", "/",
			"org.freedesktop.DBus.NameHasOwner", "string:org.freedesktop.secrets")
		return strings.Contains(owned, "true")
	})
}

func (m *machine) askKeyring(object, method string, args ...string) string {
	m.t.Helper()
	stdout, _ := m.run(append([]string{"dbus-send", "--print-reply", "--dest=org.freedesktop.secrets", object, method}, args...)...)
	return stdout
}

// addServerWithToken stores a new token in a real keyring. The server "everything" gets it,
// prints it on stderr, and writes its digest to the project's file "digest".
func (m *machine) addServerWithToken() (token string, command []string) {
	m.t.Helper()
	m.startKeyring()
	token = rand.Text() // in no known format, so only its value can give it away
	m.runWithInput(token+"\n", "mcpguard", "secret", "set", "api")
	items := m.askKeyring(loginKeyring, "org.freedesktop.DBus.Properties.Get", "string:org.freedesktop.Secret.Collection", "string:Items")
	if !strings.Contains(items, loginKeyring+"/") {
		m.t.Fatalf("the keyring has no item: %s", items)
	}
	m.run("mcpguard", "add", "everything", "--env", "API_VALUE=${secret:api}", "--", "sh", "-c",
		`printf %s "$API_VALUE" | sha256sum >digest; echo "started with $API_VALUE" >&2; exec mcp-server-everything`)
	return token, []string{"mcpguard", "connect", "everything"}
}

func TestKeyringTokenReachesOnlyTheServer(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	token, command := m.addServerWithToken()
	c := m.open(typescript, command)

	if got := m.read(filepath.Join(m.project, "digest")); !strings.HasPrefix(got, fmt.Sprintf("%x", sha256.Sum256([]byte(token)))) {
		t.Error("the server did not get the token")
	}
	env := c.do(call("get-env", `{}`))
	expect(t, env, "API_VALUE")
	if strings.Contains(env.String(), token) {
		t.Errorf("the token came back unmasked: %s", env)
	}

	waitFor(t, "the server's stderr", func() bool { return strings.Contains(m.read(c.stderr), "started with ") })
	m.run("mcpguard", "daemon", "stop")
	if files := m.filesWith(token); len(files) > 0 {
		t.Errorf("the token is in %v", files)
	}
}

func TestLockedKeyringNamesTheFix(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	_, command := m.addServerWithToken()
	m.askKeyring("/org/freedesktop/secrets", "org.freedesktop.Secret.Service.Lock", "array:objpath:"+loginKeyring)

	for name, lib := range libraries {
		_, handshake := m.connect(lib, command)
		if handshake.Error == nil || !strings.Contains(strings.ToLower(handshake.Error.Message), "unlock") {
			t.Errorf("%s: want an error that says to unlock the keyring, got %s", name, handshake)
		}
	}
	if _, err := os.Stat(filepath.Join(m.project, "digest")); err == nil {
		t.Error("the server started without its token")
	}
	if screen, _ := m.run("mcpguard", "status"); !strings.Contains(screen, "locked") {
		t.Errorf("status does not show the locked keyring:\n%s", screen)
	}
}

// filesWith searches the whole machine, the stderr of what it started included.
func (m *machine) filesWith(text string) (paths []string) {
	m.t.Helper()
	must(m.t, filepath.WalkDir(m.root, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() && strings.Contains(m.read(path), text) {
			paths = append(paths, path)
		}
		return err
	}))
	return paths
}
