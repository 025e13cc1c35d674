package worker

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgconn/ctxwatch"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/pgxdb"
	"github.com/rowlatch/rowlatch/sqldb"
)

const defaultPoolSize = 40

// pool is the application's pool. [SQLOverPgx] has both kinds, and the other adapters one.
type pool struct {
	db  *rowlatch.DB
	pgx *pgxpool.Pool
	sql *sql.DB
}

func openPool(c Config) (p pool, err error) {
	size, dialect := cmp.Or(c.PoolSize, defaultPoolSize), rowlatch.Postgres
	if c.Adapter == SQLMySQL {
		dialect = rowlatch.MySQL
		if p.sql, err = openMySQL(c); err != nil {
			return p, err
		}
	} else if err := p.openPostgres(c, size); err != nil {
		return p, err
	}
	if p.sql == nil {
		p.db = pgxdb.Wrap(p.pgx)
		return p, nil
	}
	p.sql.SetMaxOpenConns(size)
	if p.pgx == nil { // otherwise pgxpool keeps the idle ones
		p.sql.SetMaxIdleConns(size)
	}
	p.db = sqldb.Wrap(p.sql, dialect)
	return p, nil
}

func (p *pool) openPostgres(c Config, size int) error {
	config, err := pgxpool.ParseConfig(c.DSN)
	if err != nil {
		return err
	}
	config.MaxConns = int32(size)
	if c.CancelRequests {
		config.ConnConfig.BuildContextWatcherHandler = func(conn *pgconn.PgConn) ctxwatch.Handler {
			return &pgconn.CancelRequestContextWatcherHandler{Conn: conn, DeadlineDelay: 2 * time.Second}
		}
	}
	var options []stdlib.OptionOpenDB
	if c.SchemaByHook {
		config.ConnConfig.RuntimeParams["search_path"] = "nowhere"
		config.PrepareConn = func(ctx context.Context, conn *pgx.Conn) (bool, error) {
			err := chooseSchema(ctx, conn)
			return err == nil, err
		}
		options = append(options, stdlib.OptionAfterConnect(chooseSchema))
	}
	if c.Adapter == SQLPgx {
		p.sql = stdlib.OpenDB(*config.ConnConfig, options...)
		return nil
	}
	if p.pgx, err = pgxpool.NewWithConfig(context.Background(), config); err == nil && c.Adapter == SQLOverPgx {
		p.sql = stdlib.OpenDBFromPool(p.pgx)
	}
	return err
}

func chooseSchema(ctx context.Context, conn *pgx.Conn) error {
	_, err := conn.Exec(ctx, `SET search_path = public`)
	return err
}

func (p pool) inUse() int {
	if p.pgx != nil {
		return int(p.pgx.Stat().AcquiredConns())
	}
	return p.sql.Stats().InUse
}

func (p pool) closePool() {
	if p.sql != nil {
		_ = p.sql.Close()
	}
	if p.pgx != nil {
		p.pgx.Close()
	}
}

// queryRow runs the application's own SQL.
func queryRow(ctx context.Context, db *rowlatch.DB, query string, dest any, args ...any) error {
	if q := pgxdb.Unwrap(db); q != nil {
		return q.QueryRow(ctx, query, args...).Scan(dest)
	}
	return sqldb.Unwrap(db).QueryRowContext(ctx, query, args...).Scan(dest)
}

// eitherTx runs fn in a transaction that rowlatch begins, or in one that it is given.
func (c *client) eitherTx(ctx context.Context, level sql.IsolationLevel, fn func(context.Context, *rowlatch.DB) error) error {
	if c.rand.IntN(2) == 0 {
		return c.inWrappedTx(ctx, level, fn)
	}
	return rowlatch.InTx(ctx, c.db, fn, rowlatch.Isolation(level))
}

var pgxLevels = map[sql.IsolationLevel]pgx.TxIsoLevel{
	sql.LevelReadCommitted: pgx.ReadCommitted, sql.LevelRepeatableRead: pgx.RepeatableRead, sql.LevelSerializable: pgx.Serializable,
}

