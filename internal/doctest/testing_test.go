package doctest

import (
	"testing"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
)

func TestAdd(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) { // Each target gets a new database.
		db.Exec(t, `CREATE TABLE accounts (id {autokey}, balance BIGINT NOT NULL)`)
		db.Exec(t, `INSERT INTO accounts (id, balance) VALUES (?, ?)`, 1, 100)

		accounts := rowlatch.Table{Name: "accounts"}
		if err := accounts.Update(t.Context(), db.DB, 1, rowlatch.Add("balance", -30)); err != nil {
			t.Fatal(err)
		}
		if got := db.Int(t, `SELECT balance FROM accounts`); got != 70 {
			t.Errorf("balance is %d, expected 70", got)
		}
	})
}
