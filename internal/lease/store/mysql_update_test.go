package store_test

import (
	"errors"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/lease/store"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
)

func named(names ...string) store.Request {
	return store.Request{Names: names, Slots: 1, TTL: time.Hour}
}

// The rows on either side are locked, and a statement that waited for one would fail.
func TestUsualBatchIsOneWrite(t *testing.T) {
	t.Parallel()
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		ctx, w := t.Context(), watch(t, db)
		is(t, w.Release(ctx, w.take(t, named("a", "b", "c", "d", "e")), false), nil)
		for _, name := range []string{"a", "c", "e"} {
			share(t, db, "rowlatch_leases", name)
			share(t, db, "rowlatch_lease_guards", name)
		}
		want := func(what string, n int64) {
			t.Helper()
			if got := w.statements.Swap(0); got != n {
				t.Errorf("%s took %d statements, want %d", what, got, n)
			}
		}
		for _, unguarded := range []bool{false, true} {
			w.statements.Store(0)
			g := w.take(t, named("b"))
			want("a grant", 2)
			g.Unguarded.Store(unguarded)
			is(t, w.Release(ctx, g, false), nil)
			want("a release", 1)

			g = w.take(t, named("b", "d"))
			w.statements.Store(0)
			g.Unguarded.Store(unguarded)
			is(t, w.Release(ctx, g, false), nil)
			want("a release of two", 1)
			_, err := w.Acquire(ctx, named("c"))
			is(t, err, rowlatch.ErrLocked)
		}
	}, onMySQL)
}

func TestReleaseOfSeveralMeetsOneThatIsGuardedOrGone(t *testing.T) {
	t.Parallel()
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		ctx, w := t.Context(), watch(t, db)
		held := func() int64 { return db.Int(t, "SELECT count(*) FROM rowlatch_leases WHERE state <> 0") }
		g := w.take(t, named("a", "b", "c"))
		end := share(t, db, "rowlatch_lease_guards", "b")
		if is(t, w.Release(ctx, g, false), nil); held() != 0 {
			t.Error("an open guard kept a name from being released")
		}
		end()

		g = w.take(t, named("a", "b", "c"))
		db.Exec(t, "UPDATE rowlatch_leases SET expires_at = 1 WHERE name = 'b'")
		other := w.take(t, named("b"))
		if is(t, w.Release(ctx, g, false), store.ErrTaken); held() != 1 {
			t.Errorf("%d names are held, want the other holder's", held())
		}
		is(t, w.Release(ctx, other, false), nil)
	}, onMySQL)
}

// Callers ask together until some have shared a statement, which shows in their tokens.
func TestSharedGrantGivesEachItsOwnTerms(t *testing.T) {
	t.Parallel()
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		ctx, w := t.Context(), watch(t, db)
		testdb.Eventually(t, "a shared grant", func() bool {
			grants, failures := make([]*store.Grant, 8), make([]error, 8)
			var callers sync.WaitGroup
			for i := range grants {
				callers.Go(func() {
					r := named(strconv.Itoa(i))
					r.TTL, r.MinHold, r.Secret = time.Duration(i+1)*time.Hour, time.Duration(i)*time.Microsecond, []byte{byte(i)}
					if i%2 == 1 {
						r.Metadata = []byte(r.Names[0])
					}
					grants[i], failures[i] = w.Acquire(ctx, r)
				})
			}
			callers.Wait()
			is(t, errors.Join(failures...), nil)
			tokens := map[int64]bool{}
			for i, g := range grants {
				tokens[g.Token] = true
				if db.Int(t, `SELECT count(*) FROM rowlatch_leases l JOIN rowlatch_lease_guards g USING (name, slot, holder)
					WHERE name = ? AND holder = ? AND token = ? AND expires_at - acquired_at = ? AND kept_until - acquired_at = ?
					AND secret = ? AND metadata <=> IF(?, name, NULL)`,
					g.Names[0], g.Holder, g.Token, int64(i+1)*time.Hour.Microseconds(), i, []byte{byte(i)}, i%2) != 1 {
					t.Errorf("the row of caller %d is not as it asked", i)
				}
				is(t, w.Revoke(ctx, g), nil)
			}
			return len(tokens) < len(grants)
		})
	}, onMySQL)
}
