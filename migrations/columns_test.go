package migrations_test

import (
	"context"
	"database/sql"
	"errors"
	"strings"
	"testing"

	"github.com/pressly/goose/v3"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/migrations"
)

const (
	before = "balance id"
	after  = "balance id last_token version"
)

func TestAddColumnsRewritesNothing(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		createAccounts(t, db)
		storage := map[string]string{
			testdb.MySQL:   `SELECT table_id FROM information_schema.innodb_tables WHERE name = CONCAT(DATABASE(), '/accounts')`,
			testdb.MariaDB: `SELECT table_id FROM information_schema.innodb_sys_tables WHERE name = CONCAT(DATABASE(), '/accounts')`,
			testdb.SQLite:  `SELECT rootpage FROM sqlite_master WHERE name = 'accounts'`,
		}[db.Server]
		if db.Dialect == rowlatch.Postgres {
			storage = `SELECT pg_relation_filenode('accounts')::bigint`
		}
		file := db.Int(t, storage)
		for range 2 {
			must(t, migrations.AddColumns(t.Context(), db.SQL, db.Dialect, accounts))
		}
		wantInt(t, db, file, storage)
		db.Exec(t, `INSERT INTO accounts (id) VALUES (3)`)
		wantInt(t, db, 3, `SELECT COUNT(*) FROM accounts WHERE version = 1 AND last_token = 0`)
	})
}

func TestAddColumnsRefusesToRewrite(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		db.Exec(t, `CREATE TABLE accounts (id BIGINT PRIMARY KEY, balance BIGINT) ROW_FORMAT=COMPRESSED`)
		if err := migrations.AddColumns(t.Context(), db.SQL, db.Dialect, accounts); !errors.Is(err, errors.ErrUnsupported) {
			t.Errorf("got %v, want ErrUnsupported", err)
		}
		wantShape(t, db, before, 0)
	}, testdb.Dialects(rowlatch.MySQL))
}

func TestAddColumnsNamesWhatIsWrong(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		wantError(t, migrations.AddColumns(t.Context(), db.SQL, db.Dialect, accounts), "rowlatch: accounts: the table does not exist")
		createAccounts(t, db, "version TEXT")
		wantError(t, migrations.AddColumns(t.Context(), db.SQL, db.Dialect, accounts), "column version of Table.Version has type text")
		wantShape(t, db, "balance id version", 0)
	})
}

func TestVersionTrigger(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		createAccounts(t, db, "version INTEGER")
		must(t, migrations.AddColumns(t.Context(), db.SQL, db.Dialect, accounts, migrations.VersionTrigger()))
		const version = `SELECT version FROM accounts WHERE id = 1`
		if n := db.Exec(t, `UPDATE accounts SET balance = 1 WHERE id = 1`); n != 1 {
			t.Errorf("the update counted %d rows", n)
		}
		wantInt(t, db, 1, version)
		must(t, accounts.Update(t.Context(), db.DB, 1, rowlatch.Add("balance", 1)))
		wantInt(t, db, 2, version)
		db.Exec(t, `UPDATE accounts SET balance = 5, version = version WHERE id = 1`)
		wantInt(t, db, 3, version)
		db.Exec(t, `UPDATE accounts SET version = 10 WHERE id = 1`)
		wantInt(t, db, 10, version)
		wantInt(t, db, 1, `SELECT COUNT(*) FROM accounts WHERE version IS NULL`)
	})
}

func TestNamesStayNames(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		in := db.Schema(t)
		// The last two differ only past the part of a name that its trigger keeps.
		for i, name := range []string{"order", "a.b'c\"d`e $$ ?;\\", strings.Repeat("锁", 12) + "1", strings.Repeat("锁", 12) + "2"} {
			table := rowlatch.Table{Schema: in, Name: name, Key: []string{"Group"}, Version: "V $$'\"`; --", Token: "select"}
			quoted := db.Quote(in) + "." + db.Quote(name)
			exec := func(query string) { must(t, second(db.SQL.ExecContext(t.Context(), query))) }
			exec("CREATE TABLE " + quoted + " (" + db.Quote("Group") + " BIGINT PRIMARY KEY, n BIGINT)")
			exec("INSERT INTO " + quoted + " VALUES (1, 1)")

			m, err := migrations.Goose(int64(i+1), db.Dialect, table, migrations.VersionTrigger())
			must(t, err)
			p := provider(t, db, db.SQL, nil, goose.WithGoMigrations(m))
			must(t, second(p.Up(t.Context())))
			must(t, migrations.Verify(t.Context(), db.SQL, db.Dialect, table, migrations.VersionTrigger()))
			exec("UPDATE " + quoted + " SET n = 2")
			must(t, table.Update(t.Context(), db.DB, 1, rowlatch.Set("n", 3), rowlatch.Equal(table.Version, 2)))
			if i < 2 {
				must(t, second(p.Down(t.Context())))
				wantError(t, migrations.Verify(t.Context(), db.SQL, db.Dialect, table), "Table.Version does not exist", "Table.Token does not exist")
			}
		}
	})
}

