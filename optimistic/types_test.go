package optimistic_test

import (
	"database/sql"
	"database/sql/driver"
	"encoding/json"
	"fmt"
	"math/big"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/optimistic"
)

var things = rowlatch.Table{Name: "things", Version: "version"}

type thing[V any] struct {
	ID      int64
	Value   V
	Version int32
}

// roundTrip takes a column through Insert, an edit in Update, Save, Get, Lock and Next.
func roundTrip[V any](t *testing.T, db *testdb.Target, sqlType string, first func() V, edit func(*V)) {
	t.Run(fmt.Sprintf("%T in %s", *new(V), sqlType), func(t *testing.T) {
		table := things
		table.Name = testdb.UniqueName()
		db.Exec(t, `CREATE TABLE `+table.Name+` (id {autokey}, "value" `+sqlType+`, version BIGINT)`)
		store, ctx := newStore[thing[V]](t, table, optimistic.Config{Coalesce: true}), t.Context()
		check := func(what string, row thing[V], want V, version int32) {
			stored, err := store.Get(ctx, db.DB, 1)
			must(t, err)
			for _, got := range append(lockedEachWay(t, db, store, 1), row, stored) {
				same(t, what, show(t, got), show(t, thing[V]{1, want, version}))
			}
		}
		row := thing[V]{Value: first()}
		must(t, store.Insert(ctx, db.DB, &row))
		check("inserted", row, first(), 1)

		row, err := store.Update(ctx, db.DB, 1, func(*thing[V]) error { return nil })
		must(t, err)
		check("unchanged", row, first(), 1)

		edited := first()
		edit(&edited)
		row, err = store.Update(ctx, db.DB, 1, func(row *thing[V]) error { edit(&row.Value); return nil })
		must(t, err)
		check("edited", row, edited, 2)

		row.Value = first()
		must(t, store.Save(ctx, db.DB, &row))
		check("saved", row, first(), 3)
	})
}

func show(t *testing.T, v any) string {
	text, err := json.Marshal(v)
	must(t, err)
	return string(text)
}

// cents is a decimal that keeps its digits behind a pointer, as the common ones do.
type cents struct{ n *big.Int }

func (c cents) Value() (driver.Value, error) {
	return new(big.Rat).SetFrac(c.n, big.NewInt(100)).FloatString(2), nil
}

func (c cents) MarshalJSON() ([]byte, error) { return c.n.MarshalJSON() }

func (c *cents) Scan(src any) error {
	var text sql.NullString
	err := text.Scan(src)
	r, _ := new(big.Rat).SetString(text.String)
	c.n = r.Mul(r, big.NewRat(100, 1)).Num()
	return err
}

// labels is the usual hand-written JSON column.
type labels map[string]string

func (l labels) Value() (driver.Value, error) { return json.Marshal(l) }

func (l *labels) Scan(src any) error {
	var text sql.NullString
	if err := text.Scan(src); err != nil {
		return err
	}
	return json.Unmarshal([]byte(text.String), l)
}

type level int

func (level) String() string { return "a level" }

type address struct {
	City  string
	Lines []string
}

