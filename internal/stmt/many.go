package stmt

import (
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/rowlatch/rowlatch/internal/shape"
)

// Servers keep each distinct statement, so those in this file vary little with the number of their rows.

// FromIndexed is [Plan.From] for a statement that is to go through the unique index on the key.
func (p *Plan) FromIndexed(b *Builder) *Builder { return p.indexed(p.From(b)) }

// indexed keeps the server from scanning a small table, and meeting locks on other rows than those named.
func (p *Plan) indexed(b *Builder) *Builder {
	i := slices.IndexFunc(p.Shape.Indexes, func(x shape.Index) bool { return p.Shape.Covers(x, p.IsKey) })
	if p.Dialect.ForceIndex == "" || i < 0 || p.Shape.View {
		return b
	}
	return b.Fill(p.Dialect.ForceIndex, p.Shape.Indexes[i].Name)
}

// Primary follows the table in a statement that finds locked rows by key. If that is the primary key, it keeps the server
// from scanning a small table. Another index may be invisible, or have been renamed, and to name it would then be an error.
func (p *Plan) Primary(b *Builder) *Builder {
	const name = "PRIMARY"
	if p.Dialect.ForceIndex == "" || !slices.ContainsFunc(p.Shape.Indexes, func(x shape.Index) bool { return x.Name == name && p.Shape.Covers(x, p.IsKey) }) {
		return b
	}
	return b.Fill(p.Dialect.ForceIndex, name)
}

// WhereMany is [Plan.WhereKeys] with one test for a column in which the keys agree.
func (p *Plan) WhereMany(b *Builder, keys [][]any) *Builder {
	and, varied := " WHERE ", []int(nil)
	for i, column := range p.Key {
		if len(p.Key) > 1 && !slices.ContainsFunc(keys, func(key []any) bool { return !Same(key[i], keys[0][i]) }) {
			b.SQL(and).compare(column, Equal, keys[0][i])
			and = " AND "
		} else {
			varied = append(varied, i)
		}
	}
	n := padded(len(keys))
	// For a list of signed and unsigned values, MariaDB scans the table.
	wide := func(i int) bool { c := p.Shape.Column(p.Key[i]); return c != nil && c.Unsigned && c.Size == 64 }
	if len(varied) == 1 && (!wide(varied[0]) || !slices.ContainsFunc(keys, func(key []any) bool { return !Is[int64](Plain(key[varied[0]])) })) {
		values := make([]any, n)
		for i := range values {
			values[i] = keys[min(i, len(keys)-1)][varied[0]]
		}
		b.SQL(and).among(p.Key[varied[0]], values, false) // for an array, PostgreSQL would plan each run anew
	} else if len(varied) > 0 {
		b.SQL(and + "(")
		for i := range n {
			for j, at := range varied {
				b.Sep(i*max(1-j, 0), " OR ").Sep(j, " AND ").compare(p.Key[at], Equal, keys[min(i, len(keys)-1)][at])
			}
		}
		b.SQL(")")
	}
	return p.andScope(b)
}

// Same reports whether a and b are one value of one type.
func Same(a, b any) bool {
	switch a.(type) {
	case int, int64, string:
		return a == b
	}
	return reflect.DeepEqual(a, b)
}

// Change is a [KindSet] or a [KindAdd].
type Change struct {
	Kind   Kind
	Column string
	Value  any
}

func (p *Plan) outcome(b *Builder, c Change) {
	p.Outcome(b, &Spec{Kind: c.Kind, Column: c.Column, Value: c.Value})
}

// UpdateMany makes changes[i] to the row with keys[i], and tests no guard. The lists of
// changes are alike in their columns and kinds, and read no other column.
func (p *Plan) UpdateMany(keys [][]any, changes [][]Change) Query {
	b := p.indexed(p.table(p.verb("UPDATE ", false))).SQL(" SET ")
	for i, first := range changes[0] {
		b.Sep(i, ", ").Name(first.Column).SQL(" = ")
		if !slices.ContainsFunc(changes, func(c []Change) bool { return !Same(c[i].Value, first.Value) }) {
			p.outcome(b, first)
			continue
		}
		b.SQL("CASE")
		for n := range padded(len(keys)) {
			n = min(n, len(keys)-1)
			b.SQL(" WHEN ")
			for j, v := range keys[n] {
				b.Sep(j, " AND ").compare(p.Key[j], Equal, v)
			}
			p.outcome(b.SQL(" THEN "), changes[n][i])
		}
		if p.Dialect.TypedArgs { // it gives the values their type
			b.SQL(" ELSE ").Name(first.Column)
		}
		b.SQL(" END")
	}
	b.loose = b.loose || slices.ContainsFunc(changes[0], func(c Change) bool { return c.Kind == KindAdd })
	return p.WhereMany(b, keys).Query()
}

// InsertMany adds a row for each of plans. They are for one table, set the same columns in the same
// order, and have no external guards. Where it cannot test its pin, [Plan.Counted] does.
func InsertMany(plans []*Plan) Query {
	p := plans[0]
	b := p.into(p.verb("INSERT ", false), p.Sets()).SQL(" VALUES ")
	for i, each := range plans {
		each.values(b.Sep(i, ", ").SQL("("), each.Sets(), i == 0 && p.Dialect.BulkSelect).SQL(")")
	}
	return b.Query()
}

// Counted returns write, which returns no columns, made to fail unless it writes n rows of p's table.
// Its own count is then 1. It needs [dialect.Dialect.WritesInWith].
func (p *Plan) Counted(write Query, n int) Query {
	b := New(p.Dialect).SQL("WITH rowlatch_written AS (").SQL(write.SQL)
	b.args, b.err = write.Args, write.Err
	b.SQL(" RETURNING 1) SELECT 1 / (count(*) = ").Arg(int64(n)).SQL("::bigint AND ")
	return p.Place(b).SQL(")::int FROM rowlatch_written").Query()
}

// Chain is one statement that makes the update p to row and, if that finds its row, the
// inserts. It counts the rows that it has updated, and fails if it has left out an insert. It needs [dialect.Dialect.WritesInWith].
func (p *Plan) Chain(row RowID, inserts []*Plan) Query {
	b := p.Where(p.update(p.New().SQL("WITH rowlatch_0 AS (UPDATE ")), row, p.Guards, p.External).SQL(" RETURNING 1)")
	var stored strings.Builder
	for i, each := range inserts {
		name := "rowlatch_" + strconv.Itoa(i+1)
		b.shape = each.Shape
		each.values(each.into(b.SQL(", "+name+" AS (INSERT "), each.Sets()).SQL(" SELECT "), each.Sets(), false)
		each.Place(b.SQL(" FROM rowlatch_0 WHERE ")).SQL(" RETURNING 1)")
		stored.WriteString(" AND EXISTS (SELECT FROM " + name + ")")
	}
	return b.SQL(" SELECT 1 / (TRUE" + stored.String() + ")::int FROM rowlatch_0").Query()
}
