package dedicated_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/dedicated"
	"github.com/rowlatch/rowlatch/internal/stmt"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
)

func open(t *testing.T, db *testdb.Target) *dedicated.Conn {
	t.Helper()
	s, err := dedicated.Open(t.Context(), (*conn.Handle)(db.DB), false)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.Close)
	return s
}

func TestSessionDetectsAPooler(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		var want error
		if db.Dialect != rowlatch.Postgres {
			want = errors.ErrUnsupported
		}
		if pooled, err := open(t, db).Pooled(t.Context()); pooled != (db.Server == testdb.PgBouncer) || !errors.Is(err, want) {
			t.Errorf("got %v, %v", pooled, err)
		}
	})
}

func TestSessionWaitsForANotification(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		s := open(t, db)
		if _, err := s.Read(t.Context(), stmt.Query{SQL: "LISTEN news"}, nil); err != nil {
			t.Fatal(err)
		}
		brief, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
		defer cancel()
		if n, err := s.Session.WaitForNotification(brief); err == nil {
			t.Fatalf("got %v before any was sent", n)
		}
		for _, payload := range []string{"hello", ""} {
			db.Exec(t, `NOTIFY news, '`+payload+`'`)
			if got, err := s.Session.WaitForNotification(t.Context()); err != nil || got != payload {
				t.Errorf("got %q, %v, want %q", got, err, payload)
			}
		}
	}, testdb.Only(testdb.Postgres))
}
