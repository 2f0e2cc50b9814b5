//go:build unix

package e2e

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/mcpguard/mcpguard/internal/testkit/keychaintest"
	"github.com/mcpguard/mcpguard/internal/testkit/oauthtest"
)

func asJSON(text string) string {
	quoted, _ := json.Marshal(text)
	return string(quoted)
}

func saying(text string) string { return `{"content":[{"type":"text","text":` + asJSON(text) + `}]}` }

func carrying(text string) string { return `"arguments":{"text":` + asJSON(text) + `}` }

// gets is what the editor is given of a result of the tool "t".
func (e *editor) gets(s *server, body string) string {
	e.w.Helper()
	pass(e.peer, s.peer, call(1, "t", carrying(rand.Text())))
	s.send(result(1, body))
	return field(e.next(), "result")
}

// reads is gets for a text.
func (e *editor) reads(s *server, text string) string {
	e.w.Helper()
	var got struct{ Content []struct{ Text string } }
	must(e.w.T, json.Unmarshal([]byte(e.gets(s, saying(text))), &got))
	return got.Content[0].Text
}

// keeps checks that a value is masked, refused, and not in the log.
func (e *editor) keeps(s *server, value string) {
	e.w.Helper()
	if got := e.reads(s, "it is "+value+"."); strings.Contains(got, value) || !strings.Contains(got, "masked secret:") {
		e.w.Fatalf("the model got %s", got)
	}
	e.send(call(2, "t", carrying(value)))
	e.refusal(2, "secret")
	if strings.Contains(e.w.run("log", "--json"), value) {
		e.w.Fatal("the log has the value")
	}
}

// spares checks that a text passes both ways as it is.
func (e *editor) spares(s *server, text string) {
	e.w.Helper()
	pass(e.peer, s.peer, call(3, "t", carrying(text)))
	pass(s.peer, e.peer, result(3, saying(text)))
}

func (w *world) storeValue(name, value string) {
	cmd := w.command("secret", "set", name)
	cmd.Stdin = strings.NewReader(value)
	must(w.T, cmd.Run())
}

func (w *world) openWith(env ...string) (*editor, *server) {
	w.Helper()
	e := w.connect(func(shim *exec.Cmd) { shim.Env = append(shim.Env, env...) })
	s := w.accept()
	pass(e.peer, s.peer, initialize)
	pass(s.peer, e.peer, result(`"i"`, welcome))
	pass(e.peer, s.peer, initialized)
	e.list(s, "", page("", "t"))
	return e, s
}

func TestStoredSecretsAreKnownFromTheFirstMessage(t *testing.T) {
	w := newWorld(t, "[servers.other]", `command = "true"`, `env = { A = "${secret:used}", PW = "${secret:weak}" }`)
	used, unused := w.setSecret("used"), w.setSecret("unused")
	w.storeValue("weak", "tulip")
	e, s := w.open("t")
	e.keeps(s, used)
	e.keeps(s, unused)
	e.keeps(s, "PW=tulip")
	e.keeps(s, w.setSecret("later"))
	e.spares(s, "a tulip, and tk"+rand.Text())
	w.contains(w.run("log", "--json"), "a tulip")
}

func TestStoredLoginsAreKnownFromTheFirstMessage(t *testing.T) {
	w := newLoginWorld(t, oauthtest.Options{})
	w.writeConfig(w.puppetTable("s") + fmt.Sprintf("[servers.far]\nurl = %q\n", w.far.URL))
	w.startLoginTo("far").finish(0)
	_ = w.command("daemon", "stop").Run()
	e, s := w.open("t")
	issued := w.far.Secrets()
	for _, token := range issued[len(issued)-2:] { // access and refresh
		e.keeps(s, token)
	}
}

func TestTheSecretsOfAnOldHomeAreKnown(t *testing.T) {
	fixtures, _ := filepath.Glob("testdata/homes/*.json")
	w, _ := inherit(t, fixtures[0])
	w.configure()
	w.run("daemon", "start")
	e := w.connect()
	s := w.accept()
	pass(e.peer, s.peer, initialize)
	s.send(notification("notifications/message", `"data":"db://a:`+oldSecret+`@localhost"`))
	w.contains(e.next(), "masked secret:")
}

