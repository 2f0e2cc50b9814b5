//go:build unix

package sandbox

import (
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mcpguard/mcpguard/internal/home"
	"github.com/mcpguard/mcpguard/internal/home/config"
)

func TestGrantsThatAreRefused(t *testing.T) {
	for _, c := range []struct {
		files       []string
		home        string
		read, write string
		want        string // empty for the allowed twin
	}{
		{read: "~/absent", want: "does not exist"},
		{read: "/", want: "other processes"},
		{read: "~/.mcpguard/config.toml", want: "in mcpguard's home"},
		{files: []string{"user/alias -> .mcpguard"}, write: "~/alias", want: "in mcpguard's home"},
		{files: []string{"user/project/data -> ../.ssh"}, read: "${cwd}/data", want: "if you mean %/user/.ssh"},
		{files: []string{"user/project/out -> ."}, write: "${cwd}/out", want: "is a link"},
		{files: []string{"user/notes/in -> ../.ssh"}, read: "~/notes/in", write: "~/notes", want: "is a link"},
		{files: []string{"user/notes/in -> ../.ssh"}, read: "~/notes/in"},
		{files: []string{"user/.mcpguard/config.toml -> ../project/file"}, read: "${cwd}", want: "would expose"},
		{files: []string{"user/.mcpguard/config.toml -> ../project/absent"}, write: "${cwd}", want: "would expose"},
		{files: []string{"user/.mcpguard/config.toml -> ../project/file"}, read: "~/.ssh"},
		{files: []string{"user/.mcpguard/keystore -> ../.ssh"}, read: "~/.ssh/key", want: "would expose"},
		{files: []string{"user/.mcpguard/config.toml -> ../project/hop", "user/project/hop -> ../.ssh/key"}, write: "${cwd}", want: "could replace"},
		{files: []string{"user/project/guard -> ../.mcpguard"}, home: "%/user/project/guard", write: "${cwd}", want: "could replace"},
		{files: []string{"user/project/guard -> ../.mcpguard"}, home: "%/user/project/guard", read: "${cwd}"},
	} {
		w := newWorld(t)
		if w.create(c.files...); c.home != "" {
			w.home = home.Dir(w.fill(c.home))
		}
		_, _, err := w.plan([]string{"sh"}, config.Sandbox{Read: strings.Fields(c.read), Write: strings.Fields(c.write)})
		if c.want != "" {
			w.fails(err, c.want)
		} else if err != nil {
			t.Errorf("%+v: %v", c, err)
		}
	}
}

func TestRuntime(t *testing.T) {
	for name, c := range map[string]struct {
		files              []string
		command, got, kept string
	}{
		"nvm": {
			[]string{"nvm/bin/node: ", "nvm/bin/npx -> ../lib/node_modules/npm/npx.js", "nvm/lib/node_modules/npm/npx.js: #!/usr/bin/env node", "nvm/etc/npmrc", "user/.npmrc"},
			"npx", "nvm/bin/node nvm/lib/node_modules/npm/package.json", "nvm/etc/npmrc user/.npmrc user/project/file",
		},
		"a program in ~/.local": {
			[]string{"user/.local/bin/server: ", "user/.local/bin/other: ", "user/.local/lib/x", "user/.local/share/keyrings/x", "user/.local/ssl/x"},
			"%/user/.local/bin/server", "user/.local/bin/server user/.local/lib/x", "user/.local/bin/other user/.local/share/keyrings/x user/.local/ssl/x",
		},
		"a virtual environment": {
			[]string{"env/bin/server: #!%/env/bin/python", "env/pyvenv.cfg", "env/lib/x", "env/bin/python -> %/py/bin/python3.13", "py/bin/python3.13: ", "py/lib/os.py"},
			"%/env/bin/server", "env/pyvenv.cfg env/lib/x py/bin/python3.13 py/lib/os.py", "user/project/file",
		},
		"a script": {
			[]string{"nvm/bin/node: ", "app/build/index.js", "app/package.json", "app/node_modules/x", "app/.env"},
			"node %/app/build/index.js", "app/build/index.js app/package.json app/node_modules/x", "app/.env",
		},
		"links that a server has left": {
			[]string{
				"env/bin/server: #!/usr/bin/env -u %/deploy sh", "env/pyvenv.cfg -> %/user/.ssh/key", "env/lib -> %/work/lib", "work/lib/x",
				"env/bin/python -> %/deploy", "deploy: ", "env/a.js -> %/user/.ssh/key",
			},
			"%/env/bin/server %/env/a.js", "env/bin/server", "user/.ssh/key work/lib/x deploy",
		},
	} {
		w := newWorld(t)
		w.create(c.files...)
		w.env = append(w.env, "PATH=%/nvm/bin")
		box, _, err := w.plan(strings.Fields(c.command), config.Sandbox{})
		must(t, err)
		for _, path := range strings.Fields(c.got + " " + c.kept) {
			if got := box.covers(w.root+"/"+path, false); got != slices.Contains(strings.Fields(c.got), path) || box.covers(w.root+"/"+path, true) {
				t.Errorf("%s: %s is readable: %v; grants %v", name, path, got, box.Grants)
			}
		}
	}
}

