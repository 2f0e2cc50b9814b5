package report

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/mcpguard/mcpguard/internal/home"
	"github.com/mcpguard/mcpguard/internal/home/config"
	"github.com/mcpguard/mcpguard/internal/sys/textutil"
)

// Text is the report for a terminal.
func (r *Usage) Text() string {
	var rows []string
	offered, unused := 0, 0
	for _, t := range r.Tools {
		last, tokens := "never", "-"
		if !t.LastUsed.IsZero() {
			last = minute(t.LastUsed)
		}
		if t.Access.Offered() {
			offered++
		}
		if !t.Hidden && t.Tokens > 0 {
			tokens = strconv.Itoa(t.Tokens)
		}
		access := cmp.Or(string(t.Access), "-")
		if t.Varies {
			access += ", in part"
		}
		if t.Unused {
			unused++
		}
		rows = append(rows, fmt.Sprintf("%s\t%s\t%s\t%d\t%d\t%d\t%s\t%s\t%s\t%s", t.Server, textutil.Line(t.Name, 64),
			access, t.Calls, t.Errors, t.Refused, Took(t.MedianMS), Took(t.SlowestMS), last, tokens))
	}
	text := table("SERVER\tTOOL\tACCESS\tCALLS\tERRORS\tREFUSED\tMEDIAN\tSLOWEST\tLAST USE\tTOKENS", rows)
	text += fmt.Sprintf("%s on offer: about %d tokens of context.\n", textutil.Count(offered, "tool"), r.Tokens)
	if unused > 0 {
		text += fmt.Sprintf("%d never called: about %d tokens. See `mcpguard tools --unused`.\n", unused,
			r.UnusedTokens)
	}
	for _, clash := range r.Clashes {
		text += fmt.Sprintf("Clash: %s is offered by %s.\n", textutil.Line(clash.Name, 64),
			strings.Join(clash.Servers, ", "))
	}
	return text + r.basis()
}

// Text is the unused tools for a terminal.
func (u *Unused) Text() string {
	var rows []string
	for _, t := range u.Tools {
		rows = append(rows, fmt.Sprintf("%s\t%s\t%d", t.Server, textutil.Line(t.Name, 64), t.Tokens))
	}
	text := table("SERVER\tTOOL\tTOKENS", rows)
	text += fmt.Sprintf("%s never called: about %d of %d tokens.\n", textutil.Count(len(u.Tools), "tool"),
		u.UnusedTokens, u.Tokens)
	text += u.basis()
	for _, note := range u.Notes {
		text += textutil.Escape(note) + "\n"
	}
	count := 0
	for _, names := range u.Hide {
		count += len(names)
	}
	switch tools := textutil.Count(count, "tool"); {
	case count == 0:
		return text + "There is nothing to hide.\n"
	case u.Written:
		return text + fmt.Sprintf("Hid %s, which saves about %d tokens. To get one back, take it out of hide in the "+
			"config.\n", tools, u.SavedTokens)
	default:
		return text + fmt.Sprintf("Add --hide to hide %s and save about %d tokens.\n", tools, u.SavedTokens)
	}
}

// basis says what the figures rest on.
func (r *Usage) basis() string {
	text := "The audit log is empty.\n"
	if !r.Since.IsZero() {
		text = "The audit log begins at " + minute(r.Since) + ".\n"
	}
	if r.Damaged > 0 {
		text += fmt.Sprintf("Skipped %s; run `mcpguard log verify`.\n", textutil.Count(r.Damaged, "damaged line"))
	}
	if r.Problem != "" {
		text += textutil.Escape(r.Problem) + ".\n"
	}
	if len(r.Unpinned) > 0 {
		text += fmt.Sprintf("No tool list is stored for %s: no client has listed it yet, or pin is off.\n",
			strings.Join(r.Unpinned, ", "))
	}
	return text
}

func table(header string, rows []string) string {
	if len(rows) == 0 {
		return ""
	}
	return Columns(header + "\n" + strings.Join(rows, "\n") + "\n\n")
}

// Columns lines up the cells that tabs part.
func Columns(text string) string {
	var out strings.Builder
	columns := tabwriter.NewWriter(&out, 0, 0, 2, ' ', 0)
	fmt.Fprint(columns, text)
	_ = columns.Flush() // a Builder does not fail
	return out.String()
}

func minute(at time.Time) string { return at.Local().Format("2006-01-02 15:04") }

// Took is a call's time in milliseconds, for a column.
func Took(millis float64) string {
	switch {
	case millis == 0:
		return "-"
	case millis < 1000:
		return fmt.Sprintf("%.1fms", millis)
	}
	return fmt.Sprintf("%.1fs", millis/1000)
}

// young is how long a tool must have gone uncalled before that says much.
const young = 7 * 24 * time.Hour

// Unused is a report narrowed to the unused tools, with what hiding them would do.
type Unused struct {
	*Usage
	Hide        map[string][]string `json:"hide"` // by server
	SavedTokens int                 `json:"saved_tokens"`
	Notes       []string            `json:"notes"` // what is left alone, and where the evidence is thin
	Written     bool                `json:"written"`
}

// Unused picks what to hide. It never picks all that a server offers.
func (r *Usage) Unused(now time.Time) *Unused {
	narrowed := *r
	narrowed.Tools = slices.DeleteFunc(slices.Clone(r.Tools), func(t Tool) bool { return !t.Unused })
	u := &Unused{Usage: &narrowed, Hide: map[string][]string{}, Notes: []string{}}
	inUse := map[string]bool{}
	for _, tool := range r.Tools {
		inUse[tool.Server] = inUse[tool.Server] || !tool.Hidden && !tool.LastUsed.IsZero()
	}
	fresh := 0
	for i, tool := range u.Tools {
		switch {
		case !inUse[tool.Server]:
			if i == 0 || u.Tools[i-1].Server != tool.Server {
				u.note("%[1]s is left alone: the log has no call to any tool that it offers. If you do not need it, "+
					"run `mcpguard remove %[1]s`.", tool.Server)
			}
		case config.IsGlob(tool.Name):
			u.note("%q of %s is left alone: in hide, its * or ? would match other tools too.",
				textutil.Cut(tool.Name, 64), tool.Server)
		default:
			u.Hide[tool.Server] = append(u.Hide[tool.Server], tool.Name)
			u.SavedTokens += tool.Tokens
			if now.Sub(tool.pinned) < young || now.Sub(r.Since) < young {
				fresh++
			}
		}
	}
	if fresh > 0 {
		u.note("For %s the log covers less than a week, which may be too short to tell.", textutil.Count(fresh, "tool"))
	}
	return u
}

func (u *Unused) note(format string, args ...any) {
	u.Notes = append(u.Notes, fmt.Sprintf(format, args...))
}

// Write adds the tools to their servers' hide lists.
func (u *Unused) Write(ctx context.Context, h home.Dir) error {
	if len(u.Hide) == 0 {
		return nil
	}
	if u.Damaged > 0 {
		return fmt.Errorf("nothing was hidden: the audit log has %s, which may have been calls; run "+
			"`mcpguard log verify`, or add the names to hide by hand",
			textutil.Count(u.Damaged, "damaged line"))
	}
	err := config.HideTools(ctx, h.Config(), u.Hide)
	u.Written = err == nil
	return err
}
