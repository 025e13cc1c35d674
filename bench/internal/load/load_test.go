package load

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rowlatch/rowlatch/bench/internal/contender"
	"github.com/rowlatch/rowlatch/bench/internal/site"
	"github.com/rowlatch/rowlatch/internal/testkit/servers"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
)

func TestMain(m *testing.M) { testdb.Main(m) }

const brief = 20 * time.Millisecond

var (
	small    = Shape{Instances: 2, Pool: 4, Workers: 3, Keys: 20}
	measured = testdb.Only("postgres/pgx", testdb.MySQL)
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newArena(t *testing.T, db *testdb.Target) Arena {
	t.Helper()
	a := Arena{Site: site.Site{Dialect: db.Dialect, DSN: db.DSN}, Admin: db.SQL, Shape: small}
	must(t, a.Site.Prepare(t.Context(), a.Admin, small.Keys))
	return a
}

func open(t *testing.T, a Arena, c contender.Contender, kind Case) *Fleet {
	t.Helper()
	fleet, err := a.Open(t.Context(), c, kind)
	must(t, err)
	t.Cleanup(func() { must(t, fleet.Close()) })
	return fleet
}

func startEtcd(t *testing.T) string {
	t.Helper()
	servers.Need(t, servers.Etcd)
	etcd, err := servers.Start(t.Context(), servers.Config{Kind: servers.Etcd})
	must(t, err)
	t.Cleanup(func() { must(t, etcd.Close()) })
	return etcd.Addr()
}

func TestEveryContenderPassesTheChecks(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		shared := newArena(t, db)
		for _, c := range contender.All {
			t.Run(c.Name, func(t *testing.T) {
				a := shared
				switch c.Needs {
				case servers.Redis:
					a.Site.Redis = testdb.RedisAddr(t)
				case servers.Etcd:
					a.Site.Etcd = startEtcd(t)
				}
				for _, kind := range Cases {
					if kind.Admits(c) && !kind.Alone { // alone is spread with fewer workers
						// It fails if a check does, or if no call succeeds.
						_, err := a.Compare(t.Context(), kind, []contender.Contender{c}, 1, brief)
						must(t, err)
					}
				}
			})
		}
	}, measured)
}

// eventuallyCaught repeats a round until it fails, since a race is not certain to show in any one.
func eventuallyCaught(t *testing.T, fleet *Fleet, want error) {
	t.Helper()
	var err error
	testdb.Eventually(t, "the check to fail", func() bool {
		err = fleet.WarmUp(t.Context(), brief)
		return err != nil
	})
	if !errors.Is(err, want) {
		t.Errorf("got %v, expected %v", err, want)
	}
}

func TestUnguardedJobIsCaught(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		eventuallyCaught(t, open(t, newArena(t, db), contender.Contender{Job: contender.Unguarded}, JobHot), ErrMiscounted)
	}, measured)
}

// inProcess is a contender whose every instance uses lock, and no server.
func inProcess(lock contender.Lock) contender.Contender {
	return contender.Contender{Lock: func(context.Context, *contender.Instance) (contender.Lock, error) { return lock, nil }}
}

func TestLockThatExcludesNobodyIsCaught(t *testing.T) {
	none := inProcess(func(_ context.Context, _ contender.Key, held func() error) error { return held() })
	eventuallyCaught(t, open(t, Arena{Shape: small}, none, LockHot), ErrTwoHolders)
}

func TestLateAndFailedCallsAreCounted(t *testing.T) {
	var calls atomic.Int32
	late := inProcess(func(context.Context, contender.Key, func() error) error {
		time.Sleep(time.Millisecond) // past the end of the round
		if calls.Add(1) <= 2 {
			return contender.ErrNoLock
		}
		return nil
	})
	round, err := open(t, Arena{Shape: small}, late, LockHot).Run(t.Context(), time.Nanosecond)
	must(t, err)
	if round.Calls != 6 || round.Failed != 2 || round.Rate != 0 || !errors.Is(round.Failure, contender.ErrNoLock) {
		t.Errorf("got %+v, expected 6 calls, 2 failures and no rate", round)
	}
}

func TestOrderRotates(t *testing.T) {
	var order []int
	var contenders []contender.Contender
	for i := range 3 {
		contenders = append(contenders, inProcess(func(context.Context, contender.Key, func() error) error {
			order = append(order, i)
			return nil
		}))
	}
	_, err := Arena{Shape: Shape{Instances: 1, Workers: 1, Keys: 1}}.Compare(t.Context(), LockHot, contenders, 3, time.Nanosecond)
	must(t, err)
	if want := []int{0, 1, 2 /* warm-up */, 0, 1, 2, 1, 2, 0, 2, 0, 1}; !slices.Equal(slices.Compact(order), want) {
		t.Errorf("the order was %v, expected %v", order, want)
	}
}

func TestDelayedSiteCarriesJobs(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		a := newArena(t, db)
		far, err := a.Site.Delay(time.Millisecond)
		must(t, err)
		defer far.Close()
		a.Site = far.Site
		allocation, err := a.Allocations(t.Context(), contender.Named("cas")[0], brief)
		must(t, err)
		if len(far.Held()) != 1 || allocation.Objects == 0 {
			t.Errorf("%d proxies carried traffic, and a job made %v allocations", len(far.Held()), allocation.Objects)
		}
	}, measured)
}

func TestSoakSamples(t *testing.T) {
	var samples []Sample
	a := newArena(t, testdb.New(t, "postgres/pgx"))
	must(t, a.Soak(t.Context(), 300*time.Millisecond, func(s Sample) { samples = append(samples, s) }))
	if len(samples) != SoakSamples {
		t.Fatalf("got %d samples, expected %d", len(samples), SoakSamples)
	}
	if last := samples[SoakSamples-1]; last.Calls == 0 || last.Heap == 0 || last.Bytes == 0 ||
		samples[0].IdempotencyRows+last.IdempotencyRows == 0 || samples[0].LimitRows+last.LimitRows == 0 {
		t.Errorf("the last sample is %+v", last)
	}
}
