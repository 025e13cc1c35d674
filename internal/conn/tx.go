package conn

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/rowlatch/rowlatch/internal/dialect"
	"github.com/rowlatch/rowlatch/internal/errs"
)

// Cleanup returns the context for a rollback, which runs even if ctx has ended.
func Cleanup(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
}

// TxOptions configure [Handle.Transact].
type TxOptions struct {
	Isolation sql.IsolationLevel
	// ReadCommitted asks for that level in a new transaction, and takes any in a savepoint.
	// It gets REPEATABLE READ from a server that would refuse its writes otherwise, and the session's level in a sharded keyspace.
	ReadCommitted bool
	Attempts      int      // 0 means DefaultAttempts
	Count         *Outcome // if not nil, the attempts and conflicts are added to it
	// Holder is set if the function runs a user's, who has not asked for a transaction: see [budget].
	Holder bool
	// Brisk asks for a [BriskTx]. The function must then send a statement of ours before it runs a user's code.
	Brisk bool
	// Marked says that the function calls [Handle.Undoable] right after its first statement, if at all.
	// A [BriskTx] then sends the savepoint with that statement.
	Marked bool
	// Bounded is for a transaction that locks rows which other processes need. Each of its waits for a lock
	// fails after a second, and the server drops it once it has been idle for five, as when its process is frozen.
	Bounded bool
	// Yields is for a function that only writes, and can run any number of times. If it is given the
	// pool's last connection it is Bounded, and joins the line again when a wait runs out.
	Yields bool
	// Scatters lets a gateway take it to several shards, of which some may commit and others not.
	Scatters bool
	// Abandons is for a function that gives up a wait by ending its context. A gateway would
	// go on waiting, with the transaction's rows locked, so there it is Bounded.
	Abandons bool
	// Patient spares a gateway the limit on waits that Bounded asks for, to set which it would ask a shard of its own choice.
	Patient bool
	// Queued, if set, is called once the transaction has waited a while for a seat. An error from it ends the wait.
	Queued func() error

	seated bool // the caller has its seat
}

func (o TxOptions) level(server dialect.Server) sql.IsolationLevel {
	switch {
	case !o.ReadCommitted && (o.Isolation != sql.LevelDefault || !server.DirtyReads):
		return o.Isolation
	case server.LogsStatements:
		return sql.LevelRepeatableRead
	case server.Sharded("") && !server.DirtyReads: // to set a level, vtgate would ask a shard of its own choice
		return sql.LevelDefault
	}
	return sql.LevelReadCommitted
}

// CheckIsolation refuses a level that not every server has. option names it in the error.
func CheckIsolation(option string, level sql.IsolationLevel) error {
	switch level {
	case sql.LevelDefault, sql.LevelReadUncommitted, sql.LevelReadCommitted, sql.LevelRepeatableRead, sql.LevelSerializable:
		return nil
	}
	return errs.Unsupported("%s(%v): use Read Committed, Repeatable Read or Serializable", option, level)
}

// TxFunc is the body of a transaction.
type TxFunc func(ctx context.Context, tx *Handle) error

// Transact runs fn in a transaction, and again after a retryable failure. In a
// transaction it is a savepoint, tried once.
func (h *Handle) Transact(ctx context.Context, opts TxOptions, fn TxFunc) error {
	if err := h.Err(); err != nil {
		return err
	}
	if h.tx != nil {
		if err := h.allows(opts.Isolation); err != nil {
			return err
		}
		return Retry(ctx, h, opts.Count, func() error { return h.savepoint(ctx, fn) })
	}
	var hooks []func()
	fn = h.watchingSnapshot(opts, fn)
	policy := Attempts(opts.Attempts)
	if opts.Attempts == 0 {
		policy.Attempts, policy.waits = DefaultAttempts, defaultWaits
	}
	err := policy.Run(ctx, opts.Count, IsRetryable, func() (err error) {
		hooks, err = h.seated(ctx, opts, fn)
		return err
	})
	slices.Reverse(hooks) // golangci-lint crashes on a defer in a loop over slices.Backward
	for _, hook := range hooks {
		defer hook() // so that one which panics does not cost the others their turn
	}
	return err
}

// seated is [Handle.attempt] within the pool's budget.
func (h *Handle) seated(ctx context.Context, opts TxOptions, fn TxFunc) (hooks []func(), err error) {
	switch {
	case opts.seated || h.Pool() == nil:
	case opts.Holder:
		seat, err := h.sitOr(ctx, holder, nil, opts.Queued)
		if err != nil {
			return nil, errs.Wrap("begin", err)
		}
		defer seat.leave()
		ctx, fn = context.WithValue(ctx, functionKey{}, true), seat.watching(fn)
	default:
		err = h.inLine(ctx, opts, func(opts TxOptions) (err error) {
			hooks, err = h.seated(ctx, opts, fn)
			return err
		})
		return hooks, err
	}
	Holding(func() { hooks, err = h.attempt(ctx, opts, fn) })
	return hooks, err
}

