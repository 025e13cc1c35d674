package idempotency

import (
	"database/sql"
	"fmt"
	"time"

	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/dialect"
	"github.com/rowlatch/rowlatch/internal/errs"
)

// An Option configures a call. A call ignores the options that do not concern
// it, so one list can serve them all.
type Option func(*options)

type options struct {
	schema               string
	retention, wait, ttl time.Duration
	isolation            sql.IsolationLevel
	noPrune              bool
	sql                  *backend
}

// Schema says where the table is: the name that migrations.Schema was given.
// The default is the connection's own schema.
func Schema(name string) Option { return func(o *options) { o.schema = name } }

// Retention sets how long a result is replayed, from the moment it is stored
// and by the database's clock. It must outlast your clients' retries: a repeat
// that comes later does the work again. The default is 24 hours and the most is
// 100 years.
func Retention(d time.Duration) Option { return func(o *options) { o.retention = d } }

// Wait sets how long a duplicate waits for the call that has its key, before it
// fails with [ErrInProgress]. The default is 5 seconds and the most is 24 hours.
// Zero does not wait, except for up to a second for an expired key, which may be being pruned.
func Wait(d time.Duration) Option { return func(o *options) { o.wait = d } }

// TTL sets how long a claim from [Begin] holds off other calls, by the
// database's clock. Make it longer than the work can take. After a crash the
// key is unusable for this long. The default is one minute.
func TTL(d time.Duration) Option { return func(o *options) { o.ttl = d } }

// Isolation sets the level of the transaction that [Do] begins, as
// [rowlatch.Isolation] does for [rowlatch.InTx]. The default is the server's.
func Isolation(level sql.IsolationLevel) Option { return func(o *options) { o.isolation = level } }

// NoPrune keeps a call from starting the deletion of expired keys in the background.
// If every call has it, the table grows until you call [Prune].
func NoPrune() Option { return func(o *options) { o.noPrune = true } }

const (
	day     = 24 * time.Hour
	century = 36525 * day
)

func configure(h *conn.Handle, opts []Option) (options, error) {
	o := options{retention: day, wait: 5 * time.Second, ttl: time.Minute}
	for _, opt := range opts {
		if opt != nil {
			opt(&o)
		}
	}
	if err := h.Err(); err != nil {
		return o, err
	}
	for _, c := range [...]struct {
		name               string
		value, least, most time.Duration
	}{
		{"Retention", o.retention, time.Millisecond, century},
		{"TTL", o.ttl, time.Millisecond, century},
		{"Wait", o.wait, 0, day},
	} {
		if c.value < c.least || c.value > c.most {
			return o, fmt.Errorf("rowlatch: idempotency.%s(%v): it must be from %v to %v", c.name, c.value, c.least, c.most)
		}
	}
	o.sql = dialect.Pick(h.Dialect(), &postgres, &mysql, &sqlite)
	if err := conn.CheckIsolation("idempotency.Isolation", o.isolation); err != nil || o.schema == "" {
		return o, err
	}
	return o, errs.Wrap("idempotency.Schema", h.Dialect().CheckName(o.schema))
}
