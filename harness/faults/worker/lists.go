package worker

import (
	"context"
	"strconv"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/harness/faults/history"
	"github.com/rowlatch/rowlatch/idempotency"
)

// The workloads in this file use Apply, Upsert and a grouped handle.

func (c *client) addOp(op *history.Op, row, amount int64, more ...rowlatch.Clause) rowlatch.Op {
	return c.table.UpdateOp(row, append(more, rowlatch.Add("balance", amount), rowlatch.AtLeast("balance", -amount), stamp(op))...)
}

// applyTransfer names the rows in the order of the transfer, and leaves their locks to Apply.
func applyTransfer(c *client) {
	op := c.transfer()
	_ = c.do(op, func(ctx context.Context) error {
		return rowlatch.Apply(ctx, c.db, c.addOp(op, op.Row, -op.Amount), c.addOp(op, op.To, op.Amount))
	})
}

func applyAndAudit(c *client) {
	applyTransfer(c)
	c.audit()
}

func upsertAtLeast(c *client) {
	op := c.add()
	_ = c.do(op, func(ctx context.Context) error {
		return c.table.Upsert(ctx, c.db, op.Row, rowlatch.Initial("status", 0), rowlatch.Initial("trail", ""),
			rowlatch.Add("balance", op.Amount), rowlatch.AtLeast("balance", -op.Amount), stamp(op), rowlatch.Returning("version", &op.Version))
	})
}

// anyWrite puts calls of every kind on the same rows into one group.
func anyWrite(c *client) {
	steps := [...]func(*client){applyTransfer, addAtLeast, upsertAtLeast, transition, storeUpdate}
	steps[c.rand.IntN(len(steps))](c)
}

// use has the clients of a tick race for two rows that do not exist yet. Half of the calls are grouped.
func use(c *client) {
	op, db := &history.Op{Kind: history.Use, Row: 2*c.tick + c.rand.Int64N(2)}, c.db
	if c.rand.IntN(2) == 0 {
		db = c.pool.db
	}
	_ = c.do(op, func(ctx context.Context) error {
		return c.table.Upsert(ctx, db, op.Row, rowlatch.Initial("status", 0), rowlatch.Initial("trail", ""),
			rowlatch.Add("balance", 1), rowlatch.Less("balance", history.Quota), stamp(op), rowlatch.Returning("balance", &op.Amount))
	})
}

// checkout changes a row and inserts an order for that, by Apply or under one of a tick's three keys.
func checkout(c *client) {
	order := func(op *history.Op) rowlatch.Op {
		return rowlatch.Table{Name: c.table.Name + "_orders"}.InsertOp(rowlatch.Set("id", int64(op.ID)), rowlatch.Set("item", op.Row))
	}
	if c.unsettled == 0 && c.rand.IntN(2) == 0 {
		op := c.add()
		_ = c.do(op, func(ctx context.Context) error {
			return rowlatch.Apply(ctx, c.db, order(op), c.addOp(op, op.Row, op.Amount, rowlatch.Returning("version", &op.Version)))
		})
		return
	}
	if c.unsettled == 0 {
		c.unsettled = 3*c.tick + c.rand.Int64N(3)
	}
	op := c.request()
	op.Amount = 5
	err := c.do(op, func(ctx context.Context) (err error) {
		request := idempotency.Request{Scope: c.Name, Key: strconv.FormatInt(op.Key, 10)}
		op.Saw, _, err = idempotency.Apply(ctx, c.db, request, op.ID, []rowlatch.Op{c.addOp(op, op.Row, op.Amount), order(op)})
		return err
	})
	if err == nil {
		c.unsettled = 0
	}
}

// opKey is the context's key for the operation that a call is made for.
type opKey struct{}

// groupSizes notes in each operation how many calls shared its commit.
type groupSizes struct{}

func (groupSizes) Start(ctx context.Context, _ rowlatch.Operation) context.Context { return ctx }

func (groupSizes) End(ctx context.Context, _ rowlatch.Operation, out rowlatch.Outcome) {
	ctx.Value(opKey{}).(*history.Op).Group = out.Group
}
