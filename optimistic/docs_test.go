package optimistic_test

import (
	"context"
	"errors"
	"testing"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/optimistic"
)

var ErrInsufficient = errors.New("insufficient funds")

func TestDocumentedUpdate(t *testing.T) {
	withdraw := func(ctx context.Context, db *rowlatch.DB, id, left int64) error {
		type Account struct {
			ID      int64
			Balance int64
			Version int64
		}

		accounts := rowlatch.Table{Name: "accounts", Version: "version"}
		store, err := optimistic.NewStore[Account](accounts, optimistic.Config{})
		if err != nil {
			return err
		}

		acc, err := store.Update(ctx, db, id, func(a *Account) error {
			if a.Balance < 30 {
				return ErrInsufficient
			}
			a.Balance -= 30
			return nil
		})

		same(t, "the balance", acc.Balance, left)
		return err
	}
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		openMany(t, db, 2)
		must(t, withdraw(t.Context(), db.DB, 1, 70))
		wantIs(t, withdraw(t.Context(), db.DB, 2, 0), ErrInsufficient)
		wantRow(t, db, 70, 2)
	})
}

func TestDocumentedTransfer(t *testing.T) {
	testdb.Each(t, func(t *testing.T, target *testdb.Target) {
		store, ctx, db := openMany(t, target, 2), t.Context(), target.DB
		transfer := func(from, to, amount int64) error {
			err := rowlatch.InTx(ctx, db, func(ctx context.Context, tx *rowlatch.DB) error {
				rows, err := store.Lock(ctx, tx, []any{from, to})
				if err != nil {
					return err
				}
				payer, payee := &rows[0], &rows[1]
				if payer.Balance < amount {
					return ErrInsufficient
				}
				payer.Balance -= amount
				payee.Balance += amount
				if err := store.Save(ctx, tx, payer); err != nil {
					return err
				}
				return store.Save(ctx, tx, payee)
			})

			return err
		}
		must(t, transfer(2, 1, 2))
		wantIs(t, transfer(2, 1, 1), ErrInsufficient)
		wantIs(t, transfer(1, 1, 5), optimistic.ErrConflict)
		wantRow(t, target, 102, 2)
	})
}

func TestDocumentedRelay(t *testing.T) {
	testdb.Each(t, func(t *testing.T, target *testdb.Target) {
		store, ctx, db := openOutbox(t, target), t.Context(), target.DB
		target.Exec(t, `INSERT INTO outbox (topic, place) VALUES ('paid', 0), ('sent', 1)`)
		var topics []string
		publish := func(_ context.Context, e Event) error { topics = append(topics, e.Topic); return nil }

		err := rowlatch.InTx(ctx, db, func(ctx context.Context, tx *rowlatch.DB) error {
			events, err := store.Next(ctx, tx, 100, rowlatch.OrderBy("id"))
			if err != nil {
				return err
			}
			for _, event := range events {
				if err := publish(ctx, event); err != nil {
					return err
				}
				if err := outbox.Delete(ctx, tx, event.ID); err != nil {
					return err
				}
			}
			return nil
		})

		must(t, err)
		same(t, "the topics", topics, []string{"paid", "sent"})
		same(t, "the events left", target.Int(t, `SELECT COUNT(*) FROM outbox`), 0)
	})
}
