package holdertest_test

import (
	"context"
	"database/sql"
	"flag"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/advisory"
	"github.com/rowlatch/rowlatch/compat/redislock"
	"github.com/rowlatch/rowlatch/fencedwrite"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/lease"
	"github.com/rowlatch/rowlatch/pessimistic"
)

var whole = flag.Bool("whole", false, "run the whole matrix, and not a sample of it")

// held is a lock on one account, and what a write under it needs.
type held struct {
	clauses []rowlatch.Clause
	check   func(context.Context, *rowlatch.DB) error // after the write
	release func(context.Context) error               // after the transaction
}

// kind is a kind of lock.
type kind struct {
	name string
	// reruns is set if a transaction that rowlatch began must succeed, if need be at a later attempt.
	reruns bool
	take   func(ctx context.Context, x tx, id int64) (held, error)
}

func kinds(t *testing.T, db *testdb.Target) []kind {
	pool := db.Open(t)
	leases, compat := locker(t, pool.DB, lease.Config{}), redislock.New(pool.DB, redislock.Config{NoPrune: true})
	t.Cleanup(compat.CloseIdleConnections)
	name := func(id int64) string { return strconv.FormatInt(id, 10) }
	leased := func(how func(*lease.Lock, *held), opts ...lease.Option) func(context.Context, tx, int64) (held, error) {
		return func(ctx context.Context, _ tx, id int64) (h held, err error) {
			l, err := leases.Lock(ctx, name(id), opts...)
			if err == nil {
				h.release = l.Unlock
				how(l, &h)
			}
			return h, err
		}
	}
	guard := func(l *lease.Lock, h *held) { h.clauses = []rowlatch.Clause{l.Guard()} }
	rowLock := func(clauses ...rowlatch.Clause) func(context.Context, tx, int64) (held, error) {
		return func(ctx context.Context, x tx, id int64) (held, error) {
			return held{}, pessimistic.Lock(ctx, x.db(), accounts, []int64{id}, clauses...)
		}
	}
	var token int64
	all := []kind{
		{name: "Guard", take: leased(guard)},
		{name: "Check", take: leased(func(l *lease.Lock, h *held) { h.check = l.Check })},
		{name: "Slots", take: leased(guard, lease.Slots(3))},
		{name: "compat", take: func(ctx context.Context, _ tx, id int64) (held, error) {
			l, err := compat.Obtain(ctx, name(id), time.Hour, nil)
			return held{clauses: []rowlatch.Clause{l.Guard()}, release: l.Release}, err
		}},
		{name: "Token", reruns: true, take: func(context.Context, tx, int64) (held, error) {
			token++
			return held{clauses: []rowlatch.Clause{fencedwrite.Token(token)}}, nil
		}},
		{name: "Claim", reruns: true, take: func(ctx context.Context, x tx, id int64) (held, error) {
			token++
			return held{clauses: []rowlatch.Clause{fencedwrite.Token(token)}}, fencedwrite.Claim(ctx, x.db(), accounts, id, token)
		}},
		{name: "Lock", reruns: true, take: rowLock()},
		{name: "Shared", reruns: true, take: rowLock(pessimistic.Shared(), pessimistic.NoWait())},
		{name: "Timeout", reruns: true, take: rowLock(pessimistic.Timeout(time.Minute))},
		{name: "Next", reruns: true, take: func(ctx context.Context, x tx, id int64) (held, error) {
			ids, err := pessimistic.Next[int64](ctx, x.db(), accounts, 1, rowlatch.Equal("id", id))
			if err == nil && len(ids) != 1 {
				err = fmt.Errorf("got the rows %v", ids)
			}
			return held{}, err
		}},
	}
	if db.Dialect == rowlatch.Postgres {
		all = append(all, kind{name: "LockTx", take: func(ctx context.Context, x tx, id int64) (held, error) {
			return held{}, advisory.LockTx(ctx, x.db(), name(id))
		}})
	}
	if db.Server != testdb.SQLite && testdb.Direct(db) && !db.Vitess {
		locks, err := advisory.New(pool.DB, advisory.Config{})
		must(t, err)
		t.Cleanup(func() { must(t, locks.Close()) })
		all = append(all, kind{name: "advisory", take: func(ctx context.Context, _ tx, id int64) (held, error) {
			l, err := locks.Lock(ctx, name(id))
			if err != nil {
				return held{}, err
			}
			return held{release: l.Unlock}, nil
		}})
	}
	return all
}

