package write

import (
	"context"
	"slices"

	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/dialect"
	"github.com/rowlatch/rowlatch/internal/rowkey"
	"github.com/rowlatch/rowlatch/internal/shape"
	"github.com/rowlatch/rowlatch/internal/stmt"
)

// lineUp has those who insert one key go one at a time, if wanted, where they cannot see each other's rows.
func (in *insertion) lineUp(ctx context.Context, tx *conn.Handle, wanted bool) error {
	p := in.plan
	if !wanted || !p.Dialect.TxAdvisoryLocks {
		return nil
	}
	b := p.New().SQL("SELECT pg_advisory_xact_lock(").Arg(int64(dialect.ReservedKeys << 20)).SQL("::int, hashtext(concat_ws(',', to_regclass(")
	b.Arg(p.Dialect.Quote(p.Schema, p.Name)).SQL("::text)::oid, ").Arg(rowkey.Text(p.Bound(in.Row))).SQL("::text)))")
	// The server's table of locks is small, and an import is not to fill it.
	b.SQL(" WHERE set_config('rowlatch.key_locks', (concat('0', current_setting('rowlatch.key_locks', true))::int + 1)::text, true)::int <= 64")
	return p.Wrap(tx.Exec(ctx, b.Query()))
}

// needsSoleCheck reports whether the table would take a second row with the same key. An index
// that has further columns, like a tenant's, decides for itself, unless the key is a number
// that the server makes, and so meant to be unique alone.
func needsSoleCheck(p *stmt.Plan) bool {
	if p.Unique() {
		return false
	}
	if slices.ContainsFunc(p.Key, func(name string) bool { c := p.Shape.Column(name); return c != nil && c.Timed }) {
		return true // the index takes each spelling of an instant for another
	}
	generated := slices.ContainsFunc(p.Key, func(name string) bool { c := p.Shape.Column(name); return c != nil && c.Serial })
	return !slices.ContainsFunc(p.Shape.Indexes, func(x shape.Index) bool {
		whole := x // which rows it leaves out is the table's choice
		whole.Partial = len(x.Columns) == 0
		return p.Shape.Covers(whole, p.IsKey) || !generated && len(x.Columns) > len(p.Key) && p.Shape.Covers(x, func(string) bool { return true }) &&
			!slices.ContainsFunc(p.Key, func(key string) bool {
				return !slices.ContainsFunc(x.Columns, func(name string) bool { return p.Dialect.SameColumn(name, key) })
			})
	})
}
