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

func ExampleLocker_Once() {
	_, locks, done := open()
	defer done()

	tick := time.Date(2025, time.March, 1, 3, 0, 0, 0, time.UTC)                       // when the job was due, and not when a timer fired
	for _, outcome := range []error{errors.New("the mail server is down"), nil, nil} { // as on three machines
		fmt.Println(locks.Once(context.Background(), "nightly-report", tick, func(context.Context, *lease.Lock) error {
			return outcome
		}))
	}
	// Output:
	// true the mail server is down
	// true <nil>
	// false <nil>
}

func ExampleLocker_Every() {
	_, locks, done := open()
	defer done()
	ctx, shutDown := context.WithCancel(context.Background())
	defer shutDown()

	err := locks.Every(ctx, "nightly-report", 24*time.Hour, func(_ context.Context, _ *lease.Lock, tick time.Time) error {
		fmt.Println("the report that was due at", tick.Format("15:04 MST"))
		shutDown() // a service would go on
		return nil
	})
	fmt.Println(errors.Is(err, context.Canceled))
	// Output:
	// the report that was due at 00:00 UTC
	// true
}

func ExampleMinHold() {
	_, locks, done := open()
	defer done()

	for range 2 { // as on two machines that notice the same fault
		err := locks.TryDo(context.Background(), "restart:search", func(context.Context, *lease.Lock) error {
			fmt.Println("restarted")
			return nil
		}, lease.MinHold(10*time.Minute))
		if errors.Is(err, rowlatch.ErrLocked) {
			fmt.Println("skipped")
		}
	}
	// Output:
	// restarted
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
