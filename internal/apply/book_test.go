package apply_test

import (
	"errors"
	"math"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/fencedwrite"
	"github.com/rowlatch/rowlatch/internal/apply"
	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/stmt"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/optimistic"
)

func pick[T any](r *rand.Rand, from ...T) T { return from[r.IntN(len(from))] }

// numberClause returns a clause that the book can judge, and for which it has no excuse.
func numberClause(r *rand.Rand, guard bool) rowlatch.Clause {
	column := pick(r, "n", "small", "money", "opt")
	value := pick[any](r, 0, 1, -1, 2, 5, -3, "4", int8(7), uint(3))
	if column == "money" {
		value = pick(r, value, "0.25", "-1.50", 2.5, "3.1")
	}
	if !guard {
		return pick(r, rowlatch.Add(column, value), rowlatch.Add(column, value), rowlatch.Set(column, value))
	}
	value = pick(r, value, value, 1.5, "2.75", math.MaxInt64, any(rowlatch.Col("n")))
	return pick(r, rowlatch.AtLeast, rowlatch.AtLeast, rowlatch.AtMost, rowlatch.Less, rowlatch.Greater, rowlatch.NotEqual, rowlatch.Equal)(column, value)
}

// anyClause adds those that the book may have to leave to the server, or that the server rejects.
func anyClause(r *rand.Rand, guard bool) rowlatch.Clause {
	switch {
	case r.IntN(3) > 0:
		return numberClause(r, guard)
	case guard:
		return pick(r, rowlatch.IsNull("opt"), rowlatch.NotNull("opt"), rowlatch.Equal("label", pick(r, "a", "A", "b", "a ")), rowlatch.In("label", "a", "c"),
			rowlatch.NotEqual("label", "a"), rowlatch.Equal("flag", r.IntN(2) == 0), rowlatch.In("n", 1, 2, 10, 11), rowlatch.IsNull("label"),
			rowlatch.Any(rowlatch.Less("n", 3), rowlatch.IsNull("opt")), rowlatch.Scope(rowlatch.Greater("small", 8)), rowlatch.AtLeast("ratio", 1),
			optimistic.Version(int64(r.IntN(4))), fencedwrite.Token(1+int64(r.IntN(3))), rowlatch.AtMost("n", rowlatch.Col("small").Plus(1)))
	}
	return pick(r, rowlatch.Set("opt", nil), rowlatch.Set("label", pick[any](r, "a", "A", "b", nil)), rowlatch.Set("flag", r.IntN(2) == 0),
		rowlatch.Add("small", pick(r, 20000, -20000)), rowlatch.Add("money", "0.005"), rowlatch.Set("money", "1.239"), rowlatch.Add("ratio", 0.5),
		rowlatch.Set("n", nil), rowlatch.Set("opt", rowlatch.Col("n")), rowlatch.Add("money", "9000"))
}

// draw is a random call, which can be declared for either of two tables.
type draw struct {
	declare  func(items, log rowlatch.Table, returned *returned) []rowlatch.Op
	returned [2]returned
}

type returned struct {
	N     int64
	Money string
}

func drawCall(r *rand.Rand, clause func(*rand.Rand, bool) rowlatch.Clause, keys int, id *int, insertFirst bool) *draw {
	var declarations []func(items, log rowlatch.Table, to *returned) rowlatch.Op
	for range 1 + r.IntN(3) {
		if r.IntN(4) == 0 && (insertFirst || len(declarations) > 0) {
			*id++
			id := *id
			declarations = append(declarations, func(_, log rowlatch.Table, _ *returned) rowlatch.Op { return log.InsertOp(rowlatch.Set("id", id)) })
			continue
		}
		key, upsert, returns, clauses := 1+r.IntN(keys), r.IntN(3) == 0, r.IntN(6), []rowlatch.Clause{clause(r, false)}
		for range r.IntN(3) {
			clauses = append(clauses, clause(r, true))
		}
		declarations = append(declarations, func(items, _ rowlatch.Table, to *returned) rowlatch.Op {
			clauses := append([]rowlatch.Clause{}, clauses...)
			switch returns {
			case 0:
				clauses = append(clauses, rowlatch.Returning("n", &to.N))
			case 1:
				clauses = append(clauses, rowlatch.Returning("money", &to.Money))
			}
			if upsert {
				return items.UpsertOp(key, append(clauses, rowlatch.Initial("version", 1))...)
			}
			return items.UpdateOp(key, clauses...)
		})
	}
	return &draw{declare: func(items, log rowlatch.Table, to *returned) (ops []rowlatch.Op) {
		for _, declare := range declarations {
			ops = append(ops, declare(items, log, to))
		}
		return ops
	}}
}

