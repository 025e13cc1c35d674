package catalog_test

import (
	"context"
	"errors"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/catalog"
	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/shape"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/internal/write"
	"github.com/rowlatch/rowlatch/optimistic"
	"github.com/rowlatch/rowlatch/pessimistic"
)

func TestMain(m *testing.M) { testdb.Main(m) }

type item struct{ ID, N, Version int64 }

var items = rowlatch.Table{Name: "items", Version: "version"}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// withItems runs test once the pool has used a table with one row.
func withItems(t *testing.T, test func(*testing.T, *testdb.Target), filters ...testdb.Filter) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		db.Exec(t, "CREATE TABLE items (id BIGINT PRIMARY KEY, n BIGINT, code SMALLINT, version BIGINT)")
		db.Exec(t, "INSERT INTO items VALUES (1, 0, 0, 0)")
		must(t, items.Update(t.Context(), db.DB, 1, rowlatch.Set("code", 7)))
		test(t, db)
	}, filters...)
}

func retype(db *testdb.Target, sql string) string {
	if db.Dialect == rowlatch.Postgres {
		return "ALTER TABLE items ALTER code TYPE " + sql
	}
	return "ALTER TABLE items MODIFY code " + sql
}

func TestNewColumnIsSeenAtOnce(t *testing.T) {
	withItems(t, func(t *testing.T, db *testdb.Target) {
		db.Exec(t, "ALTER TABLE items ADD note VARCHAR(9)")
		must(t, rowlatch.InTx(t.Context(), db.DB, func(ctx context.Context, tx *rowlatch.DB) error {
			return items.Update(ctx, tx, 1, rowlatch.Set("note", "new"))
		}))
		if got := db.String(t, "SELECT note FROM items WHERE version = 2"); got != "new" {
			t.Errorf("note is %q", got)
		}
	})
}

func TestRetypedColumnIsSeenAtOnce(t *testing.T) {
	withItems(t, func(t *testing.T, db *testdb.Target) {
		for _, c := range [][2]string{{"BIGINT", "9007199254740993"}, {"DECIMAL(20,2)", "1.25"}, {"VARCHAR(30)", "seven"}} {
			db.Exec(t, retype(db, c[0]))
			var got string
			if must(t, items.Update(t.Context(), db.DB, 1, rowlatch.Set("code", c[1]), rowlatch.Returning("code", &got))); got != c[1] {
				t.Errorf("%s holds %s, want %s", c[0], got, c[1])
			}
		}
	}, testdb.NotSQLite)
}

// As a number, "007" is 7, and no error shows that the column has become text.
func TestSilentChangeOfTypeIsSeenWithinAMinute(t *testing.T) {
	withItems(t, func(t *testing.T, db *testdb.Target) {
		db.Exec(t, retype(db, "VARCHAR(9)"))
		if db.Dialect == rowlatch.Postgres { // where the prepared statement has the old type
			catalog.Age((*conn.Handle)(db.DB), time.Minute)
		}
		must(t, items.Update(t.Context(), db.DB, 1, rowlatch.Set("code", "007")))
		if got := db.String(t, "SELECT code FROM items"); got != "007" {
			t.Errorf("code is %q", got)
		}
	}, testdb.NotSQLite)
}

func TestReplacedTableIsSeenAtOnce(t *testing.T) {
	withItems(t, func(t *testing.T, db *testdb.Target) {
		db.Exec(t, "DROP TABLE items")
		db.Exec(t, "CREATE TABLE items (id BIGINT, code SMALLINT, version BIGINT)")
		db.Exec(t, "INSERT INTO items VALUES (1, 0, 0), (1, 0, 0)")
		if err := items.Update(t.Context(), db.DB, 1, rowlatch.Set("code", 7)); !errors.Is(err, write.ErrNotUnique) || db.Int(t, "SELECT SUM(code) FROM items") != 0 {
			t.Errorf("got %v", err)
		}
	}, testdb.Dialects(rowlatch.Postgres, rowlatch.SQLite))
}

