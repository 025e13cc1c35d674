package tabletest_test

import (
	"context"
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/migrations"
	"github.com/rowlatch/rowlatch/optimistic"
	"github.com/rowlatch/rowlatch/pessimistic"
	"github.com/rowlatch/rowlatch/statemachine"
)

var shown = rowlatch.Table{Name: "shown", Version: "version"}

const createNotes = "CREATE TABLE notes (id BIGINT PRIMARY KEY, note VARCHAR(9))"

func lockShown(ctx context.Context, db *rowlatch.DB) error {
	return rowlatch.InTx(ctx, db, func(ctx context.Context, tx *rowlatch.DB) error { return pessimistic.Lock(ctx, tx, shown, []int{1}) })
}

func TestViewWithATriggerInsteadOfUpdate(t *testing.T) {
	for name, c := range map[string]struct{ query, result string }{
		"returns NULL": {"SELECT * FROM items", "NULL"},
		"returns NEW":  {"SELECT * FROM items", "NEW"},
		"outer join":   {"SELECT items.*, note FROM items LEFT JOIN notes USING (id)", "NEW"},
		"grouped":      {"SELECT *, (SELECT 1), SUM(n) FROM items GROUP BY id", "NEW"},
		"subquery":     {"SELECT id, (SELECT n FROM items i WHERE i.id = items.id) AS n, version FROM items", "NEW"},
	} {
		t.Run(name, func(t *testing.T) {
			testdb.Each(t, func(t *testing.T, db *testdb.Target) {
				const write = "UPDATE items SET n = NEW.n, version = NEW.version WHERE id = OLD.id"
				exec(t, db, createItems, firstItem, createNotes, "CREATE VIEW shown AS "+c.query)
				exec(t, db, pick(db, trigger("put", "INSTEAD OF UPDATE ON shown FOR EACH ROW", "PERFORM pg_sleep(0.02); "+write+"; RETURN "+c.result), nil,
					[]string{"CREATE TRIGGER put INSTEAD OF UPDATE ON shown BEGIN " + write + "; END"})...)
				row, err := newStore[item](t, shown).Update(t.Context(), db.DB, 1, add(-1))
				must(t, err)
				same(t, "row", row, item{1, 99, 2})

				var wg sync.WaitGroup
				var results [4]error
				for i := range results {
					wg.Go(func() { results[i] = shown.Update(t.Context(), db.DB, 1, rowlatch.Add("n", -1), optimistic.Version(2)) })
				}
				wg.Wait()
				winners := 0
				for _, err := range results {
					if err == nil {
						winners++
					} else {
						wantIs(t, err, optimistic.ErrConflict)
					}
				}
				same(t, "winners", winners, 1)
				wantItem(t, db, 98, 3)

				for range 4 {
					wg.Go(func() {
						wantIs(t, rowlatch.InTx(t.Context(), db.DB, func(ctx context.Context, tx *rowlatch.DB) error {
							return errOf(newStore[item](t, shown).Update(ctx, tx, 1, add(-1)))
						}), nil)
					})
				}
				wg.Wait()
				wantItem(t, db, 94, 7)
			}, notMySQL)
		})
	}
}

func TestSeveralRowsOfAViewOverAnOuterJoin(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		must(t, migrations.Up(t.Context(), db.SQL, db.Dialect))
		exec(t, db, createItems, firstItem, createNotes, "CREATE VIEW joined AS SELECT items.*, note FROM items LEFT JOIN notes USING (id)", "CREATE VIEW shown AS SELECT * FROM joined")
		exec(t, db, trigger("put", "INSTEAD OF UPDATE ON joined FOR EACH ROW", "UPDATE items SET n = NEW.n, version = NEW.version WHERE id = OLD.id; RETURN NEW")...)
		machine, err := statemachine.New(statemachine.Config[int]{Table: shown, Column: "n", History: true, Transitions: map[int][]int{100: {200}}})
		must(t, err)
		must(t, errOf(machine.TransitionAll(t.Context(), db.DB, 200)))
		must(t, errOf(shown.UpdateAll(t.Context(), db.DB, rowlatch.Equal("n", 200), rowlatch.Add("n", 1))))
		wantItem(t, db, 201, 3)
	}, postgres)
}

func TestViewOfAUnionCannotBeLocked(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		exec(t, db, createItems, firstItem, "CREATE VIEW shown AS SELECT * FROM items UNION ALL SELECT * FROM items WHERE n < 0")
		wantIs(t, lockShown(t.Context(), db.DB), errors.ErrUnsupported)
	}, testdb.NotSQLite)
}

func TestViewWithSubqueriesIsPlain(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		exec(t, db, createItems, createNotes, "CREATE RULE never AS ON INSERT TO notes DO INSTEAD NOTHING", "CREATE VIEW ids AS SELECT id FROM items UNION SELECT id FROM notes",
			"CREATE VIEW shown AS SELECT *, (SELECT note FROM notes WHERE id = items.id) FROM items WHERE id IN (SELECT id FROM ids)")
		h, sent := texts(db.DB)
		must(t, newStore[item](t, shown).Insert(t.Context(), h, &item{N: 100}))
		must(t, shown.Update(t.Context(), h, 1, rowlatch.Add("n", 1)))
		same(t, "statements", len(sent), 2)
		must(t, lockShown(t.Context(), db.DB))
		wantItem(t, db, 101, 2)
	}, postgres)
}

func TestLockThroughAnOuterJoin(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		exec(t, db, createItems, firstItem, createNotes, "CREATE VIEW shown AS SELECT items.*, note FROM items LEFT JOIN notes USING (id)")
		must(t, rowlatch.InTx(t.Context(), db.DB, func(ctx context.Context, tx *rowlatch.DB) error {
			must(t, lockShown(ctx, tx))
			wantRefusal(t, errOf(db.SQL.ExecContext(ctx, "SELECT * FROM items FOR UPDATE NOWAIT")), "ock")
			return nil
		}))
	}, mysql)
}

func TestStoreThroughAFilteredView(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		exec(t, db, "CREATE TABLE items (id {autokey}, n BIGINT NOT NULL DEFAULT 5, version BIGINT)", "CREATE VIEW shown AS SELECT * FROM items WHERE n = 0")
		for _, h := range []*rowlatch.DB{db.DB, leastGrants(t, db, "shown")} {
			store, row := newStore[item](t, shown), item{}
			must(t, store.Insert(t.Context(), h, &row))
			row, err := store.Update(t.Context(), h, row.ID, add(1)) // as a soft delete does
			must(t, err)
			same(t, "stored", db.Int(t, "SELECT n FROM items WHERE id = ? AND version = ?", row.ID, row.Version), 1)
		}
	}, testdb.NotSQLite, testdb.Direct)
}

// To describe a view, MySQL begins the transaction's snapshot.
func TestFirstLockOnAViewSeesItsPredecessorsWrite(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		exec(t, db, createItems, firstItem, "CREATE VIEW shown AS SELECT * FROM items")
		holder, err := db.SQL.BeginTx(t.Context(), nil)
		must(t, err)
		must(t, errOf(holder.Exec("UPDATE items SET n = 10")))
		committed := make(chan error, 1)
		time.AfterFunc(300*time.Millisecond, func() { committed <- holder.Commit() })
		must(t, rowlatch.InTx(t.Context(), db.DB, func(ctx context.Context, tx *rowlatch.DB) error {
			must(t, pessimistic.Lock(ctx, tx, shown, []int{1}))
			row, err := newStore[item](t, shown).Get(ctx, tx, 1)
			same(t, "n", row.N, 10)
			return err
		}))
		must(t, <-committed)
	}, mysql)
}
