package wait

import (
	"log/slog"
	"testing"
	"time"

	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/hold"
	"github.com/rowlatch/rowlatch/internal/lease/store"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/migrations"
)

// Package lease tests the rest of the waiting, through its public API.
func TestMain(m *testing.M) { testdb.Main(m) }

// A local caller cannot go ahead of the line for a slot, so the line must be woken.
func TestOnlyAPlainLeaseHasAStreak(t *testing.T) {
	db := testdb.New(t, "sqlite/sql")
	if err := migrations.Up(t.Context(), db.SQL, db.Dialect); err != nil {
		t.Fatal(err)
	}
	s, err := store.New((*conn.Handle)(db.DB), store.Config{NoPrune: true})
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	line := New((*conn.Handle)(db.DB), s, slog.Default())
	defer line.Close()
	for name, slots := range map[string]int{"plain": 1, "semaphore": 2} {
		g, err := line.Acquire(t.Context(), store.Request{Names: []string{name}, Slots: slots, TTL: time.Hour}, hold.Limit{})
		if err != nil || g.streak.IsZero() == (slots == 1) {
			t.Errorf("%s: the streak began at %v, error %v", name, g.streak, err)
		}
	}
}
