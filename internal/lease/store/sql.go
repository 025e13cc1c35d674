package store

import (
	"context"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/dialect"
	"github.com/rowlatch/rowlatch/internal/stmt"
)

// tables holds the quoted names of the tables, and how to write to them.
type tables struct {
	*backend
	dialect                 *dialect.Dialect
	leases, waiters, guards string
	keyed                   []string // those that have a row for each key
}

// clock reads the server's clock. In a later statement than the one that locks, that is a time under the lock.
func (t tables) clock(ctx context.Context, db *conn.Handle) (int64, error) {
	var now int64
	_, err := db.Read(ctx, stmt.Text("SELECT "+t.dialect.Clock), conn.Into(&now))
	return now, err
}

// query builds a statement on our own tables, whose values are all integers or
// bytes. On MySQL and SQLite they go in as decimal and hexadecimal literals,
// which cannot be read as SQL: a batch's text never repeats, so binding them
// would only add a round trip to prepare it.
type query struct{ *stmt.Builder }

func (t tables) query(text string) query { return query{stmt.New(t.dialect).SQL(text)} }

func (q query) sql(text string) query {
	q.SQL(text)
	return q
}

func (q query) int(n int64) query {
	if q.Dialect.NumberedArgs {
		q.Arg(n)
		return q.sql("::bigint")
	}
	return q.sql(strconv.FormatInt(n, 10))
}

func (q query) bytes(v []byte) query {
	switch {
	case v == nil:
		return q.sql("NULL")
	case q.Dialect.NumberedArgs:
		q.Arg(v)
		return q.sql("::bytea")
	}
	return q.sql("X'").sql(hex.EncodeToString(v)).sql("'")
}

func (q query) text(v string) query { return q.bytes([]byte(v)) }

// nameIn appends a test that l.name is one of names.
func (q query) nameIn(names []string) query {
	if q.Dialect.Arrays {
		q.sql("l.name = ANY(").Arg(column(names, func(name string) []byte { return []byte(name) }))
		return q.sql("::bytea[])")
	}
	q.sql("l.name IN (")
	for i, name := range names {
		q.Sep(i, ", ")
		q.text(name)
	}
	return q.sql(")")
}

// keyIn appends a test that l is the row of one of keys, of which there are some.
func (q query) keyIn(keys []Key) query {
	bySlot := map[int][]string{}
	for _, key := range keys {
		bySlot[key.Slot] = append(bySlot[key.Slot], key.Name)
	}
	slots := slices.Sorted(maps.Keys(bySlot))
	return q.anyOf(0, len(slots), func(i int) {
		q.sql("l.slot = ").int(int64(slots[i])).sql(" AND ").nameIn(bySlot[slots[i]])
	})
}

// anyOf appends the OR of the tests from first up to end. It nests them as a
// balanced tree, since SQLite limits the depth of an expression.
func (q query) anyOf(first, end int, test func(i int)) query {
	q.sql("(")
	if middle := (first + end) / 2; middle == first {
		test(first)
	} else {
		q.anyOf(first, middle, test).sql(" OR ").anyOf(middle, end, test)
	}
	return q.sql(")")
}

// delete begins a DELETE from table, as l, up to its WHERE.
func (t tables) delete(table string) query { return t.query(fmt.Sprintf(t.deleteFrom, table)) }

// upsert builds an insert of n rows into table, keyed by name and second. In a
// row that is there it overwrites columns, or if there are none leaves it be.
// values appends the key and then the columns of the ith row.
func (t tables) upsert(table, second string, columns []string, n int, values func(q query, i int)) stmt.Query {
	start, end := t.insert, t.insertEnd
	if columns != nil {
		set := column(columns, func(c string) string { return c + " = " + strings.Replace(t.proposed, "{column}", c, 1) })
		start, end = "INSERT INTO ", strings.Replace(t.overwrite, "{key}", second, 1)+strings.Join(set, ", ")
	}
	q := t.query(start + table + " (" + strings.Join(slices.Concat([]string{"name", second}, columns), ", ") + ") VALUES (")
	for i := range n {
		q.Sep(i, "), (")
		values(q, i)
	}
	return q.sql(")" + end).Query()
}

// upsertRows runs an upsert of rows into a table that is keyed by name and slot.
// values appends the columns of a row, each after a comma.
func (t tables) upsertRows(ctx context.Context, tx *conn.Handle, table string, rows []Row, columns []string, values func(query, Row)) error {
	if len(rows) == 0 {
		return nil
	}
	return tx.Exec(ctx, t.upsert(table, "slot", columns, len(rows), func(q query, i int) {
		values(q.text(rows[i].Name).sql(", ").int(int64(rows[i].Slot)), rows[i])
	}))
}

// column returns one field of each item.
func column[T, F any](items []T, field func(T) F) []F {
	fields := make([]F, len(items))
	for i, item := range items {
		fields[i] = field(item)
	}
	return fields
}
