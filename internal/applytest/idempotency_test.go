package applytest_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/idempotency"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
)

type receipt struct{ Order int64 }

// answer is what an idempotent call returned.
type answer struct {
	receipt
	replayed bool
}

func request(k int64) idempotency.Request {
	return idempotency.Request{Scope: "shop", Key: fmt.Sprint(k), Fingerprint: []byte("cart")}
}

// once applies ops with a receipt for the order id. A duplicate waits for as long as a test may.
func once(req idempotency.Request, id int64, got *answer, ops ...rowlatch.Op) call {
	return func(ctx context.Context, db *rowlatch.DB) (err error) {
		got.receipt, got.replayed, err = idempotency.Apply(ctx, db, req, receipt{id}, ops, idempotency.Wait(testdb.Patience), idempotency.NoPrune())
		return err
	}
}

func TestIdempotentApply(t *testing.T) {
	tell(t, map[string]story{
		"a repeat":  aRepeatIsReplayed,
		"a refusal": aRefusalLeavesTheKeyFree,
		"with Do":   keysAreSharedWithDo,
		"retention": anExpiredKeyIsNew,
		"bad calls": badRequestsStoreNothing,
	})
}

func aRepeatIsReplayed(t *testing.T, s shop, do func(call) error) {
	k := s.stock(t, 1)
	var got answer
	must(t, do(once(request(k), 1, &got, take(k, 6), order(k, 1))))
	same(t, "the first answer", got, answer{receipt{1}, false})
	for _, ops := range [][]rowlatch.Op{{take(k, 6), order(k, 1)}, {take(k, 1), order(k+1, 2)}} { // refused by now, and not
		must(t, do(once(request(k), 2, &got, ops...)))
		same(t, "a repeat's answer", got, answer{receipt{1}, true})
	}

	other := request(k)
	other.Fingerprint = []byte("another cart")
	wantIs(t, do(once(other, 3, &got, take(k, 6))), idempotency.ErrMismatch)
	other.Scope = "SHOP"
	must(t, do(once(other, 4, &got, take(k, 1))))
	same(t, "the answer in another scope", got, answer{receipt{4}, false})
	s.want(t, products, k, "stock", "3")
	s.want(t, orders, k, "sku", "1")
}

func aRefusalLeavesTheKeyFree(t *testing.T, s shop, do func(call) error) {
	k := s.stock(t, 1)
	var got answer
	wantRefusal(t, do(once(request(k), 1, &got, order(k, 1), take(k, 11))), 1, rowlatch.ErrCondition)
	same(t, "a refused call's answer", got, answer{})
	wantFailure(t, do(once(request(k), 2, &got, take(k, 1), payments.InsertOp(rowlatch.Set("wallet", k)))))
	must(t, do(once(request(k), 3, &got, order(k, 3), take(k, 1))))
	same(t, "the answer", got, answer{receipt{3}, false})
	wantRefusal(t, do(once(request(k+1), 4, &got, order(k, 4), take(k, 1))), 0, rowlatch.ErrExists)
	s.want(t, products, k, "stock", "9")
	s.want(t, orders, k, "sku", "3")
}

func keysAreSharedWithDo(t *testing.T, s shop, do func(call) error) {
	k, ctx := s.stock(t, 1), t.Context()
	var got answer
	viaDo := func(k, id int64) (a answer) {
		var err error
		a.receipt, a.replayed, err = idempotency.Do(ctx, s.DB, request(k), func(context.Context, *rowlatch.DB) (receipt, error) { return receipt{id}, nil }, idempotency.NoPrune())
		must(t, err)
		return a
	}
	must(t, do(once(request(k), 1, &got, take(k, 1))))
	same(t, "Do after Apply", viaDo(k, 2), answer{receipt{1}, true})
	viaDo(k+1, 3)
	must(t, do(once(request(k+1), 4, &got, take(k, 1))))
	same(t, "Apply after Do", got, answer{receipt{3}, true})

	claim, err := idempotency.Begin[receipt](ctx, s.DB, request(k+2), idempotency.TTL(10*testdb.Patience), idempotency.NoPrune())
	must(t, err)
	wantIs(t, do(func(ctx context.Context, db *rowlatch.DB) error {
		_, _, err := idempotency.Apply(ctx, db, request(k+2), receipt{5}, []rowlatch.Op{take(k, 1)}, idempotency.Wait(0), idempotency.NoPrune())
		return err
	}), idempotency.ErrInProgress)
	must(t, claim.Release(ctx, s.DB))
	must(t, do(once(request(k+2), 6, &got, take(k, 1))))
	same(t, "Apply after a release", got, answer{receipt{6}, false})
	s.want(t, products, k, "stock", "8")
}

func anExpiredKeyIsNew(t *testing.T, s shop, do func(call) error) {
	k := s.stock(t, 1)
	var got answer
	must(t, do(once(request(k), 1, &got, take(k, 1))))
	s.Exec(t, `UPDATE rowlatch_idempotency SET expires_at = 1 WHERE scope = ? AND request_key = ?`, []byte("shop"), []byte(request(k).Key))
	for _, want := range []answer{{receipt{2}, false}, {receipt{2}, true}} {
		must(t, do(once(request(k), 2, &got, take(k, 1))))
		same(t, "the answer", got, want)
	}
	s.want(t, products, k, "stock", "8")
}

func badRequestsStoreNothing(t *testing.T, s shop, do func(call) error) {
	k := s.stock(t, 1)
	var got answer
	wantIs(t, do(once(idempotency.Request{}, 1, &got, take(k, 1))), idempotency.ErrInvalidRequest)
	err := do(once(request(k), 2, &got, order(k, 1), take(k, 1, rowlatch.Returning("stock", new(int64)))))
	if wantFailure(t, err); !strings.Contains(fmt.Sprint(err), "Returning") || !strings.Contains(fmt.Sprint(err), "Do") {
		t.Errorf("got %v, want an error that names Returning and Do", err)
	}
	wantFailure(t, do(func(ctx context.Context, db *rowlatch.DB) error {
		_, _, err := idempotency.Apply(ctx, db, request(k), struct{ lost int }{1}, []rowlatch.Op{take(k, 1)}, idempotency.NoPrune())
		return err
	}))
	must(t, do(once(request(k), 3, &got, take(k, 1))))
	same(t, "the answer", got, answer{receipt{3}, false})
	s.want(t, products, k, "stock", "9")
	s.want(t, orders, k, "sku", "")
}
