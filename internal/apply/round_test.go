package apply_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
)

var (
	products = rowlatch.Table{Name: "products"}
	orders   = rowlatch.Table{Name: "orders"}
	postgres = testdb.Dialects(rowlatch.Postgres)
)

func take(t rowlatch.Table, key any) rowlatch.Op {
	return t.UpdateOp(key, rowlatch.Add("stock", -1), rowlatch.AtLeast("stock", 1))
}

func order(id, sku int) rowlatch.Op {
	return orders.InsertOp(rowlatch.Set("id", id), rowlatch.Set("sku", sku))
}

// wantVerdicts compares verdicts with a letter for each: . passes, c is ErrCondition, e is ErrExists, and ! is any other error.
func wantVerdicts(t *testing.T, verdicts []error, want string) {
	t.Helper()
	var got strings.Builder
	for _, err := range verdicts {
		switch {
		case err == nil:
			got.WriteByte('.')
		case errors.Is(err, rowlatch.ErrCondition):
			got.WriteByte('c')
		case errors.Is(err, rowlatch.ErrExists):
			got.WriteByte('e')
		default:
			got.WriteByte('!')
		}
	}
	if got.String() != want {
		t.Fatalf("the verdicts are %s, want %s: %v", &got, want, verdicts)
	}
}

func wantInt(t *testing.T, db *testdb.Target, query string, want int64) {
	t.Helper()
	if got := db.Int(t, query); got != want {
		t.Fatalf("%s gives %d, want %d", query, got, want)
	}
}

func TestWhatLooksAtAColumnSeesEachWrite(t *testing.T) {
	for name, definition := range map[string]string{
		"check":       "stock INT NOT NULL CHECK (stock >= 0)",
		"table check": "stock INT NOT NULL, least_stock INT DEFAULT 0, CONSTRAINT enough CHECK (stock >= least_stock)",
		"generated":   "stock INT NOT NULL, twice INT GENERATED ALWAYS AS (2 * stock) STORED, CHECK (twice >= 0)",
		"range":       "stock SMALLINT NOT NULL CHECK (stock > -99999)",
	} {
		t.Run(name, func(t *testing.T) {
			testdb.Each(t, func(t *testing.T, db *testdb.Target) {
				db.Exec(t, "CREATE TABLE products (id INT PRIMARY KEY, "+definition+")")
				db.Exec(t, "INSERT INTO products (id, stock) VALUES (1, 1)")
				add := func(n int) []rowlatch.Op { return ops(products.UpdateOp(1, rowlatch.Add("stock", n))) }
				results := try(t, db, add(-30000), add(-30000), add(30000), add(-1))
				if results[1].Err == nil && !results[1].Sent {
					t.Fatal("a write that the table forbids was hidden by the next")
				}
				stock := int64(1)
				for i, n := range []int64{-30000, -30000, 30000, -1} {
					if results[i].Err == nil && !results[i].Sent {
						stock += n
					}
				}
				must(t, errors.Join(results[2].Err, results[3].Err))
				wantInt(t, db, "SELECT stock FROM products", stock)
			}, func(db *testdb.Target) bool { return name != "range" || db.Server != testdb.SQLite })
		})
	}
}

func TestWritesToAPlainRowAreMerged(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		db.Exec(t, "CREATE TABLE products (id INT PRIMARY KEY, stock INT NOT NULL, price INT CHECK (price > 0))")
		db.Exec(t, "INSERT INTO products (id, stock) VALUES (1, 3)")
		one := ops(take(products, 1))
		wantVerdicts(t, play(t, db, one, one, one, one), "...c")
		wantInt(t, db, "SELECT stock FROM products WHERE ctid = '(0,2)'", 0) // the row's second version
	}, postgres)
}

func TestWritesThatCancelOutTouchTheRow(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		db.Exec(t, "CREATE TABLE products (id INT PRIMARY KEY, stock INT NOT NULL, changed DATETIME ON UPDATE CURRENT_TIMESTAMP)")
		db.Exec(t, "INSERT INTO products (id, stock) VALUES (1, 3)")
		wantVerdicts(t, play(t, db, ops(take(products, 1)), ops(products.UpdateOp(1, rowlatch.Add("stock", 1)))), "..")
		wantInt(t, db, "SELECT count(changed) FROM products", 1)
	}, testdb.Dialects(rowlatch.MySQL))
}

