package report

import (
	"bufio"
	"cmp"
	"io"
	"os"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/mcpguard/mcpguard/internal/home/audit"
	"github.com/mcpguard/mcpguard/internal/home/settings"
	"github.com/mcpguard/mcpguard/internal/sys/desktop"
	"github.com/mcpguard/mcpguard/internal/sys/textutil"
)

// LogTable aligns rows a batch at a time. Columns only widen, so a followed log stays in line.
type LogTable struct {
	out    *bufio.Writer
	style  desktop.Style
	rows   []logRow
	widths [len(logHeader)]int
	headed bool
}

type logRow [9]string

var logHeader = logRow{"TIME", "SESSION", "CLIENT", "FOLDER", "SERVER", "TOOL", "OUTCOME", "TOOK", "DETAIL"}

const logOutcomeColumn = 6

// NewLogTable writes nothing until it has a row.
func NewLogTable(out io.Writer) *LogTable {
	return &LogTable{out: bufio.NewWriter(out), style: desktop.StyleFor(out)}
}

// Add keeps a row for Flush. Why a call failed is never cut.
func (t *LogTable) Add(r *audit.Row) {
	if !t.headed {
		t.rows, t.headed = append(t.rows, logHeader), true
	}
	parts := []string{r.Event, r.Reason, r.Detail, textutil.Cut(string(r.Arguments), 100)}
	if r.Why != "" {
		parts = append(parts, "— "+r.Why)
	}
	for _, note := range r.Notes {
		if note.Seq != r.Seq {
			parts = append(parts, "["+strings.TrimSpace(note.Event+" "+textutil.Cut(note.Detail, 60))+"]")
		}
	}
	detail := strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), " ")
	cell := func(text string) string { return cmp.Or(textutil.Line(text, 40), "-") }
	t.rows = append(t.rows, logRow{
		r.Time.Local().Format(time.DateTime), cell(r.Session), cell(r.Client), cell(shortFolder(r.Folder)),
		cell(r.Server), cell(r.Tool), cell(string(r.Outcome)), Took(millis(r.Duration)), textutil.Escape(detail),
	})
}

// shortFolder keeps the end of a path, which tells projects apart.
func shortFolder(path string) string {
	if home, err := os.UserHomeDir(); err == nil && path != "" && settings.Within(path, home) && len(home) > 1 {
		path = "~" + strings.TrimPrefix(path, home)
	}
	if letters := []rune(path); len(letters) > 32 {
		return "…" + string(letters[len(letters)-31:])
	}
	return path
}

// Flush writes the rows that were added.
func (t *LogTable) Flush() error {
	for _, row := range t.rows {
		for i, cell := range row {
			t.widths[i] = max(t.widths[i], utf8.RuneCountInString(cell))
		}
	}
	for _, row := range t.rows {
		var line strings.Builder
		for i, cell := range row {
			padding := strings.Repeat(" ", t.widths[i]-utf8.RuneCountInString(cell)+2)
			if i == logOutcomeColumn {
				cell = t.paint(cell)
			}
			line.WriteString(cell + padding)
		}
		_, _ = t.out.WriteString(strings.TrimRight(line.String(), " ") + "\n") // Flush has the error
	}
	t.rows = t.rows[:0]
	return t.out.Flush()
}

func (t *LogTable) paint(outcome string) string {
	switch audit.Outcome(outcome) {
	case audit.OK, audit.Joined:
		return t.style.Good(outcome)
	case audit.Refused, audit.Error:
		return t.style.Bad(outcome)
	case audit.Cancelled, audit.AfterCancel, audit.Unknown:
		return t.style.Warn(outcome)
	case audit.Sent:
		return t.style.Dim(outcome)
	}
	return outcome
}