// way is a way to read an account, and to write it back with n more.
type way struct {
	name string
	add  func(ctx context.Context, x tx, id, n int64, clauses []rowlatch.Clause) error
}

func set(ctx context.Context, x tx, id, balance int64, clauses []rowlatch.Clause) error {
	return accounts.Update(ctx, x.db(), id, append(clauses, rowlatch.Set("balance", balance))...)
}

var (
	byGet = way{"Get", func(ctx context.Context, x tx, id, n int64, clauses []rowlatch.Clause) error {
		a, err := store.Get(ctx, x.db(), id)
		if err != nil {
			return err
		}
		return set(ctx, x, id, a.Balance+n, clauses)
	}}
	bySQL = way{"SQL", func(ctx context.Context, x tx, id, n int64, clauses []rowlatch.Clause) error {
		var balance int64
		if err := x.scan(ctx, fmt.Sprint("SELECT balance FROM accounts WHERE id = ", id), &balance); err != nil {
			return err
		}
		if len(clauses) > 0 {
			return set(ctx, x, id, balance+n, clauses)
		}
		return x.exec(ctx, fmt.Sprint("UPDATE accounts SET balance = ", balance+n, " WHERE id = ", id))
	}}
	ways = []way{byGet, bySQL, {"Update", func(ctx context.Context, x tx, id, n int64, clauses []rowlatch.Clause) error {
		_, err := store.Update(ctx, x.db(), id, func(a *account) error { a.Balance += n; return nil }, clauses...)
		return err
	}}, {"GetOrCreate", func(ctx context.Context, x tx, id, n int64, clauses []rowlatch.Clause) error {
		a, _, err := store.GetOrCreate(ctx, x.db(), id, nil)
		if err != nil {
			return err
		}
		return set(ctx, x, id, a.Balance+n, clauses)
	}}}
)

// setting is an isolation level, and how a transaction comes by it.
type setting struct {
	name    string
	pool    *testdb.Pool
	level   sql.IsolationLevel
	current bool // each statement sees what has been committed
}

func settings(t *testing.T, db *testdb.Target) []setting {
	if db.Server == testdb.SQLite {
		return []setting{{name: "deferred", pool: db.Open(t, testdb.Param("_txlock", "deferred"))}}
	}
	all := []setting{{name: "default", pool: db.Pool, current: db.Dialect == rowlatch.Postgres}}
	for _, level := range []sql.IsolationLevel{sql.LevelReadUncommitted, sql.LevelReadCommitted, sql.LevelRepeatableRead, sql.LevelSerializable} {
		current := level < sql.LevelRepeatableRead || level == sql.LevelSerializable && onMySQL(db)
		all = append(all, setting{level.String(), db.Pool, level, current})
		value := "'" + strings.ToUpper(strings.ReplaceAll(level.String(), " ", "-")) + "'"
		if param, ok := map[string]testdb.Option{
			testdb.Postgres: testdb.Param("default_transaction_isolation", strings.ToLower(level.String())),
			testdb.MySQL:    testdb.Param("transaction_isolation", value),
			testdb.MariaDB:  testdb.Param("tx_isolation", value),
		}[db.Server]; ok {
			all = append(all, setting{name: "session " + level.String(), pool: db.Open(t, param), current: current})
		}
	}
	if db.Server == testdb.MariaDB {
		all = append(all, setting{name: "snapshot isolation", pool: db.Open(t, testdb.Param("innodb_snapshot_isolation", "ON"))})
	}
	return all
}

// trial is one cell of the matrix.
type trial struct {
	kind      kind
	setting   setting
	origin    origin
	way       way
	readFirst bool
}

