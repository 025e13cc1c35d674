package schema

import (
	"fmt"
	"strings"
	"time"
)

func postgres() backend {
	return backend{
		fold:       func(table, column string) (string, string) { return table, column },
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
