// Package contender holds the things that the benchmarks compare: rowlatch, the lock servers'
// clients, and hand-written SQL.
package contender

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/bench/internal/site"
	"github.com/rowlatch/rowlatch/internal/testkit/servers"
	"github.com/rowlatch/rowlatch/ratelimit"
)

// ErrNoLock marks a failure to get a lock, after which a job has certainly written nothing.
var ErrNoLock = errors.New("got no lock")

// Key is a row of [site.Counters] or an item of [site.Products], and the name of its lock.
type Key struct {
	ID   int64
	Name string
}

// Job adds one to the key's counter.
type Job func(ctx context.Context, key Key) error

// Lock runs held while it holds the key's lock.
type Lock func(ctx context.Context, key Key, held func() error) error

// Contender is one way to do a job, to hold a lock, to check out or to limit a rate, or several of these.
type Contender struct {
	Name  string       // for flags
	Label string       // for readers
	Ours  bool         // part of rowlatch
	Needs servers.Kind // a server besides the database, if any

	// Each sets up one instance, or is nil.
	Job      func(context.Context, *Instance) (Job, error)
	Lock     func(context.Context, *Instance) (Lock, error)
	Checkout func(context.Context, *Instance) (Checkout, error)
	Limit    func(context.Context, *Instance) (Limit, error)

	// These change the load, so that one round can compare a contender with itself.
	SoldOut bool // it asks for the item that has no stock
	Tenfold bool // it has ten times the workers

	stock openStock // nil for [site.Products]
}

// OutOfStock returns the contender that asks for the item that has no stock.
func (c Contender) OutOfStock() Contender {
	c.Name, c.Label, c.SoldOut = c.Name+"-soldout", c.Label+", sold out", true
	return c
}

// TimesTen returns the contender with ten times the workers.
func (c Contender) TimesTen() Contender {
	c.Name, c.Label, c.Tenfold = c.Name+"-x10", c.Label+", 10 times the workers", true
	return c
}

// Those that also run under a changed load.
var (
	apply        = Contender{Name: "apply", Label: "Apply", Ours: true, Checkout: checkout(direct, applySale(site.Products))}
	groupedApply = Contender{Name: "grouped", Label: "Apply, grouped", Ours: true, Checkout: checkout(grouped(direct), applySale(site.Products))}
	lua          = Contender{Name: "lua", Label: "Redis Lua, then INSERT", Needs: servers.Redis, Checkout: luaCheckout, stock: stockInRedis}
)

