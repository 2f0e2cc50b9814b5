//go:build unix

package disk

import (
	"errors"
	"os"
	"testing"
)

func TestWrite(t *testing.T) {
	t.Chdir(t.TempDir())
	if err := errors.Join(os.WriteFile("old", nil, 0o400), os.Symlink("old", "link"), os.Symlink("later", "dangling"),
		os.Symlink("missing/../loop", "loop")); err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		path, target string
		mode         os.FileMode
	}{{"a/b/new", "a/b/new", 0o600}, {"link", "old", 0o400}, {"dangling", "later", 0o600}} {
		err := Write(c.path, []byte(c.path))
		got, _ := os.ReadFile(c.target)
		if info, _ := os.Stat(c.target); err != nil || string(got) != c.path || info.Mode() != c.mode {
			t.Errorf("%s: %q, %v, %v", c.path, got, info, err)
		}
	}
	for _, path := range []string{"loop", "a"} {
		if Write(path, nil) == nil {
			t.Errorf("%s was written", path)
		}
	}
	if entries, _ := os.ReadDir("."); len(entries) != 6 {
		t.Errorf("left behind: %v", entries)
	}
}