// inWrappedTx begins and commits through the driver, as an ORM does.
func (c *client) inWrappedTx(ctx context.Context, level sql.IsolationLevel, fn func(context.Context, *rowlatch.DB) error) error {
	var db *rowlatch.DB
	var commit func() error
	if c.sql != nil {
		tx, err := c.sql.BeginTx(ctx, &sql.TxOptions{Isolation: level})
		if err != nil {
			return err
		}
		defer tx.Rollback() //nolint:errcheck // an open transaction shows as a leak
		db, commit = sqldb.Wrap(tx, c.db.Dialect()), tx.Commit
	} else {
		tx, err := c.pgx.BeginTx(ctx, pgx.TxOptions{IsoLevel: pgxLevels[level]})
		if err != nil {
			return err
		}
		defer tx.Rollback(ctx) //nolint:errcheck // the same
		db, commit = pgxdb.Wrap(tx), func() error { return tx.Commit(ctx) }
	}
	if err := fn(ctx, db); err != nil {
		return err
	}
	if err := commit(); err != nil {
		return errors.Join(rowlatch.ErrUnknownOutcome, err) // the driver promises nothing
	}
	return nil
}

// unsteady lists the MySQL variables that differ between sessions with the same settings. Galera
// changes auto_increment's as nodes come and go, and a group leaves the last three after a commit that has lost.
const unsteady = `'timestamp', 'pseudo_thread_id', 'statement_id', 'identity', 'last_insert_id', 'last_gtid',
	'rand_seed1', 'rand_seed2', 'warning_count', 'error_count', 'auto_increment_increment', 'auto_increment_offset',
	'immediate_server_version', 'original_server_version', 'original_commit_timestamp'`

// settings returns the settings of each idle session, as "name = value". A dead session has none.
func (p pool) settings(ctx context.Context) (sessions [][]string) {
	query := `SELECT name, setting FROM pg_settings WHERE name NOT LIKE 'plpgsql.%'` // a trigger loads those
	if p.db.Dialect() == rowlatch.MySQL {
		query = `SHOW SESSION VARIABLES WHERE variable_name NOT IN (` + unsteady + `) AND variable_name NOT REGEXP '^(wsrep|gtid)'`
	}
	db, idle := p.sql, 0
	if p.pgx != nil {
		db, idle = stdlib.OpenDBFromPool(p.pgx), int(p.pgx.Stat().IdleConns())
		defer db.Close()
	} else {
		idle = db.Stats().Idle
	}
	for range max(idle, 1) {
		conn, err := db.Conn(ctx)
		if err != nil {
			continue
		}
		defer conn.Close() // not before the end, or the pool would give it out again
		if settings, err := readSettings(ctx, conn, query); err == nil {
			sessions = append(sessions, settings)
		}
	}
	return sessions
}

func readSettings(ctx context.Context, conn *sql.Conn, query string) (settings []string, err error) {
	rows, err := conn.QueryContext(ctx, query)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	for rows.Next() {
		var name, value sql.NullString
		if err := rows.Scan(&name, &value); err != nil {
			return nil, err
		}
		settings = append(settings, name.String+" = "+value.String)
	}
	return settings, rows.Err()
}

// checkSettings fails if a session of the pool differs from one that rowlatch has never seen.
func (p *process) checkSettings() error {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	untouched, err := openPool(p.Config)
	if err != nil {
		return err
	}
	defer untouched.closePool()
	usual := untouched.settings(ctx)
	if len(usual) == 0 {
		return errors.New("the settings of a new session could not be read")
	}
	for _, settings := range p.settings(ctx) {
		altered := slices.DeleteFunc(settings, func(s string) bool { return slices.Contains(usual[0], s) })
		if len(altered) > 0 {
			return fmt.Errorf("a session of the pool was left with %q", altered)
		}
	}
	return nil
}