// attempt returns the hooks to run if the transaction committed.
func (h *Handle) attempt(ctx context.Context, opts TxOptions, fn TxFunc) (_ []func(), err error) {
	var server dialect.Server
	if h.dialect.VariedTransactions {
		if server, err = h.Server(ctx); err != nil {
			return nil, errs.Wrap("begin", err)
		}
	}
	level := opts.level(server)
	if h.busy != nil {
		// database/sql would begin again, and so commit the transaction that is open.
		if !h.busy.CompareAndSwap(false, true) {
			return nil, errBusy
		}
		defer h.busy.Store(false)
	}
	begun, err := h.begin(ctx, server, level, opts)
	if err != nil {
		return nil, errs.Wrap("begin", annotate(ctx, err))
	}
	if server.SilentAborts {
		begun = begun.(Checker).Checked()
	}
	if server.SavepointsHideAborts {
		fn = witnessed(fn)
	}
	tx := h.on(begun, &Transaction{driver: begun, dialect: h.dialect, owned: true, routed: server.Gateway, level: level, ended: make(chan struct{})})
	defer close(tx.tx.ended)
	tx.origin = h
	if brisk, ok := begun.(BriskTx); ok && opts.Marked {
		brisk.AfterFirst(firstMark)
		tx.tx.marked.Store(true)
	}
	committing := false
	defer func() {
		tx.tx.end(errTxEnded)
		if !committing {
			rollback(ctx, begun)
		}
	}()

	if opts.Bounded && !server.Gateway {
		if err := tx.bound(ctx); err != nil {
			return nil, errs.Wrap("begin", err)
		}
	}
	if err := tx.outcome(ctx, fn(ctx, tx)); err != nil {
		if server.Gateway { // the user's own SQL may have met it
			err = explainGateway(err)
		}
		return nil, err
	}
	if tx.tx.userHasLock.Load() {
		if err := tx.Confine(ctx); err != nil {
			return nil, errs.Wrap("commit", err)
		}
	}
	if ctx.Err() != nil {
		return nil, errs.Wrap("commit", Cancelled(ctx))
	}
	if err := tx.tx.unended(nil); err != nil {
		return nil, err
	}
	committing = true
	if err = tx.commit(ctx); err == nil {
		tx.tx.committed.Store(true)
		return tx.tx.pendingHooks(), nil
	}
	if err = annotate(ctx, err); unanswered(err) || dialect.Cancelled.Has(err) && !errs.Has[notSent](err) {
		err = errs.Unknown(err)
	}
	return nil, errs.Wrap("commit", err)
}

// outcome returns the error of a transaction's body, with the reason for a
// rollback that the body swallowed or hid.
func (h *Handle) outcome(ctx context.Context, err error) error {
	if err == nil {
		return h.tx.err()
	}
	switch lost := h.tx.lostRace(); {
	case lost != nil && !IsRetryable(err):
		return fmt.Errorf("%w; then: %w", lost, err)
	case ctx.Err() == nil:
		return err
	// The end of ctx has set off the rollback, and database/sql has told the body only of that.
	case err == context.Canceled: //nolint:errorlint // a wrapped one has more to say, and is kept below
		return Cancelled(ctx)
	case errors.Is(err, context.Canceled), errors.Is(err, sql.ErrTxDone), errors.Is(err, driver.ErrBadConn):
		return annotate(ctx, err)
	}
	return err
}

// rollback has no error to report: a transaction that is not committed is
// undone by the server in the end, whatever becomes of this request.
func rollback(ctx context.Context, tx Tx) {
	ctx, cancel := Cleanup(ctx)
	defer cancel()
	_ = tx.Rollback(ctx)
}

// Pipeliner is a [Pool] whose driver can send several statements in one round trip.
type Pipeliner interface {
	// Pipelines reports whether Pipeline may be used.
	Pipelines() bool
	// Pipeline borrows a connection. Its first statement begins a READ COMMITTED
	// transaction and its first write commits that, each in one round trip. From
	// then on it is a plain connection. end rolls back what is open, and gives the
	// connection back.
	Pipeline(ctx context.Context) (_ Beginner, end func(context.Context), _ error)
}

// Preparer is a [Pool] that may keep statements prepared on its connections.
type Preparer interface {
	// Prepared returns the pool with transactions that use those statements too.
	// It suits only transactions that run none of a user's SQL: a prepared
	// statement keeps to the database that it was prepared in, whatever USE says.
	Prepared() Beginner
}

// Privately is [Handle.Transact] for a function that runs none of a user's SQL, and [TxOptions.Yields].
func Privately(ctx context.Context, h *Handle, opts TxOptions, fn TxFunc) error {
	opts.Yields = true
	return h.prepared().Transact(ctx, opts, fn)
}

func (h *Handle) prepared() *Handle {
	if p, ok := h.driver.(Preparer); ok {
		return h.on(p.Prepared(), nil)
	}
	return h
}
