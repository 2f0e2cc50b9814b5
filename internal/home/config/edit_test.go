package config

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"
)

func content(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	must(t, err)
	return string(data)
}

func TestAddThenRemoveGivesTheSameBytes(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2)) //nolint:gosec // seeded on purpose
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	word := func() (text string) {
		for range 5 {
			text += pick("a", " ", `"`, "'", `\`, "\n", "\r", "\t", "\x7f", "\x1b", "#", "é", "😀", "]", "${cwd}")
		}
		return text
	}
	path := file(t, "")
	for range 150 {
		filler := func() string { return pick("", "\n", "# note\n", "\n\n  # [servers.new]\n", " \t\n") }
		forms := saved(filler() + pick("", "version = 1 # v\n") + filler() + pick("",
			"[servers.a]\ncommand = 'x'\n[servers.a.env]\nK = 'v'\n", "servers.a.command = 'x'\n", "[servers]\n'a'.command = 'x'\n",
			"servers = {}\n", "servers = { a = { command = 'x' } }\n", "servers = { # all\n  a.command = 'x',\n}\n",
		) + filler() + pick("", "[audit]\nhold = true\n") + filler())
		before := pick(forms...)
		write(t, path, before)
		server := &Server{Name: pick("new", "a.b"), Launch: Launch{Command: "x", Args: []string{word()}, Env: map[string]string{"K.1": word()}, PassEnv: []string{}}}
		must(t, AddServer(t.Context(), path, server))
		cfg, err := Load(path)
		must(t, err)
		if got := cfg.Servers[server.Name]; !got.Equal(server.Launch) {
			t.Fatalf("wrote %+v, read %+v", server, got)
		}
		must(t, RemoveServer(t.Context(), path, server.Name))
		if after := content(t, path); after != before {
			t.Fatalf("%q came back as %q", before, after)
		}
	}
}

func TestConcurrentEditsAllLand(t *testing.T) {
	path := filepath.Join(t.TempDir(), "config.toml")
	var edits sync.WaitGroup
	for i := range 10 {
		edits.Go(func() {
			if err := AddServer(t.Context(), path, &Server{Name: fmt.Sprint(i), Launch: Launch{Command: "x"}}); err != nil {
				t.Error(err)
			}
		})
	}
	edits.Wait()
	if text := content(t, path); strings.Count(text, "[servers.") != 10 || !strings.HasPrefix(text, "version = 1\n") {
		t.Errorf("got %s", text)
	}
}

func TestSetKeystoreKeepsLinkAndMode(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("needs symlinks and modes")
	}
	target, link := file(t, "keystore = 'os' # mine\n"), filepath.Join(t.TempDir(), "config.toml")
	must(t, os.Chmod(target, 0o640)) //nolint:gosec // a mode other than the default
	must(t, os.Symlink(target, link))
	must(t, SetKeystore(t.Context(), link, "file"))
	if SetKeystore(t.Context(), link, "other") == nil {
		t.Error("wrote a keystore that does not load")
	}
	info, err := os.Stat(target)
	must(t, err)
	if got := content(t, target); got != "keystore = \"file\" # mine\n" || info.Mode().Perm() != 0o640 {
		t.Errorf("got %q, mode %v", got, info.Mode())
	}
}
