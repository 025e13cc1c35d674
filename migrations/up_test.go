package migrations_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/pressly/goose/v3"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/migrations"
)

const (
	allPending = "1 history false, 2 leases false, 3 idempotency false, 4 limits false, 5 ticks false"
	allApplied = "1 history true, 2 leases true, 3 idempotency true, 4 limits true, 5 ticks true"
)

func wantStatus(t *testing.T, db *testdb.Target, want string, opts ...migrations.Option) {
	t.Helper()
	all, err := migrations.Status(t.Context(), db.SQL, db.Dialect, opts...)
	must(t, err)
	var got []string
	for _, m := range all {
		got = append(got, fmt.Sprint(m.Version, " ", m.Name, " ", m.Applied))
		if recent := time.Since(m.AppliedAt).Abs() < 20*time.Minute; recent != m.Applied {
			t.Errorf("version %d was applied at %v", m.Version, m.AppliedAt)
		}
	}
	if got := strings.Join(got, ", "); got != want {
		t.Errorf("status is %q, want %q", got, want)
	}
}

func TestTenInstancesMigrateTogether(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		var trigger []migrations.Option
		if !db.Vitess {
			trigger = append(trigger, migrations.VersionTrigger())
		}
		var opts []testdb.Option
		switch db.Name {
		case "postgres/pgx":
			opts = append(opts, testdb.Param("default_transaction_isolation", "serializable"))
		case "sqlite/sql":
			opts = append(opts, testdb.Param("_txlock", "deferred"))
		}
		createAccounts(t, db)
		tenInstances(t, db, func(p *sql.DB) error {
			return errors.Join(
				migrations.Up(t.Context(), p, db.Dialect),
				migrations.AddColumns(t.Context(), p, db.Dialect, accounts, trigger...))
		}, opts...)
		wantInt(t, db, 6, `SELECT COUNT(*) FROM rowlatch_migrations`)
		wantFindings(t, db.SQL, db, "", "[]")
		must(t, migrations.Verify(t.Context(), db.SQL, db.Dialect, accounts, trigger...))
	})
}

func TestUpOnSQLiteWithNoBusyTimeout(t *testing.T) {
	db := testdb.New(t, "sqlite/sql")
	db.DSN = "file:" + t.TempDir() + "/plain.db"
	tenInstances(t, db, func(p *sql.DB) error { return migrations.Up(t.Context(), p, db.Dialect) })
	wantFindings(t, pool(t, db, 1), db, "", "[]")
}

func TestUpGoesOnFromAnyHistory(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		wantStatus(t, db, allPending)
		must(t, migrations.Up(t.Context(), db.SQL, db.Dialect))
		wantStatus(t, db, allApplied)

		// A newer release has been here, and an attempt stopped between its DDL and its record.
		db.Exec(t, `UPDATE rowlatch_migrations SET version_id = 99 WHERE version_id = 2`)
		db.Exec(t, `DELETE FROM rowlatch_migrations WHERE version_id = 3`)
		db.Exec(t, `DROP TABLE rowlatch_idempotency`)
		wantStatus(t, db, "1 history true, 2 leases false, 3 idempotency false, 4 limits true, 5 ticks true, 99  true")
		for range 2 {
			must(t, migrations.Up(t.Context(), db.SQL, db.Dialect))
		}
		wantStatus(t, db, allApplied+", 99  true")
		wantFindings(t, db.SQL, db, "", "[]")
	})
}

func TestUpCreatesItsSchema(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		name := testdb.UniqueName() + ".A'b\"c`d"
		in := migrations.Schema(name)
		if db.Dialect == rowlatch.MySQL {
			t.Cleanup(func() {
				_, err := db.SQL.ExecContext(context.Background(), "DROP DATABASE IF EXISTS "+db.Quote(name))
				must(t, err)
			})
		}
		wantStatus(t, db, allPending, in)
		tenInstances(t, db, func(p *sql.DB) error { return migrations.Up(t.Context(), p, db.Dialect, in) })
		wantStatus(t, db, allApplied, in)
		wantFindings(t, db.SQL, db, name, "[]")
		wantStatus(t, db, allPending)
	}, testdb.NotSQLite)
}

func TestUpLivesBesideTheUsersGoose(t *testing.T) {
	global := func(context.Context, *sql.Tx) error { return errors.New("a global migration ran") }
	must(t, goose.SetGlobalMigrations(goose.NewGoMigration(1, &goose.GoFunc{RunTx: global}, nil), goose.NewGoMigration(9, &goose.GoFunc{RunTx: global}, nil)))
	t.Cleanup(goose.ResetGlobalMigrations)
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		theirs := provider(t, db, db.SQL, nil, goose.WithGoMigrations(goose.NewGoMigration(2, nil, nil)))
		must(t, second(theirs.Up(t.Context())))
		must(t, migrations.Up(t.Context(), db.SQL, db.Dialect))
		wantStatus(t, db, allApplied)
		wantInt(t, db, 2, `SELECT SUM(version_id) FROM goose_db_version`)

		reader := provider(t, db, db.SQL, nil, goose.WithTableName("rowlatch_migrations"), goose.WithGoMigrations(goose.NewGoMigration(3, nil, nil)))
		status, err := reader.Status(t.Context())
		if err != nil || status[0].State != goose.StateApplied {
			t.Errorf("goose reads our table as %v, %v", status, err)
		}
	})
}

func TestBadInput(t *testing.T) {
	db, ctx := testdb.New(t, "sqlite/sql"), t.Context()
	text := func(d rowlatch.Dialect, table rowlatch.Table, opts ...migrations.Option) error {
		_, _, err := migrations.SQL(d, table, opts...)
		return err
	}
	for want, err := range map[string]error{
		"the *sql.DB is nil":      migrations.Up(ctx, nil, db.Dialect),
		"unknown Dialect(0)":      migrations.Up(ctx, db.SQL, 0),
		"unknown database":        migrations.Up(ctx, db.SQL, db.Dialect, migrations.Schema("nope")),
		"NUL byte":                second(migrations.Status(ctx, db.SQL, db.Dialect, migrations.Schema("\x00"))),
		"LockTimeout(0s)":         migrations.AddColumns(ctx, db.SQL, db.Dialect, accounts, migrations.LockTimeout(0)),
		"Table.Name is empty":     migrations.Verify(ctx, db.SQL, db.Dialect, rowlatch.Table{}),
		"the least is 1":          second(migrations.Goose(0, db.Dialect, accounts)),
		"nothing to add":          text(db.Dialect, rowlatch.Table{Name: "t"}),
		"needs Table.Version":     text(db.Dialect, rowlatch.Table{Name: "t", Token: "k"}, migrations.VersionTrigger()),
		"PostgreSQL's 63 bytes":   text(rowlatch.Postgres, rowlatch.Table{Name: "t", Version: strings.Repeat("v", 64)}),
		"both Table.Version and ": text(rowlatch.MySQL, rowlatch.Table{Name: "t", Version: "v", Token: "V"}),
	} {
		wantError(t, err, want, "rowlatch: ")
	}
}
