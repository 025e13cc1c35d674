package idempotency

import (
	"context"
	"time"

	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/dialect"
	"github.com/rowlatch/rowlatch/internal/stmt"
)

var mysql = backend{peek: attempt.peekMySQL, upsert: attempt.upsertMySQL, insert: attempt.insertMySQL, literals: true}

func (a attempt) peekMySQL(ctx context.Context, h *conn.Handle) (r *row, locked bool, err error) {
	if r, err = a.read(ctx, h, a.server.ShareLock+" NOWAIT"); !dialect.LockTimeout.Has(err) && !conn.IsRetryable(err) {
		return r, false, err
	}
	// A transaction that replays locks the row too. This read is READ COMMITTED
	// whatever the session's level, so that it sees no result that may roll back.
	err = h.Transact(ctx, conn.TxOptions{ReadCommitted: true}, func(ctx context.Context, tx *conn.Handle) (err error) {
		r, err = a.read(ctx, tx, "")
		return err
	})
	return r, true, err
}

// upsertMySQL holds whether assignments run from left to right or, under SIMULTANEOUS_ASSIGNMENT, at
// once: the row is ours if it is free or has just been given our claim. The count of rows depends on clientFoundRows,
// so it does not show whose the row is.
//
// InnoDB deadlocks two inserts that wait for a third which rolls back. MariaDB
// is told not to wait. MySQL has only a session setting for that, which a
// cancelled transaction would carry back to the pool; so there [attempt.peekMySQL]
// keeps most duplicates from coming here, a deadlock among the rest is retried,
// and one that waits too long is cancelled.
func (a attempt) upsertMySQL(ctx context.Context, tx *conn.Handle) (bool, error) {
	d := tx.Dialect()
	ours := "claim = VALUES(claim) OR expires_at <= " + d.Clock +
		" OR result IS NULL AND claimed_until <= " + d.Clock + " AND fingerprint = VALUES(fingerprint)"
	q := stmt.Query{Args: a.args(), SQL: "INSERT INTO " + a.table(d) + columns + "VALUES (?, ?, ?, ?, " + provisional(d) + `)
		ON DUPLICATE KEY UPDATE
			claim = IF(` + ours + `, VALUES(claim), claim),
			fingerprint = IF(` + ours + `, VALUES(fingerprint), fingerprint),
			result = IF(` + ours + `, NULL, result),
			claimed_until = IF(` + ours + `, VALUES(claimed_until), claimed_until),
			expires_at = IF(` + ours + `, VALUES(expires_at), expires_at)`}
	return false, a.writeMySQL(ctx, tx, q)
}

func (a attempt) insertMySQL(ctx context.Context, tx *conn.Handle) error {
	d := tx.Dialect()
	b := stmt.New(d).SQL("INSERT INTO " + a.table(d) + columns + "VALUES (")
	for _, v := range [][]byte{[]byte(a.scope), []byte(a.key), a.fingerprint[:], a.claim[:]} {
		a.bytes(b, v).SQL(", ")
	}
	err := a.writeMySQL(ctx, tx, b.SQL(provisional(d)+")").Query())
	if dialect.Duplicate.Has(err) {
		return errNotNew
	}
	return err
}

// writeMySQL bounds the wait for another transaction's row, as [attempt.upsertMySQL] describes.
func (a attempt) writeMySQL(ctx context.Context, tx *conn.Handle, q stmt.Query) error {
	if a.server.StatementWaits {
		q.SQL = "SET STATEMENT innodb_lock_wait_timeout = 0 FOR " + q.SQL
		_, err := tx.Write(ctx, q, nil)
		return err
	}
	bounded, cancel := context.WithTimeout(ctx, max(time.Until(a.deadline), grace))
	defer cancel()
	_, err := tx.Write(bounded, q, nil)
	if err != nil && bounded.Err() != nil && ctx.Err() == nil {
		return errBusy
	}
	return err
}
