package scan

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/mcpguard/mcpguard/internal/sys/desktop"
	"github.com/mcpguard/mcpguard/internal/sys/textutil"
)

const width = 100

// Print writes the findings by kind, one row a place, and each fix once below the rows that share it.
func (r Report) Print(w io.Writer, style desktop.Style) {
	for _, ofKind := range groups(slices.Concat(r.Findings, r.Advice), func(f Finding) string { return f.Kind }) {
		k := worstFirst[slices.IndexFunc(worstFirst, func(k kind) bool { return k.name == ofKind[0].Kind })]
		colour := style.Bad
		if k == unconfined {
			colour = style.Warn
		}
		fmt.Fprintf(w, "%s: %s\n", colour(k.name), style.Bold(k.title))
		for _, sameFix := range groups(ofKind, func(f Finding) string { return f.Fix }) {
			for _, samePlace := range groups(sameFix, func(f Finding) string { return f.Place }) {
				printRow(w, samePlace)
			}
			fmt.Fprintf(w, "  %s %s\n", style.Good("Fix:"), textutil.Escape(sameFix[0].Fix))
		}
		fmt.Fprintln(w)
	}
	fmt.Fprintf(w, "%s; %s read", textutil.Count(len(r.Findings), "finding"), textutil.Count(r.Files, "file"))
	if r.Ignored > 0 {
		fmt.Fprintf(w, "; %d ignored", r.Ignored)
	}
	if len(r.Findings) > 0 {
		fmt.Fprint(w, ". To accept one, add its id from --json to [scan] ignore in config.toml")
	}
	fmt.Fprintln(w, ".")
}

func printRow(w io.Writer, findings []Finding) {
	row := "  " + textutil.Escape(findings[0].Place) + " "
	for i, f := range findings {
		item := textutil.Escape(f.Subject)
		if f.Detail != "" {
			item = strings.TrimSpace(item + " (" + textutil.Escape(f.Detail) + ")")
		}
		if i < len(findings)-1 {
			item += ","
		}
		if utf8.RuneCountInString(row+item) >= width {
			fmt.Fprintln(w, strings.TrimRight(row, " "))
			row = "     "
		}
		row += " " + item
	}
	fmt.Fprintln(w, row)
}

// groups splits findings by key, in the order in which each key first comes.
func groups(findings []Finding, key func(Finding) string) (all [][]Finding) {
	index := map[string]int{}
	for _, f := range findings {
		i, ok := index[key(f)]
		if !ok {
			i, index[key(f)] = len(all), len(all)
			all = append(all, nil)
		}
		all[i] = append(all[i], f)
	}
	return all
}
