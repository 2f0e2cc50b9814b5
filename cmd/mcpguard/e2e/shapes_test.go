//go:build unix

package e2e

import (
	"crypto/rand"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"strings"
	"testing"
)

func TestMoreSpellingsOfASecret(t *testing.T) {
	w := newWorld(t)
	secret, number, short := w.setSecret("a"), "739104826550318", "q7"+rand.Text()[:8]+"x4z"
	w.storeValue("n", number)
	w.storeValue("short", short)
	e, s := w.open("t")
	e.keeps(s, hex.EncodeToString([]byte(secret)))
	e.keeps(s, fmt.Sprintf("%X", secret))
	lines := base64.StdEncoding.EncodeToString([]byte(strings.Repeat("-", 51) + short + "\n"))
	e.keeps(s, lines[:76]+"\n"+lines[76:])
	got := e.gets(s, `{"content":[],"structuredContent":{"n":`+number+`,"other":739104826550319}}`)
	w.contains(got, `"n":"[mcpguard`+` masked secret:n;`, `"other":739104826550319`)
	e.send(call(2, "t", `"arguments":{"n":[`+number+`]}`))
	e.refusal(2, "secret")
	w.inNoFile(number)
}

func TestValuesOfSecretNamedKeys(t *testing.T) {
	w := newWorld(t, `redact = ["secrets", "pii"]`, `outbound = ["t"]`)
	e, s := w.open("t")
	password := strings.Repeat("hunter"+"2", 2)
	for _, text := range []string{
		"A=1\nDB_PASSWORD=%s\n", "[db]\npassword = %s\n", "db:\n  password: %s\n", `{"user": "a", "password": "%s"}`,
	} {
		if got := e.reads(s, fmt.Sprintf(text, password)); strings.Contains(got, "hunter") {
			t.Errorf("the model got %s", got)
		}
	}
	w.contains(e.gets(s, `{"content":[],"structuredContent":{"password":"`+password+`"}}`), "masked named-secret")
	e.spares(s, "DB_PASSWORD=${PW}\npassword = os.environ['PW']\npostgres://postgres:postgres@db:5432/app getty@tty1.service")

	// An argument is what the tool is for: the server gets it, and the log does not.
	login := call(5, "t", `"arguments":{"user":"ann","password":"`+password+`","form":[{"newPassword":"tulip"}],"key":"row-7"}`)
	pass(e.peer, s.peer, login)
	log := w.run("log", "--json")
	if w.contains(log, `"user":"ann"`, `"key":"row-7"`); strings.Contains(log, "hunter") ||
		strings.Contains(log, "tulip") {
		t.Errorf("the log has %s", log)
	}
}

func TestAFileThatIsSentAsBase64(t *testing.T) {
	w := newWorld(t)
	secret, password := w.setSecret("a"), "q7"+rand.Text()
	e, s := w.open("t")
	file := base64.StdEncoding.EncodeToString([]byte("PORT=80\nA=" + secret + "\nDB_PASSWORD=" + password + "\n"))
	for _, block := range []string{`{"type":"resource","resource":{"uri":"file:///.env","blob":"%s"}}`,
		`{"type":"image","data":"%s"}`} {
		content := `"content":[` + fmt.Sprintf(block, file) + `]`
		got := e.gets(s, `{`+content+`,"structuredContent":{`+content+`}}`)
		before, after, _ := strings.Cut(block, "%s")
		encoded := strings.TrimSuffix(strings.TrimPrefix(field(got, "content"), "["+before), after+"]")
		text, err := base64.StdEncoding.DecodeString(encoded)
		must(t, err)
		if w.contains(string(text), "PORT=80\nA=[mcpguard", "DB_PASSWORD=[mcpguard"); strings.Count(got, encoded) != 2 {
			t.Errorf("structuredContent has another file: %s", got)
		}
		e.send(call(2, "t", carrying(encoded)))
		e.refusal(2, "placeholder")
	}
	png := base64.StdEncoding.EncodeToString([]byte("\x89PNG\r\n\x1a\n\x00\x00\x00\rIHDR\nDB_PASSWORD=" + password +
		"\n"))
	if image := `{"content":[{"type":"image","data":"` + png + `"}]}`; e.gets(s, image) != image {
		t.Error("an image was changed")
	}
}

func TestTextWithoutItsTagsIsNotWrittenBack(t *testing.T) {
	flag := "🏴" + strings.Map(func(r rune) rune { return r + 0xe0000 }, "ustx\x7f")
	w := newWorld(t)
	e, s := w.open("t")
	e.spares(s, strings.Repeat(flag, 4))
	e.send(call(2, "t", carrying(e.reads(s, strings.Repeat(flag, 6)))))
	e.refusal(2, "placeholder")

	w.configure("unmask = true")
	w.status()
	e.send(call(2, "t", carrying(e.reads(s, strings.Repeat(flag, 6)))))
	s.expect(call(2, "t", carrying(strings.Repeat(flag, 6))))
}
