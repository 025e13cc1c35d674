package doctest

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"testing"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/idempotency"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/optimistic"
)

type Wallets struct{ db *rowlatch.DB }

func (w Wallets) Add(ctx context.Context, id, amount int64) error {
	accounts := rowlatch.Table{Name: "accounts"}
	return accounts.Update(ctx, rowlatch.Current(ctx, w.db), id, rowlatch.Add("balance", amount), rowlatch.AtLeast("balance", -amount))
}

func Transfer(ctx context.Context, db *rowlatch.DB, wallets Wallets, from, to, amount int64) error {
	return rowlatch.InTx(ctx, rowlatch.Current(ctx, db), func(ctx context.Context, _ *rowlatch.DB) error {
		if err := wallets.Add(ctx, from, -amount); err != nil {
			return err
		}
		return wallets.Add(ctx, to, amount) // If this fails, the debit is undone.
	})
}

func TestRepositories(t *testing.T) {
	eachDialect(t, func(t *testing.T, target *testdb.Target) {
		is(t, Transfer(t.Context(), target.DB, Wallets{target.DB}, 42, 43, 30), rowlatch.ErrNotFound)
		wantBalance(t, target, 100)
		target.Exec(t, `INSERT INTO accounts (id, balance) VALUES (43, 0)`)
		must(t, Transfer(t.Context(), target.DB, Wallets{target.DB}, 42, 43, 30))
		wantBalance(t, target, 70)
	})
}

func TestOutbox(t *testing.T) {
	eachDialect(t, func(t *testing.T, target *testdb.Target) {
		id := map[rowlatch.Dialect]string{
			rowlatch.Postgres: "BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY",
			rowlatch.MySQL:    "BIGINT AUTO_INCREMENT PRIMARY KEY",
			rowlatch.SQLite:   "INTEGER PRIMARY KEY AUTOINCREMENT",
		}
		target.Exec(t, `CREATE TABLE outbox (id `+id[target.Dialect]+`, body TEXT NOT NULL, version BIGINT NOT NULL)`)
		ctx, db, published, down := t.Context(), target.DB, "", errors.New("the broker is down")

		type Event struct {
			ID, Version int64
			Body        string
		}
		outbox := rowlatch.Table{Name: "outbox", Version: "version"}
		events, err := optimistic.NewStore[Event](outbox, optimistic.Config{})

		must(t, err)

		// The service calls this in the transaction that makes the change.
		emit := func(ctx context.Context, body string) error {
			return events.Insert(ctx, rowlatch.Current(ctx, db), &Event{Body: body})
		}

		publish := func(_ context.Context, e Event) error {
			if down == nil {
				published += fmt.Sprint(e.ID, e.Body)
			}
			return down
		}

		// A worker in each instance calls this in a loop.
		relay := func(ctx context.Context) error {
			return rowlatch.InTx(ctx, db, func(ctx context.Context, tx *rowlatch.DB) error {
				batch, err := events.Next(ctx, tx, 100, rowlatch.OrderBy("id"))
				if err != nil {
					return err
				}
				for _, e := range batch {
					if err := publish(ctx, e); err != nil {
						return err
					}
					if err := outbox.Delete(ctx, tx, e.ID); err != nil {
						return err
					}
				}
				return nil
			}, rowlatch.Isolation(sql.LevelReadCommitted))
		}

		for _, key := range []string{"a", "a", "b"} {
			_, _, err := idempotency.Do(ctx, db, idempotency.Request{Key: key}, func(ctx context.Context, _ *rowlatch.DB) (int, error) { return 0, emit(ctx, key) })
			must(t, err)
		}
		is(t, relay(ctx), down)
		down = nil
		must(t, errors.Join(relay(ctx), relay(ctx), emit(ctx, "c"), relay(ctx)))
		same(t, published, "1a2b3c")
	})
}

func TestIdempotency(t *testing.T) {
	eachDialect(t, func(t *testing.T, target *testdb.Target) {
		type Receipt struct {
			Left     int64
			Declined bool
		}
		ctx, db, accounts := t.Context(), target.DB, rowlatch.Table{Name: "accounts"}
		withdraw := func(key string, amount int64) (Receipt, bool) {
			req := idempotency.Request{Scope: "user:42", Key: key, Fingerprint: fmt.Append(nil, amount)}

			receipt, replayed, err := idempotency.Do(ctx, db, req, func(ctx context.Context, tx *rowlatch.DB) (Receipt, error) {
				var r Receipt
				err := accounts.Update(ctx, tx, 42,
					rowlatch.Add("balance", -amount), rowlatch.AtLeast("balance", amount), rowlatch.Returning("balance", &r.Left))
				if errors.Is(err, rowlatch.ErrCondition) {
					return idempotency.Refuse(Receipt{Declined: true}) // Repeats get this answer too.
				}
				return r, err
			})

			must(t, err)
			return receipt, replayed
		}
		for _, want := range []bool{false, true} {
			for key, receipt := range []Receipt{{Left: 40}, {Declined: true}} {
				got, replayed := withdraw(fmt.Sprint(key), 60)
				same(t, got, receipt)
				same(t, replayed, want)
			}
		}
		wantBalance(t, target, 40)
	})
}
