package rowlatch_test

import (
	"database/sql"
	"errors"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
)

// model is a row of two nullable columns.
type model map[string]sql.NullInt64

// randomCondition returns a condition and whether row passes it.
func randomCondition(r *rand.Rand, row model) (rowlatch.Clause, bool) {
	column := []string{"balance", "frozen"}[r.IntN(2)]
	got, n := row[column], r.Int64N(4)
	switch r.IntN(12) {
	case 0:
		return rowlatch.Equal(column, n), got.Valid && got.Int64 == n
	case 1:
		return rowlatch.NotEqual(column, n), !got.Valid || got.Int64 != n
	case 2:
		return rowlatch.Less(column, n), got.Valid && got.Int64 < n
	case 3:
		return rowlatch.Greater(column, n), got.Valid && got.Int64 > n
	case 4:
		return rowlatch.AtLeast(column, n), got.Valid && got.Int64 >= n
	case 5:
		return rowlatch.AtMost(column, n), got.Valid && got.Int64 <= n
	case 6:
		return rowlatch.IsNull(column), !got.Valid
	case 7:
		return rowlatch.NotNull(column), got.Valid
	case 8:
		values := []int64{n, 2, 3}[:r.IntN(4)]
		return rowlatch.In(column, values...), got.Valid && slices.Contains(values, got.Int64)
	case 9:
		return rowlatch.Equal(column, (*int64)(nil)), !got.Valid
	case 10:
		frozen := row["frozen"]
		return rowlatch.AtLeast(column, rowlatch.Col("frozen").Plus(n)), got.Valid && frozen.Valid && got.Int64 >= frozen.Int64+n
	}
	a, passA := randomCondition(r, row)
	b, passB := randomCondition(r, row)
	return rowlatch.Any(a, b), passA || passB
}

func TestClausesAgreeWithAModel(t *testing.T) {
	withAccounts(t, func(t *testing.T, db *testdb.Target) {
		r := rand.New(rand.NewPCG(1, 2))
		row := model{"balance": {Int64: 100, Valid: true}, "frozen": {Valid: true}}
		for step := range 150 {
			next := model{"balance": {Int64: r.Int64N(4), Valid: r.IntN(4) > 0}, "frozen": row["balance"]}
			clauses := []rowlatch.Clause{rowlatch.Set("balance", next["balance"]), rowlatch.Set("frozen", rowlatch.Col("balance"))}
			if r.IntN(3) == 0 {
				clauses[0], next["balance"] = rowlatch.Add("balance", 1), sql.NullInt64{Int64: row["balance"].Int64 + 1, Valid: true}
			}
			if !next["balance"].Valid {
				next["balance"] = sql.NullInt64{}
			}
			pass := true
			for range r.IntN(3) {
				c, ok := randomCondition(r, row)
				clauses, pass = append(clauses, c), pass && ok
			}
			r.Shuffle(len(clauses), func(i, j int) { clauses[i], clauses[j] = clauses[j], clauses[i] })
			err := unversioned.Update(t.Context(), db.DB, 1, clauses...)
			if pass && err != nil || !pass && !errors.Is(err, rowlatch.ErrCondition) {
				t.Fatalf("step %d: on %v got %v, want pass=%v", step, row, err, pass)
			}
			if pass {
				row = next
			}
			for column, want := range row {
				if got := testdb.Scalar[sql.NullInt64](t, db, `SELECT `+column+` FROM accounts WHERE id = 1`); got != want {
					t.Fatalf("step %d: %s is %v, want %v", step, column, got, want)
				}
			}
		}
	})
}

func TestSwapIsRightOrRefused(t *testing.T) {
	withAccounts(t, func(t *testing.T, db *testdb.Target) {
		err := accounts.Update(t.Context(), db.DB, 1, rowlatch.Set("balance", rowlatch.Col("frozen")), rowlatch.Set("frozen", rowlatch.Col("balance")))
		if db.Dialect == rowlatch.MySQL {
			wantIs(t, err, errors.ErrUnsupported)
			return
		}
		must(t, err)
		wantColumn(t, db, "balance", 1, 0)
		wantColumn(t, db, "frozen", 1, 100)
	})
}

func TestChangesSeeTheOldVersion(t *testing.T) {
	withAccounts(t, func(t *testing.T, db *testdb.Target) {
		must(t, accounts.Update(t.Context(), db.DB, 1, rowlatch.Set("frozen", rowlatch.Col("version"))))
		wantColumn(t, db, "frozen", 1, 1)
		db.Exec(t, `UPDATE accounts SET version = NULL`)
		must(t, accounts.Update(t.Context(), db.DB, 1))
		wantColumn(t, db, "version", 1, 1)
	})
}

// As floats, these amounts differ from their neighbours by nothing.
func TestDecimalsStayExact(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		db.Exec(t, `CREATE TABLE accounts (id {autokey}, balance DECIMAL(30,2), version BIGINT)`)
		db.Exec(t, `INSERT INTO accounts (balance) VALUES (100000000000000000.01)`)
		handles := []*rowlatch.DB{db.DB}
		if db.Dialect == rowlatch.MySQL {
			handles = append(handles, db.Open(t, testdb.Param("interpolateParams", "true")).DB)
		}
		for _, h := range handles {
			wantIs(t, accounts.Update(t.Context(), h, 1, rowlatch.AtLeast("balance", "100000000000000000.02")), rowlatch.ErrCondition)
			must(t, accounts.Update(t.Context(), h, 1, rowlatch.Add("balance", "0.01")))
			if got := db.String(t, `SELECT balance FROM accounts`); got != "100000000000000000.02" {
				t.Fatalf("balance is %s", got)
			}
			must(t, accounts.Update(t.Context(), h, 1, rowlatch.Add("balance", "-0.01")))
		}
	}, testdb.NotSQLite)
}

func TestAddingTextThatIsNoNumberFails(t *testing.T) {
	withAccounts(t, func(t *testing.T, db *testdb.Target) {
		wantPlainError(t, accounts.Update(t.Context(), db.DB, 1, rowlatch.Add("balance", "1,50")), "1,50")
		wantColumn(t, db, "version", 1, 1)
	})
}

func TestNowComparesByInstant(t *testing.T) {
	withAccounts(t, func(t *testing.T, db *testdb.Target) {
		lapsed := rowlatch.Less("seen", rowlatch.Now())
		must(t, accounts.Update(t.Context(), db.DB, 1, rowlatch.Set("seen", rowlatch.Now().Plus(time.Hour))))
		wantIs(t, accounts.Update(t.Context(), db.DB, 1, lapsed), rowlatch.ErrCondition)
		must(t, accounts.Update(t.Context(), db.DB, 1, rowlatch.Set("seen", rowlatch.Col("seen").Plus(-2*time.Hour))))
		must(t, accounts.Update(t.Context(), db.DB, 1, lapsed, rowlatch.Greater("seen", rowlatch.Now().Plus(-61*time.Minute))))

		east := time.Now().Add(-time.Hour).In(time.FixedZone("east", 9*3600))
		values := []any{east}
		if db.Dialect == rowlatch.SQLite {
			values = append(values, east.String(), east.Format(time.RFC3339), time.Now().Add(-time.Hour).String())
		}
		for _, v := range values {
			must(t, accounts.Update(t.Context(), db.DB, 1, rowlatch.Set("seen", v)))
			must(t, accounts.Update(t.Context(), db.DB, 1, lapsed, rowlatch.Greater("seen", rowlatch.Now().Plus(-2*time.Hour))))
		}
	})
}
