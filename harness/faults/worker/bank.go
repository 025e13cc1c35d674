package worker

import (
	"context"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/harness/faults/history"
	"github.com/rowlatch/rowlatch/pessimistic"
)

// bank makes one transfer in a transaction, and now and then an audit.
func (c *client) bank(transfer func(context.Context, *rowlatch.DB, *history.Op) error) {
	op := c.transfer()
	_ = c.do(op, func(ctx context.Context) error {
		return rowlatch.InTx(ctx, c.db, func(ctx context.Context, tx *rowlatch.DB) error { return transfer(ctx, tx, op) })
	})
	c.audit()
}

func (c *client) transfer() *history.Op {
	op := &history.Op{Kind: history.Transfer, Row: c.rand.Int64N(c.Rows) + 1, Amount: c.rand.Int64N(60) + 1}
	op.To = (op.Row+c.rand.Int64N(c.Rows-1))%c.Rows + 1
	return op
}

func (c *client) audit() {
	if c.unsupported || c.rand.IntN(2) == 0 {
		return
	}
	audit := &history.Op{Kind: history.Audit}
	_ = c.do(audit, func(ctx context.Context) error {
		return queryRow(ctx, c.db, "SELECT sum(balance) FROM "+c.table.Name, &audit.Amount)
	})
}

func transferGuarded(c *client) {
	c.bank(func(ctx context.Context, tx *rowlatch.DB, op *history.Op) error {
		// In key order, or PostgreSQL spends a second on each deadlock.
		for _, row := range []int64{min(op.Row, op.To), max(op.Row, op.To)} {
			delta := op.Amount
			if row == op.Row {
				delta = -delta
			}
			if err := c.table.Update(ctx, tx, row, rowlatch.Add("balance", delta), rowlatch.AtLeast("balance", -delta), stamp(op)); err != nil {
				return err
			}
		}
		return nil
	})
}

func transferLocked(c *client) {
	c.bank(func(ctx context.Context, tx *rowlatch.DB, op *history.Op) error {
		if err := pessimistic.Lock(ctx, tx, c.table, []int64{op.Row, op.To}); err != nil {
			return err
		}
		return c.computeTransfer(ctx, tx, op)
	})
}

func transferUnlocked(c *client) { c.bank(c.computeTransfer) }

// computeTransfer does its sums in Go, so only row locks can keep it right.
func (c *client) computeTransfer(ctx context.Context, tx *rowlatch.DB, op *history.Op) error {
	balances := map[int64]int64{op.Row: -op.Amount, op.To: op.Amount}
	rows := []int64{min(op.Row, op.To), max(op.Row, op.To)}
	for _, row := range rows {
		r, err := c.store.Get(ctx, tx, row)
		if err != nil {
			return err
		}
		balances[row] += r.Balance
	}
	if balances[op.Row] < 0 {
		return rowlatch.ErrCondition
	}
	for _, row := range rows {
		if err := c.table.Update(ctx, tx, row, rowlatch.Set("balance", balances[row]), stamp(op)); err != nil {
			return err
		}
	}
	return nil
}
