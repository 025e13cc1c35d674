package tabletest_test

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/migrations"
	"github.com/rowlatch/rowlatch/optimistic"
	"github.com/rowlatch/rowlatch/statemachine"
)

var (
	tables    = flag.Int("tables", 40, "how many random tables each target gets")
	firstSeed = flag.Int("seed", 1, "the seed of the first of them")
)

const callsPerTable = 20

// setting is where one random table is tested.
type setting struct {
	db      *testdb.Target
	rng     *rand.Rand
	name    string
	pool    *testdb.Pool
	account string // the pool's, unless it is an administrator
}

// Each seed makes a table, and calls on it. Plain SQL says what each call has done.
func TestRandomTables(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		must(t, migrations.Up(t.Context(), db.SQL, db.Dialect))
		exec(t, db, append(pick(db, slices.Clip(userTypes), nil, nil), "CREATE TABLE audit (what VARCHAR(20))")...)
		settings := []setting{{pool: db.Pool}}
		if testdb.NotSQLite(db) && testdb.Direct(db) {
			account, login := db.Account(t)
			exec(t, db, "GRANT SELECT, INSERT ON rowlatch_transitions TO "+account)
			settings = append(settings, setting{pool: db.Open(t, login), account: account}, setting{pool: db.Open(t,
				pick(db, testdb.Param("default_query_exec_mode", "simple_protocol"), testdb.Param("sql_mode", "''"), nil),
				pick(db, testdb.Param("timezone", "Asia/Tokyo"), testdb.Param("clientFoundRows", "true"), nil))})
		}
		types := typesOf(db)
		for seed := *firstSeed; seed < *firstSeed+*tables; seed++ {
			rng := rand.New(rand.NewPCG(uint64(seed), uint64(len(db.Name))))
			s := choose(rng, settings)
			s.db, s.rng, s.name = db, rng, fmt.Sprint("t", seed)
			t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) { choose(rng, types).test(t, &s) })
		}
	})
}

// record is a row of a random table.
type record[V any] struct {
	Tenant, ID int64
	V          *V
	N          int64
	G          int64 `db:",omitempty"`
	Status     string
	Version    int64
}

// trial is the calls on one table.
type trial[V any] struct {
	*setting
	*design
	columnType[V]
	t       *testing.T
	table   rowlatch.Table
	store   *optimistic.Store[record[V]]
	machine *statemachine.Machine[string]
	log     []string
}

func (c columnType[V]) test(t *testing.T, s *setting) {
	x := &trial[V]{setting: s, columnType: c, t: t, design: newDesign(s.rng, s.db, c.sql, c.compare != nil && !c.noKey, s.account != "")}
	x.table = rowlatch.Table{Name: strings.ReplaceAll(cmp.Or(x.front, "@"), "@", s.name), Version: "version"}
	if x.byValue {
		x.table.Key = []string{"v"}
	}
	x.log = x.statements(s.name)
	if s.account != "" {
		x.log = append(x.log, "GRANT SELECT, INSERT, UPDATE, DELETE ON "+x.table.Name+" TO "+s.account)
	}
	exec(t, s.db, x.log...)
	x.store = newStore[record[V]](t, x.table)
	var err error
	x.machine, err = statemachine.New(statemachine.Config[string]{
		Table: x.table, Column: "status", History: s.rng.IntN(2) == 0, Transitions: map[string][]string{"open": {"open", "paid"}, "paid": {"open", "paid"}},
	})
	must(t, err)
	for range callsPerTable {
		if x.run(choose(s.rng, x.calls())()); t.Failed() {
			t.Logf("%q, in which:\n%s", x.used, strings.Join(x.log, ";\n"))
			return
		}
	}
}

// call is one use of rowlatch, and what may come of it.
type call[V any] struct {
	name string
	do   func(ctx context.Context, db *rowlatch.DB) error
	// refusal is the verdict that is due, if any. With unsound, some other error is.
	refusal error
	unsound bool
	// targets are the rows that it is to change or remove, and check tests what has come in their place.
	targets []record[V]
	check   func(added []record[V])
	onPool  bool
}

