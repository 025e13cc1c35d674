package otelrowlatch_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"go.opentelemetry.io/otel/codes"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/advisory"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/lease"
	"github.com/rowlatch/rowlatch/migrations"
	"github.com/rowlatch/rowlatch/otelrowlatch"
)

func leases(t *testing.T, db *testdb.Target, tm *telemetry) *lease.Locker {
	must(t, migrations.Up(t.Context(), db.SQL, db.Dialect))
	locks, err := lease.New(tm.db, lease.Config{TTL: time.Minute, NoPrune: true})
	must(t, err)
	t.Cleanup(func() { must(t, locks.Close()) })
	return locks
}

func TestWaitAndHold(t *testing.T) {
	const wait = 20 * time.Millisecond
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		tm := observe(t, db)
		locks := leases(t, db, tm)
		must(t, locks.Do(t.Context(), secret, func(ctx context.Context, l *lease.Lock) error {
			tm.expect(t, 1, "rowlatch.locks.held", "rowlatch.operation=lease.hold")
			if _, err := locks.Lock(t.Context(), secret, lease.Wait(wait)); !errors.Is(err, rowlatch.ErrLocked) {
				t.Errorf("second lock: %v", err)
			}
			return accounts.Update(ctx, tm.db, secret, rowlatch.Add("balance", 1), l.Guard())
		}))
		tm.expect(t, 0, "rowlatch.locks.held")
		tm.expect(t, 0, "rowlatch.locks.lost")
		tm.expect(t, 0, "rowlatch.operation.duration", "rowlatch.operation=lease.hold")
		waited := tm.expect(t, 1, "rowlatch.wait.duration", "rowlatch.guard=locked")
		held := tm.expect(t, 1, "rowlatch.lock.hold.duration", "rowlatch.outcome=ok")
		if waited < wait.Seconds()/2 || held < waited {
			t.Errorf("waited %vs within a hold of %vs", waited, held)
		}
		hold := tm.span(t, "rowlatch.lease.hold", "rowlatch.lock="+secret)
		if tm.span(t, "rowlatch.update accounts").Parent().SpanID() != hold.SpanContext().SpanID() {
			t.Error("the update is not a child of the hold")
		}
		if tm.span(t, "rowlatch.lease.lock", "rowlatch.guard=locked").Status().Code != codes.Unset {
			t.Error("a taken lock is a span error")
		}
	})
}

func TestLostLeaseCountsOnce(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		tm := observe(t, db, otelrowlatch.WithoutKeys())
		locks := leases(t, db, tm)
		err := locks.Do(t.Context(), secret, func(ctx context.Context, l *lease.Lock) error {
			must(t, locks.Break(ctx, secret, l.Token()))
			return errors.Join(l.Extend(ctx, time.Hour), accounts.Update(t.Context(), tm.db, secret, rowlatch.Add("balance", 1), l.Guard()))
		})
		tm.expect(t, 1, "rowlatch.locks.lost")
		tm.expect(t, 1, "rowlatch.operations", "rowlatch.operation=update", "rowlatch.guard=lock")
		if tm.span(t, "rowlatch.lease.hold", "rowlatch.outcome=lost").Status().Code != codes.Error {
			t.Errorf("no span error for %v", err)
		}
		for _, s := range tm.spans.Ended() {
			if text := strings.Join(labels(s.Attributes()), " ") + s.Status().Description; strings.Contains(text, secret) {
				t.Errorf("span %s holds a key: %s", s.Name(), text)
			}
		}
	})
}

func TestKilledSessionIsALossAndCloseIsNot(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		tm := observe(t, db)
		locks, err := advisory.New(tm.db, advisory.Config{CheckInterval: 20 * time.Millisecond})
		must(t, err)
		defer locks.Close()
		err = locks.Do(t.Context(), secret, func(ctx context.Context, _ *advisory.Lock) error {
			db.KillSessions(t)
			<-ctx.Done()
			return nil
		})
		if !errors.Is(err, rowlatch.ErrLockLost) {
			t.Fatal(err)
		}
		testdb.Eventually(t, "a live connection", func() bool { _, err := locks.Lock(t.Context(), secret); return err == nil })
		must(t, locks.Close())
		tm.expect(t, 1, "rowlatch.locks.lost", "rowlatch.operation=advisory.hold")
		tm.expect(t, 1, "rowlatch.lock.hold.duration", "rowlatch.outcome=canceled")
		tm.expect(t, 0, "rowlatch.locks.held")
	}, testdb.NotSQLite, testdb.Direct)
}
