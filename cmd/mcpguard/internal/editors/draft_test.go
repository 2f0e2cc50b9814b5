package editors

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"
)

var commentPattern = regexp.MustCompile(`(// |# |/\* )[\pL ]+`)

func TestWrapThenRestoreIsTheIdentity(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2)) //nolint:gosec // seeded on purpose
	for _, ed := range all {
		for _, how := range []string{"clean", "BOM", "UTF-16", "CRLF", "no last newline", "last comment"} {
			original := savings(ed, fixture(ed))[how]
			entries := must(draftOf(ed, original)).file.Entries
			for range 8 {
				// Each entry comes up twice: to be wrapped, and to be restored.
				text, undos := original, map[*Entry][]byte{}
				for _, turn := range random.Perm(2 * len(entries)) {
					e, d := entries[turn/2], must(draftOf(ed, text))
					if undos[e] != nil {
						check(d.Restore(e, undos[e], nil))
					} else {
						w := connect("a\"é\\")
						w.Env = map[string]string{}
						for range random.IntN(3) {
							w.Env[[]string{"HOST", "ORG", "MODE", "a.b"}[random.IntN(4)]] = "${X}"
						}
						w.PassVariables = []string{"LANG", "TEAM"}[:random.IntN(3)]
						undos[e] = must(d.Wrap(e, w))
						if got := d.Entry(e.Folder, e.Name); got.Unfit != "" || got.URL != nil || len(got.Headers) > 0 || len(got.Env) != len(w.Env) || got.Args[1].Raw() != w.Args[1] {
							t.Fatalf("%s, %s: %+v", ed.name, how, got)
						}
					}
					text = d.text()
					for _, comment := range commentPattern.FindAllString(original, -1) {
						if strings.Count(text, comment) != strings.Count(original, comment) {
							t.Fatalf("%s, %s: %q is lost or doubled:\n%s", ed.name, how, comment, text)
						}
					}
					if how == "CRLF" && strings.Count(text, "\n") != strings.Count(text, "\r\n") {
						t.Fatalf("%s: mixed line endings in %q", ed.name, text)
					}
				}
				if text != original {
					t.Fatalf("%s, %s:\n%s", ed.name, how, text)
				}
			}
		}
	}
}

func wrapAll(ed *editor, text string) (*Draft, map[*Entry][]byte) {
	d, undos := must(draftOf(ed, text)), map[*Entry][]byte{}
	for _, e := range d.file.Entries {
		w := connect(e.Name)
		if e.Name == "docs" {
			w.Env, w.PassVariables = map[string]string{"MODE": "slow"}, []string{"TEAM"}
		}
		undos[e] = must(d.Wrap(e, w))
	}
	return d, undos
}

func TestWrappedText(t *testing.T) {
	var got strings.Builder
	for _, ed := range all {
		d, _ := wrapAll(ed, fixture(ed))
		fmt.Fprintf(&got, "-- %s --\n%s", ed.name, d.text())
		if again, _ := wrapAll(ed, d.text()); again.text() != d.text() {
			t.Errorf("%s: wrapping twice changed the file", ed.name)
		}
	}
	if got.String() != read("testdata/wrapped.txt") || strings.Contains(got.String(), secret) {
		t.Errorf("differs from testdata/wrapped.txt:\n%s", got.String())
	}
}

func TestRestoreAfterEdits(t *testing.T) {
	for _, ed := range all {
		original := fixture(ed)
		wrapped, undos := wrapAll(ed, original)
		restore := func(text string) *Draft {
			d := must(draftOf(ed, text))
			for e, undo := range undos {
				if check(d.Restore(e, undo, nil)); !e.Same(d.Entry(e.Folder, e.Name)) {
					t.Errorf("%s: %s is not as it was:\n%s", ed.name, e.Name, d.text())
				}
				check(d.Restore(e, undo, nil))
			}
			return d
		}
		if got := restore("\n\n" + wrapped.text() + "\n").text(); got != "\n\n"+original+"\n" {
			t.Errorf("%s, edited elsewhere:\n%s", ed.name, got)
		}
		reformatted := restore(strings.ReplaceAll(wrapped.text(), `"connect", `, `"connect",`))
		if got, want := must(must(draftOf(ed, reformatted.text())).doc.value()), must(must(draftOf(ed, original)).doc.value()); !equal(got, want) {
			t.Errorf("%s, reformatted:\n%s", ed.name, reformatted.text())
		}
	}
}

