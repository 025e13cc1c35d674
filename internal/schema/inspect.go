package schema

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/dialect"
	"github.com/rowlatch/rowlatch/internal/stmt"
)

// ErrNoTable means that the catalog shows no such table.
var ErrNoTable = errors.New("the table does not exist, or this account may not see it")

// Column is a column as the catalog describes it.
type Column struct {
	Name      string
	Type      string // in lower case; for a PostgreSQL domain, its base type
	Generated bool
	// Comment is the column's comment. SQLite has none, and there it is the
	// [Mark] in the column's definition.
	Comment string
}

// Shape is what the catalog says of a table. Reading it waits for no table lock.
type Shape struct {
	Dialect *dialect.Dialect
	Columns []Column
	// Triggers has the source of each trigger, by name.
	Triggers map[string]string

	catalog catalog
}

// Column finds a column as the server would.
func (s *Shape) Column(name string) (Column, bool) {
	i := slices.IndexFunc(s.Columns, func(c Column) bool { return s.Dialect.SameColumn(c.Name, name) })
	if i < 0 {
		return Column{}, false
	}
	return s.Columns[i], true
}

// Inspect reads a table's columns and triggers, or returns [ErrNoTable].
func Inspect(ctx context.Context, h *conn.Handle, schema, table string) (*Shape, error) {
	if err := stmt.New(h.Dialect()).Table(schema, table).Query().Err; err != nil {
		return nil, err
	}
	c := backendFor(h.Dialect()).catalog(h.Dialect(), schema, table)
	s := &Shape{Dialect: h.Dialect(), catalog: c}
	_, err := h.Read(ctx, c.columns, func(r conn.Row) error {
		var col Column
		err := r.Scan(&col.Name, &col.Type, &col.Generated, &col.Comment)
		col.Type = strings.ToLower(col.Type)
		if c.comment != nil {
			col.Comment = c.comment(col.Comment, s.Dialect.Quote("", col.Name))
		}
		s.Columns = append(s.Columns, col)
		return err
	})
	if dialect.IsMissingTable(err) || err == nil && len(s.Columns) == 0 {
		return nil, ErrNoTable
	}
	if err != nil {
		return nil, err
	}
	s.Triggers, err = conn.Variables(ctx, h, c.triggers)
	return s, err
}

// catalog holds the queries that describe one table.
type catalog struct {
	columns  stmt.Query // name, type, generated, comment
	triggers stmt.Query // name, source
	// unique gives an index and a column for each part of each unique index that
	// covers all rows. The column is empty for an expression or a prefix.
	unique stmt.Query
	engine stmt.Query // optional: the storage engine, if it has no transactions
	// comment, if set, finds the comment of a quoted column in what columns gives for it.
	comment func(text, column string) string
}
