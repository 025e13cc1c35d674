package apply

import (
	"context"
	"slices"
	"strconv"

	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/dialect"
	"github.com/rowlatch/rowlatch/internal/rowkey"
	"github.com/rowlatch/rowlatch/internal/stmt"
)

// access is how rows are read.
type access uint8

const (
	look    access = iota // with no lock
	skip                  // with a lock, unless another transaction has it
	waitFor               // with a lock, and in order
)

// reading is a read of some rows of a sheet.
type reading struct {
	*sheet
	access access
	wanted []*row

	key     *rowkey.Reader
	values  []any
	missed  map[*row]bool
	inexact bool // a row that has not come back may have done so under another spelling
}

// perStatement is the most rows that one statement looks up separately.
const perStatement = 100

// read reads, from each of sheets, the rows for which keep is true.
func (r *round) read(ctx context.Context, sheets book, how access, keep func(*row) bool, after ...conn.Statement) error {
	var readings []*reading
	var list []conn.Statement
	for _, s := range sheets {
		if rows := s.pick(keep); len(rows) > 0 {
			readings = append(readings, newReading(s, how, rows))
			list = append(list, readings[len(readings)-1].first()...)
		}
	}
	if _, err := r.send(ctx, append(list, after...), how != waitFor); err != nil {
		return err
	}
	list = nil
	for _, each := range readings {
		if each.inexact {
			list = append(list, each.separately(slices.DeleteFunc(each.wanted, func(r *row) bool { return !each.missed[r] }))...)
		}
	}
	_, err := r.send(ctx, list, how != waitFor)
	return err
}

func newReading(s *sheet, how access, rows []*row) *reading {
	g := &reading{sheet: s, access: how, wanted: rows, key: rowkey.NewReader(s.plan), missed: make(map[*row]bool, len(rows))}
	for _, r := range rows {
		g.missed[r], r.asked, r.settled = true, r.asked || how != look, how != skip
	}
	if how != look {
		g.values = make([]any, len(s.columns))
	}
	return g
}

// first returns the statements that as a rule find all of the rows.
//
// InnoDB locks what a plan reads as it reads it, so only a lookup for each row is sure to keep to an order.
func (g *reading) first() []conn.Statement {
	p := g.plan
	g.inexact = !keySpelt(p.Shape, p.Key)
	inOrder := g.access == waitFor && len(g.wanted) > 1
	if len(g.wanted) == 1 || inOrder && p.Dialect.LocksInUnion || !inOrder && g.inexact {
		g.inexact = false
		return g.separately(g.wanted)
	}
	keys := make([][]any, len(g.wanted))
	for i, r := range g.wanted {
		keys[i] = r.id.Values
	}
	b := p.WhereMany(p.FromIndexed(g.selection(p.New().SQL("SELECT "))), keys)
	if inOrder {
		b.SQL(" ORDER BY ").Names(p.Key)
	}
	targets := g.targets()
	return []conn.Statement{{Query: b.SQL(g.suffix()).Query(), Each: func(from conn.Row) error {
		if err := from.Scan(targets...); err != nil {
			return err
		}
		text := g.key.Text()
		if r := g.byText[text]; g.missed[r] {
			g.found(r, text)
		} else {
			g.inexact = true
		}
		return nil
	}}}
}

// separately returns statements in which each of rows has a lookup of its own.
func (g *reading) separately(rows []*row) (list []conn.Statement) {
	p := g.plan
	var index int64
	targets := append(g.targets(), &index)
	for rows := range slices.Chunk(rows, perStatement) {
		b := p.New()
		for i, r := range rows {
			before, after := "(", ")"
			if len(rows) == 1 {
				before, after = "", ""
			} else if !p.Dialect.LocksInUnion {
				before, after = "SELECT * FROM (", ") AS rowlatch_row"
			}
			g.selection(b.Sep(i, " UNION ALL ").SQL(before + "SELECT ")).SQL(", " + strconv.Itoa(i))
			p.Where(p.From(b), r.id).SQL(g.suffix() + after)
		}
		list = append(list, conn.Statement{Query: b.Query(), Each: func(from conn.Row) error {
			err := from.Scan(targets...)
			if err == nil {
				g.found(rows[index], g.key.Text())
			}
			return err
		}})
	}
	return list
}

func (g *reading) selection(b *stmt.Builder) *stmt.Builder {
	g.key.Columns(b)
	for _, c := range g.columns[:len(g.values)] {
		if formOf(c) == opaque {
			b.Fill(", CASE WHEN {c} IS NOT NULL THEN 1 END", c.Name)
		} else {
			b.SQL(", ").Name(c.Name)
		}
	}
	return b
}

func (g *reading) targets() []any {
	targets := g.key.Targets()
	for i := range g.values {
		targets = append(targets, &g.values[i])
	}
	return targets
}

func (g *reading) suffix() string {
	d := g.plan.Dialect
	return [...]string{look: d.Locks[dialect.NoLock], skip: d.Locks[g.lock] + d.SkipLocked, waitFor: d.Locks[g.lock]}[g.access]
}

// found takes note that the row last scanned, whose key has text, is r.
func (g *reading) found(r *row, text string) {
	delete(g.missed, r)
	if r.settled = true; g.access == look {
		r.seen = true
		return
	}
	if r.state = g.held[text]; r.state != nil {
		return
	}
	r.state = &state{sheet: g.sheet, key: g.key.Values(), text: text, cells: make([]cell, len(g.columns))}
	for i, c := range g.columns {
		r.state.cells[i] = cellOf(c, stmt.Scanned(g.plan.Dialect, g.values[i]))
	}
	g.held[text] = r.state
}

// wider is a row with further columns, after those that its reader knows.
type wider struct {
	conn.Row
	more []any
}

func (w wider) Scan(targets ...any) error { return w.Row.Scan(slices.Concat(targets, w.more)...) }

// byKey ends the selection in b, which has width columns, with the key of p. The statement reads the
// rows with the given keys, and passes each, without that key, to each.
func byKey(p *stmt.Plan, b *stmt.Builder, width int, keys [][]any, suffix string, each func(text string, row conn.Row) error) conn.Statement {
	key := rowkey.NewReader(p)
	q := p.WhereMany(p.FromIndexed(key.Columns(b.SQL(", "))), keys).SQL(suffix).Query()
	first := append(slices.Repeat([]any{new(any)}, width), key.Targets()...)
	return conn.Statement{Query: q, Each: func(row conn.Row) error {
		if err := row.Scan(first...); err != nil {
			return err
		}
		return each(key.Text(), wider{row, key.Targets()})
	}}
}
