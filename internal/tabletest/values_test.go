package tabletest_test

import (
	"database/sql"
	"database/sql/driver"
	"encoding/json"
	"errors"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/migrations"
	"github.com/rowlatch/rowlatch/statemachine"
)

// holder is a row with one field of interest.
type holder[V any] struct {
	ID, Version int64
	V           V
}

// withColumn makes items with a column v of the type sql, and one row that has the SQL value.
func withColumn(t *testing.T, db *testdb.Target, sql, value string) {
	t.Helper()
	exec(t, db, "DROP TABLE IF EXISTS items", "CREATE TABLE items (id {autokey}, v "+sql+", version BIGINT DEFAULT 1)", "INSERT INTO items (v) VALUES ("+value+")")
	db.DB = db.Open(t).DB // which has not seen the last table of that name
}

// replace checks that v reads as want, and then stores next.
func replace[V any](t *testing.T, db *testdb.Target, want, next V) V {
	t.Helper()
	row, err := newStore[holder[V]](t, items).Update(t.Context(), db.DB, 1, func(h *holder[V]) error {
		same(t, "v", h.V, want)
		h.V = next
		return nil
	})
	must(t, err)
	return row.V
}

func TestEarlierCallDecidesNoType(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		exec(t, db, "CREATE TABLE items (id BIGINT PRIMARY KEY, code VARCHAR(9), n BIGINT, version BIGINT)", "INSERT INTO items VALUES (1, '', 0, 1), (2, '', 9007199254740993, 1)")
		h := db.Open(t, testdb.Size(2)).DB
		must(t, items.Update(t.Context(), h, 1, rowlatch.Set("code", 7), rowlatch.Add("n", 1.0)))
		must(t, items.Update(t.Context(), h, 2, rowlatch.Set("code", "007"), rowlatch.Add("n", 0)))
		same(t, "codes", testdb.Column[string](t, db, "SELECT code FROM items ORDER BY id"), []string{"7", "007"})
		same(t, "numbers", testdb.Column[int64](t, db, "SELECT n FROM items ORDER BY id"), []int64{1, 9007199254740993})
		wantIs(t, items.Update(t.Context(), h, 2, rowlatch.Equal("code", 7)), rowlatch.ErrCondition)
		wantRefusal(t, items.Update(t.Context(), h, 1, rowlatch.Add("n", 0.5)), "column n", "fraction")
		wantRefusal(t, items.Update(t.Context(), h, 1, rowlatch.Add("code", 1)), "column code")
	})
}

func TestBits(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		withColumn(t, db, "BIT(1)", "b'1'")
		same(t, "v", replace(t, db, true, false), false)
		replace(t, db, sql.NullBool{Valid: true}, sql.NullBool{})
		withColumn(t, db, "BIT(8)", "b'00110001'")
		replace[uint8](t, db, 49, 49|2)
		same(t, "stored", db.Int(t, pick(db, "SELECT v::int FROM items", "SELECT v + 0 FROM items", "")), 51)
	}, testdb.NotSQLite)
}

func TestUUIDKeys(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		must(t, migrations.Up(t.Context(), db.SQL, db.Dialect))
		for i, sql := range []string{pick(db, "UUID", "BINARY(16)", "BINARY(16)"), "{uuid}"} {
			table := rowlatch.Table{Name: "items" + string(rune('a'+i)), Version: "version"}
			exec(t, db, "CREATE TABLE "+table.Name+" (id "+sql+" PRIMARY KEY, status VARCHAR(9), version BIGINT)")
			uuidKey(t, db, table, uuid.New())
			uuidKey(t, db, table, [16]byte(uuid.New()))
		}
	})
}

