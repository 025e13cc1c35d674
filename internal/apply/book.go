package apply

import (
	"slices"
	"strings"

	"github.com/rowlatch/rowlatch/internal/dialect"
	"github.com/rowlatch/rowlatch/internal/shape"
	"github.com/rowlatch/rowlatch/internal/stmt"
)

// book has the rows that a round's calls name.
type book []*sheet

// sheet has those of one table, by one key.
type sheet struct {
	plan *stmt.Plan // with that key, and no clauses
	lock dialect.LockMode
	// judged is set for one sheet of each table, since two could not tell that they have the same row.
	judged  bool
	columns []*shape.Column // those that are read into cells

	rows   []*row
	byText map[string]*row   // by the key as a caller has it
	held   map[string]*state // by the key as the server has it
}

// row is a key that a call has named.
type row struct {
	sheet *sheet
	id    stmt.RowID

	asked   bool   // its lock has been asked for
	state   *state // nil unless the round holds it
	settled bool   // it is known whether there is such a row
	seen    bool   // a read without a lock has found it
	claimed bool   // a call inserts it
}

// state is a row that the round holds, as the calls so far have left it.
type state struct {
	sheet *sheet
	key   []any
	text  string // of its key, as the server has that
	cells []cell // for the sheet's columns

	spent  bool    // a trigger may change it
	open   *update // its last write, if that may take in the next
	layers int     // how many writes it has
}

func (r *state) cell(c *shape.Column) cell {
	if i := slices.Index(r.sheet.columns, c); i >= 0 && !r.spent {
		return r.cells[i]
	}
	return cell{}
}

func (r *state) set(c *shape.Column, v cell) {
	if i := slices.Index(r.sheet.columns, c); i >= 0 {
		r.cells[i] = v
	}
}

// row returns the book's entry for a row of p's table, whose key has the given text.
func (b *book) row(p *stmt.Plan, id stmt.RowID, text string) *row {
	i := slices.IndexFunc(*b, func(s *sheet) bool { return s.plan.Shape == p.Shape && slices.Equal(s.plan.Key, id.Columns) })
	if i < 0 {
		first := !slices.ContainsFunc(*b, func(s *sheet) bool { return strings.EqualFold(s.plan.Name, p.Name) })
		i, *b = len(*b), append(*b, &sheet{plan: p.By(id.Columns), judged: first, byText: map[string]*row{}, held: map[string]*state{}})
	}
	s := (*b)[i]
	r := s.byText[text]
	if r == nil {
		r = &row{sheet: s, id: id}
		s.rows, s.byText[text] = append(s.rows, r), r
	}
	return r
}

// enter adds the rows of c, and if it is to be judged, the columns that this takes.
func (b *book) enter(c *call, judging bool) {
	for i := range c.steps {
		s := &c.steps[i]
		if s.inserts() {
			continue
		}
		s.row = b.row(s.plan, s.id, s.name.text)
		sheet, p := s.row.sheet, s.plan
		if lock := s.Lock(); lock > sheet.lock {
			sheet.lock = lock
			sheet.reread()
		}
		if tested := c.judgeable && sheet.judged || i == 0 && c.refusable; !judging || !tested {
			continue
		}
		if p.NeedsZone() && !sheet.plan.Zoned {
			sheet.plan.Zoned = true
			sheet.reread()
		}
		for _, name := range append(p.Tested(), p.Version) {
			sheet.want(p.Shape.Column(name))
		}
		for _, change := range p.Changes {
			if change.Kind == stmt.KindAdd {
				sheet.want(p.Shape.Column(change.Column))
			}
		}
	}
}

func (s *sheet) want(c *shape.Column) {
	if c != nil && !slices.Contains(s.columns, c) {
		s.columns = append(s.columns, c)
		slices.SortFunc(s.columns, func(a, b *shape.Column) int { return strings.Compare(a.Name, b.Name) })
		s.reread()
	}
}

// reread forgets what has been read, for a call that came later and needs more.
func (s *sheet) reread() {
	if len(s.held) == 0 {
		return
	}
	clear(s.held)
	for _, r := range s.rows {
		r.asked, r.state = false, nil
	}
}

// pick returns the rows for which keep is true.
func (s *sheet) pick(keep func(*row) bool) (rows []*row) {
	for _, r := range s.rows {
		if keep(r) {
			rows = append(rows, r)
		}
	}
	return rows
}
