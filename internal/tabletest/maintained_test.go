package tabletest_test

import (
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/optimistic"
)

// versionTrigger makes each update of items set the version to next.
func versionTrigger(t *testing.T, db *testdb.Target, next string) {
	t.Helper()
	exec(t, db, pick(db, trigger("counts", "BEFORE UPDATE ON items FOR EACH ROW", "NEW.version := "+next+"; RETURN NEW"),
		[]string{"CREATE TRIGGER counts BEFORE UPDATE ON items FOR EACH ROW SET NEW.version = " + next},
		[]string{"CREATE TRIGGER counts AFTER UPDATE ON items BEGIN UPDATE items SET version = " + next + " WHERE id = OLD.id; END"})...)
}

// withGrants runs test on the administrator's pool and, where there are accounts, with only the documented grants.
func withGrants(t *testing.T, setUp func(*testing.T, *testdb.Target), test func(*testing.T, *testdb.Target, *rowlatch.DB)) {
	t.Run("administrator", func(t *testing.T) {
		testdb.Each(t, func(t *testing.T, db *testdb.Target) { setUp(t, db); test(t, db, db.DB) })
	})
	t.Run("documented grants", func(t *testing.T) {
		testdb.Each(t, func(t *testing.T, db *testdb.Target) {
			setUp(t, db)
			test(t, db, leastGrants(t, db, "items"))
		}, testdb.NotSQLite, testdb.Direct)
	})
}

func TestCoalescingUnderAVersionTrigger(t *testing.T) {
	withGrants(t, func(t *testing.T, db *testdb.Target) {
		exec(t, db, createItems, firstItem)
		versionTrigger(t, db, "OLD.version + 1")
	}, func(t *testing.T, db *testdb.Target, h *rowlatch.DB) {
		store, versions := newStore[item](t, items), make([]int64, 6)
		var wg sync.WaitGroup
		for i := range versions {
			wg.Go(func() {
				row, err := store.Update(t.Context(), h, 1, func(i *item) error { time.Sleep(5 * time.Millisecond); return add(1)(i) })
				wantIs(t, err, nil)
				versions[i] = row.Version
			})
		}
		wg.Wait()
		slices.Sort(versions)
		same(t, "versions", versions, []int64{2, 3, 4, 5, 6, 7})
		wantIs(t, store.Save(t.Context(), h, &item{1, 0, 2}), optimistic.ErrConflict)
		wantItem(t, db, 106, 7)
	})
}

func TestTriggerThatAddsToTheVersion(t *testing.T) {
	withGrants(t, func(t *testing.T, db *testdb.Target) {
		exec(t, db, createItems, firstItem)
		versionTrigger(t, db, "NEW.version + 1")
	}, func(t *testing.T, db *testdb.Target, h *rowlatch.DB) {
		store := newStore[item](t, items)
		row, err := store.Update(t.Context(), h, 1, add(1))
		must(t, err)
		must(t, store.Save(t.Context(), h, &row))
		same(t, "row", row, item{1, 101, 5})
		wantItem(t, db, 101, 5)
	})
}

func TestGeneratedColumnNeedsNoTag(t *testing.T) {
	type line struct{ ID, N, Twice, Version int64 }
	withGrants(t, func(t *testing.T, db *testdb.Target) {
		exec(t, db, "CREATE TABLE items (id {autokey}, n BIGINT, twice BIGINT GENERATED ALWAYS AS (n * 2) STORED, version BIGINT)")
	}, func(t *testing.T, _ *testdb.Target, h *rowlatch.DB) {
		store, row := newStore[line](t, items), line{N: 1, Twice: 99}
		must(t, store.Insert(t.Context(), h, &row))
		same(t, "inserted", row, line{1, 1, 2, 1})
		row.N, row.Twice = 2, 0
		must(t, store.Save(t.Context(), h, &row))
		same(t, "saved", row, line{1, 2, 4, 2})
		row, err := store.Update(t.Context(), h, 1, func(l *line) error { l.N++; return nil })
		must(t, err)
		same(t, "updated", row, line{1, 3, 6, 3})
	})
}

func TestOnUpdateMovesOn(t *testing.T) {
	type note struct {
		ID, Version int64
		UpdatedAt   time.Time
	}
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		exec(t, db, "CREATE TABLE items (id {autokey}, version BIGINT, updated_at DATETIME(6) NOT NULL DEFAULT '2001-01-01' ON UPDATE CURRENT_TIMESTAMP(6))")
		store, row := newStore[note](t, items), note{}
		must(t, store.Insert(t.Context(), db.DB, &row))
		first := row.UpdatedAt
		for range 2 {
			last := row.UpdatedAt
			row.UpdatedAt = first
			must(t, store.Save(t.Context(), db.DB, &row))
			if stored := testdb.Scalar[time.Time](t, db, "SELECT updated_at FROM items"); !row.UpdatedAt.Equal(stored) || !stored.After(last) {
				t.Errorf("after %v, %v is stored and %v was returned", last, stored, row.UpdatedAt)
			}
		}
	}, mysql)
}

func TestKeyWithADefaultBesideACounter(t *testing.T) {
	type ticket struct {
		ID              string
		Seq, N, Version int64
	}
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		exec(t, db, "CREATE TABLE items (id VARCHAR(36) PRIMARY KEY DEFAULT (UUID()), seq BIGINT AUTO_INCREMENT UNIQUE, n BIGINT, version BIGINT)",
			"INSERT INTO items VALUES ('2', 1, 0, 1)")
		row := ticket{N: 5}
		must(t, newStore[ticket](t, items).Insert(t.Context(), db.DB, &row))
		same(t, "row", row, ticket{db.String(t, "SELECT id FROM items WHERE n = 5"), 2, 5, 1})
	}, mysql)
}

func TestSuccessorOfADeletedRow(t *testing.T) {
	type small struct {
		ID, N   int64
		Version int8
	}
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		exec(t, db, createItems)
		store, ctx := newStore[item](t, items), t.Context()
		made, first, second := item{}, item{ID: 2, N: 1}, item{ID: 2, N: 900}
		must(t, store.Insert(ctx, db.DB, &made))
		same(t, "the version under a generated key", made.Version, 1)

		must(t, store.Insert(ctx, db.DB, &first))
		must(t, items.Delete(ctx, db.DB, 2))
		must(t, store.Insert(ctx, db.DB, &second))
		wantIs(t, store.Save(ctx, db.DB, &first), optimistic.ErrConflict)
		same(t, "n", db.Int(t, "SELECT n FROM items WHERE id = 2 AND version = ? AND version BETWEEN 2 AND ?", second.Version, 1<<30-1), 900)

		chosen := item{ID: 3}
		must(t, store.Insert(ctx, db.DB, &chosen, rowlatch.Set("version", 1)))
		same(t, "a version that was set", chosen.Version, 1)
		for id := range int64(20) {
			row := small{ID: 10 + id}
			if must(t, newStore[small](t, items).Insert(ctx, db.DB, &row)); row.Version < 2 || row.Version >= 64 {
				t.Errorf("an int8 starts at %d", row.Version)
			}
		}
	})
}
