package ratelimit_test

import (
	"context"
	"errors"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/migrations"
	"github.com/rowlatch/rowlatch/ratelimit"
)

func TestAllowTakesAllOrNone(t *testing.T) {
	each(t, func(t *testing.T, _ *testdb.Target, l *ratelimit.Limiter) {
		ctx := t.Context()
		for key, limit := range kinds(5) {
			take(ctx, t, l, key, limit, 0, true, 5)
			take(ctx, t, l, key, limit, 2, true, 3)
			refused := take(ctx, t, l, key, limit, 5, false, 3)
			last := take(ctx, t, l, key, limit, 3, true, 0)
			take(ctx, t, l, key, limit, 0, true, 0)
			about(t, "the wait for one", take(ctx, t, l, key, limit, 1, false, 0).RetryAfter, day)
			about(t, "the wait for five", refused.RetryAfter, map[string]time.Duration{"bucket": 2 * day, "window": day}[key])
			about(t, "the time until full", last.ResetAfter, map[string]time.Duration{"bucket": 5 * day, "window": day}[key])
		}
	})
}

func TestRetryAfterIsLongEnough(t *testing.T) {
	each(t, func(t *testing.T, _ *testdb.Target, l *ratelimit.Limiter) {
		for _, limit := range []ratelimit.Limit{ratelimit.Bucket(3, 100*time.Millisecond, 1), ratelimit.Window(1, time.Second/27), ratelimit.Window(1, 150*time.Millisecond)} {
			for range 4 {
				r, err := l.Allow(t.Context(), limit.String(), limit)
				if must(t, err); !r.Allowed {
					time.Sleep(r.RetryAfter)
					take(t.Context(), t, l, limit.String(), limit, 1, true, 0)
				}
			}
		}
	})
}

func TestPeekChangesNothing(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target, l *ratelimit.Limiter) {
		ctx := t.Context()
		for key, limit := range kinds(2) {
			if r, err := l.Peek(ctx, key, limit); err != nil || r != (ratelimit.Result{Allowed: true, Remaining: 2}) {
				t.Errorf("a new key: %+v, %v", r, err)
			}
			if n := db.Int(t, `SELECT count(*) FROM rowlatch_limits WHERE limit_key = ?`, []byte(key)); n != 0 {
				t.Error("Peek made a row")
			}
			take(ctx, t, l, key, limit, 2, true, 0)
			r, err := l.Peek(ctx, key, limit)
			if err != nil || r.Allowed || r.Remaining != 0 {
				t.Errorf("an exhausted key: %+v, %v", r, err)
			}
			about(t, "RetryAfter", r.RetryAfter, day)
			if r, err := l.Peek(ctx, key, ratelimit.Bucket(2, day, 10)); err != nil || r.Remaining != 8 {
				t.Errorf("under another limit: %+v, %v", r, err)
			}
			take(ctx, t, l, key, limit, 1, false, 0)
		}
	})
}

func TestRefundAndReset(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target, l *ratelimit.Limiter) {
		ctx, sibling, elsewhere := t.Context(), open(t, db.DB), open(t, db.Open(t).DB)
		for key, limit := range kinds(3) {
			must(t, l.Refund(ctx, key, limit, 2))
			must(t, l.Reset(ctx, key+" unused"))
			take(ctx, t, l, key, limit, 3, true, 0)
			take(ctx, t, l, key, limit, 1, false, 0)
			must(t, sibling.Refund(ctx, key, limit, 1))
			take(ctx, t, l, key, limit, 1, true, 0)
			must(t, l.Refund(ctx, key, limit, math.MaxInt))
			take(ctx, t, l, key, limit, 3, true, 0)
			must(t, l.Reset(ctx, key))
			take(ctx, t, l, key, limit, 3, true, 0)

			take(ctx, t, l, key, limit, 1, false, 0)
			must(t, elsewhere.Reset(ctx, key))
			time.Sleep(100 * time.Millisecond)
			take(ctx, t, l, key, limit, 1, true, 2)
		}
	})
}

