package rules

import (
	"slices"
	"strings"
	"testing"

	"github.com/mcpguard/mcpguard/internal/home/settings"
	"github.com/mcpguard/mcpguard/internal/sys/limits"
)

var reading = []string{
	"select 1;", "-- it's a note; really\nSELECT 1 /* drop; */ ; -- done", "(SELECT 1) UNION (SELECT 2)", "VALUES (1), (2)",
	`SELECT 'it''s; DELETE', "update", t.delete, updated_at, replace(a, 'x', 'y'), 1.5e-3, größe FROM t`,
	"WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i+1 FROM n WHERE i < 5) SELECT sum(i) OVER (ORDER BY i DESC) FROM n",
	"--top users\nSELECT 1", "----------\n--it's to delete\n----------\nSELECT 1;--done",
	"SELECT a\n-----\n--top users\nFROM t",
	"SELECT 'pragma_optimize' FROM t WHERE a = 'pragma_optimize'",
	// PostgreSQL
	`SELECT d #>> '{a,b}', d->>'k', d ? 'k', p::numeric(10, 2), tags[1], ARRAY['a', 'b'] FROM t WHERE id = $1 AND s ~ '^\d+$'`,
	`SELECT E'it\'s\n', $$it's$$, $q$text$q$, substring(a FROM 1 FOR 2)`, `SELECT 'C:\'`, `SELECT * FROM t WHERE a LIKE 'x\_%' ESCAPE '\'`,
	"SELECT 1 /* a /* b */ c */", "TABLE users", "SHOW search_path", "EXPLAIN (ANALYZE, FORMAT JSON) SELECT 1", "EXPLAIN ANALYZE VERBOSE SELECT 1",
	"SELECT DISTINCT ON (a) a, count(*) FILTER (WHERE b) FROM t, LATERAL unnest(c) GROUP BY a FETCH FIRST 5 ROWS ONLY",
	// MySQL
	"SELECT `update`, `last update`, `into`, TRUNCATE(p, 2), INSERT(a, 1, 2, 'x'), @@version FROM `my-db`.`order` LIMIT 5, 10",
	`SELECT 'a \'quoted\' word'`, `SELECT 'it\'s', "text" # that's all`, "SELECT /*+ MAX_EXECUTION_TIME(1000) */ 5--1", "SHOW CREATE TABLE t", "SHOW FULL COLUMNS FROM t LIKE 'a%'",
	"DESCRIBE db.users", "DESC `users`", "EXPLAIN users", "EXPLAIN FORMAT=JSON SELECT * FROM t USE INDEX (i)",
	// SQLite
	"SELECT [delete], [my column], x'00' FROM [t] WHERE a = :a AND b = @b AND c = $c AND d = ?1", "EXPLAIN QUERY PLAN SELECT 1",
	"PRAGMA table_info('t')", "pragma main.index_list([t]);", "PRAGMA user_version", "SELECT * FROM pragma_table_info('t')",
}

var writing = []string{
	"", ";", "-- nothing", "SELECT 'open", "SELECT 1 /* open", "SELECT 1; SELECT 2", "SELECT 1\x00",
	"DELETE FROM t", "/* SELECT */ VACUUM", "SET a = 1", "CALL p()", "COPY t TO PROGRAM 'x'", "ATTACH 'f' AS f", "DO $$ x $$",
	"WITH d AS (DELETE FROM t RETURNING *) SELECT * FROM d", "WITH a AS (SELECT 1) UPDATE t SET x = 1", "WITH a AS (SELECT 1) UPDATE`t`SET x=1",
	"WITH a AS (SELECT 1) REPLACE INTO t VALUES (1)", "WITH a AS (SELECT 1) \ufeffDELETE FROM t", "WITH a AS (SELECT 1) UPDATE[t]SET x=1",
	"SELECT * INTO u FROM t", "SELECT 1e0into outfile 'f'", "SELECT 1.into u", `SELECT \Ninto outfile 'f'`, "SELECT `a`INTO@b",
	"SELECT * FROM t FOR UPDATE", "SELECT * FROM t FOR NO KEY UPDATE", "SELECT * FROM t FOR/**/SHARE", "SELECT * FROM t LOCK IN SHARE MODE",
	"EXPLAIN ANALYZE DELETE FROM t", "EXPLAIN (ANALYZE) EXECUTE p", "EXPLAIN ANALYZE REFRESH MATERIALIZED VIEW v", "EXPLAIN PRAGMA foreign_keys=0",
	"PRAGMA user_version = 1", "PRAGMA journal_mode(off)", "PRAGMA optimize", "PRAGMA table_info.wal_checkpoint", "SELECT 1 \\! ls",
	"SELECT 1 /*! INTO OUTFILE 'f' */", "SELECT 1 /*M!100000 ,2 */",
	"--top\nDELETE FROM t", "--x\r;DROP TABLE t\nSELECT 1", "SELECT 1\n--1 INTO OUTFILE 'f'",
	"SELECT * FROM pragma_optimize",
	"SELECT * FROM main.Pragma_Optimize(-1)", `SELECT * FROM "pragma_optimize"`, "SELECT * FROM t, [pragma_optimize]",
	"SELECT * FROM `pragma_optimize`", "SELECT * FROM 'pragma_optimize'", "SELECT 1 WHERE 1 IN 'pragma_optimize'",
	// Each of these hides a second statement from all but one dialect or setting.
	`SELECT 'a\'; DROP TABLE t; --'`, `SELECT 'a\''; DROP TABLE t; --'`, `SELECT "a\""; DROP TABLE t; --"`, `SELECT $$'$$; DROP TABLE t; --'`,
	`SELECT $é$'$é$; DROP TABLE t; --'`, "SELECT 1 /* /* */ ' */; DROP TABLE t; --'", "SELECT 1 /* /* */; DROP TABLE t; -- */",
	"SELECT 1 # '\n; DROP TABLE t; --'", "SELECT 1 # 2; DROP TABLE t", "SELECT 1--1; DROP TABLE t", "SELECT 1 -- x\r; DROP TABLE t",
	"SELECT 1 AS [']; DROP TABLE t; --']", "SELECT 1 AS `'`; DROP TABLE t; --'", "SELECT $a('); DROP TABLE t; --')",
	"SELECT E'a'\n'\\'', '\\'; DROP TABLE t; --'",
}

func TestSQL(t *testing.T) {
	expect(t, settings.Rule{SQL: "read-only"}, World{}, reading, append(writing, "SELECT 1"+strings.Repeat(" ", limits.RuleTextBytes)))
}

// Whatever the text, a write after it is seen by each dialect that finds no quote left open, and the
// same text inside a plain string changes nothing.
func FuzzSQL(f *testing.F) {
	for _, sql := range slices.Concat(reading, writing) {
		f.Add(sql)
	}
	f.Fuzz(func(t *testing.T, sql string) {
		if readOnly(sql) == "" && readOnly(sql+"\n;DROP TABLE t") == "" {
			t.Errorf("%q hides what follows it", sql)
		}
		if !strings.ContainsAny(sql, "\\\x00") && len(sql) < limits.RuleTextBytes/4 {
			if fault := readOnly("SELECT '" + strings.ReplaceAll(sql, "'", "''") + "'"); fault != "" {
				t.Errorf("%q as a string: %s", sql, fault)
			}
		}
	})
}
