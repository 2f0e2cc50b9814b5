package detect

import (
	"math/rand/v2"
	"strings"
	"testing"
)

const (
	hexDigits = "0123456789abcdef"
	base62    = hexDigits + "ghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
)

func draw(r *rand.Rand, alphabet string, n int) string {
	out := make([]byte, n)
	for i := range out {
		out[i] = alphabet[r.IntN(len(alphabet))]
	}
	return string(out)
}

func seeded() *rand.Rand { return rand.New(rand.NewPCG(1, 2)) } //nolint:gosec // the same fakes in every run

var fakes = func() *strings.Replacer {
	r := seeded()
	return strings.NewReplacer("RANDOM", draw(r, base62, 32), "FORGE", "ghp_"+draw(r, base62, 36), "HEX32", draw(r, hexDigits, 32),
		"HEX40", draw(r, hexDigits, 40), "HEX64", draw(r, hexDigits, 64), "UUID", "123e4567-e89b-42d3-a456-426614174000")
}()

var unmark = strings.NewReplacer("«", "", "»", "")

func mark(text string, spans []Span) string {
	for i := len(spans) - 1; i >= 0; i-- {
		s := spans[i]
		text = text[:s.Start] + "«" + text[s.Start:s.End] + "»" + text[s.End:]
	}
	return text
}

