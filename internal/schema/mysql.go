package schema

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/rowlatch/rowlatch/internal/dialect"
	"github.com/rowlatch/rowlatch/internal/stmt"
)

func mysql() backend {
	return backend{
		catalog: mysqlCatalog, fold: func(table, column string) (string, string) { return table, strings.ToLower(column) },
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

func mysqlCatalog(_ *dialect.Dialect, schema, table string) catalog {
	in, args := "DATABASE()", []any{table}
	if schema != "" {
		in, args = "?", []any{table, schema}
	}
	query := func(sql string) stmt.Query { return stmt.Query{SQL: sql + in, Args: args} }
	return catalog{
		columns: query(`SELECT column_name, data_type, COALESCE(generation_expression, '') <> '', column_comment
			FROM information_schema.columns WHERE table_name = ? AND table_schema = `),
		triggers: query(`SELECT trigger_name, action_statement
			FROM information_schema.triggers WHERE event_object_table = ? AND event_object_schema = `),
		unique: query(`SELECT index_name, IF(sub_part IS NULL, COALESCE(column_name, ''), '')
			FROM information_schema.statistics WHERE non_unique = 0 AND table_name = ? AND table_schema = `),
		engine: query(`SELECT engine FROM information_schema.tables
			WHERE engine IN (SELECT engine FROM information_schema.engines WHERE transactions = 'NO')
			AND table_name = ? AND table_schema = `),
	}
}
