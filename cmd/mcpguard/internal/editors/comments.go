package editors

import (
	"strings"

	"github.com/mcpguard/mcpguard/internal/home/tomledit"
)

// Comments is the file with only its comments left, each on the line that it had. A placeholder is its
// default, or a NUL byte.
func (f *File) Comments() string {
	if f.editor == nil {
		return ""
	}
	content, _ := f.editor.readFile(f.Path) // Err has the cause
	text, _, _ := tomledit.DecodeText(content)
	if f.editor == codex {
		return TOMLComments(string(text))
	}
	var kept strings.Builder
	done := 0
	for at, token := range tokens(text) {
		if isComment(token) {
			kept.WriteString(lineBreaks(string(text[done:at])) + " ")
			for line := range strings.Lines(string(token)) {
				kept.WriteString(f.split(line).Defaulted())
			}
			done = at + len(token)
		}
	}
	return kept.String()
}

// TOMLComments is Comments for any TOML text.
func TOMLComments(text string) string {
	var kept strings.Builder
	done := 0
	for at, comment := range tomledit.Comments([]byte(text)) {
		kept.WriteString(lineBreaks(text[done:at]) + string(comment))
		done = at + len(comment)
	}
	return kept.String()
}

func lineBreaks(text string) string { return strings.Repeat("\n", strings.Count(text, "\n")) }
