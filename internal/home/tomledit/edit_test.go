package tomledit

import (
	"strings"
	"testing"
)

func mustParse(t *testing.T, text string) *Document {
	t.Helper()
	doc, err := Parse([]byte(text))
	if err != nil {
		t.Fatalf("%q: %v", text, err)
	}
	return doc
}

func TestRemove(t *testing.T) {
	for before, want := range map[string]string{
		"# top\n[s.a] # why\nx = 1\n# inside\ny = [\n 1,\n]\n# of b\n[s.b]\n": "# top\n# of b\n[s.b]\n",
		"[s.a]\nx = 1\n\n[s.ab]\n\n[s.a.env]\nk = 1\n\n[[s.a.r]]\nk = 1":      "\n[s.ab]",
		"[ 's' . \"\\u0061\" ]\r\nx = 1\r\n[t]\r\n":                           "[t]\r\n",
		"s.a.x = 1\ns.b.x = 2 # b\n  s.a.y = { z = 3 }\n":                     "s.b.x = 2 # b\n",
		"[s]\na = { x = 1, y = [{ z = 1 }] } # a\nb = {}\n":                   "[s]\nb = {}\n",
		"s = { a = { x = 1 }, b = {} }":                                       "s = { b = {} }",
		"s = { b = {}, a = { x = 1, y = 2 } }":                                "s = { b = {} }",
		"s = { a.x = 1, b = 2, a.y = 3, a.z = 4 }":                            "s = { b = 2 }",
		"s = { a.x = 1, a.y = 2 }":                                            "s = { }",
		"s = {\na = 1 # c, d\n,b = 2,\n}":                                     "s = {\n # c, d\nb = 2,\n}",
		"t = '''\n[s.a]\n'''\nn = nan\n[s.a]\nx = \"\"\"\n[u]\"\"\"\n":        "t = '''\n[s.a]\n'''\nn = nan\n",
	} {
		if got, err := mustParse(t, before).Remove("s", "a"); err != nil || string(got) != want {
			t.Errorf("%q: got %q, %v; want %q", before, got, err, want)
		}
	}
}

func TestSet(t *testing.T) {
	for _, c := range [][3]string{
		{"k", "", "k = \"v\"\n"},
		{"k", "'k'  =\t'''old''' # why\n", "'k'  =\t\"v\" # why\n"},
		{"k", "a = 1 # one\r\n\r\n[t]\r\nk = 2\r\n", "a = 1 # one\r\nk = \"v\"\r\n\r\n[t]\r\nk = 2\r\n"},
		{"k", "\ufeff[t]\n", "\ufeffk = \"v\"\n[t]\n"},
		{"k", "a = 1", "a = 1\nk = \"v\""},
		{"t.k", "[t]\na = 1\n[t.u]\nb = 2\n", "[t]\na = 1\nk = \"v\"\n[t.u]\nb = 2\n"},
		{"t.k", "t = { a = 1 }", "t = { k = \"v\", a = 1 }"},
	} {
		if got, err := mustParse(t, c[1]).Set(strings.Split(c[0], "."), String("v")); err != nil || string(got) != c[2] {
			t.Errorf("%q: got %q, %v; want %q", c[1], got, err, c[2])
		}
	}
}

func TestAnEditThatChangesMoreIsRefused(t *testing.T) {
	if got, err := mustParse(t, "a = 1\n").Set([]string{"k"}, "1\nother = 2"); err == nil {
		t.Errorf("wrote %q", got)
	}
}

func TestLine(t *testing.T) {
	doc := mustParse(t, "[[r]]\nk = 1\n[[r]]\nk = 2\nlist = [\n'a',\n'b']\n")
	for path, want := range map[string]int{"r.0.k": 2, "r.1.k": 4, "r.1.absent": 3, "r.1.list.1": 7} {
		if got := doc.Line(strings.Split(path, ".")...); got != want {
			t.Errorf("%s: line %d, want %d", path, got, want)
		}
	}
}

// Whatever parses can lose any of its top-level keys, and gives back a table that was added.
func FuzzEdit(f *testing.F) {
	for _, seed := range []string{"s = { a.x = 1, b = [{c = 2}] }", "# c\r\n[s.a]\r\nx = 1\n\n[[t]]\n[t.u]", "\xff\xfea\x00=\x001\x00", "a.b = 1\nc = ''\n"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, file []byte) {
		doc, err := Parse(file)
		if err != nil {
			return
		}
		for key := range doc.Values {
			if _, err := doc.Remove(key); err != nil {
				t.Fatal(err)
			}
		}
		added, err := doc.AddTable([]string{"s", "new"}, []Pair{{"k", String("v")}})
		if err != nil {
			return
		}
		if back, err := mustParse(t, string(added)).Remove("s", "new"); err != nil || string(back) != string(file) {
			t.Fatalf("%q came back as %q, %v", file, back, err)
		}
	})
}
