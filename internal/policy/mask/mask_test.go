package mask

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"unicode/utf16"
)

func seeded() *rand.Rand { return rand.New(rand.NewPCG(1, 2)) } //nolint:gosec // repeatable

func pick(r *rand.Rand, count int, parts ...string) string {
	var out strings.Builder
	for range count {
		out.WriteString(parts[r.IntN(len(parts))])
	}
	return out.String()
}

// spell writes text as the content of a JSON string, with random escapes.
func spell(r *rand.Rand, text string) (out string) {
	plain := r.IntN(2) == 0
	for _, c := range text {
		switch {
		case plain || r.IntN(2) == 0:
			out += quote(string(c))
		case c == '/':
			out += `\/`
		default:
			for _, unit := range utf16.Encode([]rune{c}) {
				out += fmt.Sprintf(pick(r, 1, `\u%04x`, `\u%04X`), unit)
			}
		}
	}
	return out
}

func TestJSONMasksEveryEscapingAndNothingElse(t *testing.T) {
	r := seeded()
	for range 1000 {
		secret := "Zq7Xw3" + pick(r, 12, "a", "B", `"`, `\`, "/", "\n", "\x01", "é", "😀", "<") + "K"
		var s Set
		s.Add("s", secret)
		var doc, want string
		for _, joint := range []string{`{ "`, `" : [9007199254740993, "`, `","`} {
			doc, want = doc+joint, want+joint
			for range r.IntN(4) {
				filler := pick(r, r.IntN(4), `\ud800`, `\\`, `\"`, `\ud83d\ude00`, "世", `\/`, `\b\f\r\t`, "Zq7", " ")
				doc, want = doc+filler+spell(r, secret)+filler, want+filler+Placeholder("s")+filler
			}
		}
		if got := s.JSON([]byte(doc + `"]}`)); string(got) != want+`"]}` || !json.Valid(got) {
			t.Fatalf("of   %s\ngot  %s\nwant %s", doc, got, want)
		}
	}
}

func TestStreamEqualsWhole(t *testing.T) {
	r := seeded()
	long, periodic := "stuvwxyz"+strings.Repeat("01", 5), strings.Repeat("ab", 16)
	var s Set
	s.Add("weak", "postgres", "PW")
	s.Add("other", "tulip", "P")
	s.Add("long", long)
	s.Add("overlapping", "0101"+strings.ToUpper(long)+"P")
	s.Add("periodic", periodic)
	for range 5000 {
		text := pick(r, r.IntN(12), "PW=postgres", ":postgres@", `"PW":"postgres`, `"`, "postgres", "W=", "P", "P=tulip",
			long, long[1:], strings.ToUpper(long), periodic, "ab", ":", "@", "\n")
		stream, got := Stream{Set: &s}, ""
		for rest := text; rest != ""; {
			size := 1 + r.IntN(min(len(rest), 1+r.IntN(30)))
			got, rest = got+string(stream.Next([]byte(rest[:size]))), rest[size:]
		}
		if got += string(stream.Rest()) + string(stream.Rest()); got != s.Text(text) {
			t.Fatalf("of   %q\ngot  %q\nwant %q", text, got, s.Text(text))
		}
	}
}

func TestStreamHoldsLittle(t *testing.T) {
	var s Set
	s.Add("a", "abcdefgh12345678")
	s.Add("b", "12345678abcdefgh")
	stream := Stream{Set: &s}
	if got := stream.Next([]byte("ready\nabc")); string(got) != "ready\n" {
		t.Errorf("got %q", got)
	}
	for range 40 {
		if stream.Next([]byte(strings.Repeat("abcdefgh12345678", 16))); len(stream.held) > maxHeld(s.needles()) {
			t.Fatalf("%d bytes are held", len(stream.held))
		}
	}
}

func TestSpellings(t *testing.T) {
	line := strings.Repeat("Ab1+", 10)
	url := func(word string) string { return "postgres://postgres:" + word + "@db/postgres" }
	for _, c := range []struct{ secret, in, want string }{
		{"postgres", url("postgres"), url("*")},
		{"postgres", "PW=postgres USER=postgres", "PW=* USER=postgres"},
		{"postgres", `PW="postgres" PW='postgres'`, `PW="*" PW='*'`},
		{"postgres", `{"PW": "postgres", "USER": "postgres"}`, `{"PW": "*", "USER": "postgres"}`},
		{"postgres", "postgres is up: postgres@db, image:postgres", "postgres is up: postgres@db, image:postgres"},
		{url("tulip") + "\n", "as me:tulip@other, a tulip", "as me:*@other, a tulip"},
		{"a1 B2/c3&D4é", "?k=a1+B2%2Fc3%26D4%C3%A9 a1%20B2%2Fc3%26D4%C3%A9", "?k=* *"},
		{"a1 B2/c3&D4é", `Go a1 B2/c3\u0026D4é, Python a1 B2/c3&D4\u00e9`, "Go *, Python *"},
		{"first line\n" + line + "\n", "log: " + line + " first line", "log: * first line"},
		{" ", ":@ PW= ", ":@ PW= "},
	} {
		var s Set
		s.Add("s", c.secret, "PW")
		want := strings.ReplaceAll(c.want, "*", Placeholder("s"))
		if got, inJSON := s.Text(c.in), s.JSON([]byte(`"`+quote(c.in)+`"`)); got != want || string(inJSON) != `"`+quote(want)+`"` {
			t.Errorf("%q: got %q and %s", c.in, got, inJSON)
		}
	}
}

// BenchmarkHostile reports the cost of a byte at 4 MiB over its cost at 256 KiB: near 1 if linear.
func BenchmarkHostile(b *testing.B) {
	secret := strings.Repeat("a", 40) + "b"
	var s Set
	s.Add("s", secret)
	for name, unit := range map[string]string{"near misses": "a", "hits": secret, "escapes": `\u0061`, "quotes": `\"`, "strings": `\/","`} {
		b.Run(name, func(b *testing.B) {
			var cost [2]float64
			for b.Loop() {
				for i, size := range []int{256 << 10, 4 << 20} {
					doc := []byte(`["` + strings.Repeat(unit, size/len(unit)) + `\/"]`)
					start := b.Elapsed()
					s.JSON(doc)
					stream := Stream{Set: &s}
					for at := 0; at < len(doc); at += 4096 {
						stream.Next(doc[at:min(at+4096, len(doc))])
					}
					cost[i] += float64(b.Elapsed()-start) / float64(size)
				}
			}
			b.ReportMetric(cost[1]/cost[0], "large/small")
		})
	}
}