// All lists the contenders in the order of the tables.
var All = []Contender{
	{Name: "store", Label: "Store.Update", Ours: true, Job: job(direct, storeCall(false))},
	{Name: "coalesce", Label: "Store.Update, Coalesce", Ours: true, Job: job(direct, storeCall(true))},
	{Name: "add", Label: "Table.Update, Add and AtLeast", Ours: true, Job: job(direct, addCall)},
	{Name: "grouped-store", Label: "Store.Update, grouped", Ours: true, Job: job(grouped(direct), storeCall(false))},
	{Name: "grouped-add", Label: "Table.Update, grouped", Ours: true, Job: job(grouped(direct), addCall)},
	{Name: "wrapped", Label: "Store.Update, wrapped transaction", Ours: true, Job: wrapped(storeCall(false))},
	{Name: "wrapped-add", Label: "Table.Update, wrapped transaction", Ours: true, Job: wrapped(addCall)},
	{Name: "granted", Label: "Store.Update, least grants", Ours: true, Job: job(granted, storeCall(false))},
	{Name: "granted-coalesce", Label: "Store.Update, Coalesce, least grants", Ours: true, Job: job(granted, storeCall(true))},
	{Name: "granted-add", Label: "Table.Update, least grants", Ours: true, Job: job(granted, addCall)},
	{Name: "granted-grouped-store", Label: "Store.Update, grouped, least grants", Ours: true, Job: job(grouped(granted), storeCall(false))},
	{Name: "granted-grouped-add", Label: "Table.Update, grouped, least grants", Ours: true, Job: job(grouped(granted), addCall)},
	apply,
	apply.OutOfStock(),
	groupedApply,
	groupedApply.OutOfStock(),
	groupedApply.TimesTen(),
	{Name: "grouped-sql", Label: "Apply, grouped, database/sql", Ours: true, Checkout: checkout(grouped(standard), applySale(site.Products))},
	{
		Name: "grouped-check", Label: "Apply, grouped, with a CHECK", Ours: true,
		Checkout: checkout(grouped(direct), applySale(site.CheckedProducts)), stock: stockIn(site.CheckedProducts),
	},
	{Name: "idempotent", Label: "idempotency.Apply, grouped", Ours: true, Checkout: checkout(grouped(direct), idempotentSale)},
	{Name: "intx", Label: "InTx", Ours: true, Checkout: checkout(direct, inTxSale)},
	{Name: "do", Label: "idempotency.Do", Ours: true, Checkout: checkout(direct, doSale)},
	{Name: "granted-apply", Label: "Apply, least grants", Ours: true, Checkout: checkout(granted, applySale(site.Products))},
	{Name: "granted-grouped", Label: "Apply, grouped, least grants", Ours: true, Checkout: checkout(grouped(granted), applySale(site.Products))},
	{Name: "advisory", Label: "advisory", Ours: true, Lock: advisoryLock},
	{Name: "lease", Label: "lease", Ours: true, Lock: leaseLock},
	{Name: "ratelimit", Label: "ratelimit", Ours: true, Limit: rateLimit(ratelimit.Config{})},
	{Name: "volatile", Label: "ratelimit, Volatile", Ours: true, Limit: rateLimit(ratelimit.Config{Volatile: true})},
	{Name: "redis-rate", Label: "redis_rate", Needs: servers.Redis, Limit: redisRateLimit},
	{Name: "redsync", Label: "redsync", Needs: servers.Redis, Job: under(redsyncLock), Lock: redsyncLock, Checkout: redsyncCheckout},
	lua,
	lua.TimesTen(),
	{Name: "redislock", Label: "redislock", Needs: servers.Redis, Job: under(redislockLock), Lock: redislockLock},
	{Name: "etcd", Label: "etcd", Needs: servers.Etcd, Job: under(etcdLock), Lock: etcdLock},
	{Name: "for-update", Label: "SELECT FOR UPDATE", Job: forUpdateJob},
	{Name: "cas", Label: "CAS loop", Job: casJob},
	{Name: "update", Label: "bare UPDATE", Job: updateJob},
}

// Named returns those of [All] that have one of the names.
func Named(names ...string) []Contender {
	return slices.DeleteFunc(slices.Clone(All), func(c Contender) bool { return !slices.Contains(names, c.Name) })
}

// Instance stands for one process of a service. It shares nothing with another but the servers.
type Instance struct {
	site     site.Site
	poolSize int
	closers  []func() error

	statements *atomic.Int64 // nil unless they are counted
}

// NewInstance returns an instance that may open poolSize connections to the database.
func NewInstance(s site.Site, poolSize int) *Instance { return &Instance{site: s, poolSize: poolSize} }

func (in *Instance) onClose(closer func() error) { in.closers = append(in.closers, closer) }

func (in *Instance) sqlPool() (*sql.DB, error) {
	open := in.site.Admin
	if in.statements != nil && in.site.Dialect == rowlatch.MySQL {
		open = in.countedMySQL
	}
	db, err := open()
	if err != nil {
		return nil, err
	}
	db.SetMaxOpenConns(in.poolSize)
	db.SetMaxIdleConns(in.poolSize)
	in.onClose(db.Close)
	return db, nil
}

// Close closes everything that contenders opened on the instance.
func (in *Instance) Close() (err error) {
	for _, closer := range slices.Backward(in.closers) {
		err = errors.Join(err, closer())
	}
	in.closers = nil
	return err
}

// under makes a job of a plain read and write under a lock. It holds no connection while it waits.
func under(open func(context.Context, *Instance) (Lock, error)) func(context.Context, *Instance) (Job, error) {
	return func(ctx context.Context, in *Instance) (Job, error) {
		lock, err := open(ctx, in)
		if err != nil {
			return nil, err
		}
		job, err := Unguarded(ctx, in)
		return func(ctx context.Context, key Key) error {
			return lock(ctx, key, func() error { return job(ctx, key) })
		}, err
	}
}

func noLock(err error) error { return fmt.Errorf("%w: %w", ErrNoLock, err) }
