package rules

import (
	"cmp"
	"iter"
	"path/filepath"
	"slices"
	"strings"

	"github.com/mcpguard/mcpguard/internal/home/settings"
	"github.com/mcpguard/mcpguard/internal/sys/limits"
	"github.com/mcpguard/mcpguard/mcp"
)

// Touches returns, in quotes, a path by which a built-in tool plainly reaches into mcpguard's home, or "". A server's
// data and the results that were kept whole lie there to be read.
func Touches(tool string, arguments mcp.Value, w World) string {
	own, err := w.Resolve(w.Own)
	if err != nil {
		own = w.Own
	}
	own = strings.ToLower(own) // a file system may ignore case
	cwd, _ := arguments.Object().Get("cwd").Text()
	inside := func(path string) bool {
		if !filepath.IsAbs(path) {
			path = cmp.Or(cwd, w.Cwd) + string(filepath.Separator) + path
		}
		resolved, err := w.Resolve(path)
		if err != nil {
			resolved = filepath.Clean(path)
		}
		in := func(folder string) bool {
			return settings.Within(strings.ToLower(resolved), filepath.Join(own, folder))
		}
		return in("") && (tool == "write" || !in("results") && !in("sandbox/data"))
	}
	for _, value := range Find("path", arguments).Values {
		if path, _ := value.Text(); inside(expand(path, "~", w.Home)) {
			return quote(path)
		}
	}
	command, _ := arguments.Object().Get("command").Text()
	followed := map[string]bool{}
	for word := range shellPaths(command, w) {
		// Any word may be a link. Past the limit, only those that spell the home's name cost a look at the disk.
		if followed[word] || len(followed) >= limits.ShellWords && !strings.Contains(word, filepath.Base(w.Own)) {
			continue
		}
		if followed[word] = true; len(followed) < 2*limits.ShellWords && inside(word) {
			return quote(word)
		}
	}
	return ""
}

// shellPaths yields the words of a command that may be paths, and those of the code that it hands to -c or -e. Text
// that only mentions a path, in a message, a pattern in single quotes or a here-document, does not come out as one.
func shellPaths(command string, w World) iter.Seq[string] {
	return func(yield func(string) bool) {
		var before string
		for word := range shellWords(command, w) {
			words := []string{word}
			if slices.Contains([]string{"-c", "-lc", "-e", "--eval", "-Command"}, before) {
				words = strings.FieldsFunc(word, func(r rune) bool { return strings.ContainsRune(" \t\n;|&<>(),'\"`", r) })
				for i := range words {
					words[i] = expandStart(words[i], w)
				}
			}
			for _, path := range words {
				if before != "--home" && len(path) <= limits.RulePathBytes && !yield(path) {
					return
				}
			}
			before = word
		}
	}
}

// expandStart replaces a name for the user's home or for mcpguard's.
func expandStart(word string, w World) string {
	for _, name := range [][2]string{
		{"~", w.Home}, {"$HOME", w.Home}, {"${HOME}", w.Home}, {"$env:USERPROFILE", w.Home}, {"%USERPROFILE%", w.Home},
		{"$MCPGUARD_HOME", w.Own}, {"${MCPGUARD_HOME}", w.Own},
	} {
		if expanded := expand(word, name[0], name[1]); expanded != word {
			return expanded
		}
	}
	return word
}

// shellWords splits as a POSIX shell does, but expands only a word's start, and keeps backslashes in Windows's paths.
func shellWords(command string, w World) iter.Seq[string] {
	return func(yield func(string) bool) {
		var (
			word            []byte
			quote, first    byte   // that is open; that the word began with
			delimiter       string // of a here-document
			awaitsDelimiter bool
		)
		for at := 0; at <= len(command); at++ {
			c := byte('\n')
			if at < len(command) {
				c = command[at]
			}
			switch {
			case c == quote:
				quote = 0
			case c == '\\' && quote != '\'' && at+1 < len(command) && strings.IndexByte(" \"'`$\n", command[at+1]) >= 0:
				at++
				word = append(word, command[at])
			case quote != 0 && at < len(command):
				word = append(word, c)
			case c == '\'' || c == '"':
				if quote = c; len(word) == 0 {
					first = c
				}
			case strings.IndexByte(" \t\r\n;|&<>()`", c) < 0:
				word = append(word, c)
			default:
				text := string(word)
				if literal := first == '\'' || first == '"' && strings.HasPrefix(text, "~"); !literal {
					text = expandStart(text, w)
				}
				if text != "" && awaitsDelimiter {
					delimiter, awaitsDelimiter = strings.TrimPrefix(text, "-"), false
				} else if text != "" && !yield(text) {
					return
				}
				word, first = word[:0], 0
				if rest := command[min(at, len(command)):]; strings.HasPrefix(rest, "<<<") {
					at += 2
				} else if strings.HasPrefix(rest, "<<") {
					awaitsDelimiter = true
				} else if c == '\n' && delimiter != "" {
					at, delimiter = at+documentLength(rest, delimiter)-1, ""
				}
			}
		}
	}
}

// documentLength is that of a here-document, up to the end of its last line, and at least one.
func documentLength(text, delimiter string) (length int) {
	for line := range strings.Lines(text) {
		if length += len(line); strings.TrimSpace(line) == delimiter {
			break
		}
	}
	return max(length, 1)
}
