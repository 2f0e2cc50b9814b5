//go:build unix

package e2e

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/mcpguard/mcpguard/keystore"
)

func (w *world) keystore() *keystore.Store { return keystore.Open(w.home+"/keystore", keystore.File) }

// inNoItem fails if any item of the keystore holds the text, plain or in base64.
func (w *world) inNoItem(text string) {
	w.Helper()
	items, err := w.keystore().List()
	must(w.T, err)
	for _, item := range items {
		value, err := w.keystore().Get(w.Context(), item.Name)
		must(w.T, err)
		if decoded, _ := base64.StdEncoding.DecodeString(value); strings.Contains(value+string(decoded), text) {
			w.Errorf("the item %s holds the secret", item.Name)
		}
	}
}

func (w *world) store(name, value string) string {
	w.Helper()
	cmd := w.command("secret", "set", name)
	cmd.Stdin = strings.NewReader(value)
	out, err := cmd.Output()
	must(w.T, err)
	return string(out)
}

func TestUndoWritesTodaysValues(t *testing.T) {
	const fresh = `n3w "v&l/ue\+` // which each place must spell in its own way
	quoted := func(text string) string {
		raw, _ := json.Marshal(text)
		return strings.ReplaceAll(string(raw), `\u0026`, "&")
	}
	for name, c := range map[string]struct{ entry, secret, value, was, now string }{
		"a variable, and not the flag that had the same value": {
			`"command": "SELF", "args": ["plain", "--api-key=<TOKEN>"], "env": {"API_TOKEN": "<TOKEN>" /* mine */}`,
			"s-api-token", fresh, `"<TOKEN>" /*`, quoted(fresh) + " /*",
		},
		"an ordinary word, and not the user of that name": {
			`"command": "SELF", "args": ["plain"], "env": {"DB_USER": "tiger", "DB_PASSWORD": "tiger"}`,
			"s-db-password", "lion", `"DB_PASSWORD": "tiger"`, `"DB_PASSWORD": "lion"`,
		},
		"a query":  {`"url": "http://127.0.0.1:1/mcp?api_key=<PASSWORD>", "disabled": true`, "s-api-key", "a&b c", "<PASSWORD>", "a%26b+c"},
		"a header": {`"url": "http://127.0.0.1:1/", "headers": {"X-Api-Key": "<TOKEN>"}, "disabled": true`, "s-x-api-key", "new", "<TOKEN>", "new"},
		"a URL's login": {
			`"url": "http://me:<PASSWORD>@127.0.0.1:1/mcp", "disabled": true`,
			"s-authorization", base64.StdEncoding.EncodeToString([]byte("you:p@ss")), "me:<PASSWORD>", "you:p%40ss",
		},
		"an odd escape": {
			`"command": "SELF", "args": ["plain"], "env": {"API_TOKEN": "\u0061<TOKEN>"}`,
			"s-api-token", "new", `{"API_TOKEN": "\u0061<TOKEN>"}`, `{ "API_TOKEN": "new" }`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			d := newDesk(t)
			text := `{"mcpServers": {"s": {` + c.entry + `}}}`
			d.put(cursor, text)
			d.run("setup", "--yes")
			d.contains(d.store(c.secret, c.value), "used by s")
			if !strings.Contains(c.entry, "--api-key") {
				d.inNoItem(d.token)
			}
			d.inNoItem(d.password)
			d.run("setup", "--undo", "--yes")
			got := d.file(cursor)
			if d.put(cursor, strings.Replace(text, c.was, c.now, 1)); got != d.written[cursor] {
				t.Errorf("got\n%s\nwant\n%s", got, d.written[cursor])
			}
			d.asWritten() // and nothing is left behind
		})
	}
}