func TestRestoreKeepsWhatTheUserAdded(t *testing.T) {
	for _, c := range []struct {
		ed                       *editor
		original, old, new, want string
	}{
		{cursor, `{"mcpServers": {"docs": {"command": "c"}}}`, `"slow" }`, `"slow", "MINE": "1" }, "timeout": 5`,
			`{"mcpServers": {"docs": {"command": "c", "env": { "MINE": "1" }, "timeout": 5}}}`},
		{codex, "[mcp_servers.docs]\ncommand = \"c\"\n", `"TEAM"`, `"TEAM", "MINE"`, "[mcp_servers.docs]\ncommand = \"c\"\nenv_vars = [\"MINE\"]\n"},
		{codex, "[mcp_servers.docs]\nurl = \"u\"\n", `"TEAM"`, `"TEAM", "MINE"`, "gained env_vars"},
		{cursor, `{"mcpServers": {"docs": {"command": "c"}}}`, "/bin/mcpguard", "mine", ErrReplaced.Error()},
	} {
		wrapped, undos := wrapAll(c.ed, c.original)
		edited := strings.Replace(wrapped.text(), c.old, c.new, 1)
		d := must(draftOf(c.ed, edited))
		for e, undo := range undos {
			if err := d.Restore(e, undo, nil); err == nil && d.text() != c.want || err != nil && (!strings.Contains(err.Error(), c.want) || d.text() != edited) {
				t.Errorf("%v:\n%s", err, d.text())
			}
		}
	}
}

func TestUndoRecords(t *testing.T) {
	d := must(draftOf(cursor, fixture(cursor)))
	e := d.Entry("", "github")
	undo := string(must(d.Wrap(e, connect("a"))))
	for bad, want := range map[string]string{
		"": "damaged", undo[:len(undo)/2]: "damaged", strings.Replace(undo, `"Version":2`, `"Version":3`, 1): "upgrade",
		string(must(d.Wrap(d.Entry("", "docs"), connect("b")))): "another entry's",
	} {
		if err := d.Restore(e, []byte(bad), nil); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	large := strings.Replace(fixture(cursor), secret, strings.Repeat("x", 40<<10), 1)
	d = must(draftOf(cursor, large))
	if _, err := d.Wrap(e, connect("a")); !errors.Is(err, errTooLarge) || d.text() != large {
		t.Errorf("got %v", err)
	}
}

func FuzzWrap(f *testing.F) {
	for i, ed := range all {
		f.Add(uint8(i), fixture(ed), "name")
	}
	f.Fuzz(func(t *testing.T, which uint8, original, word string) {
		ed := all[int(which)%len(all)]
		d, err := draftOf(ed, original)
		if err != nil {
			return
		}
		for _, e := range d.file.Entries {
			w := connect(word)
			w.Env = map[string]string{word: word}
			undo, err := d.Wrap(e, w)
			if err == nil {
				check(d.check(d.doc.bytes()))
				// By keys too, which may refuse but must leave a sound file.
				if byKeys, err := draftOf(ed, strings.ReplaceAll(d.text(), `"connect", `, `"connect",`)); err == nil {
					_ = byKeys.Restore(e, undo, nil)
					check(byKeys.check(byKeys.doc.bytes()))
				}
				d = must(draftOf(ed, d.text()))
				check(d.Restore(e, undo, nil))
			}
			if d.text() != original {
				t.Fatalf("%v:\n%s", err, d.text())
			}
		}
	})
}

// BenchmarkEdit wraps one server in each project. Its MB/s should not fall as the file grows.
func BenchmarkEdit(b *testing.B) {
	for _, projects := range []int{100, 1000} {
		var text strings.Builder
		for i := range projects {
			fmt.Fprintf(&text, "\"/p%d\": {\"history\": [%s], \"mcpServers\": {\"a\": {\"command\": \"c\"}}},\n", i,
				strings.Repeat(`{"display": "`+strings.Repeat("x", 185)+"\"},\n", 100))
		}
		b.Run(fmt.Sprint(projects), func(b *testing.B) {
			b.SetBytes(int64(text.Len()))
			for b.Loop() {
				d, _ := wrapAll(claudeCode, `{"projects": {`+text.String()+"}}")
				check(d.check(d.doc.bytes()))
			}
		})
	}
}

func TestOddLayouts(t *testing.T) {
	for text, ed := range map[string]*editor{
		`mcp_servers = { a = { url = "u" }, docs = { command = "c", env = { A = "1" } } }`:                     codex,
		"mcp_servers.a.url = 'u'\nmcp_servers.b.command = 'c'\nmcp_servers.b.env.A = '1'\nx = 1":               codex,
		"[mcp_servers.docs.env]\nA = '1'\n\n[mcp_servers.docs]\ncommand = 'c'\nargs = ['''\n# a\n''']\n":       codex,
		"[mcp_servers.a]\nurl = 'u'\n[b]\n[mcp_servers.a.tools.t]\nx = nan\n":                                  codex,
		"x = 1\n\n[mcp_servers.a.http_headers]\nA = '1'\n\n[mcp_servers.a]\nurl = 'u'\n":                       codex,
		"{\"mcpServers\": {\"docs\": {\"url\": \"u\" // a, b\n, \"env\": { // c\n}, \"headers\": {/* } */}}}}": cursor,
		"{\"mcpServers\": {\"docs\": { \"url\" /**/ : /**/ \"u\" /* , */ , // c\n}}}":                          cursor,
	} {
		d, undos := wrapAll(ed, text)
		d = must(draftOf(ed, d.text()))
		for e, undo := range undos {
			if _, ok := d.Entry("", e.Name).Connects(); !ok {
				t.Errorf("not wrapped:\n%s", d.text())
			}
			check(d.Restore(e, undo, nil))
		}
		if d.text() != text {
			t.Errorf("%q became %q", text, d.text())
		}
	}
}
