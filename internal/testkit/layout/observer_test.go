package layout_test

import (
	"context"
	"testing"
	"time"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/compat/redislock"
	"github.com/rowlatch/rowlatch/compat/redsync"
	"github.com/rowlatch/rowlatch/idempotency"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/migrations"
)

type panicsAtEnd struct{}

func (panicsAtEnd) Start(ctx context.Context, _ rowlatch.Operation) context.Context { return ctx }
func (panicsAtEnd) End(context.Context, rowlatch.Operation, rowlatch.Outcome)       { panic("observer") }

// These calls hand their caller something to give back, which a panic keeps from it.
func TestObserverThatPanicsAfterAGrantLeavesItFree(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		ctx := t.Context()
		must(t, migrations.Up(ctx, db.SQL, db.Dialect))
		defer redsync.New(db.DB, redsync.Config{}).CloseIdleConnections()
		for name, take := range map[string]func(*rowlatch.DB) error{
			"redsync": func(db *rowlatch.DB) error {
				return redsync.New(db, redsync.Config{}).NewMutex("a", redsync.WithExpiry(time.Hour)).TryLock()
			},
			"redislock": func(db *rowlatch.DB) error { return second(redislock.Obtain(ctx, db, "b", time.Hour, nil)) },
			"idempotency": func(db *rowlatch.DB) error {
				return second(idempotency.Begin[int](ctx, db, idempotency.Request{Key: "k"}, idempotency.Wait(0)))
			},
		} {
			func() {
				defer func() {
					if got := recover(); got != "observer" {
						t.Errorf("%s: recovered %v", name, got)
					}
				}()
				t.Errorf("%s returned %v", name, take(db.DB.Observe(panicsAtEnd{})))
			}()
			if err := take(db.DB); err != nil {
				t.Errorf("%s: %v", name, err)
			}
		}
	})
}

// The key and the writes were stored before the observer was told, and nothing is left waiting for the caller.
func TestObserverThatPanicsAfterAListLeavesItStored(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		intact := openThings(t, db, "name")
		for key, h := range map[string]*rowlatch.DB{"plain": db.DB, "grouped": db.DB.Grouped()} {
			add := func(h *rowlatch.DB) (bool, error) {
				_, replayed, err := idempotency.Apply(t.Context(), h, idempotency.Request{Key: key}, 1, []rowlatch.Op{things.UpdateOp(1, rowlatch.Add("n", 1))}, idempotency.Wait(0))
				return replayed, err
			}
			survive(t, key, func() { t.Errorf("%s returned %v", key, second(add(h.Observe(panicsAtEnd{})))) })
			if replayed, err := add(h); !replayed || err != nil {
				t.Errorf("%s: replayed is %t: %v", key, replayed, err)
			}
			intact(key)
		}
		if n := db.Int(t, `SELECT n FROM things`); n != 2 {
			t.Errorf("%d lists were stored, want 2", n)
		}
	})
}
