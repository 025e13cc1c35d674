package statemachine

import (
	"context"
	"crypto/sha256"
	"math/bits"
	"slices"

	"github.com/rowlatch/rowlatch/internal/catalog"
	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/dialect"
	"github.com/rowlatch/rowlatch/internal/errs"
	"github.com/rowlatch/rowlatch/internal/rowkey"
	"github.com/rowlatch/rowlatch/internal/schema"
	"github.com/rowlatch/rowlatch/internal/shape"
	"github.com/rowlatch/rowlatch/internal/stmt"
	"github.com/rowlatch/rowlatch/internal/write"
)

// batch is how many rows one statement updates or records.
const batch = write.KeysPerStatement

// lockedRow is a row that cannot change until the transaction ends, so from is
// the state that the update will replace. Its key is the server's: a caller may
// spell one key in many ways.
type lockedRow struct {
	key  []any
	text string
	from string
}

// one moves and records one row, in a transaction.
func (mv *move[S]) one(ctx context.Context, tx *conn.Handle, update *write.Op) error {
	row := update.Row
	rows, err := mv.lock(ctx, tx, row, nil)
	if len(rows) > 1 && err == nil && mv.plan.Single() { // a guard tells them apart, or else the update is refused
		rows, err = mv.lock(ctx, tx, row, nil, mv.plan.Guards)
	} else if len(rows) == 0 && err == nil {
		if err := write.CheckExternal(ctx, tx, mv.plan); err != nil {
			return err
		}
		return write.Missing(ctx, tx, mv.plan, row, dialect.LockUpdate)
	}
	if err != nil {
		return row.Wrap(err)
	}
	if err := update.Run(ctx, tx); err != nil {
		return err
	}
	return row.Wrap(mv.record(ctx, tx, rows))
}

// all moves and records the rows that pass the guards, in a transaction. It
// updates them by key alone: a second evaluation of the guards, at a later
// time and on newer data, could choose other rows than those recorded.
func (mv *move[S]) all(ctx context.Context, tx *conn.Handle, report *write.Keys) (int64, error) {
	rows, err := mv.lock(ctx, tx, stmt.RowID{}, report, mv.plan.Guards)
	if err != nil {
		return 0, mv.plan.Wrap(err)
	}
	if err := write.CheckExternal(ctx, tx, mv.plan); err != nil {
		return 0, err
	}
	if len(rows) == 0 {
		return 0, catalog.Confirm(ctx, tx, mv.plan)
	}
	if mv.plan.Effects(shape.Update)&shape.Replaces != 0 || mv.plan.Shape.Unlockable { // no count can be trusted
		keys := make([][]any, len(rows))
		for i, row := range rows {
			keys[i] = row.key
		}
		return write.UpdateEach(mv.plan, keys, report, func(update *write.Op) error { return mv.one(ctx, tx, update) })
	}
	for rows := range slices.Chunk(rows, batch) {
		if err := mv.update(ctx, tx, rows); err != nil {
			return 0, write.Duplicate(ctx, tx, mv.plan, mv.plan.Wrap(err))
		}
		if err := mv.record(ctx, tx, rows); err != nil {
			return 0, mv.plan.Wrap(err)
		}
	}
	return int64(len(rows)), report.Confirm(ctx, tx)
}

func (mv *move[S]) lock(ctx context.Context, tx *conn.Handle, row stmt.RowID, report *write.Keys, guards ...[]*stmt.Spec) ([]lockedRow, error) {
	p, key := mv.plan, rowkey.NewReader(mv.plan)
	lock, err := dialect.NoLock, error(nil) // if the rows cannot be locked together, each is held later
	if row.Values != nil || !p.Shape.Unlockable {
		if lock, err = write.Hold(ctx, tx, p, row, dialect.LockUpdate); err != nil {
			return nil, err
		}
	}
	b := p.From(report.Columns(key.Columns(p.New().SQL("SELECT ")).SQL(", ").Name(mv.column)))
	q := p.OrderBy(p.Where(b, row, guards...)).SQL(p.Dialect.Locks[lock]).Query()
	var rows []lockedRow
	var state any
	targets := key.Targets(&state)
	_, err = tx.Read(ctx, q, func(r conn.Row) error {
		if err := report.Scan(r, targets); err != nil {
			return err
		}
		// The collation may pass another spelling of a state than the graph's.
		if s, ok := mv.byFold[fold(state)]; ok {
			state = mv.stored[s]
		}
		rows = append(rows, lockedRow{key: key.Values(), text: key.Text(), from: text(state)})
		return nil
	})
	return rows, err
}

func (mv *move[S]) update(ctx context.Context, tx *conn.Handle, rows []lockedRow) error {
	var keys [][]any
	least, to := len(rows), text(mv.stored[mv.to])
	for _, row := range rows {
		keys = append(keys, row.key)
		if row.from == to && mv.plan.Dialect.CountsChanges {
			least--
		}
	}
	return write.UpdateLocked(ctx, tx, mv.plan, keys, least)
}

// record dates the entries by its own statement, which follows the wait for the rows' locks.
func (mv *move[S]) record(ctx context.Context, tx *conn.Handle, rows []lockedRow) error {
	if n := 1 << (bits.Len(uint(len(rows))) - 1); n < len(rows) && len(rows) < batch && tx.Dialect().NumberedArgs {
		// PostgreSQL's sessions keep each distinct statement, so there are few lengths.
		if err := mv.record(ctx, tx, rows[:n]); err != nil {
			return err
		}
		return mv.record(ctx, tx, rows[n:])
	}
	b := stmt.New(tx.Dialect()).SQL("INSERT INTO ").Table(mv.historySchema, schema.HistoryTable).
		SQL(" (table_name, column_name, row_key, row_hash, from_state, to_state, created_at) VALUES ")
	table, to := mv.tableName(), text(mv.stored[mv.to])
	for i, row := range rows {
		b.Sep(i, ", ").SQL("(").Args(table, mv.column, row.text, hash(row.text), row.from, to).SQL(", " + tx.Dialect().Timestamp + ")")
	}
	_, err := tx.Write(ctx, b.Query(), nil)
	return errs.Wrap("record the transition", schema.Explain(err))
}

// tableName is the table_name of m's entries.
func (m *Machine[S]) tableName() string {
	if m.resolved.Schema == "" {
		return m.resolved.Name
	}
	return m.resolved.Schema + "." + m.resolved.Name
}

func hash(rowKey string) []byte {
	sum := sha256.Sum256([]byte(rowKey))
	return sum[:]
}
