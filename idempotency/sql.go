package idempotency

import (
	"bytes"
	"cmp"
	"context"
	"strconv"
	"time"

	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/dialect"
	"github.com/rowlatch/rowlatch/internal/schema"
	"github.com/rowlatch/rowlatch/internal/stmt"
)

// Times are the server's Clock. It stands still while a statement waits, which
// can only make a row look younger than it is.

// backend has the statements that differ between dialects.
type backend struct {
	// peek reads the committed row, outside a transaction and without waiting. It
	// also says if it can tell that a transaction has the row locked.
	peek func(attempt, context.Context, *conn.Handle) (_ *row, locked bool, _ error)
	// upsert inserts the key's row, or takes it over if it is free. It reports true
	// if it knows that it did. Otherwise the row's claim tells.
	upsert func(attempt, context.Context, *conn.Handle) (bool, error)
	// insert, if set, is an upsert that fails with errNotNew if the key has a row. With insertsUnread
	// it waits as well as a peek and an upsert do together, and can go first.
	insert        func(attempt, context.Context, *conn.Handle) error
	insertsUnread bool
	// literals is set where to bind a value in a transaction costs a round trip.
	literals bool
	// awaited, if set, is true where others can see a commit that its synchronous standby does not have.
	awaited string
}

func (o options) table(d *dialect.Dialect) string { return d.Quote(o.schema, schema.IdempotencyTable) }

// where appends the test for e's row.
func (e *entry) where(b *stmt.Builder) *stmt.Builder {
	return b.SQL(" WHERE scope = ").Arg([]byte(e.scope)).SQL(" AND request_key = ").Arg([]byte(e.key))
}

// maxLiteral is the size of the largest value that is worth sending at twice its length.
const maxLiteral = 4 << 10

// bytes appends v, bound or as hexadecimal digits, which cannot be read as SQL.
func (e *entry) bytes(b *stmt.Builder, v []byte) *stmt.Builder {
	if e.sql.literals && len(v) <= maxLiteral {
		return b.SQL(stmt.Hex(v))
	}
	return b.Arg(v)
}

// read returns the key's row, or nil.
func (e *entry) read(ctx context.Context, h *conn.Handle, lock string) (*row, error) {
	d := h.Dialect()
	q := e.where(stmt.New(d).SQL("SELECT fingerprint, claim, result, claimed_until <= " + d.Clock +
		", expires_at <= " + d.Clock + ", " + cmp.Or(e.sql.awaited, "FALSE") + " FROM " + e.table(d))).SQL(lock).Query()
	var r row
	n, err := h.Read(ctx, q, conn.Into(&r.fingerprint, &r.claim, &r.result, &r.lapsed, &r.expired, &r.awaited))
	if n == 0 || err != nil {
		return nil, err
	}
	return &r, nil
}

// peekUnlocked is a peek that cannot tell if the row is locked.
func (a attempt) peekUnlocked(ctx context.Context, h *conn.Handle) (*row, bool, error) {
	r, err := a.read(ctx, h, "")
	return r, false, err
}

// take inserts the key's row, or makes it ours if it is [entry.free]. Otherwise
// it returns the row, which it has locked, so that [Prune] cannot remove it
// in between. It waits for another transaction's row until the deadline at most,
// and leaves no setting behind in the session.
//
// The row's times are set later, by a statement that has not waited.
func (a attempt) take(ctx context.Context, tx *conn.Handle) (ours bool, _ *row, err error) {
	if ours, err = a.sql.upsert(a, ctx, tx); ours || err != nil {
		return ours, nil, err
	}
	r, err := a.read(ctx, tx, tx.Dialect().Locks[dialect.LockUpdate])
	return r != nil && bytes.Equal(r.claim, a.claim[:]), r, err
}

const columns = " (scope, request_key, fingerprint, claim, claimed_until, expires_at) "

// provisional returns a row's two times until it is held or completed, so that a
// nested call in the same transaction finds the key in progress. They are a day
// ahead and not for ever, in case the work commits the row, as DDL does on MySQL.
func provisional(d *dialect.Dialect) string { return later(d, day) + ", " + later(d, day) }

func later(d *dialect.Dialect, by time.Duration) string {
	return d.Clock + " + " + strconv.FormatInt(by.Microseconds(), 10)
}

func (a attempt) args() []any {
	return []any{[]byte(a.scope), []byte(a.key), a.fingerprint[:], a.claim[:]}
}

// onConflict returns an upsert of values, for a server that has ON CONFLICT.
func (a attempt) onConflict(d *dialect.Dialect, values string) string {
	return "INSERT INTO " + a.table(d) + " AS t" + columns + values + ` ON CONFLICT (scope, request_key) DO UPDATE
		SET fingerprint = excluded.fingerprint, claim = excluded.claim, result = NULL,
			claimed_until = excluded.claimed_until, expires_at = excluded.expires_at
		WHERE t.expires_at <= ` + d.Clock + `
			OR t.result IS NULL AND t.claimed_until <= ` + d.Clock + ` AND t.fingerprint = excluded.fingerprint`
}

// hold starts the TTL of e's claim. The row outlives the claim by the retention.
func (e *entry) hold(ctx context.Context, h *conn.Handle) error {
	b := e.update(h).SQL("claimed_until = ")
	e.after(b, e.ttl).SQL(", expires_at = ")
	return e.fenced(ctx, h, e.after(b, e.ttl+e.retention))
}

// store completes e's claim.
func (e *entry) store(ctx context.Context, h *conn.Handle, result []byte) error {
	return e.fenced(ctx, h, e.storing(h, result))
}

func (e *entry) storing(h *conn.Handle, result []byte) *stmt.Builder {
	b := e.bytes(e.update(h).SQL("result = "), result).SQL(", claimed_until = 0, expires_at = ")
	return e.after(b, e.retention)
}

// release expires e's claim. A DELETE would deadlock the inserts waiting for it on MySQL.
func (e *entry) release(ctx context.Context, h *conn.Handle) error {
	return e.fenced(ctx, h, e.update(h).SQL("claim = ").Arg(make([]byte, len(e.claim))).SQL(", claimed_until = 0, expires_at = 0"))
}

func (e *entry) update(h *conn.Handle) *stmt.Builder {
	return stmt.New(h.Dialect()).SQL("UPDATE " + e.table(h.Dialect()) + " SET ")
}

func (e *entry) after(b *stmt.Builder, d time.Duration) *stmt.Builder {
	if e.sql.literals {
		return b.SQL(later(b.Dialect, d))
	}
	return b.SQL(b.Dialect.Clock + " + ").Arg(d.Microseconds())
}

// fenced runs an update only on a row that e has claimed and not completed.
// Each such update changes a value, so MySQL counts the row.
func (e *entry) fenced(ctx context.Context, h *conn.Handle, update *stmt.Builder) error {
	res, err := h.Write(ctx, e.fence(update).Query(), nil)
	if err == nil && res.Rows == 0 {
		return ErrClaimLost
	}
	return err
}

func (e *entry) fence(b *stmt.Builder) *stmt.Builder {
	e.bytes(b.SQL(" WHERE scope = "), []byte(e.scope))
	e.bytes(b.SQL(" AND request_key = "), []byte(e.key))
	return e.bytes(b.SQL(" AND claim = "), e.claim[:]).SQL(" AND result IS NULL")
}
