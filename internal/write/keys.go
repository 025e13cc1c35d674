package write

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/rowkey"
	"github.com/rowlatch/rowlatch/internal/shape"
	"github.com/rowlatch/rowlatch/internal/stmt"
)

// KeysPerStatement is how many locked rows one statement finds again.
const KeysPerStatement = 500

// Keys collects the keys of the rows that one call changes, for rowlatch.ReturningKeys.
// It is nil for a call without that clause, and its methods then add nothing to a statement.
type Keys struct {
	plan   *stmt.Plan
	report rowkey.Report
	reader *rowkey.Reader
	rows   []reported
}

type reported struct {
	key   []any
	place int // in the report
}

func newKeys(p *stmt.Plan) (*Keys, error) {
	if p.Err != nil || p.Keys == nil {
		return nil, nil
	}
	k := &Keys{plan: p, report: p.Keys.Value.(func() rowkey.Report)()}
	if !k.report.Fits(p) {
		return nil, p.Wrap(errors.New("ReturningKeys: the key has several columns: give it a *[]rowlatch.Key"))
	}
	return k, nil
}

// Columns continues a select list with what [Keys.Scan] reads. It forgets the rows of any earlier statement.
func (k *Keys) Columns(b *stmt.Builder) *stmt.Builder {
	if k != nil {
		k.list(b.SQL(", "))
	}
	return b
}

func (k *Keys) list(b *stmt.Builder) {
	k.reader, k.rows = rowkey.NewReader(k.plan), nil
	k.report.Columns(k.reader.Columns(b).SQL(", "), k.plan)
}

// Scan reads the first columns of r into first, and collects its key.
func (k *Keys) Scan(r conn.Row, first []any) error {
	if k == nil {
		return r.Scan(first...)
	}
	place, err := k.report.Add(r.Scan, slices.Concat(first, k.reader.Targets()))
	if err != nil {
		return fmt.Errorf("ReturningKeys: %w", err)
	}
	key := k.reader.Values()
	if slices.ContainsFunc(key, stmt.IsNil) {
		return errors.New("ReturningKeys: the key of a row is NULL")
	}
	k.rows = append(k.rows, reported{key, place})
	return nil
}

// keep drops all but the rows that were scanned at the given turns.
func (k *Keys) keep(turns []int) {
	if k != nil {
		for i, turn := range turns {
			k.rows[i] = k.rows[turn]
		}
		k.rows = k.rows[:len(turns)]
	}
}

// Confirm is for keys that were read before their rows were updated. It fails if the server has given a row another.
func (k *Keys) Confirm(ctx context.Context, tx *conn.Handle) error {
	if k == nil || k.plan.Shape.View { // a row may have left it
		return nil
	}
	p := k.plan.Unscoped()
	computed := func(name string) bool {
		c := p.Shape.Column(name)
		return c != nil && (c.Touched || c.Generated && !c.Serial)
	}
	effects := p.Effects(shape.Update)
	mayDelete := effects&shape.Follows != 0 && p.Dialect.Returning // MySQL's triggers cannot write to their own table
	if mayDelete || effects&shape.Alters == 0 && !slices.ContainsFunc(p.Key, computed) {
		return nil
	}
	for rows := range slices.Chunk(k.rows, KeysPerStatement) {
		keys := make([][]any, len(rows))
		for i, row := range rows {
			keys[i] = row.key
		}
		n, err := tx.Read(ctx, p.CountKeys(keys), conn.Into(new(int64)))
		if err == nil && n < int64(len(keys)) {
			err = errors.New("ReturningKeys: the write was undone, since a trigger or a computed column changed the key of a row")
		}
		if err != nil {
			return p.Wrap(err)
		}
	}
	return nil
}

// Deliver gives the keys to the user, once the call has succeeded.
func (k *Keys) Deliver() {
	if k != nil {
		places := make([]int, len(k.rows))
		for i, row := range k.rows {
			places[i] = row.place
		}
		k.report.Deliver(places)
	}
}