func TestNewTriggerIsSeenWithinAMinute(t *testing.T) {
	withItems(t, func(t *testing.T, db *testdb.Target) {
		for _, statement := range map[rowlatch.Dialect][]string{
			rowlatch.Postgres: {
				"CREATE FUNCTION twice() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.n := NEW.n * 2; RETURN NEW; END'",
				"CREATE TRIGGER twice BEFORE UPDATE ON items FOR EACH ROW EXECUTE FUNCTION twice()",
			},
			rowlatch.MySQL:  {"CREATE TRIGGER twice BEFORE UPDATE ON items FOR EACH ROW SET NEW.n = NEW.n * 2"},
			rowlatch.SQLite: {"CREATE TRIGGER twice AFTER UPDATE ON items BEGIN UPDATE items SET n = n * 2; END"},
		}[db.Dialect] {
			db.Exec(t, statement)
		}
		catalog.Age((*conn.Handle)(db.DB), 35*time.Second)
		store, err := optimistic.NewStore[item](items, optimistic.Config{})
		must(t, err)
		if row, err := store.Update(t.Context(), db.DB, 1, func(i *item) error { i.N = 4; return nil }); row.N != 8 {
			t.Errorf("got %+v, %v", row, err)
		}
	})
}

func TestFirstUseBeginsNoSnapshot(t *testing.T) {
	withItems(t, func(t *testing.T, db *testdb.Target) {
		must(t, rowlatch.InTx(t.Context(), db.Open(t).DB, func(ctx context.Context, tx *rowlatch.DB) error {
			must(t, pessimistic.Lock(ctx, tx, items, []int{1}))
			db.Exec(t, "INSERT INTO items VALUES (2, 0, 0, 1)")
			store, err := optimistic.NewStore[item](items, optimistic.Config{})
			must(t, err)
			_, err = store.Get(ctx, tx, 2)
			return err
		}))
	}, testdb.Dialects(rowlatch.MySQL))
}

// Within a transaction, MySQL's tables are described from SHOW CREATE TABLE.
func TestBothWaysToDescribeATableAgree(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		db.Exec(t, "CREATE TABLE items (id BIGINT UNSIGNED AUTO_INCREMENT PRIMARY KEY, `odd `` name,` VARCHAR(9) CHARACTER SET latin1 NOT NULL DEFAULT 'NOT NULL', "+
			`e ENUM('a b', 'it''s', ') NULL'), d DECIMAL(9,2) DEFAULT 0, u BINARY(16) DEFAULT (UUID_TO_BIN(UUID())), j JSON, b BIT(3), body TEXT,
			seen TIMESTAMP(3) NULL DEFAULT CURRENT_TIMESTAMP(3) ON UPDATE CURRENT_TIMESTAMP(3), g INT GENERATED ALWAYS AS (d + 1) VIRTUAL, hidden INT INVISIBLE,
			UNIQUE KEY two (d DESC, e), UNIQUE KEY start (body(9)), UNIQUE KEY sum ((d + 2)), KEY (b))`)
		want, err := catalog.Read(t.Context(), (*conn.Handle)(db.DB), "", "items")
		must(t, err)
		must(t, rowlatch.InTx(t.Context(), db.DB, func(ctx context.Context, tx *rowlatch.DB) error {
			got, err := catalog.Read(ctx, (*conn.Handle)(tx), "", "items")
			must(t, err)
			if got.Unseen != shape.Unread || len(got.Columns) != len(want.Columns) || len(got.Indexes) != len(want.Indexes) {
				t.Fatalf("got %+v, want %+v", got, want)
			}
			for i, c := range got.Columns {
				if c.Default = want.Columns[i].Default; !reflect.DeepEqual(c, want.Columns[i]) { // an expression has many spellings
					t.Errorf("got %+v, want %+v", c, want.Columns[i])
				}
			}
			for _, x := range want.Indexes {
				if !slices.ContainsFunc(got.Indexes, func(y shape.Index) bool { return reflect.DeepEqual(x, y) }) {
					t.Errorf("%+v is not among %+v", x, got.Indexes)
				}
			}
			return nil
		}))
	}, testdb.Only("mysql"))
}
