package optimistic

import (
	"context"
	"slices"
	"strconv"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/rowlock"
	"github.com/rowlatch/rowlatch/internal/stmt"
)

// Lock is pessimistic.Lock, and returns the rows as they are once locked: rows[i] is the row of
// keys[i]. [Store.Save] accepts their versions until tx ends. A composite key is a [rowlatch.Key].
//
// keys may be in any order or be empty, and the limit is 1,000. Keys that repeat, or that the
// server takes for equal, each get a copy of the one row, and to save one copy outdates the others.
//
// clauses are pessimistic.NoWait, Timeout and Shared, a [rowlatch.Scope], and guards, which every row
// must pass. A missing row is [rowlatch.ErrNotFound]. With an error, Lock returns no rows.
//
// It never returns a row from an older snapshot. Where pessimistic.Lock has [rowlatch.InTx] run its
// function again, or returns an error that [rowlatch.IsRetryable] reports, so does Lock.
func (s *Store[T]) Lock(ctx context.Context, tx *rowlatch.DB, keys []any, clauses ...rowlatch.Clause) ([]T, error) {
	return s.locked(tx, "Store.Lock", "optimistic.lock", rowlock.LockClauses, clauses, func(r rowlock.Request) ([]int, error) { return rowlock.Lock(ctx, r, keys) })
}

// Next is pessimistic.Next, and returns the rows in place of their keys. It locks up to n rows that
// pass the guards, until tx ends, and skips those that other transactions hold. So no rows means that
// nothing is free, not that nothing is left. Before committing, change or delete each row so that it no longer passes.
//
// clauses are guards, a [rowlatch.Scope] and [rowlatch.OrderBy], without which the order is the
// server's choice. n is at most a million. The rows are current, as those of [Store.Lock] are.
//
// So as not to hold off inserts on MySQL and MariaDB, call Next first in its transaction, or use READ COMMITTED.
func (s *Store[T]) Next(ctx context.Context, tx *rowlatch.DB, n int, clauses ...rowlatch.Clause) ([]T, error) {
	return s.locked(tx, "Store.Next", "optimistic.next", rowlock.NextClauses, clauses, func(r rowlock.Request) ([]int, error) { return rowlock.Next(ctx, r, n) })
}

// locked returns the rows that lock has read, at the places that it gives.
func (s *Store[T]) locked(tx *rowlatch.DB, op, event string, accept stmt.Kind, clauses []rowlatch.Clause, lock func(rowlock.Request) ([]int, error)) ([]T, error) {
	r, err := s.request(tx, op, accept, clauses)
	if err != nil {
		return nil, err
	}
	read := &rowList[T]{request: r}
	places, err := lock(rowlock.Request{Op: op, Event: event, Tx: r.db, Plan: r.plan, Rows: read, Whole: true})
	if err != nil || len(places) == 0 {
		return nil, err
	}
	rows, given := make([]T, len(places)), make([]bool, len(read.rows))
	for i, place := range places {
		if given[place] {
			r.copy(fields(&rows[i]), fields(read.rows[place]))
		} else {
			rows[i], given[place] = *read.rows[place], true
		}
	}
	return rows, nil
}

// rowList collects whole rows from the statements that lock them.
type rowList[T any] struct {
	*request
	rows []*T
}

// Columns implements rowkey.Rows. Without an alias, PostgreSQL would take a column that is read as text for the one to sort by.
func (l *rowList[T]) Columns(b *stmt.Builder, _ *stmt.Plan) {
	l.fit()
	for i, c := range l.columns {
		b.Sep(i, ", ").Selected(c.Stored, c.Name, c.Type(), c.Listed()).SQL(" AS rowlatch_" + strconv.Itoa(i))
	}
}

// Add implements rowkey.Rows.
func (l *rowList[T]) Add(scan func(...any) error, first []any) (int, error) {
	row := new(T)
	own, targets := l.targets(fields(row), nil)
	if err := scan(slices.Concat(first, targets)...); err != nil {
		return 0, err
	}
	l.finish(fields(row), own)
	l.rows = append(l.rows, row)
	return len(l.rows) - 1, nil
}
