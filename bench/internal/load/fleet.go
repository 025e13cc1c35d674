// Package load puts contenders under load, measures them and checks that they stay correct.
package load

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/rowlatch/rowlatch/bench/internal/contender"
	"github.com/rowlatch/rowlatch/bench/internal/site"
)

// Shape is the size of a load.
type Shape struct {
	Instances, Keys int
	Pool, Workers   int // for each instance
	// Pieces cuts each turn on spread keys into that many, which alternate with the other
	// contenders' so that all meet the same machine. A piece must be far longer than a call.
	Pieces int
}

// Arena is where contenders meet: a prepared site, and the shape of the load on it.
type Arena struct {
	Site  site.Site
	Admin *sql.DB // for checks
	Shape Shape
}

// Fleet is every instance of one contender, ready for one case.
type Fleet struct {
	arena     Arena
	name      string
	kind      Case
	soldOut   bool
	keys      []contender.Key
	instances []*contender.Instance
	jobs      []contender.Job      // one for each instance in a job case
	locks     []contender.Lock     // likewise in a lock case
	checkouts []contender.Checkout // and in a checkout case
	stock     contender.Stock

	limits     []contender.Limit // one for each instance in a limit case
	statements []*atomic.Int64   // likewise in a flood
	buckets    []bucket          // one for each key
	opened     time.Time

	// watch, if set, is given the work of each turn to run. Calls then leave no latencies, which
	// would count as the contender's memory.
	watch func(work func())
}

// Open sets up a fleet, which the caller must close.
func (a Arena) Open(ctx context.Context, c contender.Contender, kind Case) (*Fleet, error) {
	if c.Tenfold {
		a.Shape.Workers *= 10
	}
	if kind.Alone {
		a.Shape.Instances, a.Shape.Workers = 1, 1
	}
	a.Site.StockKey = newPrefix() + "stock"
	f := &Fleet{arena: a, name: c.Name, kind: kind, soldOut: c.SoldOut, keys: make([]contender.Key, a.Shape.Keys)}
	if kind.Hot && !kind.Cart {
		f.keys = f.keys[:1]
	}
	f.Rename()
	if err := f.setUp(ctx, c); err != nil {
		return nil, errors.Join(fmt.Errorf("set up %s: %w", c.Name, err), f.Close())
	}
	return f, nil
}

func (f *Fleet) setUp(ctx context.Context, c contender.Contender) (err error) {
	shape := f.arena.Shape
	f.jobs = make([]contender.Job, shape.Instances)
	f.locks = make([]contender.Lock, shape.Instances)
	f.checkouts = make([]contender.Checkout, shape.Instances)
	if f.kind.Work == Limit {
		f.limits, f.buckets, f.opened = make([]contender.Limit, shape.Instances), make([]bucket, len(f.keys)), time.Now()
	}
	for i := 0; i < shape.Instances && err == nil; i++ {
		switch in := f.newInstance(); f.kind.Work {
		case Job:
			f.jobs[i], err = c.Job(ctx, in)
		case Lock:
			f.locks[i], err = c.Lock(ctx, in)
		case Checkout:
			f.checkouts[i], err = c.Checkout(ctx, in)
		case Limit:
			if f.kind.Flood {
				f.statements = append(f.statements, in.CountStatements())
			}
			f.limits[i], err = c.Limit(ctx, in)
		}
	}
	if err == nil && f.kind.Work == Checkout {
		f.stock, err = c.OpenStock(ctx, f.newInstance(), f.arena.Admin)
	}
	return err
}

func (f *Fleet) newInstance() *contender.Instance {
	in := contender.NewInstance(f.arena.Site, f.arena.Shape.Pool)
	f.instances = append(f.instances, in)
	return in
}

func newPrefix() string { return "bench:" + rand.Text()[:8] + ":" }

// Rename gives the keys lock names that have never been used. Call it between rounds.
func (f *Fleet) Rename() {
	prefix := newPrefix()
	for i := range f.keys {
		f.keys[i] = contender.Key{ID: int64(i + 1), Name: prefix + strconv.Itoa(i+1)}
	}
	if f.soldOut {
		f.keys[0].ID = site.SoldOut
	}
}

// Close closes every instance.
func (f *Fleet) Close() (err error) {
	for _, in := range f.instances {
		err = errors.Join(err, in.Close())
	}
	return err
}
