package byvalue

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/rowlatch/rowlatch/internal/hold"
	"github.com/rowlatch/rowlatch/internal/lease/store"
)

// Lock is some names and the value under which they are, or were, held. It is
// safe for concurrent use.
type Lock struct {
	client          *Client
	names           []string
	value, metadata string
	drift           time.Duration
	also            []*alsoLock

	mu   sync.Mutex
	term *term // nil until it has been acquired or refreshed
}

// Name returns the first name in byte order.
func (l *Lock) Name() string {
	if len(l.names) == 0 {
		return ""
	}
	return l.names[0]
}

// Refresh makes the lock last for ttl from now, which may be less than before.
func (l *Lock) Refresh(ctx context.Context, ttl time.Duration) error {
	if err := l.lost(); err != nil {
		return err
	}
	until := time.Now().Add(ttl - l.drift)
	l.current().shorten(until) // the request may take effect and go unanswered
	return l.each(ctx, func(ctx context.Context, s *store.Store, g *store.Grant) error {
		if err := s.Extend(ctx, g, ttl, true); err != nil {
			return err
		}
		l.client.also.expect(g.Names, l.value, ttl)
		l.renewed(s, g, ttl, until)
		return l.lost()
	})
}

// Release frees the lock. It fails with a store.GoneError if the lock had
// been lost.
func (l *Lock) Release(ctx context.Context) error {
	lost := l.lost()
	// Trust ends first, since the request may take effect and go unanswered.
	l.current().end(store.ErrReleased)
	err := l.each(ctx, func(ctx context.Context, s *store.Store, g *store.Grant) error {
		err := s.Release(ctx, g, false)
		if err == nil {
			l.client.also.release(g, l.value)
		}
		return err
	})
	if store.IsGone(err) {
		l.client.also.expect(l.names, l.value, 0)
	}
	return cmp.Or(err, lost)
}

// Remaining returns the least time that any of the names has left.
func (l *Lock) Remaining(ctx context.Context) (time.Duration, error) {
	if err := l.lost(); err != nil {
		return 0, err
	}
	least := store.MaxTTL
	err := l.each(ctx, func(ctx context.Context, s *store.Store, g *store.Grant) error {
		left, err := s.Remaining(ctx, g)
		if err == nil {
			least = min(least, left)
		}
		return err
	})
	return least, err
}

// each applies fn to the grants that hold the names under l's value, provided
// that all of the names are so held. As a rule that is l's own grant. Otherwise
// the value was handed over, or the names were taken again under it.
func (l *Lock) each(ctx context.Context, fn func(context.Context, *store.Store, *store.Grant) error) error {
	return hold.Wrap(l.Name(), l.client.use(ctx, func(ctx context.Context, s *store.Store) error {
		if t := l.current(); t != nil {
			var err error
			if len(l.names) > 1 {
				_, err = s.Remaining(ctx, t.guard.Grant)
			}
			if err == nil {
				err = fn(ctx, s, t.guard.Grant)
			}
			if store.IsGone(err) {
				t.end(err)
			}
			if !errors.Is(err, store.ErrTaken) {
				return err
			}
		}
		grants, err := l.find(ctx, s)
		for _, g := range grants {
			err = cmp.Or(err, fn(ctx, s, g))
		}
		return err
	}))
}

func (l *Lock) find(ctx context.Context, s *store.Store) ([]*store.Grant, error) {
	grants := make([]*store.Grant, len(l.names))
	for i, name := range l.names {
		if err := hold.CheckName(name); err != nil {
			return nil, err
		}
		g, row, err := s.Find(ctx, name, []byte(l.value))
		if err != nil {
			return nil, err
		}
		if string(row.Metadata) != l.metadata {
			return nil, store.ErrTaken
		}
		grants[i] = g
	}
	return grants, nil
}