func TestColumnTypes(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		id := uuid.MustParse("6ba7b810-9dad-11d1-80b4-00c04fd430c8")
		roundTrip(t, db, "INT", func() level { return 1 }, func(v *level) { *v++ })
		roundTrip(t, db, "BIGINT", func() time.Duration { return time.Second }, func(v *time.Duration) { *v++ })
		roundTrip(t, db, "TEXT", func() *string { return new("a") }, func(v **string) { **v += "b" })
		roundTrip(t, db, "TEXT", func() sql.NullString { return sql.NullString{String: "a", Valid: true} }, func(v *sql.NullString) { *v = sql.NullString{} })
		roundTrip(t, db, "BIGINT", func() pgtype.Int8 { return pgtype.Int8{} }, func(v *pgtype.Int8) { *v = pgtype.Int8{Int64: 4, Valid: true} })
		roundTrip(t, db, "DECIMAL(12,2)", func() cents { return cents{big.NewInt(1999)} }, func(v *cents) { v.n.Add(v.n, big.NewInt(2)) })
		roundTrip(t, db, "{uuid}", func() uuid.UUID { return id }, func(v *uuid.UUID) { v[0]++ })
		roundTrip(t, db, "{blob}", func() []byte { return []byte{0, '\\', 255} }, func(v *[]byte) { (*v)[0]++ })
		roundTrip(t, db, "{blob}", func() [4]byte { return [4]byte{1} }, func(v *[4]byte) { v[3]++ })
		roundTrip(t, db, "TEXT", func() *big.Rat { return big.NewRat(1, 3) }, func(v **big.Rat) { (*v).Inv(*v) })

		roundTrip(t, db, "{json}", func() []byte { return []byte(`[1]`) }, func(v *[]byte) { (*v)[1]++ })
		roundTrip(t, db, "{json}", func() json.RawMessage { return []byte(`[1]`) }, func(v *json.RawMessage) { (*v)[1]++ })
		roundTrip(t, db, "{json}", func() labels { return labels{"a": "b"} }, func(v *labels) { (*v)["c"] = "d" })
		roundTrip(t, db, "{json}", func() []string { return []string{"a", `"<\`} }, func(v *[]string) { (*v)[0] = "锁" })
		roundTrip(t, db, "{json}", func() []address { return []address{} }, func(v *[]address) { *v = nil })
		roundTrip(t, db, "{json}", func() address { return address{"Oslo", []string{"a"}} }, func(v *address) { v.Lines[0] = "b" })
		roundTrip(t, db, "{json}", func() []netip.Addr { return []netip.Addr{netip.MustParseAddr("192.0.2.1")} }, func(v *[]netip.Addr) { (*v)[0] = (*v)[0].Next() })
		roundTrip(t, db, "TEXT", func() *address { return nil }, func(v **address) { *v = &address{City: "Oslo"} })
		roundTrip(t, db, "{json}", func() map[string][]int { return map[string][]int{"a": {1}} }, func(v *map[string][]int) { (*v)["a"][0]++ })
	})
}

func TestPostgresTypes(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		day := time.Date(2030, 1, 2, 0, 0, 0, 0, time.UTC)
		db.Exec(t, `CREATE DOMAIN names AS TEXT[]`)
		roundTrip(t, db, "names", func() []string { return []string{"", "NULL", `{a,"b\}`} }, func(v *[]string) { (*v)[0] = "x" })
		roundTrip(t, db, "TEXT[]", func() []*string { return []*string{nil, new("a")} }, func(v *[]*string) { *v = (*v)[:0] })
		roundTrip(t, db, "BIGINT[][]", func() [][]int64 { return [][]int64{{1<<62 + 1}, {2}} }, func(v *[][]int64) { (*v)[1][0]++ })
		roundTrip(t, db, "BOOLEAN[]", func() []bool { return []bool{true} }, func(v *[]bool) { (*v)[0] = false })
		roundTrip(t, db, "BYTEA[]", func() [][]byte { return [][]byte{{0, 255}} }, func(v *[][]byte) { (*v)[0][0]++ })
		roundTrip(t, db, "BYTEA[]", func() [][4]byte { return [][4]byte{{0, 255}} }, func(v *[][4]byte) { (*v)[0][0]++ })
		roundTrip(t, db, "TEXT[]", func() [][]byte { return [][]byte{[]byte(`\xa`)} }, func(v *[][]byte) { (*v)[0][2]++ })
		roundTrip(t, db, "BYTEA[]", func() []labels { return []labels{{"a": "b"}} }, func(v *[]labels) { (*v)[0]["c"] = "d" })
		roundTrip(t, db, "UUID[]", func() [][16]byte { return [][16]byte{{1}} }, func(v *[][16]byte) { (*v)[0][1]++ })
		roundTrip(t, db, "TEXT[]", func() []labels { return []labels{{"a": "b"}} }, func(v *[]labels) { (*v)[0]["c"] = "d" })
		roundTrip(t, db, "UUID[]", func() []uuid.UUID { return []uuid.UUID{{1}} }, func(v *[]uuid.UUID) { (*v)[0][1]++ })
		roundTrip(t, db, "DATE[]", func() []time.Time { return []time.Time{day} }, func(v *[]time.Time) { (*v)[0] = day.AddDate(0, 0, 1) })
		roundTrip(t, db, "JSONB[]", func() []address { return []address{{City: `"`}} }, func(v *[]address) { (*v)[0].City = "x" })
		roundTrip(t, db, "UUID", func() [16]byte { return [16]byte{1} }, func(v *[16]byte) { v[1]++ })
		roundTrip(t, db, "UUID", func() pgtype.UUID { return pgtype.UUID{Valid: true} }, func(v *pgtype.UUID) { v.Bytes[1]++ })
		roundTrip(t, db, "DATE", func() pgtype.Date { return pgtype.Date{Time: day, Valid: true} }, func(v *pgtype.Date) { v.Time = day.AddDate(1, 0, 0) })
		roundTrip(t, db, "NUMERIC(9,2)", func() pgtype.Numeric { return pgtype.Numeric{Int: big.NewInt(1999), Exp: -2, Valid: true} },
			func(v *pgtype.Numeric) { v.Int.SetInt64(2001) })
		if db.Adapter == testdb.AdapterPgx {
			roundTrip(t, db, "INET", func() netip.Addr { return netip.MustParseAddr("192.0.2.1") }, func(v *netip.Addr) { *v = v.Next() })
			roundTrip(t, db, "INTERVAL", func() time.Duration { return time.Hour }, func(v *time.Duration) { *v *= 2 })
		}

		db.Exec(t, `CREATE TABLE things (id {autokey}, "value" TEXT[] DEFAULT '{new}', version BIGINT)`)
		store := newStore[thing[[]string]](t, things, optimistic.Config{})
		var row thing[[]string]
		must(t, store.Insert(t.Context(), db.DB, &row))
		same(t, "the default", row, thing[[]string]{1, []string{"new"}, 1})
		must(t, store.Save(t.Context(), db.DB, &row, rowlatch.Set("value", "{a,b}")))
		same(t, "what a clause set", row, thing[[]string]{1, []string{"a", "b"}, 2})
	}, testdb.Dialects(rowlatch.Postgres))
}

func TestLargeNumbersSurviveAnEdit(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		store := openAccounts(t, db, optimistic.Config{})
		db.Exec(t, `UPDATE accounts SET notes = '{"ids": [9007199254740993], "n": 1}'`)
		must(t, errOf(store.Update(t.Context(), db.DB, 1, func(a *Account) error { a.Notes["n"] = a.Notes["n"].(float64) + 1; return nil })))
		if notes := db.String(t, `SELECT notes FROM accounts`); !strings.Contains(notes, "[9007199254740993]") || !strings.Contains(notes, "2}") && !strings.Contains(notes, "2,") {
			t.Errorf("notes are %s", notes)
		}
	})
}

