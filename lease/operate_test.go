package lease_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/lease"
)

func TestListAndHolder(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		ctx, operator := t.Context(), instance(t, db)
		a, b := locker(t, db.DB, lease.Config{Owner: "a"}), locker(t, db.Open(t).DB, lease.Config{Owner: "b"})
		const metadata = "10.0.0.7:80 '\\\x00\xff"
		l := lock(t, a, "job%:1", lease.Metadata(metadata))
		lock(t, a, "job%:2", lease.Slots(2))
		lock(t, b, "job%:2", lease.Slots(2))
		lock(t, a, "jobs")
		must(t, lock(t, a, "job%:free").Unlock(ctx))
		lockLater(ctx, b, "job%:1")
		awaitWaiters(t, operator, "job%:1", 1)
		lockLater(ctx, b, "job%:1")
		awaitWaiters(t, b, "job%:1", 2)

		list, err := operator.List(ctx, "job%")
		must(t, err)
		if len(list) != 2 || list[0].Name != "job%:1" || list[0].Waiters[0].Owner != "b" || list[1].Slots != 2 || len(list[1].Holders) != 2 {
			t.Fatalf("List = %+v", list)
		}
		h, ok, err := operator.Holder(ctx, "job%:1")
		must(t, err)
		if !ok || h.Owner != "a" || h.Token != l.Token() || h.Metadata != metadata || h.Broken || h.Released ||
			(h.Age+h.Remaining) != long || time.Since(h.Since).Abs() > 10*time.Minute {
			t.Errorf("Holder = %+v", h)
		}
		for _, name := range []string{"job%:", "job%:free"} {
			if h, ok, err := operator.Holder(ctx, name); ok || err != nil {
				t.Errorf("Holder(%q) = %+v, %v", name, h, err)
			}
		}
	})
}

func TestBreak(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		ctx, locks, operator := t.Context(), instance(t, db), instance(t, db)
		l, err := locks.LockAll(ctx, []string{"x", "y"})
		must(t, err)
		wantIs(t, operator.Break(ctx, "y", l.Token()+1), rowlatch.ErrNotFound)
		wantIs(t, operator.Break(ctx, "z", l.Token()), rowlatch.ErrNotFound)
		must(t, operator.Break(ctx, "y", l.Token()))
		must(t, operator.Break(ctx, "y", l.Token()))

		locks.RenewNow()
		awaitLoss(t, l, "broken")
		wantIs(t, l.Unlock(ctx), rowlatch.ErrLockLost)
		// The holder has until its expiry to stop.
		wantLocked(t, operator, "x")
		wantLocked(t, operator, "y")
		if h, _, err := operator.Holder(ctx, "y"); !h.Broken || err != nil {
			t.Errorf("Holder = %+v, %v", h, err)
		}
	})
}

func TestPrune(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		ctx, locks := t.Context(), instance(t, db)
		var last int64
		for i := range 12 {
			l := lock(t, locks, fmt.Sprint("used", i), lease.Slots(1+i%3))
			last = l.Token()
			must(t, l.Unlock(ctx))
		}
		held, semaphore := lock(t, locks, "held"), lock(t, locks, "semaphore", lease.Slots(3))
		must(t, lock(t, locks, "ahead").Unlock(ctx))
		db.Exec(t, `UPDATE rowlatch_leases SET token = ? WHERE name = ?`, last+long.Microseconds(), []byte("ahead"))
		db.Exec(t, `INSERT INTO rowlatch_lease_waiters (name, waiter, since, expires_at) VALUES (?, ?, 1, 1)`, []byte("held"), []byte("dead"))

		bulk := bulkInsert(t, db)
		if n, err := locks.Prune(ctx, long); n != bulk || err != nil {
			t.Fatalf("pruned %d old names, want %d: %v", n, bulk, err)
		}
		if n, err := locks.Prune(ctx, 0); n != 12 || err != nil {
			t.Fatalf("pruned %d names, want 12: %v", n, err)
		}
		left := map[string]int64{"rowlatch_leases": 5 + 1, "rowlatch_lease_waiters": 0}
		if db.Dialect == rowlatch.MySQL {
			left["rowlatch_lease_guards"] = 5
		}
		for table, want := range left {
			if n := db.Int(t, `SELECT count(*) FROM `+table); n != want {
				t.Errorf("%s has %d rows, want %d", table, n, want)
			}
		}
		if token := lock(t, locks, "used11").Token(); token <= last {
			t.Errorf("token %d came after %d", token, last)
		}
		must(t, held.Unlock(ctx))
		must(t, semaphore.Unlock(ctx))
	})
}

// bulkInsert adds names that were released long ago: a million on one target.
func bulkInsert(t *testing.T, db *testdb.Target) int64 {
	t.Helper()
	if db.Name == "postgres/pgx" && !testing.Short() {
		return db.Exec(t, `INSERT INTO rowlatch_leases (name, slot, token, expires_at)
			SELECT lpad(n::text, 7, '0')::bytea, 0, n, n FROM generate_series(1, 1000000) n`)
	}
	const n = 2500
	values, names := "(?, 0)", []any{[]byte("old")}
	for i := 1; i < n; i++ {
		values, names = values+", (?, 0)", append(names, fmt.Append(nil, "old", i))
	}
	db.Exec(t, `INSERT INTO rowlatch_leases (name, slot) VALUES `+values, names...)
	if db.Dialect == rowlatch.MySQL {
		db.Exec(t, `INSERT INTO rowlatch_lease_guards (name, slot) VALUES `+values, names...)
	}
	return n
}
