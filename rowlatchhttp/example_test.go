package rowlatchhttp_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"time"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/migrations"
	"github.com/rowlatch/rowlatch/ratelimit"
	"github.com/rowlatch/rowlatch/rowlatchhttp"
)

func migrate(db *testdb.Pool) {
	if err := migrations.Up(context.Background(), db.SQL, rowlatch.SQLite); err != nil {
		panic(err)
	}
}

// userOf stands for your authentication.
func userOf(*http.Request) string { return "1" }

func Example() {
	pool, done := testdb.ExampleDB(`CREATE TABLE accounts (id INTEGER PRIMARY KEY, balance INTEGER)`, `INSERT INTO accounts VALUES (1, 50)`)
	defer done()
	migrate(pool)
	db, accounts := pool.DB, rowlatch.Table{Name: "accounts"}
	limiter, err := ratelimit.New(db, ratelimit.Config{})
	if err != nil {
		panic(err)
	}

	withdraw := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var left int64
		err := accounts.Update(r.Context(), rowlatch.Current(r.Context(), db), userOf(r),
			rowlatch.Add("balance", -30), rowlatch.AtLeast("balance", 30), rowlatch.Returning("balance", &left))
		switch {
		case errors.Is(err, rowlatch.ErrCondition):
			http.Error(w, "not enough money", http.StatusPaymentRequired)
		case err != nil:
			http.Error(w, "internal error", http.StatusInternalServerError)
		default:
			fmt.Fprintln(w, left, "left")
		}
	})

	once := rowlatchhttp.Idempotent(db, userOf)
	limit := rowlatchhttp.Limit(limiter, ratelimit.Window(3, time.Hour), userOf)
	mux := http.NewServeMux()
	mux.Handle("POST /withdrawals", limit(once(withdraw)))

	for _, key := range []string{"a", "a", "b", "c"} {
		w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/withdrawals", nil)
		r.Header.Set("Idempotency-Key", key)
		mux.ServeHTTP(w, r)
		fmt.Printf("%s: %d, replayed %t\n", key, w.Code, w.Header().Get("Idempotent-Replayed") != "")
	}
	// Output:
	// a: 200, replayed false
	// a: 200, replayed true
	// b: 402, replayed false
	// c: 429, replayed false
}
