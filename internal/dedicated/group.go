package dedicated

import (
	"cmp"
	"context"

	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/dialect"
	"github.com/rowlatch/rowlatch/internal/stmt"
)

// checkWithGroup has a replication group confirm its primary. One that is cut off from the others never
// turns read-only by default, and would go on granting named locks after they have elected another.
//
// Under the consistency BEFORE, a statement with a table first waits for a message of its own to
// go round the group. That needs a majority and no grant. usual is the consistency to go back to.
func (c *Conn) checkWithGroup(ctx context.Context, usual string, errReadOnly, errMultiPrimary error) error {
	set := func(consistency string) error {
		return c.Exec(ctx, stmt.Text("SET SESSION group_replication_consistency = '"+consistency+"'"))
	}
	if err := set("BEFORE"); err != nil {
		return err
	}
	var readOnly, single bool
	_, err := c.Read(ctx, stmt.Text("SELECT "+c.Dialect().ReadOnly+", @@global.group_replication_single_primary_mode FROM (SELECT 1) t"),
		conn.Into(&readOnly, &single))
	switch err = cmp.Or(err, set(usual)); {
	case dialect.Demoted.Has(err), err == nil && readOnly:
		return errReadOnly
	case err == nil && !single:
		return errMultiPrimary
	}
	return err
}