// twins makes two sets of equal tables, and returns them.
func twins(t *testing.T, db *testdb.Target, check string) (items, log [2]rowlatch.Table) {
	for i, side := range []string{"got", "want"} {
		items[i], log[i] = rowlatch.Table{Name: side + "_items", Version: "version", Token: "token"}, rowlatch.Table{Name: side + "_log"}
		db.Exec(t, "CREATE TABLE "+side+"_log (id BIGINT PRIMARY KEY)")
		db.Exec(t, "CREATE TABLE "+side+`_items (id INT PRIMARY KEY, n BIGINT NOT NULL DEFAULT 2`+check+`, small SMALLINT NOT NULL DEFAULT 10, opt INT,
			money DECIMAL(6,2) NOT NULL DEFAULT 1.50, ratio DOUBLE PRECISION, label VARCHAR(9) DEFAULT 'a', flag BOOLEAN, version BIGINT, token BIGINT)`)
		db.Exec(t, "INSERT INTO "+side+"_items (id, n) VALUES (1, 10), (2, 0), (3, 3)")
	}
	return items, log
}

// wantSame requires one verdict of both tables. A server's own error names its table.
func wantSame(t *testing.T, got, want error, d *draw) {
	t.Helper()
	g, _ := errors.AsType[*rowlatch.OpError](got)
	w, _ := errors.AsType[*rowlatch.OpError](want)
	if (got == nil) != (want == nil) || got != nil && (g == nil || g.Index != w.Index) {
		t.Fatalf("got %v, want %v", got, want)
	}
	if got == nil && d.returned[0] != d.returned[1] || got != nil && d.returned[0] != (returned{}) {
		t.Fatalf("after %v it returned %+v, want %+v", got, d.returned[0], d.returned[1])
	}
	if w, ok := errors.AsType[*rowlatch.ConditionError](want); ok {
		g, _ := errors.AsType[*rowlatch.ConditionError](got)
		if g == nil || !reflect.DeepEqual(g.Found, w.Found) || !reflect.DeepEqual(g.Expected, w.Expected) ||
			strings.Replace(got.Error(), "got_", "want_", 1) != want.Error() {
			t.Fatalf("got %v (%#v), want %v (%#v)", got, g, want, w)
		}
	}
	for _, kind := range []error{rowlatch.ErrNotFound, rowlatch.ErrExists, rowlatch.ErrCondition, optimistic.ErrConflict, fencedwrite.ErrStaleToken} {
		if errors.Is(got, kind) != errors.Is(want, kind) {
			t.Fatalf("got %v, want %v", got, want)
		}
	}
}

func wantSameTables(t *testing.T, db *testdb.Target) {
	t.Helper()
	for _, table := range []string{"items", "log"} {
		if got, want := dump(t, db, "SELECT * FROM got_"+table+" ORDER BY id"), dump(t, db, "SELECT * FROM want_"+table+" ORDER BY id"); got != want {
			t.Fatalf("%s has\n%swant\n%s", table, got, want)
		}
	}
}

// One call has one result, whether the book judges it in a group or alone, or the server does.
func TestShortcutsAgreeWithTheServer(t *testing.T) {
	for name, check := range map[string]string{"plain": "", "checked": " CHECK (n >= 0)"} {
		t.Run(name, func(t *testing.T) {
			testdb.Each(t, func(t *testing.T, db *testdb.Target) {
				items, log := twins(t, db, check)
				r, id := rand.New(rand.NewPCG(13, uint64(len(name)))), 0
				for n := range 150 {
					d := drawCall(r, anyClause, 3+n/10, &id, true)
					call := d.declare(items[0], log[0], &d.returned[0])
					result := apply.Played{Sent: true}
					if n%2 == 1 {
						result = try(t, db, call)[0]
					}
					if result.Sent {
						result.Err = rowlatch.Apply(t.Context(), db.DB, call...)
					}
					wantSame(t, result.Err, build(t, db, d.declare(items[1], log[1], &d.returned[1])...).Carefully(t.Context(), (*conn.Handle)(db.DB)), d)
					wantSameTables(t, db)
				}
			})
		})
	}
}

// A call whose first write is its only guarded one needs no trial, so a group of them has the results of their order.
func TestGroupOfJudgedCallsIsSerial(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		items, log := twins(t, db, "")
		r, id := rand.New(rand.NewPCG(13, 2)), 0
		for range 12 {
			draws, calls := make([]*draw, 2+r.IntN(20)), [][]rowlatch.Op(nil)
			for i := range draws {
				guards := 2
				draws[i] = drawCall(r, func(r *rand.Rand, guard bool) rowlatch.Clause {
					if !guard {
						guards--
					} else if guards <= 0 {
						return rowlatch.NotNull("n")
					}
					c := numberClause(r, guard)
					for guard && stmt.Is[stmt.Expr](stmt.Open(c).Value) { // which may meet NULL
						c = numberClause(r, guard)
					}
					return c
				}, 3, &id, false)
				calls = append(calls, draws[i].declare(items[0], log[0], &draws[i].returned[0]))
			}
			for i, got := range play(t, db, calls...) {
				d := draws[i]
				wantSame(t, got, build(t, db, d.declare(items[1], log[1], &d.returned[1])...).Carefully(t.Context(), (*conn.Handle)(db.DB)), d)
			}
			wantSameTables(t, db)
		}
	})
}
