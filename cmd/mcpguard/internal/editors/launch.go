package editors

import (
	"maps"
	"os"
	"runtime"
	"slices"
	"strings"

	"github.com/mcpguard/mcpguard/internal/sys/textutil"
)

var (
	windowsVariable = textutil.LazyRegexp(`%[A-Za-z_]\w+%`)
	// barredByGemini are the variables that Gemini CLI drops from an entry, since they load code.
	barredByGemini = textutil.LazyRegexp(
		`(?i)^(NODE_(OPTIONS|CLI_FLAGS|PATH)|_FORCE_NODE_OPTIONS|ELECTRON_RUN_AS_NODE|` +
			`PYTHON(PATH|STARTUP)|RUBY(OPT|LIB)|PERL5(OPT|LIB|DB)|LD_(PRELOAD|AUDIT|DEBUG|PROFILE|LIBRARY_PATH)|` +
			`DYLD_(INSERT_LIBRARIES|FORCE_FLAT_NAMESPACE|(FALLBACK_)?(LIBRARY|FRAMEWORK)_PATH)|(BASH_)?ENV|CLASSPATH|` +
			`JAVA_TOOL_OPTIONS|_JAVA_OPTIONS|DOTNET_STARTUP_HOOKS|CORECLR_(PROFILER_PATH|ENABLE_PROFILING))$`)
)

// Launched is the entry with what its editor does to it before the start. docs/setup.md has the table.
func (e *Entry) Launched() *Entry {
	l := *e
	l.ExpandsTilde = e.editor == vsCode || e.editor == cursor
	switch {
	case e.editor == cursor && e.hasCommandLine(), e.editor == zed && len(e.Args) == 0 && e.hasCommandLine():
		if words := e.Command.words(); len(words) > 0 {
			l.Command, l.Args, l.ExpandsTilde = words[0], slices.Concat(words[1:], e.Args), true
		}
	case e.editor == opencode && e.Command.Raw() == "opencode":
		l.Env = map[string]Value{"BUN_BE_BUN": plain("1")}
		maps.Copy(l.Env, e.Env)
	case e.editor == cline && e.windows:
		l.Args = nil
		for _, arg := range e.Args {
			l.Args = append(l.Args, arg.withWindowsVariables())
		}
	case e.editor == gemini && e.windows:
		l.Env = map[string]Value{}
		for name, value := range e.Env {
			l.Env[name] = value.withWindowsVariables()
		}
	}
	return &l
}

// AsWritten is the entry as if its editor did nothing to it, and had no OAuth client.
func (e *Entry) AsWritten() *Entry {
	written := *e
	written.editor, written.Client = nil, Client{}
	return &written
}

// hasCommandLine is false for a program whose path has a space, and for a line that only a shell can read.
func (e *Entry) hasCommandLine() bool {
	command := e.Command.Blanked()
	if !strings.ContainsAny(command, " \t") || e.editor == zed && strings.ContainsAny(command, "$`&|;<>*") {
		return false
	}
	path, _ := e.Command.Resolved()
	if home, err := os.UserHomeDir(); err == nil && e.Command.InHome() {
		path = home + path[1:]
	}
	_, err := os.Stat(path)
	return err != nil
}

// words splits a value at the spaces that are outside quotes.
func (v Value) words() (words []Value) {
	var quote byte
	open := false
	add := func(piece Piece) {
		if !open {
			words, open = append(words, nil), true
		}
		word := &words[len(words)-1]
		if last := len(*word) - 1; last >= 0 && !piece.Placeholder && !(*word)[last].Placeholder {
			*word = append((*word)[:last], plain((*word)[last].Text+piece.Text)...)
		} else if piece.Text != "" {
			*word = append(*word, piece)
		}
	}
	for _, piece := range v {
		if piece.Placeholder {
			add(piece)
			continue
		}
		for text := piece.Text; text != ""; {
			stops := " \t\"'"
			if quote != 0 {
				stops = string(quote)
			}
			at := strings.IndexAny(text, stops)
			switch {
			case at < 0:
				at = len(text)
				fallthrough
			case at > 0:
				add(plain(text[:at])[0])
				text = text[at:]
				continue
			case text[0] == ' ' || text[0] == '\t':
				open = false
			default:
				add(Piece{})
				quote ^= text[0]
			}
			text = text[1:]
		}
	}
	return words
}

// withWindowsVariables makes a placeholder of each %NAME%.
func (v Value) withWindowsVariables() (split Value) {
	for _, piece := range v {
		if piece.Placeholder {
			split = append(split, piece)
			continue
		}
		variables := windowsVariable().FindAllString(piece.Text, -1)
		for i, text := range windowsVariable().Split(piece.Text, -1) {
			split = append(split, plain(text)...)
			if i < len(variables) {
				split = append(split, Piece{Text: variables[i], Placeholder: true})
			}
		}
	}
	return split
}

// Handles reports whether the editor does more with a variable than set it, so that it must stay in the entry.
func (e *Entry) Handles(name string) bool {
	return e.editor == vsCode && strings.EqualFold(name, "PATH") ||
		e.editor == gemini && barredByGemini().MatchString(name)
}

// Environment is what the editor makes of its own variables and those that the entry gives.
func (e *Entry) Environment(own []string, given map[string]string) []string {
	env := slices.DeleteFunc(slices.Clone(own), func(pair string) bool {
		name, _, _ := strings.Cut(pair, "=")
		return slices.Contains(e.Unset, name)
	})
	for name, value := range given {
		if !e.Handles(name) {
			env = append(env, name+"="+value)
		} else if e.editor == vsCode {
			path, _ := Place{Env: own, GOOS: runtime.GOOS}.lookup(name)
			const separator = string(os.PathListSeparator)
			env = append(env, name+"="+strings.TrimPrefix(path+separator+value, separator))
		}
	}
	return env
}