func TestWritesBeforeARefusalAreTried(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		db.Exec(t, "CREATE TABLE products (id INT PRIMARY KEY, stock INT NOT NULL)")
		db.Exec(t, "CREATE TABLE orders (id INT PRIMARY KEY, sku INT NOT NULL CHECK (sku > 0))")
		db.Exec(t, "INSERT INTO products VALUES (1, 1)")
		buy := func(id, sku int) []rowlatch.Op { return ops(order(id, sku), take(products, 1)) }
		wantVerdicts(t, play(t, db, buy(1, 1), buy(2, 1), buy(3, 1)), ".cc")
		wantVerdicts(t, play(t, db, buy(2, 1), buy(1, 1), buy(2, 1)), "cec")
		wantVerdicts(t, play(t, db, buy(2, 1), buy(3, -1)), "c!")
		wantInt(t, db, "SELECT count(*) FROM orders", 1)
	})
}

func TestOneRowUnderSeveralNames(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		code := "VARCHAR(9)" // which ignores case on MySQL
		if db.Dialect == rowlatch.Postgres {
			db.Exec(t, "CREATE COLLATION caseless (provider = icu, locale = 'und-u-ks-level2', deterministic = false)")
			code += " COLLATE caseless"
		}
		db.Exec(t, "CREATE TABLE products (id INT PRIMARY KEY, code "+code+" UNIQUE, day DATE UNIQUE, stock INT NOT NULL)")
		db.Exec(t, "INSERT INTO products VALUES (1, 'Tea', '2030-01-02', 0), (2, 'Jam', '2030-01-03', 99)")
		byCode, byDay := rowlatch.Table{Name: "products", Key: []string{"code"}}, rowlatch.Table{Name: "products", Key: []string{"day"}}
		noon := time.Date(2030, 1, 2, 12, 0, 0, 0, time.UTC)
		for _, names := range [][]rowlatch.Op{
			{take(products, 1), take(byCode, "Tea"), take(products, "1")},
			{take(byCode, "Tea"), take(byCode, "TEA"), take(byCode, "tea")},
			{take(byCode, "TEA"), take(byCode, "tea"), take(byCode, "tEa")},
			{take(byDay, noon), take(byDay, "2030-01-02"), take(byDay, noon.Add(time.Hour))},
		} {
			db.Exec(t, "UPDATE products SET stock = 2 WHERE id = 1")
			passed := 0
			for _, result := range try(t, db, names[:1], names[1:2], names[2:]) {
				if result.Err == nil && !result.Sent {
					passed++
				}
			}
			if passed == 0 || passed > 2 {
				t.Fatalf("%d calls have taken from a stock of 2", passed)
			}
			wantInt(t, db, "SELECT stock FROM products WHERE id = 1", int64(2-passed))

			db.Exec(t, "UPDATE products SET stock = 2 WHERE id = 1")
			if refusal, _ := errors.AsType[*rowlatch.OpError](rowlatch.Apply(t.Context(), db.DB, names...)); refusal == nil || refusal.Index != 2 {
				t.Fatalf("got %v, want a refusal of op 2", refusal)
			}
			wantInt(t, db, "SELECT stock FROM products WHERE id = 1", 2)
		}
	}, testdb.NotSQLite)
}

func TestOneCallDoesNotMakeGoodAnothersDeferredKey(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		db.Exec(t, "CREATE TABLE products (id INT PRIMARY KEY, stock INT NOT NULL)")
		db.Exec(t, "CREATE TABLE orders (id INT PRIMARY KEY, sku INT REFERENCES products DEFERRABLE INITIALLY DEFERRED)")
		product := func(id int) rowlatch.Op { return products.InsertOp(rowlatch.Set("id", id), rowlatch.Set("stock", 1)) }
		results := try(t, db, ops(order(1, 7)), ops(product(7)), ops(order(2, 8), product(8)))
		if !results[0].Sent || results[1].Sent || results[2].Sent {
			t.Fatalf("got %+v, want only the first call to be sent on", results)
		}
		wantInt(t, db, "SELECT sum(id) FROM orders", 2)
	}, postgres)
}

func TestInsertsOfACallKeepTheirOrder(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		db.Exec(t, "CREATE TABLE products (id INT PRIMARY KEY, stock INT NOT NULL)")
		db.Exec(t, "CREATE TABLE orders (id INT PRIMARY KEY, sku INT, FOREIGN KEY (sku) REFERENCES products (id))")
		db.Exec(t, "INSERT INTO products VALUES (1, 9)")
		product := func(id int) rowlatch.Op { return products.InsertOp(rowlatch.Set("id", id), rowlatch.Set("stock", 1)) }
		wantVerdicts(t, play(t, db, ops(order(1, 1)), ops(product(2), order(2, 2)), ops(product(3), order(3, 3))), "...")
		wantVerdicts(t, play(t, db, ops(product(4), order(4, 4)), ops(order(5, 5), product(5))), ".!")
		wantVerdicts(t, []error{rowlatch.Apply(t.Context(), db.DB, take(products, 1), order(6, 6), product(6))}, "!")
		wantInt(t, db, "SELECT count(*) FROM orders", 4)
	}, testdb.NotSQLite)
}

