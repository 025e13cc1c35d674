package store

import (
	"context"
	"encoding/hex"
	"errors"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/dedicated"
	"github.com/rowlatch/rowlatch/internal/stmt"
)

var postgres = backend{
	setUp: (*session).setUpPostgres, transact: (*session).transactPostgres, change: (*session).changePostgres,
	join: (*session).joinPostgres, takePlain: (*session).takePostgres, prunePlain: (*session).prunePostgres, guard: (*Guard).onPostgres,
	pruneSpan:  5 * batchWeight,
	locks:      [...]string{lockExpiry: " FOR NO KEY UPDATE OF l SKIP LOCKED", lockHolder: " FOR UPDATE OF l SKIP LOCKED"},
	deleteFrom: "DELETE FROM %s AS l WHERE ", insert: "INSERT INTO ", insertEnd: " ON CONFLICT DO NOTHING",
	overwrite: " ON CONFLICT (name, {key}) DO UPDATE SET ", proposed: "excluded.{column}",
}

func (c *session) setUpPostgres(ctx context.Context, d *dedicated.Conn) error {
	c.filled = map[string]string{}
	pooled, err := d.Pooled(ctx)
	if err == nil && !pooled { // behind a pooler, settings would reach other clients
		return c.exec(ctx, postgresSettings)
	}
	if err != nil && !errors.Is(err, errors.ErrUnsupported) {
		return err
	}
	_, err = c.db.Read(ctx, stmt.Text(`SELECT current_setting('transaction_isolation') <> 'read committed'`), conn.Into(&c.needsTx))
	return err
}

func (c *session) transactPostgres(ctx context.Context, fn conn.TxFunc) error {
	return c.db.Transact(ctx, conn.TxOptions{ReadCommitted: true, Attempts: 1}, func(ctx context.Context, tx *conn.Handle) error {
		if err := tx.Exec(ctx, stmt.Text(postgresTxSettings)); err != nil {
			return err
		}
		return fn(ctx, tx)
	})
}

// fill names the tables in one of the statements of postgres_sql.go.
func (c *session) fill(text string, args ...any) stmt.Query {
	filled, ok := c.filled[text]
	if !ok {
		filled = strings.NewReplacer("{leases}", c.leases, "{waiters}", c.waiters, "{now}", c.dialect.Clock,
			"{floor}", "decode('"+hex.EncodeToString([]byte(floorName))+"', 'hex')").Replace(text)
		c.filled[text] = filled
	}
	return stmt.Text(filled, args...)
}

func (c *session) takePostgres(ctx context.Context, takes []*take) (semaphores []*take, err error) {
	text := takeSkippingSQL
	if slices.ContainsFunc(takes, func(t *take) bool { return t.ticket.Since != skipsLine }) {
		text = takeSQL
	}
	q := c.fill(text,
		column(takes, func(t *take) []byte { return []byte(t.Names[0]) }),
		column(takes, func(t *take) []byte { return t.holder }),
		column(takes, func(t *take) []byte { return t.ticket.ID }),
		column(takes, func(t *take) int64 { return t.ticket.Since }),
		column(takes, func(t *take) int64 { return micros(t.life()) }),
		column(takes, func(t *take) int64 { return micros(t.MinHold) }),
		column(takes, func(t *take) []byte { return t.Secret }),
		column(takes, func(t *take) []byte { return t.Metadata }),
		c.owner)
	err = c.write(ctx, q, func(row conn.Row) error {
		var n, token, slots, expiresAt, ahead, now int64
		if err := row.Scan(&n, &token, &slots, &expiresAt, &ahead, &now, new(string)); err != nil {
			return err
		}
		t := takes[n-1]
		t.token, t.Ahead, t.Now, t.Left = token, int(ahead), now, MaxTTL
		switch {
		case token != 0:
			t.outcome = granted
		case slots == 0:
			t.outcome = resized
		case slots > 1:
			semaphores = append(semaphores, t)
		case expiresAt > now:
			t.outcome, t.Left = blocked, time.Duration(expiresAt-now)*time.Microsecond
		case ahead > 0:
			t.outcome = blocked
		}
		return nil
	})
	return semaphores, err
}

func (c *session) changePostgres(ctx context.Context, batch []*op) error {
	text := releaseQuietSQL
	if batch[0].kind == kindRenew {
		text = renewSQL
	} else if slices.ContainsFunc(batch, func(o *op) bool { return o.change.semaphore }) {
		text = releaseSlotsSQL
	} else if slices.ContainsFunc(batch, func(o *op) bool { return !o.change.quiet }) {
		text = releaseSQL
	}
	q := c.fill(text,
		column(batch, func(o *op) []byte { return []byte(o.change.Name) }),
		column(batch, func(o *op) int64 { return int64(o.change.Slot) }),
		column(batch, func(o *op) []byte { return o.change.holder }),
		column(batch, func(o *op) int64 { return micros(o.change.ttl) }),
		column(batch, func(o *op) bool { return o.change.exact }),
		column(batch, func(o *op) bool { return o.change.quiet }))
	return c.write(ctx, q, func(row conn.Row) error {
		var n int64
		var changed bool
		var r Row
		if err := row.Scan(&n, &changed, &r.Holder, (*int64)(&r.State), &r.ExpiresAt, &r.Now, new(string), new(int64)); err != nil {
			return err
		}
		if o := batch[n-1]; !changed {
			o.err = o.skipped(r)
		}
		return nil
	})
}

func (c *session) joinPostgres(ctx context.Context, places []place) error {
	return c.write(ctx, c.fill(joinSQL,
		column(places, func(p place) []byte { return []byte(p.name) }),
		column(places, func(p place) []byte { return p.ID }),
		column(places, func(p place) int64 { return p.Since }),
		micros(PlaceTTL), c.owner), nil)
}

func (c *session) prunePostgres(ctx context.Context, p *pruning) error {
	var n int64
	err := c.write(ctx, c.fill(pruneSQL, []byte(p.after), []byte(p.last), p.now-p.age, p.highest), conn.Into(&n))
	if err == nil {
		p.deleted += n
	}
	return err
}

// onPostgres also keeps a holder that freezes after its guard from blocking takeover
// for ever. That setting lasts for the transaction, so it works through a pooler.
func (g *Guard) onPostgres(b *stmt.Builder) {
	if b.SQL("(SELECT "); g.Idle > 0 {
		const setting = "'idle_in_transaction_session_timeout'"
		b.SQL("set_config(" + setting + ", least(nullif((extract(epoch FROM current_setting(" + setting + ")::interval) * 1000)::bigint, 0), ")
		b.Arg(min(max(g.Idle.Milliseconds(), 1), math.MaxInt32)).SQL("::bigint)::text, true) IS NOT NULL AND ")
	}
	b.SQL(g.allNames() + " FROM (SELECT FROM " + g.Store.leases + " l")
	g.where(b, "::bytea", "::integer AND l.name IN (", ", ").SQL(" AND l.state <> 0 FOR KEY SHARE) held)")
}
