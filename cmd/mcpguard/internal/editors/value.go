package editors

import (
	"cmp"
	"path/filepath"
	"strings"
)

// Value is a string of an entry, split at the editor's placeholders.
type Value []Piece

// Piece is plain text or one placeholder.
type Piece struct {
	Text        string // as written; empty where Codex names a variable in a key of its own
	Placeholder bool
	Variable    string // the environment variable that it stands for, if any
	Default     string // as in ${X:-default}
	Resolved    string // what it expands to here, if Known; for plain text, the text
	Known       bool
}

// Raw is the value as written.
func (v Value) Raw() string { return v.join(func(p Piece) string { return p.Text }) }

// Blanked is the value with each placeholder as one NUL byte.
func (v Value) Blanked() string { return v.join(func(Piece) string { return "\x00" }) }

// Literal is the value as written, and whether it is free of placeholders.
func (v Value) Literal() (string, bool) {
	literal := true
	return v.join(func(p Piece) string { literal = false; return p.Text }), literal
}

// Defaulted is Blanked, but with its default in the place of each placeholder that has one.
func (v Value) Defaulted() string {
	return v.join(func(p Piece) string { return cmp.Or(p.Default, "\x00") })
}

// InHome reports whether the value is a path that starts with a tilde.
func (v Value) InHome() bool {
	text := v.Blanked()
	return text == "~" || strings.HasPrefix(text, "~/") || strings.HasPrefix(text, `~\`)
}

// Resolved is the value as the editor would expand it here, if that can be told.
func (v Value) Resolved() (string, bool) {
	known := true
	text := v.join(func(p Piece) string { known = known && p.Known; return p.Resolved })
	return text, known
}

func (v Value) join(placeholder func(Piece) string) string {
	var out strings.Builder
	for _, p := range v {
		if p.Placeholder {
			out.WriteString(placeholder(p))
		} else {
			out.WriteString(p.Text)
		}
	}
	return out.String()
}

func plain(text string) Value {
	if text == "" {
		return nil
	}
	return Value{{Text: text, Resolved: text, Known: true}}
}

func (p Place) variable(name string) Piece {
	value, set := p.lookup(name)
	return Piece{Placeholder: true, Variable: name, Resolved: value, Known: set}
}

// split reads text by the syntax of the file's editor.
func (f *File) split(text string) Value {
	if f.editor.placeholders == nil {
		return plain(text)
	}
	syntax := f.editor.placeholders()
	var value Value
	at := 0
	for _, match := range syntax.FindAllStringSubmatchIndex(text, -1) {
		part := func(group string) string { return string(syntax.ExpandString(nil, "$"+group, text, match)) }
		piece := Piece{Placeholder: true}
		if name := part("variable"); name != "" {
			piece = f.place.variable(name)
			var hasDefault bool
			piece.Default, hasDefault = strings.CutPrefix(part("default"), ":-")
			if hasDefault && !piece.Known {
				piece.Resolved, piece.Known = piece.Default, true
			}
		} else {
			piece.Resolved = f.builtin(part("builtin"))
			piece.Known = piece.Resolved != ""
		}
		piece.Text = text[match[0]:match[1]]
		value, at = append(append(value, plain(text[at:match[0]])...), piece), match[1]
	}
	return append(value, plain(text[at:])...)
}

// builtin expands a variable of VS Code's or Cursor's own. It is empty if only the editor can.
func (f *File) builtin(name string) string {
	switch {
	case name == "userHome":
		return f.place.Home
	case name == "workspaceFolder":
		return f.Project
	case name == "workspaceFolderBasename" && f.Project != "":
		return filepath.Base(f.Project)
	case name != "pathSeparator" && name != "/":
		return ""
	case f.place.GOOS == "windows":
		return `\`
	}
	return "/"
}
