package secrets

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/mcpguard/mcpguard/internal/home"
	"github.com/mcpguard/mcpguard/internal/home/config"
	"github.com/mcpguard/mcpguard/internal/testkit/keychaintest"
	"github.com/mcpguard/mcpguard/keystore"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newHome(t *testing.T, text string) home.Dir {
	t.Helper()
	h := home.Dir(t.TempDir())
	must(t, os.WriteFile(h.Config(), []byte(text), 0o600))
	return h
}

func load(t *testing.T, h home.Dir) *config.Config {
	t.Helper()
	cfg, err := config.Load(h.Config())
	must(t, err)
	return cfg
}

// holds checks a keystore's value; "" is none.
func holds(t *testing.T, h home.Dir, kind keystore.Kind, name, want string) {
	t.Helper()
	got, err := keystore.Open(h.Keystore(), kind).Get(t.Context(), name)
	if got != want || err != nil && !errors.Is(err, keystore.ErrNotFound) {
		t.Fatalf("%s in %s = %q, %v; want %q", name, kind, got, err, want)
	}
}

func keychain(t *testing.T) *keychaintest.Session {
	t.Helper()
	session := keychaintest.New(t)
	session.StartBus()
	session.StartKeyring()
	return session
}

func TestReadBeforeAndAfterTheChoice(t *testing.T) {
	h := newHome(t, "")
	stale := load(t, h)
	if _, err := Read(t.Context(), h, stale, "a", nil); !errors.Is(err, keystore.ErrNotFound) || !strings.Contains(err.Error(), "secret set a") {
		t.Fatal(err)
	}
	must(t, config.SetKeystore(t.Context(), h.Config(), "file"))
	must(t, Set(t.Context(), h, "a", "one", io.Discard))
	if got, err := Read(t.Context(), h, stale, "a", nil); got != "one" {
		t.Fatal(got, err)
	}
}

func TestReadCommand(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("needs sh")
	}
	h := newHome(t, "[secrets.a]\ncommand = ['sh', '-c', 'echo $GIVEN']\n")
	if got, err := Read(t.Context(), h, load(t, h), "a", []string{"GIVEN=one"}); got != "one" {
		t.Fatal(got, err)
	}
}

func TestChoiceIsSaidOnceAndKept(t *testing.T) {
	session, h := keychain(t), newHome(t, "")
	var first, later strings.Builder
	must(t, Set(t.Context(), h, "a", "one", &first))
	must(t, Set(t.Context(), h, "b", "two", &later))
	if !strings.Contains(first.String(), "in the OS keychain") || later.Len() > 0 || load(t, h).Keystore != "os" {
		t.Fatalf("said %q, then %q", &first, &later)
	}
	session.Stop()
	for range 2 { // the second time, the config has lost the choice
		if err := Set(t.Context(), h, "c", "three", io.Discard); !errors.Is(err, keystore.ErrUnavailable) {
			t.Fatal(err)
		}
		holds(t, h, keystore.File, "c", "")
		must(t, os.Remove(h.Config()))
	}
}

func TestMoveThereAndBack(t *testing.T) {
	keychain(t)
	h := newHome(t, "keystore = 'file'\n[servers.s]\ncommand = 'x'\nargs = ['${secret:used}', '${secret:unset}']\n")
	must(t, Set(t.Context(), h, "used", "one", io.Discard))
	must(t, Set(t.Context(), h, "oauth/s", "two", io.Discard))
	for _, to := range []keystore.Kind{keystore.OS, keystore.File} {
		if moved, err := Move(t.Context(), h, to, io.Discard); moved != 2 || err != nil || load(t, h).Keystore != string(to) {
			t.Fatal(to, moved, err)
		}
		for name, value := range map[string]string{"used": "one", "oauth/s": "two"} {
			holds(t, h, to, name, value)
			holds(t, h, other(to), name, "")
		}
	}
}

