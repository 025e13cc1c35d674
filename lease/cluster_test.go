//go:build linux

package lease_test

import (
	"context"
	"database/sql"
	"errors"
	"strings"
	"testing"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/testkit/servers"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/lease"
	"github.com/rowlatch/rowlatch/migrations"
)

func connect(t *testing.T, target, dsn string) (*rowlatch.DB, *sql.DB) {
	t.Helper()
	pool, err := testdb.Connect(target, dsn)
	must(t, err)
	t.Cleanup(pool.Close)
	return pool.DB, pool.SQL
}

func TestRestartAndFailover(t *testing.T) {
	servers.Need(t, servers.Postgres)
	t.Parallel()
	ctx := t.Context()
	pair, err := servers.StartPair(ctx, false)
	must(t, err)
	t.Cleanup(func() { must(t, pair.Close()) })
	primary, sqlDB := connect(t, "postgres/sql", pair.Primary.DSN())
	must(t, migrations.Up(ctx, sqlDB, rowlatch.Postgres))

	standby, _ := connect(t, "postgres/pgx", pair.Standby.DSN())
	onStandby := locker(t, standby, lease.Config{})
	_, err = onStandby.Lock(ctx, "job")
	wantIs(t, err, errors.ErrUnsupported)
	wantText(t, err, "standby")

	// A lease survives a crash, and its locker reconnects.
	lazy, _ := connect(t, "postgres/pgx", pair.Primary.DSN()+"&synchronous_commit=off")
	kept := lock(t, locker(t, lazy, lease.Config{}), "kept")
	pair.Primary.Kill()
	must(t, pair.Primary.Restart(ctx))
	must(t, kept.Extend(ctx, 2*long))
	locks := locker(t, primary, lease.Config{})
	wantLocked(t, locks, "kept")

	// An acquisition that the standby never saw cannot write there.
	must(t, pair.Sever(ctx))
	forgotten := lock(t, locks, "job")
	led := make(chan error, 1)
	go func() {
		led <- onStandby.Lead(ctx, "job", func(ctx context.Context, l *lease.Lock) error {
			if l.Token() <= forgotten.Token() {
				t.Errorf("token %d came after %d", l.Token(), forgotten.Token())
			}
			return rowlatch.InTx(ctx, standby, l.Check)
		})
	}()
	must(t, pair.Promote(ctx))
	must(t, receive(t, led))
	wantIs(t, rowlatch.InTx(ctx, standby, forgotten.Check), rowlatch.ErrLockLost)
	must(t, rowlatch.InTx(ctx, standby, kept.Check))
}

func TestGaleraIsRefused(t *testing.T) {
	servers.NeedGalera(t)
	t.Parallel()
	cluster, err := servers.StartGalera(t.Context(), nil)
	must(t, err)
	t.Cleanup(func() { must(t, cluster.Close()) })
	db, _ := connect(t, "mariadb/sql", cluster.Nodes[0].DSN())
	err = locker(t, db, lease.Config{}).Lead(t.Context(), "job", func(context.Context, *lease.Lock) error { return nil })
	if !errors.Is(err, errors.ErrUnsupported) || !strings.Contains(err.Error(), "optimistic") {
		t.Errorf("got %v, want a refusal that names the alternative", err)
	}
}
