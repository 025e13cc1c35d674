package holdtest

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/hold"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
)

func (e env[L, O]) excludes() {
	a, b := e.instance(), e.instance()
	first := e.must(a.Lock(e.ctx, "job"))
	e.is("same locker", e.try(a, "job"), rowlatch.ErrLocked)
	e.is("other locker", e.try(b, "job"), rowlatch.ErrLocked)
	e.is("other name", e.try(b, "other"), nil)
	e.is("Unlock", first.Unlock(e.ctx), nil)

	second := e.must(b.TryLock(e.ctx, "job"))
	e.is("Unlock again", first.Unlock(e.ctx), nil)
	e.is("after the old holder's second Unlock", e.try(a, "job"), rowlatch.ErrLocked)
	e.is("Unlock", second.Unlock(e.ctx), nil)
	if !a.engine.Idle() || !b.engine.Idle() {
		e.Error("a locker still remembers a name")
	}
}

// counter shows first that its workload loses an update if two callers overlap.
func (e env[L, O]) counter() {
	e.db.Exec(e, `CREATE TABLE counter (n BIGINT NOT NULL)`)
	e.db.Exec(e, `INSERT INTO counter VALUES (0)`)
	bump := func(between func()) error {
		var n int64
		if err := e.db.SQL.QueryRowContext(e.ctx, `SELECT n FROM counter`).Scan(&n); err != nil {
			return err
		}
		between()
		_, err := e.db.SQL.ExecContext(e.ctx, e.db.Rewrite(`UPDATE counter SET n = ?`), n+1)
		return err
	}
	e.is("unlocked", bump(func() { e.is("unlocked", bump(func() {}), nil) }), nil)
	if n := e.db.Int(e, `SELECT n FROM counter`); n != 1 {
		e.Fatalf("two overlapping increments gave %d, want 1", n)
	}

	const lockers, workers, rounds = 3, 4, 10
	var wg sync.WaitGroup
	for range lockers {
		l := e.instance()
		for range workers {
			wg.Go(func() {
				for range rounds {
					e.is("Do", l.Do(e.ctx, "n", func(context.Context, L) error { return bump(func() {}) }), nil)
				}
			})
		}
	}
	wg.Wait()
	if n := e.db.Int(e, `SELECT n FROM counter`); n != 1+lockers*workers*rounds {
		e.Errorf("the counter is %d, want %d", n, 1+lockers*workers*rounds)
	}
}

func (e env[L, O]) names() {
	long := strings.Repeat("x", 299)
	lockers := [...]instance[L, O]{e.instance(), e.instance()}
	names := []string{
		"Job", "job", "job ", "jöb", "锁:库存", "🔒", long + "a", long + "b",
		`'"; */ \ % _ ? $1`, strings.Repeat("y", hold.MaxName),
	}
	for i, name := range names {
		e.must(lockers[i%2].TryLock(e.ctx, name))
	}
	for i, name := range names {
		e.is(name, e.try(lockers[1-i%2], name), rowlatch.ErrLocked)
	}
}

func (e env[L, O]) badInput() {
	l := e.instance()
	for want, err := range map[string]error{
		"is empty":      e.try(l, ""),
		"limit is 512":  e.try(l, strings.Repeat("x", hold.MaxName+1)),
		"no NUL":        e.try(l, "a\x00b"),
		"UTF-8":         e.try(l, "\xff"),
		"no names":      failure(l.LockAll(e.ctx, nil)),
		"limit is 1000": failure(l.LockAll(e.ctx, make([]string, hold.MaxNames+1))),
		"is nil":        l.Do(e.ctx, "job", nil),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			e.Errorf("got %v, want an error with %q", err, want)
		}
	}
}

func (e env[L, O]) lockAll() {
	a, b := e.instance(), e.instance()
	middle := e.must(b.Lock(e.ctx, "2"))
	e.is("one is taken", failure(a.LockAll(e.ctx, []string{"3", "2", "1"}, e.Wait(20*time.Millisecond))), rowlatch.ErrLocked)
	e.is("none was kept", errors.Join(e.try(b, "1"), e.try(b, "3")), nil)
	e.is("Unlock", middle.Unlock(e.ctx), nil)

	all := e.must(a.LockAll(e.ctx, []string{"3", "1", "2", "1"}))
	for _, name := range []string{"1", "2", "3"} {
		e.is(name, e.try(b, name), rowlatch.ErrLocked)
	}
	e.is("Unlock", all.Unlock(e.ctx), nil)

	var wg sync.WaitGroup
	for i, names := range [][]string{{"1", "2", "3"}, {"3", "2", "1"}, {"3", "1"}, {"2", "3"}} {
		l := [...]instance[L, O]{a, b}[i%2]
		wg.Go(func() {
			for range 10 {
				held, err := l.LockAll(e.ctx, names)
				if err == nil {
					err = held.Unlock(e.ctx)
				}
				e.is("opposite orders", err, nil)
			}
		})
	}
	wg.Wait()
}

func (e env[L, O]) reentry() {
	l := e.instance()
	var kept context.Context
	e.is("Do", l.Do(e.ctx, "outer", func(ctx context.Context, _ L) error {
		kept = context.WithoutCancel(ctx)
		return l.Do(ctx, "inner", func(ctx context.Context, inner L) error {
			e.is("outer again", failure(l.Lock(ctx, "outer")), hold.ErrReentered)
			e.is("inner again", failure(l.LockAll(inner.Context(), []string{"a", "inner"})), hold.ErrReentered)
			return nil
		})
	}), nil)
	e.must(l.Lock(kept, "outer"))
}

// smallPool holds more locks than the pool has connections, each holder running a query.
func (e env[L, O]) smallPool() {
	e.db.Exec(e, `CREATE TABLE done (id BIGINT PRIMARY KEY)`)
	pool := e.db.Open(e, testdb.Size(2))
	l := e.on(pool.DB, nil)
	const n = 12
	var holding, wg sync.WaitGroup
	holding.Add(n)
	for i := range 2 * n { // the second half wait for the first
		wg.Go(func() {
			arrive := func() {}
			if i < n {
				arrive = sync.OnceFunc(holding.Done)
				defer arrive()
			} else {
				holding.Wait()
			}
			e.is("Do", l.Do(e.ctx, strconv.Itoa(i%n), func(ctx context.Context, _ L) error {
				arrive()
				holding.Wait()
				return rowlatch.Table{Name: "done"}.Insert(ctx, pool.DB, rowlatch.Set("id", i))
			}), nil)
		})
	}
	wg.Wait()
}
