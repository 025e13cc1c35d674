package apply

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/dialect"
	"github.com/rowlatch/rowlatch/internal/errs"
)

// manner is the shortcuts that a round takes.
type manner struct {
	judging bool // the book judges the calls that it can
	hoping  bool // the statements of the tail are sent together, in the hope that each counts its row
	inTurn  bool // no upsert of a list makes its row before its turn
	probing bool // duplicates are looked for, and left to the tail
}

// round is one try at a transaction.
type round struct {
	manner
	tx    *conn.Handle
	calls []*call
	book  book
	// shared is set if the calls are a group's. Its waits are then bounded, and one call's failure is not the round's.
	shared    bool
	waitLimit time.Duration
	owned     bool // it ends with a COMMIT

	ahead    []conn.Statement // these go with the next statements
	judged   bool             // the book's statements may have been sent
	hoped    bool             // and so for the hopeful ones, after the book's had succeeded
	stalled  bool             // a wait has run out
	early    int              // the last step whose row has been made before its turn
	passed   int
	refusals bool // the server has refused a call of the tail
}

const (
	// groupWait is how long a group waits for a lock that it could not foresee. It is under
	// PostgreSQL's deadlock_timeout, so that the group gives way before another transaction has to.
	groupWait = 700 * time.Millisecond
	// suspectWait is the same for a call that is tried by itself.
	suspectWait = 100 * time.Millisecond
)

var (
	// errNothing rolls back a round in which no call has passed, which spares it a wait for the disk.
	errNothing    = errors.New("rowlatch: nothing was written")
	errMiscounted = errors.New("rowlatch: a statement did not find the rows that it was sent for")
)

// enter adds calls to the round.
func (r *round) enter(calls ...*call) {
	for _, c := range calls {
		c.doubtful, c.verdict, c.dismiss = false, nil, nil
		for _, s := range c.steps {
			s.Made, s.Found = false, false
		}
		r.book.enter(c, r.judging)
	}
	r.calls = append(r.calls, calls...)
}

// play makes the writes of calls, whose rows have been locked.
func (r *round) play(ctx context.Context, calls []*call) error {
	d := docket{tail: calls}
	if r.judging {
		d = judge(calls)
	}
	orders := d.orders()
	r.passed, r.judged = d.passed, len(orders) > 0
	if r.owned && r.passed > 0 && len(d.tail) == 0 && r.tx.Batches() && !slices.ContainsFunc(orders, func(o order) bool { return !o.certain }) {
		for _, o := range orders {
			r.ahead = append(r.ahead, o.Statement)
		}
		return r.tx.RunLast(ctx, r.ahead)
	}
	if err := r.execute(ctx, orders); err != nil {
		return err
	}
	if err := r.tail(ctx, d.tail); err != nil || r.passed > 0 {
		return err
	}
	return errNothing
}

// execute sends orders, and checks their counts.
func (r *round) execute(ctx context.Context, orders []order) error {
	for len(orders) > 0 {
		if own := orders[0].own; own != nil {
			if err := r.bounded(ctx, 1, func(ctx context.Context) error { return own.Step(ctx, r.tx) }); err != nil {
				return err
			}
			orders = orders[1:]
			continue
		}
		var list []conn.Statement
		for len(list) < len(orders) && orders[len(list)].own == nil {
			list = append(list, orders[len(list)].Statement)
		}
		results, err := r.send(ctx, list, true)
		if err != nil {
			return err
		}
		for i, res := range results {
			if o := orders[i]; !o.certain && (res.Rows < o.least || res.Rows > o.most) {
				return errMiscounted
			}
		}
		orders = orders[len(list):]
	}
	return nil
}

// send runs statements. If they are bounded, a group's do not wait long.
func (r *round) send(ctx context.Context, list []conn.Statement, bounded bool) (results []conn.Result, err error) {
	if len(list) == 0 {
		return nil, nil
	}
	if !bounded || !r.watched() {
		ahead := r.ahead
		r.ahead = nil
		if results, err = r.tx.RunAll(ctx, slices.Concat(ahead, list)); err != nil {
			return nil, err
		}
		return results[len(ahead):], nil
	}
	for i := 0; i < len(list) && err == nil; i++ {
		err = r.bounded(ctx, 1, func(ctx context.Context) error {
			one, err := r.tx.RunAll(ctx, list[i:i+1])
			results = append(results, one...)
			return err
		})
	}
	return results, err
}

// watched reports whether the only way to bound the round's waits is to cancel them.
func (r *round) watched() bool {
	d := r.tx.Dialect()
	return r.shared && d.RowLocks && d.BoundWaits == ""
}

// bounded calls fn, which sends the statements of n writes, and keeps a group from waiting long in it.
func (r *round) bounded(ctx context.Context, n int, fn func(context.Context) error) error {
	if len(r.ahead) > 0 {
		ahead := r.ahead
		r.ahead = nil
		if _, err := r.tx.RunAll(ctx, ahead); err != nil {
			return err
		}
	}
	if r.watched() {
		const each = 20 * time.Millisecond
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, r.waitLimit+time.Duration(n)*each)
		defer cancel()
	}
	err := fn(ctx)
	r.stalled = r.stalled || err != nil && (ctx.Err() != nil || gaveUp(err))
	return err
}

// gaveUp reports whether err ends a wait that another try would only repeat.
func gaveUp(err error) bool { return dialect.LockTimeout.Has(err) || dialect.TimeLimit.Has(err) }

// retreat returns the manner in which to play again after err, or reports false if that would not help.
func (r *round) retreat(ctx context.Context, err error) (manner, bool) {
	m := r.manner
	switch {
	case err == nil || errors.Is(err, errNothing) || errs.IsUnknown(err) || errs.Has[failure](err):
		return m, false
	case r.stalled || ctx.Err() != nil || gaveUp(err) || conn.IsRetryable(err):
		return m, false
	case r.hoped:
		m.hoping = false
	case r.judged && r.shared && !m.probing && dialect.Duplicate.Has(err):
		m.probing = true
	default:
		m.judging, m.hoping = false, false
	}
	return m, m != r.manner
}

// TxOptions has a transaction of our own lock no gaps. Elsewhere it keeps the session's level, on which others may rely.
func TxOptions(h *conn.Handle, attempts int, out *conn.Outcome) conn.TxOptions {
	return conn.TxOptions{ReadCommitted: h.Dialect().WritesPastSnapshot, Attempts: attempts, Count: out}
}