// Each case is NAME=value, with its secrets marked.
var variables = []string{
	"GITHUB_TOKEN=«FORGE»", "ANYTHING=«FORGE»", "ANYTHING=«RANDOM»", "ANYTHING=«HEX32»", "apiKey=«short»", "PGPASSWORD=«two words»",
	"DB_PASS=«123456»", "API_KEY=«HEX40»", "API_KEY=«UUID»", "AWS_SECRET_ACCESS_KEY=«/RANDOM»", "PASSWORD=«пароль»", "PASSWORD=«a=b;c=d»",
	"AUTH_HEADER=Bearer «abc»", "Authorization=Basic «dTpw»", "X-Custom=Bearer «abc»", "Cookie=«a=b; c=d»", "TOKEN= «abc»\n",
	"DATABASE_URL=postgres://app:«postgres»@db:5432/app", "URI=mongodb://u:«p@ss»@a:1,b:2/x", "URI=redis://:«a/b#c»@h", "URI=https://«FORGE»@h/x",
	"URL=https://h/mcp?profile=work&api_key=«a%2Bb»&x=«RANDOM»", "URL=https://h/s/«RANDOM»/mcp", "URL=https://h/«UUID»/sse",
	"DSN=Server=db;User Id=sa;Password=«p w»;Encrypt=true", "DSN=host=db password='«p w»' user=me", "DSN=jdbc:sqlserver://h:1;user=a;password=«b%c»;x=y",
	`HEADERS={"Authorization": "Bearer «abc»", "Version": "2022-06-28", "a": {"apiKey": "«x\"y»"}}`, "OPTS=--verbose --token «abc»",
	"DSN=app:«p@ss»@tcp(db:3306)/app", "TOKEN=\x00:«RANDOM»", "NOTE=\x00 and «FORGE»", "URL=https://\x00/x?token=«abc»&key=\x00",

	"X=postgresql://app:«p@ss#w0rd9x»@db.test:5432/shop", "X=mysql://u:«a@b/c?d»@h/x?ssl=true", "X=redis://u:«1234#x»@h",
	"X=https://u:«p@ss#w»@h/x", "X=https://u:«p»@h/@me", "X=postgres://u:«p»@h/db?application_name=a@b",
	"X=amqps://u:«/a;b»@h:1/v", "X=jdbc:mysql://h/db?user=a&password=«b#c;d»&ssl=true", "X=jdbc:h2:mem:a;PASSWORD=«b»",
	"X=Driver={ODBC Driver 18};UID=sa;PWD=«b»", "X=UID=sa;PWD={«a;b}}c»};x=y", `X=Server=h;Password="«a""b;c»";x=y`,
	"X=jdbc:databricks://h:443/default;UID=token;PWD=«b»", "X=jdbc:teradata://h/USER=a,PASSWORD=«b»,TMODE=ANSI",
	"X=jdbc:oracle:thin:scott/«ti@ger»@//h:1521/x", "X=scott/«tiger»@h.test:1521/x", "X=me:«p@ss»@org-acct/db/public",
	"X=me:«pw»@h:3306", "X=me:«pw»@/db", "X=pgsql:host=h;dbname=d;password=«b»", "X=h:6380,password=«a=b»,ssl=True",
	"X=host=db password=«a;b&c» user=me", "X=Endpoint=sb://h/;SharedAccessKeyName=n;SharedAccessKey=«abc=»",
	"X=BlobEndpoint=https://h/;SharedAccessSignature=«sv=1&sig=a»", "DB_PW=«tiger»", "DBPASS=«tiger»",
	"PASSWORD_REPLICA=«tiger»", "API_KEY_OPENAI=«abc»", "SECRET_KEY_BASE=«abc»", "MNEMONIC=«army van defense»",
	"WALLET_SEED_PHRASE=«army van»", "TG_SESSION_STRING=«abc»", "CREDS=«a:b»", "PASSCODE=«123456»", "PASSWORD=«default»",

	"X=owner/repo@v1", "X=ghcr.io/a@sha256:1234", "X=npm:pkg@latest/sub", "X=mailto:a@b.test", "X=git@h:a/b",
	"X=postgres://h:5432/db?user=a@b", "X=git+https://h:8443/a@v1", "X=sqlite:///a@b.db", "PASSWORD_POLICY=strict",
	"API_KEY_HEADER_NAME=X-Key", "TOKEN_TYPE=mac", "BYPASS=cache", "USE_PASSWORD=default", "X=UID=a;PWD={password}",
	"TOKEN=", "TOKEN=\x00", "Authorization=Bearer \x00", "TOKEN=prefix-\x00", "TOKEN=$GITHUB_TOKEN", "TOKEN=${X}", "TOKEN=%X%", "TOKEN=<your-token>",
	"API_KEY=YOUR_API_KEY", "API_KEY=sk-...", "TOKEN=ghp_" + strings.Repeat("x", 36), "AUTH=oauth", "USE_AUTH=sure", "MAX_TOKENS=4096", "TOKEN=4096",
	"GOOGLE_APPLICATION_CREDENTIALS=/home/me/key.json", "CREDENTIALS=creds.json", `KEY=C:\keys\a`, "PWD=/home/me", "TOKEN_FILE=token", "PUBLIC_KEY=RANDOM",
	"FIGMA_FILE_KEY=RANDOM", "SPREADSHEET=RANDOM", "SOURCE=https://docs.google.com/spreadsheets/d/RANDOM/edit",
	"CLIENT_ID=RANDOM", "TOKEN_URL=https://h:8443/oauth/token", "TENANT=UUID", "X=HEX40", "X=HEX64", "X=HEX32.example.com", "PROJECT_KEY=ABC",
	"X=claude-3-5-sonnet-20241022", "X=meta-llama/Meta-Llama-3.1-405B-Instruct-FP8", "X=getUserAccountByIdOrName", "X=/tmp/RANDOM",
	"URL=postgres://app:\x00@db/app", "URL=postgres://app:<password>@db", "URL=https://h:8080/@me/x", "URL=ssh://git@h/x/HEX40", "URL=http://[::1]:80/a@b",
}

