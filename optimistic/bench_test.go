package optimistic_test

import (
	"fmt"
	"runtime"
	"testing"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/optimistic"
)

// BenchmarkDocument reports the bytes that one Update allocates, as a multiple
// of the size of the row's JSON column.
func BenchmarkDocument(b *testing.B) {
	for _, target := range []string{"postgres/pgx", "mysql/sql"} {
		for _, size := range []int{2_000_000, 20_000_000} {
			for _, change := range []string{"document", "other"} {
				b.Run(fmt.Sprintf("%s/%dMB/%s", target, size/1e6, change), func(b *testing.B) {
					db := testdb.New(b, target)
					store := openAccounts(b, db, optimistic.Config{})
					must(b, store.Insert(b.Context(), db.DB, &Account{ID: 2, Notes: sections(size)}))
					fn := deposit(1)
					if change == "document" {
						fn = editSection(0)
					}
					var before, after runtime.MemStats
					runtime.ReadMemStats(&before)
					for b.Loop() {
						must(b, errOf(store.Update(b.Context(), db.DB, 2, fn)))
					}
					runtime.ReadMemStats(&after)
					b.ReportMetric(float64(after.TotalAlloc-before.TotalAlloc)/float64(b.N*size), "documents/op")
				})
			}
		}
	}
}

// BenchmarkUpdate sets an uncontended Update beside the SQL that it replaces.
func BenchmarkUpdate(b *testing.B) {
	type counter struct{ ID, Balance, Version int64 }
	db := testdb.New(b, "postgres/pgx")
	openAccounts(b, db, optimistic.Config{})
	for _, coalesce := range []bool{false, true} {
		store := newStore[counter](b, rowlatch.Table{Name: "accounts", Version: "version"}, optimistic.Config{Coalesce: coalesce})
		b.Run(fmt.Sprint("coalesce=", coalesce), func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				must(b, errOf(store.Update(b.Context(), db.DB, 1, func(c *counter) error { c.Balance++; return nil })))
			}
		})
	}
	b.Run("hand-written", func(b *testing.B) {
		b.ReportAllocs()
		for b.Loop() {
			var c counter
			must(b, db.Pool.Pgx.QueryRow(b.Context(), `SELECT balance, version FROM accounts WHERE id = $1`, 1).Scan(&c.Balance, &c.Version))
			must(b, errOf(db.Pool.Pgx.Exec(b.Context(), `UPDATE accounts SET balance = $1, version = version + 1 WHERE id = $2 AND version = $3`, c.Balance+1, 1, c.Version)))
		}
	})
}
