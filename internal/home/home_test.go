//go:build unix

package home

import (
	"os"
	"testing"
)

func TestFind(t *testing.T) {
	t.Chdir("/")
	for _, c := range []struct{ flag, variable, user, want string }{
		{"flag", "/variable", "/user", "/flag"}, {"", "/variable", "/user", "/variable"}, {"", "", "/user", "/user/.mcpguard"}, {},
	} {
		t.Setenv("MCPGUARD_HOME", c.variable)
		t.Setenv("HOME", c.user)
		if got, err := Find(c.flag); string(got) != c.want || (err != nil) != (c.want == "") {
			t.Errorf("%+v: %s, %v", c, got, err)
		}
	}
}

func TestCreateClosesAllButASharedFolder(t *testing.T) {
	const shared = 0o777 | os.ModeSticky
	for before, want := range map[os.FileMode]os.FileMode{0o755: 0o700, shared: shared} {
		dir := t.TempDir()
		if err := os.Chmod(dir, before); err != nil {
			t.Fatal(err)
		}
		err := Dir(dir).Create()
		if info, _ := os.Stat(dir); info.Mode() != os.ModeDir|want || (err != nil) != (before == shared) {
			t.Errorf("%v became %v, %v", before, info.Mode(), err)
		}
	}
}
