package store

import (
	"bytes"
	"context"
	"fmt"
	"slices"

	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/errs"
)

// On MySQL the usual batch is one UPDATE of both tables. That cannot say which rows it
// changed, so it changes all or none. If it is none, a transaction finds out why.

// maxAtOnce is the most rows in such a statement. Each row's values are looked up in a
// list of all, and in a larger batch the round trips of a transaction matter little.
const maxAtOnce = 64

// updateAll applies set to slot 0 of each of names, which are distinct, if all of those
// pass test and can be locked at once, if guarded with their rows g of the guards table.
// It returns the statement's LAST_INSERT_ID.
//
// An UPDATE has no SKIP LOCKED, so a derived table takes the locks. The rest of the join
// hangs on its slot, or else the optimizer would read a lone row first, and wait for it.
// test is repeated there, so that no row is written on the evidence of the derived table alone.
func (c *session) updateAll(ctx context.Context, db *conn.Handle, names []string, guarded bool, test, set func(query)) (done bool, id int64, err error) {
	if c.sharded { // vtgate cannot plan it
		return false, 0, nil
	}
	leases := c.leases + " l" + c.byKey
	guards, want := "", int64(len(names))
	if guarded {
		guards, want = c.joinGuards(), 2*want
	}
	q := c.query("UPDATE (SELECT MIN(l.slot) AS slot FROM " + leases + guards + " WHERE l.slot = 0 AND ").nameIn(names)
	test(q.sql(" AND NOT " + c.dialect.ReadOnly + " AND "))
	q.sql(" HAVING COUNT(*) = ").int(int64(len(names))).sql(c.locks[lockHolder] + ") picked")
	set(q.sql(" STRAIGHT_JOIN " + leases + " ON l.slot = picked.slot" + guards + " SET "))
	test(q.sql(" WHERE ").nameIn(names).sql(" AND "))

	res, err := db.Write(ctx, q.Query(), nil)
	if err == nil && res.Rows != 0 && res.Rows != want {
		err = errs.Unknown(fmt.Errorf("the server changed %d of the %d rows that it had locked", res.Rows, want))
	}
	return err == nil && res.Rows > 0, res.InsertID, err
}

// byName appends the value that belongs to the name of the row l.
func byName[T any](q query, names []string, values []T, equal func(T, T) bool, put func(query, T) query) query {
	if !slices.ContainsFunc(values, func(v T) bool { return !equal(v, values[0]) }) {
		return put(q, values[0])
	}
	q.sql("CASE l.name")
	for i, name := range names {
		put(q.sql(" WHEN ").text(name).sql(" THEN "), values[i])
	}
	return q.sql(" END")
}

func (q query) intByName(names []string, values []int64) {
	byName(q, names, values, func(a, b int64) bool { return a == b }, query.int)
}

func (q query) bytesByName(names []string, values [][]byte) query {
	return byName(q, names, values, func(a, b []byte) bool { return bytes.Equal(a, b) && (a == nil) == (b == nil) }, query.bytes)
}

// heldBy appends a test that each of names is still its holder's to release.
func (q query) heldBy(names []string, holders [][]byte) query {
	return q.sql("l.state <> 0 AND l.expires_at > "+q.Dialect.Clock+" AND l.holder = ").bytesByName(names, holders)
}

func (c *session) changeMySQL(ctx context.Context, batch []*op) error {
	unusual := func(o *op) bool {
		return o.kind != kindRelease || o.change.exact || o.change.semaphore || o.change.Slot != 0
	}
	if len(batch) <= maxAtOnce && !slices.ContainsFunc(batch, unusual) {
		names := column(batch, func(o *op) string { return o.change.Name })
		holders := column(batch, func(o *op) []byte { return o.change.holder })
		guarded := slices.ContainsFunc(batch, func(o *op) bool { return !o.change.unguarded })
		done, _, err := c.updateAll(ctx, c.db, names, guarded, func(q query) { q.heldBy(names, holders) }, func(q query) {
			if q.sql("l.state = 0, l.expires_at = GREATEST(l.kept_until, " + c.dialect.Clock + ")"); guarded {
				q.sql(", g.holder = NULL")
			}
		})
		if done || err != nil {
			return err
		}
	}
	return c.changeLocking(ctx, batch)
}

// grantMySQL gives all of its rows the statement's clock as their token. That is read before the rows
// are locked, so a row must show that it is higher than any before: by its last token, or by having
// been locked already, as those of created are, and the clock being above the floor.
func (c *session) grantMySQL(ctx context.Context, db *conn.Handle, takes []*take, created []Key) (bool, error) {
	now := c.dialect.Clock
	var floor int64
	if len(created) > 0 && !c.sharded {
		var err error
		if _, floor, err = c.clockAndFloor(ctx, db); err != nil {
			return false, err
		}
	}
	names := column(takes, func(t *take) string { return t.Names[0] })
	test := func(q query) {
		if takes[0].from != nil {
			q.heldBy(names, column(takes, func(t *take) []byte { return t.from.Holder })).sql(" AND l.kept_until <= " + now)
		} else {
			q.sql("l.expires_at <= " + now)
		}
		if q.sql(" AND l.slots = 1 AND l.token < " + now + " AND (l.token > 0"); len(created) > 0 {
			q.sql(" OR " + now + " > ").int(floor).sql(" AND ").nameIn(column(created, func(k Key) string { return k.Name }))
		}
		q.sql(")")
	}
	done, token, err := c.updateAll(ctx, db, names, true, test, func(q query) {
		holders := column(takes, func(t *take) []byte { return t.holder })
		q.sql("l.state = 1, l.token = LAST_INSERT_ID(" + now + "), l.acquired_at = " + now)
		q.sql(", l.kept_until = "+now+" + ").intByName(names, column(takes, func(t *take) int64 { return micros(t.MinHold) }))
		q.sql(", l.expires_at = "+now+" + ").intByName(names, column(takes, func(t *take) int64 { return micros(t.life()) }))
		q.sql(", l.secret = ").bytesByName(names, column(takes, func(t *take) []byte { return t.Secret }))
		q.sql(", l.metadata = ").bytesByName(names, column(takes, func(t *take) []byte { return t.Metadata }))
		q.sql(", l.owner = ").bytes(c.owner).sql(", l.holder = ").bytesByName(names, holders).sql(", g.holder = ").bytesByName(names, holders)
	})
	if !done {
		return false, err
	}
	if token <= 0 {
		return false, errs.Unknown(fmt.Errorf("the server gave %d as the token", token))
	}
	for _, t := range takes {
		t.outcome, t.token = granted, token
	}
	return true, nil
}
