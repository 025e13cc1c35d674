package ratelimit_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/ratelimit"
)

// model counts in days. A bucket gets a unit back every pace days, and a window lasts that long.
type model struct {
	window      bool
	pace, burst int
	owed        int // days until the key is full
	used        int // of a window
}

func (m *model) limit() ratelimit.Limit {
	if m.window {
		return ratelimit.Window(m.burst, time.Duration(m.pace)*day)
	}
	return ratelimit.Bucket(7, 7*time.Duration(m.pace)*day, m.burst)
}

func (m *model) inUse() int {
	if m.window {
		return m.used
	}
	return (m.owed + m.pace - 1) / m.pace
}

func (m *model) pass(days int) {
	if m.owed = max(m.owed-days, 0); m.owed == 0 {
		m.used = 0
	}
}

func (m *model) add(n int) {
	switch was := m.used; {
	case !m.window:
		m.owed = max(m.owed+n*m.pace, 0)
	case was+n <= 0:
		m.used, m.owed = 0, 0
	case was == 0:
		m.used, m.owed = n, m.pace
	default:
		m.used += n
	}
}

// wait returns the days until n units fit.
func (m model) wait(n int) (days int) {
	for ; m.inUse()+n > m.burst; days++ {
		m.pass(1)
	}
	return days
}

// Days pass by moving a row back in time. The moments that really pass are too few to matter.
func TestAgreesWithAModel(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target, l *ratelimit.Limiter) {
		for seed := range uint64(6) {
			ctx, key, r := t.Context(), fmt.Sprint(seed), rand.New(rand.NewPCG(seed, 1))
			m := model{window: seed%2 == 0, pace: 1 + r.IntN(4), burst: 1 + r.IntN(8)}
			for step := range 80 {
				n := 1 + r.IntN(m.burst)
				var got ratelimit.Result
				var wait int
				var err error
				switch r.IntN(12) {
				case 0, 1, 2:
					days := 1 + r.IntN(2*m.pace)
					db.Exec(t, `UPDATE rowlatch_limits SET decided_at = decided_at - ? WHERE limit_key = ?`, int64(days)*day.Microseconds(), []byte(key))
					m.pass(days)
					must(t, l.Refund(ctx, key, m.limit(), 0)) // the process forgets what it knew of the key
					continue
				case 3:
					m.add(-n)
					must(t, l.Refund(ctx, key, m.limit(), n))
					continue
				case 4:
					m.burst = 1 + r.IntN(8)
					continue
				case 5:
					wait = m.wait(1)
					got, err = l.Peek(ctx, key, m.limit())
				default:
					if wait = m.wait(n); wait == 0 {
						m.add(n)
					}
					got, err = l.AllowN(ctx, key, m.limit(), n)
				}
				got.RetryAfter, got.ResetAfter = got.RetryAfter.Round(day), got.ResetAfter.Round(day)
				want := ratelimit.Result{
					Allowed: wait == 0, Remaining: max(m.burst-m.inUse(), 0), RetryAfter: time.Duration(wait) * day, ResetAfter: time.Duration(m.owed) * day,
				}
				if err != nil || got != want {
					t.Fatalf("seed %d, step %d, %+v: got %+v and %v, want %+v", seed, step, m, got, err, want)
				}
			}
		}
	})
}

// A key that nobody has touched for days is refilled by the statement that takes from it, and keeps its part of a unit.
func TestRefillWhileTaking(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target, l *ratelimit.Limiter) {
		ctx, bucket, window := t.Context(), ratelimit.Bucket(3, 7*day, 10), ratelimit.Window(10, 7*day)
		pass := func(days int64) {
			db.Exec(t, `UPDATE rowlatch_limits SET decided_at = decided_at - ?`, days*day.Microseconds())
		}
		take(ctx, t, l, "bucket", bucket, 9, true, 1)
		take(ctx, t, l, "window", window, 9, true, 1)
		pass(5)
		about(t, "the bucket's ResetAfter", take(ctx, t, l, "bucket", bucket, 1, true, 2).ResetAfter, 10*7*day/3-5*day)
		about(t, "the window's ResetAfter", take(ctx, t, l, "window", window, 0, true, 1).ResetAfter, 2*day)
		pass(2)
		take(ctx, t, l, "bucket", bucket, 1, true, 2)
		about(t, "the next window's ResetAfter", take(ctx, t, l, "window", window, 1, true, 9).ResetAfter, 7*day)
		pass(1000)
		take(ctx, t, l, "bucket", bucket, 1, true, 9)
		pass(-3) // as if the clock had been set back
		about(t, "ResetAfter by a clock that is behind", take(ctx, t, l, "bucket", bucket, 1, true, 8).ResetAfter, 3*day+2*7*day/3)
	})
}

// race has several processes ask at once for units of keys that are all new, and checks that each key's
// verdicts are those of some serial order. sizes is how many different amounts they ask for.
func race(t *testing.T, limiters []*ratelimit.Limiter, sizes int) {
	t.Helper()
	const keys, burst, callers = 12, 20, 8
	type grant struct{ n, left int }
	var mu sync.Mutex
	var all sync.WaitGroup
	grants, smallestRefused := map[string][]grant{}, map[string]int{}
	for i := range callers * len(limiters) {
		all.Go(func() {
			r := rand.New(rand.NewPCG(uint64(i), 2))
			for _, k := range r.Perm(2 * keys) {
				kind := []string{"bucket", "window"}[k%2]
				key, n := fmt.Sprint(kind, sizes, " ", k%keys), 1+r.IntN(sizes)
				got, err := limiters[i%len(limiters)].AllowN(t.Context(), key, kinds(burst)[kind], n)
				mu.Lock()
				switch {
				case err != nil:
					t.Error(err)
				case got.Allowed:
					grants[key] = append(grants[key], grant{n, got.Remaining})
				case smallestRefused[key] == 0 || n < smallestRefused[key]:
					smallestRefused[key] = n
				}
				mu.Unlock()
			}
		})
	}
	all.Wait()
	for key, list := range grants {
		slices.SortFunc(list, func(a, b grant) int { return b.left - a.left })
		left := burst
		for _, g := range list {
			if left -= g.n; g.left != left {
				t.Fatalf("%s: no order explains %v", key, list)
			}
		}
		if left < 0 || smallestRefused[key] <= left {
			t.Errorf("%s: %d are left, and the smallest refusal was of %d", key, left, smallestRefused[key])
		}
	}
	if len(grants) != keys {
		t.Errorf("%d keys gave anything, want %d", len(grants), keys)
	}
}

func TestProcessesRaceForNewKeys(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target, l *ratelimit.Limiter) {
		volatile, err := ratelimit.New(db.Open(t).DB, ratelimit.Config{Volatile: true})
		must(t, err)
		limiters := []*ratelimit.Limiter{l, volatile, open(t, db.Open(t, testdb.Size(1)).DB)}
		race(t, limiters, 1)
		race(t, limiters, 4)
	})
}
