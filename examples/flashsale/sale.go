package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/idempotency"
)

const (
	item     = 1 // the one thing on sale
	perBuyer = 2 // the most that one buyer gets
)

var (
	errSoldOut = errors.New("sold out")
	errLimit   = errors.New("the buyer has had their share")
)

type sale struct{ stock, shares, orders rowlatch.Table }

type receipt struct{ Order string }

// buy sells one unit. The unit, the buyer's count, the order and the request's
// key commit together, so a refusal takes nothing and a repeat gets the first receipt.
func (s sale) buy(ctx context.Context, db *rowlatch.DB, key string, buyer int) (r receipt, replayed bool, err error) {
	request := idempotency.Request{Scope: fmt.Sprintf("%s/%d", s.orders.Name, buyer), Key: key}
	order := rand.Text()
	r, replayed, err = idempotency.Apply(ctx, db, request, receipt{order}, []rowlatch.Op{
		s.stock.UpdateOp(item, rowlatch.Add("units", -1), rowlatch.AtLeast("units", 1)),
		s.shares.UpsertOp(rowlatch.Key{item, buyer}, rowlatch.Add("units", 1), rowlatch.Less("units", perBuyer)),
		s.orders.InsertOp(rowlatch.Set("id", order), rowlatch.Set("buyer", buyer)),
	})
	if refusal, ok := errors.AsType[*rowlatch.OpError](err); ok && errors.Is(err, rowlatch.ErrCondition) {
		err = []error{errSoldOut, errLimit}[refusal.Index] // the ops that have a bound
	}
	return r, replayed, err
}
