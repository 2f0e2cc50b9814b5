package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
)

// obeyAdvice runs, in a shell, the command that an answer and status both give.
func (w *world) obeyAdvice(answer string) (stderr string) {
	w.Helper()
	found := regexp.MustCompile("Ask the user.*`(mcpguard allow [^`]*)`").FindStringSubmatch(answer)
	if found == nil || strings.Contains(answer, "--yes") {
		w.Fatalf("the advice is wrong: %s", answer)
	}
	command, _ := strconv.Unquote(`"` + found[1] + `"`)
	if blocked := w.status().Blocked; len(blocked) != 1 || blocked[0].Fix != command {
		w.Fatalf("status has %v, and the model %s", blocked, command)
	}
	cmd := w.command()
	var said strings.Builder
	sh := exec.Command("sh", "-c", `"$0"`+strings.TrimPrefix(command, "mcpguard")+" --yes", cmd.Path)
	sh.Env, sh.Dir, sh.Stderr = cmd.Env, w.user, &said
	if err := sh.Run(); err != nil || len(w.status().Blocked) > 0 {
		w.Fatalf("%s: %v, %s; status has %v", command, err, &said, w.status().Blocked)
	}
	return said.String()
}

func TestAllowOpensAHostInALiveSession(t *testing.T) {
	w := newWorld(t)
	var reached atomic.Int32
	// It plays a company's proxy, so that a name needs no DNS.
	api := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { reached.Add(1) }))
	defer api.Close()
	w.writeConfig(inmateTable("s", "loop = 0", "[servers.s.sandbox]"))
	_, do := w.confined("HTTP_PROXY=" + api.URL)
	answer := do("swallow get http://closed.invalid/")
	if w.contains(answer, "it failed", "--host closed.invalid`"); reached.Load() != 0 {
		t.Fatal("it got out")
	}
	if later := do("say Error: another fault"); strings.Contains(later, "mcpguard") {
		t.Errorf("an old refusal is blamed: %s", later)
	}
	if w.command("allow", "s", "--host", "closed.invalid").Run() == nil {
		t.Error("it did not ask")
	}
	w.obeyAdvice(answer)
	if do("swallow get http://closed.invalid/"); reached.Load() == 0 {
		t.Error("it is still kept out")
	}

	port := strings.TrimPrefix(api.URL, "http://127.0.0.1")
	w.obeyAdvice(do("say Error: connect ECONNREFUSED 127.0.0.1" + port))
	w.contains(do("swallow get "+api.URL), "reached")
}

func TestAllowOpensAFileInALiveSession(t *testing.T) {
	w := newWorld(t)
	notes, key := w.user+"/it's $(touch ran) ${cwd}", w.user+"/.ssh/deploy"
	for _, file := range []string{notes + "/a", key} {
		must(t, os.MkdirAll(file[:strings.LastIndex(file, "/")], 0o700))
		must(t, os.WriteFile(file, []byte("inside"), 0o600))
	}
	w.writeConfig(inmateTable("s", "loop = 0", "[servers.s.sandbox]"))
	_, do := w.confined()
	for _, path := range []string{w.user + "/absent", w.home + "/config.toml", w.user, "/", "/etc/passwd"} {
		if answer := do(fmt.Sprintf("say Error: ENOENT %q", path)); strings.Contains(answer, "mcpguard allow") {
			t.Errorf("%s is offered: %s", path, answer)
		}
	}
	if answer := do("say Error: Access denied, not in my own list: " + key); strings.Contains(answer, "mcpguard") {
		t.Errorf("the sandbox is blamed: %s", answer)
	}
	if said := w.obeyAdvice(do("read " + notes + "/a")); said != "" {
		t.Errorf("a warning for no reason: %s", said)
	}
	w.contains(do("read "+notes+"/a"), "done inside")
	w.obeyAdvice(do("write " + notes + "/a"))
	do("write " + notes + "/a")
	if _, err := os.Stat(w.user + "/ran"); err == nil || w.read(notes+"/a") != "written" {
		t.Error("the path was not taken as text")
	}

	answer := do("need " + key) // its last words
	w.contains(answer, "exit status 1", "holds keys or logins")
	w.contains(w.run("status"), "holds keys")
	w.contains(w.obeyAdvice(answer), "Warning: This place holds keys")
	w.contains(do("read "+key), "done inside")
}

func TestAllowLeavesWhatItCannotMend(t *testing.T) {
	w := newWorld(t)
	w.writeConfig(inmateTable("s", `sandbox.base = "fence"`) + inmateTable("bare"))
	before := w.read(w.home + "/config.toml")
	w.contains(w.run("allow", "s", "--host", "a.test", "--yes"), "Nothing was changed")
	for _, line := range []string{
		"s", "s --host a.test --read /etc", "s --host https://a.test", "s --read /", "s --write " + w.home,
		"s --read /absent", "bare --host a.test", "nobody --host a.test",
	} {
		if w.command(strings.Fields("allow --yes "+line)...).Run() == nil {
			t.Errorf("allow %s succeeded", line)
		}
	}
	if after := w.read(w.home + "/config.toml"); after != before {
		t.Errorf("the config became\n%s", after)
	}
}
