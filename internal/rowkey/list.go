package rowkey

import (
	"database/sql"
	"reflect"
	"slices"

	"github.com/rowlatch/rowlatch/internal/shape"
	"github.com/rowlatch/rowlatch/internal/stmt"
)

// Rows collects something of each row that a statement returns.
type Rows interface {
	// Columns appends the expressions that it reads from the table that p has now. None takes a column's name for another value.
	Columns(b *stmt.Builder, p *stmt.Plan)
	// Add has scan read one row, into first and then into its own targets. It returns that row's place among those collected.
	Add(scan func(targets ...any) error, first []any) (place int, _ error)
}

// Report is a [List] of any type.
type Report interface {
	Rows
	Fits(p *stmt.Plan) bool
	Holds(p *stmt.Plan) bool
	Deliver(places []int)
}

// List is the [Rows] that collects keys as a user's type K. Composite is rowlatch.Key, the K that holds a key's parts.
type List[K any, Composite ~[]any] struct {
	Dest *[]K // for [List.Deliver]

	keys   []K
	key    K
	reader *Reader // for a Composite
	own    []any
}

// Fits reports whether K can hold a key of p's table.
func (l *List[K, Composite]) Fits(p *stmt.Plan) bool { return len(p.Key) == 1 || l.inParts(p) }

// inParts reports whether keys are read as a Composite. A K of any holds one, if the key has several columns.
func (l *List[K, Composite]) inParts(p *stmt.Plan) bool {
	return stmt.Is[*Composite](&l.key) || stmt.Is[*any](&l.key) && len(p.Key) > 1
}

// Holds reports whether it is known that each key of p's table has a value, and can be scanned into K.
func (l *List[K, Composite]) Holds(p *stmt.Plan) bool {
	c := p.Shape.Column(p.Key[0])
	if p.Dialect.Untyped || p.Shape.View || !Exact(p) || slices.ContainsFunc(p.Key, func(name string) bool { return p.Shape.Column(name).Nullable }) {
		return false
	}
	switch t := reflect.TypeFor[K](); {
	case l.inParts(p):
		return true
	case reflect.PointerTo(t).NumMethod() > 0: // it may scan itself
		return false
	case t.Kind() == reflect.String:
		return c.Class == shape.Text || c.Class == shape.UUID
	default:
		return t.Kind() >= reflect.Int && t.Kind() <= reflect.Int64 && c.Class == shape.Integer && !c.Unsigned && c.Size <= t.Bits()
	}
}

// Columns implements [Rows].
func (l *List[K, Composite]) Columns(b *stmt.Builder, p *stmt.Plan) {
	if l.inParts(p) {
		l.reader = NewReader(p)
		l.own = l.reader.Targets()
		l.reader.Columns(b)
		return
	}
	c := p.Shape.Column(p.Key[0])
	l.own = []any{c.Target(&l.key)}
	b.Selected(c, p.Key[0], reflect.TypeFor[K](), false).SQL(" AS rowlatch_key")
}

// Add implements [Rows].
func (l *List[K, Composite]) Add(scan func(...any) error, first []any) (int, error) {
	l.key = *new(K) // a Scanner may reuse the memory of the last key
	err := scan(append(slices.Clip(first), l.own...)...)
	if raw, ok := any(&l.key).(*sql.RawBytes); ok { // which is the driver's buffer
		*raw = slices.Clone(*raw)
	}
	if l.reader != nil {
		l.key = any(Composite(l.reader.Values())).(K)
	}
	l.keys = append(l.keys, l.key)
	return len(l.keys) - 1, err
}

// Deliver stores the keys at the given places in l.Dest.
func (l *List[K, Composite]) Deliver(places []int) { *l.Dest = l.At(places) }

// At returns the keys at the given places, or nil if there are none.
func (l *List[K, Composite]) At(places []int) []K {
	keys := slices.Grow([]K(nil), len(places))
	for _, place := range places {
		keys = append(keys, l.keys[place])
	}
	return keys
}
