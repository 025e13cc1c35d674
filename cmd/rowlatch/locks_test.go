package main

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/advisory"
	"github.com/rowlatch/rowlatch/idempotency"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/lease"
)

// awaitLocks returns the list once it has n lines.
func awaitLocks(t *testing.T, c cli, n int, prefix string) (list []party) {
	t.Helper()
	testdb.Eventually(t, strconv.Itoa(n)+" holders and waiters", func() bool {
		list = decode[locksReport](t, c, 0, "locks", prefix).Locks
		return len(list) == n
	})
	return list
}

func TestLocksAndBreak(t *testing.T) {
	const name, owner = "job\x1b[2J\nlease\u202e\u009b", "web\x1b]0;x\a\t1"
	eachServer(t, func(t *testing.T, db *testdb.Target) {
		c := migrated(t, db)
		contains(t, c.exits(t, 0, "locks"), "No locks")
		contains(t, c.exits(t, exitNo, "break", "job"), "not held")
		l, err := locker(t, db, lease.Config{Owner: owner}).Lock(t.Context(), name)
		must(t, err)
		waiter, waited := locker(t, db, lease.Config{Owner: "second"}), make(chan error, 1)
		ctx, cancel := context.WithCancel(t.Context())
		go func() { _, err := waiter.Lock(ctx, name); waited <- err }()

		list := awaitLocks(t, c, 2, "job")
		if h, w := list[0], list[1]; h.Name != name || h.Owner != owner || h.Token != l.Token() || *h.Age < 0 || *h.Remaining <= 0 || w.State != "waiting" || w.Owner != "second" {
			t.Errorf("locks: %+v", list)
		}
		awaitLocks(t, c, 0, "other")
		c.exits(t, exitNo, "break", "job") // a prefix is not a name
		token := strconv.FormatInt(l.Token(), 10)
		out := c.exits(t, exitNo, "break", name, "--token", "5") + c.exits(t, 0, "locks", "--json") + c.exits(t, 0, "break", name, "--token", token) + c.exits(t, 0, "locks")
		contains(t, out, `"job\x1b[2J\nlease\u202e\u009b"`, token, "broken")
		if strings.ContainsAny(out, "\x1b\a\t\u202e\u009b") {
			t.Errorf("not escaped: %q", out)
		}
		if err := l.Extend(t.Context(), time.Hour); !errors.Is(err, rowlatch.ErrLockLost) {
			t.Errorf("a broken lease was extended: %v", err)
		}
		cancel()
		if err := <-waited; !errors.Is(err, context.Canceled) {
			t.Errorf("the waiter got in before the lease ran out: %v", err)
		}
	})
}

func TestBreakEndsAMinimumHold(t *testing.T) {
	eachServer(t, func(t *testing.T, db *testdb.Target) {
		c, locks := migrated(t, db), locker(t, db, lease.Config{})
		l, err := locks.Lock(t.Context(), "nightly", lease.MinHold(23*time.Hour))
		must(t, err)
		must(t, l.Unlock(t.Context()))
		contains(t, c.exits(t, 0, "locks"), "kept")
		contains(t, c.exits(t, 0, "break", "nightly"), "It is free.")

		_, err = locks.Lock(t.Context(), "nightly", lease.MinHold(23*time.Hour), lease.Wait(0))
		must(t, err)
		for _, p := range []party{decode[party](t, c, 0, "break", "nightly"), decode[party](t, c, 0, "break", "nightly"), awaitLocks(t, c, 1, "")[0]} {
			if p.State != "broken" || *p.Remaining <= 0 || *p.Remaining > time.Minute.Seconds() {
				t.Errorf("%s with %v seconds left, want broken within its TTL", p.State, *p.Remaining)
			}
		}
	})
}

func TestBreakOneOfSeveralSlots(t *testing.T) {
	db := testdb.New(t, "sqlite/sql")
	c, locks := migrated(t, db), locker(t, db, lease.Config{})
	for range 2 {
		_, err := locks.Lock(t.Context(), "pool", lease.Slots(3))
		must(t, err)
		time.Sleep(2 * time.Millisecond) // slots taken within one tick of SQLite's clock have one token
	}
	contains(t, c.exits(t, exitUsage, "break", "pool"), "2 holders")
	second := awaitLocks(t, c, 2, "")[1]
	c.exits(t, 0, "break", "pool", "--token", strconv.FormatInt(second.Token, 10))
	if list := awaitLocks(t, c, 2, ""); list[0].State != "held" || list[1].State != "broken" {
		t.Errorf("locks: %+v", list)
	}
}

func TestAdvisoryLocksNeedNoTables(t *testing.T) {
	eachServer(t, func(t *testing.T, db *testdb.Target) {
		done := make(chan error, 2)
		for i, owner := range []string{"first", "second"} {
			locks, err := advisory.New(db.Open(t).DB, advisory.Config{Owner: owner})
			must(t, err)
			defer func() { must(t, locks.Close()); <-done }()
			go func() { _, err := locks.Lock(t.Context(), "reindex"); done <- err }()
			awaitLocks(t, cli(db.DSN), i+1, "reindex")
		}
		list := awaitLocks(t, cli(db.DSN), 2, "reindex")
		if h, w := list[0], list[1]; h.Kind != "advisory" || h.State != "held" || h.Session == 0 || w.State != "waiting" || w.Owner != "second" {
			t.Errorf("locks: %+v", list)
		}
	}, testdb.NotSQLite, testdb.Direct)
}

func TestPrune(t *testing.T) {
	eachServer(t, func(t *testing.T, db *testdb.Target) {
		c, locks := migrated(t, db), locker(t, db, lease.Config{})
		_, err := locks.Lock(t.Context(), "held")
		must(t, err)
		must(t, locks.Do(t.Context(), "free", func(context.Context, *lease.Lock) error { return nil }))
		for _, key := range []string{"old", "new"} {
			_, _, err := idempotency.Do(t.Context(), db.DB, idempotency.Request{Key: key}, func(context.Context, *rowlatch.DB) (int, error) { return 1, nil }, idempotency.NoPrune())
			must(t, err)
		}
		db.Exec(t, `UPDATE rowlatch_idempotency SET expires_at = 1 WHERE request_key = ?`, []byte("old"))
		if got := decode[map[string]int](t, c, 0, "prune", "leases", "--older-than", "7d"); len(got) != 1 || got["leases"] != 0 {
			t.Errorf("pruned %v, want no lease", got)
		}
		if got := decode[map[string]int](t, c, 0, "prune", "--older-than", "0"); got["leases"] != 1 || got["idempotency_keys"] != 1 {
			t.Errorf("pruned %v, want one of each", got)
		}
		awaitLocks(t, c, 1, "held")
	})
}
