//go:build unix

package e2e

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

const firstHome = "testdata/homes/1.json"

// damaged lists what a file may turn into: by a crash, a full disk, a careless edit or a later version.
func damaged(text string) map[string]string {
	kinds := map[string]string{
		"empty": "", "half": text[:len(strings.TrimSpace(text))/2], "zeros": strings.Repeat("\x00", len(text)), "null": "null", "an empty object": "{}",
	}
	if version := regexp.MustCompile(`"version": ?1`); version.MatchString(text) {
		kinds["newer"] = version.ReplaceAllString(text, `"version":999`)
	}
	return kinds
}

func TestEveryDamagedFileIsNamed(t *testing.T) {
	// By a part of its path, the command that must name a file. The others have tests below, or are not state.
	namers := map[string]string{
		"/pins/": "status", "/revoked.json": "status", "/tokens.json": "status", "/flows.json": "status", "/tasks.json": "status",
		"/logins.json": "status", "/setup.json": "status", "/file-index.json": "status",
		"/review.json": "review", "/drift/": "review", "/audit.head": "log verify",
		"/secrets.age": "secret rm word", "/key.txt": "secret rm word",
		"/port.json": "", "/mask-key.json": "", "/http/": "", "/records/": "", "/last-good-config.json": "",
		"/config.toml": "", "/audit/": "", ".cursor/": "", "/locks/": "", "/keystore/lock": "",
	}
	w, old := inherit(t, firstHome)
	for name, text := range old.Files {
		path, command := filepath.Join(w.user, name), "?"
		for part, namer := range namers {
			if strings.Contains(name, part) {
				command = namer
			}
		}
		if command == "?" {
			t.Errorf("nothing says what damage to %s does", name)
		}
		if command == "?" || command == "" {
			continue
		}
		for kind, bad := range damaged(text) {
			must(t, os.WriteFile(path, []byte(bad), 0o600))
			out, err := w.command(strings.Fields(command)...).CombinedOutput()
			if !strings.Contains(string(out), filepath.Base(name)) || err == nil && command != "review" {
				t.Errorf("%s is %s, and %s says: %v\n%s", name, kind, command, err, out)
			}
			if w.read(path) != bad {
				t.Errorf("%s was %s, and %s replaced it", name, kind, command)
			}
		}
		must(t, os.WriteFile(path, []byte(text), 0o600))
	}
	w.run("status")
}

func TestAFileWithOnlyItsVersionIsNotNothingToGuard(t *testing.T) {
	for _, name := range []string{"pins/s.json", "revoked.json", "flows.json", "tasks.json"} {
		t.Run(name, func(t *testing.T) {
			w, _ := inherit(t, firstHome)
			w.damage(name, `{"version":1}`)
			if out, err := w.command("status").Output(); err == nil || !strings.Contains(string(out), name) {
				t.Errorf("status: %v: %s", err, out)
			}
		})
	}
}

// damage replaces the state files that a pattern matches.
func (w *world) damage(pattern, text string) {
	paths, _ := filepath.Glob(filepath.Join(w.home, "state", pattern))
	if len(paths) == 0 {
		w.Fatalf("there is no %s", pattern)
	}
	for _, path := range paths {
		must(w.T, os.WriteFile(path, []byte(text), 0o600))
	}
}

func TestDamagedFlowsMarkEveryAgent(t *testing.T) {
	w := newWorld(t, `outbound = ["send"]`, `flow = "deny"`)
	e, s := w.open("send")
	e.works(s, "send")
	w.run("daemon", "stop")
	must(t, os.WriteFile(filepath.Join(w.home, "state", "flows.json"), []byte("{"), 0o600))
	e.send(call(1, "send"))
	e.refusal(1, "flow")
	w.run("flow", "clear", "--yes")
	e.send(call(2, "send"))
	w.resumed("send").expect(call(2, "send"))
}

func TestDamagedRecordsCostOnlyAStart(t *testing.T) {
	w := newWorld(t)
	w.writeConfig(strings.Replace(w.puppetTable("s"), `start = "eager"`, "", 1))
	w.open("t")
	w.eventually("the records", func() bool {
		paths, _ := filepath.Glob(filepath.Join(w.home, "state/records/s/*/*.json"))
		return len(paths) == 2
	})
	resting := w.connect()
	resting.send(initialize)
	resting.expect(result(`"i"`, welcome))
	w.damage("records/s/*/*.json", "{")
	w.connect().send(initialize)
	w.accept().expect(initialize)
}

func TestADamagedHTTPSessionCallsNothingUntilItLists(t *testing.T) {
	w := newWorld(t)
	web, _ := w.newToken().greet("t")
	w.run("daemon", "stop")
	w.damage("http/*/*.json", "{")
	w.run("daemon", "start")
	web.post(call(1, "t")).refusal(1, "unlisted")
	listing := web.post(request(2, "tools/list", ""))
	s := w.accept()
	s.answer("tools/list", page("", "t"))
	listing.next()
	web.exchange(s, call(3, "t"), done)
}

func TestTheDaemonNamesTheDamageThatOnlyItMeets(t *testing.T) {
	w, _ := inherit(t, firstHome)
	for _, name := range []string{"port.json", "mask-key.json", "last-good-config.json"} {
		w.damage(name, "{")
	}
	must(t, os.WriteFile(filepath.Join(w.home, "config.toml"), []byte("[broken"), 0o600))
	w.run("daemon", "start")
	out, _ := w.command("status").Output()
	w.contains(string(out), "port.json", "last-good-config.json")
	w.contains(w.read(filepath.Join(w.home, "daemon.log")), "mask-key.json")
}
