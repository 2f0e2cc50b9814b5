package rules

import (
	"fmt"
	"slices"
	"strings"

	"github.com/mcpguard/mcpguard/internal/sys/limits"
)

var (
	queries        = strings.Fields("SELECT WITH VALUES TABLE")
	explainOptions = strings.Fields("ANALYZE ANALYSE VERBOSE QUERY PLAN EXTENDED PARTITIONS FORMAT = JSON TREE TRADITIONAL")
	writes         = strings.Fields("INTO INSERT UPDATE DELETE MERGE REPLACE TRUNCATE CREATE ALTER DROP GRANT REVOKE EXEC EXECUTE")
	alsoFunctions  = strings.Fields("INSERT REPLACE TRUNCATE")

	// These pragmas read whatever their argument; the settings read only when they have none.
	pragmaReports = strings.Fields(`TABLE_INFO TABLE_XINFO TABLE_LIST INDEX_INFO INDEX_XINFO INDEX_LIST FOREIGN_KEY_LIST
		FOREIGN_KEY_CHECK INTEGRITY_CHECK QUICK_CHECK DATABASE_LIST COLLATION_LIST FUNCTION_LIST MODULE_LIST PRAGMA_LIST
		COMPILE_OPTIONS PAGE_COUNT FREELIST_COUNT DATA_VERSION`)
	pragmaSettings = strings.Fields(`APPLICATION_ID AUTO_VACUUM BUSY_TIMEOUT CACHE_SIZE ENCODING FOREIGN_KEYS JOURNAL_MODE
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
		case token == "SHARE" && (before == "FOR" || before == "KEY" || before == "IN"), token == "UPDATE" && before == "FOR":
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
		if tokens = tokens[1:]; at(tokens, 1) == "." {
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
