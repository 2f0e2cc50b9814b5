//go:build unix

package e2e

import (
	"crypto/rand"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/mcpguard/mcpguard/keystore"
)

const usesTok = `env = { TOKEN = "${secret:tok}" }`

func (w *world) setTok(value string, flags ...string) {
	cmd := w.command(append([]string{"secret", "set", "tok"}, flags...)...)
	cmd.Stdin = strings.NewReader(value)
	must(w.T, cmd.Run())
}

// doesNotStart opens a session that must be refused with no process started.
func (w *world) doesNotStart(says ...string) {
	w.Helper()
	e := w.connect()
	e.send(initialize)
	w.contains(field(e.next(), "error", "message"), says...)
	_ = w.puppets.SetDeadline(time.Now().Add(50 * time.Millisecond))
	if _, err := w.puppets.Accept(); !errors.Is(err, os.ErrDeadlineExceeded) {
		w.Fatalf("a server started: %v", err)
	}
}

func (w *world) startsWith(value string) (*editor, *server) {
	w.Helper()
	e, s := w.open("t")
	if s.getenv("TOKEN") != value {
		w.Fatal("the server did not get the secret")
	}
	e.works(s, "t")
	return e, s
}

func TestAKeyOfAnotherStageStartsNothing(t *testing.T) {
	live := "sk_live_" + rand.Text()
	for name, c := range map[string]struct {
		value, config string
		flags         []string
	}{
		"given":    {value: rand.Text(), flags: []string{"--stage", "prod"}},
		"inferred": {value: live},
		"command":  {value: live, config: "[secrets.tok]\ncommand = ['echo', '" + live + "']"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, usesTok, `stage = "dev"`, c.config)
			if c.config == "" {
				w.setTok(c.value, c.flags...)
			}
			w.doesNotStart("secret tok", "prod", "stage is dev")
			w.configure(usesTok, `stage = "prod"`, c.config)
			w.status()
			w.startsWith(c.value)
		})
	}
}

func TestAServerEndsWithItsSecret(t *testing.T) {
	for name, c := range map[string]struct {
		end  func(*world)
		says string
	}{
		"removed":  {func(w *world) { w.run("secret", "rm", "tok") }, "not set"},
		"restaged": {func(w *world) { w.setTok(rand.Text(), "--stage", "prod") }, "is for prod"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, usesTok, `stage = "dev"`)
			e, s := w.startsWith(w.setSecret("tok"))
			c.end(w)
			e.send(call(2, "t"))
			w.contains(e.next(), "mcpguard/refusal", c.says)
			w.gone(s.PID)
			w.doesNotStart(c.says, "mcpguard secret set tok")
		})
	}
}

func TestAnExpiredSecretEndsItsServerAndIsErased(t *testing.T) {
	w := newWorld(t, usesTok)
	w.run("daemon", "start")
	value := rand.Text()
	w.setTok(value, "--expires", "5s")
	e, s := w.startsWith(value)
	pass(e.peer, s.peer, call(1, "t"))
	w.gone(s.PID) // with a call in flight, and nothing sent to prompt it
	w.contains(e.next(), "mcpguard/refusal")
	w.doesNotStart("secret tok expired", "mcpguard secret set tok")
	w.contains(w.run("status"), "Needs you", "expired")
	_, err := keystore.Open(filepath.Join(w.home, "keystore"), keystore.File).Get(t.Context(), "tok")
	if !errors.Is(err, keystore.ErrNotFound) {
		t.Errorf("the value was not erased: %v", err)
	}
	w.startsWith(w.setSecret("tok"))
}
