package rules

import (
	"regexp"
	"slices"
	"strings"
)

// dialect is one way to cut SQL into tokens.
type dialect struct {
	name      string
	quotes    string // what opens a string or a name
	backslash string // the quotes within which a backslash escapes
	variables string // what opens a variable that may end in (anything)
}

const (
	postgres = "PostgreSQL"
	mysql    = "MySQL"
	sqlite   = "SQLite"
)

// dialects has each database under every setting that moves the end of a token.
var dialects = []dialect{
	{name: postgres, quotes: `'"`},
	{name: postgres, quotes: `'"`, backslash: `'`}, // standard_conforming_strings = off
	{name: mysql, quotes: "'\"`", backslash: `'"`},
	{name: mysql, quotes: "'\"`", backslash: `'`}, // ANSI_QUOTES
	{name: mysql, quotes: "'\"`"},                 // NO_BACKSLASH_ESCAPES
	{name: sqlite, quotes: "'\"`[", variables: "$@:#"},
	{name: sqlite, quotes: "'\"`["}, // SQLITE_OMIT_TCL_VARIABLE
}

// A token is a word in upper case, one character of punctuation, or one of these.
const (
	literal      = "'"  // a string, a number, or a name that cannot be a keyword
	escapeString = "E'" // PostgreSQL's
	unreadable   = `\`  // no SQL, but a command to psql and mysql
	executable   = "/*!"
	optimize     = "PRAGMA_OPTIMIZE" // the only pragma that writes and that SQLite also offers as a table
)

// unclosed is the length of a quote or comment that has no end.
const unclosed = -1

var (
	number    = regexp.MustCompile(`^[0-9][0-9_]*(\.[0-9_]*)?([eE][+-]?[0-9]+)?`)
	dollarTag = regexp.MustCompile(`^\$([A-Za-z_[:^ascii:]][\w[:^ascii:]]*)?\$`)
)

// tokens leaves out space and comments. closed is false if the text ends inside a quote or comment.
func (d dialect) tokens(sql string) (tokens []string, closed bool) {
	last, afterDot := "", false
	for sql != "" {
		token, size := d.next(sql, last)
		if afterDot && token != "INTO" && wordByte(sql[0]) && token != escapeString && token != unreadable {
			token = strings.ToLower(token) // t.update is a column
		}
		if d.name == sqlite && size != unclosed && namesOptimize(sql[:size], last) {
			token = optimize
		}
		if token != "" {
			tokens, last = append(tokens, token), token
		}
		if size == unclosed {
			return tokens, false
		}
		sql, afterDot = sql[size:], token == "."
	}
	return tokens, true
}

// namesOptimize sees through quotes. Where a table may stand, SQLite takes even a string for its name.
func namesOptimize(text, last string) bool {
	return strings.EqualFold(strings.Trim(text, "'\"`[]"), optimize) &&
		(text[0] != '\'' || slices.Contains([]string{"FROM", "JOIN", "IN", ",", ".", "("}, strings.ToUpper(last)))
}

func (d dialect) next(sql, last string) (token string, size int) {
	c := sql[0]
	switch {
	case c == ' ' || '\t' <= c && c <= '\r':
		return "", 1
	case d.opensLineComment(sql, last):
		if d.name == postgres {
			return "", until(sql, "\r\n")
		}
		return "", until(sql, "\n")
	case strings.HasPrefix(sql, "/*!") || strings.HasPrefix(sql, "/*M!") || strings.HasPrefix(sql, "/*T!"):
		return executable, len(sql)
	case strings.HasPrefix(sql, "/*"):
		return "", d.comment(sql)
	case d.name == postgres && (strings.HasPrefix(sql, "E'") || strings.HasPrefix(sql, "e'")):
		return escapeString, quoted(sql, 2, '\'', true)
	case c == '\'' && last == escapeString: // a doubled quote, or the string's next line
		return escapeString, quoted(sql, 1, c, true)
	case strings.IndexByte(d.quotes, c) >= 0:
		if c == '[' {
			c = ']'
		}
		return literal, quoted(sql, 1, c, strings.IndexByte(d.backslash, c) >= 0)
	case c == '\\' && len(sql) > 1 && strings.IndexByte(`'"n`, sql[1]) >= 0: // another dialect's escape, and no command
		return "?", 1
	case c == '$' && d.name == postgres:
		return dollarQuoted(sql)
	case strings.IndexByte(d.variables, c) >= 0:
		return literal, variable(sql)
	case '0' <= c && c <= '9': // 1e0into is a number and a keyword
		return literal, len(number.FindString(sql))
	case wordByte(c):
		for size < len(sql) && wordByte(sql[size]) {
			size++
		}
		if strings.ContainsFunc(sql[:size], blank) { // SQLite skips a byte order mark
			return unreadable, size
		}
		return strings.ToUpper(sql[:size]), size
	}
	return sql[:1], 1
}

func (d dialect) opensLineComment(sql, last string) bool {
	dashes := strings.HasPrefix(sql, "--")
	if d.name != mysql {
		return dashes
	}
	// MySQL wants a space after the dashes. But no statement starts with a minus, so there it runs nothing.
	return sql[0] == '#' || dashes && (last == "" || last == ";" || len(sql) == 2 || sql[2] <= ' ' || sql[2] == 0x7f)
}

func (d dialect) comment(sql string) int {
	for i, depth := 2, 1; i+1 < len(sql); i++ {
		switch pair := sql[i : i+2]; {
		case pair == "*/":
			if i, depth = i+1, depth-1; depth == 0 {
				return i + 1
			}
		case pair == "/*" && d.name == postgres:
			i, depth = i+1, depth+1
		}
	}
	return unclosed
}

// quoted reads a doubled quote as the end of one literal and the start of the next, which hides the same text.
func quoted(sql string, from int, end byte, backslash bool) int {
	for i := from; i < len(sql); i++ {
		if sql[i] == end {
			return i + 1
		}
		if backslash && sql[i] == '\\' {
			i++
		}
	}
	return unclosed
}

func dollarQuoted(sql string) (token string, size int) {
	tag := dollarTag.FindString(sql)
	if tag == "" {
		return "$", 1
	}
	body := strings.Index(sql[len(tag):], tag)
	if body < 0 {
		return literal, unclosed
	}
	return literal, body + 2*len(tag)
}

// variable measures SQLite's $name::part(anything), in which a quote is just a character.
func variable(sql string) int {
	named := false
	for i := 1; i < len(sql); i++ {
		switch {
		case wordByte(sql[i]):
			named = true
		case strings.HasPrefix(sql[i:], "::"):
			i++
		case sql[i] == '(' && named:
			return i + until(sql[i:], ") \t\n\v\f\r")
		default:
			return i
		}
	}
	return len(sql)
}

func until(text, ends string) int {
	if i := strings.IndexAny(text, ends); i >= 0 {
		return i
	}
	return len(text)
}

func wordByte(c byte) bool {
	return c >= 0x80 || c == '_' || c == '$' || '0' <= c && c <= '9' || 'a' <= c|0x20 && c|0x20 <= 'z'
}