func uuidKey[K comparable](t *testing.T, db *testdb.Target, table rowlatch.Table, key K) {
	t.Helper()
	type order struct {
		ID      K
		Status  string
		Version int64
	}
	store, ctx, row := newStore[order](t, table), t.Context(), order{ID: key, Status: "open"}
	machine, err := statemachine.New(statemachine.Config[string]{Table: table, Column: "status", History: true, Transitions: map[string][]string{"open": {"paid"}}})
	must(t, err)
	must(t, store.Insert(ctx, db.DB, &row))
	must(t, store.Save(ctx, db.DB, &row))
	must(t, machine.Transition(ctx, db.DB, key, "paid"))
	got, err := store.Get(ctx, db.DB, key)
	must(t, err)
	same(t, "row", got, order{key, "paid", row.Version + 1})
	must(t, table.Delete(ctx, db.DB, key))
	history, err := machine.History(ctx, db.DB, key)
	must(t, err)
	same(t, "entries of the deleted row", len(history), 1)
}

func TestDecimalsAreComparedExactly(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		withColumn(t, db, "DECIMAL(36,18)", "1")
		const above = "1.000000000000000001"
		for _, guard := range []rowlatch.Clause{rowlatch.In("v", above, "7"), rowlatch.Equal("v", above), rowlatch.AtLeast("v", above)} {
			wantIs(t, items.Update(t.Context(), db.DB, 1, guard), rowlatch.ErrCondition)
		}
		must(t, items.Update(t.Context(), db.DB, 1, rowlatch.Less("v", above), rowlatch.In("v", "1.0", "7")))
	})
}

func TestSameInstantInAnotherZone(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		withColumn(t, db, pick(db, "TIMESTAMP", "DATETIME", "DATETIME"), "'2030-03-31 12:00:00'")
		store := newStore[holder[time.Time]](t, items)
		for _, at := range []time.Time{noon, noon.Add(time.Hour)} {
			row, err := store.Get(t.Context(), db.DB, 1)
			must(t, err)
			row.V = at.In(tokyo)
			must(t, store.Save(t.Context(), db.DB, &row))
			same(t, "stored", testdb.Scalar[time.Time](t, db, "SELECT v FROM items").UTC(), at)
		}
	})
}

func TestNowInASessionOfAnotherZone(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		withColumn(t, db, pick(db, "TIMESTAMP", "DATETIME", ""), "NULL")
		h := db.Open(t, pick(db, testdb.Param("timezone", "America/Los_Angeles"), testdb.Param("time_zone", "'-08:00'"), nil)).DB
		must(t, items.Update(t.Context(), h, 1, rowlatch.Set("v", time.Now().Add(-time.Hour))))
		if err := items.Update(t.Context(), h, 1, rowlatch.Greater("v", rowlatch.Now())); mysql(db) {
			wantRefusal(t, err, "time_zone", "loc")
		} else {
			wantIs(t, err, rowlatch.ErrCondition)
		}
	}, testdb.NotSQLite, testdb.Direct)
}

func TestLaxSQLMode(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		exec(t, db, "CREATE TABLE items (id {autokey}, code VARCHAR(3), n TINYINT NOT NULL, status ENUM('open', 'paid'), version BIGINT)", "INSERT INTO items VALUES (1, 'abc', 127, 'open', 1)")
		h, ctx := db.Open(t, testdb.Param("sql_mode", "''")).DB, t.Context()
		machine, err := statemachine.New(statemachine.Config[string]{Table: items, Column: "status", Transitions: map[string][]string{"open": {"void"}}})
		must(t, err)
		wantRefusal(t, items.Update(ctx, h, 1, rowlatch.Set("code", "sixsix")), "code")
		wantRefusal(t, machine.Transition(ctx, h, 1, "void"), "status")
		wantRefusal(t, items.Update(ctx, h, 1, rowlatch.Add("n", 1)), "'n'")
		wantRefusal(t, items.Update(ctx, h, 1, rowlatch.Set("n", nil)), "'n'")
		wantRefusal(t, items.Insert(ctx, h, rowlatch.Set("code", "x")), "'n'")
		same(t, "versions", testdb.Column[int](t, db, "SELECT version FROM items"), []int{1})
	}, mysql)
}

func TestZeroTimeIsNull(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		withColumn(t, db, "{timestamp} NULL", "'2030-03-31 12:00:00'")
		row, err := newStore[holder[time.Time]](t, items).Update(t.Context(), db.DB, 1, func(h *holder[time.Time]) error { h.V = time.Time{}; return nil })
		must(t, err)
		same(t, "returned", row.V, time.Time{})
		same(t, "NULLs", db.Int(t, "SELECT COUNT(*) FROM items WHERE v IS NULL"), 1)
	})
}

