package advisory_test

import (
	"strconv"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/rowlatch/rowlatch/advisory"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
)

// BenchmarkDo acquires and releases from 4 lockers of 16 goroutines each.
func BenchmarkDo(b *testing.B) {
	for _, target := range []string{"postgres/pgx", "mysql/sql"} {
		for _, names := range []int64{10000, 1} {
			b.Run(target+"/names="+strconv.FormatInt(names, 10), func(b *testing.B) {
				db := testdb.New(b, target)
				var lockers []*advisory.Locker
				for range 4 {
					locks := instance(b, db, advisory.Config{})
					is(b, try(b, locks, "connect"), nil)
					lockers = append(lockers, locks)
				}
				var next atomic.Int64
				var wg sync.WaitGroup
				b.ReportAllocs()
				b.ResetTimer()
				for worker := range 64 {
					wg.Go(func() {
						for i := next.Add(1); i <= int64(b.N); i = next.Add(1) {
							if err := lockers[worker%4].Do(b.Context(), strconv.FormatInt(i%names, 10), nothing); err != nil {
								b.Error(err)
								return
							}
						}
					})
				}
				wg.Wait()
			})
		}
	}
}
