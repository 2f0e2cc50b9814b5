package main

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var (
	codeBlock    = regexp.MustCompile("(?ms)^```.*?^```")
	markdownLink = regexp.MustCompile(`\]\(([^)]+)\)`)
	headingLine  = regexp.MustCompile(`(?m)^#+ (.+)$`)
	notInAnchor  = regexp.MustCompile(`[^\pL\pN_ -]`)
)

// inProse returns the first group of each match on a page, outside its blocks of code.
func inProse(t *testing.T, page string, pattern *regexp.Regexp) (found []string) {
	text, err := os.ReadFile(page)
	if err != nil {
		t.Error(err)
	}
	for _, match := range pattern.FindAllStringSubmatch(codeBlock.ReplaceAllString(string(text), ""), -1) {
		found = append(found, match[1])
	}
	return found
}

func TestLinksLeadSomewhere(t *testing.T) {
	pages, _ := filepath.Glob("../../docs/*.md")
	if len(pages) == 0 {
		t.Fatal("docs has no pages")
	}
	for _, page := range append(pages, "../../README.md", "../../SECURITY.md", "../../CHANGELOG.md") {
		for _, link := range inProse(t, page, markdownLink) {
			if strings.Contains(link, "://") {
				continue
			}
			file, anchor, _ := strings.Cut(link, "#")
			target := page
			if file != "" {
				target = filepath.Join(filepath.Dir(page), file)
			}
			isAnchor := func(heading string) bool { // as GitHub makes them
				return anchor == strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(heading), ""), " ", "-")
			}
			if _, err := os.Stat(target); err != nil {
				t.Errorf("%s links to %s: %v", page, link, err)
			} else if anchor != "" && !slices.ContainsFunc(inProse(t, target, headingLine), isAnchor) {
				t.Errorf("%s links to %s, which is no heading", page, link)
			}
		}
	}
}
