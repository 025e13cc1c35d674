package tabletest_test

import (
	"context"
	"errors"
	"testing"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/idempotency"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/migrations"
	"github.com/rowlatch/rowlatch/pessimistic"
	"github.com/rowlatch/rowlatch/statemachine"
)

type item struct {
	ID, N, Version int64
}

var items = rowlatch.Table{Name: "items", Version: "version"}

const (
	createItems = "CREATE TABLE items (id {autokey}, n BIGINT NOT NULL, version BIGINT NOT NULL DEFAULT 1)"
	firstItem   = "INSERT INTO items (n) VALUES (100)"
)

func add(n int64) func(*item) error { return func(i *item) error { i.N += n; return nil } }

func wantItem(t *testing.T, db *testdb.Target, n, version int64) {
	t.Helper()
	same(t, "n and version", [2]int64{db.Int(t, "SELECT n FROM items WHERE id = 1"), db.Int(t, "SELECT version FROM items WHERE id = 1")}, [2]int64{n, version})
}

func TestKeyThatLacksTheTenant(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		ctx := t.Context()
		must(t, migrations.Up(ctx, db.SQL, db.Dialect))
		exec(t, db, "CREATE TABLE items (tenant BIGINT, id BIGINT, n BIGINT, status VARCHAR(9), version BIGINT, PRIMARY KEY (tenant, id))",
			"INSERT INTO items VALUES (1, 7, 0, 'open', 1), (2, 7, 0, 'open', 1), (3, 7, 0, 'open', 1)")
		machine, err := statemachine.New(statemachine.Config[string]{Table: items, Column: "status", History: true, Transitions: map[string][]string{"open": {"paid"}}})
		must(t, err)
		for _, err := range []error{
			items.Delete(ctx, db.DB, 7), items.Update(ctx, db.DB, 7, rowlatch.Add("n", 1)), errOf(newStore[item](t, items).Update(ctx, db.DB, 7, add(1))),
			machine.Transition(ctx, db.DB, 7, "paid"),
			rowlatch.InTx(ctx, db.DB, func(ctx context.Context, tx *rowlatch.DB) error { return pessimistic.Lock(ctx, tx, items, []int{7}) }),
		} {
			wantRefusal(t, err, "Table.Key is not unique")
		}
		same(t, "untouched rows", db.Int(t, "SELECT COUNT(*) FROM items WHERE version = 1"), 3)

		// With the tenant in a scope or a guard, the key is whole.
		mine := rowlatch.Equal("tenant", 2)
		wantIs(t, items.Update(ctx, db.DB, 7, mine, rowlatch.AtLeast("n", 1)), rowlatch.ErrCondition)
		wantIs(t, items.Update(ctx, db.DB, 7, rowlatch.Equal("tenant", 4)), rowlatch.ErrCondition)
		wantIs(t, items.Update(ctx, db.DB, 8, mine), rowlatch.ErrNotFound)
		must(t, errOf(newStore[item](t, items).Get(ctx, db.DB, 7, mine)))
		must(t, items.Delete(ctx, db.DB, 7, rowlatch.Scope(rowlatch.Equal("tenant", 1))))
		must(t, machine.Transition(ctx, db.DB, 7, "paid", rowlatch.Equal("tenant", 2)))
		n, err := machine.TransitionAll(ctx, db.DB, "paid", rowlatch.Scope(rowlatch.Equal("tenant", 3)))
		must(t, err)
		same(t, "moved", n, 1)
		same(t, "versions", testdb.Column[int](t, db, "SELECT version FROM items"), []int{2, 2})
		same(t, "history", db.Int(t, "SELECT COUNT(*) FROM rowlatch_transitions"), 2)
		same(t, "limited", func() int64 {
			n, err := items.UpdateAll(ctx, db.DB, rowlatch.Equal("n", 0), rowlatch.Add("n", 1), rowlatch.Limit(1))
			must(t, err)
			return n * db.Int(t, "SELECT SUM(n) FROM items")
		}(), 1)
	})
}

