//go:build unix

package lease_test

import (
	"context"
	"errors"
	"fmt"
	"syscall"
	"testing"
	"time"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/lease"
)

func program(name string, run func(context.Context, *testdb.Child, *lease.Locker) error) testdb.Program {
	return testdb.NewProgram(name, func(ctx context.Context, c *testdb.Child) error {
		locks, err := lease.New(c.DB, lease.Config{TTL: long})
		if err != nil {
			return err
		}
		return errors.Join(run(ctx, c, locks), locks.Close())
	})
}

// sleeper takes "job", and on a line of input tries each fence.
var sleeper = program("sleeper", func(ctx context.Context, c *testdb.Child, locks *lease.Locker) error {
	l, err := locks.Lock(ctx, "job", lease.TTL(short), lease.NoRenew())
	if err != nil {
		return err
	}
	fmt.Println("held")
	<-c.Input
	for _, f := range fences {
		fmt.Println(f.name, errors.Is(f.commit(ctx, c.DB, l, 1), f.refusal))
	}
	fmt.Println("Unlock", errors.Is(l.Unlock(ctx), rowlatch.ErrLockLost))
	return nil
})

func TestStoppedProcessIsRefused(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		a := db.Spawn(t, sleeper)
		a.Expect(t, "held")
		a.Signal(t, syscall.SIGSTOP)
		b := lock(t, instance(t, db), "job")
		must(t, fences[2].commit(t.Context(), db.DB, b, 2))
		a.Send(t, "write")
		a.Signal(t, syscall.SIGCONT)
		for _, refused := range []string{"Guard", "Check", "Token", "Unlock"} {
			a.Expect(t, refused+" true")
		}
		if got := balance(t, db); got != 2 {
			t.Errorf("the balance is %d, want B's 2", got)
		}
		must(t, b.Unlock(t.Context()))
	}, perServer)
}

func TestFirstWaiterIsKilled(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		locks := instance(t, db)
		held := lock(t, locks, "job")
		first := db.Spawn(t, sleeper)
		awaitWaiters(t, locks, "job", 1)
		second := lockLater(t.Context(), instance(t, db), "job")
		awaitWaiters(t, locks, "job", 2)
		first.Kill()
		must(t, held.Unlock(t.Context()))
		granted(t, second)
	}, perServer)
}

// glutton asks for "hot" from several goroutines without a pause. It says when it
// has had it a few times, and goes on until it is stopped.
var glutton = program("glutton", func(ctx context.Context, c *testdb.Child, locks *lease.Locker) error {
	const callers = 4
	errs, turns := make(chan error), make(chan struct{}, 2)
	for range callers {
		go func() {
			var err error
			for err == nil {
				err = locks.Do(ctx, "hot", func(context.Context, *lease.Lock) error {
					select {
					case turns <- struct{}{}:
					default:
					}
					return nil
				})
			}
			errs <- err
		}()
	}
	fmt.Println("started")
	<-c.Input
	for range 2 * cap(turns) { // the first half may be from before all had started
		select {
		case <-turns:
		case err := <-errs:
			return err
		}
	}
	fmt.Println("served")
	for range callers {
		if err := <-errs; !errors.Is(err, context.Canceled) {
			return err
		}
	}
	return nil
})

func TestNoneOfEightProcessesStarves(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		var processes []*testdb.Process
		for range 8 {
			processes = append(processes, db.Spawn(t, glutton))
		}
		for _, step := range []func(*testdb.Process){
			func(p *testdb.Process) { p.Expect(t, "started") },
			func(p *testdb.Process) { p.Send(t, "count") },
			func(p *testdb.Process) { p.Expect(t, "served") },
			func(p *testdb.Process) { p.Stop(t) },
		} {
			for _, p := range processes {
				step(p)
			}
		}
	}, perServer)
}

// stuck guards a write and never commits it.
var stuck = program("stuck", func(ctx context.Context, c *testdb.Child, locks *lease.Locker) error {
	l, err := locks.Lock(ctx, "job", lease.TTL(short), lease.NoRenew())
	if err != nil {
		return err
	}
	return rowlatch.InTx(ctx, c.DB, func(ctx context.Context, tx *rowlatch.DB) error {
		fmt.Println(fences[0].write(ctx, tx, l, 1))
		<-time.After(long)
		return nil
	})
})

func TestHolderFrozenInItsTransactionIsDropped(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		a := db.Spawn(t, stuck)
		a.Expect(t, "<nil>")
		a.Signal(t, syscall.SIGSTOP)
		lock(t, instance(t, db), "job")
		if got := balance(t, db); got != 0 {
			t.Errorf("the balance is %d, want 0", got)
		}
	}, testdb.Only("postgres/pgx", "pgbouncer/sql"))
}
