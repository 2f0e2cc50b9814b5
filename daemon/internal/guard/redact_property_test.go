package guard

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/url"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/mcpguard/mcpguard/internal/policy/detect"
	"github.com/mcpguard/mcpguard/internal/policy/mask"
	"github.com/mcpguard/mcpguard/mcp"
)

// writer draws a message, and beside it the bytes that Redact must make of it.
type writer struct {
	*rand.Rand
	r        Redaction
	secret   string
	in, want strings.Builder
}

func (w *writer) pick(parts ...string) string { return parts[w.IntN(len(parts))] }

func (w *writer) draw(n int, alphabet string) (text string) {
	for range n {
		text += w.pick(strings.Split(alphabet, "")...)
	}
	return text
}

func (w *writer) same(text string) { w.in.WriteString(text); w.want.WriteString(text) }

// plant writes a value with random escapes, and perhaps with tag characters inside.
func (w *writer) plant(value string) (planted string) {
	from := w.in.Len()
	escapes := w.IntN(3) * 4 // in a hundred
	for i, c := range value {
		if i > 0 && w.IntN(400) < escapes {
			w.in.WriteString(w.pick("\U000e0041", `\udb40\udc41`, `\uDB40\uDC7F`))
		}
		switch quoted, _ := json.Marshal(string(c)); {
		case w.IntN(100) >= escapes:
			w.in.Write(quoted[1 : len(quoted)-1])
		case c == '/':
			w.in.WriteString(`\/`)
		default:
			for _, unit := range utf16.Encode([]rune{c}) {
				fmt.Fprintf(&w.in, w.pick(`\u%04x`, `\u%04X`), unit)
			}
		}
	}
	planted, _ = mcp.Value{Raw: []byte(`"` + w.in.String()[from:] + `"`)}.Text()
	return planted
}

func (w *writer) text() {
	const letters = "ABCDEFGHJKLMNPQRSTUVWabcdefghijkmnopqrstuvw23456789"
	recognised := func(format, value string) { w.want.WriteString(w.r.Secrets.Mask(format, []byte(w.plant(value)))) }
	for range w.IntN(4) {
		w.same(w.pick("word", `\\`, `\"`, `\ud83d\ude00`, `\ud800`, "世", `\u00e9`, `\u003c`, "sk-", "://", "@", `\\u0041`) + w.pick(" ", `\n`, `\t`))
		switch w.IntN(12) {
		case 0:
			w.plant(w.pick(w.secret, url.QueryEscape(w.secret), base64.StdEncoding.EncodeToString([]byte(w.secret))))
			w.want.WriteString(mask.Placeholder("s"))
		case 1:
			recognised("github", "gh"+"p_"+w.draw(36, letters))
		case 2:
			recognised("private-key", "-----BEGIN PRIVATE"+" KEY-----\n"+w.draw(40, letters)+w.draw(24, "a/+")+"\n-----END PRIVATE"+" KEY-----")
		case 3:
			w.same(w.pick("db://u:", `db:\/\/u:`))
			recognised("url-password", "7"+w.draw(10, letters+"é&")+"7q")
			w.same("@host")
		}
		w.same(w.pick(" ", `\r\n`))
	}
}

func (w *writer) value(depth int) {
	switch kind := w.IntN(4); {
	case kind == 0:
		w.same(w.pick("1E400", "18446744073709551617", "-0.0", "null"))
	case kind == 1 || depth == 0:
		w.same(`"`)
		w.text()
		w.same(`"`)
	default:
		w.same(`{"list" : [`)
		w.value(depth - 1)
		w.same(`], "`)
		w.text()
		w.same(`data":`)
		w.value(depth - 1)
		w.same("}")
	}
}

func TestRedactChangesWhatWasPlantedAndNothingElse(t *testing.T) {
	random, changed := rand.New(rand.NewPCG(1, 2)), 0 //nolint:gosec // repeatable
	for range 2000 {
		w := writer{Rand: random, r: withSecrets(0)}
		w.r.PII, w.secret = w.IntN(4) == 0, "Zq7Xw3"+w.draw(12, w.pick("aB3", "aB\"\\/\né😀<"))+"K"
		w.r.Secrets.Add("s", w.secret)
		w.same(`{"jsonrpc":"2.0",` + w.pick(`"id":1,"result":{"structuredContent":`, `"id":1,"error":{"data":`, `"method":"m","params":{"data":`))
		w.value(3)
		w.same("}}")
		message, err := mcp.Parse([]byte(w.in.String()))
		if err != nil {
			t.Fatalf("%s: %v", &w.in, err)
		}
		got, _, err := Redact(message, "", w.r)
		if err != nil || string(got.Raw) != w.want.String() || !json.Valid(got.Raw) {
			t.Fatalf("of   %s\ngot  %s, %v\nwant %s", &w.in, got.Raw, err, &w.want)
		}
		if got != message {
			changed++
		}
	}
	if changed < 500 || changed > 1500 {
		t.Errorf("%d of 2000 messages had something planted", changed)
	}
}

// The shortcut may pass nothing that decoding finds, and what is removed must not come back.
func FuzzRedact(f *testing.F) {
	r := withSecrets(0)
	r.Secrets.Add("s", "Zq7/Xw3<9k")
	for _, seed := range []string{`Zq7\/Xw3\u003c9k`, `a://b:c\u0026d9efgh@i`, `\n` + forgeToken(), `🏴\udb40\udc67`, pemBlock(`\n`)[30:], "a@b.io +1 415 555 2671 DE89"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		message, err := mcp.Parse(textResult(text))
		if err != nil {
			return
		}
		decoded := mask.Strings(message.Raw, nil)
		if r.plain(message.Raw) && len(r.find(decoded))+len(detect.Tags(decoded)) > 0 {
			t.Fatal("the shortcut missed something")
		}
		personal := r
		personal.PII = true
		if logged := ForLog(message.Raw, personal); !json.Valid(logged) {
			t.Fatalf("the log has %s", logged)
		}
		if visible := Visible(message.Raw); visible != nil && !bytes.Equal(Visible(visible), visible) {
			t.Fatalf("%s is not all visible", visible)
		}
	})
}
