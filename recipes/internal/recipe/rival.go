package recipe

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
)

// Rival wins deadlocks on MySQL.
type Rival struct{ db *testdb.Target }

// NewRival makes the rival's table, and account 2.
func NewRival(t *testing.T, db *testdb.Target) Rival {
	db.Exec(t, `CREATE TABLE rival (id {autokey}, n BIGINT NOT NULL)`)
	db.Exec(t, `INSERT INTO rival VALUES (1, 0)`)
	db.Exec(t, `INSERT IGNORE INTO accounts (id, balance) VALUES (2, 0)`) // IGNORE fills the columns that have no default
	return Rival{db}
}

// Deadlock returns the error of victim, which must lock account 2 in tx. The rival has that row
// and wants one that tx has. Whichever of them asks last, the server rolls back the one that has written less.
func (r Rival) Deadlock(ctx context.Context, tx *rowlatch.DB, victim func() error) error {
	if err := (rowlatch.Table{Name: "rival"}).Update(ctx, tx, 1, rowlatch.Add("n", 1)); err != nil {
		return err
	}
	other, err := r.db.SQL.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = other.Rollback() }()
	weight := `INSERT INTO rival (n) VALUES (0)` + strings.Repeat(", (0)", 200)
	for _, statement := range []string{weight, `UPDATE accounts SET balance = 1 WHERE id = 2`} {
		if _, err := other.ExecContext(ctx, statement); err != nil {
			return err
		}
	}
	won := make(chan error, 1)
	go func() {
		_, err := other.ExecContext(ctx, `UPDATE rival SET n = n + 1 WHERE id = 1`)
		won <- err
	}()
	err = victim()
	if lost := <-won; lost != nil {
		return errors.New("the rival has lost: " + lost.Error())
	}
	return err
}
