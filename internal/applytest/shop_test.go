package applytest_test

import (
	"database/sql"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/migrations"
	"github.com/rowlatch/rowlatch/statemachine"
)

var (
	products = rowlatch.Table{Name: "products", Version: "version", Token: "token"}
	orders   = rowlatch.Table{Name: "orders"}
	uses     = rowlatch.Table{Name: "uses", Key: []string{"promo", "buyer"}}
	coupons  = rowlatch.Table{Name: "coupons"}
	wallets  = rowlatch.Table{Name: "wallets"}
	payments = rowlatch.Table{Name: "payments"}

	coupon, recordedCoupon = newMachine(false), newMachine(true)
)

// Only wallets and payments have constraints other than keys.
var shopTables = []string{
	`CREATE TABLE products (id BIGINT PRIMARY KEY, stock BIGINT NOT NULL, name VARCHAR(40) NOT NULL DEFAULT '', version BIGINT NOT NULL DEFAULT 1, token BIGINT)`,
	`CREATE TABLE orders (id BIGINT PRIMARY KEY, sku BIGINT NOT NULL, note {blob})`,
	`CREATE TABLE uses (promo VARCHAR(20), buyer BIGINT, n BIGINT NOT NULL, credit BIGINT NOT NULL DEFAULT 10, spent BIGINT, first_used {timestamp}, PRIMARY KEY (promo, buyer))`,
	`CREATE TABLE coupons (id BIGINT PRIMARY KEY, status VARCHAR(10) NOT NULL, used_by BIGINT)`,
	`CREATE TABLE wallets (id BIGINT PRIMARY KEY, balance BIGINT NOT NULL CHECK (balance >= 0), code BIGINT UNIQUE, version BIGINT)`,
	`CREATE TABLE payments (id {autokey}, wallet BIGINT NOT NULL, FOREIGN KEY (wallet) REFERENCES wallets (id))`,
}

func newMachine(history bool) *statemachine.Machine[string] {
	m, err := statemachine.New(statemachine.Config[string]{
		Table: coupons, Column: "status", History: history,
		Transitions: map[string][]string{"issued": {"locked"}, "locked": {"used", "issued"}},
	})
	if err != nil {
		panic(err)
	}
	return m
}

// shop is a database with the tables above, and a pool on it.
type shop struct {
	*testdb.Target
	pool *testdb.Pool
	ids  *atomic.Int64
}

// eachShop runs test on every target that passes the filters.
func eachShop(t *testing.T, test func(t *testing.T, s shop), filters ...testdb.Filter) {
	t.Parallel()
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		s := shop{Target: db, ids: new(atomic.Int64)}
		must(t, migrations.Up(t.Context(), db.SQL, db.Dialect))
		s.exec(t, shopTables...)
		test(t, s.reopened(t))
	}, filters...)
}

// run runs test as a subtest, if the shop's target passes the filters.
func (s shop) run(t *testing.T, name string, test func(t *testing.T, s shop), filters ...testdb.Filter) {
	if !slices.ContainsFunc(filters, func(keep testdb.Filter) bool { return !keep(s.Target) }) {
		t.Run(name, func(t *testing.T) { test(t, s) })
	}
}

// reopened returns the shop as another instance of the service has it.
func (s shop) reopened(t *testing.T, opts ...testdb.Option) shop {
	if s.Dialect == rowlatch.SQLite {
		opts = append(opts, testdb.Param("_pragma", "foreign_keys(1)"))
	}
	s.pool = s.Open(t, opts...)
	return s
}

// fresh returns the first of 10,000 keys that nothing has used, so that tests can share a database.
func (s shop) fresh() int64 { return s.ids.Add(10_000) }

func (s shop) exec(t *testing.T, statements ...string) {
	t.Helper()
	for _, statement := range statements {
		s.Exec(t, statement)
	}
}

// seed inserts n rows with keys from k. into names the key and one more column, which is given value.
func (s shop) seed(t *testing.T, into string, k int64, n int, value string) {
	t.Helper()
	rows := times(n, func(i int64) string { return fmt.Sprintf("(%d, %s)", k+i, value) })
	s.Exec(t, "INSERT INTO "+into+" VALUES "+strings.Join(rows, ", "))
}

// stock makes n products that have 10 units each, and returns the first one's key.
func (s shop) stock(t *testing.T, n int) int64 {
	t.Helper()
	k := s.fresh()
	s.seed(t, "products (id, stock)", k, n, "10")
	return k
}

