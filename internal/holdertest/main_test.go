package holdertest_test

import (
	"context"
	"database/sql"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/idempotency"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/lease"
	"github.com/rowlatch/rowlatch/migrations"
	"github.com/rowlatch/rowlatch/optimistic"
	"github.com/rowlatch/rowlatch/pgxdb"
	"github.com/rowlatch/rowlatch/sqldb"
)

func TestMain(m *testing.M) { testdb.Main(m) }

type account struct{ ID, Balance, Version, LastToken int64 }

var (
	accounts = rowlatch.Table{Name: "accounts", Version: "version", Token: "last_token"}
	owners   = rowlatch.Table{Name: "owners"}
	store, _ = optimistic.NewStore[account](accounts, optimistic.Config{})

	onMySQL = testdb.Dialects(rowlatch.MySQL)
)

// each runs test on migrated databases that have accounts 1 and 2, which are empty, and owner 1.
func each(t *testing.T, test func(t *testing.T, db *testdb.Target), filters ...testdb.Filter) {
	t.Helper()
	t.Parallel()
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		must(t, migrations.Up(t.Context(), db.SQL, db.Dialect))
		db.Exec(t, `CREATE TABLE accounts (id BIGINT PRIMARY KEY, balance BIGINT NOT NULL DEFAULT 0,
			version BIGINT NOT NULL DEFAULT 1, last_token BIGINT NOT NULL DEFAULT 0)`)
		db.Exec(t, `CREATE TABLE owners (id BIGINT PRIMARY KEY, visits BIGINT NOT NULL DEFAULT 0)`)
		db.Exec(t, `CREATE TABLE other (id BIGINT PRIMARY KEY)`)
		db.Exec(t, `INSERT INTO accounts (id) VALUES (1), (2)`)
		db.Exec(t, `INSERT INTO owners (id) VALUES (1)`)
		test(t, db)
	}, filters...)
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func balance(t *testing.T, db *testdb.Target, id int64) int64 {
	t.Helper()
	return db.Int(t, `SELECT balance FROM accounts WHERE id = ?`, id)
}

func locker(t *testing.T, db *rowlatch.DB, config lease.Config) *lease.Locker {
	t.Helper()
	if config.TTL == 0 {
		config.TTL = time.Hour
	}
	config.NoPrune = true // tests make rows look old, and count them
	l, err := lease.New(db, config)
	must(t, err)
	t.Cleanup(func() { must(t, l.Close()) })
	return l
}

// tx is a transaction as its user has it.
type tx struct {
	db   func() *rowlatch.DB
	sql  sqldb.Querier // nil on pgx
	scan func(ctx context.Context, query string, into *int64) error
	exec func(ctx context.Context, query string) error
}

func sqlTx(db func() *rowlatch.DB, q sqldb.Querier) tx {
	return tx{
		db: db, sql: q,
		scan: func(ctx context.Context, query string, into *int64) error {
			return q.QueryRowContext(ctx, query).Scan(into)
		},
		exec: func(ctx context.Context, query string) error { _, err := q.ExecContext(ctx, query); return err },
	}
}

func handleTx(db *rowlatch.DB) tx {
	same := func() *rowlatch.DB { return db }
	if q := sqldb.Unwrap(db); q != nil {
		return sqlTx(same, q)
	}
	q := pgxdb.Unwrap(db)
	return tx{
		db:   same,
		scan: func(ctx context.Context, query string, into *int64) error { return q.QueryRow(ctx, query).Scan(into) },
		exec: func(ctx context.Context, query string) error { _, err := q.Exec(ctx, query); return err },
	}
}

// readOther begins the snapshot, on a table that nobody locks.
func (x tx) readOther(ctx context.Context) error {
	return x.scan(ctx, `SELECT count(*) FROM other`, new(int64))
}

type body func(ctx context.Context, x tx) error

