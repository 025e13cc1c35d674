package schema

import (
	"cmp"
	"regexp"
	"strings"
	"time"

	"github.com/rowlatch/rowlatch/internal/dialect"
	"github.com/rowlatch/rowlatch/internal/stmt"
)

func sqlite() backend {
	return backend{
		catalog: sqliteCatalog, wideIntegers: true,
		fold: func(table, column string) (string, string) { return strings.ToLower(table), strings.ToLower(column) },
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

// sqliteMark finds a column's mark in the text of its table's definition.
func sqliteMark(definition, column string) string {
	if m := regexp.MustCompile(`, ` + regexp.QuoteMeta(column) + ` INTEGER /\* ([^*]*) \*/`).FindStringSubmatch(definition); m != nil {
		return m[1]
	}
	return ""
}

func sqliteCatalog(d *dialect.Dialect, schema, table string) catalog {
	schema = cmp.Or(schema, "main")
	objects := d.Quote(schema, "sqlite_master")
	return catalog{
		comment: sqliteMark,
		columns: stmt.Query{Args: []any{table, table, schema}, SQL: `SELECT name, type, hidden IN (2, 3),
				COALESCE((SELECT sql FROM ` + objects + ` WHERE type = 'table' AND name = ? COLLATE NOCASE), '')
			FROM pragma_table_xinfo(?, ?)`},
		triggers: stmt.Query{Args: []any{table}, SQL: `SELECT name, sql FROM ` + objects + `
			WHERE type = 'trigger' AND tbl_name = ? COLLATE NOCASE`},
		// An INTEGER PRIMARY KEY has no index of its own.
		unique: stmt.Query{Args: []any{table, schema, schema, table, schema}, SQL: `SELECT l.name, COALESCE(i.name, '')
			FROM pragma_index_list(?, ?) l, pragma_index_info(l.name, ?) i WHERE l."unique" AND NOT l.partial
			UNION ALL SELECT '', name FROM pragma_table_info(?, ?) WHERE pk > 0`},
	}
}
