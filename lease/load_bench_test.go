package lease_test

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/lease"
	"github.com/rowlatch/rowlatch/migrations"
)

// Each benchmark here is one timed load. Run them with -benchtime 1x.

var loadTargets = []string{"postgres/pgx", "mysql/sql"}

func migrated(b *testing.B, target string) *testdb.Target {
	db := testdb.New(b, target)
	must(b, migrations.Up(b.Context(), db.SQL, db.Dialect))
	return db
}

// BenchmarkSlots gives 3,000 callers one name with 1,000 slots, and then 1,000 names with three
// callers each. With three lockers those three are in different lockers, and with four in the same.
func BenchmarkSlots(b *testing.B) {
	for _, target := range loadTargets {
		for _, lockers := range []int{1, 3, 4} {
			for _, work := range []time.Duration{0, 50 * time.Millisecond} {
				b.Run(fmt.Sprintf("%s/lockers=%d/work=%v", target, lockers, work), func(b *testing.B) {
					slots, names := runLoad(b, migrated(b, target), lockers, 1, work), runLoad(b, migrated(b, target), lockers, 1000, work)
					b.ReportMetric(0, "ns/op")
					b.ReportMetric(slots.rate, "slots-holds/s")
					b.ReportMetric(names.rate, "names-holds/s")
					b.ReportMetric(slots.rate/names.rate, "slots/names")
					b.ReportMetric(slots.statements, "slots-statements/hold")
					b.ReportMetric(names.statements, "names-statements/hold")
					b.ReportMetric(slots.rows, "slots-rows/hold")
					b.ReportMetric(names.rows, "names-rows/hold")
					b.ReportMetric(slots.least, "least/mean-turns")
				})
			}
		}
	}
}

// load is what [runLoad] measured.
type load struct {
	rate             float64 // of holds, per second
	statements, rows float64 // for each hold
	least            float64 // the turns of the caller that had the fewest, as a share of the mean
}

func runLoad(b *testing.B, db *testdb.Target, lockers, names int, work time.Duration) load {
	const callers, warmUp, measured = 3000, time.Second, 2 * time.Second
	var counting, stop atomic.Bool
	var total, statements, rows atomic.Int64
	count := func(_ context.Context, _ conn.Call, run func() (conn.Result, error)) (conn.Result, error) {
		res, err := run()
		if counting.Load() {
			statements.Add(1)
			rows.Add(res.Rows)
		}
		return res, err
	}
	all := make([]*lease.Locker, lockers)
	for i := range all {
		all[i] = configured(b, intercept(db.Open(b).DB, count), lease.Config{TTL: 15 * time.Second})
	}
	var wg sync.WaitGroup
	turns := make([]int, callers)
	for i := range callers {
		wg.Go(func() {
			for name := strconv.Itoa(i % names); !stop.Load(); {
				err := all[i%lockers].Do(b.Context(), name, func(context.Context, *lease.Lock) error {
					time.Sleep(work)
					return nil
				}, lease.Slots(1000/names))
				if err != nil {
					b.Error(err)
					return
				}
				if counting.Load() {
					turns[i]++
					total.Add(1)
				}
			}
		})
	}
	time.Sleep(warmUp)
	start := time.Now()
	counting.Store(true)
	time.Sleep(measured)
	counting.Store(false)
	took := time.Since(start)
	stop.Store(true)
	wg.Wait()
	for _, l := range all {
		must(b, l.Close())
	}
	holds := float64(total.Load())
	return load{
		rate: holds / took.Seconds(), least: float64(slices.Min(turns)) * callers / holds,
		statements: float64(statements.Load()) / holds, rows: float64(rows.Load()) / holds,
	}
}

// BenchmarkManyHeld holds leases with the default TTL, times an unrelated Do through
// two rounds of their renewals, and then counts what Close leaves on the server.
func BenchmarkManyHeld(b *testing.B) {
	for _, target := range loadTargets {
		for _, n := range []int{20_000, 100_000} {
			b.Run(fmt.Sprintf("%s/held=%d", target, n), func(b *testing.B) {
				db := migrated(b, target)
				locks := configured(b, db.DB, lease.Config{TTL: 15 * time.Second})
				held := lockMany(b, locks, n)
				var took []time.Duration
				for end := time.Now().Add(11 * time.Second); time.Now().Before(end); time.Sleep(5 * time.Millisecond) {
					start := time.Now()
					must(b, locks.Do(b.Context(), "unrelated", func(context.Context, *lease.Lock) error { return nil }))
					took = append(took, time.Since(start))
				}
				slices.Sort(took)
				kept := slices.DeleteFunc(held, func(l *lease.Lock) bool { return l.Context().Err() != nil })

				start := time.Now()
				must(b, locks.Close())
				b.ReportMetric(time.Since(start).Seconds(), "Close-s")
				b.ReportMetric(0, "ns/op")
				b.ReportMetric(took[len(took)-1].Seconds()*1000, "worst-Do-ms")
				b.ReportMetric(took[len(took)*99/100].Seconds()*1000, "p99-Do-ms")
				b.ReportMetric(took[len(took)/2].Seconds()*1000, "median-Do-ms")
				b.ReportMetric(float64(n-len(kept)), "lost")
				b.ReportMetric(float64(db.Int(b, `SELECT count(*) FROM rowlatch_leases WHERE state <> 0`)), "left-after-Close")
			})
		}
	}
}

// lockMany takes n leases, a thousand at a time.
func lockMany(t testing.TB, locks *lease.Locker, n int, opts ...lease.Option) []*lease.Lock {
	t.Helper()
	held := make([]*lease.Lock, n)
	var wg sync.WaitGroup
	for first := range 1000 {
		wg.Go(func() {
			for i := first; i < n && !t.Failed(); i += 1000 {
				var err error
				if held[i], err = locks.Lock(t.Context(), fmt.Sprint("job", i), opts...); err != nil {
					t.Error(err)
				}
			}
		})
	}
	if wg.Wait(); t.Failed() {
		t.FailNow()
	}
	return held
}
