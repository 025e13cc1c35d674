package store

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/idempotency"
)

// Payment is a payment provider's notice of money that it has taken.
type Payment struct {
	ID          string `json:"id"` // the provider's, and the same in every repeat
	OrderID     int64  `json:"order_id"`
	AmountCents int64  `json:"amount_cents"`
}

// Receipt tells the provider to keep the money, or why to give it back.
type Receipt struct {
	Accepted bool   `json:"accepted"`
	Reason   string `json:"reason,omitempty"`
}

// TakePayment pays an order, and gives every repeat the first answer. That holds for
// a refusal too: money that has gone back must not pay for an order on a later try.
func (s *Store) TakePayment(ctx context.Context, p Payment) (Receipt, error) {
	request := idempotency.Request{Scope: "payment", Key: p.ID, Fingerprint: fmt.Append(nil, p.OrderID, p.AmountCents)}
	receipt, _, err := idempotency.Do(ctx, s.db(ctx), request, func(ctx context.Context, _ *rowlatch.DB) (Receipt, error) {
		order, err := s.move(ctx, p.OrderID, Paid)
		if refusal, ok := errors.AsType[*Refusal](err); ok {
			return idempotency.Refuse(Receipt{Reason: refusal.Detail})
		}
		if errors.Is(err, rowlatch.ErrNotFound) {
			return idempotency.Refuse(Receipt{Reason: "there is no such order"})
		}
		if err == nil && order.TotalCents != p.AmountCents { // Refuse undoes the move, and its event
			return idempotency.Refuse(Receipt{Reason: fmt.Sprintf("order %d costs %d cents", order.ID, order.TotalCents)})
		}
		return Receipt{Accepted: true}, err
	}, idempotency.Retention(365*24*time.Hour)) // far longer than a provider repeats a notice
	return receipt, err
}
