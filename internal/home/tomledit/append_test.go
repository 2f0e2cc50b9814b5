package tomledit

import "testing"

func TestAppend(t *testing.T) {
	for before, want := range map[string]string{
		"[s]\nk = 1\n":                                  "[s]\nk = 1\nhide = [\"x\", \"y\"]\n",
		"[s]\nhide = [] # none\n":                       "[s]\nhide = [\"x\", \"y\"] # none\n",
		"s.hide = ['a#]',]":                             `s.hide = ['a#]', "x", "y",]`,
		`s = { hide = [ "a" ], k = 1 }`:                 `s = { hide = [ "a", "x", "y" ], k = 1 }`,
		"[s]\nhide = [\n\t\"a\" # \"why\"\n]\n":         "[s]\nhide = [\n\t\"a\", # \"why\"\n\t\"x\",\n\t\"y\",\n]\n",
		"[s]\r\nhide = [\r\n  'a',\r\n  # 'b',\r\n]":    "[s]\r\nhide = [\r\n  'a',\r\n  # 'b',\r\n  \"x\",\r\n  \"y\",\r\n]",
		"[s]\nhide = [ # later\n]\n":                    "[s]\nhide = [ # later\n  \"x\",\n  \"y\",\n]\n",
		"[s]\nhide = [\"a\", # first\n        \"b\"]\n": "[s]\nhide = [\"a\", # first\n        \"b\", \"x\", \"y\"]\n",
		"[s]\nhide = \"a\"\n":                           "",
	} {
		doc, err := Parse([]byte(before))
		if err != nil {
			t.Fatal(err)
		}
		if got, err := doc.Append([]string{"s", "hide"}, []string{"x", "y"}); string(got) != want || (err != nil) != (want == "") {
			t.Errorf("%q became %q, %v", before, got, err)
		}
	}
}
