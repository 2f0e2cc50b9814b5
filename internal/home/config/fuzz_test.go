package config

import (
	"strings"
	"testing"
)

// Any text is a config or an error that names the file, and a config never holds a server with nothing to start.
func FuzzConfig(f *testing.F) {
	f.Add("version = 1\nlisten = \"127.0.0.1:7483\"\n[audit]\nkeep_days = 30\n[defaults]\nhide = [\"delete_*\"]\nrate = \"60/m\"\n")
	f.Add("[servers.a]\ncommand = \"x\"\nargs = [\"${arg:1}\"]\nenv = { K = \"${secret:k}\" }\nidle = \"1d\"\nmax_result = \"8KB\"\n" +
		"[[servers.a.rules]]\ntool = \"*\"\narg = \"a.b\"\nonly = [\"x\"]\n[servers.a.sandbox]\nhosts = [\"*.example.com:443\"]\nbroker = { k = [\"a.example.com\"] }\n")
	f.Add("[servers.\"b\"]\nurl = \"https://example.com/${env:P}\"\noauth = { scopes = [\"read\"] }\n[secrets.v]\ncommand = [\"x\"]\n")
	f.Add("[servers.a]\ncomand = [[[1]]]\n")
	f.Fuzz(func(t *testing.T, text string) {
		cfg, _, err := parse("the-file", []byte(text))
		if err != nil {
			if !strings.Contains(err.Error(), "the-file") {
				t.Fatalf("the error names no file: %v", err)
			}
			return
		}
		for name, server := range cfg.Servers {
			if ValidName(name) != nil || (server.Command == "") == (server.URL == "") {
				t.Fatalf("the server %q is %+v", name, server)
			}
		}
	})
}
