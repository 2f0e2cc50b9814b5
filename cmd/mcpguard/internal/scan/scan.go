// Package scan reports what is exposed on this machine. It writes nothing, connects to nothing, and keeps
// every value out of its report.
package scan

import (
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/mcpguard/mcpguard/cmd/mcpguard/internal/editors"
	"github.com/mcpguard/mcpguard/internal/home/config"
	"github.com/mcpguard/mcpguard/internal/sys/desktop"
	"github.com/mcpguard/mcpguard/internal/sys/textutil"
)

// Report is the findings, the worst first.
type Report struct {
	Findings []Finding `json:"findings"`
	Advice   []Finding `json:"advice"` // worth doing, and no cause to fail
	Ignored  int       `json:"ignored"`
	Files    int       `json:"files"`
}

// Finding is one thing to fix.
type Finding struct {
	ID      string `json:"id"`
	Kind    string `json:"kind"`
	Place   string `json:"place"`
	Line    int    `json:"line,omitempty"`
	Subject string `json:"subject,omitempty"`
	Detail  string `json:"detail,omitempty"`
	Fix     string `json:"fix"`
}

type kind struct{ name, title string }

var (
	tracked    = kind{"tracked", "secrets in files that git tracks"}
	listener   = kind{"listening", "servers that other machines can reach"}
	plaintext  = kind{"plaintext", "secrets in plain text"}
	backup     = kind{"backup", "secrets in old copies"}
	argument   = kind{"argument", "secrets in arguments, which ps shows to other users"}
	unreadable = kind{"unreadable", "what could not be checked"}
	bypass     = kind{"bypass", "servers that bypass mcpguard"}
	floating   = kind{"unpinned", "packages that run whichever version is newest"}
	inherited  = kind{"inherited", "credentials that servers inherit"}
	unconfined = kind{"unconfined", "servers that hold a secret and have no sandbox (advice, not a finding)"}

	worstFirst = []kind{
		tracked, listener, plaintext, backup, argument, unreadable, bypass, floating, inherited, unconfined,
	}
)

type scanner struct {
	place    editors.Place
	found    map[kind][]Finding
	files    int
	envFiles map[string]bool
	commands [][]string // of every local server
	heirs    bool       // some server gets its editor's whole environment
}

// Run looks at the editors' files, the config, the environment and this user's processes.
func Run(place editors.Place, configPath string) Report { return run(place, configPath, listProcesses) }

func run(place editors.Place, configPath string, processes func() ([]process, error)) Report {
	s, ignore := readFiles(place, configPath)
	s.environment()
	s.listeners(processes())
	return s.report(ignore)
}

// Plaintext is the findings of secrets that are written out in a file.
func Plaintext(place editors.Place, configPath string) []Finding {
	s, ignore := readFiles(place, configPath)
	return slices.DeleteFunc(s.report(ignore).Findings, func(f Finding) bool {
		return f.Kind != tracked.name && f.Kind != plaintext.name && f.Kind != backup.name
	})
}

func readFiles(place editors.Place, configPath string) (s *scanner, ignore []string) {
	s = &scanner{place: place, found: map[kind][]Finding{}, envFiles: map[string]bool{}}
	for _, file := range editors.Find(place) {
		s.editorFile(file)
	}
	cfg, err := config.Load(configPath)
	if err != nil {
		s.cannotRead(configPath, err)
		cfg = config.Default()
	} else if _, err := os.Stat(configPath); err == nil {
		s.files++
	}
	s.ownConfig(configPath, cfg)
	return s, cfg.Scan.Ignore
}

func (s *scanner) add(k kind, f Finding) {
	f.Kind, f.Place = k.name, s.short(f.Place)
	f.ID = strings.TrimSuffix(f.Kind+":"+f.Place+":"+f.Subject, ":")
	s.found[k] = append(s.found[k], f)
}

func (s *scanner) cannotRead(path string, err error) {
	detail := strings.TrimLeft(strings.TrimPrefix(err.Error(), path), ": ")
	if detail != "" && '0' <= detail[0] && detail[0] <= '9' {
		detail = "line " + detail
	}
	s.add(unreadable, Finding{Place: path, Detail: detail, Fix: "Mend the file, or delete it if it is an old copy."})
}

// short writes the home folder as ~, so that an id is the same on each of a user's machines.
func (s *scanner) short(path string) string {
	if rest, ok := strings.CutPrefix(path, filepath.Clean(s.place.Home)+string(filepath.Separator)); ok {
		path = "~/" + rest
	}
	return filepath.ToSlash(path)
}

func (s *scanner) report(ignore []string) Report {
	report, seen := Report{Findings: []Finding{}, Advice: []Finding{}, Files: s.files}, map[string]bool{}
	for _, k := range worstFirst {
		for _, f := range s.found[k] {
			switch {
			case seen[f.ID]:
			case slices.ContainsFunc(ignore, func(pattern string) bool { return textutil.Glob(pattern, f.ID) }):
				report.Ignored++
			case k == unconfined:
				report.Advice = append(report.Advice, f)
			default:
				report.Findings = append(report.Findings, f)
			}
			seen[f.ID] = true
		}
	}
	return report
}

func sortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }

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
