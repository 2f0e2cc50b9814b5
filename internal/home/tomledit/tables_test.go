package tomledit

import "testing"

func TestAddToTables(t *testing.T) {
	const item = "\n[[a.r]]\nk = \"v\"\n"
	for before, want := range map[string]string{
		"":                                   item,
		"[a] # one\nx = 1\n\n# two\n[b]\n":   "[a] # one\nx = 1\n" + item + "\n# two\n[b]\n",
		"[[a.r]]\nk = 1 # one\n[b]\n":        "[[a.r]]\nk = 1 # one\n" + item + "[b]\n",
		"a.x = 1\ny = 2\n":                   "a.x = 1\ny = 2\n" + item,
		"a = { x = 1 }\n":                    "a = { r = [{ k = \"v\" }], x = 1 }\n",
		"[a]\nr = [{ k = 1 }] # one\n":       "[a]\nr = [{ k = \"v\" }, { k = 1 }] # one\n",
		"[a]\nr = [\n  { k = 1 } # one\n]\n": "[a]\nr = [\n  { k = \"v\" },\n  { k = 1 } # one\n]\n",
	} {
		doc, err := Parse([]byte(before))
		if err != nil {
			t.Fatal(err)
		}
		if got, err := doc.AddToTables([]string{"a", "r"}, []Pair{{"k", String("v")}}); string(got) != want {
			t.Errorf("%q became %q, %v", before, got, err)
		}
	}
}
