package upgrade

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/mcpguard/mcpguard/internal/confine/packages"
	"github.com/mcpguard/mcpguard/internal/home"
	"github.com/mcpguard/mcpguard/internal/home/config"
	"github.com/mcpguard/mcpguard/internal/home/control"
	"github.com/mcpguard/mcpguard/internal/sys/disk"
)

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func TestNewer(t *testing.T) {
	for _, order := range []string{"1.2.0-rc.2 1.2.0-rc.10 1.2.0 1.10.0 2026.1.1", "0.9 1.0a1 1.0rc1 1.0 1.0.post1 1.0.1 1.10"} {
		versions := strings.Fields(order)
		for i, a := range versions {
			for j, b := range versions {
				if newer(a, b) != (i > j) {
					t.Errorf("%s against %s", a, b)
				}
			}
		}
	}
}

func TestSweep(t *testing.T) {
	h := home.Dir(t.TempDir())
	for id, previous := range map[string]string{"a-now": "a-before", "a-before": "a-first", "a-first": "", "a-running": "", ".a-killed": "", ".a-draft": "", ".cache": ""} {
		m := packages.Manifest{Asked: packages.Spec{Tool: packages.NPM}, Runtime: []string{"node"}, Program: "p", Previous: previous}
		m.Folder = filepath.Join(packages.Store(h), id)
		must(t, m.Save())
	}
	sweep := func(config, want string) {
		t.Helper()
		must(t, disk.Write(h.Config(), []byte(config)))
		Sweep(h)
		entries, err := os.ReadDir(packages.Store(h))
		var left []string
		for _, entry := range entries {
			left = append(left, entry.Name())
		}
		if !slices.Equal(left, strings.Fields(want)) {
			t.Errorf("%v; left are %s, want %s", err, left, want)
		}
	}
	stop, err := packages.Lease(h, "a-running")
	finish, draftErr := packages.Lease(h, "a-draft")
	must(t, err, draftErr)
	sweep("[broken", ".a-draft .a-killed .cache .leases a-before a-first a-now a-running")
	const server = "[servers.s]\ncommand = 'npx'\nlocked = 'a-now'\n"
	sweep(server, ".a-draft .cache .leases a-before a-now a-running")
	stop()
	finish()
	sweep(server, ".cache .leases a-before a-now")
}

func TestSealSharesOnlyEqualFilesOfOtherTrees(t *testing.T) {
	h := home.Dir(t.TempDir())
	outside := filepath.Join(string(h), "outside")
	must(t, disk.Write(filepath.Join(outside, "file"), []byte("same")), os.Chmod(filepath.Join(outside, "file"), 0o400))
	plant := func(id, text string) *draft {
		d := &draft{home: h}
		d.Folder = filepath.Join(packages.Store(h), id)
		must(t, disk.Write(filepath.Join(d.tree(), "same"), []byte("same")), disk.Write(filepath.Join(d.tree(), "own"), []byte(text)))
		return d
	}
	first, second := plant(".a-1", "one"), plant(".b-2", "two")
	must(t, os.Symlink(outside, filepath.Join(first.tree(), "lib")), first.seal(),
		os.Rename(first.Folder, filepath.Join(packages.Store(h), "a-1")),
		disk.Write(filepath.Join(second.tree(), "lib", "file"), []byte("same")), second.seal())
	for name, want := range map[string]bool{"same": true, "own": false, "lib/file": false} {
		a, aErr := os.Stat(filepath.Join(packages.Store(h), "a-1", "tree", name))
		b, err := os.Stat(filepath.Join(second.tree(), name))
		if must(t, aErr, err); os.SameFile(a, b) != want || b.Mode()&0o222 != 0 {
			t.Errorf("%s: shared should be %v, and its mode is %v", name, want, b.Mode())
		}
	}
}