func TestInsertThatATriggerDiverts(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		exec(t, db, "CREATE TABLE items (id BIGSERIAL PRIMARY KEY, n BIGINT, version BIGINT)", "CREATE TABLE child () INHERITS (items)")
		exec(t, db, trigger("route", "BEFORE INSERT ON items FOR EACH ROW", "IF NEW.n > 0 THEN INSERT INTO child VALUES (NEW.*); END IF; RETURN NULL")...)
		store, ctx := newStore[item](t, items), t.Context()
		row := item{N: 5}
		must(t, store.Insert(ctx, db.DB, &row))
		same(t, "the stored row", db.Int(t, "SELECT n FROM child WHERE id = ? AND version = ?", row.ID, row.Version), 5)
		wantIs(t, store.Insert(ctx, db.DB, &row), rowlatch.ErrExists)
		wantRefusal(t, store.Insert(ctx, db.DB, &item{}), "trigger route")
		wantRefusal(t, items.Insert(ctx, db.DB, rowlatch.Set("id", 9), rowlatch.Set("n", 0)), "trigger route")
		same(t, "rows", db.Int(t, "SELECT COUNT(*) FROM items"), 1)
	}, postgres)
}

func TestSkippedUpdateWhoseValuesCannotBeCompared(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		exec(t, db, "CREATE TABLE items (id BIGINT PRIMARY KEY, n BIGINT, seen {timestamp})", "INSERT INTO items VALUES (1, 5, NULL)")
		exec(t, db, pick(db, trigger("frozen", "BEFORE UPDATE ON items FOR EACH ROW", "RETURN NULL"), nil,
			[]string{"CREATE TRIGGER frozen -- no delete of stock\nBEFORE UPDATE ON items BEGIN SELECT RAISE(IGNORE); END"})...)
		wantRefusal(t, unversioned.Update(t.Context(), db.DB, 1, rowlatch.Set("n", 5), rowlatch.Set("seen", rowlatch.Now())), "trigger frozen")
		must(t, unversioned.Update(t.Context(), db.DB, 1, rowlatch.Set("n", 5))) // the row has all that was asked
	}, notMySQL)
}

func TestTableDecidesWhatIsADuplicate(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		exec(t, db, "CREATE TABLE items (id BIGINT, n BIGINT, span INT4RANGE, EXCLUDE USING gist (span WITH &&))", "CREATE UNIQUE INDEX ON items (id) WHERE n > 0",
			"INSERT INTO items VALUES (1, 0, '[1,5)')")
		exec(t, db, trigger("pass", "BEFORE INSERT ON items FOR EACH ROW", "RETURN NEW")...)
		must(t, unversioned.Insert(t.Context(), db.DB, rowlatch.Set("id", 1), rowlatch.Set("n", 1)))
		wantIs(t, unversioned.Insert(t.Context(), db.DB, rowlatch.Set("id", 1), rowlatch.Set("n", 2)), rowlatch.ErrExists)
		wantIs(t, unversioned.Insert(t.Context(), db.DB, rowlatch.Set("id", 2), rowlatch.Set("span", "[2,3)")), rowlatch.ErrExists)
	}, postgres)
}

func TestTriggerKeepsItsConflictPolicy(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		exec(t, db, "CREATE TABLE items (id INTEGER PRIMARY KEY, n INT, name TEXT UNIQUE ON CONFLICT REPLACE, version INT)", "INSERT INTO items VALUES (1, 0, 'a', 1), (2, 0, 'b', 1)",
			"CREATE TABLE dirty (id INTEGER PRIMARY KEY)", "CREATE TRIGGER mark AFTER UPDATE ON items BEGIN INSERT OR REPLACE INTO dirty VALUES (NEW.id); END")
		for range 2 {
			must(t, items.Update(t.Context(), db.DB, 1, rowlatch.Add("n", 1)))
		}
		wantIs(t, items.Update(t.Context(), db.DB, 2, rowlatch.Set("name", "a")), rowlatch.ErrExists)
		wantItem(t, db, 2, 3)
	}, sqlite)
}