// rows returns a query's result as text: "1 a, 2 NULL".
func (s shop) rows(t *testing.T, query string, args ...any) string {
	t.Helper()
	rows, err := s.SQL.QueryContext(t.Context(), s.Rewrite(query), args...)
	must(t, err)
	defer rows.Close()
	names, err := rows.Columns()
	must(t, err)
	var lines []string
	for rows.Next() {
		cells := times(len(names), func(int64) any { return new(sql.NullString) })
		must(t, rows.Scan(cells...))
		lines = append(lines, strings.Join(times(len(cells), func(i int64) string {
			if cell := cells[i].(*sql.NullString); cell.Valid {
				return cell.String
			}
			return "NULL"
		}), " "))
	}
	must(t, rows.Err())
	return strings.Join(lines, ", ")
}

// want checks some columns of the rows that have the fresh keys from k, in the order of their keys.
func (s shop) want(t *testing.T, table rowlatch.Table, k int64, columns, want string) {
	t.Helper()
	key := map[string]string{uses.Name: "buyer", payments.Name: "wallet"}[table.Name]
	if key == "" {
		key = "id"
	}
	query := fmt.Sprintf("SELECT %s FROM %s WHERE %s BETWEEN ? AND ? ORDER BY %[3]s", columns, table.Name, key)
	if strings.Contains(columns, "(*)") {
		query, _, _ = strings.Cut(query, " ORDER BY")
	}
	if got := s.rows(t, query, k, k+9_999); got != want {
		t.Errorf("%s of %s: got %q, want %q", columns, table.Name, got, want)
	}
}

// trigger makes a trigger that runs a statement after each INSERT or UPDATE of a row.
func (s shop) trigger(t *testing.T, event, table, statement string) {
	t.Helper()
	name := testdb.UniqueName()
	head := fmt.Sprintf("CREATE TRIGGER %s AFTER %s ON %s FOR EACH ROW ", name, event, table)
	if s.Dialect == rowlatch.Postgres {
		s.exec(t, "CREATE FUNCTION "+name+"() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN "+statement+"; RETURN NULL; END $$", head+"EXECUTE FUNCTION "+name+"()")
		return
	}
	s.exec(t, head+"BEGIN "+statement+"; END")
}

// forbid makes triggers that reject a row for which condition holds.
func (s shop) forbid(t *testing.T, table, condition string) {
	t.Helper()
	statement := map[rowlatch.Dialect]string{
		rowlatch.Postgres: "IF %s THEN RAISE 'forbidden'; END IF",
		rowlatch.MySQL:    "IF %s THEN SIGNAL SQLSTATE '45000' SET MESSAGE_TEXT = 'forbidden'; END IF",
		rowlatch.SQLite:   "SELECT RAISE(ABORT, 'forbidden') WHERE %s",
	}[s.Dialect]
	for _, event := range []string{"INSERT", "UPDATE"} {
		s.trigger(t, event, table, fmt.Sprintf(statement, condition))
	}
}

// hold runs a statement in a transaction of another program, and leaves that open.
func (s shop) hold(t *testing.T, statement string, args ...any) *sql.Tx {
	t.Helper()
	var opts sql.TxOptions
	if s.Dialect == rowlatch.MySQL {
		opts.Isolation = sql.LevelReadCommitted // no gap locks
	}
	tx, err := s.SQL.BeginTx(t.Context(), &opts)
	must(t, err)
	must(t, errOf(tx.ExecContext(t.Context(), s.Rewrite(statement), args...)))
	return tx
}

func take(sku any, n int, more ...rowlatch.Clause) rowlatch.Op {
	return products.UpdateOp(sku, append(more, rowlatch.Add("stock", -n), rowlatch.AtLeast("stock", n))...)
}

func order(id, sku int64, more ...rowlatch.Clause) rowlatch.Op {
	return orders.InsertOp(append(more, rowlatch.Set("id", id), rowlatch.Set("sku", sku))...)
}

func checkout(id, sku int64) call { return apply(take(sku, 1), order(id, sku)) }

func promo(buyer int64) rowlatch.Key { return rowlatch.Key{"spring", buyer} }

// awaitWaiter returns once a statement waits for a lock, or on MySQL once one is under way.
func (s shop) awaitWaiter(t *testing.T) {
	t.Helper()
	query := `SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'`
	if s.Dialect == rowlatch.MySQL {
		query = `SELECT count(*) FROM information_schema.processlist WHERE db = database() AND info IS NOT NULL AND id <> connection_id()`
	}
	testdb.Eventually(t, "a statement to wait", func() bool { return s.Int(t, query) > 0 })
}
