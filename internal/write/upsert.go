package write

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/dialect"
	"github.com/rowlatch/rowlatch/internal/errs"
	"github.com/rowlatch/rowlatch/internal/shape"
	"github.com/rowlatch/rowlatch/internal/stmt"
)

// Upsert is [Update] for a row that is made first if it is missing.
func Upsert(p *stmt.Plan, key any) *Op {
	o := rowOp(p, key, shape.Update, func(o *Op) stmt.Query {
		q := o.plan.Update(&o.Row)
		q.Err = cmp.Or(q.Err, o.plan.CheckInitial())
		return q
	})
	o.Creates, o.attempt = true, (*Op).upsert
	return o
}

// upsert looks for the row first, which spares one that exists the insert's triggers and a number of its sequence.
// Where a look for a missing row would lock the gap that others insert into, the insert comes first.
func (o *Op) upsert(ctx context.Context, h *conn.Handle) error {
	insertFirst := h.LocksGaps() && o.plan.Unique() && !o.Made && !o.Found && (o.Primary() || !o.Glimpse(ctx, h))
	if !insertFirst {
		if err := o.writeRow(ctx, h); o.Made || errs.KindOf(err) != errs.Missing {
			return err
		}
	}
	const tries = 3 // since the row that came first may be deleted
	if err := Undoable(o.plan); err != nil {
		return err
	}
	// A transaction of our own locks no gaps, if that is not what keeps a second row with the key out.
	opts := conn.TxOptions{Attempts: 1, ReadCommitted: h.Dialect().WritesPastSnapshot && o.plan.Unique()}
	return conn.Privately(ctx, h, opts, func(ctx context.Context, tx *conn.Handle) (made error) {
		for n := 0; n == 0 || n < tries && errs.KindOf(made) == errs.Exists; n++ {
			made = o.create(ctx, tx, n == tries-1)
			// The values for a new row may be wrong, and not be needed.
			unneeded := insertFirst && tx.Err() == nil && ctx.Err() == nil && !dialect.CanPass(made)
			if made != nil && errs.KindOf(made) != errs.Exists && !unneeded {
				return made
			}
			if err := o.writeRow(ctx, tx); made == nil || errs.KindOf(err) != errs.Missing {
				return err
			}
		}
		return made
	})
}

// Primary reports whether o names its row by InnoDB's primary key. To insert a duplicate of
// any other key makes that engine hold off all other inserts until the commit.
func (o *Op) Primary() bool {
	p := o.plan.By(o.plan.Identity(o.Row).Columns)
	return slices.ContainsFunc(p.Shape.Indexes, func(x shape.Index) bool { return x.Name == "PRIMARY" && p.Shape.Covers(x, p.IsKey) })
}

// Glimpse reports whether the row of o seems to exist. A read in tx would lock a gap or begin
// a snapshot, so another connection is asked, if there is one to spare. Either answer is safe.
func (o *Op) Glimpse(ctx context.Context, tx *conn.Handle) bool {
	pool := tx.Spare()
	if pool == nil {
		return false
	}
	const patience = 250 * time.Millisecond
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	row := o.plan.Identity(o.Row)
	n, _ := count(ctx, pool, o.plan.By(row.Columns), row, "") // without an answer, the insert goes first
	return n > 0
}

// Create inserts the row of an [Upsert] as it is before the changes. A row that is in the way is
// locked for update, where the shared lock of a plain insert would deadlock those who then update it.
func (o *Op) Create(ctx context.Context, tx *conn.Handle) error { return o.create(ctx, tx, false) }

// create is [Op.Create], or on the last try a plain insert, whose error names the key.
func (o *Op) create(ctx context.Context, tx *conn.Handle, last bool) error {
	p := o.plan.Birth(o.Row)
	if !p.Dialect.OnConflict && !last {
		if p.Claims = p.Version; len(o.plan.Changes) > 0 {
			p.Claims = o.plan.Changed(o.plan.Changes[0])
		}
	}
	insert := Insert(p)
	insert.Unnamed = !last
	return insert.Run(ctx, tx)
}
