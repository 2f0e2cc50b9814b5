//go:build unix

package review

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestFoldersAreReplacedWhole(t *testing.T) {
	t.Setenv("HOME", "/users/ann")
	var s scrubber
	s.addFolders("/users/ann/app", []string{"/srv/a&b/", "word", "/"})
	for text, want := range map[string]string{
		`"/users/ann/app /users/ann/app/x,/users/ann/apple"`: `"${cwd} ${cwd}/x,${home}/apple"`,
		`"In:\n/users/ann. Or file:///srv/a&b"`:              `"In:\n${home}. Or file://${arg:1}"`,
		`"a word / /users/anna x.example/users/ann"`:         `"a word / /users/anna x.example/users/ann"`,
	} {
		if got := string(s.withoutFolders([]byte(text))); got != want {
			t.Errorf("%s in place of %s", got, want)
		}
	}
}

func TestKnownFormatsAreMasked(t *testing.T) {
	token := "ghp_" + strings.Repeat("aB3dE6gH9", 4)
	if got := string(new(scrubber).withoutSecrets([]byte(`"Uses ` + token + `."`))); strings.Contains(got, token) || !strings.HasPrefix(got, `"Uses [mcpguard masked`) {
		t.Error(got)
	}
}

func TestFixedExampleOfThisFolderIsNoDrift(t *testing.T) {
	in := func(folder string) entry {
		return entry{Tools: definitions{"t": []byte(`{"name":"t","description":"` + folder + `"}`)}}
	}
	f := file{version, map[string]entry{"s": in("/app")}}
	for literal, want := range map[string]int{"/app": 0, "/work": 1} {
		if drift := f.compare("s", finding{portable: in("${cwd}"), literal: in(literal)}); len(drift) != want {
			t.Errorf("in %s: %v", literal, drift)
		}
	}
}

func TestDanglingLinkIsNotAMissingFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), LockName)
	if err := os.Symlink("elsewhere", path); err != nil {
		t.Fatal(err)
	}
	if _, err := read(path); err == nil || !strings.Contains(err.Error(), "is not a file") {
		t.Error(err)
	}
}
