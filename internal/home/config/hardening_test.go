package config

import (
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
)

func TestSetHardening(t *testing.T) {
	const launch = `command = "x"` + "\n" + `args = ["${secret:a.b}"]` + "\n"
	walls := Sandbox{Hosts: []string{"a.test"}, Broker: map[string][]string{"a.b": {"b.test"}}, Fixed: map[string]string{"PATH": "/bin"}}
	for name, text := range map[string]string{
		"none":   "[servers.s]\n" + launch + "\n[servers.t] # stays\ncommand = 'y'\n",
		"inline": "servers = { s = { command = 'x', args = ['${secret:a.b}'] } } # stays\n",
		"dotted": "[servers]\ns.command = 'x' # stays\ns.args = ['${secret:a.b}']\n",
		"own":    "[servers.s] # stays\n" + launch + "[servers.s.sandbox]\nread = ['/a']\n[servers.s.sandbox.broker]\n'a.b' = ['c.test']\n",
	} {
		t.Run(name, func(t *testing.T) {
			path := filepath.Join(t.TempDir(), "config.toml")
			if err := os.WriteFile(path, []byte("version = 1\n"+text), 0o600); err != nil {
				t.Fatal(err)
			}
			for _, want := range []Hardening{{&walls, "one"}, {&Sandbox{Base: "fence"}, "two"}, {&walls, ""}, {}} {
				if err := SetHardening(t.Context(), path, "s", want); err != nil {
					t.Fatal(err)
				}
				cfg, err := Load(path)
				after, _ := os.ReadFile(path)
				if err != nil || !reflect.DeepEqual(cfg.Servers["s"].Hardening(), want) || !strings.Contains(string(after), "# stays") {
					t.Fatalf("%v; for %+v the file is\n%s", err, want, after)
				}
			}
		})
	}
}
