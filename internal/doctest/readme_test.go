package doctest

import (
	"context"
	"errors"
	"log"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/lease"
	"github.com/rowlatch/rowlatch/ratelimit"
	"github.com/rowlatch/rowlatch/rowlatchhttp"
	"github.com/rowlatch/rowlatch/rowlatchtest"
)

var (
	products = rowlatch.Table{Name: "products"} // It has the columns id and stock.
	orders   = rowlatch.Table{Name: "orders"}   // It has id and product_id.
	accounts = rowlatch.Table{Name: "accounts"} // It has id and balance.
)

func checkout(ctx context.Context, db *rowlatch.DB, order, product int64) error {
	return rowlatch.Apply(ctx, db.Grouped(),
		products.UpdateOp(product, rowlatch.Add("stock", -1), rowlatch.AtLeast("stock", 1)),
		orders.InsertOp(rowlatch.Set("id", order), rowlatch.Set("product_id", product)))
}

type AccountRepo struct{ db *rowlatch.DB }

func (r AccountRepo) Debit(ctx context.Context, account string, amount int64) error {
	db := rowlatch.Current(ctx, r.db)
	return accounts.Update(ctx, db, account, rowlatch.Add("balance", -amount), rowlatch.AtLeast("balance", amount))
}

func buy(ctx context.Context, db *rowlatch.DB, repo AccountRepo, account string, order, product int64) error {
	return rowlatch.InTx(ctx, rowlatch.Current(ctx, db), func(ctx context.Context, tx *rowlatch.DB) error {
		if err := repo.Debit(ctx, account, 30); err != nil {
			return err
		}
		return checkout(ctx, tx, order, product) // If the product is sold out, the debit is undone.
	})
}

// user returns the id of the request's authenticated user.
func payments(db *rowlatch.DB, repo AccountRepo, user func(*http.Request) string) (http.Handler, error) {
	limiter, err := ratelimit.New(db, ratelimit.Config{})
	if err != nil {
		return nil, err
	}
	limit := rowlatchhttp.Limit(limiter, ratelimit.Window(5, time.Hour), user) // The sixth request in an hour gets 429.
	once := rowlatchhttp.Idempotent(db, user)

	return limit(once(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch err := repo.Debit(r.Context(), user(r), 30); {
		case err == nil:
			w.WriteHeader(http.StatusCreated)
		case errors.Is(err, rowlatch.ErrCondition):
			http.Error(w, "not enough money", http.StatusPaymentRequired)
		default:
			log.Print(err)
			http.Error(w, "the payment failed", http.StatusInternalServerError)
		}
	}))), nil
}

func settle(ctx context.Context, db *rowlatch.DB) error {
	locks, err := lease.New(db, lease.Config{}) // A service makes one locker, and keeps it.
	if err != nil {
		return err
	}
	defer locks.Close()
	return locks.Do(ctx, "settle:42", func(ctx context.Context, l *lease.Lock) error {
		return accounts.Update(ctx, db, 42, rowlatch.Set("balance", 0), l.Guard())
	})
}

// stock makes product 1, of which there are n, and an empty table of orders.
func stock(t *testing.T, target *testdb.Target, n int) {
	t.Helper()
	target.Exec(t, `CREATE TABLE products (id BIGINT PRIMARY KEY, stock BIGINT NOT NULL)`)
	target.Exec(t, `CREATE TABLE orders (id BIGINT PRIMARY KEY, product_id BIGINT NOT NULL)`)
	target.Exec(t, `INSERT INTO products VALUES (1, ?)`, n)
}

func TestReadmeCheckout(t *testing.T) {
	eachDialect(t, func(t *testing.T, target *testdb.Target) {
		ctx, db := t.Context(), target.DB
		stock(t, target, 2)
		must(t, checkout(ctx, db, 1, 1))
		is(t, checkout(ctx, db, 1, 1), rowlatch.ErrExists)
		must(t, checkout(ctx, db, 2, 1))
		is(t, checkout(ctx, db, 3, 1), rowlatch.ErrCondition)
		same(t, target.Int(t, `SELECT COUNT(*) FROM orders`), 2)
	})
}

func TestReadmeRepository(t *testing.T) {
	eachDialect(t, func(t *testing.T, target *testdb.Target) {
		ctx, db := t.Context(), target.DB
		stock(t, target, 1)
		undo := errors.New("the caller has failed")
		is(t, rowlatch.InTx(ctx, db, func(ctx context.Context, _ *rowlatch.DB) error {
			must(t, buy(ctx, db, AccountRepo{db}, "42", 1, 1))
			return undo
		}), undo)
		must(t, buy(ctx, db, AccountRepo{db}, "42", 1, 1))
		is(t, buy(ctx, db, AccountRepo{db}, "42", 2, 1), rowlatch.ErrCondition)
		wantBalance(t, target, 70)
	})
}

func TestReadmeHandler(t *testing.T) {
	eachDialect(t, func(t *testing.T, target *testdb.Target) {
		handler, err := payments(target.DB, AccountRepo{target.DB}, func(*http.Request) string { return "42" })
		must(t, err)
		for _, step := range []struct {
			key     string
			status  int
			balance int64
		}{{"a", 201, 70}, {"a", 201, 70}, {"b", 201, 40}, {"c", 201, 10}, {"d", 402, 10}, {"e", 429, 10}} {
			w, r := httptest.NewRecorder(), httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/payments", nil)
			r.Header.Set("Idempotency-Key", step.key)
			handler.ServeHTTP(w, r)
			same(t, w.Code, step.status)
			wantBalance(t, target, step.balance)
		}
	})
}

func TestReadmeLock(t *testing.T) {
	eachDialect(t, func(t *testing.T, target *testdb.Target) {
		must(t, settle(t.Context(), target.DB))
		wantBalance(t, target, 0)
		is(t, settle(t.Context(), rowlatchtest.LostLease(t, target.DB, "settle:42")), rowlatch.ErrLockLost)
	})
}
