// Package compattest has what the tests of the compat packages and of package byvalue share.
package compattest

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/migrations"
)

// Each runs test on migrated databases that have a row for [Write].
func Each(t *testing.T, test func(t *testing.T, db *testdb.Target), filters ...testdb.Filter) {
	t.Parallel()
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		Want(t, migrations.Up(t.Context(), db.SQL, db.Dialect), nil)
		db.Exec(t, `CREATE TABLE counters (id BIGINT PRIMARY KEY, n BIGINT NOT NULL)`)
		db.Exec(t, `INSERT INTO counters VALUES (1, 0)`)
		test(t, db)
	}, filters...)
}

// Write makes a guarded write.
func Write(t *testing.T, db *testdb.Target, guard rowlatch.Clause) error {
	return rowlatch.Table{Name: "counters"}.Update(t.Context(), db.DB, 1, rowlatch.Add("n", 1), guard)
}

// InTx runs a lock's Check in a transaction.
func InTx(t *testing.T, db *testdb.Target, check func(context.Context, *rowlatch.DB) error) error {
	return rowlatch.InTx(t.Context(), db.DB, check)
}

// Expire ends a lease on the server, while its holder knows nothing.
func Expire(t *testing.T, db *testdb.Target, name string) {
	t.Helper()
	db.Exec(t, `UPDATE rowlatch_leases SET expires_at = 1 WHERE name = ?`, []byte(name))
}

// Want ends the test unless err matches target, which may be nil.
func Want(t *testing.T, err, target error) {
	t.Helper()
	if !errors.Is(err, target) {
		t.Fatalf("got %v, want %v", err, target)
	}
}

// WantText fails the test unless err has text in it.
func WantText(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v, want an error with %q", err, text)
	}
}