// add adds n to an account under the lock. before runs at the start of each attempt.
func (c trial) add(ctx context.Context, db *testdb.Target, id, n int64, before body) error {
	var h held
	release := func() (err error) {
		if h.release != nil {
			err, h = h.release(ctx), held{}
		}
		return err
	}
	err := c.origin.run(ctx, c.setting.pool, db.Dialect, c.setting.level, func(ctx context.Context, x tx) (err error) {
		if err := release(); err != nil {
			return err
		}
		if err := before(ctx, x); err != nil {
			return err
		}
		if h, err = c.kind.take(ctx, x, id); err == nil {
			err = c.way.add(ctx, x, id, n, h.clauses)
		}
		if err == nil && h.check != nil {
			err = h.check(ctx, x.db())
		}
		return err
	})
	if lost := release(); lost != nil {
		return lost
	}
	return err
}

// possible leaves out what cannot happen, and what nothing can detect.
func (c trial) possible(db *testdb.Target) bool {
	if db.Server == testdb.SQLite { // a transaction of ours has the whole database from the start
		return c.origin.wrapped
	}
	// Only its context links a session's lock to a wrapped transaction, and these trials do not use that.
	return c.kind.name != "advisory" || !c.origin.wrapped || !c.readFirst || !onMySQL(db)
}

func (c trial) mustSucceed(db *testdb.Target) bool {
	switch {
	case c.setting.current:
		return true
	case c.kind.name == "LockTx":
		return false
	case c.origin.wrapped:
		return !c.readFirst
	}
	// The statement that claims an idempotency key begins PostgreSQL's snapshot, and MariaDB's under snapshot isolation.
	return c.kind.reruns || !c.readFirst && c.origin.name == "InTx"
}

// A transaction begins, and may read. Another holder then adds 10, after which the transaction takes the lock and adds 1.
func TestHolderSeesItsPredecessor(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		var trials []trial
		kinds := kinds(t, db)
		for _, s := range settings(t, db) {
			for _, k := range kinds {
				for _, o := range origins {
					for _, w := range ways {
						trials = append(trials, trial{k, s, o, w, true}, trial{k, s, o, w, false})
					}
				}
			}
		}
		sample := rand.New(rand.NewPCG(1, uint64(len(trials))))
		for i, c := range trials {
			risky := onMySQL(db) && c.setting.name == "default" && c.readFirst &&
				(c.origin.name == inTx.name || c.origin.name == wrappedAnew.name) && (c.way.name != "GetOrCreate" || c.kind.name == "Lock") && c.way.name != "Update"
			if c.possible(db) && (*whole || risky || sample.IntN(len(trials)) < 60) {
				c.run(t, db, int64(i)+10)
			}
		}
	})
}

func (c trial) run(t *testing.T, db *testdb.Target, id int64) {
	db.Exec(t, `INSERT INTO accounts (id) VALUES (?)`, id)
	preceded := false
	err := c.add(t.Context(), db, id, 1, func(ctx context.Context, x tx) error {
		if c.readFirst {
			must(t, x.readOther(ctx))
		}
		if !preceded {
			preceded = true
			first := trial{kind: c.kind, setting: setting{pool: c.setting.pool, level: sql.LevelReadCommitted}, origin: inTx, way: byGet}
			if db.Server == testdb.SQLite {
				first.origin, first.setting.level = wrappedAnew, sql.LevelDefault
			}
			must(t, first.add(t.Context(), db, id, 10, func(context.Context, tx) error { return nil }))
		}
		return nil
	})
	name := fmt.Sprintf("%s, %s, %s, %s, read first: %v", c.kind.name, c.setting.name, c.origin.name, c.way.name, c.readFirst)
	switch got := balance(t, db, id); {
	case err == nil && got != 11, err != nil && got != 10:
		t.Errorf("%s: the balance is %d after %v", name, got, err)
	case err != nil && (c.mustSucceed(db) || !isClear(err)):
		t.Errorf("%s: %v", name, err)
	}
}
