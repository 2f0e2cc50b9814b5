package detect

import (
	"bytes"
	"math/rand/v2"
	"os"
	"regexp/syntax"
	"slices"
	"strings"
	"testing"
)

// example draws a shortest text that a pattern matches.
func example(r *rand.Rand, re *syntax.Regexp) (text string) {
	switch re.Op {
	case syntax.OpLiteral:
		return string(re.Rune)
	case syntax.OpCharClass:
		last := re.Rune[len(re.Rune)-2:]
		return string(last[0] + r.Int32N(last[1]-last[0]+1))
	case syntax.OpAlternate, syntax.OpPlus:
		return example(r, re.Sub[0])
	case syntax.OpRepeat:
		for range re.Min {
			text += example(r, re.Sub[0])
		}
	case syntax.OpConcat:
		for _, sub := range re.Sub {
			text += example(r, sub)
		}
	}
	return text
}

func TestEveryFormatAtEveryOffset(t *testing.T) {
	r := seeded()
	for _, f := range formats {
		re, err := syntax.Parse(f.rest, syntax.Perl)
		if err != nil {
			t.Fatal(err)
		}
		for prefix := range strings.SplitSeq(f.prefixes, ",") {
			secret := prefix + example(r, re)
			for _, lead := range []string{"", " ", `a"`, "\n-", `x\n`, "a%3D", "é="} {
				second := len(lead+secret) + 1
				want := []Match{{len(lead), second - 1, f.name}, {second, second + len(secret), f.name}}
				if got := Formats([]byte(lead + secret + `"` + secret)); !slices.Equal(got, want) {
					t.Errorf("%s after %q: got %v, want %v", prefix, lead, got, want)
				}
			}
			if got := Formats([]byte(secret[:len(secret)-1])); got != nil {
				t.Errorf("%s, cut short: got %v", prefix, got)
			}
			if got := Formats([]byte("word" + secret)); got != nil && f.name != "private-key" {
				t.Errorf("%s, inside a word: got %v", prefix, got)
			}
		}
	}
}

func TestPrivateKeys(t *testing.T) {
	line := draw(seeded(), base62, 64)
	for _, c := range []string{
		"a«-----BEGIN RSA KIND-----\nProc-Type: 4,ENCRYPTED\n\nLINE\nab==\n-----END RSA KIND-----»\n",
		`"«-----BEGIN KIND-----\nLINE\n-----END KIND-----»\n"`,
		"«-----BEGIN OPENSSH KIND-----\r\nLINE\r\nLINE»\n[cut]",
		"a file that starts with -----BEGIN KIND----- holds a key", "-----BEGIN PUBLIC KEY-----\nLINE\n-----END PUBLIC KEY-----",
	} {
		want := strings.NewReplacer("KIND", "PRIVATE KEY", "LINE", line).Replace(c)
		text := unmark.Replace(want)
		if got := mark(text, withFormats(nil, "", piece{text: text})); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

// The filter may skip nothing that trying every position finds.
func FuzzFormats(f *testing.F) {
	f.Add([]byte(fakes.Replace("FORGE FORGE,hf_RANDOMab")))
	f.Fuzz(func(t *testing.T, text []byte) {
		var want []Match
		for at := 0; at < len(text); at++ {
			if match, ok := prefixIndex().match(text, at, 0); ok {
				want, at = append(want, match), match.End-1
			}
		}
		if got := Formats(text); !slices.Equal(got, want) {
			t.Fatalf("got %v, want %v", got, want)
		}
	})
}

func BenchmarkFormats(b *testing.B) {
	prose, err := os.ReadFile("../../../docs/cli.md")
	if err != nil {
		b.Fatal(err)
	}
	for _, c := range [][2]string{
		{"prose", string(prose)}, {"base64", draw(seeded(), base62+"+/", 1<<16)}, {"secrets", fakes.Replace("FORGE ")},
		{"prefixes", "eyJ-"}, {"near-misses", "eyJ" + strings.Repeat("a", 40) + "."},
	} {
		for size, n := range map[string]int{"1MiB": 1 << 20, "8MiB": 8 << 20} {
			text := bytes.Repeat([]byte(c[1]), n/len(c[1]))
			b.Run(c[0]+"/"+size, func(b *testing.B) {
				b.SetBytes(int64(len(text)))
				for b.Loop() {
					Formats(text)
				}
			})
		}
	}
}
