package store

import (
	"context"
	"database/sql"
	"encoding/json"
	"time"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/optimistic"
)

var (
	outbox    = rowlatch.Table{Name: "outbox", Version: "version"}
	eventRows = must(optimistic.NewStore[Event](outbox, optimistic.Config{}))
)

// Event says that an order has been placed, or has a new status.
type Event struct {
	ID      int64 `json:"id"` // by which a receiver drops repeats
	Order   Order `json:"order" db:"payload"`
	Version int64 `json:"-"`
}

// A Publisher returns nil only once the receiver has the event, which is JSON.
type Publisher func(ctx context.Context, event []byte) error

// announce declares an event. Applied with the change that it tells of, it commits if and only if that does.
func announce(order Order) rowlatch.Op {
	return outbox.InsertOp(rowlatch.Set("payload", string(must(json.Marshal(order)))), rowlatch.Set("due_at", rowlatch.Now()))
}

// Relay publishes each event at least once, until ctx ends. Run it in every instance.
func (s *Store) Relay(ctx context.Context, publish Publisher) error {
	return poll(ctx, 500*time.Millisecond, "publishing failed", func() error {
		for {
			events, err := s.claim(ctx)
			if err != nil || len(events) == 0 {
				return err
			}
			if err := s.deliver(ctx, events[0], publish); err != nil {
				return err
			}
		}
	})
}

// claim takes the longest due event, if any, and postpones it. It commits at once, so a slow
// receiver holds no lock and no connection. If the event is not deleted, it falls due again.
func (s *Store) claim(ctx context.Context) ([]Event, error) {
	return transact(ctx, s, func(ctx context.Context) ([]Event, error) {
		events, err := eventRows.Next(ctx, s.db(ctx), 1, rowlatch.AtMost("due_at", rowlatch.Now()), rowlatch.OrderBy("due_at"), rowlatch.OrderBy("id"))
		if err != nil || len(events) == 0 {
			return nil, err
		}
		return events, outbox.Update(ctx, s.db(ctx), events[0].ID, rowlatch.Set("due_at", rowlatch.Now().Plus(s.config.PublishWithin)))
	}, rowlatch.Isolation(sql.LevelReadCommitted)) // MySQL would otherwise lock the gap in which checkouts insert
}

func (s *Store) deliver(ctx context.Context, event Event, publish Publisher) error {
	limited, cancel := context.WithTimeout(ctx, s.config.PublishWithin)
	defer cancel()
	if err := publish(limited, must(json.Marshal(event))); err != nil {
		return err
	}
	return outbox.Delete(ctx, s.db(ctx), event.ID)
}
