package desktop

import (
	"io"
	"os"

	"golang.org/x/term"
)

// Style colours text, or leaves it plain.
type Style struct{ colour bool }

// StyleFor uses colour only on a terminal, and never with NO_COLOR set.
func StyleFor(w io.Writer) Style {
	file, ok := w.(*os.File)
	return Style{ok && term.IsTerminal(int(file.Fd())) && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"}
}

// Bold marks headings and commands to run.
func (s Style) Bold(text string) string { return s.paint("1", text) }

// Dim marks detail.
func (s Style) Dim(text string) string { return s.paint("2", text) }

// Bad marks failures and refusals.
func (s Style) Bad(text string) string { return s.paint("31", text) }

// Good marks what works.
func (s Style) Good(text string) string { return s.paint("32", text) }

// Warn marks what needs a look.
func (s Style) Warn(text string) string { return s.paint("33", text) }

func (s Style) paint(code, text string) string {
	if !s.colour {
		return text
	}
	return "\x1b[" + code + "m" + text + "\x1b[0m"
}
