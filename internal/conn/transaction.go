package conn

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/rowlatch/rowlatch/internal/dialect"
	"github.com/rowlatch/rowlatch/internal/errs"
	"github.com/rowlatch/rowlatch/internal/stmt"
)

var errTxEnded = errors.New("rowlatch: the transaction has ended")

// Transaction is what the handles on one transaction share.
type Transaction struct {
	driver  Tx
	dialect *dialect.Dialect
	owned   bool // begun by Transact, which sees its end
	level   sql.IsolationLevel
	last    []Statement // see [Handle.RunLast]

	witnessed bool // see [witnessed]

	routed      bool        // it is ours, and on a gateway
	userHasLock atomic.Bool // and the user's own SQL may have locked rows by reading them

	functions atomic.Int64  // the users' that are running in it: see [Enclose]
	ended     chan struct{} // if it is owned, closed once committed is settled
	committed atomic.Bool
	effects   atomic.Int64
	counting  atomic.Bool // effects are counted, since a [Nested] has begun
	reading   atomic.Pointer[Reading]
	marked    atomic.Bool // the savepoint of [TxOptions.Marked] is yet to be used

	mu    sync.Mutex
	over  error // why no more statements run
	lost  error // see [Transaction.Saw]
	hooks []func()
	state *State       // see [Transaction.State]
	kept  []TxFunc     // see [Transaction.Keep]
	open  []*Savepoint // the outermost first
}

// Level returns the isolation level that t was begun with, which is the default one if that is not known.
func (t *Transaction) Level() sql.IsolationLevel { return t.level }

func (t *Transaction) err() error {
	t.catchUp()
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.over
}

// end records why the transaction is over, and reports whether that is news.
func (t *Transaction) end(why error) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	first := t.over == nil
	if first {
		t.over = why
	}
	return first
}

func (t *Transaction) pendingHooks() []func() {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.hooks
}

func (t *Transaction) keepHooks(n int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.hooks = t.hooks[:n]
}

// AfterCommit has fn run once t has committed.
func (t *Transaction) AfterCommit(fn func()) error {
	if !t.owned {
		return errs.Unsupported("AfterCommit cannot see the end of a transaction begun elsewhere; begin it with InTx")
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.hooks = append(t.hooks, fn)
	return nil
}

// Failed takes note that a statement in t, ours or the user's, failed with err.
// If that cost the transaction, it refuses all further statements. t may be nil.
func (t *Transaction) Failed(ctx context.Context, err error) {
	if t != nil && err != nil && t.rolledBack(ctx, err) {
		t.Abort(ctx, err)
	}
}

// Reading tells whether the user has finished with a query's rows, and with what error.
type Reading func() (done bool, err error)

// Follow has t take note of how r ends, before anything more is done in it. It is for
// rows that the user reads unseen: MySQL can report a deadlock among them.
func (t *Transaction) Follow(r Reading) { t.reading.Store(&r) }

func (t *Transaction) catchUp() {
	if r := t.reading.Load(); r != nil {
		if done, err := (*r)(); done && t.reading.CompareAndSwap(r, nil) && dialect.CodeOf(err) != (dialect.Code{}) {
			ctx, cancel := Cleanup(context.Background())
			defer cancel()
			t.Failed(ctx, err)
		}
	}
}

// Saw returns err, which t's function is about to get and may hide. If that is a lost
// race, t goes on, but any error that its function returns counts as retryable.
func (t *Transaction) Saw(err error) error {
	if t.owned && IsRetryable(err) {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.lost = err
	}
	return err
}

// lostRace returns the deadlock or the serialization failure that t has met, or nil.
func (t *Transaction) lostRace() error {
	t.catchUp()
	t.mu.Lock()
	defer t.mu.Unlock()
	if IsRetryable(t.over) {
		return t.over
	}
	return t.lost
}

// Owned reports whether t was begun by [Handle.Transact].
func (t *Transaction) Owned() bool { return t.owned }

func (t *Transaction) rolledBack(ctx context.Context, err error) bool {
	code := dialect.CodeOf(err)
	switch {
	case errs.Has[notSent](err):
		return false
	case code == dialect.Code{}:
		// An interrupted statement may or may not have run. Other errors without
		// a code are failed scans, or lost connections, which refuse by themselves.
		return ctx.Err() != nil
	case IsRetryable(err) || unanswered(err) || dialect.Exhausted.Has(err) || dialect.IsGatewayRollback(err):
		return true
	}
	return t.dialect.RolledBack(code, func(sql string, into ...any) error {
		s := Statement{Query: stmt.Text(sql), Aside: true}
		if len(into) > 0 {
			s.Each = Into(into...)
		}
		_, err := t.driver.Run(ctx, s)
		return err
	})
}

// Abort ends t because of cause, so that it cannot commit.
//
// After a rollback of their own, MySQL and SQLite commit each later statement
// by itself. Rolling back through the driver stops the user's statements too.
// PostgreSQL refuses them unasked.
func (t *Transaction) Abort(ctx context.Context, cause error) {
	first := t.end(fmt.Errorf("rowlatch: the transaction was rolled back: %w", explainGateway(cause)))
	if first && (!t.dialect.ErrorsAbort || dialect.CodeOf(cause) == dialect.Code{}) {
		rollback(ctx, t.driver)
	}
}