func TestResultIsWhatTheServerStored(t *testing.T) {
	type item struct {
		ID        int64
		Price     string
		Count     int
		Twice     int       `db:"twice,readonly"`
		Kind      string    `db:"kind,omitempty"`
		CreatedAt time.Time `db:"created_at"`
		SeenAt    *time.Time
		Version   sql.NullInt64
	}
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		db.Exec(t, `CREATE TABLE things (id {autokey}, price DECIMAL(9,2), "count" INT, twice INT GENERATED ALWAYS AS ("count" * 2) STORED,
			kind VARCHAR(9) DEFAULT 'plain', created_at TIMESTAMP DEFAULT CURRENT_TIMESTAMP, seen_at {timestamp} NULL, version BIGINT)`)
		store, ctx := newStore[item](t, things, optimistic.Config{Coalesce: true}), t.Context()
		check := func(row item, err error) {
			t.Helper()
			must(t, err)
			stored, err := store.Get(ctx, db.DB, 1)
			must(t, err)
			same(t, "result", show(t, row), show(t, stored))
			if row.Twice != 2*row.Count || row.Kind != "plain" || row.CreatedAt.IsZero() {
				t.Errorf("got %+v", row)
			}
		}
		row := item{Price: "1.005", Count: 1, Twice: 9}
		err := store.Insert(ctx, db.DB, &row)
		check(row, err)
		check(store.Update(ctx, db.DB, 1, func(i *item) error { i.Price, i.Count, i.Twice, i.SeenAt = "2.999", 2, 9, new(time.Now()); return nil }))
		check(store.Update(ctx, db.DB, 1, func(*item) error { return nil }, rowlatch.Add("count", 1), rowlatch.Set("seen_at", rowlatch.Now())))
	})
}

func TestNamesAndKeys(t *testing.T) {
	type order struct {
		Tenant  uuid.UUID
		Code    []byte    `db:"a.b"`
		Name    string    `db:"it's"`
		Day     time.Time `db:"day"`
		Group   int       `db:"Group"`
		Version *uint
	}
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		table := rowlatch.Table{Schema: db.Schema(t), Name: "order", Key: []string{"tenant", "a.b", "it's", "day"}, Version: "version"}
		code := map[rowlatch.Dialect]string{rowlatch.Postgres: "BYTEA", rowlatch.MySQL: "VARBINARY(9)", rowlatch.SQLite: "BLOB"}[db.Dialect]
		_, err := db.SQL.ExecContext(t.Context(), db.Rewrite(`CREATE TABLE "`+table.Schema+`"."order" (tenant {uuid}, "a.b" `+code+`, "day" {timestamp}, "Group" INT, version BIGINT, `)+
			db.Quote("it's")+` VARCHAR(9), PRIMARY KEY (tenant, `+db.Quote("a.b")+`, `+db.Quote("it's")+`, day))`)
		must(t, err)
		store, ctx := newStore[order](t, table, optimistic.Config{Coalesce: true}), t.Context()
		key := rowlatch.Key{uuid.UUID{7}, []byte{0, 1}, "x", time.Date(2030, 1, 2, 3, 4, 5, 0, time.UTC)}
		row, created, err := store.GetOrCreate(ctx, db.DB, key, nil, rowlatch.Set("version", 1))
		must(t, err)
		same(t, "created", created, true)
		must(t, store.Save(ctx, db.DB, &row))
		row, err = store.Update(ctx, db.DB, key, func(o *order) error { o.Group++; return nil })
		must(t, err)
		same(t, "group and version", [2]int{row.Group, int(*row.Version)}, [2]int{1, 3})

		table.Name = "ordre"
		wantText(t, errOf(newStore[order](t, table, optimistic.Config{}).Get(ctx, db.DB, key)), "ordre")
	})
}