func TestUseCarriesOverToAnotherLimit(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target, l *ratelimit.Limiter) {
		ctx := t.Context()
		take(ctx, t, l, "k", ratelimit.Bucket(1, day, 10), 8, true, 2)
		about(t, "the wait under a smaller bucket", take(ctx, t, l, "k", ratelimit.Bucket(1, day, 5), 1, false, 0).RetryAfter, 4*day)
		about(t, "the wait at a higher rate", take(ctx, t, l, "k", ratelimit.Bucket(2, day, 5), 1, false, 0).RetryAfter, 2*day)
		take(ctx, t, l, "k", ratelimit.Bucket(2, day, 20), 1, true, 11)
		take(ctx, t, l, "k", ratelimit.Window(10, day), 1, true, 0)
		about(t, "the wait in a longer window", take(ctx, t, l, "k", ratelimit.Window(10, 3*day), 1, false, 0).RetryAfter, 3*day)
		take(ctx, t, l, "k", ratelimit.Bucket(1, day, 12), 1, true, 1)

		// Peek stores no new pace, and its RetryAfter must be true all the same.
		for _, faster := range []ratelimit.Limit{ratelimit.Bucket(100, time.Second, 1), ratelimit.Window(1, 50*time.Millisecond)} {
			take(ctx, t, l, faster.String(), ratelimit.Bucket(1, day, 5), 5, true, 0)
			r, err := l.Peek(ctx, faster.String(), faster)
			must(t, err)
			time.Sleep(r.RetryAfter)
			take(ctx, t, l, faster.String(), faster, 1, true, 0)
		}

		// A refusal stores it, so the old pace gives nothing more back.
		take(ctx, t, l, "slowed", ratelimit.Bucket(10, 10*day, 10), 10, true, 0)
		take(ctx, t, l, "slowed", ratelimit.Bucket(1, 10*day, 10), 1, false, 0)
		db.Exec(t, `UPDATE rowlatch_limits SET decided_at = decided_at - ?`, 11*day.Microseconds())
		if r, err := l.Peek(ctx, "slowed", ratelimit.Bucket(1, 10*day, 10)); r.Remaining != 1 || err != nil {
			t.Errorf("got %+v and %v", r, err)
		}
	})
}

func TestKeysAreBytes(t *testing.T) {
	keys := []string{
		"a", "A", "a ", " a", "a\x00", "\x00", "\xff", "\xfe", "é", "e\u0301", "e", "ß", "ss", "😀", "😁", "NULL", `'); DROP TABLE x; --`, `\x41`, `"{,}"`, "?", "$1",
		"{table}", strings.Repeat("k", 512), strings.Repeat("k", 511) + "K", strings.Repeat("\xff", 512),
	}
	each(t, func(t *testing.T, db *testdb.Target, l *ratelimit.Limiter) {
		other := open(t, db.Open(t).DB)
		for _, key := range keys {
			take(t.Context(), t, l, key, ratelimit.Window(2, day), 1, true, 1)
		}
		for _, key := range keys {
			must(t, l.Refund(t.Context(), key, ratelimit.Window(2, day), 0))
			take(t.Context(), t, other, key, ratelimit.Window(2, day), 1, true, 0)
		}
	})
}

func TestLimitsAtTheirBoundsDoNotOverflow(t *testing.T) {
	const most, century = min(1_000_000_000_000_000, math.MaxInt), 36525 * day
	each(t, func(t *testing.T, _ *testdb.Target, l *ratelimit.Limiter) {
		ctx := t.Context()
		for _, limit := range []ratelimit.Limit{ratelimit.Bucket(1, century, most), ratelimit.Window(most, century)} {
			take(ctx, t, l, limit.String(), limit, most-1, true, 1)
			take(ctx, t, l, limit.String(), limit, 1, true, 0)
			r := take(ctx, t, l, limit.String(), limit, most, false, 0)
			about(t, "RetryAfter", r.RetryAfter, century)
			about(t, "ResetAfter", r.ResetAfter, century)
		}
		for _, limit := range []ratelimit.Limit{ratelimit.Bucket(most, time.Microsecond, most), ratelimit.Window(most, time.Microsecond), ratelimit.Bucket(1e6, time.Second, 1000)} {
			for range 3 {
				r, err := l.Peek(ctx, limit.String(), limit)
				must(t, err)
				take(ctx, t, l, limit.String(), limit, r.Remaining, true, 0)
				time.Sleep(3 * time.Millisecond)
			}
		}
		steady := ratelimit.Bucket(most, century, most)
		take(ctx, t, l, "steady", steady, most, true, 0)
		about(t, "the wait for all", ask(t, l, "steady", steady, most).RetryAfter, century)
	})
}