func TestInterfaceFieldGoesByItsColumn(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		exec(t, db, pick(db, userTypes, nil, nil)...)
		for _, sql := range append([]string{"TEXT", "VARCHAR(9)"}, pick(db, []string{"citext"}, []string{"ENUM('ann', 'bob')"}, nil)...) {
			withColumn(t, db, sql, "'ann'")
			replace[any](t, db, "ann", "bob")
			same(t, "stored in "+sql, db.String(t, "SELECT CONCAT(v) FROM items"), "bob")
		}
		withColumn(t, db, "VARCHAR(9)", "'7'")
		replace[any](t, db, "7", nil)
		withColumn(t, db, "BIGINT", "7")
		same(t, "returned", replace[any](t, db, int64(7), 8), any(int64(8)))
		withColumn(t, db, "{json}", `'"7"'`)
		replace[any](t, db, "7", map[string]any{"a": 1.0})
		replace[any](t, db, map[string]any{"a": 1.0}, "true")
		replace[any](t, db, "true", nil)
	})
}

// Address is exported so that a pointer to it can be embedded.
type Address struct {
	Street string
	Floor  sql.NullInt64
	Lines  []string
}

func TestNilEmbeddedPointer(t *testing.T) {
	type customer struct {
		ID, Version int64
		*Address
	}
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		exec(t, db, `CREATE TABLE items (id {autokey}, street VARCHAR(9), floor BIGINT, "lines" {json}, version BIGINT)`)
		store, row := newStore[customer](t, items), customer{}
		check := func(want *Address, nulls int64) {
			t.Helper()
			got, err := store.Get(t.Context(), db.DB, 1)
			must(t, err)
			same(t, "the addresses returned and read", []*Address{row.Address, got.Address}, []*Address{want, want})
			same(t, "NULLs", db.Int(t, `SELECT COUNT(*) FROM items WHERE street IS NULL AND floor IS NULL AND "lines" IS NULL`), nulls)
		}
		must(t, store.Insert(t.Context(), db.DB, &row))
		check(nil, 1)
		for _, address := range []*Address{{}, {Street: "High", Lines: []string{"a"}}} {
			row.Address = address
			must(t, store.Save(t.Context(), db.DB, &row))
			check(address, 0)
			var err error
			row, err = store.Update(t.Context(), db.DB, 1, func(c *customer) error { c.Address = nil; return nil })
			must(t, err)
			check(nil, 1)
		}
	})
}

// size is a flat struct that stores itself as JSON, in bytes.
type size struct{ W int }

func (s size) Value() (driver.Value, error) { return json.Marshal(map[string]int{"W": s.W}) }

func (s *size) Scan(src any) error {
	var text sql.NullString
	return errors.Join(text.Scan(src), json.Unmarshal([]byte(text.String), s))
}

func TestValuerThatGivesJSONAsBytes(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) { // pgbouncer/pgx is in exec mode
		withColumn(t, db, "{json}", `'{"W": 1}'`)
		same(t, "returned", replace(t, db, size{1}, size{2}), size{2})
		must(t, items.Update(t.Context(), db.DB, 1, rowlatch.Set("v", size{3})))
		replace(t, db, size{3}, size{4})
	})
}

func TestIntegerFieldOverText(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		withColumn(t, db, "VARCHAR(9)", "'7'")
		same(t, "returned", replace(t, db, 7, 8), 8)
	})
}

func TestNumericKeepsItsZeros(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		withColumn(t, db, "NUMERIC", "1")
		same(t, "returned", replace(t, db, "1", "1.50"), "1.50")
	}, postgres)
}

func TestArrayThatRounds(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		withColumn(t, db, "NUMERIC(5,1)[]", "'{1}'")
		same(t, "returned", replace(t, db, []float64{1}, []float64{1.26}), []float64{1.3})
	}, postgres)
}
