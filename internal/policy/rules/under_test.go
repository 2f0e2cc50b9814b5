//go:build unix

package rules

import (
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/mcpguard/mcpguard/internal/home/settings"
	"github.com/mcpguard/mcpguard/internal/sys/disk"
)

// tree has a project with links of every kind, deep enough that no test's path climbs out of top.
func tree(t *testing.T) (top string, w World) {
	top = t.TempDir()
	home := filepath.Join(top, strings.Repeat("d/", 12))
	for _, folder := range []string{"in/sub/sub", "in2/sub", "my notes"} {
		if err := os.MkdirAll(filepath.Join(home, folder), 0o700); err != nil {
			t.Fatal(err)
		}
	}
	for link, target := range map[string]string{
		"in/out": home + "/in2", "in/deep": "sub/sub", "in/sub/up": "..", "in/lost": "../in2/new", "in/soon": "sub/new",
		"in/loop": "loop", "in2/in": "../in/deep", "alias": "in",
	} {
		if err := os.Symlink(target, filepath.Join(home, link)); err != nil {
			t.Fatal(err)
		}
	}
	return top, World{Cwd: home + "/alias", Home: home, Resolve: disk.Resolve}
}

func TestUnder(t *testing.T) {
	_, w := tree(t)
	in, rule := w.Home+"/in", settings.Rule{Under: []string{"${cwd}", "~/my notes"}}
	expect(t, rule, w, []string{
		in, in + "/", in + "/a/b/new", "~/in/sub/../x", "~/alias/soon", in + "/..x", "file://" + in + "/a", "file://localhost" + w.Home + "/my%20notes/a",
	}, []string{
		"", "a", "./in", "~root/in", "~", in + "2", in + "/..", in + "/out/a", in + "/lost", in + "/loop", in + "/out/../a", in + "/deep/../../a",
		in + "/new/../out/a", in + "/.. ", in + `/a\..\..\x`, in + "/a\x00", in + "/" + strings.Repeat("a/", 3000), "/proc/self/root" + in,
		"file://" + in + "/%2e%2e/a", "file://host" + in, "file://" + in + "/a%2Fb/../../x", "file://" + in + "/a#/../../x", "file:", "https://host" + in,
	})
	for _, w.Cwd = range []string{"", "/", w.Home, filepath.Dir(w.Home), in + "/out/.."} {
		expect(t, rule, w, []string{"~/my notes"}, []string{in})
	}
}

// The kernel is the judge: each path is really written to, as it is and cleaned, and the file is then looked for.
func TestUnderAgreesWithTheFileSystem(t *testing.T) {
	top, w := tree(t)
	random := rand.New(rand.NewPCG(1, 2)) //nolint:gosec // seeded on purpose
	names := strings.Split("..,..,.,,sub,sub,in,in2,out,deep,up,alias", ",")
	landsInside := func(path string) (inside, written bool) {
		if os.WriteFile(path, nil, 0o600) != nil {
			return false, false
		}
		_ = filepath.WalkDir(top, func(found string, entry fs.DirEntry, _ error) error {
			if entry.Type().IsRegular() {
				inside, written = strings.HasPrefix(found, w.Home+"/in/"), os.Remove(found) == nil //nolint:gosec // the test's own tree
			}
			return nil
		})
		return inside, written
	}
	counts := map[bool]int{}
	for range 2000 {
		path := w.Home + "/in/"
		for range random.IntN(6) {
			path += names[random.IntN(len(names))] + "/"
		}
		path += []string{"new", "lost", "soon"}[random.IntN(3)]
		passed := !try(settings.Rule{Under: []string{"${cwd}"}}, path, w).Failed
		direct, wroteDirect := landsInside(path)
		cleaned, wroteCleaned := landsInside(filepath.Clean(path))
		escaped := wroteDirect && !direct || wroteCleaned && !cleaned
		if escaped && passed || direct && cleaned && !passed {
			t.Fatalf("%s: passed %v, but inside is %v, and %v once cleaned", path, passed, direct, cleaned)
		}
		if escaped || direct && cleaned {
			counts[passed]++
		}
	}
	if counts[true] < 100 || counts[false] < 100 {
		t.Errorf("too few paths could be written: %v", counts)
	}
}
