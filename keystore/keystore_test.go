package keystore

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/mcpguard/mcpguard/internal/sys/limits"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantValue(t *testing.T, s *Store, name, want string) {
	t.Helper()
	if got, err := s.Get(t.Context(), name); err != nil || got != want {
		t.Fatalf("%s = %.40q, %v; want %.40q", name, got, err, want)
	}
}

func wantError(t *testing.T, err, kind error, text string) {
	t.Helper()
	if !errors.Is(err, kind) || !strings.Contains(err.Error(), text) {
		t.Fatalf("got %v; want %q with %q", err, kind, text)
	}
}

// contract is what every kind of Store does.
func contract(t *testing.T, s *Store) {
	t.Helper()
	ctx := t.Context()
	_, err := s.Get(ctx, "a")
	wantError(t, err, ErrNotFound, "`mcpguard secret set a`")
	for _, value := range []string{"one", strings.Repeat("x", limits.SecretBytes), " é\r\n\xff\n", headPrefix + "1 0 1 x"} {
		must(t, s.Set(ctx, "a", value))
		wantValue(t, s, "a", value)
	}
	if s.Set(ctx, "a", strings.Repeat("x", limits.SecretBytes+1)) == nil {
		t.Error("stored a value past the limit")
	}
	must(t, s.Set(ctx, "oauth/a", "token"))
	if list, err := s.List(); err != nil || len(list) != 2 || list[1].Name != "oauth/a" || list[0].Updated.IsZero() {
		t.Fatalf("List = %v, %v", list, err)
	}
	must(t, s.Delete(ctx, "a"))
	wantError(t, s.Delete(ctx, "a"), ErrNotFound, "a")
	must(t, os.Remove(s.indexPath()))
	wantValue(t, s, "oauth/a", "token")
	must(t, s.Delete(ctx, "oauth/a"))

	var writers sync.WaitGroup
	for i := range 8 {
		writers.Go(func() {
			if err := s.Set(ctx, fmt.Sprint("n", i), fmt.Sprint(i)); err != nil {
				t.Error(err)
			}
		})
	}
	writers.Wait()
	for i := range 8 {
		wantValue(t, s, fmt.Sprint("n", i), fmt.Sprint(i))
	}
	if list, _ := s.List(); len(list) != 8 {
		t.Errorf("8 writers left %v", list)
	}
}

func TestFileStore(t *testing.T) { contract(t, Open(t.TempDir(), File)) }

func TestNames(t *testing.T) {
	for name, want := range map[string]bool{
		"a": true, "9.A_b-": true, strings.Repeat("a", 128): true, strings.Repeat("a", 129): false,
		"": false, ".a": false, "-a": false, "a/b": false, "a\n": false, "é": false, "a@b": false, "a#0.0": false,
	} {
		if ValidName(name) != want {
			t.Errorf("ValidName(%q) = %v", name, !want)
		}
		if err := Open(t.TempDir(), File).Set(t.Context(), name, "v"); (err == nil) != (want || name == "a/b") {
			t.Errorf("Set(%q) = %v", name, err)
		}
	}
}

func TestFilesArePrivateAndHoldNoValue(t *testing.T) {
	dir := t.TempDir()
	must(t, Open(dir, File).Set(t.Context(), "a", "canary"))
	paths, _ := filepath.Glob(filepath.Join(dir, "*"))
	for _, path := range paths {
		data, _ := os.ReadFile(path)
		info, _ := os.Stat(path)
		if strings.Contains(string(data), "canary") || strings.Contains(string(data), "Y2FuYXJ5") ||
			runtime.GOOS != "windows" && info.Mode().Perm() != 0o600 {
			t.Errorf("%s (%v) is exposed", path, info.Mode())
		}
	}
}

func TestDamageIsNamedAndNothingIsOverwritten(t *testing.T) {
	for _, c := range []struct{ file, content, want string }{
		{"secrets.age", "junk", "secrets.age is damaged"},
		{"key.txt", "junk", "key.txt is damaged"},
		{"key.txt", "", "key.txt"},
		{"file-index.json", "{}", "file-index.json is damaged"},
		{"file-index.json", `{"version":2,"secrets":[]}`, "upgrade mcpguard"},
	} {
		dir := t.TempDir()
		s := Open(dir, File)
		must(t, s.Set(t.Context(), "a", "one"))
		path := filepath.Join(dir, c.file)
		good, _ := os.ReadFile(path)
		must(t, os.Remove(path))
		if c.content != "" {
			must(t, os.WriteFile(path, []byte(c.content), 0o600))
		}
		wantError(t, s.Set(t.Context(), "a", "two"), ErrUnavailable, c.want)
		must(t, os.WriteFile(path, good, 0o600))
		wantValue(t, s, "a", "one")
	}
}

type forgetful struct{ backend }

func (forgetful) set(context.Context, string, string) error { return nil }

func TestSetReadsBack(t *testing.T) {
	s := Open(t.TempDir(), File)
	must(t, s.Set(t.Context(), "a", "old"))
	s.values = forgetful{s.values}
	for _, name := range []string{"a", "b"} {
		if err := s.Set(t.Context(), name, "new"); err == nil || !strings.Contains(err.Error(), "did not keep") {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestKilledWritersLoseNothing(t *testing.T) {
	if dir := os.Getenv("KEYSTORE_TEST_WRITER"); dir != "" {
		for i := range 1000 {
			must(t, Open(dir, File).Set(t.Context(), fmt.Sprint(os.Getpid(), "-", i), "v"))
			fmt.Print(os.Getpid(), "-", i, "\n")
		}
		return
	}
	dir := t.TempDir()
	var writers sync.WaitGroup
	for i := range 6 {
		cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^TestKilledWriters")
		cmd.Env = append(os.Environ(), "KEYSTORE_TEST_WRITER="+dir)
		out, err := cmd.StdoutPipe()
		must(t, errors.Join(err, cmd.Start()))
		writers.Go(func() {
			lines := bufio.NewScanner(out)
			var stored []string
			for len(stored) < 3 && lines.Scan() {
				stored = append(stored, lines.Text())
			}
			time.Sleep(time.Duration(i) * time.Millisecond)
			_, _ = cmd.Process.Kill(), cmd.Wait()
			if len(stored) < 3 {
				t.Errorf("a writer stopped after %q", stored)
			}
			for _, name := range stored {
				if _, err := Open(dir, File).Get(t.Context(), name); err != nil {
					t.Error(err)
				}
			}
		})
	}
	writers.Wait()
	must(t, Open(dir, File).Set(t.Context(), "after", "v"))
}

func TestItemSuffix(t *testing.T) {
	account := t.TempDir()
	if got := itemSuffix(filepath.Join(account, ".mcpguard", "keystore"), account); got != "" {
		t.Errorf("the default home has suffix %q", got)
	}
	other := t.TempDir()
	suffix := itemSuffix(filepath.Join(other, ".mcpguard", "keystore"), account)
	if suffix == "" {
		t.Error("another HOME shares the default home's items")
	}
	link := filepath.Join(t.TempDir(), "link")
	if os.Symlink(other, link) == nil && itemSuffix(filepath.Join(link, ".mcpguard", "keystore"), account) != suffix {
		t.Error("one home has two suffixes")
	}
}

func FuzzDecode(f *testing.F) {
	f.Add(encode(map[string][]byte{"a": []byte("v")}))
	f.Fuzz(func(t *testing.T, data []byte) {
		if values, err := decode[[]byte](data, "file", "repair"); (values == nil) == (err == nil) {
			t.Fatalf("%v, %v", values, err)
		}
	})
}
