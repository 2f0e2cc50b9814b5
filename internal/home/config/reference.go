package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/mcpguard/mcpguard/internal/sys/textutil"
	"github.com/mcpguard/mcpguard/keystore"
)

// The kinds of part. All but literal are references.
const (
	literal   = ""
	secretRef = "secret"
	envRef    = "env"
	cwdRef    = "cwd"
	argRef    = "arg"
)

// part is a piece of a template: literal text, or a reference and the name in it.
type part struct{ kind, text string }

type template struct {
	path []string // under the server's table
	text string
}

// templates lists the values that may hold references.
func (s *Server) templates() []template {
	all := []template{
		{[]string{"cwd"}, s.Cwd}, {[]string{"url"}, s.URL}, {[]string{"oauth", "client_secret"}, s.OAuth.ClientSecret},
	}
	for i, arg := range s.Args {
		all = append(all, template{[]string{"args", strconv.Itoa(i)}, arg})
	}
	for _, name := range slices.Sorted(maps.Keys(s.Env)) {
		all = append(all, template{[]string{"env", name}, s.Env[name]})
	}
	for _, name := range slices.Sorted(maps.Keys(s.Headers)) {
		all = append(all, template{[]string{"headers", name}, s.Headers[name]})
	}
	return append(all, s.Sandbox.templates()...)
}

// SecretNames lists the secrets that the server refers to, sorted and each once.
func (s *Server) SecretNames() []string { return s.referred(secretRef) }

// ArgSlots is how many arguments the server takes from its shim: the highest N of its ${arg:N}.
func (s *Server) ArgSlots() (count int) {
	for _, number := range s.referred(argRef) {
		n, _ := strconv.Atoi(number) // the parser lets only digits through
		count = max(count, n)
	}
	return count
}

func (s *Server) referred(kind string) []string {
	var names []string
	for _, t := range s.templates() {
		parts, _ := parseTemplate(t.text) // Load and Fill report a bad one
		for _, p := range parts {
			if p.kind == kind {
				names = append(names, p.text)
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// plain is the text of a value in which no reference is allowed.
func plain(text string) (string, error) {
	return expand(text, func(part) (string, error) {
		return "", errors.New("cannot hold a reference; write $${ for a literal ${")
	})
}

// expand fills a template in one pass, so that nothing in a filled value is read as a reference.
func expand(text string, fill func(part) (string, error)) (string, error) {
	parts, err := parseTemplate(text)
	if err != nil {
		return "", err
	}
	var out strings.Builder
	for _, p := range parts {
		if p.kind != literal {
			p.text, err = fill(p)
			if err != nil {
				return "", err
			}
		}
		out.WriteString(p.text)
	}
	return out.String(), nil
}

var (
	reference = textutil.LazyRegexp(`^\{(?:cwd|(secret|env|arg):([^{}]*))\}`)
	// opening is how a reference starts, however misspelt. A shell's ${env:-x} does not match.
	opening   = textutil.LazyRegexp(`^\{\s*(?:([A-Za-z]+)\s*(?::(?:[^-=+?]|$)|\.|\s\w)|cwd(?:\s|$)|\scwd\})`)
	argNumber = textutil.LazyRegexp(`^[1-9][0-9]{0,2}$`)
	envName   = textutil.LazyRegexp(`^[A-Za-z_][A-Za-z0-9_()]*$`)
)

// parseTemplate splits text into parts. Before a brace, each pair of dollar signs stands for one.
func parseTemplate(text string) ([]part, error) {
	var parts []part
	for {
		brace := strings.Index(text, "${") + 1
		if brace == 0 {
			return append(parts, part{literal, text}), nil
		}
		start := len(strings.TrimRight(text[:brace], "$"))
		dollars := brace - start
		parts = append(parts, part{literal, text[:start+dollars/2]})
		text = text[brace:]
		if dollars%2 == 0 {
			continue
		}
		next, length, err := parseReference(text)
		if err != nil {
			return nil, fmt.Errorf("%w; write $${ for a literal ${", err)
		}
		parts, text = append(parts, next), text[length:]
	}
}

// parseReference reads what follows a dollar sign. What is none of ours leaves the sign as text.
func parseReference(text string) (found part, length int, err error) {
	match := reference().FindStringSubmatch(text)
	if match != nil {
		kind, name := match[1], match[2]
		if kind == "" {
			return part{kind: cwdRef}, len(match[0]), nil
		}
		if validName[kind](name) {
			return part{kind, name}, len(match[0]), nil
		}
	}
	match = opening().FindStringSubmatch(text)
	if match != nil {
		word := strings.ToLower(cmp.Or(match[1], cwdRef))
		for _, form := range forms {
			if resembles(word, form.kind) {
				return part{}, 0, fmt.Errorf("has a malformed reference: the form is %s", form.usage)
			}
		}
	}
	return part{literal, "$"}, 0, nil
}

var validName = map[string]func(string) bool{
	secretRef: keystore.ValidName,
	envRef:    func(name string) bool { return envName().MatchString(name) },
	argRef:    func(name string) bool { return argNumber().MatchString(name) },
}

var forms = []struct{ kind, usage string }{
	{secretRef, "${secret:NAME}, where " + secretNameRule},
	{envRef, "${env:NAME}"},
	{argRef, "${arg:N}, counted from 1"},
	{cwdRef, "${cwd}"},
}

// resembles reports whether word is kind with an ending, a slip of one letter, or two letters swapped.
func resembles(word, kind string) bool {
	for word != "" && kind != "" && word[0] == kind[0] {
		word, kind = word[1:], kind[1:]
	}
	if kind == "" {
		return true
	}
	for word != "" && kind != "" && word[len(word)-1] == kind[len(kind)-1] {
		word, kind = word[:len(word)-1], kind[:len(kind)-1]
	}
	return max(len(word), len(kind)) <= 1 || len(word) == 2 && kind == word[1:]+word[:1]
}

var dollarsAndBrace = textutil.LazyRegexp(`(\$+)\{`)

// Literal escapes text so that nothing in it is read as a reference.
func Literal(text string) string { return dollarsAndBrace().ReplaceAllString(text, "$1$1{") }

// HasReference reports whether a value takes anything from a secret or from the shim.
func HasReference(text string) bool {
	_, err := plain(text)
	return err != nil
}

// Blanked is a value as package detect reads it: with each reference as one NUL byte.
func Blanked(text string) string {
	text, _ = expand(text, func(part) (string, error) { return "\x00", nil }) // Load reports a bad reference
	return text
}

// References lists, as they are written, the references that Blanked has a NUL for.
func References(text string) (all []string) {
	parts, _ := parseTemplate(text) // Load reports a bad reference
	for _, p := range parts {
		switch p.kind {
		case literal:
		case cwdRef:
			all = append(all, "${cwd}")
		default:
			all = append(all, "${"+p.kind+":"+p.text+"}")
		}
	}
	return all
}
