package advisory_test

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/advisory"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
)

func waited(s advisory.Status) bool { return len(s.Waiters) > 0 }
func always(advisory.Status) bool   { return true }

// list returns a line for each lock that keep accepts. A star marks a party whose time is known.
func list(t *testing.T, locks *advisory.Locker, prefix string, keep func(advisory.Status) bool) []string {
	t.Helper()
	all, err := locks.List(t.Context(), prefix)
	if err != nil {
		t.Fatal(err)
	}
	owners := func(parties []advisory.Party) (names []string) {
		for _, p := range parties {
			if age := time.Since(p.Since); age > -time.Minute && age < time.Hour {
				p.Owner += "*"
			}
			names = append(names, p.Owner)
		}
		return names
	}
	var lines []string
	for _, s := range all {
		if keep(s) {
			lines = append(lines, fmt.Sprint(s.Name, " ", owners(s.Holders), owners(s.Waiters)))
		}
	}
	return lines
}

func awaitList(t *testing.T, locks *advisory.Locker, prefix string, want ...string) {
	t.Helper()
	var last []string
	testdb.Eventually(t, fmt.Sprintf("the list %q", want), func() bool {
		got := list(t, locks, prefix, always)
		if !slices.Equal(got, last) {
			t.Logf("listed %q", got)
		}
		last = got
		return slices.Equal(got, want)
	})
}

func owner(name string) advisory.Config {
	return advisory.Config{Owner: name, CheckInterval: 50 * time.Millisecond}
}

// publishes reports whether the server shows the names of other sessions' locks.
func publishes(t *testing.T, db *testdb.Target) bool {
	return db.Dialect == rowlatch.Postgres || db.Int(t, `SELECT @@performance_schema + 0`) == 1
}

func TestListOwnLocks(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		locks := instance(t, db, advisory.Config{Owner: "me", CheckInterval: time.Hour})
		held := lock(t, locks, "a:2")
		lock(t, locks, "a:1")
		lock(t, locks, "b")
		done := await(t.Context(), locks, "a:2")
		awaitList(t, locks, "a:", "a:1 [me*] []", "a:2 [me*] [me*]")
		is(t, held.Unlock(t.Context()), nil)
		is(t, <-done, nil)
		awaitList(t, locks, "", "a:1 [me*] []", "b [me*] []")
	}, supported)
}

func TestListAcrossProcesses(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		const odd = `job:*/ '"\?%锁`
		holder, operator := instance(t, db, owner("web 1")), instance(t, db, owner("operator"))
		lock(t, instance(t, db.Sibling(t), owner("elsewhere")), "job:elsewhere")
		lock(t, holder, "other")
		held := lock(t, holder, odd)
		queued := await(t.Context(), instance(t, db, owner("web 2")), odd)
		awaitBlocked(t, db, 1)
		polling := owner("web 3")
		polling.MaxConns = 1
		polled := await(t.Context(), instance(t, db, polling), odd)

		if publishes(t, db) {
			awaitList(t, operator, "job:", odd+" [web 1*] [web 2* web 3*]")
			awaitList(t, operator, "", odd+" [web 1*] [web 2* web 3*]", "other [web 1*] []")
		} else {
			all, err := operator.List(t.Context(), "")
			if err != nil || len(all) != 1 || all[0].Name != odd || all[0].Holders[0].Session == 0 || all[0].Waiters[0].Owner != "web 2" {
				t.Errorf("got %+v, %v", all, err)
			}
		}
		is(t, held.Unlock(t.Context()), nil)
		is(t, <-queued, nil)
		is(t, <-polled, nil)
		awaitList(t, operator, "job:")
	}, supported)
}

func TestListFindsAWholeNameAtOnce(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		holder := instance(t, db, advisory.Config{CheckInterval: time.Hour})
		lock(t, holder, "job")
		want, err := holder.List(t.Context(), "job")
		is(t, err, nil)
		got, err := instance(t, db, advisory.Config{}).List(t.Context(), "job")
		if err != nil || len(got) != 1 || got[0].Key != want[0].Key || got[0].Holders[0].Session != want[0].Holders[0].Session || got[0].Holders[0].Owner == "" {
			t.Errorf("got %+v, %v; the holder says %+v", got, err, want)
		}
	}, supported)
}

func TestListShowsKeysWithoutNames(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		is(t, rowlatch.InTx(t.Context(), db.DB, func(ctx context.Context, tx *rowlatch.DB) error {
			is(t, advisory.LockTx(ctx, tx, "label", advisory.TxKey(advisory.PairKey(-3, -4)), advisory.Shared()), nil)
			got, err := newLocker(t, db.DB, advisory.Config{}).List(ctx, "")
			if len(got) != 1 || got[0].Name != "" || got[0].Key != "-3,-4" || !got[0].Holders[0].Shared {
				t.Errorf("got %+v", got)
			}
			return err
		}), nil)
	}, testdb.Dialects(rowlatch.Postgres))
}