func TestReadersGoOnBehindALongTransaction(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		ctx, cancel := context.WithTimeout(t.Context(), 2*testdb.Patience)
		defer cancel()
		createAccounts(t, db)
		long, err := db.SQL.BeginTx(ctx, nil)
		must(t, err)
		must(t, second(long.ExecContext(ctx, `UPDATE accounts SET balance = 0 WHERE id = 2`)))

		settings := `SELECT current_setting('lock_timeout')`
		waiting := `SELECT COUNT(*) FROM pg_locks WHERE relation = 'accounts'::regclass AND NOT granted AND mode = 'AccessExclusiveLock'
			AND database = (SELECT oid FROM pg_database WHERE datname = current_database())`
		if db.Dialect == rowlatch.MySQL {
			settings = `SELECT @@lock_wait_timeout`
			waiting = `SELECT COUNT(*) FROM information_schema.processlist WHERE db = DATABASE() AND info LIKE 'ALTER%' AND state LIKE 'Waiting%'`
		}
		original := db.String(t, settings)

		// The first instance gives up, and the last has the migration in its goose history.
		m, err := migrations.Goose(1, db.Dialect, accounts)
		must(t, err)
		history := provider(t, db, db.SQL, nil, goose.WithGoMigrations(m))
		impatient, giveUp := context.WithCancel(ctx)
		pools, gaveUp, done := []*sql.DB{pool(t, db, 1), pool(t, db, 1), pool(t, db, 1)}, make(chan error, 1), make(chan error, 3)
		go func() { gaveUp <- migrations.AddColumns(impatient, pools[0], db.Dialect, accounts) }()
		for i := range 3 {
			testdb.Eventually(t, "ALTER TABLE to wait", func() bool {
				n := db.Int(t, waiting)
				if n > 1 {
					t.Errorf("%d instances stall the table at once", n)
				}
				return n > 0
			})
			var balance int64 // without a lock timeout, this read would wait for the long transaction
			must(t, db.SQL.QueryRowContext(ctx, `SELECT balance FROM accounts WHERE id = 1`).Scan(&balance))
			if i > 0 {
				continue
			}
			giveUp()
			if err := <-gaveUp; !errors.Is(err, context.Canceled) {
				t.Errorf("got %v, want the context's error", err)
			}
			for _, p := range pools[1:] {
				go func() { done <- migrations.AddColumns(ctx, p, db.Dialect, accounts) }()
			}
			go func() { done <- second(history.Up(ctx)) }()
		}
		giveUp()
		wantShape(t, db, before, 0)
		must(t, long.Commit())
		must(t, errors.Join(<-done, <-done, <-done))
		wantShape(t, db, after, 0)

		for _, p := range append(pools, db.SQL) {
			var got string
			if must(t, p.QueryRowContext(ctx, settings).Scan(&got)); got != original {
				t.Errorf("a pooled connection's lock timeout is %s, want %s", got, original)
			}
		}
	}, testdb.NotSQLite)
}

func TestGooseDownRemovesOnlyWhatItAdded(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		ctx, size := t.Context(), 1
		createAccounts(t, db, "own_version BIGINT NOT NULL DEFAULT 7")
		var all []*goose.Migration
		for i, table := range []rowlatch.Table{
			{Name: "accounts", Version: "version"},
			accounts,
			{Name: "accounts", Version: "own_version", Token: "last_token"},
		} {
			m, err := migrations.Goose(int64(i+1), db.Dialect, table, migrations.VersionTrigger())
			must(t, err)
			all = append(all, m)
		}
		if db.Dialect == rowlatch.MySQL {
			wantError(t, second(provider(t, db, pool(t, db, 1), nil, goose.WithGoMigrations(all...)).Up(ctx)), "the pool's only connection")
			size = 2
		}
		p := provider(t, db, pool(t, db, size), nil, goose.WithGoMigrations(all...))
		must(t, second(p.Up(ctx)))
		wantShape(t, db, "balance id last_token own_version version", 2)
		must(t, second(p.Down(ctx)))
		wantShape(t, db, "balance id last_token own_version version", 1)
		must(t, second(p.Down(ctx)))
		wantShape(t, db, "balance id own_version version", 1)
		must(t, second(p.Down(ctx)))
		wantShape(t, db, "balance id own_version", 0)
		wantInt(t, db, 14, `SELECT SUM(own_version) FROM accounts`)
	})
}
