package hub

import (
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"
)

func TestPublicName(t *testing.T) {
	for _, c := range [][3]string{
		{"github", "create_issue", "github__create_issue"},
		{"a", "b__c", "a__b__c"},
		{"a__b", "c", "a_b--mps4drcv__c"},
		{"my.docs", "search", "my_docs--vsurcsea__search"},
		{"files", "read.text", "files__read_text--jmbogvjz"},
		{"files", strings.Repeat("long", 20), "files__longlonglonglonglonglonglonglon--lkq5zzzi"},
	} {
		if got := publicName(c[0], c[1]); got != c[2] {
			t.Errorf("%s of %s is %s, not %s; editors keep permissions by these names", c[1], c[0], got, c[2])
		}
	}
}

func TestNamesNeverClash(t *testing.T) {
	random, valid := rand.New(rand.NewPCG(1, 2)), regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_-]{0,47}$`) //nolint:gosec // seeded on purpose
	word := func(pieces ...string) (text string) {
		for range random.IntN(5) {
			text += pieces[random.IntN(len(pieces))]
		}
		return text
	}
	owner := map[string][2]string{}
	note := func(server, tool string) (serverPart, toolPart string) {
		public, pair := publicName(server, tool), [2]string{server, tool}
		if other, taken := owner[public]; taken && other != pair || !valid.MatchString(public) {
			t.Fatalf("%q is the name of %q, and of %q", public, pair, other)
		}
		owner[public] = pair
		serverPart, toolPart, _ = strings.Cut(public, separator)
		return serverPart, toolPart
	}
	for range 30_000 {
		server, tool := "a"+word("a", "_", "__", ".", "-", strings.Repeat("a", 14)), word("a", "_", "__", ".", "-", " ", "é", "\x00", strings.Repeat("a", 20))
		serverPart, toolPart := note(server, tool)
		note(serverPart, tool) // one that is named to pass for it
		note(server, toolPart)
	}
}

func FuzzURIsLeadBack(f *testing.F) {
	for _, seed := range [][2]string{
		{"file:///a", "file:///a"}, {"FILE:///a", "file:///{path}"}, {"https://a.example/x", "https://b.example/x"},
		{"doc://1", aliasPrefix + "a/doc://1"}, {"plain", ""}, {"{uri}", "https://{host}/x"},
	} {
		f.Add(seed[0], seed[1])
	}
	f.Fuzz(func(t *testing.T, first, second string) {
		o := owners{}
		named := [][3]string{{"a", first, o.public("a", first)}, {"b", second, o.public("b", second)}, {"b", first, o.public("b", first)}}
		for _, n := range named {
			if server, uri := o.resolve(n[2]); server != n[0] || uri != n[1] {
				t.Errorf("%q of %s is called %q, which leads to %q of %s", n[1], n[0], n[2], uri, server)
			}
		}
	})
}

func TestURIsChangeOnlyOnAClash(t *testing.T) {
	o := owners{}
	for _, c := range [][3]string{
		{"a", "file:///x", ""}, {"a", "file:///{path}", ""}, {"b", "file:///y", aliasPrefix + "b/"},
		{"a", "https://a.example/x", ""}, {"b", "https://b.example/x", ""}, {"b", "https://A.example/y", aliasPrefix + "b/"},
		{"b", "https://{host}/x", aliasPrefix + "b/"},
	} {
		if got := o.public(c[0], c[1]); got != c[2]+c[1] {
			t.Errorf("%s of %s is called %s", c[1], c[0], got)
		}
	}
}
