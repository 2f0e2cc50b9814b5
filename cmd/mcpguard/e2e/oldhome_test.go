//go:build unix

package e2e

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/mcpguard/mcpguard/internal/home"
	"github.com/mcpguard/mcpguard/internal/home/audit"
	"github.com/mcpguard/mcpguard/internal/home/config"
	"github.com/mcpguard/mcpguard/internal/policy/mask"
	"github.com/mcpguard/mcpguard/internal/vault/logins"
)

var (
	storedTime = regexp.MustCompile(`\d{4}-\d\d-\d\dT[\d:.]+(Z|[+-]\d\d:\d\d)`)
	storedPort = regexp.MustCompile(`"port":\d+`)
)

// inherit gives a new user an old home, as if it had been written just now. The log keeps its times, which are hashed.
func inherit(t *testing.T, fixture string) (*world, oldHome) {
	w := newWorld(t)
	var old oldHome
	must(t, json.Unmarshal([]byte(w.read(fixture)), &old))
	paths, age := w.pathsAndNames(), time.Since(old.Written)
	for i := 0; i < len(paths); i += 2 {
		paths[i], paths[i+1] = paths[i+1], paths[i]
	}
	for name, text := range old.Files {
		if filepath.Ext(name) == ".jsonl" {
			continue
		}
		text = storedTime.ReplaceAllStringFunc(replaceAlsoInBase64(text, paths), func(stamp string) string {
			at, err := time.Parse(time.RFC3339Nano, stamp)
			must(t, err)
			return at.Add(age).Format(time.RFC3339Nano)
		})
		old.Files[name] = storedPort.ReplaceAllStringFunc(text, func(string) string { return fmt.Sprint(`"port":`, unusedLowPort()) })
	}
	for name, text := range old.Scrambled {
		if old.Scrambled[name] = unscramble(text); strings.Contains(name, "/") {
			old.Files[name] = old.Scrambled[name]
		}
	}
	w.writeFiles(old.Files)
	return w, old
}

func (w *world) writeFiles(files map[string]string) {
	for name, text := range files {
		must(w.T, os.MkdirAll(filepath.Dir(filepath.Join(w.user, name)), 0o700))
		must(w.T, os.WriteFile(filepath.Join(w.user, name), []byte(text), 0o600))
	}
}

// unusedLowPort is below those that daemons choose, and those of outgoing connections.
func unusedLowPort() int {
	for {
		port := 10_000 + rand.IntN(10_000) //nolint:gosec // any will do
		if listener, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", port)); err == nil {
			_ = listener.Close()
			return port
		}
	}
}

// A failure here means that an upgrade would lose something. Mend the code: these files never change.
func TestEveryOldHomeOpensWhole(t *testing.T) {
	fixtures, _ := filepath.Glob("testdata/homes/*.json")
	if len(fixtures) == 0 {
		t.Fatal("there is no home")
	}
	for _, fixture := range fixtures {
		t.Run(filepath.Base(fixture), func(t *testing.T) {
			w, old := inherit(t, fixture)
			w.readsAsItWasLeft()
			w.servesAsItWasLeft(old)
			w.run("setup", "--undo", "--yes")
			if got := w.read(filepath.Join(w.user, cursor)); got != oldEntry {
				t.Errorf("undo left %s", got)
			}
			w.run("log", "verify")
		})
	}
}

func (w *world) readsAsItWasLeft() {
	w.contains(w.run("status", "--json"), `"task-1"`, `"reader"`, `"gone"`, `"word"`, `"moved"`)
	w.contains(w.run("log", "--json"), `"arguments":{"a":9}`, `"event":"revoked"`, `"event":"login"`)
	w.contains(w.run("review"), "carry", "id_rsa")
	w.run("log", "verify")

	h := home.Dir(w.home)
	cfg, err := config.InForce(h)
	must(w.T, err)
	keeper := logins.NewKeeper(h, new(mask.Set), func(audit.Record) error { return nil })
	defer keeper.Close()
	offline := &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) {
		return nil, errors.New("its issuer is long gone")
	}}
	if token, err := keeper.For(cfg, cfg.Servers["far"], config.Filled{}, offline).Token(w.Context()); token == "" {
		w.Errorf("the login is lost: %v", err)
	}

	// With a config that is broken, the copy of the last good one counts.
	good := w.read(h.Config())
	must(w.T, os.WriteFile(h.Config(), []byte("[broken"), 0o600))
	if servers := w.status().Servers; len(servers) != len(cfg.Servers) {
		w.Errorf("the last good config has the servers %v", servers)
	}
	must(w.T, os.WriteFile(h.Config(), []byte(good), 0o600))
}

func (w *world) servesAsItWasLeft(old oldHome) {
	w.run("daemon", "start")
	web := &webClient{w: w, session: old.Scrambled["session"]}
	web.Token, web.URL = old.Scrambled["token"], w.status().Daemon.URL+"/mcp/s"
	w.contains(web.URL, strings.TrimPrefix(storedPort.FindString(old.Files[".mcpguard/state/port.json"]), `"port"`))

	// The HTTP session goes on, with its handshake, its tool list and the pins.
	calling := web.post(call(1, "t"))
	s := w.replayed()
	w.contains(strings.Join(s.Env, " "), "WORD="+oldSecret)
	s.answer("tools/list", tools(poisoned, oldTools))
	s.expect(call(1, "t"))
	pass(s.peer, calling.peer, result(1, done))
	web.post(call(2, "gone")).refusal(2, "revoked")
	web.post(call(3, "send")).refusal(3, "flow")
	listing := web.post(request(4, "tools/list", ""))
	s.answer("tools/list", tools(poisoned))
	listing.expect(result(4, tools(honest)))

	// What the old version's review showed is what is approved.
	w.contains(w.run("approve", "s", "--yes"), "1 change")
	listing = web.post(request(5, "tools/list", ""))
	s.answer("tools/list", tools(poisoned))
	listing.expect(result(5, tools(poisoned)))

	if name := ".mcpguard/state/mask-key.json"; w.read(filepath.Join(w.user, name)) != old.Files[name] {
		w.Error("the mask key was replaced")
	}
}
