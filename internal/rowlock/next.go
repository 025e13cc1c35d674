package rowlock

import (
	"context"
	"fmt"
	"slices"

	"github.com/rowlatch/rowlatch/internal/catalog"
	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/dialect"
	"github.com/rowlatch/rowlatch/internal/rowkey"
	"github.com/rowlatch/rowlatch/internal/stmt"
	"github.com/rowlatch/rowlatch/internal/write"
)

// maxNext is the most rows that one Next takes.
const maxNext = 1_000_000

// NextClauses are the kinds of clause that [Next] accepts.
const NextClauses = stmt.Tests | stmt.KindOrder

// Next locks up to n rows that pass the guards and that no other transaction holds. It returns their places in r.Rows.
func Next(ctx context.Context, r Request, n int) ([]int, error) {
	c, err := newCall(r)
	if err != nil {
		return nil, err
	}
	p := c.plan
	if n < 1 {
		return nil, p.Wrap(fmt.Errorf("%s: the count %d is not positive", r.Op, n))
	}
	if n > maxNext {
		return nil, p.Wrap(fmt.Errorf("%s was asked for %d rows, and the limit is %d", r.Op, n, maxNext))
	}
	p.Limit = n
	s := &scanner{call: c}
	if err := c.run(ctx, useOnce, s, nil); err != nil {
		return nil, err
	}
	return places(s.found), nil
}

// scanner is one call of Next.
type scanner struct {
	*call
	found []*target
}

func (s *scanner) lock(ctx context.Context) error {
	switch p := s.plan; {
	case s.readsAfter():
		if err := s.unread(func() error { return s.search(ctx) }); err != nil {
			return err
		}
		if s.doubtful() || s.mayShowSnapshot() && !rowkey.Exact(p) {
			return s.search(ctx) // which passes over none of the transaction's own rows
		}
		return s.findAgain(ctx)
	case s.tx.CanLetGo() && p.Shape.Identifies(p.IsKey) && rowkey.Exact(p):
		return s.sparingGaps(ctx)
	}
	return s.search(ctx)
}

// sparingGaps is for a server whose search locks all that it passes, with the gaps in which new rows would
// be inserted, and those of the whole table if it sorts. It lets go of that, and locks the rows alone, by key.
func (s *scanner) sparingGaps(ctx context.Context) error {
	full := false
	letGo, err := s.tx.Tentatively(ctx, func() (keep bool, err error) {
		err = s.search(ctx)
		full = len(s.found) == s.plan.Limit
		return full && oldestFirst(s.plan) || s.doubtful(), err
	})
	if err != nil || !letGo {
		return err
	}
	if err := s.findAgain(ctx); err != nil || !full || len(s.found) == s.plan.Limit {
		return err
	}
	return s.search(ctx) // another worker took some in between, and there may be more behind those
}

// oldestFirst reports whether a search of p goes up a key that the server numbers, and takes every row that it meets.
// If it finds enough, it has then stopped short of where new rows go.
func oldestFirst(p *stmt.Plan) bool {
	return len(p.Guards)+len(p.Scope) == 0 && len(p.Key) == 1 && p.Shape.Column(p.Key[0]).Serial &&
		len(p.Order) == 1 && p.IsKey(p.Order[0].Column) && !p.Order[0].Desc
}

// doubtful reports whether a row that was found may not be found again by its key.
func (s *scanner) doubtful() bool {
	return slices.ContainsFunc(s.found, func(t *target) bool { return rowkey.Doubtful(s.plan, t.row.Values) })
}

func (s *scanner) search(ctx context.Context) (err error) {
	p := s.plan
	s.found, err = s.take(ctx, func(b *stmt.Builder) { p.OrderBy(p.Where(p.From(b), stmt.RowID{}, p.Guards)) })
	return err
}

// findAgain locks and reads by key the rows that were found, and keeps their order.
// It drops one that another transaction has taken since, or that no longer passes.
func (s *scanner) findAgain(ctx context.Context) error {
	p, found := s.plan.With(), s.found
	p.Scope, s.found = slices.Concat(p.Scope, p.Guards), nil
	for found := range slices.Chunk(found, write.KeysPerStatement) {
		keys := make([][]any, len(found))
		for i, t := range found {
			keys[i] = t.row.Values
		}
		held, err := s.take(ctx, func(b *stmt.Builder) { p.WhereMany(p.Primary(p.From(b)), keys) })
		if err != nil {
			return err
		}
		byText := make(map[string]*target, len(held))
		for _, t := range held {
			text := rowkey.Text(t.row.Values)
			if byText[text] != nil {
				return t.row.Wrap(write.ErrNotUnique)
			}
			byText[text] = t
		}
		for _, key := range keys {
			if t := byText[rowkey.Text(key)]; t != nil {
				s.found = append(s.found, t)
			}
		}
	}
	return nil
}

// take locks and reads the free rows among those that from, which appends the FROM and what follows, selects.
func (s *scanner) take(ctx context.Context, from func(*stmt.Builder)) (held []*target, _ error) {
	p, key := s.plan, rowkey.NewReader(s.plan)
	b := s.columns(key.Columns(p.New().SQL("SELECT ")))
	from(b)
	first, table := key.Targets(), p.String()
	err := s.read(ctx, b.SQL(p.Dialect.Locks[dialect.LockUpdate]+p.Dialect.SkipLocked), func(r conn.Row) error {
		place, err := s.scan(r, first)
		held = append(held, &target{row: stmt.RowID{Table: table, Columns: p.Key, Values: key.Values()}, place: place})
		return err
	})
	return held, err
}

func (s *scanner) rowIDs() []stmt.RowID { return rowIDs(s.found) }

func (s *scanner) verdict(ctx context.Context) error {
	if len(s.found) > 0 {
		return nil
	}
	return catalog.Confirm(ctx, s.tx, s.plan)
}