func TestTodayInAProject(t *testing.T) {
	for name, c := range map[string]struct{ spec, file, text, link, want string }{
		"its own copy":           {"a", "node_modules/a/package.json", `{"version":"1.2.3"}`, "", "1.2.3"},
		"the newest is asked":    {"a@2.0.0", "node_modules/a/package.json", `{"version":"1.2.3"}`, "", ""},
		"a version of its words": {"a", "node_modules/a/package.json", `{"version":"git+https://h/a"}`, "", ""},
		"its own registry":       {"@s/a", ".npmrc", "@s:registry=https://h.test/", "", "which is a project's"},
		"another scope's":        {"@s/a", ".npmrc", "@t:registry=https://h.test/", "", ""},
		"a workspace":            {"a", "src/package.json", `{"version":"1.2.3"}`, "node_modules/a", "not from a registry"},
		"another's program":      {"a", "node_modules/b/cli.js", "", "node_modules/.bin/a", "name the package"},
	} {
		t.Run(name, func(t *testing.T) {
			project, user := t.TempDir(), t.TempDir()
			npx := filepath.Join(user, "bin", "npx")
			must(t, disk.Write(npx, nil), os.Chmod(npx, 0o700), disk.Write(filepath.Join(project, c.file), []byte(c.text))) //nolint:gosec // a program
			if link := filepath.Join(project, c.link); c.link != "" {
				must(t, os.MkdirAll(filepath.Dir(link), 0o700), os.Symlink(filepath.Join(project, c.file, ".."), link))
			}
			d, err := newDraft(t.Context(), Request{
				Home: home.Dir(user), Server: &config.Server{Launch: config.Launch{Command: npx, Args: []string{c.spec}}},
				Origin: &control.Origin{Cwd: control.Text(project), Env: control.Texts([]string{"HOME=" + user})},
			})
			must(t, err)
			today, err := d.tool.today()
			if err == nil && today.version != c.want || err != nil && (c.want == "" || !strings.Contains(err.Error(), c.want)) {
				t.Errorf("got %q and %v, want %q", today.version, err, c.want)
			}
		})
	}
}

func TestADependencyWithNoHashIsRefused(t *testing.T) {
	const lock = `{"packages":{"":{},"node_modules/a":{"version":"1.0.0","integrity":"x"},"node_modules/a/node_modules/b":{%}}}`
	for entry, want := range map[string]bool{
		`"integrity":"x"`: true, `"inBundle":true`: true, `"link":true`: false, `"integrity":"x","resolved":"git+ssh://h/b"`: false,
	} {
		if _, contents, err := parseNPMLock([]byte(strings.Replace(lock, "%", entry, 1)), "a"); (len(contents) == 2) != want {
			t.Errorf("%s: %v and %v", entry, contents, err)
		}
	}
}

// A package's author writes a part of what the tools hand back.
func FuzzToolOutput(f *testing.F) {
	f.Add(`{"packages":{"node_modules/a":{"version":"1.0.0","integrity":"x"}}}`)
	f.Add("[[packages]]\nname = 'a'\nversion = '1.0'\nwheels = [{ upload-time = 2025-12-30T01:48:26Z }]")
	f.Add("npm error 401 https://me:word@h/a\n\x1b[2J")
	f.Fuzz(func(t *testing.T, text string) {
		if top, _, err := parseNPMLock([]byte(text), "a"); err == nil && strings.ContainsAny(top.Version, " :/\x1b") {
			t.Errorf("npm's version is %q", top.Version)
		}
		contents, top, _ := parsePyLock([]byte(text), "a")
		top.released()
		for _, c := range contents {
			if strings.ContainsAny(c.Name+c.Version, " \n:/") || c.Name[0] == '-' || newer(c.Version, c.Version) {
				t.Errorf("uv's package is %+v", c)
			}
		}
		if said := gist(text); strings.ContainsAny(said, "\n\x1b") || strings.Contains(said, "://me:word@") {
			t.Errorf("the gist is %q", said)
		}
	})
}
