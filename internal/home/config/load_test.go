package config

import (
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/mcpguard/mcpguard/internal/sys/limits"
)

func write(t *testing.T, path, text string) string {
	t.Helper()
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func file(t *testing.T, text string) string {
	t.Helper()
	return write(t, filepath.Join(t.TempDir(), "config.toml"), text)
}

// saved is text as different editors save it.
func saved(text string) []string {
	crlf := strings.ReplaceAll(text, "\n", "\r\n")
	little, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(crlf)
	big, _ := unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewEncoder().String(text)
	return []string{text, crlf, "\ufeff" + crlf, little, big, strings.TrimSuffix(text, "\n")}
}

func TestLoad(t *testing.T) {
	strict := Default().Defaults
	strict.List = "strict"
	want := &Config{
		Version: 1, Keystore: "file", Defaults: strict,
		Secrets: map[string]Secret{"v": {[]string{"op", "${cwd}"}}},
		Audit:   Audit{30, true, "masked"},
		Servers: map[string]*Server{
			"a": {"a", false, Launch{Command: "é😀", PassEnv: []string{}}, strict, Declared{}},
			"b": {"b", false, Launch{Command: "y", Args: []string{"1"}, Env: map[string]string{"K": "v"}, Cwd: "d"}, Default().Defaults, Declared{}},
		},
	}
	want.Builtin = Default().Builtin
	for _, text := range saved(`keystore = "file"
secrets.v.command = ["op", "$${cwd}"]
audit.hold = true
[servers]
a = { command = "é😀", pass_env = [] }
b = { command = "y", args = ["1"], env.K = "v", cwd = "d", list = "auto" }
[defaults]
list = "strict"
`) {
		if got, err := Load(file(t, text)); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%q: got %+v, %v", text, got, err)
		}
	}
	for _, path := range []string{file(t, ""), filepath.Join(t.TempDir(), "absent")} {
		if got, err := Load(path); err != nil || !reflect.DeepEqual(got, Default()) {
			t.Errorf("%s: got %+v, %v", path, got, err)
		}
	}
}

func TestLoadErrors(t *testing.T) {
	const server = "[servers.a]\ncommand = 'x'\n"
	for text, want := range map[string]string{ //nolint:gosec // references, not credentials
		"future = 1\nversion = 2":                       ":2: version: 2 is newer",
		"version = 0":                                   ":1: version: must be 1",
		"keystore = 'canary'":                           `:1: keystore: must be "os" or "file"`,
		"[audit]\nkeep_days = 0":                        ":2: audit.keep_days: must be from 1",
		"[audit]\nkeep_days = 'canary'":                 ":2: audit.keep_days: must be a whole number",
		"[audit]\nhold = 'canary'":                      ":2: audit.hold: must be true or false",
		"\n[server.a]":                                  `:2: server: unknown key; the nearest valid key is "servers"`,
		"[defaults]\ncommand = 'x'":                     ":2: defaults.command: unknown key",
		"[secrets.v]":                                   ":1: secrets.v.command: must name",
		"secrets.v.command = ['${cwd}']":                ":1: secrets.v.command.0: cannot hold a reference",
		"\n[servers.a]":                                 ":2: servers.a.command: must name",
		"[[servers.a]]":                                 ":1: servers.a: must be a table",
		"servers.\"\\u001b\".command = 'x'":             `:1: servers."\u001B": a server's name`,
		"servers.a.command = '${env:canary}'":           ":1: servers.a.command: cannot hold a reference",
		server + "List = 'strict'":                      `:3: servers.a.List: unknown key; the nearest valid key is "list"`,
		server + "args = 'canary'":                      ":3: servers.a.args: must be a list",
		server + "args = [\n'',\n'${secrets:x}']":       ":5: servers.a.args.1: has a malformed reference",
		server + "env.A = 1":                            ":3: servers.a.env.A: must be text",
		server + `env.A = "canary\u0000"`:               ":3: servers.a.env.A: must not hold a NUL",
		server + "env.'A=canary' = ''":                  ":3: servers.a.env: each key",
		server + "pass_env = ['AWS_*']":                 ":3: servers.a.pass_env.0: must be the name",
		server + "env.A = canary":                       ":3: not valid TOML at column 9: check the quotes",
		server + `cwd = "C:\\canary" x`:                 "check the quotes",
		server + `cwd = "C:\canary"`:                    "single quotes",
		server + "[servers.a]":                          "defined twice",
		server + "canary":                               ":3: not valid TOML",
		server + "command = 'canary'":                   "defined twice",
		server + `cwd = "C:\Users\canary"`:              "single quotes",
		server + "# \xe9":                               ":3: not UTF-8",
		server + "[servers.A]\ncommand = 'x'":           "only in case",
		"version = 1\rkeystore = 'os'":                  "lone CR",
		"version\u00a0= 1":                              "unusual space",
		strings.Repeat("[[a]]\n", limits.TOMLEntries+1): ":10001: more than 10000 keys",
		"\xff\xfea":                                     "damaged UTF-16",
		strings.Repeat("a.", 100) + "a = 1":             "nested more than",
		strings.Repeat("#", limits.ConfigBytes) + "#":   "1024 KiB at most",
	} {
		_, err := Load(file(t, text))
		if err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), "config.toml:") || strings.Contains(err.Error(), "canary") {
			t.Errorf("%.80q: got %v, want %s", text, err, want)
		}
	}
}

func TestValidName(t *testing.T) {
	for name, want := range map[string]bool{
		"a": true, "My_server-1.2": true, "console": true, strings.Repeat("a", 64): true, strings.Repeat("a", 65): false,
		"": false, "..": false, "a/b": false, "-a": false, "a b": false, "a\n": false, "a.": false, "NUL.x": false,
	} {
		if err := ValidName(name); (err == nil) != want {
			t.Errorf("%q: %v", name, err)
		}
	}
}

func TestEqual(t *testing.T) {
	if !(Launch{}).Equal(Launch{Args: []string{}, Env: map[string]string{}}) {
		t.Error("empty args and env restart the server")
	}
	for _, other := range []Launch{{Command: "x"}, {Args: []string{""}}, {Env: map[string]string{"A": ""}}, {Cwd: "x"}, {PassEnv: []string{}}} {
		if other.Equal(Launch{}) {
			t.Errorf("%+v is no change", other)
		}
	}
}

func TestDocsNameEveryKey(t *testing.T) {
	docs, err := os.ReadFile("../../../docs/config.md")
	must(t, err)
	var walk func(reflect.Type)
	walk = func(kind reflect.Type) {
		switch kind.Kind() {
		case reflect.Map, reflect.Slice, reflect.Pointer:
			walk(kind.Elem())
		case reflect.Struct:
			names, fields := keysOf(kind)
			for i, name := range names {
				if !strings.Contains(string(docs), "| `"+name+"` |") {
					t.Errorf("docs/config.md has no row for %s", name)
				}
				walk(fields[i].Type)
			}
		default:
		}
	}
	walk(reflect.TypeFor[Config]())
	example, _, _ := strings.Cut(strings.SplitN(string(docs), "```toml\n", 2)[1], "```")
	_, err = Load(file(t, example))
	must(t, err)
}
