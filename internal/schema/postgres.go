package schema

import (
	"fmt"
	"strings"
	"time"

	"github.com/rowlatch/rowlatch/internal/dialect"
	"github.com/rowlatch/rowlatch/internal/stmt"
)

func postgres() backend {
	return backend{
		catalog: postgresCatalog, fold: func(table, column string) (string, string) { return table, column },
		addColumns: addPostgresColumns, alter: Addition.alterAtOnce, createTrigger: createPostgresTrigger, dropTrigger: dropPostgresTrigger,
		timed: func(timeout time.Duration, statements []string) []string {
			// In a block, SET LOCAL works whether or not the tool begins a transaction.
			return []string{"DO " + dollarQuote("BEGIN\n"+Text(append([]string{PostgresLockTimeout(timeout)}, statements...))+"END")}
		},
	}
}

// PostgresLockTimeout returns the statement that bounds waits for a table's lock until
// the transaction ends. It rounds up, since 0 would mean no bound.
func PostgresLockTimeout(timeout time.Duration) string {
	return fmt.Sprintf("SET LOCAL lock_timeout = '%dms'", (timeout+time.Millisecond-1)/time.Millisecond)
}

func addPostgresColumns(a Addition) []string {
	statements := a.alterAtOnce(a.actions("ADD", func(notNull string) string { return " BIGINT " + notNull }))
	for _, name := range a.Columns {
		if a.Mark != "" {
			statements = append(statements, "COMMENT ON COLUMN "+a.table()+"."+a.Dialect.Quote("", name)+" IS '"+a.Mark+"'")
		}
	}
	return statements
}

func createPostgresTrigger(a Addition, v, next string) []string {
	return []string{
		"CREATE OR REPLACE FUNCTION " + a.trigger() + "() RETURNS trigger LANGUAGE plpgsql AS " +
			dollarQuote("BEGIN NEW."+v+" := "+next+"; RETURN NEW; END"),
		"CREATE TRIGGER " + a.Dialect.Quote("", a.triggerName()) + " BEFORE UPDATE ON " + a.table() +
			" FOR EACH ROW WHEN (NEW." + v + " IS NOT DISTINCT FROM OLD." + v + ") EXECUTE FUNCTION " + a.trigger() + "()",
	}
}

func dropPostgresTrigger(a Addition) []string {
	return []string{
		"DROP TRIGGER IF EXISTS " + a.Dialect.Quote("", a.triggerName()) + " ON " + a.table(),
		"DROP FUNCTION IF EXISTS " + a.trigger() + "()",
	}
}

// dollarQuote returns body as a PostgreSQL string, under a tag that no name in it can close.
func dollarQuote(body string) string {
	tag := "$"
	for strings.Contains(body, tag+"$") {
		tag += "q"
	}
	return tag + "$\n" + body + "\n" + tag + "$"
}

func postgresCatalog(d *dialect.Dialect, schema, table string) catalog {
	query := func(sql string) stmt.Query { return stmt.Text(sql, d.Quote(schema, table)) }
	return catalog{
		columns: query(`SELECT a.attname::text, format_type(COALESCE(NULLIF(t.typbasetype, 0), t.oid), NULL),
				a.attgenerated <> '' OR a.attidentity = 'a', COALESCE(col_description(a.attrelid, a.attnum), '')
			FROM pg_attribute a JOIN pg_type t ON t.oid = a.atttypid
			WHERE a.attrelid = to_regclass($1::text) AND a.attnum > 0 AND NOT a.attisdropped`),
		triggers: query(`SELECT t.tgname::text, p.prosrc FROM pg_trigger t JOIN pg_proc p ON p.oid = t.tgfoid
			WHERE t.tgrelid = to_regclass($1::text) AND NOT t.tgisinternal`),
		unique: query(`SELECT i.indexrelid::text, COALESCE(a.attname::text, '')
			FROM pg_index i CROSS JOIN generate_series(0, i.indnkeyatts - 1) n
			LEFT JOIN pg_attribute a ON a.attrelid = i.indrelid AND a.attnum = i.indkey[n]
			WHERE i.indrelid = to_regclass($1::text) AND i.indisunique AND i.indisvalid AND i.indpred IS NULL`),
	}
}
