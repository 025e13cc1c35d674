package load

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"runtime"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/rowlatch/rowlatch/bench/internal/contender"
)

// SoakSamples is the number of samples in a soak.
const SoakSamples = 15

// Sample is the state of the process and of rowlatch's tables at one point in a soak.
type Sample struct {
	Elapsed                                      time.Duration
	Calls, Failed, Deleted                       int64 // so far
	Heap                                         uint64
	Goroutines                                   int
	LeaseRows, IdempotencyRows, LimitRows, Bytes int64
}

type soak struct {
	admin    *sql.DB
	fleets   []*Fleet
	expiring []contender.Expiring
	now      Sample
}

// expiringWorkers is how many callers make idempotency keys, and how many make limiter keys.
const expiringWorkers = 8

// Soak runs leases, advisory locks, coalesced updates, idempotent calls and rate limits side by side on PostgreSQL,
// and never calls Prune. Names and keys keep changing, so anything kept for each shows as growth.
func (a Arena) Soak(ctx context.Context, duration time.Duration, sampled func(Sample)) (err error) {
	interval := duration / SoakSamples
	step := interval / 8

	keys := contender.NewInstance(a.Site, a.Shape.Pool)
	defer func() { err = errors.Join(err, keys.Close()) }()
	s := soak{admin: a.Admin}
	if s.expiring, err = keys.Expiring(ctx); err != nil {
		return err
	}
	defer func() {
		for _, fleet := range s.fleets {
			err = errors.Join(err, fleet.Close())
		}
	}()
	for name, kind := range map[string]Case{"lease": LockSpread, "advisory": LockSpread, "coalesce": JobSpread} {
		fleet, err := a.Open(ctx, contender.Named(name)[0], kind)
		if err != nil {
			return err
		}
		s.fleets = append(s.fleets, fleet)
	}

	start := time.Now()
	for next := interval; next <= interval*SoakSamples; next += interval {
		for due := false; !due; due = time.Since(start) >= next {
			if err := s.step(ctx, step); err != nil {
				return err
			}
		}
		s.now.Elapsed = time.Since(start)
		if err := s.sample(ctx); err != nil {
			return err
		}
		sampled(s.now)
	}
	return nil
}

// step runs one round of every fleet under new names, and makes new keys meanwhile.
func (s *soak) step(ctx context.Context, duration time.Duration) error {
	group, ctx := errgroup.WithContext(ctx)
	rounds := make([]Round, len(s.fleets)+expiringWorkers*len(s.expiring))
	for i, fleet := range s.fleets {
		fleet.Rename()
		group.Go(func() (err error) {
			rounds[i], err = fleet.Run(ctx, duration)
			return err
		})
	}
	end := time.Now().Add(duration)
	for i := len(s.fleets); i < len(rounds); i++ {
		group.Go(func() error {
			call, round := s.expiring[i%len(s.expiring)], &rounds[i]
			for more := true; more; more = ctx.Err() == nil && time.Now().Before(end) {
				if round.Calls++; call(ctx, rand.Text()) != nil {
					round.Failed++
				}
			}
			return ctx.Err()
		})
	}
	err := group.Wait()
	for _, round := range rounds {
		s.now.Calls += int64(round.Calls)
		s.now.Failed += int64(round.Failed)
	}
	return err
}

func (s *soak) sample(ctx context.Context) error {
	runtime.GC()
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	s.now.Heap, s.now.Goroutines = memory.HeapAlloc, runtime.NumGoroutine()

	const query = `SELECT (SELECT count(*) FROM rowlatch_leases) + (SELECT count(*) FROM rowlatch_lease_waiters),
		(SELECT count(*) FROM rowlatch_idempotency), (SELECT count(*) FROM rowlatch_limits),
		sum(pg_total_relation_size(relid))::bigint, sum(n_tup_del)::bigint FROM pg_stat_user_tables
		WHERE relid IN ('rowlatch_leases'::regclass, 'rowlatch_lease_waiters'::regclass, 'rowlatch_idempotency'::regclass, 'rowlatch_limits'::regclass)`
	if err := s.admin.QueryRowContext(ctx, query).Scan(&s.now.LeaseRows, &s.now.IdempotencyRows, &s.now.LimitRows, &s.now.Bytes, &s.now.Deleted); err != nil {
		return fmt.Errorf("measure the tables: %w", err)
	}
	return nil
}
