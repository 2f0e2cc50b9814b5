package main

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// linkedFormat prints another's module and its folder for a package of it. The runtime stands for all of Go's.
const linkedFormat = `{{if eq .ImportPath "runtime"}}Go={{.Root}}{{end}}{{with .Module}}{{if not .Main}}{{.Path}} {{.Version}}={{.Dir}}{{end}}{{end}}`

var noticeName = regexp.MustCompile(`(?i)^(licen[cs]e|copying|notice)(\.md|\.txt)?$`)

// notices gathers the licences of all that is linked into a target's binary, which they demand of whoever hands it on.
func (r release) notices(system, arch string) (file, error) {
	listed, err := r.goCommand(system, arch, "list", "-deps", "-f", linkedFormat, "./cmd/mcpguard").Output()
	if err != nil {
		return file{}, fmt.Errorf("cannot list the modules for %s/%s: %w", system, arch, err)
	}
	var text []byte
	for _, line := range slices.Compact(slices.Sorted(strings.Lines(string(listed)))) {
		name, folder, _ := strings.Cut(strings.TrimSpace(line), "=")
		terms, err := licences(folder)
		if err != nil && name == "Go" {
			terms, err = licences(filepath.Dir(folder)) // where Homebrew keeps it
		}
		if err != nil {
			return file{}, fmt.Errorf("cannot give the licence of %s: %w", name, err)
		}
		text = fmt.Appendf(text, "== %s ==\n\n%s", name, terms)
	}
	return file{"THIRD_PARTY_NOTICES.txt", 0o644, text}, nil
}

func licences(folder string) (text []byte, err error) {
	entries, err := os.ReadDir(folder)
	if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		if !noticeName.MatchString(entry.Name()) {
			continue
		}
		terms, err := os.ReadFile(filepath.Join(folder, entry.Name()))
		if err != nil {
			return nil, err
		}
		text = append(append(text, terms...), '\n')
	}
	if text == nil {
		return nil, fmt.Errorf("%s has no LICENSE file; build from the makers' own download", folder)
	}
	return text, nil
}