func TestRegistries(t *testing.T) {
	for _, c := range []struct{ command, file, variable, hosts, passed string }{
		{"npx", "user/project/.npmrc: registry=https://project.test", "", "registry.npmjs.org:443", ""},
		{"npx", "user/.npmrc: registry = http://me:LOGIN@a.test/x/\n@co:registry=https://b.test:8443\n//b.test/:_authToken=LOGIN", "", "b.test:8443 a.test:80", "npm_config_registry=http://a.test/x/"},
		{"npx", "user/.npmrc: registry=https://a.test", "NPM_CONFIG_REGISTRY=https://c.test", "c.test:443", "npm_config_registry=https://c.test"},
		{"npx", "user/.npmrc: registry=${UNSET}", "", "", "npm_config_registry=https://unreadable-registry-setting.invalid/"},
		{"uvx", "user/project/uv.toml: index-url = 'https://project.test'", "", "files.pythonhosted.org:443 pypi.org:443", ""},
		{"uvx", "user/.config/uv/uv.toml: [[index]]\nurl = 'https://me:LOGIN@a.test/s'\ndefault = true", "UV_INDEX=co=https://b.test", "b.test:443 a.test:443", "UV_INDEX_URL=https://a.test/s"},
		{"uvx", "user/.config/uv/uv.toml: index-url = ", "", "", "UV_INDEX_URL=https://unreadable-registry-setting.invalid/"},
		{"uvx", "user/.config/uv/uv.toml: exclude-newer = '7 days'", "UV_INDEX_URL=https://a.test", "a.test:443", "UV_EXCLUDE_NEWER=7 days"},
		{"npx", "user/.npmrc: ignore-scripts=true", "", "registry.npmjs.org:443", "npm_config_ignore_scripts=true"},
		{"npx", "user/.npmrc: cafile=${CERTS}/ca.pem", "CERTS=/company", "registry.npmjs.org:443", "npm_config_cafile=/company/ca.pem"},
		{"npx", "user/.npmrc: cafile=/a.pem", "NPM_CONFIG_CAFILE=/b.pem", "registry.npmjs.org:443", "npm_config_cafile=/b.pem"},
		{"npx", "user/.npmrc: strict-ssl=false", "", "registry.npmjs.org:443", "npm_config_strict_ssl=false"},
		{"uvx", "user/.config/uv/uv.toml: native-tls = true", "UV_INDEX_URL=https://a.test", "a.test:443", "UV_NATIVE_TLS=true"},
		{"uvx", "user/.config/uv/uv.toml: index-url = 'https://a.test'", "UV_SYSTEM_CERTS=1", "a.test:443", "UV_SYSTEM_CERTS=1"},
		{"uvx", "user/.config/uv/uv.toml: allow-insecure-host = ['a.test']", "UV_INDEX_URL=https://a.test", "a.test:443", "UV_INSECURE_HOST=a.test"},
		{"server", "user/.npmrc: registry=https://a.test", "", "", ""},
	} {
		w := newWorld(t)
		etc = w.root + "/etc"
		t.Cleanup(func() { etc = "/etc" })
		w.create("tools/bin/"+c.command+": ", c.file)
		w.env = append(w.env, "PATH=%/tools/bin", c.variable)
		box, _, err := w.plan([]string{c.command}, config.Sandbox{})
		must(t, err)
		if env := strings.Join(box.defaults, "\n") + "\n"; strings.Join(box.Hosts, " ") != c.hosts || !strings.Contains(env, c.passed+"\n") || strings.Contains(env, "LOGIN") {
			t.Errorf("%+v: hosts %q, environment %q", c, box.Hosts, box.defaults)
		}
	}
}

