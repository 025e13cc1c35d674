package store

import (
	"cmp"
	"context"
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
	ticks                   string
	keyed                   []string // those that have a row for each key
	// now is the server's clock, for [checkClock]. Where an account can write to a
	// read-only server, a session's is negative on such a server.
	now    string
	schema string
	// In a session, gateway is [dialect.Server.Gateway], and sharded says whether the tables are spread over shards.
	gateway, sharded bool
}

// checkClock refuses the server that gave now for [tables.now], if it is read-only.
// Every change to a row starts from such a reading, in its own transaction.
func checkClock(now int64) error {
	if now < 0 {
		return errStandby
	}
	return nil
}

// clock reads the server's clock. In a later statement than the one that locks, that is a time under the lock.
func (t tables) clock(ctx context.Context, db *conn.Handle) (int64, error) {
	var now int64
	_, err := db.Read(ctx, stmt.Text("SELECT "+t.now), conn.Into(&now))
	return now, cmp.Or(err, checkClock(now))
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
	return q.sql(stmt.Hex(v))
}

func (q query) text(v string) query { return q.bytes([]byte(v)) }

// in appends a test that column is one of values, which put appends and whose SQL type is cast.
func in[T any](q query, column string, values []T, put func(query, T) query, cast string) query {
	if q.Dialect.Arrays {
		q.sql(column + " = ANY(").Arg(values)
		return q.sql("::" + cast + "[])")
	}
	q.sql(column + " IN (")
	for i, v := range values {
		q.Sep(i, ", ")
		put(q, v)
	}
	return q.sql(")")
}

// nameIn appends a test that l.name is one of names.
func (q query) nameIn(names []string) query {
	return in(q, "l.name", column(names, func(name string) []byte { return []byte(name) }), query.bytes, "bytea")
}

// keyIn appends a test that l is the row of one of keys, of which there are some. A list costs
// a server far less than an OR, so a name's slots go in one, and else the names of one slot.
func (q query) keyIn(keys []Key) query {
	byName, bySlot := make(map[string][]int64, len(keys)), map[int][]string{}
	for _, key := range keys {
		byName[key.Name] = append(byName[key.Name], int64(key.Slot))
	}
	for _, key := range keys {
		if len(byName[key.Name]) == 1 {
			bySlot[key.Slot] = append(bySlot[key.Slot], key.Name)
			delete(byName, key.Name)
		}
	}
	names, slots := slices.Sorted(maps.Keys(byName)), slices.Sorted(maps.Keys(bySlot))
	return q.anyOf(0, len(slots)+len(names), func(i int) {
		if i < len(slots) {
			q.sql("l.slot = ").int(int64(slots[i])).sql(" AND ").nameIn(bySlot[slots[i]])
		} else {
			name := names[i-len(slots)]
			in(q.sql("l.name = ").text(name).sql(" AND "), "l.slot", byName[name], query.int, "bigint")
		}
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

// upsert builds an insert into table, keyed by name and second. In a row that is there it
// overwrites columns, or if there are none leaves it be. rows appends the keys and the columns.
func (t tables) upsert(table, second string, columns []string, rows func(query)) stmt.Query {
	start, end := t.insert, t.insertEnd
	if len(columns) > 0 {
		set := column(columns, func(c string) string { return c + " = " + strings.Replace(t.proposed, "{column}", c, 1) })
		start, end = "INSERT INTO ", strings.Replace(t.overwrite, "{key}", second, 1)+strings.Join(set, ", ")
	}
	q := t.query(start + table + " (" + strings.Join(slices.Concat([]string{"name", second}, columns), ", ") + ") ")
	rows(q)
	return q.sql(end).Query()
}

// values appends n rows, for each of which row appends the values.
func (q query) values(n int, row func(i int)) {
	q.sql("VALUES (")
	for i := range n {
		q.Sep(i, "), (")
		row(i)
	}
	q.sql(")")
}

// upsertRows runs an upsert of some fields of rows into a table that is keyed by name and slot.
func (t tables) upsertRows(ctx context.Context, tx *conn.Handle, table string, rows []Row, fields ...field) error {
	if len(rows) == 0 {
		return nil
	}
	all := slices.Concat([]field{nameField, slotField}, fields)
	return tx.Exec(ctx, t.upsert(table, "slot", column(fields, func(f field) string { return f.name }), func(q query) {
		if q.Dialect.Arrays {
			q.unnest(rows, all)
			return
		}
		q.values(len(rows), func(i int) {
			for j, f := range all {
				if q.Sep(j, ", "); f.int != nil {
					q.int(f.int(&rows[i]))
				} else {
					q.bytes(f.bytes(&rows[i]))
				}
			}
		})
	}))
}

// unnest appends rows as one array for each field, so that the text is the same for any number of them.
func (q query) unnest(rows []Row, fields []field) {
	q.sql("SELECT * FROM unnest(")
	for i, f := range fields {
		if q.Sep(i, ", "); f.int != nil {
			q.Arg(fieldOf(rows, f.int)).SQL("::bigint[]")
		} else {
			q.Arg(fieldOf(rows, f.bytes)).SQL("::bytea[]")
		}
	}
	q.sql(")")
}

func fieldOf[F any](rows []Row, get func(*Row) F) []F {
	values := make([]F, len(rows))
	for i := range rows {
		values[i] = get(&rows[i])
	}
	return values
}

// column returns one field of each item.
func column[T, F any](items []T, field func(T) F) []F {
	fields := make([]F, len(items))
	for i, item := range items {
		fields[i] = field(item)
	}
	return fields
}
