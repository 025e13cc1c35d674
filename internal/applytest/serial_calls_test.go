package applytest_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/idempotency"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/optimistic"
)

// This file draws the property test's calls, and makes them through the API.

type dice struct {
	*rand.Rand
	rules
	// rounds is set if the server keeps decimals exactly, and rounds them to the column's digits.
	rounds bool
	// simple keeps to what a checkout does: updates of numbers under numeric guards, and inserts. Those can be merged.
	simple bool
}

func oneOf[T any](d dice, values ...T) T { return values[d.IntN(len(values))] }

func (d dice) chance(percent int) bool { return d.IntN(100) < percent }

// key favours the low ones, so that some rows are hot.
func (d dice) key() int { return min(d.IntN(modelKeys), d.IntN(modelKeys)) }

// price is a number of quarters, which a float holds exactly, or else one that needs rounding.
func (d dice) price(from, to int64) number {
	price := 250 * (from + d.Int64N(to-from+1))
	if d.rounds && d.chance(30) {
		price += oneOf[int64](d, 4, 5, -5)
	}
	return some(price)
}

func (d dice) changes(table int, adds bool) (terms []term) {
	add := func(percent int, c term) {
		if d.chance(percent) {
			terms = append(terms, c)
		}
	}
	if adds && d.chance(85) {
		add(85, term{"Add", "n", some(d.Int64N(8) - 4), ""})
		add(35, term{"Add", "price", d.price(-3, 3), ""})
	} else {
		add(80, term{"Set", "n", oneOf(d, some(3), some(5), some(9), some(0), some(-1), number{}), ""})
		add(35, term{"Set", "price", d.price(0, 8), ""})
	}
	if d.simple && len(terms) > 0 {
		return terms
	}
	add(25, term{"Set", "label", number{}, oneOf(d, "gold", "gold", "iron", "new", "bad")})
	add(15, term{"Set", "code", oneOf(d, some(1), some(2), some(3), number{}), ""})
	if table == children {
		add(35, term{"Set", "parent", oneOf(d, some(int64(d.key())), some(int64(d.key())), number{}), ""})
	}
	if len(terms) == 0 {
		return d.changes(table, adds)
	}
	return terms
}

func (d dice) guards(r modelRow) []term {
	return times(oneOf(d, 0, 0, 1, 1, 1, 2), func(i int64) term {
		terms := []term{
			{"AtLeast", "n", some(d.Int64N(4)), ""},
			{oneOf(d, "Less", "NotEqual"), "n", some(2 + d.Int64N(6)), ""},
			{oneOf(d, "AtLeast", "Less", "NotEqual"), "price", some(r.price + d.price(-2, 2).n), ""},
			{oneOf(d, "Equal", "NotEqual"), "label", number{}, oneOf(d, "gold", "new", "NEW", "Gold")},
			{oneOf(d, "AtLeast", "Less"), "label", number{}, oneOf(d, "iron", "new")},
		}
		if d.simple {
			terms = terms[:3]
		}
		if i == 0 {
			terms = append(terms, term{"Version", "version", some(r.version + d.Int64N(2)), ""})
		}
		return oneOf(d, terms...)
	})
}

// op mostly suits w, the world at the start of the round, so that lists get past their first op.
func (d dice) op(w world) modelOp {
	op := modelOp{table: d.IntN(2), key: d.key(), returning: d.chance(50)}
	r := w.rows[op.table][op.key]
	op.kind = oneOf(d, updateOp, updateOp, updateOp, updateOp, updateOp, updateOp, upsertOp, upsertOp, upsertOp, deleteOp)
	if r.present == d.chance(7) {
		op.kind = oneOf(d, insertOp, insertOp, upsertOp)
	}
	if d.simple && op.kind != insertOp {
		op.kind = updateOp
	}
	if op.kind != insertOp {
		op.guards = d.guards(r)
	}
	if op.kind != deleteOp {
		op.changes = d.changes(op.table, op.kind != insertOp)
	}
	if op.kind == upsertOp && d.chance(50) {
		op.initials = []term{oneOf(d, term{"Initial", "n", some(4), ""}, term{"Initial", "price", some(2500), ""}, term{"Initial", "label", number{}, "iron"})}
	}
	return op
}

