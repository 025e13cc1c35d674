package redislock

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/base64"
	"log/slog"
	"slices"
	"time"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/errs"
	"github.com/rowlatch/rowlatch/internal/lease/byvalue"
)

// The errors have the original's texts, for programs and alerts that match them.
var (
	// ErrNotObtained means that Obtain found a key taken, or Refresh found the
	// lock lost. If a wait ran out of time, it is joined with the context's error.
	ErrNotObtained = errs.Sentinel(errs.Locked, "redislock: not obtained")
	// ErrLockNotHeld means that Release found the lock expired, taken or released.
	ErrLockNotHeld = errs.Sentinel(errs.LockLost, "redislock: lock not held")
)

// RedisClient is what takes the place of a Redis client: a pool from pgxdb.Wrap
// or sqldb.Wrap.
type RedisClient = *rowlatch.DB

// Config configures [New]. Its zero value is good.
type Config struct {
	// Schema is where migrations.Up put the tables, if not in the default schema.
	Schema string

	// Owner names this process in the list of leases. The default is host:pid.
	Owner string

	// MaxConns caps the connections that take and release locks, as in
	// lease.Config. The default is 3.
	MaxConns int

	// Also takes the Redis lock of the same name before ours, during a rolling
	// deploy. It is as in lease.Config. Its unlock is called when our lock is
	// released or has expired. Once it calls lost, our lock counts as lost too.
	Also func(ctx context.Context, name string, lost func(cause error)) (unlock func(context.Context) error, err error)

	// Logger is told of trouble in the background. The default is silence.
	Logger *slog.Logger

	// NoPrune keeps the rows of free names, which otherwise go within seconds. It is as in lease.Config.
	NoPrune bool
}

// Options configure one call. A nil *Options is the same as the zero value.
type Options struct {
	// RetryStrategy says when to try again. The default is [NoRetry].
	RetryStrategy RetryStrategy

	// Metadata is stored with the lock, up to 16 KiB.
	Metadata string

	// Token replaces the random proof of ownership, with up to 1 KiB. Keys that
	// are held under the same Token are obtained again, with a new fencing token.
	Token string
}

func (o *Options) orDefaults() Options {
	full := *cmp.Or(o, &Options{})
	full.RetryStrategy = cmp.Or(full.RetryStrategy, NoRetry())
	return full
}

// Client obtains locks. It is safe for concurrent use and needs no closing.
type Client struct{ locks *byvalue.Client }

// New returns a client on db, which must be a pool. It does no I/O. If db or
// config is bad, Obtain returns an error that says why.
func New(db *rowlatch.DB, config Config) *Client {
	return &Client{byvalue.New(db, byvalue.Config(config))}
}

// Obtain is [Client.Obtain] with the zero [Config].
func Obtain(ctx context.Context, db *rowlatch.DB, key string, ttl time.Duration, opt *Options) (*Lock, error) {
	return ObtainMulti(ctx, db, []string{key}, ttl, opt)
}

// ObtainMulti is [Client.ObtainMulti] with the zero [Config].
func ObtainMulti(ctx context.Context, db *rowlatch.DB, keys []string, ttl time.Duration, opt *Options) (*Lock, error) {
	return New(db, Config{}).ObtainMulti(ctx, keys, ttl, opt)
}

// Obtain locks key for ttl, or returns [ErrNotObtained]. Retries end with ctx or,
// if that has no deadline, after ttl. A failure of the database is not retried.
//
// A key is 1 to 512 bytes of UTF-8 with no NUL, and ttl is from a millisecond to
// ten years.
func (c *Client) Obtain(ctx context.Context, key string, ttl time.Duration, opt *Options) (*Lock, error) {
	return c.ObtainMulti(ctx, []string{key}, ttl, opt)
}

// ObtainMulti is [Client.Obtain] for all of up to 1,000 keys, or none.
func (c *Client) ObtainMulti(ctx context.Context, keys []string, ttl time.Duration, opt *Options) (*Lock, error) {
	o := opt.orDefaults()
	r := byvalue.Request{Names: slices.Clone(keys), Value: o.Token, Metadata: o.Metadata, Reenter: o.Token != "", TTL: ttl}
	if r.Value == "" {
		r.Value = randomToken()
	}
	if err := c.locks.Check(r); err != nil {
		return nil, err
	}
	l := &Lock{Client: c, request: r}
	err := c.locks.ReportAcquire(ctx, "redislock.obtain", l.Key(), func(ctx context.Context, out *conn.Outcome) (*byvalue.Lock, error) {
		err := retry(ctx, ttl, o.RetryStrategy, out, func() (again bool, err error) {
			if l.lock, err = c.locks.Acquire(ctx, r); byvalue.Refused(err) {
				return true, ErrNotObtained
			}
			return false, err
		})
		return l.lock, err
	})
	if err != nil {
		return nil, err
	}
	return l, nil
}

// CloseIdleConnections closes now the connections that would close after a few
// idle seconds, for a test that looks for leaks. It waits for the requests under
// way and releases no lock. c remains usable.
func (c *Client) CloseIdleConnections() { c.locks.CloseIdle() }

func randomToken() string {
	var token [16]byte
	_, _ = rand.Read(token[:]) // it never fails
	return base64.RawURLEncoding.EncodeToString(token[:])
}
