package editors

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

var secret = "ghp" + "_" + strings.Repeat("x7Q", 12)

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func fixture(ed *editor) string {
	name := strings.ToLower(strings.ReplaceAll(ed.name, " ", "-"))
	return strings.ReplaceAll(read(must(filepath.Glob("testdata/" + name + ".*"))[0]), "@SECRET@", secret)
}

func read(path string) string { return string(must(os.ReadFile(path))) }

func write(path, text string) string {
	check(os.MkdirAll(filepath.Dir(path), 0o700))
	check(os.WriteFile(path, []byte(text), 0o600))
	return path
}

func place(t *testing.T) Place {
	root := must(filepath.EvalSymlinks(t.TempDir()))
	return Place{Home: filepath.Join(root, "home [1]"), Cwd: filepath.Join(root, "app"), GOOS: "linux"}
}

func open(t *testing.T, ed *editor, text string) *File {
	p := place(t)
	return Open(p, ed.name, write(ed.userFiles(p)[0], text), "")
}

func draftOf(ed *editor, text string) (*Draft, error) {
	return (&File{Editor: ed.name, Path: "file", editor: ed}).draft([]byte(text))
}

func (d *Draft) text() string { return string(d.doc.bytes()) }

func connect(name string) Wrapped {
	return Wrapped{Command: "/bin/mcpguard", Args: []string{"connect", name}}
}

// savings are the ways in which one text gets saved.
func savings(ed *editor, text string) map[string]string {
	comment := "// конец"
	if ed == codex {
		comment = "# конец"
	}
	utf16 := "\xff\xfe"
	for _, r := range text {
		utf16 += string([]byte{byte(r & 0xff), byte(r >> 8 & 0xff)})
	}
	return map[string]string{
		"clean": text, "BOM": "\ufeff" + text, "UTF-16": utf16, "CRLF": strings.ReplaceAll(text, "\n", "\r\n"),
		"no last newline": strings.TrimSpace(text), "last comment": text + comment,
	}
}
