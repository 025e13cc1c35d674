package optimistic_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/optimistic"
)

type Event struct {
	ID      int64
	Topic   string
	Place   int
	Version int64
}

var outbox = rowlatch.Table{Name: "outbox", Version: "version"}

func openOutbox(t *testing.T, db *testdb.Target) *optimistic.Store[Event] {
	t.Helper()
	db.Exec(t, `CREATE TABLE outbox (id {autokey}, topic VARCHAR(20) NOT NULL, place INT NOT NULL, version BIGINT NOT NULL DEFAULT 1)`)
	return newStore[Event](t, outbox, optimistic.Config{})
}

func TestRelaysHandOutEachEventOnce(t *testing.T) {
	const inserters, each, relays = 3, 40, 5
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		store := openOutbox(t, db)
		var handed [inserters * each]atomic.Int32
		var writing, relaying sync.WaitGroup
		var written atomic.Bool
		wake := make(chan struct{}, len(handed))
		for i := range inserters {
			writing.Go(func() {
				for n := range each { // in transactions, so that ids commit out of order
					wantIs(t, rowlatch.InTx(t.Context(), db.DB, func(ctx context.Context, tx *rowlatch.DB) error {
						return store.Insert(ctx, tx, &Event{Topic: "paid", Place: i*each + n})
					}), nil)
					wake <- struct{}{}
				}
			})
		}
		for i := range relays {
			relaying.Go(func() {
				for {
					last, found := written.Load(), 0
					err := rowlatch.InTx(t.Context(), db.DB, func(ctx context.Context, tx *rowlatch.DB) error {
						events, err := store.Next(ctx, tx, 1+i, rowlatch.OrderBy("id"))
						for _, e := range events {
							handed[e.Place].Add(1)
							err = errors.Join(err, outbox.Delete(ctx, tx, e.ID, optimistic.Version(e.Version)))
						}
						found = len(events)
						return err
					}, rowlatch.Attempts(1))
					if wantIs(t, err, nil); err != nil || last && found == 0 {
						return
					}
					if found == 0 {
						<-wake
					}
				}
			})
		}
		writing.Wait()
		written.Store(true)
		close(wake)
		relaying.Wait()
		for place := range handed {
			same(t, fmt.Sprint("the times that event ", place, " was handed out"), handed[place].Load(), 1)
		}
		same(t, "the events left", db.Int(t, `SELECT COUNT(*) FROM outbox`), 0)
	})
}

// The insert runs while the relay's transaction is open, so one that waited for it would fail.
func TestRelayHoldsOffNoInsert(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		store, inserter := openOutbox(t, db), db.DB
		db.Exec(t, `CREATE INDEX by_topic ON outbox (topic, place)`)
		if db.Dialect == rowlatch.MySQL {
			inserter = db.Open(t, testdb.Param("innodb_lock_wait_timeout", "1")).DB
		}
		for name, clauses := range map[string][]rowlatch.Clause{
			"by key":    {rowlatch.OrderBy("id")},
			"unindexed": {rowlatch.OrderBy("place")},
			"by index":  {rowlatch.Equal("topic", "paid"), rowlatch.OrderBy("place")},
		} {
			for _, waiting := range []int{0, 2, 3, 5} {
				relay := func(t *testing.T, tx *rowlatch.DB) {
					events, err := store.Next(t.Context(), tx, 3, clauses...)
					must(t, err)
					same(t, "the number of events", len(events), min(waiting, 3))
					for i, e := range events {
						same(t, "the place of an event", e.Place, i)
						must(t, outbox.Delete(t.Context(), tx, e.ID))
					}
					must(t, store.Insert(t.Context(), inserter, &Event{Topic: "paid", Place: 9}))
				}
				for _, wrapped := range []bool{false, true} {
					t.Run(fmt.Sprintf("%s, %d waiting, wrapped %t", name, waiting, wrapped), func(t *testing.T) {
						db.Exec(t, `DELETE FROM outbox`)
						for place := range waiting {
							db.Exec(t, `INSERT INTO outbox (topic, place) VALUES ('paid', ?)`, place)
						}
						if wrapped {
							relay(t, begin(t, db, sql.LevelDefault))
							return
						}
						// A new pool has yet to look the table up.
						must(t, rowlatch.InTx(t.Context(), db.Open(t).DB, func(_ context.Context, tx *rowlatch.DB) error { relay(t, tx); return nil }))
					})
				}
			}
		}
	}, testdb.NotSQLite, testdb.Direct)
}

func TestNextFillsABatchThatIsTakenWhileItLetsGo(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		store := openMany(t, db, 5)
		h := whenNextLetsGo(db.DB, func() { must(t, errOf(store.Lock(t.Context(), begin(t, db, sql.LevelDefault), []any{1, 3}))) })
		must(t, rowlatch.InTx(t.Context(), h, func(ctx context.Context, tx *rowlatch.DB) error {
			rows, err := store.Next(ctx, tx, 3, rowlatch.OrderBy("id"))
			same(t, "the rows", idsOf(rows), []any{2, 4, 5})
			return err
		}))
	}, testdb.Dialects(rowlatch.MySQL))
}

// whenNextLetsGo returns a handle like db that calls fn when Next has freed the rows that it found, and has yet to lock them again.
func whenNextLetsGo(db *rowlatch.DB, fn func()) *rowlatch.DB {
	return intercept(db, func(_ context.Context, call conn.Call, run func() (conn.Result, error)) (conn.Result, error) {
		if call.SQL == "ROLLBACK TO SAVEPOINT rowlatch_search" {
			defer fn()
		}
		return run()
	})
}

func TestNextDropsARowThatIsTakenWhileItLetsGo(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		store, ctx := openOutbox(t, db), t.Context()
		db.Exec(t, `INSERT INTO outbox (topic, place) VALUES ('paid', 4), ('paid', 3), ('paid', 2), ('paid', 1), ('paid', 0)`)
		h := whenNextLetsGo(db.DB, func() {
			db.Exec(t, `DELETE FROM outbox WHERE id = 1`)
			db.Exec(t, `UPDATE outbox SET topic = 'sent' WHERE id = 2`)
			db.Exec(t, `UPDATE outbox SET version = 2 WHERE id = 3`)
			must(t, errOf(store.Lock(ctx, begin(t, db, sql.LevelDefault), []any{4})))
		})
		must(t, rowlatch.InTx(ctx, h, func(ctx context.Context, tx *rowlatch.DB) error {
			events, err := store.Next(ctx, tx, 9, rowlatch.Equal("topic", "paid"), rowlatch.OrderBy("place"))
			same(t, "the events", events, []Event{{5, "paid", 0, 1}, {3, "paid", 2, 2}})
			same(t, "the free rows among them", len(testdb.Column[int](t, db, `SELECT id FROM outbox WHERE id IN (3, 5) FOR UPDATE SKIP LOCKED`)), 0)
			return err
		}))
	}, testdb.Dialects(rowlatch.MySQL))
}