func TestPolicyThatAllowsOnlyReads(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		exec(t, db, "CREATE TABLE items (id BIGINT, n BIGINT, version BIGINT)", "INSERT INTO items VALUES (1, 100, 1), (3, 0, 1)", "ALTER TABLE items ENABLE ROW LEVEL SECURITY",
			"CREATE POLICY onlookers ON items FOR SELECT USING (true)", "CREATE POLICY sweepers ON items FOR DELETE USING (n = 0)")
		h, store, ctx := leastGrants(t, db, "items"), newStore[item](t, items), t.Context()
		must(t, items.Delete(ctx, h, 3))
		must(t, errOf(store.Get(ctx, h, 1)))
		wantRefusal(t, errOf(store.Update(ctx, h, 1, add(1))), "policy", "onlookers")
		wantRefusal(t, items.Delete(ctx, h, 1), "policy", "onlookers")
		wantIs(t, items.Delete(ctx, h, 2), rowlatch.ErrNotFound)
		wantItem(t, db, 100, 1)
	}, postgres, testdb.Direct)
}

func TestEngineWithoutTransactions(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		ctx := t.Context()
		must(t, migrations.Up(ctx, db.SQL, db.Dialect))
		exec(t, db, createItems+" ENGINE = MyISAM", firstItem)
		for range 2 {
			_, _, err := idempotency.Do(ctx, db.DB, idempotency.Request{Key: "k"}, func(ctx context.Context, tx *rowlatch.DB) (int, error) {
				return 0, errors.Join(items.Update(ctx, tx, 1, rowlatch.Add("n", 1)), errors.New("failed later"))
			}, idempotency.NoPrune())
			wantIs(t, err, errors.ErrUnsupported)
			wantRefusal(t, err, "MyISAM")
		}
		wantItem(t, db, 100, 1)
		// One statement is still all or nothing.
		must(t, errOf(newStore[item](t, items).Update(ctx, db.DB, 1, add(1))))
		h, row := leastGrants(t, db, "items"), item{N: 1}
		must(t, items.Update(ctx, h, 1, rowlatch.Add("n", 1)))
		wantIs(t, newStore[item](t, items).Insert(ctx, h, &row), errors.ErrUnsupported) // a hidden trigger could change it
		must(t, newStore[item](t, items).Insert(ctx, db.DB, &row))
		same(t, "key", row.ID, 2)
		wantItem(t, db, 102, 3)
	}, mysql)
}

func TestDeferrableConstraint(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		exec(t, db, "CREATE TABLE items (id {autokey}, n BIGINT UNIQUE DEFERRABLE INITIALLY DEFERRED, version BIGINT)")
		must(t, items.Insert(t.Context(), db.DB, rowlatch.Set("n", 1)))
		wantIs(t, items.Insert(t.Context(), db.DB, rowlatch.Set("n", 1)), rowlatch.ErrExists)
		must(t, rowlatch.InTx(t.Context(), db.DB, func(ctx context.Context, tx *rowlatch.DB) error {
			wantIs(t, items.Insert(ctx, tx, rowlatch.Set("id", 1), rowlatch.Set("n", 3)), rowlatch.ErrExists)
			return items.Insert(ctx, tx, rowlatch.Set("n", 2))
		}))
		same(t, "rows", testdb.Column[int](t, db, "SELECT n FROM items ORDER BY n"), []int{1, 2})
	}, postgres)
}

func TestPartitionsWhoseKeyIsUniqueByItsSequence(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		exec(t, db, pick(db, []string{
			"CREATE TABLE items (id BIGSERIAL, day INT NOT NULL DEFAULT 1, n BIGINT, version BIGINT, PRIMARY KEY (id, day)) PARTITION BY RANGE (day)",
			"CREATE TABLE rest PARTITION OF items DEFAULT",
		}, []string{"CREATE TABLE items (id BIGINT AUTO_INCREMENT, day INT NOT NULL DEFAULT 1, n BIGINT, version BIGINT, PRIMARY KEY (id, day)) PARTITION BY HASH (day)"}, nil)...)
		store, row := newStore[item](t, items), item{N: 100}
		must(t, store.Insert(t.Context(), db.DB, &row))
		must(t, errOf(store.Update(t.Context(), db.DB, row.ID, add(1))))
		wantItem(t, db, 101, 2)
		wantIs(t, items.Insert(t.Context(), db.DB, rowlatch.Set("id", 1), rowlatch.Set("day", 2)), rowlatch.ErrExists)
		must(t, items.Delete(t.Context(), db.DB, row.ID))
	}, testdb.NotSQLite)
}
