package schema

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

func mysql() backend {
	return backend{
		fold:       func(table, column string) (string, string) { return table, strings.ToLower(column) },
		addColumns: addMySQLColumns, alter: Addition.alterAtOnce, createTrigger: createMySQLTrigger, dropTrigger: Addition.dropTrigger,
		timed: func(timeout time.Duration, statements []string) []string {
			return slices.Concat([]string{"SET @rowlatch_lock_wait = @@SESSION.lock_wait_timeout", MySQLLockTimeout(timeout)},
				statements, []string{"SET SESSION lock_wait_timeout = @rowlatch_lock_wait"})
		},
	}
}

// MySQLLockTimeout returns the statement that bounds a session's waits for a table's
// lock. It rounds up, since 0 would mean no bound.
func MySQLLockTimeout(timeout time.Duration) string {
	return fmt.Sprintf("SET SESSION lock_wait_timeout = %d", (timeout+time.Second-1)/time.Second)
}

// addMySQLColumns tells the server to refuse where it would have to rewrite the table.
func addMySQLColumns(a Addition) []string {
	var comment string
	if a.Mark != "" {
		comment = " COMMENT '" + a.Mark + "'"
	}
	return a.alterAtOnce(append(a.actions("ADD", func(notNull string) string { return " BIGINT " + notNull + comment }), "ALGORITHM=INSTANT"))
}

func createMySQLTrigger(a Addition, v, next string) []string {
	return []string{"CREATE TRIGGER " + a.trigger() + " BEFORE UPDATE ON " + a.table() +
		" FOR EACH ROW SET NEW." + v + " = IF(NEW." + v + " <=> OLD." + v + ", " + next + ", NEW." + v + ")"}
}