func TestWhileTheKeychainIsLockedOrSlow(t *testing.T) {
	desktop := keychaintest.New(t)
	desktop.StartBus()
	desktop.StartKeyring()
	bus := "DBUS_SESSION_BUS_ADDRESS=" + os.Getenv("DBUS_SESSION_BUS_ADDRESS")
	t.Run("", func(t *testing.T) { // a world is parallel, which the test that sets the bus's address cannot be
		w, value := newWorld(t), "tk"+rand.Text()
		must(t, os.WriteFile(filepath.Join(w.home, "config.toml"), []byte("keystore = 'os'\n"+w.puppetTable("s")),
			0o600))
		set := w.command("secret", "set", "a")
		set.Env, set.Stdin = append(set.Env, bus), strings.NewReader(value)
		must(t, set.Run())
		desktop.Lock()
		e, s := w.openWith(bus)
		e.spares(s, value)
		w.contains(w.run("log", "--json"), `"names_only":true`)
		w.contains(w.run("status"), "cannot be masked")
		w.inNoFile(value)

		desktop.Stop()
		desktop.StartBus()
		desktop.StartKeyring()
		w.eventually("the mask", func() bool { return e.reads(s, value) != value })
		e.keeps(s, value)

		w.run("daemon", "stop")
		desktop.Stall(4)
		e, s = w.openWith(bus)
		e.keeps(s, value)
	})
}

func TestWhatAServerIsGivenUnderASecretsName(t *testing.T) {
	w := newWorld(t, `env = { RENAMED = "${env:MY_TOKEN}", API_TOKEN = "${env:VALUE}" }`,
		`pass_env = ["FROM_PLACEHOLDER_SECRET"]`)
	values := []string{"a" + rand.Text(), "b" + rand.Text(), "c" + rand.Text()}
	id := "d" + rand.Text()
	e, s := w.openWith("MY_TOKEN="+values[0], "VALUE="+values[1], "FROM_PLACEHOLDER_SECRET="+values[2],
		"PROJECT="+id, "QUEUE_KEY=pending_orders_queue")
	for _, value := range values {
		e.keeps(s, value)
		s.print("stderr", "using "+value+"\n")
	}
	e.spares(s, id+" pending_orders_queue")
	w.eventually("stderr", func() bool {
		return strings.Count(e.stderr.String(),
			"using [mcpguard masked") == len(values)
	})
}

func TestIdsThatSetupStoredBreakNoCall(t *testing.T) {
	w := newWorld(t)
	w.writeConfig(strings.Replace(w.puppetTable("s"), `"]`,
		`", "--spreadsheet", "${secret:s-spreadsheet}", "${secret:s-token}"]`, 1) +
		`env = { FIGMA_FILE_KEY = "${secret:s-figma-file-key}", API_KEY = "${secret:s-api-key}", ` +
		`SOURCE = "https://docs.google.com/spreadsheets/d/${secret:s-token-2}/edit", ` +
		`DB = "postgres://postgres:${secret:s-password}@db/app" }` + "\n" +
		"[servers.other]\ncommand = 'true'\nargs = ['${secret:other-token}']\n")
	ids := w.setSecret("s-spreadsheet") + " " + w.setSecret("s-figma-file-key") + " " + w.setSecret("s-token-2")
	key, unnamed, others := w.setSecret("s-api-key"), w.setSecret("s-token"), w.setSecret("other-token")
	w.storeValue("s-password", "postgres")
	e, s := w.open("t")
	e.spares(s, ids)
	e.keeps(s, key)
	e.keeps(s, others)
	// What may be either is masked, and goes only to the server that has it.
	for _, text := range []string{unnamed, "postgres://postgres:postgres@db/app"} {
		pass(e.peer, s.peer, call(4, "t", carrying(text)))
		s.send(result(4, saying(text)))
		w.contains(e.next(), "masked secret:")
	}
}
