//go:build unix

package e2e

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/mcpguard/mcpguard/cmd/mcpguard/internal/review"
)

func (w *world) lockText() string { return w.read(filepath.Join(w.user, review.LockName)) }

func (w *world) writeLock(text string) {
	must(w.T, os.WriteFile(filepath.Join(w.user, review.LockName), []byte(text), 0o600))
}

func TestCheckTellsBreakingFromWording(t *testing.T) {
	w := newWorld(t, `hide = ["gone"]`)
	v := w.vendor(vendorTool("words", "Adds."), vendorTool("input", "A."), vendorTool("gone", "B."), vendorTool("looser", "C.", "key"))
	v.instructions.Store("Be brief.")
	v.prompts.Store(`{"name":"p"}`)
	w.contains(w.exitsWith(1, "check"), "mcpguard lock")
	w.contains(w.run("lock"), "s: 4 tools, 1 prompt")
	w.contains(w.run("check"), "as locked")

	v.offer(vendorTool("words", "Sums."), vendorTool("input", "A.", "key"), vendorTool("looser", "C."), vendorTool("fresh", "D."))
	v.instructions.Store("Be long.")
	v.prompts.Store("")
	w.contains(w.exitsWith(1, "check"), "[-Adds.-]{+Sums.+}", "wording only", `"key" is now required`, "it was removed")
	var report review.CheckReport
	must(t, json.Unmarshal([]byte(w.exitsWith(1, "check", "--json")), &report))
	var got []string
	for _, d := range report.Servers[0].Drift {
		got = append(got, fmt.Sprint(d.Name, " ", d.Class))
	}
	if want := []string{" wording", "fresh added", "gone breaking", "input breaking", "looser other", "words wording", "p breaking"}; !slices.Equal(got, want) {
		t.Errorf("%q in place of %q", got, want)
	}
	w.contains(w.run("review"), "Nothing to review") // neither command pinned anything
}

func TestLockIsTheSameOnEveryMachine(t *testing.T) {
	files := make([]string, 2)
	t.Cleanup(func() {
		if files[0] != files[1] {
			t.Errorf("%s\ndiffers from\n%s", files[0], files[1])
		}
	})
	for i := range files {
		t.Run("", func(t *testing.T) {
			plain := "pw" + rand.Text()
			w := newWorld(t, fmt.Sprintf(`env = { KEY = "${secret:key}", DB_PASSWORD = %q }`, plain))
			tools := []string{
				vendorTool("a", fmt.Sprintf("Reads %s/x with %s and %s.", w.user, w.setSecret("key"), plain), []string{"x", "y", "x"}[i:i+2]...),
				[]string{`{"name":"b","description":"<\u202e","n":9007199254740993}`, `{"n":9007199254740993,"description":"\u003c\u202E","name":"b"}`}[i],
			}
			w.vendor(tools[i], tools[1-i])
			w.run("lock")
			files[i] = w.lockText()
			w.contains(files[i], "${cwd}/x", `"<\u202e"`, "9007199254740993", "{\n  \"version\": 1,\n")
			w.writeLock("\ufeff" + strings.ReplaceAll(files[i], "\n", "\r\n"))
			w.run("check")
		})
	}
}

func TestLockKeepsWhatItCannotReplace(t *testing.T) {
	w := newWorld(t)
	w.vendor(vendorTool("a", "A."))
	w.writeLock(`{"version":1,"servers":{"theirs":{"tools":{"t":{"name":"t"}}},"dead":{"tools":{"d":{"name":"d"}}}}}`)
	w.writeConfig(w.puppetTable("s") + "[servers.dead]\ncommand = \"false\"\n")
	w.run("lock", "s")
	before := w.lockText()
	w.contains(before, `"name": "t"`, `"name": "d"`, `"name": "a"`)
	if w.contains(w.exitsWith(1, "lock"), "dead was not locked"); w.lockText() != before {
		t.Error(w.lockText())
	}
	w.contains(w.exitsWith(1, "check"), "dead: cannot be checked", "theirs: cannot be checked", "s: as locked")
	w.run("check", "s")

	for text, want := range map[string]string{
		"{\n<<<<<<< HEAD\n": "line 2", `{"version":2,"servers":[]}`: "upgrade", `{}`: "not a lock file", ``: "line 1",
	} {
		w.writeLock(text)
		w.contains(w.exitsWith(1, "check"), want)
		if w.contains(w.exitsWith(1, "lock", "s"), want); w.lockText() != text {
			t.Errorf("%q was overwritten", text)
		}
	}
}
