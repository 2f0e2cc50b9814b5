package packages

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/mcpguard/mcpguard/internal/home"
	"github.com/mcpguard/mcpguard/internal/home/config"
	"github.com/mcpguard/mcpguard/internal/sys/disk"
)

func TestUnpinned(t *testing.T) {
	for want, commands := range map[bool][]string{
		true: {
			"npx|-y|a", "npx|@s/a", "npx|a@latest", "npx|a@^1.2.3", "npx|a@1", "npx|a|b@1.2.3", "npx|-p|a|b@1.2.3", `C:\n\NPX.cmd|a`, "cmd|/c|npx|a", "sh|-c|X=1 npx a",
			"npx -y a", "pnpm|dlx|a", "uvx|a", "uvx|a>=1", "uvx|a==1.*", "uvx|--with|b==1|a", "uvx|--from|git+https://h/a@main|a", "uv|tool|run|a",
		},
		false: {
			"npx|-y|@s/a@1.2.3|b", "npx|a@1.2.3-rc.1", "npx|--registry|https://h|a@1.2.3", "npx|--package=a@1.2.3|b", "npx|./a", "npx|--no-install|a", "npx|\x00", "npx",
			"uvx|a==1.2", "uvx|a@1.2", "uvx|-p|3.12|a[x]==1", "uvx|--from|a==1|b", "uvx|--from|git+https://h/a@" + strings.Repeat("a", 40) + "|a", "node|a", "uv|run|a",
		},
	} {
		for _, command := range commands {
			if Unpinned(strings.Split(command, "|")) != want {
				t.Errorf("%q: want %v", command, want)
			}
		}
	}
}

func serverOf(command string) *config.Server {
	words := strings.Split(command, "|")
	return &config.Server{Name: "s", Launch: config.Launch{Command: words[0], Args: words[1:]}}
}

func TestParse(t *testing.T) {
	for command, want := range map[string]string{ // the package, its program, and the count of its own arguments
		"npx|-y|@s/a|-y|b":                       "@s/a  2",
		`cmd|/c|C:\n\npx.cmd|a@latest`:           "a  0",
		"npx|--registry|https://h|a@v1.2.3|x":    "a@1.2.3  1",
		"npx|-p|a@^1|-p=b|prog|x":                "a@^1 prog 1",
		"npm|exec|--yes|a|--|-x":                 "a  1",
		"npm|exec|--|a|-x":                       "a  1",
		"uvx|A_b@1.2|--from|x":                   "a-b==1.2 A_b 2",
		"uv|tool|run|-p|3.12|--from|a[x]>=1|b|c": "a[x]>=1 b 1",
		"uvx|a@latest":                           "a a 0",

		"node|a": "", "bunx|a": "", "npx": "", "npx|./a": "", "npx|a.tgz": "", "npx|user/repo": "", "npx|a@github:u/r": "",
		"npx|${env:A}": "", "npx|-c|a": "", "npx|-p|a": "", "npx|--no-install|a": "", "npx|-p|a|../b": "", "npm|exec|a|-x": "",
		"npx|-p|a|-p|--x|b": "", "uvx|--from|git+https://h/a|a": "", "uvx|--with|./b|a": "", "uvx|--with-requirements|r|a": "",
		"sh|-c|npx a": "",
	} {
		s, err := Parse(serverOf(command))
		if got := fmt.Sprint(s, " ", s.Program, " ", s.Args); (err != nil) != (want == "") || err == nil && got != want {
			t.Errorf("%s: got %q and %v, want %q", command, got, err, want)
		}
	}
}

// What Parse accepts goes on a command line of npm's, and into a file of uv's.
func FuzzParse(f *testing.F) {
	for _, command := range []string{"npx|-y|@s/a@1.2.3|b", "uvx|--with|b==1|--from|a[x]>=1|b", "npm|exec|-p=a|--|b"} {
		f.Add(command)
	}
	f.Fuzz(func(t *testing.T, command string) {
		server := serverOf(command)
		Unpinned(strings.Split(command, "|"))
		s, err := Parse(server)
		if err != nil {
			return
		}
		for _, text := range append(s.With, s.String()) {
			if text == "" || text[0] == '-' || strings.ContainsAny(text, "\n:$") || s.Args >= len(server.Args) {
				t.Errorf("%q gives %+v", command, s)
			}
		}
	})
}

func TestFind(t *testing.T) {
	h := home.Dir(t.TempDir())
	asked, _ := Parse(serverOf("npx|a@1.0.0"))
	node := filepath.Join(string(h), "node")
	m := &Manifest{Asked: asked, Release: "1.1.0", Runtime: []string{node + "-gone", node}, Program: "cli.js", Script: true}
	m.Folder = filepath.Join(Store(h), "a-1")
	if err := errors.Join(m.Save(), disk.Write(node, nil), disk.Write(filepath.Join(Tree(m.Folder), "cli.js"), nil)); err != nil {
		t.Fatal(err)
	}
	check := func(command, id, problem string) {
		t.Helper()
		info := Of(h, serverOf(command).With(config.Hardening{Locked: id}))
		if info.Locked != (problem == "") || !strings.Contains(info.Problem, problem) ||
			info.Locked && info.Version != "1.1.0" || !info.Locked && !strings.HasSuffix(info.Problem, "`mcpguard harden s`") {
			t.Errorf("%s as %s: %+v", command, id, info)
		}
	}
	check("npx|-y|a@1.0.0|more", "a-1", "")
	check("npx|a@1.1.0", "a-1", "")
	for _, command := range []string{"npx|a@2.0.0", "npx|a", "npx|b@1.0.0", "npx|-p|a@1.0.0|b", "uvx|a@1.0.0", "node|a"} {
		check(command, "a-1", "edited")
	}
	check("npx|a@1.0.0", "a-2", "missing")
	check("npx|a@1.0.0", "../packages/a-1", "not the id")
	if err := os.Remove(node); err != nil {
		t.Fatal(err)
	}
	check("npx|a@1.0.0", "a-1", "gone")
}
