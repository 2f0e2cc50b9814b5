//go:build unix

package e2e

import (
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mcpguard/mcpguard/internal/sys/limits"
	"github.com/mcpguard/mcpguard/internal/testkit/oauthtest"
)

var writeHome = flag.String("write-home", "", "write this version's home to a new `file` in testdata/homes")

// oldHome is a user's folder as some version left it.
type oldHome struct {
	Written time.Time         `json:"written"`
	Files   map[string]string `json:"files"`
	// Made-up keys and tokens, scrambled only so that no scanner takes them for a leak.
	Scrambled map[string]string `json:"scrambled"`
}

const (
	oldSecret = "not-a-secret"
	oldEntry  = `{"mcpServers":{"moved":{"command":"old-server","args":["plain"]}}}` // with no path, since the keystore keeps it
	oldTools  = `{"name":"gone"},{"name":"read"},{"name":"send"},{"name":"job"}`
)

// Paths differ from run to run, so the files have these in their place.
func (w *world) pathsAndNames() []string {
	self, err := os.Executable()
	must(w.T, err)
	return []string{w.user, "/USER", self, "/SERVER", w.binary, "/MCPGUARD"}
}

var base64String = regexp.MustCompile(`"[A-Za-z0-9+/]{8,}=*"`)

// replaceAlsoInBase64 reaches the JSON strings that hold bytes.
func replaceAlsoInBase64(text string, pairs []string) string {
	replace := strings.NewReplacer(pairs...).Replace
	return base64String.ReplaceAllStringFunc(replace(text), func(quoted string) string {
		plain, err := base64.StdEncoding.DecodeString(strings.Trim(quoted, `"`))
		if replaced := replace(string(plain)); err == nil && replaced != string(plain) {
			return `"` + base64.StdEncoding.EncodeToString([]byte(replaced)) + `"`
		}
		return quoted
	})
}

// TestWriteAHome leaves something in every file that mcpguard keeps.
func TestWriteAHome(t *testing.T) {
	if *writeHome == "" {
		t.Skip("run with -write-home NAME.json when a stored format is added or changed")
	}
	w := &loginWorld{world: newWorld(t), far: oauthtest.New(t, oauthtest.Options{Scopes: []string{"read"}, Lifetime: 100 * 365 * 24 * time.Hour})}
	w.writeConfig("[audit]\nhold = true\n" + strings.Replace(w.puppetTable("s"), `start = "eager"`, "", 1) + `env = { WORD = "${secret:word}" }
private = ["read"]
untrusted = ["read"]
outbound = ["send"]
flow = "deny"
` + fmt.Sprintf("[servers.far]\nurl = %q\n", w.far.URL))
	set := w.command("secret", "set", "word")
	set.Stdin = strings.NewReader(oldSecret)
	must(t, set.Run())
	must(t, os.WriteFile(w.browser(), []byte("#!/bin/sh\n"), 0o700)) //nolint:gosec // it is a program
	w.startLoginTo("far").finish(0)
	must(t, os.Remove(w.browser()))
	must(t, os.Mkdir(filepath.Join(w.user, ".cursor"), 0o700))
	must(t, os.WriteFile(filepath.Join(w.user, cursor), []byte(oldEntry), 0o600))
	must(t, os.Symlink(w.pathsAndNames()[2], filepath.Join(w.user, "old-server")))
	moving := w.command("setup", "--yes")
	moving.Env = append(moving.Env, "PATH="+w.user)
	must(t, moving.Run())

	web := &webClient{w: w.world}
	issue := w.command("token", "new", "s", "--agent", "reader", "--json")
	issue.Dir = "/"
	issued, err := issue.Output()
	must(t, err)
	must(t, json.Unmarshal(issued, &web.NewToken))
	web, s := web.greet()
	web.exchange(s, request(1, "tools/list", ""), tools(honest, oldTools))
	for i := range limits.DriftResults {
		web.exchange(s, call(2, "t", fmt.Sprintf(`"arguments":{"a":%d}`, i)), `{"content":[],"structuredContent":{"sum":1,"carry":0}}`)
	}
	web.exchange(s, call(2, "t"), `{"content":[],"structuredContent":{"sum":1}}`)
	web.exchange(s, call(3, "read"), done)
	web.exchange(s, call(4, "job", `"task":{}`), `{"task":{"taskId":"task-1","status":"working"}}`)
	listing := web.post(request(5, "tools/list", ""))
	s.answer("tools/list", tools(poisoned, oldTools))
	listing.next()
	w.run("revoke", "s", "gone")
	w.eventually("the drift", func() bool { return strings.Contains(w.run("review"), "carry") })
	w.run("daemon", "stop")

	kept := oldHome{time.Now().UTC(), map[string]string{}, map[string]string{"token": scramble(web.Token), "session": scramble(web.session)}}
	must(t, fs.WalkDir(os.DirFS(w.user), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() || path.Ext(name) == ".lock" || path.Ext(name) == ".log" {
			return err
		}
		text := w.read(filepath.Join(w.user, name))
		if slices.Contains([]string{"key.txt", "secrets.age", "mask-key.json"}, entry.Name()) {
			kept.Scrambled[name] = scramble(text)
		} else if kept.Files[name] = replaceAlsoInBase64(text, w.pathsAndNames()); path.Ext(name) == ".jsonl" && kept.Files[name] != text {
			t.Errorf("%s has a path, and cannot be edited", name)
		}
		return nil
	}))
	text, err := json.MarshalIndent(kept, "", "\t")
	must(t, err)
	must(t, os.WriteFile(filepath.Join("testdata", "homes", *writeHome), append(text, '\n'), 0o600))
}

func scramble(text string) string {
	raw := []byte(text)
	slices.Reverse(raw)
	return hex.EncodeToString(raw)
}

func unscramble(text string) string {
	raw, _ := hex.DecodeString(text)
	slices.Reverse(raw)
	return string(raw)
}
