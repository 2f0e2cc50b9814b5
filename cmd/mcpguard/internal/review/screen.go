package review

import (
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/mcpguard/mcpguard/internal/home/control"
	"github.com/mcpguard/mcpguard/internal/policy/pins"
	"github.com/mcpguard/mcpguard/internal/sys/desktop"
	"github.com/mcpguard/mcpguard/internal/sys/textutil"
)

const detail = "    "

// Print writes the report for a person.
func (r *Report) Print(w io.Writer, style desktop.Style) {
	for _, s := range r.Servers {
		fmt.Fprintln(w, s.heading(style))
	}
	if len(r.Servers) > 0 {
		fmt.Fprintln(w)
	}
	for _, ticket := range r.Waiting {
		printTicket(w, style, ticket)
		id := textutil.Escape(ticket.ID)
		fmt.Fprintf(w, "  Allow it once: %s\n", style.Bold("mcpguard approve "+id))
		fmt.Fprintf(w, "  Allow the tool for a while: %s\n", style.Bold("mcpguard approve "+id+" --for 30m"))
		fmt.Fprintf(w, "  Refuse it: %s\n\n", style.Bold("mcpguard deny "+id))
	}
	for _, s := range r.Servers {
		s.print(w, style, r.only != "")
		if r.only == "" && len(s.Arrivals) > 0 {
			fmt.Fprintf(w, "  Read all of the text: %s\n", style.Bold("mcpguard review "+s.Name))
		}
		fmt.Fprintf(w, "  Accept this: %s\n\n", style.Bold("mcpguard approve "+s.Name))
	}
	for _, problem := range r.Problems {
		fmt.Fprintln(w, style.Bad("Not reviewed:"), textutil.Escape(problem))
	}
	if len(r.Waiting)+len(r.Servers)+len(r.Problems) == 0 {
		fmt.Fprintln(w, "Nothing to review.")
	}
}

func printTicket(w io.Writer, style desktop.Style, t control.Ticket) {
	fmt.Fprintln(w, style.Bold("Call "+textutil.Escape(t.ID)), "waits until", t.Until.Local().Format(time.TimeOnly))
	agent := t.Agent
	if t.Client != "" {
		agent += " (" + t.Client + ")"
	}
	where := t.Folder
	if len(t.Args) > 0 {
		where += ", started with " + strings.Join(t.Args, " ")
	}
	for _, row := range [][2]string{{"server", t.Server}, {"tool", t.Tool}, {"agent", agent}, {"in", where},
		{"why", t.Why}} {
		fmt.Fprintf(w, "  %-7s %s\n", row[0]+":", textutil.Escape(row[1]))
	}
	arguments := Arguments(t.Arguments)
	if len(arguments) == 0 || arguments[0].Name == "" {
		fmt.Fprintln(w, "  arguments:", textutil.Escape(encode(decode(t.Arguments))))
		return
	}
	fmt.Fprintln(w, "  arguments:")
	for _, argument := range arguments {
		fmt.Fprintln(w, detail+textutil.Escape(argument.Name+": "+argument.Value))
	}
}

var stateWords = map[State]string{
	Withheld: "withheld until you approve", ServedAsApproved: "served as approved, so the model has the old text",
	ServedAsItIs: "served as it is now",
}

// print leaves first-seen text at its hints unless whole is set, since all of a new server is first seen.
func (s Server) print(w io.Writer, style desktop.Style, whole bool) {
	fmt.Fprintln(w, style.Bold("Server "+s.Name))
	for _, change := range s.Changes {
		what := "changed"
		if change.New {
			what = "new"
		}
		fmt.Fprintf(w, "  %s: %s; %s\n", style.Bold(Title(change.Kind, change.Name)), what, stateWords[change.State])
		PrintDetail(w, style, change.Breaking, change.Diff, change.Hints)
	}
	for _, arrival := range s.Arrivals {
		how, diff := "let in by a reopened window ("+textutil.Escape(arrival.Via)+")", arrival.Diff
		switch arrival.Via {
		case pins.ViaNewTools:
			how = `let in by new_tools = "allow"`
		case pins.ViaFirst:
			how = "first seen"
			if !whole {
				diff = nil
			}
		}
		fmt.Fprintf(w, "  %s: %s; in use since %s\n", style.Bold(Title(arrival.Kind, arrival.Name)), how,
			arrival.Since.Local().Format("2006-01-02 15:04"))
		PrintDetail(w, style, nil, diff, arrival.Hints)
	}
	for i, d := range s.Drift {
		if i == 0 || s.Drift[i-1].Tool != d.Tool {
			fmt.Fprintf(w, "  %s: its results changed on %s; nothing is blocked\n",
				style.Bold(Title(pins.Tool, d.Tool)), d.Since.Local().Format("2006-01-02 15:04"))
		}
		fmt.Fprintln(w, detail+style.Warn("! drift:"), textutil.Escape(d.Detail))
	}
}

// Title names a definition.
func Title(kind pins.Kind, name string) string {
	if kind == pins.Instructions {
		return string(kind)
	}
	return textutil.Escape(fmt.Sprintf("%s %q", kind, name))
}

// PrintDetail writes what goes under a definition's title.
func PrintDetail(w io.Writer, style desktop.Style, breaking []string, diff []Field, hints []Hint) {
	printDiff(w, style, detail, diff)
	for _, reason := range breaking {
		fmt.Fprintln(w, detail+style.Bad("! breaking:"), textutil.Escape(reason))
	}
	for _, hint := range hints {
		fmt.Fprintln(w, detail+style.Warn("! "+hintLabels[hint.Kind]+":"), textutil.Escape(hint.Text))
	}
}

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
