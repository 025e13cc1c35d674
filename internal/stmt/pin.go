package stmt

import (
	"cmp"
	"slices"
	"time"

	"github.com/rowlatch/rowlatch/internal/dialect"
	"github.com/rowlatch/rowlatch/internal/shape"
)

// A statement is built for one description of its table, and the same name may lead to another
// table by the time it runs. So it carries a test of what was assumed, and where that
// fails it finds no row or raises an error. Package catalog then looks again.

// pin appends the tests of p's assumptions, the first after and.
func (p *Plan) pin(b *Builder, and string) {
	if p.Shape == nil {
		return
	}
	pin := &p.Shape.Pin
	if p.Loud() {
		b.SQL(and).SQL(pin.Loud)
		and = " AND "
	} else if pin.Test != "" || p.Account != "" {
		p.Place(b.SQL(and))
		and = " AND "
	}
	if p.NeedsZone() {
		SameZone(b.SQL(and))
		and = " AND "
	}
	if pin.Strict != "" && b.loose {
		b.SQL(and + insist + pin.Strict + "))")
	}
}

// Place appends the test that the name means p's table, and that the session has p's account.
func (p *Plan) Place(b *Builder) *Builder {
	if b.Fill(cmp.Or(p.Shape.Pin.Test, "TRUE"), "", p.Shape.Pin.Args...); p.Account != "" {
		b.SQL(" AND CURRENT_USER = ").Arg(p.Account)
	}
	return b
}

// Loud reports whether p's statements fail on meeting another table, and do not just find no row.
func (p *Plan) Loud() bool { return p.Alone && p.Shape.Pin.Loud != "" }

// insist, then a test and two closing brackets, is true or else an error on MySQL: the sum overflows.
const insist = "(~0 + (NOT "

// pinned appends what value appends, made to raise an error unless p's assumptions hold.
// It is for an INSERT that has no WHERE.
func (p *Plan) pinned(b *Builder, c *shape.Column, value func()) {
	b.loose = true // a column that is left out may need a value
	p.pin(b.SQL("IF("+insist+"(TRUE"), " AND ")
	if b.SQL("))), "); c != nil && c.Class == shape.JSON { // or else the server would take it for bytes
		b.SQL("CONVERT(")
		value()
		b.SQL(" USING utf8mb4)")
	} else {
		value()
	}
	b.SQL(", NULL)")
}

// NeedsZone reports whether p is right only if the session's time zone is the driver's.
func (p *Plan) NeedsZone() bool {
	if !p.clocked || p.Dialect.SameZone == "" {
		return p.Zoned
	}
	return slices.ContainsFunc(slices.Concat(p.Scope, p.Guards), clocked) || slices.ContainsFunc(p.Changes, func(s *Spec) bool {
		c := p.Shape.Column(s.Column)
		return clocked(s) && (c == nil || c.Class != shape.Instant) // which stores the right instant in any zone
	})
}

// SameZone appends the test of [dialect.Dialect.SameZone].
func SameZone(b *Builder) *Builder {
	now := time.Now().Truncate(time.Second)
	return b.Fill(b.Dialect.SameZone, "", now.Unix(), now)
}

// New returns an empty Builder that binds values as the columns of p's table want them.
func (p *Plan) New() *Builder {
	if p.Dry {
		return &Builder{Dialect: p.Dialect, shape: p.Shape, dry: true}
	}
	b := New(p.Dialect)
	b.shape = p.Shape
	return b
}

// verb starts a statement that stores values. If quiet, it is an insert that skips duplicates.
func (p *Plan) verb(word string, quiet bool) *Builder {
	if p.Shape == nil {
		return p.New().SQL(word)
	}
	return p.New().SQL(p.Shape.Pin.Prefix).SQL(word).SQL(p.hint(quiet))
}

// hint returns [shape.Pin.Hint]. SQLite applies that to the statements of triggers too, so with those it is used only where needed.
func (p *Plan) hint(quiet bool) string {
	conflicts := func(s *Spec) bool {
		return IsNil(s.Value) || Is[Expr](s.Value) || slices.ContainsFunc(p.Shape.Indexes, func(x shape.Index) bool {
			return slices.ContainsFunc(x.Columns, func(name string) bool { return name == "" || p.Dialect.SameColumn(name, s.Column) })
		})
	}
	if p.Dialect.Untyped && len(p.Shape.Triggers) > 0 && (quiet || !p.inserts && !slices.ContainsFunc(p.Changes, conflicts)) {
		return ""
	}
	return p.Shape.Pin.Hint
}

// ReadLock returns the suffix with which a read sees all that a write would.
func ReadLock(d *dialect.Dialect) string {
	if d.WritesPastSnapshot {
		return d.Locks[dialect.LockShared]
	}
	return ""
}
