package lease_test

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/lease"
	"github.com/rowlatch/rowlatch/migrations"
)

// open returns a locker on a throw-away database that has account 42.
func open() (db *rowlatch.DB, locks *lease.Locker, done func()) {
	pool, drop := testdb.ExampleDB(`CREATE TABLE accounts (id INTEGER PRIMARY KEY, balance INTEGER)`, `INSERT INTO accounts VALUES (42, 0)`)
	check(migrations.Up(context.Background(), pool.SQL, rowlatch.SQLite))
	locks, err := lease.New(pool.DB, lease.Config{Owner: "worker-1"})
	check(err)
	return pool.DB, locks, func() {
		check(locks.Close())
		drop()
	}
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

// A holder that has lost its lease cannot overwrite the next one's work.
func Example() {
	ctx := context.Background()
	db, locks, done := open()
	defer done()
	accounts := rowlatch.Table{Name: "accounts"}

	// Without renewal, this lease runs out as that of a stalled process would.
	stalled, err := locks.Lock(ctx, "account:42", lease.TTL(2*time.Second), lease.NoRenew())
	check(err)

	err = locks.Do(ctx, "account:42", func(ctx context.Context, l *lease.Lock) error {
		fmt.Println("higher token:", l.Token() > stalled.Token())
		return accounts.Update(ctx, db, 42, rowlatch.Set("balance", 200), l.Guard())
	})
	fmt.Println("successor:", err)

	fmt.Println("stalled:", accounts.Update(ctx, db, 42, rowlatch.Set("balance", 100), stalled.Guard()))
	// Output:
	// higher token: true
	// successor: <nil>
	// stalled: rowlatch: lock "account:42" was lost: its TTL passed without a renewal
}

func ExampleMinHold() {
	_, locks, done := open()
	defer done()

	for range 2 { // as on two machines whose timers fire a moment apart
		err := locks.TryDo(context.Background(), "nightly-report", func(context.Context, *lease.Lock) error {
			fmt.Println("sent the report")
			return nil
		}, lease.MinHold(10*time.Minute))
		if errors.Is(err, rowlatch.ErrLocked) {
			fmt.Println("skipped")
		}
	}
	// Output:
	// sent the report
	// skipped
}

func ExampleSlots() {
	_, locks, done := open()
	defer done()

	for range 3 {
		_, err := locks.TryLock(context.Background(), "exports", lease.Slots(2))
		fmt.Println(err == nil)
	}
	// Output:
	// true
	// true
	// false
}

func ExampleLocker_Lead() {
	_, locks, done := open()
	defer done()

	check(locks.Lead(context.Background(), "scheduler", func(ctx context.Context, _ *lease.Lock) error {
		// A real leader works until ctx ends. Any process can look it up.
		leader, _, err := locks.Holder(ctx, "scheduler")
		fmt.Println(leader.Owner, "leads at", leader.Metadata)
		return err
	}, lease.Metadata("10.0.0.7:8080")))
	// Output: worker-1 leads at 10.0.0.7:8080
}
