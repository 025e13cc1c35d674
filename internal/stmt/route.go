package stmt

import (
	"slices"

	"github.com/rowlatch/rowlatch/internal/errs"
)

// CheckRoute refuses a sharded table whose key and scope do not choose one shard. Each shard could have a row with that key.
func (p *Plan) CheckRoute() error {
	for _, column := range p.Shape.ShardedBy {
		if !p.IsKey(column) && !slices.ContainsFunc(p.Scope, func(s *Spec) bool { return s.fixes() && p.Dialect.SameColumn(s.Column, column) }) {
			return p.Wrap(errs.Unsupported("Vitess shards the table by %s, and a key is unique only within a shard: "+
				"put that column in Table.Key, or give it one value in a Scope", errs.ShowName(column)))
		}
	}
	return nil
}

// routes reports whether a gateway must be able to read the value of column, and so can take no SQL around it.
func (p *Plan) routes(column string) bool {
	return p.Shape != nil && slices.ContainsFunc(p.Shape.Vindexed, func(name string) bool { return p.Dialect.SameColumn(name, column) })
}
