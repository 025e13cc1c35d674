package lease_test

import (
	"math/rand/v2"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/migrations"
)

// BenchmarkLockUnlock has 4 lockers with 16 callers each.
func BenchmarkLockUnlock(b *testing.B) {
	for _, target := range []string{"postgres/pgx", "mysql/sql"} {
		for _, names := range []int{1, 10_000} {
			b.Run(target+"/names="+strconv.Itoa(names), func(b *testing.B) { lockUnlock(b, testdb.New(b, target), names) })
		}
	}
}

func lockUnlock(b *testing.B, db *testdb.Target, names int) {
	must(b, migrations.Up(b.Context(), db.SQL, db.Dialect))
	counted := make([]*atomic.Int64, 4)
	var done atomic.Int64
	var wg sync.WaitGroup
	b.ResetTimer()
	for i := range counted {
		pool, statements := counting(db.Open(b).DB)
		locks := sweeping(b, pool)
		counted[i] = statements
		for range 16 {
			wg.Go(func() {
				for done.Add(1) <= int64(b.N) {
					l, err := locks.Lock(b.Context(), strconv.Itoa(rand.IntN(names)))
					if err == nil {
						err = l.Unlock(b.Context())
					}
					if err != nil {
						b.Error(err)
					}
				}
			})
		}
	}
	wg.Wait()
	var total int64
	for _, n := range counted {
		total += n.Load()
	}
	b.ReportMetric(float64(total)/float64(b.N), "statements/op")
}
