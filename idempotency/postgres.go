package idempotency

import (
	"context"
	"fmt"
	"time"

	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/dialect"
	"github.com/rowlatch/rowlatch/internal/stmt"
)

var postgres = backend{
	peek: attempt.peekUnlocked, upsert: attempt.upsertPostgres, insert: attempt.insertPostgres, insertsUnread: true,
	awaited: "current_setting('synchronous_standby_names') <> '' AND NOT pg_is_in_recovery()",
}

// awaitStandby returns once the standby has all that has been committed, and reports whether the key still has
// a row. Only a commit that has written to the log waits, and the weakest row lock is such a write.
func (e *entry) awaitStandby(ctx context.Context, h *conn.Handle) (bool, error) {
	d := h.Dialect()
	res, err := h.Write(ctx, e.where(stmt.New(d).SQL("SELECT FROM "+e.table(d))).SQL(" FOR KEY SHARE").Query(), nil)
	return res.Rows > 0, err
}

func (a attempt) upsertPostgres(ctx context.Context, tx *conn.Handle) (bool, error) {
	d := tx.Dialect()
	return a.waitingInsert(ctx, tx, a.onConflict(d, keyValues+provisional(d)+settingTimeout))
}

func (a attempt) insertPostgres(ctx context.Context, tx *conn.Handle) error {
	d := tx.Dialect()
	ours, err := a.waitingInsert(ctx, tx, "INSERT INTO "+a.table(d)+columns+keyValues+provisional(d)+settingTimeout+" ON CONFLICT DO NOTHING")
	if err == nil && !ours {
		return errNotNew
	}
	return err
}

// The row of a [attempt.waitingInsert] is keyValues, its two times, and settingTimeout. That sets
// lock_timeout, to a value that depends on the old one only so as to come after the reading of it.
const (
	keyValues      = "SELECT $1::bytea, $2::bytea, $3::bytea, $4::bytea, "
	settingTimeout = " FROM prior WHERE set_config('lock_timeout', CASE WHEN timeout IS NOT NULL THEN $5::text END, true) IS NOT NULL"
)

// waitingInsert sets lock_timeout for its own statement, and puts the old value
// back if it takes the row. If it does not, the rollback puts it back.
func (a attempt) waitingInsert(ctx context.Context, tx *conn.Handle, insert string) (bool, error) {
	timeout := fmt.Sprintf("%dms", max(time.Until(a.deadline).Milliseconds(), 0)+1)
	res, err := tx.Write(ctx, stmt.Query{Args: append(a.args(), timeout), SQL: `
		WITH prior AS MATERIALIZED (SELECT current_setting('lock_timeout') AS timeout)
		` + insert + `
		RETURNING set_config('lock_timeout', (SELECT timeout FROM prior), true)`}, func(conn.Row) error { return nil })
	// A lock timeout that fires just as the lock is granted is reported as a cancellation.
	if dialect.TimeLimit.Has(err) && ctx.Err() == nil && !time.Now().Before(a.deadline) {
		err = errBusy
	}
	return err == nil && res.Rows > 0, err
}

// lastStore is an [entry.store] that travels with its transaction's COMMIT.
type lastStore struct{ pending bool }

// send divides by zero if the claim is lost, which keeps the COMMIT from running.
func (s *lastStore) send(e *entry, tx *conn.Handle, result []byte) {
	q := e.fence(e.storing(tx, result)).Query()
	q.SQL = "WITH stored AS (" + q.SQL + " RETURNING 1) SELECT 1 / count(*) FROM stored"
	s.pending = true
	tx.CommitAfter(conn.Statement{Query: q, Each: func(conn.Row) error { s.pending = false; return nil }})
}

// explain takes the error of the transaction.
func (s *lastStore) explain(e *entry, err error) error {
	const divisionByZero = "22012"
	if s.pending && dialect.CodeOf(err).Postgres == divisionByZero {
		return e.wrap(ErrClaimLost)
	}
	return err
}
