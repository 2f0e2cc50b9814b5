package report

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/mcpguard/mcpguard/internal/home"
	"github.com/mcpguard/mcpguard/internal/home/config"
	"github.com/mcpguard/mcpguard/internal/sys/textutil"
)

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
				u.note("%[1]s is left alone: the log has no call to any tool that it offers. If you do not need it, run `mcpguard remove %[1]s`.", tool.Server)
			}
		case config.IsGlob(tool.Name):
			u.note("%q of %s is left alone: in hide, its * or ? would match other tools too.", textutil.Cut(tool.Name, 64), tool.Server)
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
		return fmt.Errorf("nothing was hidden: the audit log has %s, which may have been calls; run `mcpguard log verify`, or add the names to hide by hand",
			textutil.Count(u.Damaged, "damaged line"))
	}
	err := config.HideTools(ctx, h.Config(), u.Hide)
	u.Written = err == nil
	return err
}
