package testdb_test

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
)

func TestMain(m *testing.M) { testdb.Main(m) }

// exec runs a statement through whichever pool the adapter has.
func exec(ctx context.Context, pool *testdb.Pool, query string) error {
	if pool.Pgx != nil {
		_, err := pool.Pgx.Exec(ctx, query)
		return err
	}
	_, err := pool.SQL.ExecContext(ctx, query)
	return err
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestPortableSQL(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		const id = "0b0e8f6e-5f0e-4c52-9d57-2a6f3a1c7b11"
		at := time.Date(2026, 1, 2, 3, 4, 5, 6000, time.UTC)
		db.Exec(t, `CREATE TABLE things (id {autokey}, "or""der?" TEXT, b {blob}, j {json}, at {timestamp}, u {uuid})`)
		for range 2 {
			db.Exec(t, `INSERT INTO things ("or""der?", b, j, at, u) VALUES ('"{json}"?', ?, ?, ?, ?)`, []byte{0, 255}, `[1]`, at, id)
		}
		if got := testdb.Column[int](t, db, `SELECT id FROM things WHERE u = ? ORDER BY id`, id); !slices.Equal(got, []int{1, 2}) {
			t.Errorf("ids = %v", got)
		}
		if got := db.String(t, `SELECT "or""der?" FROM things WHERE id = ?`, 1); got != `"{json}"?` {
			t.Errorf("the literal became %q", got)
		}
		if got := testdb.Scalar[time.Time](t, db, `SELECT at FROM things WHERE id = 1`); !got.Equal(at) {
			t.Errorf("at = %v, expected %v", got, at)
		}
	})
}

func TestDatabasesAreSeparateAndDropped(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		db.Exec(t, `CREATE TABLE things (id BIGINT)`)
		var name string
		t.Run("sibling", func(t *testing.T) {
			other := db.Sibling(t)
			name = other.Database
			other.Exec(t, `CREATE TABLE things (id BIGINT)`)
			other.Exec(t, `CREATE TABLE `+other.Schema(t)+`.things (id BIGINT)`)
		})
		query := `SELECT count(*) FROM pg_database WHERE datname LIKE ?`
		if db.Dialect == rowlatch.MySQL {
			query = `SELECT count(*) FROM information_schema.schemata WHERE schema_name LIKE ?`
		}
		if n := db.Int(t, query, name+"%"); n != 0 {
			t.Errorf("%d databases were left", n)
		}
	}, testdb.NotSQLite)
}

func TestKillSessions(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		must(t, exec(t.Context(), db.Pool, "SELECT 1"))
		if n := db.KillSessions(t); n != 1 {
			t.Errorf("killed %d sessions, expected 1", n)
		}
		if n := db.Sessions(t); n != 0 {
			t.Errorf("%d sessions are left", n)
		}
		db.Exec(t, `CREATE TABLE afterwards (id BIGINT)`)
	}, testdb.NotSQLite)
}

func TestParamReachesTheDriver(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		db.Exec(t, `CREATE TABLE things AS SELECT 1 AS n`)
		result, err := db.Open(t, testdb.Param("clientFoundRows", "true")).SQL.Exec(`UPDATE things SET n = 1`)
		must(t, err)
		found, err := result.RowsAffected()
		must(t, err)
		if changed := db.Exec(t, `UPDATE things SET n = 1`); found != 1 || changed != 0 {
			t.Errorf("found %d and changed %d, expected 1 and 0", found, changed)
		}
	}, testdb.Dialects(rowlatch.MySQL))
}

var runner = testdb.NewProgram("runner", func(ctx context.Context, c *testdb.Child) error {
	fmt.Println(c.Args)
	for query := range c.Input {
		if err := exec(ctx, c.Pool, query); err != nil {
			return err
		}
		fmt.Println("done")
	}
	fmt.Println("bye")
	return nil
})

func TestSpawn(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		p := db.Spawn(t, runner, "-a", "b")
		p.Expect(t, "[-a b]")
		p.Send(t, "CREATE TABLE things AS SELECT 7 AS n")
		p.Expect(t, "done")
		if n := db.Int(t, `SELECT n FROM things`); n != 7 {
			t.Errorf("n = %d", n)
		}
		if rest := p.Stop(t); !slices.Equal(rest, []string{"bye"}) {
			t.Errorf("the last lines are %q", rest)
		}
	})
}

func ExampleExampleDB() {
	db, done := testdb.ExampleDB(`CREATE TABLE things AS SELECT 7 AS n`)
	defer done()
	var n int
	err := db.SQL.QueryRow(`SELECT n FROM things`).Scan(&n)
	fmt.Println(n, err)
	// Output: 7 <nil>
}
