package config

import (
	"os"
	"testing"

	"github.com/mcpguard/mcpguard/internal/home"
)

func TestMayHaveSeesWhatCouldBeInForce(t *testing.T) {
	const server = "[servers.s]\ncommand = 'a'\n"
	for _, c := range []struct {
		good, now string
		want      bool
	}{
		{server, server, false},
		{server, server + "sandbox.base = 'fence'", true},
		{server, server + `"s\u0061ndbox".base = 'fence'`, true},
		{server + "sandbox.base = 'fence'", "[broken", true},
	} {
		h := home.Dir(t.TempDir())
		for _, text := range []string{c.good, c.now} {
			if err := os.WriteFile(h.Config(), []byte(text), 0o600); err != nil {
				t.Fatal(err)
			}
			if text == c.good {
				_, _, _ = NewSource(h).Refresh()
			}
		}
		if MayHave(h, "sandbox") != c.want {
			t.Errorf("%+v", c)
		}
	}
}
