package audit

import (
	"slices"
	"strings"
	"time"

	"github.com/mcpguard/mcpguard/internal/home/settings"
	"github.com/mcpguard/mcpguard/internal/sys/disk"
	"github.com/mcpguard/mcpguard/internal/sys/textutil"
)

// Filter selects records, or rows. Its zero value selects all.
type Filter struct {
	Server       string
	Tool         string // a glob
	Agent        string // an agent or a client, or its first words, in any case
	Folder       string // an absolute path, which takes in the folders under it
	Session      string // an id, or its start
	Outcomes     []Outcome
	Since, Until time.Time // from Since, and before Until
}

func (r *Reader) matches(record *Record) bool {
	return r.Filter.takes(record.Outcome) && r.Filter.overlaps(record.Time, record.Time) && r.concerns(record)
}

// concerns tests what all the records of one call have in common.
func (r *Reader) concerns(record *Record) bool {
	f := &r.Filter
	return (f.Server == "" || record.Server == f.Server) && strings.HasPrefix(record.Session, f.Session) &&
		r.tools.of(f.Tool, record.Tool, textutil.Glob) && r.folders.of(f.Folder, record.Folder, holds) &&
		(r.agents.of(f.Agent, record.Agent, beginsName) || r.agents.of(f.Agent, record.Client, beginsName))
}

func (f *Filter) takes(outcome Outcome) bool {
	return len(f.Outcomes) == 0 || slices.Contains(f.Outcomes, outcome)
}

func (f *Filter) overlaps(from, to time.Time) bool {
	return !to.Before(f.Since) && (f.Until.IsZero() || from.Before(f.Until))
}

// beginsName has "claude" find "claude-code", and keeps "code-12" from finding "code-123".
func beginsName(words, name string) bool {
	rest, found := strings.CutPrefix(strings.ToLower(name), strings.ToLower(words))
	return found && (rest == "" || strings.ContainsAny(rest[:1], "-_ .[/"))
}

func holds(folder, path string) bool {
	if settings.Within(path, folder) {
		return true
	}
	folder, folderErr := disk.Resolve(folder)
	path, pathErr := disk.Resolve(path)
	return folderErr == nil && pathErr == nil && settings.Within(path, folder)
}

// verdicts remembers which names match one pattern, since that can cost more than reading the line did.
type verdicts map[string]bool

func (v *verdicts) of(pattern, name string, match func(pattern, name string) bool) bool {
	if pattern == "" || name == "" {
		return pattern == ""
	}
	matched, met := (*v)[name]
	if !met {
		if *v == nil || len(*v) > namesKept {
			*v = verdicts{}
		}
		matched = match(pattern, name)
		(*v)[name] = matched
	}
	return matched
}