func TestALostIndexLiftsNoLimit(t *testing.T) {
	keychain(t)
	for _, kind := range []keystore.Kind{keystore.OS, keystore.File} {
		h := newHome(t, strings.Replace(usesBoth, "file", string(kind), 1)+"stage = 'dev'\n")
		must(t, SetFor(t.Context(), h, "a", "one", keystore.Purpose{Stage: "prod"}, io.Discard))
		must(t, Set(t.Context(), h, "setup/x", "own", io.Discard))
		must(t, os.Remove(filepath.Join(h.Keystore(), string(kind)+"-index.json")))
		readA(t, h, "mcpguard secret set a")
		own, err := Read(t.Context(), h, load(t, h), "setup/x", nil)
		must(t, err)
		if value, err := Reclaim(t.Context(), h, load(t, h), "a", nil); value != "one" || own != "own" {
			t.Errorf("%s: an undo would get %q and %q: %v", kind, own, value, err)
		}
		_, _ = Move(t.Context(), h, other(kind), io.Discard) // whether it goes through or not
		readA(t, h, "mcpguard secret set a")
		holds(t, h, kind, "a", "one")
		must(t, Set(t.Context(), h, "a", "two", io.Discard))
		readA(t, h, "")
	}
}

func TestFailedMoveChangesNothing(t *testing.T) {
	session, h := keychain(t), newHome(t, "keystore = 'file'\n")
	must(t, Set(t.Context(), h, "a", "one", io.Discard))
	session.Lock()
	if _, err := Move(t.Context(), h, keystore.OS, io.Discard); !errors.Is(err, keystore.ErrLocked) || load(t, h).Keystore != "file" {
		t.Fatal(err)
	}
	holds(t, h, keystore.File, "a", "one")
}

func TestMoveFinishesAfterTheSwitch(t *testing.T) {
	keychain(t)
	ctx, h := t.Context(), newHome(t, "keystore = 'os'\n")
	for _, name := range []string{"copied", "uncopied", "changed", "removed"} {
		must(t, keystore.Open(h.Keystore(), keystore.File).Set(ctx, name, "old"))
	}
	must(t, Set(ctx, h, "copied", "old", io.Discard))
	must(t, Set(ctx, h, "changed", "new", io.Discard))
	must(t, Remove(ctx, h, "removed", io.Discard))
	var said strings.Builder
	if moved, err := Move(ctx, h, keystore.OS, &said); moved != 2 || err != nil || !strings.Contains(said.String(), "changed has another value") {
		t.Fatal(moved, err, &said)
	}
	for name, want := range map[string][2]string{"copied": {"old", ""}, "uncopied": {"old", ""}, "changed": {"new", "old"}, "removed": {}} {
		holds(t, h, keystore.OS, name, want[0])
		holds(t, h, keystore.File, name, want[1])
	}
}

func TestRemoveAfterTheKeychainHasGone(t *testing.T) {
	session, h := keychain(t), newHome(t, "keystore = 'os'\n")
	must(t, Set(t.Context(), h, "a", "old", io.Discard))
	session.Stop()
	must(t, config.SetKeystore(t.Context(), h.Config(), "file"))
	must(t, Set(t.Context(), h, "a", "new", io.Discard))
	var said strings.Builder
	must(t, Remove(t.Context(), h, "a", &said))
	if holds(t, h, keystore.File, "a", ""); !strings.Contains(said.String(), "old copy remains") {
		t.Errorf("said %q", &said)
	}
}

func TestSecretsOutliveAReplacedConfig(t *testing.T) {
	h := newHome(t, `keystore = "file"`)
	must(t, Set(t.Context(), h, "a", "one", io.Discard))
	must(t, os.WriteFile(h.Config(), nil, 0o600))
	if got, err := Read(t.Context(), h, load(t, h), "a", nil); got != "one" {
		t.Errorf("read %q, %v", got, err)
	}
	if list, err := List(h, load(t, h)); len(list) != 1 || list[0].Source != "file" {
		t.Errorf("listed %v, %v", list, err)
	}
}

func TestADamagedKeystoreIsNotChosen(t *testing.T) {
	h := newHome(t, "")
	must(t, os.MkdirAll(h.Keystore(), 0o700))
	must(t, os.WriteFile(filepath.Join(h.Keystore(), "os-index.json"), []byte("{"), 0o600))
	says(t, Set(t.Context(), h, "a", "one", io.Discard), "os-index.json")
	if got := load(t, h).Keystore; got != "" {
		t.Errorf("the config now has keystore = %q", got)
	}
}
