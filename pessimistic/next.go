package pessimistic

import (
	"context"
	"errors"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/rowkey"
	"github.com/rowlatch/rowlatch/internal/rowlock"
	"github.com/rowlatch/rowlatch/internal/write"
)

// Next locks up to n rows that pass the guards, until tx ends, and returns
// their keys. It skips rows that other transactions hold, so no keys means that
// nothing is free, not that nothing is left. Before committing, change or delete
// each row so that it no longer passes. n is at most a million.
//
// K is a type that the driver can scan the key into, or [rowlatch.Key] for a
// composite key. clauses are guards, a [rowlatch.Scope] and [rowlatch.OrderBy],
// without which the order is the server's choice.
//
// MySQL and MariaDB lock every row that they read on the way. Give them an index
// on the guards' columns followed by those of the order. So as not to hold off
// inserts there, call Next first in its transaction, or use READ COMMITTED.
func Next[K any](ctx context.Context, tx *rowlatch.DB, table rowlatch.Table, n int, clauses ...rowlatch.Clause) ([]K, error) {
	h := (*conn.Handle)(tx)
	const op = "pessimistic.Next"
	p, keys := write.Plan(h, table, op, rowlock.NextClauses, clauses), new(rowkey.List[K, rowlatch.Key])
	if p.Err == nil && !keys.Fits(p) {
		return nil, p.Wrap(errors.New("the key has several columns: call pessimistic.Next[rowlatch.Key]"))
	}
	found, err := rowlock.Next(ctx, rowlock.Request{Op: op, Event: "pessimistic.next", Tx: h, Plan: p, Rows: keys}, n)
	return keys.At(found), err
}
