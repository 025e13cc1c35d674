package main

import (
	"context"
	"errors"
	"time"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/advisory"
	"github.com/rowlatch/rowlatch/fencedwrite"
	"github.com/rowlatch/rowlatch/lease"
)

func (t *tour) stalledHolder(ctx context.Context) error {
	// Two lockers stand for two processes. A does not renew, as if it were paused.
	const ttl = time.Second
	processA, err := lease.New(t.DB, lease.Config{Owner: "A", TTL: ttl})
	if err != nil {
		return err
	}
	defer processA.Close()
	processB, err := lease.New(t.DB, lease.Config{Owner: "B"})
	if err != nil {
		return err
	}
	defer processB.Close()

	name := t.accounts.Name + ":4"
	a, err := processA.Lock(ctx, name, lease.NoRenew())
	if err != nil {
		return err
	}
	t.Say("A holds the lease with token %d, and stalls past its TTL of %v", a.Token(), ttl)
	err = processB.Do(ctx, name, func(ctx context.Context, b *lease.Lock) error {
		t.Say("B takes over with token %d, and writes", b.Token())
		return t.accounts.Update(ctx, t.DB, 4, rowlatch.Set("balance", 200), b.Guard(), fencedwrite.Token(b.Token()))
	})
	if err != nil {
		return err
	}

	stale := rowlatch.Set("balance", 100)
	return errors.Join(
		t.refused("A, by its guard,", t.accounts.Update(ctx, t.DB, 4, stale, a.Guard()), rowlatch.ErrLockLost),
		t.refused("A, by its token,", t.accounts.Update(ctx, t.DB, 4, stale, fencedwrite.Token(a.Token())), fencedwrite.ErrStaleToken))
}

func (t *tour) advisoryLock(ctx context.Context) error {
	err := t.contend(ctx, t.accounts.Name+":report")
	if errors.Is(err, errors.ErrUnsupported) { // SQLite, a transaction pooler or Vitess
		t.Say("not here: %v", err)
		return nil
	}
	return err
}

func (t *tour) contend(ctx context.Context, name string) error {
	processA, err := advisory.New(t.DB, advisory.Config{})
	if err != nil {
		return err
	}
	defer processA.Close()
	processB, err := advisory.New(t.DB, advisory.Config{})
	if err != nil {
		return err
	}
	defer processB.Close()

	err = processA.Do(ctx, name, func(context.Context, *advisory.Lock) error {
		t.Say("A holds the lock")
		_, err := processB.TryLock(ctx, name)
		return t.refused("B", err, rowlatch.ErrLocked)
	})
	if err != nil {
		return err
	}
	return processB.TryDo(ctx, name, func(context.Context, *advisory.Lock) error {
		t.Say("A is done, and B gets it")
		return nil
	})
}
