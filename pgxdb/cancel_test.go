package pgxdb_test

import (
	"bytes"
	"context"
	"net"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/pgxdb"
	"github.com/rowlatch/rowlatch/sqldb"
)

const overtaken = "overtaken"

// lagging holds back a statement that mentions overtaken, and makes its caller give up. It sends
// the statement with pgx's next message, which follows the cancel request, as a slow route or a busy server has it.
type lagging struct {
	net.Conn
	giveUp, sent func()
	held         []byte
}

func (c *lagging) Write(p []byte) (int, error) {
	if bytes.Contains(p, []byte(overtaken)) {
		c.held = bytes.Clone(p)
		c.giveUp()
		return len(p), nil
	}
	if c.held != nil {
		defer c.sent()
		_, err := c.Conn.Write(append(c.held, p...))
		c.held = nil
		return len(p), err
	}
	return c.Conn.Write(p)
}

func TestStatementThatItsCancelRequestOvertakesIsStopped(t *testing.T) {
	notes := rowlatch.Table{Name: "notes"}
	update := func(ctx context.Context, db *rowlatch.DB) error {
		return notes.Update(ctx, db, 1, rowlatch.Set("note", overtaken))
	}
	ways := map[string]func(context.Context, *rowlatch.DB) error{
		"pool": update,
		"InTx": func(ctx context.Context, db *rowlatch.DB) error { return rowlatch.InTx(ctx, db, update) },
		"Apply": func(ctx context.Context, db *rowlatch.DB) error {
			return rowlatch.Apply(ctx, db, notes.UpdateOp(1, rowlatch.Set("note", overtaken)), notes.InsertOp(rowlatch.Set("id", 2)))
		},
		"own statement": func(ctx context.Context, db *rowlatch.DB) error {
			return rowlatch.InTx(ctx, db, func(ctx context.Context, tx *rowlatch.DB) error {
				return testdb.OwnSQL(ctx, tx, `UPDATE notes SET note = '`+overtaken+`'`)
			})
		},
	}
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		db.Exec(t, `CREATE TABLE notes (id BIGINT PRIMARY KEY, note TEXT)`)
		db.Exec(t, `INSERT INTO notes VALUES (1, '')`)
		blocker, err := db.SQL.BeginTx(t.Context(), nil)
		must(t, err)
		defer func() { _ = blocker.Rollback() }()
		_, err = blocker.ExecContext(t.Context(), `SELECT 1 FROM notes FOR UPDATE`)
		must(t, err)

		for name, way := range ways {
			t.Run(name, func(t *testing.T) {
				ctx, giveUp := context.WithCancel(t.Context())
				defer giveUp()
				sent := make(chan struct{})
				config, err := pgxpool.ParseConfig(db.DSNWith(t, testdb.Param("application_name", "left: "+name)))
				must(t, err)
				dial := config.ConnConfig.DialFunc
				config.ConnConfig.DialFunc = func(ctx context.Context, network, addr string) (net.Conn, error) {
					c, err := dial(ctx, network, addr)
					if err != nil {
						return nil, err
					}
					return &lagging{Conn: c, giveUp: giveUp, sent: sync.OnceFunc(func() { close(sent) })}, nil
				}
				var closePool func()
				var h *rowlatch.DB
				if db.Adapter == testdb.AdapterPgx {
					pool, err := pgxpool.NewWithConfig(t.Context(), config)
					must(t, err)
					h, closePool = pgxdb.Wrap(pool), pool.Close
				} else {
					pool := stdlib.OpenDB(*config.ConnConfig)
					h, closePool = sqldb.Wrap(pool, rowlatch.Postgres), func() { must(t, pool.Close()) }
				}
				err = way(ctx, h)
				closePool()
				wantError(t, err, "canceled")
				<-sent
				testdb.Eventually(t, "the session to end", func() bool {
					return db.Int(t, `SELECT count(*) FROM pg_stat_activity WHERE datname = ? AND application_name = ?`, db.Database, "left: "+name) == 0
				})
			})
		}
	}, testdb.Only("postgres/pgx", "postgres/sql"))
}
