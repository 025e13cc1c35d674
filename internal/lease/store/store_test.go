package store_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/lease/store"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/lease"
	"github.com/rowlatch/rowlatch/migrations"
)

// Package lease tests the rest of the store, through its public API.
func TestMain(m *testing.M) { testdb.Main(m) }

func is(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got %v, want %v", err, want)
	}
}

func open(t *testing.T, db *testdb.Target) *store.Store {
	t.Helper()
	is(t, migrations.Up(t.Context(), db.SQL, db.Dialect), nil)
	s, err := store.New((*conn.Handle)(db.Open(t).DB), store.Config{NoPrune: true})
	is(t, err, nil)
	t.Cleanup(s.Close)
	return s
}

func request(secret string) store.Request {
	return store.Request{Names: []string{"job"}, Slots: 1, TTL: time.Hour, Secret: []byte(secret), Metadata: []byte("m")}
}

func TestBySecret(t *testing.T) {
	t.Parallel()
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		ctx, a, b := t.Context(), open(t, db), open(t, db)
		_, _, err := b.Find(ctx, "job", []byte("mine"))
		is(t, err, store.ErrExpired)
		first, err := a.Acquire(ctx, request("mine"))
		is(t, err, nil)
		_, _, err = b.Find(ctx, "job", []byte("theirs"))
		is(t, err, store.ErrTaken)

		r := request("theirs")
		r.Reenter = true
		_, err = b.Acquire(ctx, r)
		is(t, err, rowlatch.ErrLocked)
		r.Secret = []byte("mine")
		second, err := a.Acquire(ctx, r)
		is(t, err, nil)
		is(t, a.Extend(ctx, first, time.Hour, false), store.ErrTaken)

		found, row, err := b.Find(ctx, "job", []byte("mine"))
		is(t, err, nil)
		is(t, b.Extend(ctx, found, 10*time.Minute, true), nil)
		left, err := a.Remaining(ctx, second)
		if err != nil || left > 10*time.Minute || left < 5*time.Minute || found.Token <= first.Token || string(row.Metadata) != "m" {
			t.Errorf("%v left, token %d after %d, metadata %q, error %v", left, found.Token, first.Token, row.Metadata, err)
		}
		is(t, b.Release(ctx, found, false), nil)
		is(t, a.Release(ctx, second, false), store.ErrReleased)
	})
}

func TestShortLeaseExpires(t *testing.T) {
	t.Parallel()
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		ctx, s, r := t.Context(), open(t, db), request("mine")
		r.TTL = 20 * time.Millisecond
		g, err := s.Acquire(ctx, r)
		is(t, err, nil)
		testdb.Eventually(t, "the lease to expire", func() bool {
			_, err := s.Remaining(ctx, g)
			return errors.Is(err, store.ErrExpired)
		})
		is(t, s.Extend(ctx, g, time.Hour, false), store.ErrExpired)
		is(t, s.Release(ctx, g, false), store.ErrExpired)
	})
}

func TestRevoke(t *testing.T) {
	t.Parallel()
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		ctx, s := t.Context(), open(t, db)
		locks, err := lease.New(db.DB, lease.Config{TTL: time.Hour, NoPrune: true})
		is(t, err, nil)
		t.Cleanup(func() { is(t, locks.Close(), nil) })
		l, err := locks.Lock(ctx, "job", lease.MinHold(time.Hour))
		is(t, err, nil)
		is(t, store.Revoke(ctx, l.Guard()), nil)
		is(t, context.Cause(l.Context()), rowlatch.ErrLockLost)
		_, err = s.Acquire(ctx, request("next"))
		is(t, err, nil)
	})
}
