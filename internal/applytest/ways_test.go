package applytest_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/pgxdb"
	"github.com/rowlatch/rowlatch/sqldb"
)

// A way is one of the places from which an application can make a call.
type way struct {
	name string
	// inTx is set if the caller owns the transaction, which is then never run again.
	inTx bool
	run  func(ctx context.Context, s shop, c call) error
}

var (
	onThePool = way{"plain", false, func(ctx context.Context, s shop, c call) error { return c(ctx, s.plain()) }}
	inAGroup  = way{"grouped", false, func(ctx context.Context, s shop, c call) error { return c(ctx, s.grouped()) }}
	inInTx    = way{"InTx", true, runInTx}
	inWrapped = way{"wrapped", true, runWrapped}

	ways = []way{onThePool, inAGroup, inInTx, inWrapped}
)

// The two transactions commit whatever the call returns, so a call that fails must have undone
// its own writes, and left the transaction usable.

func runInTx(ctx context.Context, s shop, c call) (result error) {
	err := rowlatch.InTx(ctx, s.plain(), func(ctx context.Context, tx *rowlatch.DB) error {
		result = c(ctx, tx)
		return nil
	}, rowlatch.Attempts(1))
	return orBroken(result, err)
}

// runWrapped reads first, which on MySQL fixes a snapshot that the call must not decide by.
func runWrapped(ctx context.Context, s shop, c call) error {
	tx, end, err := s.begin(ctx)
	if err != nil {
		return err
	}
	if err := testdb.OwnSQL(ctx, tx, `SELECT COUNT(*) FROM coupons WHERE id = 0`); err != nil {
		return errors.Join(err, end(false))
	}
	return orBroken(c(ctx, tx), end(true))
}

func orBroken(result, commit error) error {
	if commit == nil || rowlatch.IsRetryable(result) {
		return result
	}
	return fmt.Errorf("%w: the call returned %s, and the commit %s", errBroken, fmt.Sprint(result), commit.Error())
}

var errBroken = errors.New("the transaction did not survive")

// begin wraps a transaction that rowlatch has not begun, as under an ORM.
func (s shop) begin(ctx context.Context) (_ *rowlatch.DB, end func(commit bool) error, err error) {
	if s.pool.Pgx != nil {
		tx, err := s.pool.Pgx.Begin(ctx)
		return pgxdb.Wrap(tx), func(commit bool) error {
			if commit {
				return tx.Commit(ctx)
			}
			return tx.Rollback(ctx)
		}, err
	}
	tx, err := s.pool.SQL.BeginTx(ctx, nil)
	return sqldb.Wrap(tx, s.Dialect), func(commit bool) error {
		if commit {
			return tx.Commit()
		}
		return tx.Rollback()
	}, err
}

// A story makes calls one after another through do, on fresh keys, and checks each.
type story func(t *testing.T, s shop, do func(call) error)

// tell runs each story in every way. On the grouped handle several callers go through it in step.
func tell(t *testing.T, stories map[string]story) {
	eachShop(t, func(t *testing.T, s shop) {
		for name, story := range stories {
			for _, w := range []way{onThePool, inInTx, inWrapped} {
				t.Run(name+"/"+w.name, func(t *testing.T) {
					story(t, s, func(c call) error {
						err := w.run(t.Context(), s, c)
						if errors.Is(err, errBroken) {
							t.Fatal(err)
						}
						return err
					})
				})
			}
			t.Run(name+"/"+inAGroup.name, func(t *testing.T) {
				untilShared(t, func() []*flight { return s.inStep(t, 3, story) })
			})
		}
	})
}

// inStep has n callers go through a story, and makes a burst of each one's next call.
func (s shop) inStep(t *testing.T, n int, story story) (all []*flight) {
	type turn struct {
		call   call // nil at the story's end
		answer chan error
	}
	turns, over := make(chan turn, 2*n), make(chan struct{})
	var callers sync.WaitGroup
	defer callers.Wait()
	defer close(over)
	for range n {
		callers.Go(func() {
			defer func() { turns <- turn{} }()
			t.Run("caller", func(t *testing.T) {
				story(t, s, func(c call) (err error) {
					answer := make(chan error, 1)
					turns <- turn{c, answer}
					select {
					case err = <-answer:
					case <-over:
						t.FailNow()
					}
					return err
				})
			})
		})
	}
	for n > 0 {
		var asking []turn
		for range n {
			if next := <-turns; next.call != nil {
				asking = append(asking, next)
			}
		}
		n = len(asking)
		for i, f := range land(t, s.burst(t, times(n, func(i int64) call { return asking[i].call })...)...) {
			asking[i].answer <- f.err
			all = append(all, f)
		}
	}
	return all
}

// race makes the calls at once, half of them from another instance, and returns their errors.
func (w way) race(t *testing.T, instances [2]shop, calls ...call) []error {
	t.Helper()
	errs, start := make([]error, len(calls)), make(chan struct{})
	var callers sync.WaitGroup
	for i, c := range calls {
		callers.Go(func() {
			<-start
			errs[i] = w.run(t.Context(), instances[i/2%2], c)
		})
	}
	close(start)
	callers.Wait()
	return errs
}

// winners counts the calls that succeeded, and requires that the others were refused as given.
func winners(t *testing.T, errs []error, refusal error) (n int) {
	t.Helper()
	for _, err := range errs {
		if err == nil {
			n++
		} else {
			wantIs(t, err, refusal)
		}
	}
	return n
}
