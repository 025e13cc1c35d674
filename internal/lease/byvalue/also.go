package byvalue

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rowlatch/rowlatch/internal/hold"
	"github.com/rowlatch/rowlatch/internal/lease/store"
)

// others is the locks that a client holds through Config.Also.
//
// Such a lock lives until it is unlocked, whereas ours may be left to expire, or
// be renewed or released by anybody who knows its value. So each has a timer for
// when our lease should end. The timer asks the server, and unlocks the other
// lock unless the lease is still there.
type others struct {
	client *Client
	also   hold.Also

	mu   sync.Mutex
	held map[otherKey]*other
}

type otherKey struct{ name, value string }

type other struct {
	otherKey
	unlock func(context.Context) error
	gone   atomic.Bool // it was lost or unlocked

	// These are guarded by others.mu.
	pins  int   // attempts under way that rely on it
	token int64 // of the last lease taken under it, or 0 if that has ended
	timer *time.Timer
}

// pin takes the other lock of each name, unless it is held for value already.
// Even after an error, the caller must unpin the result.
func (os *others) pin(ctx context.Context, names []string, value string) ([]*other, error) {
	if os.also == nil {
		return nil, nil
	}
	var pinned []*other
	for _, name := range names {
		key := otherKey{name, value}
		os.mu.Lock()
		o := os.held[key]
		shared := o != nil && !o.gone.Load()
		if shared {
			o.pins++
		}
		os.mu.Unlock()
		if !shared {
			var err error
			if o, err = os.take(ctx, key); err != nil {
				return pinned, fmt.Errorf("%w: %w", hold.ErrAlso, err)
			}
		}
		pinned = append(pinned, o)
	}
	return pinned, nil
}

func (os *others) take(ctx context.Context, key otherKey) (*other, error) {
	o := &other{otherKey: key, pins: 1}
	unlock, err := os.also(ctx, key.name, func(cause error) {
		if !o.gone.Swap(true) {
			os.warn("the lock of Config.Also was lost", key.name, cause)
		}
	})
	if err != nil {
		return nil, err
	}
	if unlock == nil {
		return nil, errors.New("it returned neither an unlock function nor an error")
	}
	os.mu.Lock()
	defer os.mu.Unlock()
	o.unlock = unlock
	o.timer = time.AfterFunc(store.MaxTTL, func() { os.review(o) })
	os.held[key] = o
	return o, nil
}

// unpin ends an attempt, which was granted g for ttl unless g is nil.
func (os *others) unpin(pinned []*other, g *store.Grant, ttl time.Duration) {
	for _, o := range pinned {
		os.settle(o, func() {
			o.pins--
			if g != nil {
				o.token = max(o.token, g.Token)
				o.timer.Reset(ttl)
			}
		})
	}
}

// expect notes that the leases of names should end after d.
func (os *others) expect(names []string, value string, d time.Duration) {
	for _, o := range os.find(names, value) {
		os.settle(o, func() { o.timer.Reset(d) })
	}
}

// release follows the release of g.
func (os *others) release(g *store.Grant, value string) {
	for _, o := range os.find(g.Names, value) {
		os.ended(o, g.Token)
	}
}

func (os *others) find(names []string, value string) []*other {
	os.mu.Lock()
	defer os.mu.Unlock()
	var found []*other
	for _, name := range names {
		if o := os.held[otherKey{name, value}]; o != nil {
			found = append(found, o)
		}
	}
	return found
}

// review runs when the lease should have ended. If the server cannot say, the
// other lock goes all the same, and its holder finds its own lock lost.
func (os *others) review(o *other) {
	os.mu.Lock()
	token := o.token
	os.mu.Unlock()
	var row store.Row
	err := os.client.use(context.Background(), func(ctx context.Context, s *store.Store) (err error) {
		_, row, err = s.Find(ctx, o.name, []byte(o.value))
		return err
	})
	if err != nil || o.gone.Load() {
		os.ended(o, token)
		return
	}
	os.settle(o, func() { o.timer.Reset(time.Duration(row.ExpiresAt-row.Now)*time.Microsecond + time.Millisecond) })
}

// ended notes that the lease with token is no more. A later one keeps o.
func (os *others) ended(o *other, token int64) {
	os.settle(o, func() {
		if o.token <= token {
			o.token = 0
		}
	})
}

// settle applies change to o, and unlocks o if nothing relies on it any longer.
func (os *others) settle(o *other, change func()) {
	os.mu.Lock()
	unlock := o.unlock
	if unlock != nil {
		change()
	}
	if unlock == nil || o.pins > 0 || o.token != 0 {
		os.mu.Unlock()
		return
	}
	o.unlock = nil
	o.gone.Store(true)
	o.timer.Stop()
	if os.held[o.otherKey] == o {
		delete(os.held, o.otherKey)
	}
	os.mu.Unlock()

	ctx, cancel := context.WithTimeout(context.Background(), hold.ReleaseTimeout)
	defer cancel()
	if err := unlock(ctx); err != nil {
		os.warn("the lock of Config.Also could not be released", o.name, err)
	}
}

func (os *others) warn(text, name string, err error) {
	cmp.Or(os.client.config.Logger, slog.New(slog.DiscardHandler)).Warn("rowlatch: "+text, "lock", name, "error", err)
}
