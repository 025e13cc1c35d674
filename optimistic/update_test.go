package optimistic_test

import (
	"context"
	"database/sql"
	"strings"
	"testing"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/fencedwrite"
	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/stmt"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/optimistic"
)

func TestUpdateWritesOnlyWhatChanged(t *testing.T) {
	testdb.Each(t, func(t *testing.T, target *testdb.Target) {
		store, ctx := openAccounts(t, target, optimistic.Config{}), t.Context()
		db, sent := record(target.DB)
		acc, err := store.Update(ctx, db, 1, func(a *Account) error { a.Balance, a.LastToken = 70, 5; return nil })
		must(t, err)
		same(t, "row", acc, Account{ID: 1, Owner: "ann", Balance: 70, Notes: map[string]any{}, Version: 2})
		same(t, "reads", len(sent(conn.StepRead)), 1)
		if write := sent(conn.StepWrite)[0]; strings.Contains(write, "owner") || strings.Contains(write, "notes") || strings.Contains(write, "last_token") {
			t.Errorf("wrote too much: %s", write)
		}

		must(t, errOf(store.Update(ctx, db, 1, deposit(0))))
		must(t, errOf(store.Update(ctx, db, 1, deposit(0), rowlatch.AtLeast("balance", 70), optimistic.Version(2))))
		wantIs(t, errOf(store.Update(ctx, db, 1, deposit(0), rowlatch.AtLeast("balance", 71))), rowlatch.ErrCondition)
		wantText(t, errOf(store.Update(ctx, db, 1, func(a *Account) error { a.ID++; return nil })), "changed field ID")
		wantText(t, errOf(store.Update(ctx, db, 1, func(a *Account) error { a.Version++; return nil })), "changed field Version")
		wantText(t, errOf(store.Update(ctx, db, 1, func(a *Account) error { a.Notes["self"] = a.Notes; return nil })), "field Notes")
		runs := 0
		acc, err = store.Update(ctx, db, 1, func(a *Account) error { runs++; a.Balance = 0; return optimistic.ErrConflict })
		if err != optimistic.ErrConflict || runs != 1 || acc.ID != 0 { //nolint:errorlint // returned as it is
			t.Errorf("got %+v, %v after %d runs", acc, err, runs)
		}
		same(t, "writes", len(sent(conn.StepWrite)), 1)
		wantRow(t, target, 70, 2)
	})
}

func TestUpdateWithClauses(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		store, ctx := openAccounts(t, db, optimistic.Config{Coalesce: true}), t.Context()
		var left int64
		acc, err := store.Update(ctx, db.DB, 1, func(a *Account) error { a.Owner = "bob"; return nil },
			rowlatch.Add("balance", -30), rowlatch.Set("notes", `{"a": 1}`), fencedwrite.Token(8), rowlatch.Returning("balance", &left))
		must(t, err)
		same(t, "row", acc, Account{ID: 1, Owner: "bob", Balance: 70, Notes: map[string]any{"a": 1.0}, Version: 2, LastToken: 8})
		same(t, "returned balance", left, 70)

		refused := func(clauses ...rowlatch.Clause) error {
			return errOf(store.Update(ctx, db.DB, 1, func(*Account) error { t.Error("the function saw a refused row"); return nil }, clauses...))
		}
		other := rowlatch.Scope(rowlatch.Equal("owner", "ann"))
		wantIs(t, refused(rowlatch.Less("balance", 0), optimistic.Version(1), fencedwrite.Token(7), other), rowlatch.ErrNotFound)
		wantIs(t, refused(rowlatch.Less("balance", 0), optimistic.Version(1), fencedwrite.Token(7)), fencedwrite.ErrStaleToken)
		wantIs(t, refused(rowlatch.Less("balance", 0), optimistic.Version(1)), optimistic.ErrConflict)
		wantIs(t, errOf(store.Get(ctx, db.DB, 1, other)), rowlatch.ErrNotFound)
		wantText(t, errOf(store.Update(ctx, db.DB, 1, deposit(1), rowlatch.Add("balance", 1))), "changed twice")
		wantText(t, refused(rowlatch.AtLeast("no_such_column", 1)), "no_such_column")

		lost := rowlatch.Clause(stmt.Make(stmt.Spec{Kind: stmt.KindExternal, External: lostLease{}}))
		wantIs(t, refused(other, lost), rowlatch.ErrLockLost)
		wantIs(t, errOf(store.Update(ctx, db.DB, 1, deposit(0), lost)), rowlatch.ErrLockLost)
		wantIs(t, errOf(store.Update(ctx, db.DB, 1, deposit(1), lost)), rowlatch.ErrLockLost)
		wantRow(t, db, 70, 2)
	})
}

type lostLease struct{}

func (lostLease) Ready() error              { return nil }
func (lostLease) Condition(b *stmt.Builder) { b.SQL("1 = 0") }
func (lostLease) Refuse() error             { return rowlatch.ErrLockLost }

func TestUpdateAdoptedRow(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		store := openAccounts(t, db, optimistic.Config{})
		db.Exec(t, `UPDATE accounts SET version = NULL, owner = NULL, notes = NULL`)
		acc, err := store.Update(t.Context(), db.DB, 1, deposit(1), optimistic.Version(0), fencedwrite.Token(1))
		must(t, err)
		same(t, "row", acc, Account{ID: 1, Balance: 101, Version: 1, LastToken: 1})
		must(t, store.Save(t.Context(), db.DB, &acc))
		same(t, "rows still NULL", db.Int(t, `SELECT COUNT(*) FROM accounts WHERE owner IS NULL AND notes IS NULL`), 1)
	})
}

func TestUpdateIsNotRetried(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		store := openAccounts(t, db, optimistic.Config{})
		during := func(query string, clauses ...rowlatch.Clause) error {
			runs := 0
			_, err := store.Update(t.Context(), db.DB, 1, func(a *Account) error {
				runs++
				a.Balance++
				db.Exec(t, query)
				return nil
			}, clauses...)
			same(t, "runs", runs, 1)
			return err
		}
		wantIs(t, during(`UPDATE accounts SET version = 2`, optimistic.Version(1)), optimistic.ErrConflict)
		wantIs(t, during(`UPDATE accounts SET closed = TRUE, version = 3`), rowlatch.ErrNotFound)
		db.Exec(t, `UPDATE accounts SET closed = FALSE`)
		wantIs(t, during(`DELETE FROM accounts`), rowlatch.ErrNotFound)
	})
}

type outcomes struct{ ended []rowlatch.Outcome }

func (*outcomes) Start(ctx context.Context, _ rowlatch.Operation) context.Context { return ctx }

func (o *outcomes) End(_ context.Context, _ rowlatch.Operation, out rowlatch.Outcome) {
	out.Wait = 0
	o.ended = append(o.ended, out)
}

func TestUpdateInARepeatableReadTransaction(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		store := openAccounts(t, db, optimistic.Config{Coalesce: true})
		transactions, runs := 0, 0
		must(t, rowlatch.InTx(t.Context(), db.DB, func(ctx context.Context, tx *rowlatch.DB) error {
			if _, err := store.Get(ctx, tx, 1); err != nil {
				return err
			}
			if transactions++; transactions == 1 {
				rival(t, db)()
			}
			return errOf(store.Update(ctx, tx, 1, func(a *Account) error { runs++; a.Balance++; return nil }))
		}, rowlatch.Isolation(sql.LevelRepeatableRead)))
		same(t, "runs", runs, 1)
		wantRow(t, db, 1101, 3)
	}, testdb.NotSQLite)
}
