package lease

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/errs"
	"github.com/rowlatch/rowlatch/internal/hold"
	"github.com/rowlatch/rowlatch/internal/lease/store"
)

// Status describes a name that is held or awaited.
type Status struct {
	Name string
	// Slots is how many holders the name may have, or 0 if it has none.
	Slots int
	// Holders is in the order of the slots.
	Holders []Holder
	// Waiters has the longest waiting first.
	Waiters []Waiter
}

// Holder describes one acquisition. Its times are by the database's clock.
type Holder struct {
	Owner    string // its [Config.Owner]
	Metadata string
	Slot     int
	Token    int64
	// Since is when it was acquired, and Age how long ago that was.
	Since time.Time
	Age   time.Duration
	// Remaining is how long it has left if it is not renewed.
	Remaining time.Duration
	// Broken is set after [Locker.Break].
	Broken bool
	// Released is set if the holder has unlocked, and [MinHold] keeps the name.
	Released bool
}

// Waiter describes a caller that waits for a name.
type Waiter struct {
	Owner string // its [Config.Owner]
	// Since is when it began to wait, and Age how long ago that was.
	Since time.Time
	Age   time.Duration
}

// List returns the names that start with prefix and are held or awaited, in
// order. It is a report for people and not a way to test a lease: it may be out of
// date at once. Of the callers that queue for a name within another process, it
// shows the first, or as many as there are slots.
func (l *Locker) List(ctx context.Context, prefix string) ([]Status, error) {
	if len(prefix) > hold.MaxName {
		return nil, fmt.Errorf("rowlatch: List: the prefix has %d bytes, and the limit is %d, as for a name", len(prefix), hold.MaxName)
	}
	var list []Status
	err := l.operate(ctx, "lease.list", prefix, func(ctx context.Context) (err error) {
		list, err = l.list(ctx, prefix, prefix+store.PastAll)
		return errs.Wrap("list leases", err)
	})
	return list, err
}

// Holder returns who has the named lease, and reports false if it is free. Of
// several [Slots] it returns the first that is held; [Locker.List] has them all.
func (l *Locker) Holder(ctx context.Context, name string) (Holder, bool, error) {
	if err := hold.CheckName(name); err != nil {
		return Holder{}, false, err
	}
	var list []Status
	err := l.operate(ctx, "lease.holder", name, func(ctx context.Context) (err error) {
		list, err = l.list(ctx, name, name+"\x00")
		return hold.Wrap(name, err)
	})
	if len(list) == 0 || len(list[0].Holders) == 0 {
		return Holder{}, false, err
	}
	return list[0].Holders[0], true, nil
}

func (l *Locker) list(ctx context.Context, first, end string) ([]Status, error) {
	rows, waiters, err := l.store.List(ctx, first, end)
	if err != nil {
		return nil, err
	}
	byName := map[string]Status{}
	for _, r := range rows {
		s := byName[r.Name]
		s.Name, s.Slots = r.Name, r.Slots
		s.Holders = append(s.Holders, Holder{
			Owner: string(r.Owner), Metadata: string(r.Metadata), Slot: r.Slot, Token: r.Token,
			Since: time.UnixMicro(r.AcquiredAt), Age: between(r.AcquiredAt, r.Now), Remaining: between(r.Now, r.ExpiresAt),
			Broken: r.State == store.Broken, Released: r.State == store.Released,
		})
		byName[r.Name] = s
	}
	await := func(name string, w Waiter) {
		s := byName[name]
		s.Name, s.Waiters = name, append(s.Waiters, w)
		byName[name] = s
	}
	for _, w := range waiters {
		await(w.Name, Waiter{Owner: string(w.Owner), Since: time.UnixMicro(w.Since), Age: between(w.Since, w.Now)})
	}
	for name, queued := range l.engine.Queued() {
		for _, w := range queued {
			if first <= name && name < end {
				await(name, Waiter{Owner: l.store.Owner, Since: w.Since, Age: time.Since(w.Since)})
			}
		}
	}
	list := slices.SortedFunc(maps.Values(byName), func(a, b Status) int { return cmp.Compare(a.Name, b.Name) })
	for _, s := range list {
		slices.SortStableFunc(s.Waiters, func(a, b Waiter) int { return cmp.Compare(b.Age, a.Age) })
	}
	return list, nil
}

func between(from, to int64) time.Duration { return time.Duration(max(to-from, 0)) * time.Microsecond }

// Break ends the named lease and its [MinHold], if it still has the given token, and
// otherwise returns [rowlatch.ErrNotFound]. The holder's context ends at its next
// renewal. The name is free within the lease's TTL, or its longest [Lock.Extend]: until
// then the holder may rightly believe that it is alone. If the holder has unlocked, and
// only MinHold keeps the name, it is free at once.
func (l *Locker) Break(ctx context.Context, name string, token int64) error {
	if err := hold.CheckName(name); err != nil {
		return err
	}
	return l.operate(ctx, "lease.break", name, func(ctx context.Context) error {
		found, err := l.store.Break(ctx, name, token)
		if err == nil && !found {
			err = notHeldError(token)
		}
		return hold.Wrap(name, err)
	})
}

type notHeldError int64

func (e notHeldError) Error() string { return fmt.Sprintf("it is not held with token %d", int64(e)) }
func (e notHeldError) Unwrap() error { return rowlatch.ErrNotFound }

// Prune deletes the rows of the names that have been free for olderThan, and
// returns how many names that was, also if it fails part of the way. A locker that
// is in use does this by itself, unless it has [Config.NoPrune]. Any number of
// processes may call it, at any time.
//
// The next token for a pruned name is higher than its last, even if the database's
// clock has been set back: one reserved row keeps the highest token that was pruned.
func (l *Locker) Prune(ctx context.Context, olderThan time.Duration) (int64, error) {
	if olderThan < 0 {
		return 0, fmt.Errorf("rowlatch: Prune(%v): the age cannot be negative", olderThan)
	}
	var n int64
	err := l.operate(ctx, "lease.prune", "", func(ctx context.Context) (err error) {
		n, err = l.store.Prune(ctx, olderThan)
		return errs.Wrap("prune leases", err)
	})
	return n, err
}

func (l *Locker) operate(ctx context.Context, op, name string, fn func(context.Context) error) error {
	if err := l.engine.Err(); err != nil {
		return err
	}
	return l.db.Report(ctx, conn.Operation{Name: op, Lock: name}, nil, fn)
}
