package contender

import (
	"testing"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/bench/internal/site"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
)

func TestMain(m *testing.M) { testdb.Main(m) }

func TestEveryStatementOfATransactionIsCounted(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		db.Exec(t, `CREATE TABLE counters (id BIGINT PRIMARY KEY, n BIGINT NOT NULL, version BIGINT NOT NULL)`)
		db.Exec(t, `INSERT INTO counters VALUES (1, 0, 1)`)
		in := NewInstance(site.Site{Dialect: db.Dialect, DSN: db.DSN}, 1)
		defer in.Close()
		count := in.CountStatements()
		job, err := forUpdateJob(t.Context(), in)
		if err != nil {
			t.Fatal(err)
		}
		count.Store(0)
		if err := job(t.Context(), Key{ID: 1}); err != nil {
			t.Fatal(err)
		}
		// pgx's pool pings a connection that has been idle for a second.
		if n := count.Load(); n != 4 && (n != 5 || db.Dialect != rowlatch.Postgres) {
			t.Errorf("counted %d statements, expected BEGIN, SELECT, UPDATE and COMMIT", n)
		}
	}, testdb.Only("postgres/pgx", testdb.MySQL))
}