func TestScopeCompletesTheKey(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		db.Exec(t, "CREATE TABLE products (tenant INT, id INT, stock INT NOT NULL DEFAULT 2, PRIMARY KEY (tenant, id))")
		db.Exec(t, "INSERT INTO products VALUES (1, 1, 1), (2, 1, 2)")
		of := func(tenant, id int) []rowlatch.Op {
			return ops(products.UpsertOp(id, rowlatch.Scope(rowlatch.Equal("tenant", tenant)), rowlatch.Add("stock", -1), rowlatch.AtLeast("stock", 1)))
		}
		wantVerdicts(t, play(t, db, of(1, 1), of(2, 1), of(1, 1), of(2, 1), of(3, 2), of(3, 2), of(3, 2)), "..c...c")
		wantInt(t, db, "SELECT sum(tenant) FROM products WHERE stock = 0", 6)
	})
}

// MySQL's triggers cannot write to their own table, so writes to distinct rows of it still share a statement.
func TestTriggersSeeEachWriteOfASharedStatement(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		db.Exec(t, "CREATE TABLE products (id INT PRIMARY KEY, stock INT NOT NULL)")
		db.Exec(t, "CREATE TABLE seen (stock INT)")
		db.Exec(t, "INSERT INTO products VALUES (1, 4), (2, 40)")
		db.Exec(t, "CREATE TRIGGER doubled BEFORE UPDATE ON products FOR EACH ROW BEGIN SET NEW.stock = NEW.stock - 1; INSERT INTO seen VALUES (NEW.stock); END")
		var left int64
		first, second := ops(take(products, 1)), ops(products.UpdateOp(2, rowlatch.Add("stock", -1), rowlatch.Returning("stock", &left)))
		if !build(t, db, first...).Judgeable(t.Context(), (*conn.Handle)(db.DB)) {
			t.Fatal("the call is not for the book")
		}
		wantVerdicts(t, play(t, db, first, second, first, first), "...c")
		if wantInt(t, db, "SELECT sum(stock) + 1000 * count(*) FROM seen", 3040); left != 38 {
			t.Fatalf("%d was returned, want 38", left)
		}
	}, testdb.Dialects(rowlatch.MySQL))
}

func TestValuesOfEveryKindShareAStatement(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		db.Exec(t, `CREATE TABLE products (id INT PRIMARY KEY, big BIGINT, money DECIMAL(30,10), name VARCHAR(20), seen {timestamp} NULL,
			doc {json}, raw {blob}, flag BOOLEAN, ratio DOUBLE PRECISION)`)
		db.Exec(t, "INSERT INTO products (id) VALUES (1), (2), (3), (11), (12), (13)")
		at := time.Date(2031, 2, 3, 4, 5, 6, 789000, time.UTC)
		for column, values := range map[string][3]any{
			"big": {int64(1<<63 - 1), -1 << 63, 9007199254740993}, "money": {"12345678901234567890.0123456789", "-0.0000000001", "7"},
			"name": {"007", "thé 'noir'", ""}, "seen": {at, at.Add(time.Microsecond), nil}, "doc": {`{"a":1}`, `"é"`, []byte("[2]")},
			"raw": {[]byte{0xff, 0}, []byte{0xfe}, []byte{}}, "flag": {true, false, nil}, "ratio": {0.1, 1e300, float32(0.5)},
		} {
			var calls [][]rowlatch.Op
			for i, v := range values {
				calls = append(calls, ops(products.UpdateOp(1+i, rowlatch.Set(column, v))))
				must(t, products.Update(t.Context(), db.DB, 11+i, rowlatch.Set(column, v)))
			}
			wantVerdicts(t, play(t, db, calls...), "...")
			query := "SELECT " + column + " FROM products WHERE id "
			if got, want := dump(t, db, query+"< 10 ORDER BY id"), dump(t, db, query+"> 10 ORDER BY id"); got != want {
				t.Errorf("a group has stored\n%qwant\n%q", got, want)
			}
		}
	})
}
