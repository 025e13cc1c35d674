package stmt

import "github.com/rowlatch/rowlatch/internal/dialect"

// Explainer has the server evaluate a plan's guards one by one, to learn which of
// them refuses a row. It holds the result for one row at a time.
type Explainer struct {
	plan   *Plan
	passed []int64
	found  []any
	number []int64 // in place of found, for a guard with a Role
}

// NewExplainer returns an Explainer for the guards of p, without the external ones.
func (p *Plan) NewExplainer() *Explainer {
	n := len(p.Guards)
	return &Explainer{plan: p, passed: make([]int64, n), found: make([]any, n), number: make([]int64, n)}
}

// Columns appends, each after a comma, the expressions that [Explainer.Targets] receives.
func (e *Explainer) Columns(b *Builder) *Builder {
	for _, s := range e.plan.Guards {
		e.plan.Condition(b.SQL(", CASE WHEN "), s)
		b.SQL(" THEN 1 ELSE 0 END")
		if s.Op != Any {
			e.plan.operand(b.SQL(", "), s)
		}
	}
	return b
}

// Targets returns first, followed by the scan targets for [Explainer.Columns].
func (e *Explainer) Targets(first ...any) []any {
	for i, s := range e.plan.Guards {
		first = append(first, &e.passed[i])
		if s.Role != 0 {
			first = append(first, &e.number[i])
		} else if s.Op != Any {
			first = append(first, &e.found[i])
		}
	}
	return first
}

// Query reads one row within the scope. Its first column is a constant.
func (e *Explainer) Query(row RowID, lock dialect.LockMode) Query {
	p := e.plan
	return p.Where(p.From(e.Columns(p.New().SQL("SELECT 1"))), row).SQL(p.Dialect.Locks[lock]).Query()
}

// Verdict returns the error of the first guard that refuses the row last
// scanned, or nil if all pass.
func (e *Explainer) Verdict(row RowID) error {
	for i, s := range e.plan.Guards {
		if e.passed[i] != 0 {
			continue
		}
		refusal := Refusal{Row: row, Guard: s, Column: e.plan.column(s), Found: e.plan.Shape.Column(s.Column).Found(Scanned(e.plan.Dialect, e.found[i]))}
		if s.Role != 0 {
			refusal.Found = e.number[i]
		}
		return s.Refuse(refusal)
	}
	return nil
}

// Passes selects 1 if the external guard passes, and 0 if not.
func Passes(d *dialect.Dialect, guard *Spec) Query {
	b := New(d).SQL("SELECT CASE WHEN ")
	guard.External.Condition(b)
	q := b.SQL(" THEN 1 ELSE 0 END").Query()
	q.Guards = []*Spec{guard}
	return q
}
