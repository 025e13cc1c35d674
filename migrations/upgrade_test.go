package migrations_test

import (
	"context"
	"database/sql"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/idempotency"
	"github.com/rowlatch/rowlatch/internal/dialect"
	"github.com/rowlatch/rowlatch/internal/schema"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/lease"
	"github.com/rowlatch/rowlatch/migrations"
)

// migrateToThree makes the first three versions from their frozen text.
func migrateToThree(t *testing.T, db *testdb.Target) {
	t.Helper()
	d := dialect.Of(db.Dialect)
	for version, name := range []string{"0_versions", "1_history", "2_leases", "3_idempotency"} {
		file, err := os.ReadFile(filepath.Join("testdata", strings.ToLower(d.Name), name+".sql"))
		must(t, err)
		up, _, _ := strings.Cut(string(file), "-- +goose Down")
		must(t, runScript(t, db, up+schema.Record(d, "", int64(version))))
	}
}

func TestUpgradeInUseKeepsLeasesAndKeys(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		ctx := t.Context()
		migrateToThree(t, db)
		wantStatus(t, db, "1 history true, 2 leases true, 3 idempotency true, 4 limits false, 5 ticks false")

		locks, err := lease.New(db.DB, lease.Config{TTL: time.Hour})
		must(t, err)
		defer locks.Close()
		held, err := locks.Lock(ctx, "job")
		must(t, err)
		request := idempotency.Request{Key: "order"}
		claim, err := idempotency.Begin[string](ctx, db.DB, request)
		must(t, err)
		must(t, second(claim.Complete(ctx, db.DB, "first")))

		tenInstances(t, db, func(p *sql.DB) error { return migrations.Up(ctx, p, db.Dialect) })
		wantStatus(t, db, allApplied)
		wantFindings(t, db.SQL, db, "", "[]")

		must(t, rowlatch.InTx(ctx, db.DB, held.Check))
		must(t, held.Unlock(ctx))
		result, replayed, err := idempotency.Do(ctx, db.DB, request, func(context.Context, *rowlatch.DB) (string, error) { return "second", nil })
		if result != "first" || !replayed || err != nil {
			t.Errorf("the repeat gave %q, %t, %v; want the first result", result, replayed, err)
		}
	})
}
