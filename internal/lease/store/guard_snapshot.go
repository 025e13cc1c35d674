package store

import (
	"context"
	"slices"
	"strconv"
	"sync"

	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/dialect"
	"github.com/rowlatch/rowlatch/internal/errs"
	"github.com/rowlatch/rowlatch/internal/stmt"
)

// A guard passes only in a transaction whose snapshot shows the grant. That snapshot shows all that earlier
// holders wrote under their guards, since the grant waited for those transactions to end.
//
// On PostgreSQL and SQLite the condition itself reads the snapshot, and what is left is to tell an old one
// from a lost lease. On MySQL the condition reads the current row, so the snapshot takes a read of its own.

// entered is this package's part of a transaction's state.
type entered struct {
	mu     sync.Mutex
	grants []*Grant
}

// Enter readies tx for g, once, or refuses it. It is part of write.TxGuard.
func (g *Guard) Enter(ctx context.Context, tx *conn.Handle) error {
	d := tx.Dialect()
	if d != g.Store.dialect || d.RowLocks && !d.WritesPastSnapshot {
		return nil
	}
	e := conn.Part[entered](tx.Tx().State())
	e.mu.Lock()
	defer e.mu.Unlock()
	if slices.Contains(e.grants, g.Grant) {
		return nil
	}
	var err error
	if !d.RowLocks {
		err = g.lockDatabase(ctx, tx)
	} else if err = g.checkSnapshot(ctx, tx); err == nil {
		err = g.announce(ctx, tx, len(e.grants))
	}
	if err == nil {
		e.grants = append(e.grants, g.Grant)
	}
	return err
}

// lockDatabase takes SQLite's write lock for a wrapped transaction, which it gets only if its snapshot is the latest.
func (g *Guard) lockDatabase(ctx context.Context, tx *conn.Handle) error {
	if tx.Origin() != nil {
		return nil
	}
	err := tx.Unhooked().Exec(ctx, stmt.Text("DELETE FROM "+g.Store.leases+" WHERE 0"))
	if dialect.Conflict.Has(err) {
		return errs.Wrap("another has the database or has written since this transaction's snapshot: "+
			"take the lease before the transaction begins, and begin that with _txlock=immediate", err)
	}
	return err
}

// checkSnapshot is for a server whose guards see past the snapshot.
func (g *Guard) checkSnapshot(ctx context.Context, tx *conn.Handle) error {
	if !tx.BeganBefore(g.Since) {
		return nil
	}
	var shown bool
	err := tx.Peek(ctx, func() (err error) {
		shown, err = g.shown(ctx, tx)
		return err
	})
	if shown || err != nil {
		return err
	}
	if tx.Origin() == nil { // it may have no snapshot at all, and be in a database that never had the lease
		switch passed, err := g.passes(ctx, tx); {
		case dialect.Conflict.Has(err): // MariaDB's snapshot isolation
			return errs.Wrap(g.older().Error(), err)
		case err != nil:
			return err
		case !passed:
			return g.Refuse()
		}
	}
	return g.older()
}

// RefuseIn returns the error for a condition that was false in tx. It is part of write.TxGuard.
func (g *Guard) RefuseIn(ctx context.Context, tx *conn.Handle) error {
	if d := tx.Dialect(); !d.RowLocks || d.WritesPastSnapshot || g.Ready() != nil {
		return g.Refuse()
	}
	var repeats bool
	_, err := tx.Unhooked().Read(ctx, stmt.Text("SELECT "+dialect.KeepsSnapshotSQL), conn.Into(&repeats))
	shown := !repeats
	if err == nil && repeats {
		shown, err = g.shown(ctx, tx)
	}
	switch {
	case err != nil:
		return errs.Wrap("check lease "+errs.Show(g.Grant.Names[0]), err)
	case !shown:
		return g.older()
	}
	return g.Refuse()
}

// shown reports whether a plain read in tx shows the grant, or a later one.
func (g *Guard) shown(ctx context.Context, tx *conn.Handle) (bool, error) {
	q := g.Store.query("SELECT count(*) FROM " + g.Store.leases + " l WHERE l.slot = " + strconv.Itoa(g.Grant.Slot) + " AND l.token >= ")
	var n int64
	_, err := tx.Unhooked().Read(ctx, q.int(g.Grant.Token).sql(" AND l.name = ").text(g.Grant.Names[0]).Query(), conn.Into(&n))
	return n > 0, err
}

func (g *Guard) older() error { return conn.OlderSnapshot("lease " + errs.Show(g.Grant.Names[0])) }
