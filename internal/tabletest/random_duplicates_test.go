package tabletest_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
)

// keyedRow is the values of a row in keyedColumns. Their names are each other's beginnings and ends.
type keyedRow [4]string

var keyedColumns = [len(keyedRow{})]string{"a", "a b", "b", "é.a"}

// randomKey is a unique index on some of keyedColumns.
type randomKey struct {
	name    string
	parts   []int
	lowered bool // its first part is lower() of that column
	partial bool // it leaves out the rows whose first column is "x"
}

func (k randomKey) columns() (names []string) {
	for _, part := range k.parts {
		names = append(names, keyedColumns[part])
	}
	return names
}

func (k randomKey) create(table string) string {
	parts := k.columns()
	for i, name := range parts {
		if parts[i] = `"` + name + `"`; i == 0 && k.lowered {
			parts[i] = "(lower(" + parts[i] + "))"
		}
	}
	text := fmt.Sprintf(`CREATE UNIQUE INDEX "%s" ON %s (%s)`, k.name, table, strings.Join(parts, ", "))
	if k.partial {
		text += " WHERE a <> 'x'"
	}
	return text
}

func (k randomKey) collide(a, b keyedRow) bool {
	return (!k.partial || a[0] != "x" && b[0] != "x") && !slices.ContainsFunc(k.parts, func(i int) bool { return a[i] != b[i] })
}

// randomKeys returns keys of which no two have the same columns.
func randomKeys(db *testdb.Target, rng *rand.Rand, table string) (keys []randomKey) {
	for _, i := range rng.Perm(5)[:2+rng.IntN(3)] {
		k := randomKey{
			name:    fmt.Sprintf([]string{"k%s", "%[1]s.k%[1]s", "x'k%s", "k%s_2", "ключ %s"}[i], table),
			parts:   rng.Perm(len(keyedColumns))[:1+rng.IntN(3)],
			lowered: rng.IntN(3) == 0 && db.Server != testdb.MariaDB, partial: rng.IntN(3) == 0 && notMySQL(db),
		}
		if !slices.ContainsFunc(keys, func(other randomKey) bool { return slices.Equal(other.parts, k.parts) }) {
			keys = append(keys, k)
		}
	}
	return keys
}

// Each seed makes a table with several keys, and writes to it. A write must name a key that the model says it hits, or else succeed.
func TestRandomDuplicates(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		refused := 0
		for seed := *firstSeed; seed < *firstSeed+max(*tables/8, 1); seed++ {
			refused += randomDuplicates(t, db, seed)
		}
		if refused == 0 {
			t.Error("no write hit a key")
		}
	})
}

func randomDuplicates(t *testing.T, db *testdb.Target, seed int) (refused int) {
	rng, table := rand.New(rand.NewPCG(uint64(seed), 0)), rowlatch.Table{Name: fmt.Sprint("t", seed)}
	exec(t, db, "CREATE TABLE "+table.Name+` (id BIGINT PRIMARY KEY, "`+strings.Join(keyedColumns[:], `" VARCHAR(40), "`)+`" VARCHAR(40))`)
	keys, rows := randomKeys(db, rng, table.Name), map[int]keyedRow{}
	for _, k := range keys {
		exec(t, db, k.create(table.Name))
	}
	for range callsPerTable {
		id, row := 1+rng.IntN(8), keyedRow{}
		var changes []rowlatch.Clause
		for i, column := range keyedColumns {
			row[i] = []string{"x", "y", "' for key '" + keys[0].name}[rng.IntN(3)]
			changes = append(changes, rowlatch.Set(column, row[i]))
		}
		_, present := rows[id]
		op := table.UpsertOp(id, changes...)
		if rng.IntN(3) > 0 {
			if op = table.InsertOp(append(changes, rowlatch.Set("id", id))...); present {
				op = table.UpdateOp(id, changes...)
			}
		}
		var err error
		if rng.IntN(2) == 0 {
			err = rowlatch.Apply(t.Context(), db.DB, op)
		} else {
			must(t, rowlatch.InTx(t.Context(), db.DB, func(ctx context.Context, tx *rowlatch.DB) error { err = rowlatch.Apply(ctx, tx, op); return nil }))
		}
		var hit []randomKey
		for other, stored := range rows {
			hit = append(hit, slices.DeleteFunc(slices.Clone(keys), func(k randomKey) bool { return other == id || !k.collide(row, stored) })...)
		}
		switch e, ok := errors.AsType[*rowlatch.ExistsError](err); {
		case err == nil && len(hit) == 0:
			rows[id] = row
		case ok && slices.ContainsFunc(hit, func(k randomKey) bool { return k.name == e.Index && slices.Equal(k.columns(), e.Columns) }):
			refused++
		default:
			t.Fatalf("seed %d: row %d %q hits %v of %v, and got %v", seed, id, row, hit, keys, err)
		}
	}
	same(t, "rows", db.Int(t, "SELECT COUNT(*) FROM "+table.Name), int64(len(rows)))
	return refused
}
