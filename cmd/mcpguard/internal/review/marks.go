package review

import (
	"fmt"
	"io"
	"strings"

	"github.com/mcpguard/mcpguard/internal/sys/desktop"
	"github.com/mcpguard/mcpguard/internal/sys/textutil"
)

// A server must not be able to close a mark, and pass off new text as old or removed.
var unmark = strings.NewReplacer("[-]", `[\-\]`, "{+}", `{\+\}`, "[-", `[\-`, "-]", `-\]`, "{+", `{\+`, "+}", `+\}`)

// lineEnds takes a run of line breaks as one, so that blank lines cannot push text off the screen.
var lineEnds = textutil.LazyRegexp(`\n\s*`)

// printDiff writes a field a line, with [-removed-] and {+added+} words marked.
func printDiff(w io.Writer, style desktop.Style, indent string, fields []Field) {
	for _, field := range fields {
		var line strings.Builder
		if field.Path != "" {
			line.WriteString(style.Dim(textutil.Escape(field.Path)+":") + " ")
		}
		for _, span := range field.Spans {
			switch text := visible(unmark.Replace(span.Text), indent); span.Op {
			case Removed:
				line.WriteString(style.Bad("[-" + text + "-]"))
			case Added:
				line.WriteString(style.Good("{+" + text + "+}"))
			default:
				line.WriteString(text)
			}
		}
		fmt.Fprintln(w, indent+line.String())
	}
}

// visible escapes text and keeps its lines, behind a bar that tells them from ours.
func visible(text, indent string) string {
	var out strings.Builder
	start := 0
	for _, end := range lineEnds().FindAllStringIndex(text, -1) {
		out.WriteString(textutil.Escape(text[start:end[1]]) + "\n" + indent + "  | ")
		start = end[1]
	}
	return out.String() + textutil.Escape(text[start:])
}
