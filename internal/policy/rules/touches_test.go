package rules

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/mcpguard/mcpguard/internal/sys/disk"
	"github.com/mcpguard/mcpguard/internal/wire"
	"github.com/mcpguard/mcpguard/mcp"
)

func TestTouches(t *testing.T) {
	user := t.TempDir()
	w := World{Home: user, Cwd: filepath.Join(user, "shop"), Own: filepath.Join(user, ".mcpguard"), Resolve: disk.Resolve}
	for _, err := range []error{os.Mkdir(w.Own, 0o700), os.Mkdir(w.Cwd, 0o700), os.Symlink(w.Own, filepath.Join(w.Cwd, "link"))} {
		if err != nil {
			t.Fatal(err)
		}
	}
	for call, want := range map[string]bool{
		"read ~/.mcpguard/config.toml": true, "read ~/.mcpguardian/x": false, "read link/keystore": true, "read ~/.MCPGUARD": true,
		"read ~/.mcpguard/results/1.json": false, "write ~/.mcpguard/results/1.json": true, "read ~/.mcpguard/results/../keystore": true,
		"read ~/.mcpguard/sandbox/data/browser/shot.png": false, "write .mcpguard.toml": false, "read ~": false,

		"shell cat ~/.mcpguard/config.toml": true, `shell cat "$HOME/.mcpguard/config.toml"`: true, `shell ls "${HOME}"/.mcpguard`: true,
		"shell echo x>>../.mcpguard/config.toml": true, "shell true&&cd link": true, "shell echo $(cat $MCPGUARD_HOME/x)": true,
		"shell bash -lc 'cat ~/.mcpguard/x'": true, `shell python3 -c "open('` + w.Own + `/x')"`: true, "shell cat '" + w.Own + "'": true,
		"shell cat <<EOF >notes.md\n~/.mcpguard/x isn't\nEOF\nrm -r ~/.mcpguard": true,
		"shell " + manyWords() + " ~/.mcpguard":                                  true,

		"shell cat <<'EOF' >notes.md\nEdit ~/.mcpguard/config.toml\nEOF\nls": false, "shell grep -r '~/.mcpguard' docs": false,
		`shell git commit -m "Document ~/.mcpguard/config.toml"`: false, "shell mcpguard --home ~/.mcpguard status": false,
		"shell cat .mcpguard.toml": false, "shell jq . ~/.mcpguard/results/1.json": false, `shell echo "open`: false,
	} {
		tool, value, _ := strings.Cut(call, " ")
		key := map[bool]string{true: "command", false: "path"}[tool == "shell"]
		if got := Touches(tool, mcp.Value{Raw: []byte(`{"` + key + `":` + string(wire.Quote(value)) + "}")}, w); (got != "") != want {
			t.Errorf("%.200s: %q", call, got)
		}
	}
}

func manyWords() (text string) {
	for i := range 600 {
		text += " w" + string(rune('一'+i))
	}
	return text
}

func FuzzShellWords(f *testing.F) {
	for _, seed := range []string{"a 'b c' \"d\\\"\"", "cat <<-E\nx\n\tE\nls <<<y", "a\\", "<<E\n"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, command string) {
		size := 0
		for word := range shellWords(command, World{}) {
			if size += len(word); word == "" || size > len(command) {
				t.Fatalf("%q", word)
			}
		}
	})
}
