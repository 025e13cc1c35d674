package byvalue

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"time"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/hold"
	"github.com/rowlatch/rowlatch/internal/lease/store"
	"github.com/rowlatch/rowlatch/internal/usercode"
)

// RequestTimeout stands in for a Redis client's read timeout, on which code that
// passes no deadline relies.
const RequestTimeout = 10 * time.Second

// maxListed is the most names in a request, with their repeats.
const maxListed = 100 * hold.MaxNames

// Config is the underlying type of Config in both public packages.
type Config struct {
	Schema   string
	Owner    string
	MaxConns int
	Also     hold.Also
	Logger   *slog.Logger
	NoPrune  bool
}

// Client takes locks in one database. It is cheap to make and needs no closing.
type Client struct {
	db     *conn.Handle
	config store.Config // with no logger, so that clients which differ only in that share a store
	log    *slog.Logger
	err    error // of bad arguments to New
	also   alsoLocks
}

// New returns a client. If its arguments are bad, every request says so.
func New(db *rowlatch.DB, config Config) *Client {
	c := &Client{db: (*conn.Handle)(db), log: usercode.Logger(config.Logger)}
	c.also = alsoLocks{client: c, lock: config.Also, held: map[alsoKey]*alsoLock{}}
	c.config = store.Config{Schema: config.Schema, Owner: config.Owner, MaxConns: config.MaxConns, NoPrune: config.NoPrune}
	_, c.err = store.New(c.db, c.config)
	return c
}

// Report runs fn as an operation on the named lock, for the observer. fn may count its attempts in out.
func (c *Client) Report(ctx context.Context, op, name string, fn func(ctx context.Context, out *conn.Outcome) error) error {
	out := conn.Outcome{Attempts: 1}
	return c.db.Report(ctx, conn.Operation{Name: op, Lock: name}, &out, func(ctx context.Context) error { return fn(ctx, &out) })
}

// ReportAcquire is [Client.Report] for an fn that returns the lock it has taken, or an error. If the
// observer then panics, the caller never learns of the lock, which is therefore released.
func (c *Client) ReportAcquire(ctx context.Context, op, name string, fn func(ctx context.Context, out *conn.Outcome) (*Lock, error)) error {
	var unknown *Lock
	defer func() {
		if unknown != nil {
			_ = unknown.Release(context.WithoutCancel(ctx)) // or else it runs out
		}
	}()
	err := c.Report(ctx, op, name, func(ctx context.Context, out *conn.Outcome) (err error) {
		unknown, err = fn(ctx, out)
		return err
	})
	unknown = nil
	return err
}

// Request describes a lock.
type Request struct {
	Names           []string // in any order, with or without repeats
	Value, Metadata string
	// Reenter also takes names that are held under the same Value.
	Reenter bool
	TTL     time.Duration
	// Drift is how long before its expiry the holder stops trusting the lock.
	Drift time.Duration
}

func (r Request) lease() store.Request {
	lr := store.Request{Names: r.Names, Slots: 1, TTL: r.TTL, Secret: []byte(r.Value), Reenter: r.Reenter}
	if len(r.Names) <= maxListed { // or else they are refused unread
		lr.Names = slices.Compact(slices.Sorted(slices.Values(r.Names)))
	}
	if r.Metadata != "" {
		lr.Metadata = []byte(r.Metadata)
	}
	return lr
}

// Check returns the error that no retry of r can get past.
func (c *Client) Check(r Request) error {
	if c.err != nil {
		return c.err
	}
	lr := r.lease()
	return lr.Check()
}

// Acquire makes one attempt at all of r's names. If one is taken, here or in the
// system of Config.Also, the error matches rowlatch.ErrLocked.
func (c *Client) Acquire(ctx context.Context, r Request) (*Lock, error) {
	l, lr := c.ByValue(r), r.lease()
	lr.Logger = c.log
	err := c.use(ctx, func(ctx context.Context, s *store.Store) error {
		also, err := c.also.pin(ctx, lr.Names, r.Value)
		var g *store.Grant
		defer func() { c.also.unpin(also, g, r.TTL) }()
		if err != nil {
			return err
		}
		if g, err = s.Acquire(ctx, lr); err == nil {
			l.also = also
			l.begin(s, g, r.TTL, g.Sent.Add(r.TTL-r.Drift))
		}
		return err
	})
	if err != nil {
		return nil, hold.Wrap(l.Name(), err)
	}
	return l, nil
}

// ByValue returns the lock that somebody may hold under r's value. It does no I/O.
func (c *Client) ByValue(r Request) *Lock {
	return &Lock{client: c, names: r.lease().Names, value: r.Value, metadata: r.Metadata, drift: r.Drift}
}

// Refused reports whether err is the server's answer that the lock is another's
// or nobody's, rather than a failure.
func Refused(err error) bool { return errors.Is(err, rowlatch.ErrLocked) || store.IsGone(err) }

// Free reports whether err says that nobody has the lock.
func Free(err error) bool {
	return errors.Is(err, store.ErrExpired) || errors.Is(err, store.ErrReleased)
}
