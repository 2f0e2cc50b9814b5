package upgrade

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/mod/semver"

	"github.com/mcpguard/mcpguard/internal/confine/packages"
	"github.com/mcpguard/mcpguard/internal/sys/textutil"
)

// change is a package that one tree has, and the one before had not in that version.
type change struct {
	packages.Content
	was       string // empty for a new name
	newScript bool
}

func changes(from, to *packages.Manifest) (list []change) {
	old, kept := map[string][]packages.Content{}, map[packages.Content]bool{}
	for _, c := range to.Contents {
		kept[c] = true
	}
	for _, c := range from.Contents {
		old[c.Name] = append(old[c.Name], c)
	}
	for _, c := range to.Contents {
		versions := old[c.Name]
		if slices.Contains(versions, c) {
			continue
		}
		added := change{Content: c, newScript: c.Scripts && !slices.ContainsFunc(versions, hasScripts)}
		if at := slices.IndexFunc(versions, func(c packages.Content) bool { return !kept[c] }); at >= 0 {
			added.was = versions[at].Version
		}
		list = append(list, added)
	}
	return list
}

var (
	release = textutil.LazyRegexp(`^[\d.]*`)
	early   = textutil.LazyRegexp(`\d\.?(a|b|rc|dev)`)
)

// newer orders npm's versions, and Python's by their numbers, with a pre-release before its release.
func newer(a, b string) bool {
	if semver.IsValid("v"+a) && semver.IsValid("v"+b) {
		return semver.Compare("v"+a, "v"+b) > 0
	}
	numbers := func(version string) (list []int) {
		for part := range strings.SplitSeq(strings.TrimRight(release().FindString(version), "."), ".") {
			n, _ := strconv.Atoi(part)
			list = append(list, n)
		}
		return list
	}
	order := slices.Compare(numbers(a), numbers(b))
	if order == 0 && early().MatchString(a) != early().MatchString(b) {
		return early().MatchString(b)
	}
	return cmp.Or(order, cmp.Compare(len(a), len(b)), cmp.Compare(a, b)) > 0
}

func aged(version string, date time.Time) string {
	age := time.Since(date)
	switch version = textutil.Line(version, 64); {
	case date.IsZero():
		return version + " (of unknown age)"
	case age < 48*time.Hour:
		return version + " (" + textutil.Count(max(0, int(age.Hours())), "hour") + " old)"
	}
	return version + " (" + textutil.Count(int(age.Hours()/24), "day") + " old)"
}

func sortChanges(from, to *packages.Manifest) (added, changed, scripts []string) {
	for _, c := range changes(from, to) {
		if c.newScript {
			scripts = append(scripts, c.Name+" "+c.Version)
		}
		switch {
		case c.Name == to.Asked.Name:
		case c.was == "":
			added = append(added, c.Name+" "+c.Version)
		default:
			changed = append(changed, c.Name+" "+c.was+" -> "+c.Version)
		}
	}
	return added, changed, scripts
}

// summary is describe in one line, for status.
func summary(from, to *packages.Manifest) string {
	added, changed, scripts := sortChanges(from, to)
	return fmt.Sprintf("Dependencies: %d added, %d changed. New install scripts: %s.", len(added), len(changed),
		cmp.Or(textutil.Line(strings.Join(scripts, ", "), 200), "none"))
}

// describe prints what the registry has for a server. found means that the draft is an upgrade.
func (m move) describe(d *draft, found bool, newest string, dates map[string]time.Time) {
	at := func(tree *packages.Manifest) string {
		return aged(tree.Release, cmp.Or(tree.Released, dates[tree.Release]))
	}
	title, reached := m.style.Bold(m.server.Name)+": "+m.from.Asked.Name+" "+at(m.from), m.from.Release
	switch {
	case !found:
		fmt.Fprintln(m.Out, title, "has no upgrade.")
	case d.Release == m.from.Release:
		fmt.Fprintln(m.Out, title, "stays, and its dependencies move on.")
	default:
		reached = d.Release
		fmt.Fprintln(m.Out, title, "->", at(&d.Manifest))
	}
	if m.To == "" && newest != "" && newer(newest, reached) {
		command := "mcpguard upgrade " + m.server.Name + " --to " + textutil.Line(newest, 64)
		fmt.Fprintf(m.Out, "  Passed over, as it or a dependency is under three days old: %s. To take it: %s\n",
			aged(newest, dates[newest]), m.style.Bold(command))
	}
	if !found {
		return
	}
	added, changed, scripts := sortChanges(m.from, &d.Manifest)
	list := func(title string, items []string) {
		if len(items) > 0 {
			fmt.Fprintf(m.Out, "  %s (%d): %s\n", title, len(items), textutil.Escape(strings.Join(items, ", ")))
		}
	}
	list("Dependencies added", added)
	list("Dependencies changed", changed)
	list(m.style.Warn("New install scripts"), scripts)
	if slices.ContainsFunc(d.Contents, hasScripts) && m.from.Scripts {
		fmt.Fprintln(m.Out, "  Install scripts run in a sandbox, as they did for this server before.")
	} else if slices.ContainsFunc(d.Contents, hasScripts) {
		fmt.Fprintln(m.Out,
			"  Install scripts stay off, unless it does not start without them; they then run in a sandbox.")
	}
}
