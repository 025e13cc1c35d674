package statemachine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/catalog"
	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/dialect"
	"github.com/rowlatch/rowlatch/internal/errs"
	"github.com/rowlatch/rowlatch/internal/rowkey"
	"github.com/rowlatch/rowlatch/internal/schema"
	"github.com/rowlatch/rowlatch/internal/stmt"
	"github.com/rowlatch/rowlatch/internal/write"
)

// Entry is one recorded transition.
type Entry[S State] struct {
	From, To S
	// At is the time of the transition by the database's clock, in UTC.
	At time.Time
}

// History returns the recorded transitions of the row with the given key,
// oldest first. It needs [Config.History]. A history outlives its row, so a row
// that is deleted or outside [rowlatch.Table.Scope] still has one.
//
// [rowlatch.Limit] keeps only the latest entries. With [rowlatch.Scope], a row
// that is not within that scope is [rowlatch.ErrNotFound].
func (m *Machine[S]) History(ctx context.Context, db *rowlatch.DB, key any, clauses ...rowlatch.Clause) ([]Entry[S], error) {
	if err := m.known(); err != nil {
		return nil, err
	}
	t := m.resolved
	if !m.history {
		return nil, t.Wrap(errors.New("no history is kept: set Config.History"))
	}
	h := (*conn.Handle)(db)
	if err := h.Err(); err != nil {
		return nil, err
	}
	t.Scope = nil
	p := stmt.NewPlan(h.Dialect(), t, "History", stmt.KindScope|stmt.KindLimit, clauses)
	row, err := p.Row(key)
	if err = cmp.Or(p.Err, err); err != nil {
		return nil, err
	}

	var entries []Entry[S]
	err = h.Report(ctx, conn.Operation{Name: "statemachine.history", Table: p.String()}, nil, func(ctx context.Context) error {
		h.PlainRead(ctx)
		var rowKey string
		err := catalog.Use(ctx, h, p, catalog.Plain, func() (err error) {
			rowKey, err = storedKey(ctx, h, p, row)
			return err
		})
		if err != nil {
			return err
		}
		entries, err = m.entries(ctx, h, rowKey, p)
		return row.Wrap(schema.Explain(err))
	})
	return entries, err
}

// storedKey returns the row_key of row: the server's spelling while the row
// exists, and else the caller's.
func storedKey(ctx context.Context, h *conn.Handle, p *stmt.Plan, row stmt.RowID) (string, error) {
	key := rowkey.NewReader(p)
	q := p.Where(p.From(key.Columns(p.New().SQL("SELECT "))), row).Query()
	switch n, err := h.Read(ctx, q, conn.Into(key.Targets()...)); {
	case err != nil:
		return "", row.Wrap(err)
	case n > 0:
		return key.Text(), nil
	case p.Scoped:
		return "", write.Missing(ctx, h, p, row, dialect.NoLock)
	}
	values := p.Bound(row)
	for i, column := range p.Key {
		if c := p.Shape.Column(column); c == nil || c.Numeric() || c.Temporal() {
			values[i] = row.Values[i] // which is closer to the server's spelling
		}
	}
	return rowkey.Text(values), catalog.Confirm(ctx, h, p)
}

func (m *Machine[S]) entries(ctx context.Context, h *conn.Handle, rowKey string, p *stmt.Plan) ([]Entry[S], error) {
	// As a number, the time is read whatever the session's time zone and the DSN's parseTime.
	b := stmt.New(h.Dialect()).SQL("SELECT from_state, to_state, ").Fill(h.Dialect().Micros, "created_at").SQL(" FROM ")
	b.Table(m.historySchema, schema.HistoryTable).SQL(" WHERE row_hash = ").Arg(hash(rowKey))
	if p.Shape.Routed { // which chooses the shard
		b.SQL(" AND row_key = ").Arg(rowKey)
	}
	b.SQL(" AND table_name = ").Arg(m.tableName()).SQL(" AND column_name = ").Arg(m.column).SQL(" ORDER BY id DESC")
	if p.Limit > 0 {
		b.SQL(" LIMIT ").Arg(int64(p.Limit))
	}
	var entries []Entry[S]
	_, err := h.Read(ctx, b.Query(), func(r conn.Row) error {
		var fromText, toText string
		var at int64
		if err := r.Scan(&fromText, &toText, &at); err != nil {
			return err
		}
		from, fromErr := m.recorded(fromText)
		to, toErr := m.recorded(toText)
		entries = append(entries, Entry[S]{From: from, To: to, At: time.UnixMicro(at).UTC()})
		return errors.Join(fromErr, toErr)
	})
	if err != nil {
		return nil, err
	}
	slices.Reverse(entries)
	return entries, nil
}

// recorded decodes a state from the history, which keeps integers as text.
func (m *Machine[S]) recorded(state string) (S, error) {
	var stored any = state
	if _, numeric := m.stored[m.states[0]].(int64); numeric {
		if n, err := strconv.ParseInt(state, 10, 64); err == nil {
			stored = n
		}
	}
	s, ok := m.decode(stored)
	if !ok {
		return s, fmt.Errorf("the history holds %s, which is not a %T: keep a retired state in Config.Transitions, with no edges", errs.Show(stored), s)
	}
	return s, nil
}
