package write

import (
	"math/rand/v2"
	"slices"

	"github.com/rowlatch/rowlatch/internal/shape"
	"github.com/rowlatch/rowlatch/internal/stmt"
)

// MaxFirst bounds first versions, so that a row has a billion updates to go in 32 bits.
const MaxFirst = 1 << 30

// FirstVersion returns the Set of the version for the row that p inserts. If its key can have
// been another row's, that is random and below limit, so that no version of that row matches.
func FirstVersion(p *stmt.Plan, limit int64) *stmt.Spec {
	s := &stmt.Spec{Name: "Set", Kind: stmt.KindSet, Column: p.Version, Value: int64(1)}
	if slices.ContainsFunc(p.Key, func(name string) bool { c := p.Shape.Column(name); return c != nil && c.Fresh && leftToServer(p, c) }) &&
		p.Shape.Engine == "" {
		return s
	}
	if c := p.Shape.Column(p.Version); c != nil {
		limit = c.Counts(2*limit) / 2
	}
	least := limit/64 + 2 // clear of the rows that start at 1
	s.Value = least + rand.Int64N(max(limit-least, 1))
	return s
}

// leftToServer reports whether p gives c no value, or one that stands for none.
func leftToServer(p *stmt.Plan, c *shape.Column) bool {
	s := p.Change(c.Name)
	if s == nil || !c.Serial || p.Dialect.TypedArgs {
		return s == nil
	}
	v := stmt.Plain(s.Value)
	return v == nil || v == int64(0) && !p.Dialect.Untyped && !p.Shape.KeepsZero
}
