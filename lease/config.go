package lease

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/rowlatch/rowlatch/internal/lease/store"
)

const (
	defaultTTL = 15 * time.Second
	minTTL     = 10 * time.Millisecond
)

// Config configures a [Locker]. The zero value is good.
type Config struct {
	// TTL is how long a lease outlives the last word from its holder. A short one
	// frees the leases of a dead process sooner, and a long one rides out longer
	// pauses and outages. The default is 15 seconds, and the least is 10 ms.
	TTL time.Duration

	// MaxHold is the default for the option [MaxHold]. Zero is no limit.
	MaxHold time.Duration

	// GuardTimeout is how long a transaction may sit idle after a
	// [Lock.Guard] or [Lock.Check] before its session is ended. Such a transaction
	// holds off the next holder, so this bounds the harm of a frozen process. The
	// default is the lease's TTL, or one second if that is more. A negative value
	// sets no limit. A shorter limit of the session's own is kept. On MySQL and
	// MariaDB the session is ended only when another caller wants the lease.
	GuardTimeout time.Duration

	// Schema is where migrations.Up put the tables, if not in the default schema.
	Schema string

	// Owner names this process in [Locker.List], in at most 255 bytes. The
	// default is host:pid.
	Owner string

	// MaxConns caps the locker's connections, which serve any number of leases.
	// The default is 3, and the most is 10,000. They are dialled beside a pgx pool.
	// From a database/sql pool they are borrowed, up to half of it. One is kept while
	// any lease is being renewed, and the others are closed after a few idle seconds.
	MaxConns int

	// MaxHeld caps the names that are held or being asked of the server. Past it,
	// calls fail at once. Zero is no limit.
	MaxHeld int

	// Also takes the lock of the same name in another system, such as Redis,
	// before ours, and releases it after ours. While a rolling deploy runs both
	// kinds of instance, they then exclude each other.
	//
	// It makes one attempt, bounded by ctx, and returns an error that matches
	// [rowlatch.ErrLocked] if that lock is taken; the locker does the waiting.
	// Until unlock is called it keeps that lock alive, and calls lost if it
	// cannot, which ends the hold's context.
	Also func(ctx context.Context, name string, lost func(cause error)) (unlock func(context.Context) error, err error)

	// Logger is told of lost leases, failed renewals and other trouble in the
	// background. The default is silence.
	Logger *slog.Logger

	// NoPrune stops this locker from deleting, in the background, the rows of names that
	// have been free for five seconds. If every locker has it, each name ever leased keeps
	// its row until [Locker.Prune].
	NoPrune bool
}

// An Option configures one call.
type Option func(*options)

type options struct {
	ttl, minHold, maxHold time.Duration
	wait                  *time.Duration
	slots                 int
	manual                bool
	metadata              string
	secret                []byte
}

// Wait gives up with [rowlatch.ErrLocked] after waiting d for other holders.
// There is always one attempt, even if d is zero or less. Without Wait, a call
// waits for as long as its context lasts. Calls that only try ignore it.
func Wait(d time.Duration) Option { return func(o *options) { o.wait = &d } }

// TTL replaces [Config.TTL] for one lease.
func TTL(d time.Duration) Option { return func(o *options) { o.ttl = d } }

// MaxHold ends the hold, as lost, just before it has lasted d, and renews the
// lease no further. It keeps work that hangs in a healthy process from holding a
// name for ever. Zero is no limit.
func MaxHold(d time.Duration) Option { return func(o *options) { o.maxHold = d } }

// MinHold keeps the name from everybody until d after it was acquired, even if
// its holder unlocks or dies before then. [Locker.Break] ends it. For a job
// that is to run once for each tick of a schedule, use [Locker.Once] instead.
func MinHold(d time.Duration) Option { return func(o *options) { o.minHold = d } }

// Slots makes the name a semaphore for n holders, from 1 to 1,000. [Lock.Slot]
// says which one a holder has. While any slot is held, a call with another count
// is an error; no Slots counts as 1.
func Slots(n int) Option { return func(o *options) { o.slots = n } }

// NoRenew turns automatic renewal off: the lease ends after its TTL, unless
// [Lock.Extend] is called. A holder that lets it run out need not unlock.
func NoRenew() Option { return func(o *options) { o.manual = true } }

// Metadata stores up to 16 KiB with the lease, for [Locker.Holder] and
// [Locker.List] to show: a leader's address, or a job's id.
func Metadata(text string) Option { return func(o *options) { o.metadata = text } }

// options returns the checked options of one call.
func (c *Config) options(opts []Option) (options, error) {
	o := options{ttl: cmp.Or(c.TTL, defaultTTL), maxHold: c.MaxHold, slots: 1}
	for _, opt := range opts {
		if opt != nil {
			opt(&o)
		}
	}
	if err := store.CheckTTL(o.ttl, minTTL); err != nil {
		return o, err
	}
	if o.maxHold != 0 {
		if o.maxHold < minTTL {
			return o, fmt.Errorf("rowlatch: MaxHold is %v, and must be 0 for no limit or at least %v", o.maxHold, minTTL)
		}
		o.ttl = min(o.ttl, o.maxHold)
	}
	if err := store.CheckMetadata(len(o.metadata)); err != nil { // before it is copied
		return o, err
	}
	// The other limits do not depend on the name.
	r := o.request([]string{"name"})
	return o, r.Check()
}

func (o *options) request(names []string) store.Request {
	r := store.Request{Names: names, Slots: o.slots, TTL: o.ttl, MinHold: o.minHold, Secret: o.secret}
	if o.metadata != "" {
		r.Metadata = []byte(o.metadata)
	}
	return r
}
