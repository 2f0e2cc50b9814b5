package guard

import (
	"encoding/base64"
	"errors"
	"regexp"
	"strings"
	"testing"

	"github.com/mcpguard/mcpguard/internal/policy/mask"
	"github.com/mcpguard/mcpguard/internal/sys/limits"
	"github.com/mcpguard/mcpguard/mcp"
)

// People try the feature with keys that they make up, and issuers change their lengths.
func TestMadeUpCredentials(t *testing.T) {
	for prefix, name := range map[string]string{
		"gh" + "p_": "github", "github" + "_pat_": "github-fine-grained", "sk-": "openai-legacy", "sk-" + "proj-": "openai", "sk-" + "ant-": "anthropic",
		"xox" + "b-": "slack", "AI" + "za": "google-api-key", "np" + "m_": "npm", "h" + "f_": "huggingface", "xa" + "i-": "xai", "dp" + ".st.dev.": "doppler",
	} {
		checkMasks(t, withSecrets(0), "«"+name+"|"+prefix+noise(41)+"»", "\x1b[1;32m«"+name+"|"+prefix+noise(48)+"»\x1b[0m")
	}
	checkMasks(t, withSecrets(0),
		"«aws-access-key|AK"+"IA1890"+noise(12)+"»", "<SecretAccessKey>«aws-secret-key|"+noise(40)+"»</", "AWS_SECRET_KEY=«aws-secret-key|"+noise(40)+"»",
		"aws_secret_access_key:\n  «aws-secret-key|"+noise(40)+"»", "aws_secret_access_key\t«aws-secret-key|"+noise(40)+"»",
		"https://discord"+".com/api/webhooks/123456789012345678/«discord-webhook|"+noise(68)+"»",

		"sk-"+"ant-api03-put-the-real-key-in-this-place", "sk-"+"proj-REPLACE_THIS_WITH_THE_REAL_KEY",
		"docker://alpine:3.18.0@sha256:"+noise(64), "http://a.io:3000,bob@a.io", "https://a.io:8080#a@b", "pg://%(user)s:%(password)s@h", "https://u:$ForgeToken@h",
	)
}

func TestKeysWithTextBetweenTheirLines(t *testing.T) {
	begin, end := "-----BEGIN PRIVATE"+" KEY-----", "-----END PRIVATE"+" KEY-----"
	for _, between := range []string{"\n# ", "\n    12→", "\\n\" +\n  \"", "\n-", "\n> "} {
		checkMasks(t, withSecrets(0), "# «private-key|"+pemBlock(between)+"»\nnext")
	}
	checkMasks(t, withSecrets(0),
		"«private-key|"+begin+"\nProc-Type: 4,ENCRYPTED\n\n"+noise(64)+"\n"+noise(64)+"»\n[cut]", "«private-key|"+begin+"\nMII"+noise(17)+"\n"+end+"»",
		`if (pem.startsWith("`+begin+`")) return parsePKCS8PrivateKeyFromText(pem, "`+end+`")`,
	)
}

func TestSecretInWrappedBase64(t *testing.T) {
	for _, size := range []int{20, 40, 200} {
		r, secret := withSecrets(0), noise(size)
		r.Secrets.Add("s", secret)
		for lead := range 60 {
			encoded := base64.StdEncoding.EncodeToString([]byte(strings.Repeat("-", lead) + secret + " and more"))
			for _, lineBreak := range []string{"\r\n", "\n    ", `\n`} {
				wrapped := regexp.MustCompile(`.{76}`).ReplaceAllString(encoded, "$0"+lineBreak)
				got, _ := redactText(t, wrapped, r)
				if left := strings.ReplaceAll(anyMask.ReplaceAllString(got, ""), lineBreak, ""); len(left) > len(encoded)-size*4/3+1 {
					t.Fatalf("of %q got %q", wrapped, got)
				}
			}
		}
	}
}

func TestHitsAreBounded(t *testing.T) {
	r := withSecrets(0)
	r.PII = true
	r.Secrets.Add("s", "Zq7Xw3k9Pa")
	for _, unit := range []string{"a@b.io ", "Zq7Xw3k9Pa ", "a" + inTags("x")} {
		flood := textResult(strings.Repeat(unit, limits.Hits+1) + forgeToken())
		message, _ := mcp.Parse(flood)
		if _, _, err := Redact(message, mcp.MethodCallTool, r); !errors.Is(err, mcp.ErrTooLarge) {
			t.Errorf("%q: got %v", unit, err)
		}
		if logged := ForLog(flood, r); string(logged) != mask.TooMany {
			t.Errorf("%q: the log has %.80s", unit, logged)
		}
	}
	hidden := Inspect(asArguments(strings.Repeat("a"+inTags("x"), limits.Hits+1)+"Zq7Xw3k9Pa"), r)
	if carried(nil, Facts{Cargo: hidden}).Action != Refuse {
		t.Error("a secret passed behind the limit")
	}
	message, _ := mcp.Parse(textResult(strings.Repeat("a"+inTags("x"), limits.Hits)))
	if _, _, err := Redact(message, mcp.MethodCallTool, r); err != nil {
		t.Errorf("at the limit: %v", err)
	}
}

func TestAMaskedURICanBeRead(t *testing.T) {
	r, secret := withSecrets(0), noise(20)
	r.Secrets.Add("s", secret)
	uris := []string{"pg://a:q7" + noise(9) + "@h/t", "pg://a:" + secret + "@h/t", forgeToken()}
	listed, _, _ := Redact(parse(t, `"id":1,"result":{"resources":[{"uri":"`+strings.Join(uris, `"},{"uri": "`)+`"}]}`), mcp.MethodListResources, r)
	read := func(masked string, r Redaction) string {
		got, _ := RealURI(parse(t, `"id":2,"method":"resources/read","params":{"uri":"`+masked+`"}`), r)
		uri, _ := got.Params.Get("uri").Text()
		return uri
	}
	for i, resource := range listed.Result.Get("resources").Items() {
		masked, _ := resource.Object().Get("uri").Text()
		if want := map[bool]string{true: uris[0], false: masked}[i == 0]; masked == uris[i] || read(masked, r) != want {
			t.Errorf("%s is read as %s", masked, read(masked, r))
		}
		if read(masked+"2", r) != masked+"2" || read(masked, Redaction{Secrets: r.Secrets, Server: "other"}) != masked {
			t.Errorf("the value in %s can be moved", masked)
		}
	}
}
