package doctest

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/rowlatchhttp"
	"github.com/rowlatch/rowlatch/rowlatchtest"
)

func TestOverdraftIsRefused(t *testing.T) {
	db := rowlatchtest.New(t, `
		CREATE TABLE accounts (id INTEGER PRIMARY KEY, balance INTEGER NOT NULL);
		INSERT INTO accounts (id, balance) VALUES (1, 100);`)

	// Give db.DB to your code. db.SQL is the *sql.DB, for set-up and checks.
	accounts := rowlatch.Table{Name: "accounts"}
	err := accounts.Update(t.Context(), db.DB, 1, rowlatch.Add("balance", -150), rowlatch.AtLeast("balance", 150))
	if !errors.Is(err, rowlatch.ErrCondition) {
		t.Errorf("got %v, expected a refusal", err)
	}
}

func TestPaymentWhoseCommitGetsNoAnswer(t *testing.T) {
	for _, fate := range []rowlatchtest.Fate{rowlatchtest.Committed, rowlatchtest.NotCommitted} {
		db := rowlatchtest.New(t, `CREATE TABLE accounts (id INTEGER PRIMARY KEY, balance INTEGER); INSERT INTO accounts VALUES (42, 100)`)
		pay := http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			must(t, AccountRepo{db.DB}.Debit(r.Context(), "42", 30))
		})
		user := func(*http.Request) string { return "42" }

		handler := rowlatchhttp.Idempotent(rowlatchtest.UnknownOutcome(t, db.DB, fate), user)(pay)
		for _, want := range []int{http.StatusServiceUnavailable, http.StatusOK} {
			w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/payments", nil)
			r.Header.Set("Idempotency-Key", "request-1")
			if handler.ServeHTTP(w, r); w.Code != want {
				t.Errorf("got status %d, expected %d", w.Code, want)
			}
		}

		var balance int
		must(t, db.SQL.QueryRow(`SELECT balance FROM accounts`).Scan(&balance))
		same(t, balance, 70)
	}
}
