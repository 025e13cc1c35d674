package applytest_test

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
)

var (
	rounds = flag.Int("rounds", 6, "how many bursts of random calls to make on each kind of table")
	seed   = flag.Uint64("seed", 1, "the seed of the random calls")
)

const callsInARound = 14

func TestCallsGiveTheResultsOfSomeSerialOrder(t *testing.T) {
	eachShop(t, func(t *testing.T, s shop) {
		if s.Dialect == rowlatch.Postgres { // unique and foreign keys can deadlock, which by default takes a second to find
			s.Exec(t, `ALTER DATABASE `+s.Database+` SET deadlock_timeout = '20ms'`)
			s.KillSessions(t)
		}
		var settings []testdb.Option
		if s.Dialect == rowlatch.MySQL { // this changes what a row count means
			settings = append(settings, testdb.Param("clientFoundRows", "true"))
		}
		other := s.reopened(t, settings...)
		for i, name := range []string{"bare", "keyed", "checked"} {
			t.Run(name, func(t *testing.T) {
				g := &game{shop: s, other: other, name: name, unknown: map[int64]modelCall{}}
				g.dice = dice{rand.New(rand.NewPCG(*seed, uint64(i))), rules{i > 0, i > 1, s.Dialect == rowlatch.MySQL}, s.Dialect != rowlatch.SQLite, false}
				g.create(t)
				kinds, met := map[string]int{}, false
				until(t, "did calls share a commit", func() bool {
					for range *rounds {
						met = shared(g.play(t, kinds)) || met
					}
					return met
				})
				t.Log(kinds)
			})
		}
	})
}

// A game is a series of rounds on one pair of tables. Each round starts from what the last one stored.
type game struct {
	shop
	other shop
	dice  dice
	name  string

	tables    [2]rowlatch.Table
	witnesses rowlatch.Table // a call that may be cancelled ends by inserting its id here
	round     int64
	world     world
	unknown   map[int64]modelCall // calls that may yet be stored
}

func (g *game) create(t *testing.T) {
	for i, name := range tableNames {
		g.tables[i] = rowlatch.Table{Name: g.name + "_" + name, Version: "version"}
		columns := `id BIGINT PRIMARY KEY, n BIGINT, price DECIMAL(12, 2) NOT NULL DEFAULT 1, label VARCHAR(10) NOT NULL DEFAULT 'new',
			code BIGINT, parent BIGINT, version BIGINT NOT NULL`
		if g.dice.keys {
			columns += ", UNIQUE (code)"
		}
		if g.dice.keys && i == children {
			columns += ", FOREIGN KEY (parent) REFERENCES " + g.tables[parents].Name + " (id)"
		}
		if g.dice.checks {
			columns += ", CHECK (n >= 0)"
		}
		g.exec(t, "CREATE TABLE "+g.tables[i].Name+" ("+columns+")")
		if g.dice.checks {
			g.forbid(t, g.tables[i].Name, "NEW.label = 'bad'")
		}
		g.exec(t, "INSERT INTO "+g.tables[i].Name+" (id, n, version) VALUES (0, 5, 1), (1, 5, 1), (2, 5, 1)")
	}
	g.witnesses = rowlatch.Table{Name: g.name + "_witnesses"}
	g.exec(t, "CREATE TABLE "+g.witnesses.Name+" (id BIGINT PRIMARY KEY)")
	g.world, _ = g.read(t)
}

func (g *game) scope() string { return fmt.Sprint(g.name, g.round) }

