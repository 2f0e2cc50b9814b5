//go:build unix

package config

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestSandboxKeys(t *testing.T) {
	for keys, want := range map[string]string{
		`read = ["${cwd}", "~/a", "${env:A}"]`:     "",
		`hosts = ["*.a.test", "localhost:5432"]`:   "",
		`broker = { used = ["a.test"] }`:           "",
		`read = ["${secret:used}"]`:                "no secret in it",
		`write = [""]`:                             "must name a file",
		`write = ["${cwd"]`:                        "malformed reference",
		`hosts = ["${env:HOST}"]`:                  "cannot hold a reference",
		`hosts = ["https://a.test"]`:               "is not a host",
		`broker = { used = ["${env:HOST}.test"] }`: "cannot hold a reference",
		`broker = { used = ["*"] }`:                "strangers",
		`broker = { used = [] }`:                   "must name the hosts",
		`broker = { other = ["a.test"] }`:          "not a secret that this server uses",
	} {
		path := filepath.Join(t.TempDir(), "config.toml")
		text := "[servers.s]\ncommand = \"x\"\nenv.K = \"${secret:used}\"\n[servers.s.sandbox]\n" + keys
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := Load(path); (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", keys, err, want)
		}
	}
}

func TestSandboxGrantsTheHomeOnlyByName(t *testing.T) {
	root := t.TempDir()
	user, project := root+"/user", root+"/user/project"
	if os.MkdirAll(project, 0o700) != nil || os.Symlink(user, root+"/alias") != nil {
		t.Fatal("cannot make the folders")
	}
	t.Setenv("HOME", user)
	for _, c := range []struct{ grant, cwd, home, want string }{
		{"${cwd}", project, user, project},
		{"data", project, user, project + "/data"},
		{"~", project, user, user},
		{root, project, user, root},
		{"~/project", user, user, project},
		{"${cwd}", user, user, ""},
		{"${cwd}", user, project + "/claimed", ""},
		{"${cwd}", root, user, ""},
		{"${cwd}", "/", user, ""},
		{"${cwd}", root + "/alias", user, ""},
		{"${cwd}/.ssh", user, user, ""},
		{"${cwd}/..", project, user, ""},
		{".", user, user, ""},
		{"${env:HOME}", project, user, ""},
		{"${env:EMPTY}", project, user, ""},
	} {
		server := Server{Launch: Launch{Command: "x", Sandbox: &Sandbox{Write: []string{c.grant}}}}
		filled, err := server.Fill(Slots{Cwd: c.cwd, Env: []string{"HOME=" + c.home, "EMPTY=", "OTHER=1"}})
		if strings.Join(filled.Write, " ") != c.want || (err != nil) != (c.want == "") || err == nil && !slices.Equal(filled.Env, []string{"HOME=" + c.home}) {
			t.Errorf("%+v: got %+v, %v", c, filled, err)
		}
	}
}
