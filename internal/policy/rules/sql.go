package rules

import (
	"fmt"
	"slices"
	"strings"

	"github.com/mcpguard/mcpguard/internal/sys/limits"
	"github.com/mcpguard/mcpguard/internal/sys/textutil"
)

var (
	queries        = strings.Fields("SELECT WITH VALUES TABLE")
	explainOptions = strings.Fields("ANALYZE ANALYSE VERBOSE QUERY PLAN EXTENDED PARTITIONS FORMAT = JSON TREE " +
		"TRADITIONAL")
	writes = strings.Fields("INTO INSERT UPDATE DELETE MERGE REPLACE TRUNCATE CREATE ALTER DROP GRANT REVOKE " +
		"EXEC EXECUTE")
	alsoFunctions = strings.Fields("INSERT REPLACE TRUNCATE")

	// These pragmas read whatever their argument; the settings read only when they have none.
	pragmaReports = strings.Fields(`TABLE_INFO TABLE_XINFO TABLE_LIST INDEX_INFO INDEX_XINFO INDEX_LIST FOREIGN_KEY_LIST
		FOREIGN_KEY_CHECK INTEGRITY_CHECK QUICK_CHECK DATABASE_LIST COLLATION_LIST FUNCTION_LIST MODULE_LIST PRAGMA_LIST
		COMPILE_OPTIONS PAGE_COUNT FREELIST_COUNT DATA_VERSION`)
	pragmaSettings = strings.Fields(
		`APPLICATION_ID AUTO_VACUUM BUSY_TIMEOUT CACHE_SIZE ENCODING FOREIGN_KEYS JOURNAL_MODE
		LOCKING_MODE MAX_PAGE_COUNT MMAP_SIZE PAGE_SIZE QUERY_ONLY SCHEMA_VERSION SYNCHRONOUS TEMP_STORE USER_VERSION`)
)

// readOnly admits one reading statement. The database is not known, so every dialect must agree. One
// that finds a quote unclosed runs nothing from there on, so it judges only what comes before.
func readOnly(sql string) (fault string) {
	if len(sql) > limits.RuleTextBytes {
		return fmt.Sprintf("it is longer than %d KiB", limits.RuleTextBytes>>10)
	}
	if strings.ContainsRune(sql, 0) {
		return "it has a NUL character"
	}
	someClosed, someRead := false, false
	var objector string
	for _, d := range dialects {
		tokens, closed := d.tokens(sql)
		objection := statement(tokens)
		someClosed, someRead = someClosed || closed, someRead || objection == ""
		if fault == "" {
			fault, objector = objection, d.name
		}
	}
	switch {
	case fault != "" && someRead:
		return "as " + objector + " may read its quotes and comments, " + fault
	case fault == "" && !someClosed:
		return "it has a quote or comment with no end"
	}
	return fault
}

func statement(tokens []string) (fault string) {
	for at(tokens, len(tokens)-1) == ";" {
		tokens = tokens[:len(tokens)-1]
	}
	for i, token := range tokens {
		before, after := at(tokens, i-1), at(tokens, i+1)
		switch {
		case token == ";":
			return "it has more than one statement"
		case token == executable:
			return "it has a comment that MySQL runs"
		case token == optimize:
			return "it has pragma_optimize, which writes"
		case token == unreadable:
			return "it has a backslash or an unusual space outside quotes"
		case token == "SHARE" && (before == "FOR" || before == "KEY" || before == "IN"), token == "UPDATE" &&
			before == "FOR":
			return "it locks rows"
		case slices.Contains(writes, token) && !harmless(before, token, after):
			return "it has " + token
		}
	}
	if !reads(tokens) {
		return "it is not a SELECT, SHOW, DESCRIBE, EXPLAIN of a query, or PRAGMA that reads"
	}
	return ""
}

// harmless reports whether a word that may write does not, between these tokens.
func harmless(before, word, after string) bool {
	// No write starts or ends at what another dialect takes for a name's quotes.
	return after == "`" || after == "]" || (before == "`" || before == "[") && word != "INTO" ||
		after == "(" && slices.Contains(alsoFunctions, word) || before == "SHOW" && word == "CREATE"
}

func reads(tokens []string) bool {
	switch first := at(tokens, 0); first {
	case "SHOW":
		return true
	case "PRAGMA":
		tokens = tokens[1:]
		if at(tokens, 1) == "." {
			tokens = tokens[2:]
		}
		pragma := strings.ToUpper(at(tokens, 0))
		return slices.Contains(pragmaReports, pragma) || len(tokens) == 1 && slices.Contains(pragmaSettings, pragma)
	case "EXPLAIN", "DESCRIBE", "DESC":
		rest := tokens[1:]
		if at(rest, 0) == "(" && !isQuery(rest) {
			rest = rest[slices.Index(rest, ")")+1:]
		}
		for slices.Contains(explainOptions, at(rest, 0)) {
			rest = rest[1:]
		}
		table := len(tokens) == 2 || first != "EXPLAIN" && len(rest) > 0 && len(rest) == len(tokens)-1
		return table || isQuery(rest)
	}
	return isQuery(tokens)
}

func isQuery(tokens []string) bool {
	for at(tokens, 0) == "(" {
		tokens = tokens[1:]
	}
	return slices.Contains(queries, at(tokens, 0))
}

func at(tokens []string, i int) string {
	if i < 0 || i >= len(tokens) {
		return ""
	}
	return tokens[i]
}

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
	number    = textutil.LazyRegexp(`^[0-9][0-9_]*(\.[0-9_]*)?([eE][+-]?[0-9]+)?`)
	dollarTag = textutil.LazyRegexp(`^\$([A-Za-z_[:^ascii:]][\w[:^ascii:]]*)?\$`)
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
		return literal, len(number().FindString(sql))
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
			i, depth = i+1, depth-1
			if depth == 0 {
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
	tag := dollarTag().FindString(sql)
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
