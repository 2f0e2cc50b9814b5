package hosts

import (
	"strings"
	"testing"
)

func TestMatch(t *testing.T) {
	for pattern, lists := range map[string][2]string{ // allowed, then refused
		"API.example.com.": {"api.example.com:443 Api.Example.com.:80", "api.example.com:22 x.api.example.com:443 example.com:443"},
		"*.example.com":    {"a.example.com:443 a.b.example.com:80", "example.com:443 badexample.com:443 a.example.com.evil.test:443"},
		"db.test:5432":     {"db.test:5432", "db.test:443"},
		"*":                {"a.test:443 203.0.113.1:80", "a.test:22"},
		"localhost:1":      {"localhost:1 127.0.0.1:1 [::1]:1", "127.0.0.2:1 localhost:2 a.localhost:1"},
		"127.0.0.1:1":      {"localhost:1 [::ffff:127.0.0.1]:1", "[::1]:1"},
		"2001:DB8:0::1":    {"[2001:db8::1]:443", "[2001:db8::2]:443"},
	} {
		p, err := Parse(pattern)
		if err != nil {
			t.Fatal(err)
		}
		for i, list := range lists {
			for address := range strings.FieldsSeq(list) {
				if to, err := ParseTarget(address); err != nil || p.Match(to) != (i == 0) {
					t.Errorf("%s on %s: %v, %v", pattern, address, p.Match(to), err)
				}
			}
		}
	}
}

func TestRefusals(t *testing.T) {
	for _, text := range []string{
		"", ".", "*.", "**", "a.*.b", "*a.b", "a..b", "a b", "a:", "a:0", "a:65536", "a:https", "https://a", "a/b", "u@a", "10.0.0.0/8", "bücher.test", "\u212Aey.test",
		"localhost", "127.0.0.1", "::1", "0.0.0.0:1", "[::]:1", "[fe80::1%eth0]:1", "2130706433", "0x7f.1", "0X7F000001", "127.1", "*.0.0.1", "${cwd}", strings.Repeat("a", 64),
	} {
		if p, err := Parse(text); err == nil {
			t.Errorf("%q was read as %v", text, p)
		}
	}
	for text, ok := range map[string]bool{"*": false, "*.com": false, "*:8443": false, "*.example.com": true, "intranet": true} {
		if _, err := ParseBroker(text); ok != (err == nil) {
			t.Errorf("broker %q: %v", text, err)
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{"a.test:443", "*.a.test", "[::1]:5", "*:1", "[A.b.]:80", "::ffff:1.2.3.4"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if p, err := Parse(text); err == nil {
			if again, err := Parse(p.String()); err != nil || again != p {
				t.Fatalf("%q: %v became %v, %v", text, p, again, err)
			}
		}
		if to, err := ParseTarget(text); err == nil {
			if p, err := Parse(to.Entry()); err != nil || !p.Match(to) {
				t.Fatalf("%q does not allow %v: %v", to.Entry(), to, err)
			}
		}
	})
}