func TestFolders(t *testing.T) {
	w := newWorld(t)
	boxFor := func(version string) *Box {
		box, _, err := w.plan([]string{"sh", version}, config.Sandbox{})
		must(t, err)
		return box
	}
	there := func(path string) bool { _, err := os.Stat(path); return err == nil }
	old, first, second := boxFor("1"), boxFor("2"), boxFor("2")
	if old.cache == first.cache || first.cache != second.cache || first.temp() == second.temp() {
		t.Fatal(old.folders, first.folders, second.folders)
	}
	must(t, os.MkdirAll(first.temp()+"/stuck/inner", 0o700))
	must(t, os.Chmod(first.temp()+"/stuck", 0))
	if first.Close(); there(first.run) || !there(second.temp()) {
		t.Error("Close must remove its own temporary folder, and no other")
	}
	for _, folder := range []string{old.cache + "/npm/_cacache", old.cache + "/npm/_npx/written", second.cache + "/npm/_cacache"} {
		must(t, os.MkdirAll(folder, 0o700))
	}
	must(t, os.Chtimes(old.cache, time.Time{}, time.Unix(1, 0)))
	second.inUse.Release() // as if its daemon had died
	if Sweep(w.home); there(second.run) || !there(old.run) || there(old.cache+"/npm/_cacache") || !there(second.cache+"/npm/_cacache") {
		t.Error("Sweep must remove temporary folders and old archives, and leave the latest")
	}
	if !there(old.cache + "/npm/_npx/written") {
		t.Error("Sweep deleted what a server wrote")
	}
}

func TestContainerIsRefused(t *testing.T) {
	w := newWorld(t)
	w.create("docker: ")
	_, _, err := w.plan([]string{"%/docker", "run", "image"}, config.Sandbox{})
	w.fails(err, "outside the sandbox")
}

func TestSeatbelt(t *testing.T) {
	v := view{Dir: "/Users/a/p", Grants: []grant{
		{Path: `/Users/a/") (allow default) ;`},
		{Path: "/Users/a/p", Write: true},
		{Path: "/Users/a/p/guard", Hidden: true},
		{Path: "/Users/a/p/guard/tmp", Write: true},
	}}
	want, err := os.ReadFile("testdata/seatbelt.txt")
	must(t, err)
	if got := strings.Join(v.seatbelt([]string{"127.0.0.1:50000", "[::1]:5432"}, false), "\n"); got != string(want) {
		t.Errorf("got\n%s", got)
	}
}

func TestTrustdIsOnlyForThoseWhoNeedIt(t *testing.T) {
	inGo, err := os.Executable()
	must(t, err)
	host := []string{"a.test"}
	for _, c := range []struct {
		command, variable string
		sandbox           config.Sandbox
		want              bool
	}{
		{inGo, "", config.Sandbox{Hosts: host}, true},
		{inGo, "", config.Sandbox{}, false},
		{"sh", "", config.Sandbox{Hosts: host}, false},
		{"sh", "", config.Sandbox{Hosts: host, Read: []string{inGo}}, true},
		{"%/uvx", "UV_NATIVE_TLS=false", config.Sandbox{}, false},
		{"%/uvx", "UV_NATIVE_TLS=true", config.Sandbox{}, true},
	} {
		w := newWorld(t)
		w.create("uvx: ")
		w.env = append(w.env, c.variable, "UV_SYSTEM_CERTS=false")
		box, _, err := w.plan([]string{c.command}, c.sandbox)
		must(t, err)
		if profile := strings.Join(box.seatbelt(nil, box.asksTrustd()), " "); strings.Contains(profile, "trustd") != c.want {
			t.Errorf("%+v: %s", c, profile)
		}
	}
}

func TestHomebrewsDatabasesAreNotTheSystems(t *testing.T) {
	for prefix, goos := range map[string]string{
		"/opt/homebrew": "darwin", "/usr/local": "darwin", "/opt/local": "darwin", "/home/linuxbrew/.linuxbrew": "linux",
	} {
		for path, want := range map[string]bool{"/var/postgresql@17/base": false, "/Cellar/node": true, "/etc/openssl@3": true} {
			if slices.ContainsFunc(systemPaths(goos), func(folder string) bool { return within(prefix+path, folder) }) != want {
				t.Errorf("%s%s is readable: %v", prefix, path, !want)
			}
		}
	}
}

func TestTheProxyOfNpmKeepsTheUsersExceptions(t *testing.T) {
	box := Box{needs: needs{proxy: "http://proxy.test:1"}}
	env := box.ProxyEnv([]string{"NO_PROXY=inner.test"}, []string{"api.test"})
	if last := env[len(env)-1]; !strings.HasPrefix(last, "no_proxy=api.test,") || !strings.Contains(last, "inner.test") {
		t.Errorf("got %q", env)
	}
}