func TestARemovedSecretIsGoneFromUndoToo(t *testing.T) {
	for _, age := range []string{"new", "of version 1"} {
		t.Run(age, func(t *testing.T) {
			d := newDesk(t)
			const entry = `{"command":"SELF","args":["plain"],"env":{"API_TOKEN":"<TOKEN>","DB_PASSWORD":"<PASSWORD>"}}`
			d.put("entry", entry)
			d.put(cursor, `{"mcpServers":{"s":`+entry+`}}`)
			if d.run("setup", "--yes"); age != "new" {
				d.keepAsVersion1(d.written["entry"], field(d.file(cursor), "mcpServers", "s"))
			}
			must(t, os.Remove(d.user+"/entry"))
			d.run("secret", "rm", "s-api-token")
			d.inNoItem(d.token)
			d.contains(d.run("setup", "--undo", "--yes"), "s-api-token is not set")
			d.inNoFile(d.token)
			d.contains(d.file(cursor), `"env":{"API_TOKEN":"","DB_PASSWORD":"`+d.password+`"}`)
		})
	}
}

// keepAsVersion1 replaces the one undo record by one that holds its entry's secrets.
func (d *desk) keepAsVersion1(before, after string) {
	var journal struct{ Wrapped []struct{ ID string } }
	must(d.T, json.Unmarshal([]byte(d.read(d.home+"/state/setup.json")), &journal))
	record := fmt.Appendf(
		nil,
		`{"Version":1,"Name":"s","Command":%q,"Patches":[{"Before":%q,"After":%q}],"Before":%[2]s,"After":%[3]s}`,
		d.binary,
		before,
		after,
	)
	must(d.T, d.keystore().Set(d.Context(), "setup/"+journal.Wrapped[0].ID, base64.StdEncoding.EncodeToString(record)))
}

func TestUndoKeepsTheRecordOfAFolderThatIsAway(t *testing.T) {
	d := newDesk(t)
	d.put(code, `{"servers": {"p": {"command": "SELF", "args": ["plain"], "env": {"API_TOKEN": "<TOKEN>"}}}}`)
	wrapAndMove := func() {
		cmd := d.command("setup", "--yes", "--project")
		cmd.Dir = d.user + "/project"
		must(t, cmd.Run())
		must(t, os.Rename(d.user+"/project", d.user+"/away"))
	}
	wrapAndMove()
	d.contains(d.fails("setup", "--undo", "--yes"), "is not there", "mcpguard remove p")
	must(t, os.Rename(d.user+"/away", d.user+"/project"))
	d.run("setup", "--undo", "--yes")
	d.asWritten()

	wrapAndMove()
	d.run("remove", "p")
	d.run("setup", "--undo", "--yes")
	d.contains(d.run("setup", "--undo", "--yes"), "nothing to undo")
}

func TestALargeEntryStandsInNoOthersWay(t *testing.T) {
	d := newDesk(t)
	entry := func(size int) string {
		return `{"command": "SELF", "args": ["plain", "` + strings.Repeat("word ", size/5) + `"]}`
	}
	d.put(cursor, `{"mcpServers": {"small": `+entry(5)+`, "large": `+entry(26_000)+`, "vast": `+entry(40_000)+`}}`)
	d.contains(d.fails("setup", "--yes"), "too large to keep for an undo", "Rewrote")
	if names := strings.Join(d.serverNames(), " "); names != "large small" {
		t.Errorf("the servers are %s", names)
	}
	d.run("setup", "--undo", "--yes")
	d.asWritten()
}

func TestADisabledEntryStaysOutOfTheHub(t *testing.T) {
	d := newDesk(t)
	d.put(cursor, `{"mcpServers": {"on": {"command": "SELF", "args": ["plain"]},
		"off": {"command": "SELF", "args": ["plain"], "env": {"API_TOKEN": "<TOKEN>"}, "disabled": true}}}`)
	before := d.launches()
	d.run("setup", "--yes")
	d.inNoFile(d.token)
	d.eventually("the hub's list", func() bool {
		cmd := d.command("connect", "--all")
		cmd.Stdin = strings.NewReader(
			strings.Join([]string{initialize, initialized, request(1, "tools/list", "")}, "\n"),
		)
		out, err := cmd.Output()
		if must(t, err); strings.Contains(string(out), "off__t") {
			t.Fatal("the hub started it")
		}
		return strings.Contains(string(out), "on__t")
	})
	d.worksAs(before) // once it is switched on in its editor
	d.run("setup", "--undo", "--yes")
	d.asWritten()
}
