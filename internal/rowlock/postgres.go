package rowlock

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"time"

	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/dialect"
	"github.com/rowlatch/rowlatch/internal/stmt"
)

// lockPostgres first tries a statement that locks nothing above READ COMMITTED, which saves asking for the level.
//
// Above it, the snapshot is older than the lock. The server refuses a row that has been changed since,
// but not one that has only been locked, whose holder may have written other rows. That is done here.
func (l *locker) lockPostgres(ctx context.Context) error {
	l.onlyIf = " AND NOT " + dialect.KeepsSnapshotSQL
	err := l.waitPostgres(ctx)
	if l.onlyIf = ""; err != nil || slices.ContainsFunc(l.targets, func(t *target) bool { return t.held > 0 }) {
		return err
	}
	var repeats bool
	if _, err := l.tx.Unhooked().Read(ctx, stmt.Text("SELECT "+dialect.KeepsSnapshotSQL), conn.Into(&repeats)); err != nil || !repeats {
		return err
	}
	preceded, err := l.preceded(ctx, lockedSinceSQL)
	if dialect.CodeOf(err) != (dialect.Code{}) && !conn.IsRetryable(err) && !dialect.LockTimeout.Has(err) { // as on a view, or with grants on single columns
		preceded, err = l.preceded(ctx, "FALSE")
	}
	busy := dialect.LockTimeout.Has(err)
	if err == nil || busy {
		err = l.waitPostgres(ctx) // so that the next attempt does not meet the same holder
	}
	switch {
	case err == nil && busy:
		return conn.Waited(errPreceded)
	case err == nil && preceded:
		return conn.Outdated(errPreceded)
	}
	return err
}

var errPreceded = errors.New("another transaction has held a row since this one's snapshot, which hides what that wrote: use READ COMMITTED")

// lockedSinceSQL is true of a row whose last locker committed after the snapshot. xmax has the low half of
// that transaction's id, which is made whole by counting on from the oldest id that the snapshot does not show.
const lockedSinceSQL = `(SELECT CASE WHEN xmax::text = '0' OR ahead >= 1 << 30 OR txid_visible_in_snapshot(oldest + ahead, txid_current_snapshot()) THEN FALSE
		ELSE txid_status(oldest + ahead) IS NOT DISTINCT FROM 'committed' END
	FROM txid_snapshot_xmin(txid_current_snapshot()) oldest, LATERAL (SELECT (xmax::text::bigint - oldest) & 4294967295) rowlatch_xid (ahead))`

// preceded locks the rows without waiting, and reports whether one passes test.
func (l *locker) preceded(ctx context.Context, test string) (preceded bool, err error) {
	p, locks := l.plan, l.plan.Dialect.Locks
	b := p.WhereKeys(p.From(p.New().SQL("SELECT "+test)), l.keys()).
		SQL(Options{Shared: l.Shared, NoWait: true}.suffix(locks[dialect.LockUpdate], locks[dialect.LockShared]))
	err = l.tx.Transact(ctx, conn.TxOptions{}, func(ctx context.Context, _ *conn.Handle) error {
		return l.read(ctx, b, func(r conn.Row) error {
			var passes bool
			err := r.Scan(&passes)
			preceded = preceded || passes
			return err
		})
	})
	return preceded, err
}

// waitPostgres locks above the sort in every plan, so the order is the key's
// however the rows are found.
func (l *locker) waitPostgres(ctx context.Context) error {
	locks := l.plan.Dialect.Locks
	suffix := l.suffix(locks[dialect.LockUpdate], locks[dialect.LockShared])
	if !l.NoWait && l.Timeout == 0 {
		return l.readSorted(ctx, suffix)
	}
	// Giving up is an error, which outside a savepoint would cost the transaction.
	// The savepoint's rollback also restores lock_timeout.
	return l.tx.Transact(ctx, conn.TxOptions{}, func(ctx context.Context, _ *conn.Handle) error {
		if l.Timeout == 0 {
			return l.readSorted(ctx, suffix)
		}
		previous, err := l.swapLockTimeout(ctx, strconv.FormatInt(l.timeoutIn(time.Millisecond), 10))
		if err == nil {
			err = l.readSorted(ctx, suffix)
		}
		if err == nil {
			_, err = l.swapLockTimeout(ctx, previous)
		}
		return err
	})
}

func (l *locker) swapLockTimeout(ctx context.Context, value string) (previous string, err error) {
	b := stmt.New(l.plan.Dialect).SQL("SELECT old, set_config('lock_timeout', ").Arg(value).
		SQL(", true) FROM current_setting('lock_timeout') AS old")
	err = l.read(ctx, b, conn.Into(&previous, new(string)))
	return previous, err
}
