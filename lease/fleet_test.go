//go:build unix

package lease_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/lease"
)

// Three processes share a job: one is late, one is killed in mid-run, and one run fails. Their leases
// are long, so that no stall can lose one, and the tests expire that of the dead process themselves.

// cronInstance calls Once for each hour that it is sent, and ends a run as the next line says.
var cronInstance = program("cronInstance", func(ctx context.Context, c *testdb.Child, locks *lease.Locker) error {
	for line := range c.Input {
		n, err := strconv.Atoi(line)
		if err != nil {
			return err
		}
		fmt.Println(locks.Once(ctx, "job", hour(n), func(ctx context.Context, l *lease.Lock) error {
			if fmt.Println("running"); <-c.Input != "succeed" {
				return errJob
			}
			return accounts.Update(ctx, c.DB, 1, rowlatch.Add("balance", []int{1, 10, 100, 1000, 10000}[n]), l.Guard())
		}))
	}
	return nil
})

func TestOnceInThreeProcesses(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		a, b, late := db.Spawn(t, cronInstance), db.Spawn(t, cronInstance), db.Spawn(t, cronInstance)
		const running, skipped, succeeded = "running", "false <nil>", "true <nil>"
		for _, step := range []struct {
			p         *testdb.Process
			send, get string
		}{
			{a, "0", running}, {b, "0", skipped}, {a, "succeed", succeeded}, {late, "0", skipped},
			{b, "1", running}, {a, "1", skipped}, {b, "fail", "true " + errJob.Error()}, {late, "1", running}, {late, "succeed", succeeded},
			{a, "2", running}, {b, "2", skipped}, {a, "kill", ""}, {late, "2", running}, {late, "succeed", succeeded},
			{b, "3", running}, {b, "succeed", succeeded},
			{b, "4", running}, {b, "succeed", succeeded}, {late, "3", skipped}, {late, "4", skipped},
		} {
			if step.send == "kill" {
				step.p.Kill()
				wantRan(t, instance(t, db), hour(2), false)
				expire(t, db, "job")
				continue
			}
			step.p.Send(t, step.send)
			step.p.Expect(t, step.get)
		}
		b.Stop(t)
		late.Stop(t)
		if got := balance(t, db); got != 11111 {
			t.Errorf("the runs of each tick, last first, are %05d", got)
		}
	})
}

// Runs are numbered across the fleet, by the balance. The first hangs and the second fails.
const hangingRun, failingRun = 1, 2

var everyInstance = program("everyInstance", func(ctx context.Context, c *testdb.Child, locks *lease.Locker) error {
	period, err := time.ParseDuration(c.Args[1])
	if err != nil {
		return err
	}
	fmt.Println("started")
	err = locks.Every(ctx, "job", period, func(held context.Context, l *lease.Lock, tick time.Time) error {
		var n int64
		err := rowlatch.InTx(context.WithoutCancel(held), c.DB, func(ctx context.Context, tx *rowlatch.DB) error {
			if err := accounts.Update(ctx, tx, 1, rowlatch.Add("balance", 1), rowlatch.Returning("balance", &n)); err != nil {
				return err
			}
			return rowlatch.Table{Name: "runs"}.Insert(ctx, tx, rowlatch.Set("id", n), rowlatch.Set("tick", tick.UnixMicro()), rowlatch.Set("who", c.Args[0]))
		})
		switch {
		case err != nil:
			return err
		case n == hangingRun:
			<-held.Done()
			return held.Err()
		case n == failingRun:
			return errJob
		}
		return nil
	})
	if errors.Is(err, context.Canceled) {
		return nil
	}
	return err
})

// playEvery returns the tick of each run, once the given number have succeeded.
func playEvery(t *testing.T, db *testdb.Target, period time.Duration, successes int) []int64 {
	db.Exec(t, `CREATE TABLE runs (id BIGINT PRIMARY KEY, tick BIGINT NOT NULL, who VARCHAR(10) NOT NULL)`)
	fleet := map[string]*testdb.Process{}
	join := func(who string) {
		fleet[who] = db.Spawn(t, everyInstance, who, period.String())
		fleet[who].Expect(t, "started")
	}
	ticks := func() []int64 { return testdb.Column[int64](t, db, `SELECT tick FROM runs ORDER BY id`) }
	awaitRuns := func(n int) { testdb.Eventually(t, "a run", func() bool { return len(ticks()) >= n }) }

	join("a")
	join("b")
	awaitRuns(hangingRun)
	victim := db.String(t, `SELECT who FROM runs WHERE id = ?`, hangingRun)
	fleet[victim].Kill()
	delete(fleet, victim)
	if got := ticks(); len(got) != 1 {
		t.Fatalf("runs overlapped: %v", got)
	}
	expire(t, db, "job")
	awaitRuns(failingRun)
	join("late")
	awaitRuns(failingRun + successes)
	for _, p := range fleet {
		p.Stop(t)
	}
	got := ticks()
	wantLastTick(t, db, time.UnixMicro(got[len(got)-1]))
	return got
}

func TestEveryInThreeProcessesRetriesOneTick(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		if got := playEvery(t, db, decade, 1); len(got) != 3 || got[0] != got[1] || got[0] != got[2] {
			t.Errorf("the runs had the ticks %v, want a killed, a failed and a good run of one", got)
		}
	}, perServer)
}

// A machine that stalls for a whole period passes over a tick, as it should, so this counts no gaps.
func TestEveryInThreeProcessesRepeatsNoTick(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		const period = 100 * time.Millisecond
		got := playEvery(t, db, period, 8)
		good := got[failingRun:]
		offGrid := func(tick int64) bool { return tick%period.Microseconds() != 0 }
		if !slices.IsSorted(got) || slices.ContainsFunc(got, offGrid) || len(slices.Compact(slices.Clone(good))) != len(good) {
			t.Errorf("the runs had the ticks %v", got)
		}
	})
}