func (d dice) call(id int64, w world) modelCall {
	c := modelCall{id: id, request: -1, ops: times(oneOf(d, 1, 1, 2, 2, 3, 4), func(int64) modelOp { return d.op(w) })}
	if d.chance(30) {
		c.request, c.fingerprint = d.IntN(modelRequests), oneOf[byte](d, 0, 0, 0, 0, 1)
		for i := range c.ops {
			c.ops[i].returning = false
		}
	}
	return c
}

func (c term) clause() rowlatch.Clause {
	var value any
	switch {
	case c.name == "Version":
		return optimistic.Version(c.value.n)
	case c.column == "label":
		value = c.text
	case c.column == "price":
		value = fmt.Sprintf("%.3f", float64(c.value.n)/1000)
	case c.value.valid:
		value = c.value.n
	}
	return map[string]func(string, any) rowlatch.Clause{
		"Set": rowlatch.Set, "Add": rowlatch.Add, "Initial": rowlatch.Initial,
		"Equal": rowlatch.Equal, "NotEqual": rowlatch.NotEqual, "Less": rowlatch.Less, "AtLeast": rowlatch.AtLeast,
	}[c.name](c.column, value)
}

// scanned is a row's columns as the drivers give them.
type scanned struct {
	n     sql.NullInt64
	price float64
	label string
}

func (s scanned) returned() returned {
	return returned{number{s.n.Int64, s.n.Valid}, int64(math.Round(s.price * 1000)), s.label}
}

// bind returns op for a list, and as a call of its table's own method.
func (op modelOp) bind(tables [2]rowlatch.Table, into *scanned) (rowlatch.Op, call) {
	var clauses []rowlatch.Clause
	for _, c := range slices.Concat(op.initials, op.changes, op.guards) {
		clauses = append(clauses, c.clause())
	}
	if op.returning {
		clauses = append(clauses, rowlatch.Returning("n", &into.n), rowlatch.Returning("price", &into.price), rowlatch.Returning("label", &into.label))
	}
	switch table := tables[op.table]; op.kind {
	case insertOp:
		clauses = append(clauses, rowlatch.Set("id", op.key), rowlatch.Set("version", 1))
		return table.InsertOp(clauses...), insert(table, clauses...)
	case upsertOp:
		return table.UpsertOp(op.key, clauses...), upsert(table, op.key, clauses...)
	case deleteOp:
		return table.DeleteOp(op.key, clauses...), remove(table, op.key, clauses...)
	default:
		return table.UpdateOp(op.key, clauses...), update(table, op.key, clauses...)
	}
}

// bind returns c, followed by any further ops, as a call that leaves its verdict in got.
func (c modelCall) bind(tables [2]rowlatch.Table, scope string, got *verdict, further ...rowlatch.Op) call {
	values := make([]scanned, len(c.ops))
	var ops []rowlatch.Op
	var method call
	for i, op := range c.ops {
		var bound rowlatch.Op
		bound, method = op.bind(tables, &values[i])
		ops = append(ops, bound)
	}
	ops = append(ops, further...)
	return func(ctx context.Context, db *rowlatch.DB) (err error) {
		replayed := false
		switch {
		case c.request >= 0:
			req := idempotency.Request{Scope: scope, Key: fmt.Sprint(c.request), Fingerprint: []byte{c.fingerprint}}
			got.result, replayed, err = idempotency.Apply(ctx, db, req, c.id, ops, idempotency.Wait(testdb.Patience))
		case len(ops) == 1 && c.id%3 != 0:
			err = method(ctx, db)
		default:
			err = rowlatch.Apply(ctx, db, ops...)
		}
		if got.kind = kindOf(err); replayed {
			got.kind = "replayed"
		}
		if op, ok := errors.AsType[*rowlatch.OpError](err); ok {
			got.index = op.Index
		}
		for i, op := range c.ops {
			if op.returning && err == nil {
				got.returned += values[i].returned().String()
			}
		}
		return err
	}
}

func kindOf(err error) string {
	for kind, target := range map[string]error{
		"ok": nil, "missing": rowlatch.ErrNotFound, "exists": rowlatch.ErrExists, "condition": rowlatch.ErrCondition,
		"version": optimistic.ErrConflict, "mismatch": idempotency.ErrMismatch,
	} {
		if errors.Is(err, target) {
			return kind
		}
	}
	if text := strings.ToLower(err.Error()); isFailure(err) && slices.ContainsFunc([]string{"constraint", "duplicate", "forbidden"}, func(word string) bool { return strings.Contains(text, word) }) {
		return "rejected"
	}
	return err.Error()
}