// Each case is arguments between bars.
var commands = []string{
	"--token|«abc»|--port|80", "--api-key=«a b;c=d»", "run|-e|TOKEN=«a b»|-e|OTHER|-e|A=b|image", "--env=TOKEN=«abc»", "«FORGE»", "«RANDOM»",
	"mcp-remote|https://h/sse?key=«abc»|--header|Authorization: Bearer «abc»", "--header|X-Api-Key:«abc»", "--header=Authorization: Bearer «abc»",
	"--headers|X-Api-Key|«abc»|https://h", "--header|Authorization=Bearer «abc»", "--oauth2Bearer|«abc»", "-e|GITHUB_TOKEN|image",
	"-y|pkg|postgresql://u:«p»@h/db", `--config|{"token":"«abc»"}`, `--config|"{\"token\":\"«abc»\"}"`, "-Dapi.token=«abc»", "Server=h;Pwd=«abc»",
	`-c|export A=b; export TOKEN="«a b»" && run --password '«c»' --key $KEY`, "/c|set TOKEN=«abc»&& npx x", `-lc|run -H "Authorization: Bearer «abc»"`,
	"-u|root|-p|«tiger»|db", "-u|root|-p«tiger»", "-U|sa|-P|«tiger»",

	"run|-u|1000|-p|80:80|image", "-p|pkg|server",
	"-y|@scope/server-token@1.2.3|/home/me", "--token|--verbose", "--no-auth|server", "--token-file|t", "--token|\x00", "--header|Authorization:\x00",
	"run|ghcr.io/a/b@sha256:HEX64", "--from|git+https://h/a/b@HEX40|x", "--project-id|RANDOM", `-c|TOKEN=$(cat f) run --token "$(op read x)"`,
}

func TestInVariable(t *testing.T) {
	for _, c := range variables {
		name, want, _ := strings.Cut(fakes.Replace(c), "=")
		value := unmark.Replace(want)
		if got := mark(value, InVariable(name, value)); got != want {
			t.Errorf("%s: got %q, want %q", name, got, want)
		}
	}
}

func TestInArgs(t *testing.T) {
	for _, c := range commands {
		want := fakes.Replace(c)
		args := strings.Split(unmark.Replace(want), "|")
		for i, spans := range InArgs(args) {
			args[i] = mark(args[i], spans)
		}
		if got := strings.Join(args, "|"); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestInComments(t *testing.T) {
	for _, c := range []string{
		`// "old": {"args": ["--token",` + "\n" + `// "«abc»"], "env": {"DB_PASSWORD": "«tiger»", "LEVEL": "debug"}}`,
		`# env = { API_KEY = '«abc»' }`, "// it's «FORGE», or postgres://u:«p»@h/db", "# TOKEN=«abc»",
		`/* the token: ask Ann. "TOKEN": "<your-token>" */`, "// don't put the password here, it's shared",
	} {
		want := fakes.Replace(c)
		if got := mark(unmark.Replace(want), InComments(unmark.Replace(want))); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestLabels(t *testing.T) {
	for arg, want := range map[string]Span{
		"--api-key=abc":           {10, 13, "api-key", false},
		"DB=pg://u:" + "p@h":      {10, 11, "password", true},
		"http://h?key=a":          {13, 14, "key", true},
		"jdbc:x://h;pwd=a":        {15, 16, "pwd", false},
		"Authorization: Bearer a": {22, 23, "Authorization", false},
	} {
		if got := InArgs([]string{arg})[0]; len(got) != 1 || got[0] != want {
			t.Errorf("%s: got %v, want %v", arg, got, want)
		}
	}
}

func TestMostRandomValuesAreFound(t *testing.T) {
	r := seeded()
	for _, alphabet := range []string{hexDigits, base62, base62 + "-_", base62 + "+/"} {
		found := 0
		for range 1000 {
			found += len(InVariable("X", draw(r, alphabet, 32)))
		}
		if t.Logf("%d of 1000 over %d characters", found, len(alphabet)); found < 900 {
			t.Fail()
		}
	}
}

func FuzzSpans(f *testing.F) {
	for _, c := range append(variables, commands...) {
		f.Add(unmark.Replace(fakes.Replace(c)))
	}
	f.Fuzz(func(t *testing.T, input string) {
		check := func(text string, spans []Span) {
			end := 0
			for _, s := range spans {
				if s.Start < end || s.End <= s.Start || s.End > len(text) || s.Label == "" || strings.Contains(text[s.Start:s.End], "\x00") {
					t.Fatalf("%q: %v", text, spans)
				}
				end = s.End
			}
		}
		name, value, _ := strings.Cut(input, "=")
		check(value, InVariable(name, value))
		check(value, InURL(value))
		check(input, InComments(input))
		args := strings.Split(input, "|")
		for i, spans := range InArgs(args) {
			check(args[i], spans)
		}
	})
}
