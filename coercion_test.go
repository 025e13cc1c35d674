package rowlatch_test

import (
	"database/sql"
	"errors"
	"math"
	"testing"
	"time"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
)

// wantRefused requires an error that promises no write. Which one is the server's choice.
func wantRefused(t *testing.T, what string, err error) {
	t.Helper()
	if err == nil || errors.Is(err, rowlatch.ErrUnknownOutcome) {
		t.Errorf("%s: got %v", what, err)
	}
}

func TestGuardsDoNotPassByCoercion(t *testing.T) {
	withAccounts(t, func(t *testing.T, db *testdb.Target) {
		half := 100.5
		for name, guard := range map[string]rowlatch.Clause{
			"a fraction":           rowlatch.AtLeast("balance", half),
			"a pointer to one":     rowlatch.Equal("balance", &half),
			"a nullable one":       rowlatch.In("balance", sql.NullFloat64{Float64: half, Valid: true}),
			"NaN":                  rowlatch.AtMost("balance", math.NaN()),
			"at least a non-digit": rowlatch.AtLeast("balance", "1,500"),
			"at most a word":       rowlatch.AtMost("frozen", "abc"),
			"equal to a prefix":    rowlatch.Equal("balance", "100x"),
			"among words":          rowlatch.In("frozen", "a", "b"),
			"a number for text":    rowlatch.Equal("owner", 0),
		} {
			wantRefused(t, name, accounts.Update(t.Context(), db.DB, 1, guard))
			wantRefused(t, name, accounts.Delete(t.Context(), db.DB, 1, guard))
		}
		wantColumn(t, db, "version", 1, 1)
	})
}

func TestKeysDoNotMatchByCoercion(t *testing.T) {
	withAccounts(t, func(t *testing.T, db *testdb.Target) {
		for _, key := range []any{1.9, "1abc"} {
			wantRefused(t, "Update", accounts.Update(t.Context(), db.DB, key))
			wantRefused(t, "Delete", accounts.Delete(t.Context(), db.DB, key))
		}
		byOwner := rowlatch.Table{Name: "accounts", Key: []string{"owner"}}
		wantRefused(t, "a number for text", byOwner.Delete(t.Context(), db.DB, 0))
		if n := db.Int(t, `SELECT COUNT(*) FROM accounts WHERE version = 1`); n != 2 {
			t.Errorf("%d of 2 rows are untouched", n)
		}
	})
}

func TestOtherSpellingsStillMatch(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		const id = "01234567-89ab-4def-8123-456789abcdef"
		uuid := "{uuid}"
		if db.Server == testdb.MariaDB {
			uuid = "UUID"
		}
		db.Exec(t, `CREATE TABLE accounts (id {autokey}, version BIGINT, price DECIMAL(9,2), ratio DOUBLE PRECISION,
			day DATE, clock TIME, ref `+uuid+`, raw {blob}, live BOOLEAN)`)
		db.Exec(t, `INSERT INTO accounts VALUES (1, 1, 2, 0.1, '2026-01-02', '10:00:00', '`+id+`', 'abc', TRUE)`)
		for _, guard := range []rowlatch.Clause{
			rowlatch.Equal("price", 2), rowlatch.Equal("price", "2.0"), rowlatch.Less("price", 2.01), rowlatch.AtLeast("version", 1.0),
			rowlatch.Equal("ratio", 0.1), rowlatch.Equal("day", "2026-01-02"), rowlatch.Less("clock", "11:00:00"),
			rowlatch.In("ref", id), rowlatch.Greater("raw", "abb"), rowlatch.Equal("live", true),
		} {
			must(t, accounts.Update(t.Context(), db.DB, "1", guard))
		}
	})
}

func TestAddTakesOnlyNumbers(t *testing.T) {
	withAccounts(t, func(t *testing.T, db *testdb.Target) {
		for _, delta := range []any{math.NaN(), math.Inf(-1), time.Now(), true, []byte("abc"), rowlatch.Now()} {
			wantPlainError(t, accounts.Update(t.Context(), db.DB, 1, rowlatch.Add("balance", delta)), "not a number")
		}
		wantColumn(t, db, "version", 1, 1)
	})
}

func TestAddingANullColumnAddsNothing(t *testing.T) {
	withAccounts(t, func(t *testing.T, db *testdb.Target) {
		db.Exec(t, `UPDATE accounts SET frozen = NULL`)
		frozen := rowlatch.Col("frozen")
		must(t, accounts.Update(t.Context(), db.DB, 1, rowlatch.Add("balance", frozen.Plus(5).Plus(frozen))))
		wantColumn(t, db, "COALESCE(balance, -1)", 1, 105)
	})
}

func TestNotEqualToANullColumnPasses(t *testing.T) {
	withAccounts(t, func(t *testing.T, db *testdb.Target) {
		must(t, accounts.Update(t.Context(), db.DB, 1, rowlatch.NotEqual("owner", rowlatch.Col("note"))))
		wantIs(t, accounts.Update(t.Context(), db.DB, 1, rowlatch.NotEqual("owner", rowlatch.Col("owner"))), rowlatch.ErrCondition)
	})
}

func TestTimesCompareByInstant(t *testing.T) {
	withAccounts(t, func(t *testing.T, db *testdb.Target) {
		noon := time.Date(2026, 1, 2, 12, 0, 0, 0, time.UTC)
		must(t, accounts.Update(t.Context(), db.DB, 1, rowlatch.Set("seen", noon)))
		earlier := noon.Add(-time.Hour).In(time.FixedZone("east", 9*3600))
		wantIs(t, accounts.Update(t.Context(), db.DB, 1, rowlatch.Less("seen", earlier)), rowlatch.ErrCondition)
		must(t, accounts.Update(t.Context(), db.DB, 1, rowlatch.Greater("seen", earlier), rowlatch.AtMost("seen", noon), rowlatch.Equal("seen", noon)))
	})
}

func TestTextMatchesAJSONStringOnMySQL(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		db.Exec(t, `CREATE TABLE accounts (id {autokey}, version BIGINT, plan JSON)`)
		db.Exec(t, `INSERT INTO accounts VALUES (1, 1, ?)`, `"gold"`)
		for _, h := range []*rowlatch.DB{db.DB, db.Open(t, testdb.Param("interpolateParams", "true")).DB} {
			must(t, accounts.Update(t.Context(), h, 1, rowlatch.Equal("plan", "gold"), rowlatch.AtLeast("version", 1)))
		}
	}, testdb.Only(testdb.MySQL))
}
