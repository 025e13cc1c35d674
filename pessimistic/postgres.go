package pessimistic

import (
	"context"
	"strconv"
	"time"

	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/dialect"
	"github.com/rowlatch/rowlatch/internal/stmt"
)

// lockPostgres locks above the sort in every plan, so the order is the key's
// however the rows are found.
func (l *locker) lockPostgres(ctx context.Context) error {
	locks := l.plan.Dialect.Locks
	suffix := l.suffix(locks[dialect.LockUpdate], locks[dialect.LockShared])
	if !l.noWait && l.timeout == 0 {
		return l.readSorted(ctx, suffix)
	}
	// Giving up is an error, which outside a savepoint would cost the transaction.
	// The savepoint's rollback also restores lock_timeout.
	return l.tx.Transact(ctx, conn.TxOptions{}, func(ctx context.Context, _ *conn.Handle) error {
		if l.timeout == 0 {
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
