package statemachine_test

import (
	"errors"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/fencedwrite"
	"github.com/rowlatch/rowlatch/internal/stmt"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/optimistic"
	"github.com/rowlatch/rowlatch/statemachine"
)

// refusals is in order of precedence.
var refusals = []error{
	rowlatch.ErrLockLost, rowlatch.ErrNotFound, fencedwrite.ErrStaleToken,
	statemachine.ErrTransition, optimistic.ErrConflict, rowlatch.ErrCondition,
}

// held is a guard from outside the row, as a lease's is.
type held bool

func (held) Ready() error  { return nil }
func (held) Refuse() error { return &rowlatch.LockLostError{Name: "job"} }

func (h held) Condition(b *stmt.Builder) { b.SQL(map[held]string{true: "1 = 1", false: "1 = 0"}[h]) }

func (h held) guard() rowlatch.Clause {
	return rowlatch.Clause(stmt.Make(stmt.Spec{Name: "Guard", Kind: stmt.KindExternal, External: h}))
}

// wantOnly checks that err is expected, and no other kind of refusal.
func wantOnly(t *testing.T, err, expected error) {
	t.Helper()
	want(t, err, expected)
	for _, other := range refusals {
		if errors.Is(err, other) && !errors.Is(expected, other) {
			t.Fatalf("%v also matches %v", err, other)
		}
	}
}

func TestGuardsComposeInOneUpdate(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		createCoupons(t, db, Locked)
		var sent []string
		want(t, couponMachine(t, false).Transition(t.Context(), recording(db.DB, &sent), 1, Used,
			rowlatch.Add("amount", -1), rowlatch.AtLeast("amount", 1), optimistic.Version(1), fencedwrite.Token(7)), nil)
		if len(sent) != 1 || !strings.HasPrefix(sent[0], "UPDATE ") {
			t.Errorf("sent %q", sent)
		}
		if db.Int(t, `SELECT COUNT(*) FROM coupons WHERE status = 'used' AND amount = 0 AND version = 2 AND last_token = 7`) != 1 {
			t.Error("a change is missing")
		}
	})
}

func TestEveryCombinationOfRefusals(t *testing.T) {
	withAndWithoutHistory(t, []Status{Locked}, func(t *testing.T, db *testdb.Target, m *statemachine.Machine[Status]) {
		db.Exec(t, `UPDATE coupons SET last_token = 5`)
		for failing := 1; failing < 1<<len(refusals); failing++ {
			fails := func(i int) int64 { return int64(failing >> i & 1) }
			first := 0
			for fails(first) == 0 {
				first++
			}
			wantOnly(t, m.Transition(t.Context(), db.DB, 1+fails(1), []Status{Used, Locked}[fails(3)],
				rowlatch.AtLeast("amount", 1+fails(5)), optimistic.Version(1+fails(4)),
				fencedwrite.Token(5-fails(2)), held(fails(0) == 0).guard()), refusals[first])
		}
		_, err := m.TransitionAll(t.Context(), db.DB, Used, held(false).guard())
		want(t, err, rowlatch.ErrLockLost)
		wantStates(t, db, Locked)
	})
}

func TestRandomCallsMatchAModel(t *testing.T) {
	graph := map[Status][]Status{Issued: {Locked, Expired}, Locked: {Used, Issued}, Used: {Issued}, Expired: {Issued, Locked}}
	states := []Status{Issued, Locked, Used, Expired}
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		createHistory(t, db, "")
		for seed, history := range []bool{false, true} {
			createCoupons(t, db, Issued)
			m := build(t, statemachine.Config[Status]{Table: coupons, Column: "status", Transitions: graph, History: history})
			random := rand.New(rand.NewPCG(uint64(seed), 7))
			path, amount, version, token := []Status{Issued}, int64(1), int64(1), int64(0)
			for range 120 {
				to, delta := states[random.IntN(4)], random.Int64N(7)-3
				v, tok := version-random.Int64N(5)/4, max(token+random.Int64N(6)-1, 1)
				clauses := []rowlatch.Clause{rowlatch.Add("amount", delta), rowlatch.AtLeast("amount", -delta), optimistic.Version(v), fencedwrite.Token(tok)}
				random.Shuffle(len(clauses), func(i, j int) { clauses[i], clauses[j] = clauses[j], clauses[i] })

				var expected error
				switch {
				case tok < token:
					expected = fencedwrite.ErrStaleToken
				case !slices.Contains(graph[path[len(path)-1]], to):
					expected = statemachine.ErrTransition
				case v != version:
					expected = optimistic.ErrConflict
				case amount+delta < 0:
					expected = rowlatch.ErrCondition
				default:
					path, amount, version, token = append(path, to), amount+delta, version+1, tok
				}
				wantOnly(t, m.Transition(t.Context(), db.DB, 1, to, clauses...), expected)
			}
			wantStates(t, db, path[len(path)-1])
			if len(path) < 10 || db.Int(t, `SELECT COUNT(*) FROM coupons WHERE amount = ? AND version = ? AND last_token = ?`, amount, version, token) != 1 {
				t.Fatalf("after %v the row is not at amount %d, version %d and token %d", path, amount, version, token)
			}
			if history {
				wantPath(t, db, m, 1, path...)
			}
		}
	})
}