// origin is a way to begin a transaction.
type origin struct {
	name    string
	wrapped bool
	run     func(ctx context.Context, p *testdb.Pool, d rowlatch.Dialect, level sql.IsolationLevel, fn body) error
}

// ormTx hides its transaction, as ent's does.
type ormTx struct {
	sqldb.Querier
	rollback func() error
}

func (o *ormTx) Rollback() error { return o.rollback() }

var (
	inTx = origin{name: "InTx", run: func(ctx context.Context, p *testdb.Pool, _ rowlatch.Dialect, level sql.IsolationLevel, fn body) error {
		return rowlatch.InTx(ctx, p.DB, func(ctx context.Context, db *rowlatch.DB) error { return fn(ctx, handleTx(db)) }, rowlatch.Isolation(level))
	}}
	wrappedAnew = wrapping("wrapped anew", func(t *sql.Tx, d rowlatch.Dialect) func() *rowlatch.DB {
		return func() *rowlatch.DB { return sqldb.Wrap(t, d) }
	})
	origins = []origin{
		inTx,
		{name: "nested", run: func(ctx context.Context, p *testdb.Pool, d rowlatch.Dialect, level sql.IsolationLevel, fn body) error {
			return inTx.run(ctx, p, d, level, func(ctx context.Context, x tx) error {
				return rowlatch.InTx(ctx, x.db(), func(ctx context.Context, db *rowlatch.DB) error { return fn(ctx, handleTx(db)) })
			})
		}},
		{name: "idempotency", run: func(ctx context.Context, p *testdb.Pool, _ rowlatch.Dialect, level sql.IsolationLevel, fn body) error {
			_, _, err := idempotency.Do(ctx, p.DB, idempotency.Request{Key: testdb.UniqueName()}, func(ctx context.Context, db *rowlatch.DB) (bool, error) {
				return true, fn(ctx, handleTx(db))
			}, idempotency.Isolation(level), idempotency.NoPrune())
			return err
		}},
		wrapping("wrapped", func(t *sql.Tx, d rowlatch.Dialect) func() *rowlatch.DB {
			db := sqldb.Wrap(t, d)
			return func() *rowlatch.DB { return db }
		}),
		wrappedAnew,
		wrapping("WrapTx", func(t *sql.Tx, d rowlatch.Dialect) func() *rowlatch.DB {
			orm := &ormTx{t, t.Rollback}
			return func() *rowlatch.DB { return sqldb.WrapTx(orm, d) }
		}),
	}
)

// wrapping returns the origin of a transaction that its user begins, and in which rowlatch does not see the user's SQL.
func wrapping(name string, wrap func(*sql.Tx, rowlatch.Dialect) func() *rowlatch.DB) origin {
	return origin{name, true, func(ctx context.Context, p *testdb.Pool, d rowlatch.Dialect, level sql.IsolationLevel, fn body) error {
		if p.Pgx != nil {
			var opts pgx.TxOptions
			if level != sql.LevelDefault {
				opts.IsoLevel = pgx.TxIsoLevel(strings.ToLower(level.String()))
			}
			return pgx.BeginTxFunc(ctx, p.Pgx, opts, func(t pgx.Tx) error { return fn(ctx, handleTx(pgxdb.Wrap(t))) })
		}
		t, err := p.SQL.BeginTx(ctx, &sql.TxOptions{Isolation: level})
		if err != nil {
			return err
		}
		defer t.Rollback() //nolint:errcheck // it fails after the commit
		if err := fn(ctx, sqlTx(wrap(t, d), t)); err != nil {
			return err
		}
		return t.Commit()
	}}
}

// isClear reports whether err is a conflict that the server found, or names the cause and the cure.
func isClear(err error) bool {
	explained := strings.Contains(err.Error(), "snapshot") && strings.Contains(err.Error(), "take the l")
	return !errors.Is(err, rowlatch.ErrLockLost) && (rowlatch.IsRetryable(err) || explained && errors.Is(err, errors.ErrUnsupported))
}