// play makes a burst of calls, and requires that some order of them explains what happened.
func (g *game) play(t *testing.T, kinds map[string]int) []*flight {
	g.round++
	g.dice.simple = g.round%2 == 0
	g.world.requests = [modelRequests]usedKey{}
	all, leaves := make([]told, callsInARound), times(callsInARound, func(int64) bool { return g.dice.chance(15) })
	flights := g.burst(t, times(len(all), func(i int64) call {
		all[i].modelCall = g.dice.call(g.round*100+i, g.world)
		return g.deal(&all[i], leaves[i])
	})...)
	for i, f := range flights {
		if leaves[i] { // some at once, and some much later
			defer time.AfterFunc(50*time.Microsecond<<g.dice.IntN(12), f.cancel).Stop()
		}
	}
	land(t, flights...)

	var placed []told
	for i, f := range flights {
		switch c := all[i]; {
		case errors.Is(f.err, rowlatch.ErrUnknownOutcome) && errors.Is(f.err, context.Canceled):
			kinds["unknown"]++
			g.unknown[c.id] = c.modelCall
		case errors.Is(f.err, context.Canceled):
			kinds["cancelled"]++
		default:
			kinds[c.kind]++
			placed = append(placed, c)
		}
	}
	stored, witnesses := g.read(t)
	for id, c := range g.unknown {
		if slices.Contains(witnesses, id) {
			placed = append(placed, told{c, unheard})
			delete(g.unknown, id)
		}
		if c.request = -1; !slices.Contains(witnesses, id) {
			g.unknown[id] = c // later rounds have other keys
		}
	}
	for _, c := range all {
		if slices.Contains(witnesses, c.id) && !slices.ContainsFunc(placed, func(p told) bool { return p.id == c.id && (p.kind == "ok" || p.verdict == unheard) }) {
			t.Errorf("call %d was stored, and was told %+v", c.id, c.verdict)
		}
	}
	for i, used := range stored.requests { // the stored hash is not compared
		if j := slices.IndexFunc(all, func(c told) bool { return c.id == used.by }); j >= 0 {
			stored.requests[i].fingerprint = all[j].fingerprint
		}
	}
	if !g.dice.explains(g.world, placed, stored) {
		lines := times(len(all), func(i int64) string {
			return fmt.Sprintf("%v\n\tin a group of %d got %v %s", all[i].modelCall, flights[i].group(), cmp.Or(flights[i].err, errors.New(all[i].kind)), all[i].returned)
		})
		t.Fatalf("seed %d, round %d: no serial order leads from\n%v\nto\n%v\nthrough\n%s\nwith the witnesses %v", *seed, g.round, g.world, stored, strings.Join(lines, "\n"), witnesses)
	}
	g.world = stored
	return flights
}

// deal chooses where a call is made. In most rounds some come from another instance, grouped or not.
func (g *game) deal(c *told, leaves bool) call {
	var further []rowlatch.Op
	if leaves {
		further = append(further, g.witnesses.InsertOp(rowlatch.Set("id", c.id)))
	}
	bound := c.bind(g.tables, g.scope(), &c.verdict, further...)
	elsewhere, on := g.round%3 != 1 && g.dice.chance(25), oneOf(g.dice, g.other.grouped(), g.other.plain())
	return func(ctx context.Context, db *rowlatch.DB) error {
		if elsewhere {
			db = on
		}
		return bound(ctx, db)
	}
}

// read returns what is stored at one moment, since a call whose outcome is unknown may still commit.
func (g *game) read(t *testing.T) (w world, witnesses []int64) {
	var opts sql.TxOptions
	if g.Dialect != rowlatch.SQLite {
		opts.Isolation = sql.LevelRepeatableRead
	}
	tx, err := g.SQL.BeginTx(t.Context(), &opts)
	must(t, err)
	defer func() { must(t, tx.Rollback()) }()
	each := func(query string, args, dest []any, use func()) {
		rows, err := tx.QueryContext(t.Context(), g.Rewrite(query), args...)
		must(t, err)
		defer rows.Close()
		for rows.Next() {
			must(t, rows.Scan(dest...))
			use()
		}
		must(t, rows.Err())
	}
	var id, version int64
	var values scanned
	var code, parent sql.NullInt64
	for i, table := range g.tables {
		each("SELECT id, n, price, label, code, parent, version FROM "+table.Name, nil, []any{&id, &values.n, &values.price, &values.label, &code, &parent, &version}, func() {
			r := values.returned()
			w.rows[i][id] = modelRow{true, r.n, number{code.Int64, code.Valid}, number{parent.Int64, parent.Valid}, r.price, version, r.label}
		})
	}
	each("SELECT id FROM "+g.witnesses.Name, nil, []any{&id}, func() { witnesses = append(witnesses, id) })
	var result int64
	each("SELECT request_key, result FROM rowlatch_idempotency WHERE scope = ?", []any{[]byte(g.scope())}, []any{&id, &result}, func() { w.requests[id].by = result })
	return w, witnesses
}
