package store

import (
	"bytes"
	"cmp"
	"context"
	"database/sql"
	"encoding/binary"
	"time"

	"github.com/rowlatch/rowlatch/internal/conn"
)

// A scheduled job is a lease and, in a table of its own, the last tick that has succeeded.
// That tick is written only under the row lock of a lease that is still held. So
// what the next holder reads is final, and stays so until that holder writes.

// Job is the state of a scheduled job at one moment.
type Job struct {
	Now time.Time // by the server's clock
	// Last is the last tick that has succeeded, or the zero time.
	Last time.Time
	// Held is set if somebody has the lease. Leaving is set too if that holder came for a tick
	// that is done: it has nothing to run, or has just run it, and is about to release.
	Held, Leaving bool
}

// Done reports whether tick or a later one has succeeded. Ticks count in microseconds.
func (j Job) Done(tick time.Time) bool {
	return !j.Last.IsZero() && j.Last.UnixMicro() >= tick.UnixMicro()
}

// TickAt returns the latest multiple of period since 1970 that is not after now.
func TickAt(now time.Time, period time.Duration) time.Time {
	return time.Unix(0, 0).UTC().Add(time.Duration(now.UnixNano()).Truncate(period))
}

// The secret of a lease that is taken for a tick is tickMark, 16 random bytes so that nobody can know it, and the tick.
const (
	tickMark       = "\x00tick"
	tickSecretSize = len(tickMark) + 16 + 8
)

// TickSecret returns the [Request.Secret] by which others can tell that a holder came for tick.
func TickSecret(tick time.Time) []byte {
	return binary.BigEndian.AppendUint64(append([]byte(tickMark), newID()...), uint64(tick.UnixMicro())) //nolint:gosec // tickOf restores the sign
}

func tickOf(secret []byte) (time.Time, bool) {
	if len(secret) != tickSecretSize || !bytes.HasPrefix(secret, []byte(tickMark)) {
		return time.Time{}, false
	}
	return time.UnixMicro(int64(binary.BigEndian.Uint64(secret[tickSecretSize-8:]))), true //nolint:gosec // as above
}

// Job reads the named job in one statement. It uses the store's own connections,
// since the hooks of a pool could lead another to the tables of another tenant.
func (s *Store) Job(ctx context.Context, name string) (Job, error) {
	var job Job
	err := s.retry(ctx, func(ctx context.Context, c *session) (err error) {
		job, err = c.readJob(ctx, name)
		return err
	})
	switch {
	case err == nil:
		return job, nil
	case ctx.Err() != nil:
		return Job{}, conn.Cancelled(ctx) // a read has no outcome to be in doubt about
	}
	return Job{}, err
}

func (c *session) readJob(ctx context.Context, name string) (Job, error) {
	var now int64
	var last, expires sql.NullInt64
	var secret []byte
	q := c.query("SELECT " + c.now + ", t.tick, l.expires_at, l.secret FROM (SELECT 1 AS one) one").
		sql(" LEFT JOIN " + c.ticks + " t ON t.name = ").text(name).
		sql(" LEFT JOIN " + c.leases + " l ON l.slot = 0 AND l.name = ").text(name)
	if _, err := c.db.Read(ctx, q.Query(), conn.Into(&now, &last, &expires, &secret)); err != nil {
		return Job{}, err
	}
	job := Job{Now: time.UnixMicro(now).UTC(), Held: expires.Int64 > now}
	if last.Valid {
		job.Last = time.UnixMicro(last.Int64).UTC()
	}
	wanted, known := tickOf(secret)
	job.Leaving = job.Held && known && job.Done(wanted)
	return job, checkClock(now)
}

// RecordTick durably notes that tick has succeeded under g, which has one name, unless a later
// tick has. If g is no longer held it notes nothing, and returns a [GoneError]. It is safe to repeat.
func (s *Store) RecordTick(ctx context.Context, g *Grant, tick time.Time) error {
	var gone error
	err := s.retry(ctx, func(ctx context.Context, c *session) error {
		err := c.transact(c, ctx, func(ctx context.Context, tx *conn.Handle) error {
			// The lease's row is locked last, so that a wait for the tick's row holds up no renewal.
			if err := c.putTick(ctx, tx, g.Names[0], tick.UnixMicro()); err != nil {
				return err
			}
			return c.lockHeld(ctx, tx, g)
		})
		if IsGone(err) { // it is no fault of the connection's
			gone, err = err, nil
		}
		return err
	})
	if err != nil {
		return err
	}
	return gone
}

// putTick writes a tick that is already there again, so that a repeat also waits for the disk and the standbys.
func (c *session) putTick(ctx context.Context, tx *conn.Handle, name string, tick int64) error {
	create := c.query(c.insert + c.ticks + " (name, tick, finished_at) VALUES (").text(name).sql(", ").int(tick).sql(", 0)" + c.insertEnd)
	if err := tx.Exec(ctx, create.Query()); err != nil {
		return err
	}
	advance := c.query("UPDATE " + c.ticks + " SET finished_at = " + c.dialect.Clock + ", tick = ").int(tick)
	return tx.Exec(ctx, advance.sql(" WHERE name = ").text(name).sql(" AND tick <= ").int(tick).Query())
}

// lockHeld keeps g's one name from being taken over until tx ends, or returns a [GoneError].
func (c *session) lockHeld(ctx context.Context, tx *conn.Handle, g *Grant) error {
	keys := g.keys()
	locked, err := c.fetch(ctx, tx, keys, lockExpiry)
	if row, found := locked[keys[0]]; err != nil || found {
		return cmp.Or(err, row.heldBy(g.Holder))
	}
	seen, err := c.fetch(ctx, tx, keys, unlocked)
	return cmp.Or(err, seen[keys[0]].heldBy(g.Holder), errBusy)
}

// Closed returns a channel that is closed by [Store.Close].
func (s *Store) Closed() <-chan struct{} { return s.ctx.Done() }
