package testdb_test

import (
	"context"
	"database/sql"
	"errors"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
)

// insertInTx commits one row, in a transaction whose other statements also contain "commit".
func insertInTx(ctx context.Context, pool *testdb.Pool) (before, commit error) {
	const insert = "INSERT INTO commits (note) VALUES ('commit')"
	if pool.Pgx != nil {
		tx, err := pool.Pgx.BeginTx(ctx, pgx.TxOptions{IsoLevel: pgx.ReadCommitted})
		if err != nil {
			return err, nil
		}
		_, err = tx.Exec(ctx, insert)
		return err, tx.Commit(ctx)
	}
	tx, err := pool.SQL.BeginTx(ctx, &sql.TxOptions{Isolation: sql.LevelReadCommitted})
	if err != nil {
		return err, nil
	}
	_, err = tx.ExecContext(ctx, insert)
	return err, tx.Commit()
}

func TestProxyLosesOnlyTheAnswer(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		db.Exec(t, `CREATE TABLE commits (note TEXT)`)
		proxy := db.Proxy(t)
		pool := db.Open(t, testdb.Addr(proxy.Addr()))

		cut := proxy.CutAfterCommit()
		before, commit := insertInTx(t.Context(), pool)
		if before != nil || commit == nil {
			t.Fatalf("got %v before COMMIT and %v from it; only COMMIT should fail", before, commit)
		}
		<-cut

		cut = proxy.CutAfter("SECOND")
		if exec(t.Context(), pool, "INSERT INTO commits VALUES ('second')") == nil {
			t.Fatal("the answer arrived")
		}
		<-cut

		must(t, errors.Join(insertInTx(t.Context(), pool)))
		if n := db.Int(t, `SELECT count(*) FROM commits`); n != 3 {
			t.Errorf("%d rows were committed, expected 3", n)
		}
	}, testdb.NotSQLite)
}

func TestProxyFaults(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		proxy := db.Proxy(t)
		pool := db.Open(t, testdb.Addr(proxy.Addr()), testdb.Size(1))
		ping := func() error { return exec(t.Context(), pool, "SELECT 1") }
		must(t, ping())

		proxy.Freeze()
		answer := make(chan error, 1)
		go func() { answer <- ping() }()
		select {
		case err := <-answer:
			t.Fatalf("a frozen link answered: %v", err)
		case <-time.After(100 * time.Millisecond):
		}
		trips := proxy.RoundTrips()
		proxy.Thaw()
		must(t, <-answer)
		if proxy.RoundTrips() <= trips {
			t.Error("the round trip was not counted")
		}

		proxy.Refuse()
		must(t, ping())
		proxy.Cut()
		for _, connection := range []string{"the old", "a new"} {
			if ping() == nil || proxy.Conns() != 0 {
				t.Fatalf("%s connection got past Cut and Refuse", connection)
			}
		}
		proxy.Accept()
		must(t, ping())
	}, testdb.NotSQLite)
}
