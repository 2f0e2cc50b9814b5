package guard

import (
	"encoding/base64"
	"encoding/json"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/mcpguard/mcpguard/internal/policy/detect"
	"github.com/mcpguard/mcpguard/internal/policy/mask"
	"github.com/mcpguard/mcpguard/internal/policy/outputschema"
	"github.com/mcpguard/mcpguard/internal/sys/limits"
)

func asArguments(text string) []byte {
	arguments, _ := json.Marshal(map[string][]string{"a": {text}})
	return arguments
}

func TestInspect(t *testing.T) {
	r, secret := withSecrets(0), noise(20)+"/ &"
	r.Secrets.Add("s", secret)
	ours := r.Secrets.Mask("github", []byte("a"))
	for text, want := range map[string]Cargo{
		"plain a@b.io":          {},
		secret:                  {Secret: "s"},
		url.QueryEscape(secret): {Secret: "s"},
		base64.StdEncoding.EncodeToString([]byte("u:" + secret)): {Secret: "s"},
		secret[:9] + inTags("x") + secret[9:]:                    {Secret: "s"},
		forgeToken():                                             {Credential: "github"},

		"a=" + ours: {Mask: true}, strings.ToUpper(ours): {Mask: true}, url.QueryEscape(ours): {Mask: true}, url.PathEscape(ours): {Mask: true},
		strings.ReplaceAll(ours, " ", "\n  "): {Mask: true}, ours[:len(ours)/2+2] + "]": {Mask: true}, mask.Placeholder("unread"): {Mask: true},
		base64.StdEncoding.EncodeToString([]byte("k=" + ours)): {Mask: true},
		mask.Formal(ours): {Mask: true}, mask.Formal(r.Secrets.Mask("email", nil)): {Mask: true}, outputschema.CutMark + "the rest; do not write": {Mask: true},
		mask.Placeholder("NAME"): {}, "mcpguard masked the key: good": {},
	} {
		if got := Inspect(asArguments(text), r); got != want {
			t.Errorf("%q: got %+v", text, got)
		}
	}
	if escaped := strings.Replace(ours, "p", `\u0070`, 1); !Inspect([]byte(`{"`+escaped+`":1}`), r).Mask {
		t.Error("an escaped mask in a key passed")
	}
	if r.PII = true; Inspect(asArguments("a@b.io"), r) != (Cargo{Personal: "email"}) {
		t.Error("an address passed")
	}
}

func TestOurOwnTextsCanBeWritten(t *testing.T) {
	for _, pattern := range []string{"docs/secrets.md", "internal/policy/mask/*.go", "daemon/internal/guard/*.go"} {
		names, _ := filepath.Glob("../../../" + pattern)
		if len(names) == 0 {
			t.Errorf("no file is %s", pattern)
		}
		for _, name := range names {
			if text, err := os.ReadFile(name); err != nil || Inspect(asArguments(string(text)), withSecrets(0)).Mask {
				t.Errorf("%s counts as a mask, or %v", name, err)
			}
		}
	}
}

func TestUnmask(t *testing.T) {
	r, stored, later := withSecrets(0), forgeToken(), forgeToken()
	r.Secrets.Add("stored", stored)
	file := pemBlock("\r\n") + `{"k":"` + pemBlock(`\n`) + `"} x://a:p%2F&é` + noise(9) + "@h/ " + later
	forgotten, _ := redactText(t, file, r)
	if got := Unmask(asArguments(forgotten), r); string(got) != string(asArguments(forgotten)) {
		t.Errorf("remembered without being asked to: %s", got)
	}
	r.Remember = true
	if logged := ForLog(asArguments(file), r); len(anyMask.FindAll(logged, -1)) != 4 || string(Unmask(logged, r)) != string(logged) {
		t.Errorf("the log has %s, or it was remembered", logged)
	}
	masked, _ := redactText(t, file+" "+stored, r)
	unmasked := func(r Redaction) string {
		var got struct{ A []string }
		if err := json.Unmarshal(Unmask(asArguments(masked), r), &got); err != nil {
			t.Fatal(err)
		}
		return got.A[0]
	}
	if got := unmasked(r); got != file+" "+mask.Placeholder("stored") {
		t.Errorf("got %q", got)
	}
	if got := unmasked(Redaction{Secrets: r.Secrets, Server: "other", Remember: true}); got != masked {
		t.Errorf("another server got %q", got)
	}
	if r.Secrets.Add("later", later); strings.Contains(unmasked(r), later) {
		t.Error("a value that has become a secret went back")
	}
}

func TestUnmaskCannotSwellACall(t *testing.T) {
	var s mask.Set
	masked, value := s.Mask("f", nil), strings.Repeat("v", limits.SecretBytes)
	s.Remember("s", masked, []byte(value))
	if got := len(s.Recall("s", []byte(strings.Repeat(masked, 2000)))); got == 0 || (got-1)*len(value) > limits.MessageBytes {
		t.Errorf("%d values of %d bytes", got, len(value))
	}
}

func TestMemoryIsBounded(t *testing.T) {
	var s mask.Set
	const count = 2*limits.RememberedValues + 1
	for i := range count {
		s.Remember("s", s.Mask("f", []byte(strconv.Itoa(i))), []byte("v"))
	}
	for i, want := range map[int]int{0: 0, count - limits.RememberedValues: 1, count - 1: 1} {
		if got := s.Recall("s", []byte(s.Mask("f", []byte(strconv.Itoa(i))))); len(got) != want {
			t.Errorf("value %d: got %v", i, got)
		}
	}
}

func TestForLogSeesThroughTags(t *testing.T) {
	token, evidence := forgeToken(), inTags("hi")
	got := ForLog([]byte(`["`+evidence+token[:9]+evidence+token[9:]+evidence+`"]`), withSecrets(0))
	if brief(string(got)) != `["`+evidence+"«github»"+evidence+`"]` {
		t.Errorf("got %+q", got)
	}
}

func TestDocsNameEveryFormat(t *testing.T) {
	page, err := os.ReadFile("../../../docs/secrets.md")
	for _, name := range detect.Names() {
		if !strings.Contains(string(page), "`"+name+"`") {
			t.Errorf("docs/secrets.md lacks %s (%v)", name, err)
		}
	}
}
