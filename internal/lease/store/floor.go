package store

import (
	"context"
	"strings"

	"github.com/rowlatch/rowlatch/internal/conn"
)

// floorName is the row whose token is at least that of every row that has been pruned. No lease can have this name,
// and no list reaches it. It claims two slots and has one, so that the Prune of an earlier release never finds it whole.
const floorName = PastAll + "floor"

// floor appends the floor, or 0.
func (t tables) floor(q query) query {
	return q.sql("COALESCE((SELECT f.token FROM " + t.leases + " f WHERE f.slot = 0 AND f.name = ").text(floorName).sql("), 0)")
}

// clockAndFloor is [tables.clock] for a transaction that has locked a row which has no token yet.
func (t tables) clockAndFloor(ctx context.Context, tx *conn.Handle) (now, floor int64, err error) {
	if _, err := tx.Read(ctx, t.floor(t.query("SELECT "+t.now+", ")).Query(), conn.Into(&now, &floor)); err != nil {
		return 0, 0, err
	}
	return now, floor, checkClock(now)
}

// raiseFloor commits by itself, so a process that freezes in a prune never has the floor locked.
func (c *session) raiseFloor(ctx context.Context, token int64) error {
	old := c.leases + ".token"
	q := c.query("INSERT INTO " + c.leases + " (name, slot, slots, token) VALUES (").text(floorName).sql(", 0, 2, ").int(token).sql(")")
	q.sql(strings.Replace(c.overwrite, "{key}", "slot", 1) + "token = CASE WHEN " + old + " < ").int(token).sql(" THEN ").int(token)
	return c.write(ctx, q.sql(" ELSE "+old+" END").Query(), nil)
}
