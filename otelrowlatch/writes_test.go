package otelrowlatch_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/optimistic"
	"github.com/rowlatch/rowlatch/otelrowlatch"
)

func TestRefusalsAreNotErrors(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		tm := observe(t, db, otelrowlatch.WithAttributes(attribute.String("db.namespace", "shop")))
		must(t, accounts.Update(t.Context(), tm.db, secret, rowlatch.Add("balance", -30)))
		for guard, err := range map[string]error{
			"condition": accounts.Update(t.Context(), tm.db, secret, rowlatch.Add("balance", -99), rowlatch.AtLeast("balance", 99)),
			"version":   accounts.Update(t.Context(), tm.db, secret, rowlatch.Add("balance", 1), optimistic.Version(1)),
			"missing":   accounts.Update(t.Context(), tm.db, secret+"2", rowlatch.Add("balance", 1)),
		} {
			refusal := []string{"rowlatch.outcome=refused", "rowlatch.guard=" + guard, "db.collection.name=accounts", "db.namespace=shop"}
			tm.expect(t, 1, "rowlatch.operations", refusal...)
			if status := tm.span(t, "rowlatch.update accounts", refusal...).Status(); err == nil || status.Code != codes.Unset {
				t.Errorf("%s: error %v, span status %v", guard, err, status)
			}
		}
		tm.expect(t, 1, "rowlatch.operations", "rowlatch.operation=update", "rowlatch.outcome=ok")
		if tm.expect(t, 4, "rowlatch.operation.duration") <= 0 {
			t.Error("the operations took no time")
		}
		tm.expect(t, 0, "rowlatch.wait.duration")
	})
}

func TestConflictsAndAttempts(t *testing.T) {
	type account struct {
		ID               string
		Balance, Version int64
	}
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		tm := observe(t, db)
		store, err := optimistic.NewStore[account](accounts, optimistic.Config{})
		must(t, err)
		_, err = store.Update(t.Context(), tm.db, secret, func(a *account) error {
			if a.Balance++; a.Version == 1 {
				db.Exec(t, `UPDATE accounts SET version = 2`)
			}
			return nil
		})
		must(t, err)
		tm.span(t, "rowlatch.optimistic.update accounts", "rowlatch.outcome=ok", "rowlatch.attempts=2", "rowlatch.conflicts=1")
		tm.expect(t, 1, "rowlatch.conflicts", "rowlatch.operation=optimistic.update")
		if attempts := tm.expect(t, 1, "rowlatch.operation.attempts"); attempts != 2 {
			t.Errorf("attempts = %v, want 2", attempts)
		}
	})
}

func TestFailures(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		tm := observe(t, db)
		err := rowlatch.InTx(t.Context(), tm.db, func(ctx context.Context, tx *rowlatch.DB) error {
			return accounts.Update(ctx, tx, secret, rowlatch.Set("nope", 1))
		})
		code := map[rowlatch.Dialect]string{rowlatch.Postgres: "42703", rowlatch.MySQL: "1054", rowlatch.SQLite: "1"}[db.Dialect]
		tx, update := tm.span(t, "rowlatch.tx", "rowlatch.outcome=error"), tm.span(t, "rowlatch.update accounts", "error.type="+code)
		if status := tx.Status(); status.Code != codes.Error || status.Description != fmt.Sprint(err) {
			t.Errorf("status %v for error %v", status, err)
		}
		if update.Parent().SpanID() != tx.SpanContext().SpanID() {
			t.Error("the update is not a child of its transaction")
		}
		tm.expect(t, 2, "rowlatch.operations", "error.type="+code)
	})
}

func TestUnknownOutcome(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		proxy := db.Proxy(t)
		db.DB = db.Open(t, testdb.Addr(proxy.Addr())).DB
		tm := observe(t, db)
		proxy.CutAfterCommit()
		err := rowlatch.InTx(t.Context(), tm.db, func(ctx context.Context, tx *rowlatch.DB) error {
			return accounts.Update(ctx, tx, secret, rowlatch.Add("balance", 1))
		})
		if tm.span(t, "rowlatch.tx", "rowlatch.outcome=unknown", "error.type=unknown_outcome").Status().Code != codes.Error {
			t.Errorf("no span error for %v", err)
		}
	}, testdb.NotSQLite, testdb.Direct)
}

func TestErrorsOfTheCaller(t *testing.T) {
	tm := observe(t, testdb.New(t, "sqlite/sql"), otelrowlatch.WithoutKeys())
	for label, cause := range map[string]error{
		"error.type=_OTHER":         errors.New("bad"),
		"error.type=timeout":        context.DeadlineExceeded,
		"error.type=unsupported":    errors.ErrUnsupported,
		"rowlatch.outcome=canceled": context.Canceled,
	} {
		err := rowlatch.InTx(t.Context(), tm.db, func(context.Context, *rowlatch.DB) error { return fmt.Errorf("%s: %w", secret, cause) })
		status := tm.span(t, "rowlatch.tx", label).Status()
		if strings.Contains(status.Description, secret) || (status.Code == codes.Error) == errors.Is(err, context.Canceled) {
			t.Errorf("status %v for error %v", status, err)
		}
	}
	defer func() {
		if recover() == nil {
			t.Error("the panic was swallowed")
		}
		tm.span(t, "rowlatch.tx", "error.type=panic")
	}()
	must(t, rowlatch.InTx(t.Context(), tm.db, func(context.Context, *rowlatch.DB) error { panic(secret) }))
}

func TestGlobalProvidersAreTheDefault(t *testing.T) {
	tm, tracers, meters := providers()
	otel.SetTracerProvider(tracers)
	otel.SetMeterProvider(meters)
	db := testdb.New(t, "sqlite/sql").DB.Observe(otelrowlatch.New(otelrowlatch.WithMeterProvider(nil)))
	must(t, rowlatch.InTx(t.Context(), db, func(context.Context, *rowlatch.DB) error { return nil }))
	tm.span(t, "rowlatch.tx", "rowlatch.outcome=ok")
	tm.expect(t, 1, "rowlatch.operations")
}