func (x *trial[V]) run(c call[V]) {
	t, ctx := x.t, x.t.Context()
	before, others := x.rows(), x.otherRows()
	var err, commit error
	way := x.rng.IntN(4)
	switch {
	case way < 2 || c.onPool:
		err = c.do(ctx, x.pool.DB)
	case way == 2: // an error is to leave no trace, even in a transaction that goes on to commit
		commit = rowlatch.InTx(ctx, x.pool.DB, func(ctx context.Context, tx *rowlatch.DB) error { err = c.do(ctx, tx); return nil })
	default:
		commit = wrapped(t, x.db, x.pool, func(tx *rowlatch.DB) { err = c.do(ctx, tx) })
	}
	err = cmp.Or(err, commit)
	x.log = append(x.log, fmt.Sprintf("-- %s, in way %d: %v", c.name, way, err))
	after := x.rows()
	removed, added := x.without(before, after), x.without(after, before)

	verdict := slices.ContainsFunc([]error{rowlatch.ErrNotFound, rowlatch.ErrCondition, rowlatch.ErrExists, optimistic.ErrConflict, rowlatch.ErrUnknownOutcome},
		func(verdict error) bool { return errors.Is(err, verdict) })
	switch {
	case err == nil && (c.refusal != nil || c.unsound):
		t.Errorf("%s succeeded", c.name)
	case err == nil:
		if len(x.without(removed, c.targets)) > 0 || len(x.without(c.targets, removed)) > 0 {
			t.Errorf("%s changed %v, want %v", c.name, removed, c.targets)
		} else {
			c.check(added)
		}
	case !c.onPool && (len(removed)+len(added) > 0 || x.otherRows() != others):
		t.Errorf("%s failed, and %v became %v, and other tables' %d rows %d", c.name, removed, added, others, x.otherRows())
	case c.refusal != nil && errors.Is(err, c.refusal):
	case verdict || !c.unsound && !x.picky:
		t.Errorf("%s: got error %v, want %v", c.name, err, c.refusal)
	}
}

func (r record[V]) String() string {
	return fmt.Sprintf("{%d %d v=%v n=%d g=%d %s version=%d}", r.Tenant, r.ID, show(r.V), r.N, r.G, r.Status, r.Version)
}

func show[V any](v *V) string {
	if v == nil {
		return "NULL"
	}
	return fmt.Sprintf("%#v", *v)
}

// rows reads the table without rowlatch.
func (x *trial[V]) rows() (all []record[V]) {
	// With an argument, MySQL answers in its binary protocol, which keeps all of a float's digits.
	rows, err := x.db.SQL.QueryContext(x.t.Context(), x.db.Rewrite("SELECT tenant, id, "+cmp.Or(x.read, "v")+", n, g, status, version FROM "+x.name+" WHERE id > ? ORDER BY 2, 1"), 0)
	must(x.t, err)
	defer rows.Close()
	for rows.Next() {
		var r record[V]
		must(x.t, rows.Scan(&r.Tenant, &r.ID, &r.V, &r.N, &r.G, &r.Status, &r.Version))
		all = append(all, r)
	}
	must(x.t, rows.Err())
	return all
}

func (x *trial[V]) otherRows() int64 {
	return x.db.Int(x.t, "SELECT (SELECT COUNT(*) FROM audit) + (SELECT COUNT(*) FROM rowlatch_transitions)")
}

// without returns the rows of a that b lacks.
func (x *trial[V]) without(a, b []record[V]) []record[V] {
	a = slices.Clone(a)
	for _, r := range b {
		if i := slices.IndexFunc(a, func(other record[V]) bool { return x.identical(r, other) }); i >= 0 {
			a = slices.Delete(a, i, i+1)
		}
	}
	return a
}

func (x *trial[V]) identical(a, b record[V]) bool {
	same := reflect.DeepEqual(a.V, b.V) || !x.unordered && x.equal(a.V, b.V)
	a.V, b.V = nil, nil
	return same && a == b
}

func (x *trial[V]) equal(a, b *V) bool {
	return a != nil && b != nil && x.compare != nil && x.compare(*a, *b) == 0
}
