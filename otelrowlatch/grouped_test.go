package otelrowlatch_test

import (
	"slices"
	"testing"

	"go.opentelemetry.io/otel/codes"
	"golang.org/x/sync/errgroup"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
)

func TestAListIsOneOperation(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		tm := observe(t, db)
		withdraw := accounts.UpdateOp(secret, rowlatch.Add("balance", -60), rowlatch.AtLeast("balance", 60))
		err := rowlatch.Apply(t.Context(), tm.db, withdraw, withdraw)
		if status := tm.span(t, "rowlatch.apply", "rowlatch.outcome=refused", "rowlatch.guard=condition").Status(); err == nil || status.Code != codes.Unset {
			t.Errorf("error %v, span status %v", err, status)
		}
		must(t, accounts.Upsert(t.Context(), tm.db, secret+"2", rowlatch.Add("balance", 1)))
		tm.span(t, "rowlatch.upsert accounts", "rowlatch.outcome=ok")
		tm.expect(t, 2, "rowlatch.operations")
		tm.expect(t, 0, "rowlatch.group.size")
	})
}

func TestTheSizeOfEachCallersGroup(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		tm := observe(t, db)
		grouped := tm.db.Grouped()
		deposit := func() error { return accounts.Update(t.Context(), grouped, secret, rowlatch.Add("balance", 1)) }
		must(t, deposit())
		tm.span(t, "rowlatch.update accounts", "rowlatch.group.size=1")

		var sizes []int64
		testdb.Eventually(t, "calls to share a commit", func() bool {
			var callers errgroup.Group
			for range 16 {
				callers.Go(deposit)
			}
			must(t, callers.Wait())
			sizes = nil
			for _, span := range tm.spans.Ended() {
				for _, kv := range span.Attributes() {
					if kv.Key == "rowlatch.group.size" {
						sizes = append(sizes, kv.Value.AsInt64())
					}
				}
			}
			return slices.Max(sizes) > 1
		})
		calls, sum := db.Int(t, `SELECT balance - 100 FROM accounts`), int64(0)
		for _, size := range sizes {
			sum += size
		}
		if got := tm.expect(t, calls, "rowlatch.group.size", "rowlatch.operation=update"); got != float64(sum) || int64(len(sizes)) != calls {
			t.Errorf("the metric's sizes add up to %v, and those of %d spans for %d calls to %d", got, len(sizes), calls, sum)
		}
	})
}
