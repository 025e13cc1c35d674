package schema

import (
	"strings"
	"time"
)

func sqlite() backend {
	return backend{
		wideIntegers: true,
		fold:         func(table, column string) (string, string) { return strings.ToLower(table), strings.ToLower(column) },
		addColumns: func(a Addition) []string {
			return alterSQLite(a, a.actions("ADD", func(notNull string) string { return " INTEGER " + a.comment() + notNull }))
		},
		alter: alterSQLite, createTrigger: createSQLiteTrigger, dropTrigger: Addition.dropTrigger, triggerNeedsKey: true,
		timed: func(_ time.Duration, statements []string) []string { return statements }, // the busy timeout applies
	}
}

// alterSQLite takes one action at a time.
func alterSQLite(a Addition, actions []string) (statements []string) {
	for _, action := range actions {
		statements = append(statements, "ALTER TABLE "+a.table()+" "+action)
	}
	return statements
}

// createSQLiteTrigger updates the row again, since a trigger cannot change NEW.
func createSQLiteTrigger(a Addition, v, next string) []string {
	sameRow := make([]string, len(a.Table.Key))
	for i, column := range a.Table.Key {
		sameRow[i] = a.Dialect.Quote("", column) + " = NEW." + a.Dialect.Quote("", column)
	}
	table := a.Dialect.Quote("", a.Table.Name)
	return []string{"CREATE TRIGGER " + a.trigger() + " AFTER UPDATE ON " + table + " FOR EACH ROW WHEN NEW." + v + " IS OLD." + v +
		" BEGIN UPDATE " + table + " SET " + v + " = " + next + " WHERE " + strings.Join(sameRow, " AND ") + "; END"}
}
