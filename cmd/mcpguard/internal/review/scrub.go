package review

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/mcpguard/mcpguard/internal/home/config"
	"github.com/mcpguard/mcpguard/internal/policy/detect"
	"github.com/mcpguard/mcpguard/internal/policy/mask"
	"github.com/mcpguard/mcpguard/internal/policy/pins"
)

// scrubber takes out of a definition what a server may repeat of this machine: its secrets and its folders.
type scrubber struct {
	secrets mask.Set
	folders []folder
}

type folder struct {
	pattern *regexp.Regexp
	name    string
}

// addCredentials masks what the server is given from outside the keystore.
func (s *scrubber) addCredentials(filled config.Filled) {
	add := func(text string, spans []detect.Span) {
		for _, span := range spans {
			s.secrets.Add(cmp.Or(span.Label, "credential"), text[span.Start:span.End])
		}
	}
	for _, variable := range filled.Env {
		name, value, _ := strings.Cut(variable, "=")
		add(value, detect.InVariable(name, value))
	}
	for i, spans := range detect.InArgs(filled.Args) {
		add(filled.Args[i], spans)
	}
	for name, value := range filled.Headers {
		add(value, detect.InHeader(name, value))
	}
	add(filled.URL, detect.InURL(filled.URL))
}

// addFolders goes from the longest path to the shortest, since a project usually lies in the home.
func (s *scrubber) addFolders(cwd string, args []string) {
	user, _ := os.UserHomeDir()
	var all [][2]string
	for i, arg := range args {
		all = append(all, [2]string{arg, fmt.Sprintf("${arg:%d}", i+1)})
	}
	all = append(all, [2]string{cwd, "${cwd}"}, [2]string{user, "${home}"})
	for _, named := range all {
		if resolved, err := filepath.EvalSymlinks(named[0]); err == nil && resolved != named[0] {
			all = append(all, [2]string{resolved, named[1]})
		}
	}
	slices.SortStableFunc(all, func(a, b [2]string) int { return len(b[0]) - len(a[0]) })
	for _, named := range all {
		if path := filepath.Clean(named[0]); filepath.IsAbs(path) && filepath.Dir(path) != path {
			quoted, _ := json.Marshal(path)
			quoted = pins.Canonical(quoted)
			// Whole components only: /app is not in /apple, nor in example.com/app.
			pattern := `(\\[nrt]|[^\w.}-])` + regexp.QuoteMeta(string(quoted[1:len(quoted)-1])) + `([^\w.-]|\.\W)`
			s.folders = append(s.folders, folder{regexp.MustCompile(pattern), named[1]})
		}
	}
}

func (s *scrubber) withoutSecrets(definition []byte) []byte {
	text := s.secrets.JSON(pins.Canonical(definition))
	var out []byte
	start := 0
	for _, match := range detect.Formats(text) {
		out, start = append(append(out, text[start:match.Start]...), mask.Placeholder(match.Name)...), match.End
	}
	return append(out, text[start:]...)
}

func (s *scrubber) withoutFolders(definition []byte) []byte {
	for _, f := range s.folders {
		for range 2 { // a match uses up the character that the next may begin with
			definition = f.pattern.ReplaceAll(definition, []byte("${1}$"+f.name+"${2}"))
		}
	}
	return pins.Canonical(definition)
}