func ask(t *testing.T, l *ratelimit.Limiter, key string, limit ratelimit.Limit, n int) ratelimit.Result {
	t.Helper()
	r, err := l.AllowN(t.Context(), key, limit, n)
	must(t, err)
	return r
}

func TestBadInput(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target, l *ratelimit.Limiter) {
		ctx, good := t.Context(), ratelimit.Window(3, day)
		refuses := func(want string, err error) {
			t.Helper()
			if err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v, want an error with %q", err, want)
			}
		}
		for _, c := range []struct {
			key   string
			limit ratelimit.Limit
			want  string
		}{
			{"", good, "the key is empty"},
			{strings.Repeat("k", 513), good, "513 bytes"},
			{"k", ratelimit.Limit{}, "the Limit is zero"},
			{"k", ratelimit.Bucket(0, day, 1), "Bucket(0, 24h0m0s, 1): a count"},
			{"k", ratelimit.Bucket(1, day, 0), "a count"},
			{"k", ratelimit.Bucket(-1, day, 1), "a count"},
			{"k", ratelimit.Window(0, day), "Window(0, 24h0m0s): a count"},
			{"k", ratelimit.Window(1, 60), "the period"},
			{"k", ratelimit.Bucket(1, -day, 1), "the period"},
			{"k", ratelimit.Window(1, math.MaxInt64), "the period"},
		} {
			refuses(c.want, second(l.Allow(ctx, c.key, c.limit)))
			refuses(c.want, second(l.Peek(ctx, c.key, c.limit)))
			refuses(c.want, l.Wait(ctx, c.key, c.limit))
			refuses(c.want, l.Refund(ctx, c.key, c.limit, 1))
		}
		refuses("the key is empty", l.Reset(ctx, ""))
		refuses("can never give 4", second(l.AllowN(ctx, "k", good, 4)))
		refuses("negative", second(l.AllowN(ctx, "k", good, -1)))
		refuses("negative", l.Refund(ctx, "k", good, -1))
		if n := db.Int(t, `SELECT count(*) FROM rowlatch_limits`); n != 0 {
			t.Errorf("bad calls made %d rows", n)
		}
		refuses("nil", second(ratelimit.New(nil, ratelimit.Config{})))
		refuses("Config.Schema", second(ratelimit.New(db.DB, ratelimit.Config{Schema: "a\x00"})))
		refuses("need a pool", rowlatch.InTx(ctx, db.DB, func(_ context.Context, tx *rowlatch.DB) error { return second(ratelimit.New(tx, ratelimit.Config{})) }))
	})
}

func second[T any](_ T, err error) error { return err }

func TestSchemaAndMissingTable(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		ctx, schema, one := t.Context(), db.Schema(t), ratelimit.Window(1, day)
		must(t, migrations.Up(ctx, db.SQL, db.Dialect, migrations.Schema(schema)))
		l, err := ratelimit.New(db.DB, ratelimit.Config{Schema: schema})
		must(t, err)
		take(ctx, t, l, "k", one, 1, true, 0)
		take(ctx, t, l, "k", one, 1, false, 0)
		r, err := open(t, db.DB).Allow(ctx, "k", one)
		if r != (ratelimit.Result{}) || err == nil || !strings.Contains(err.Error(), "migrations.Up") || errors.Is(err, rowlatch.ErrUnknownOutcome) {
			t.Errorf("with no table: %+v, %v", r, err)
		}
	}, testdb.NotSQLite)
}
