package apply_test

import (
	"fmt"
	"testing"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/apply"
	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
)

func TestMain(m *testing.M) { testdb.Main(m) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func build(t *testing.T, db *testdb.Target, ops ...rowlatch.Op) apply.List {
	t.Helper()
	list, err := apply.Build((*conn.Handle)(db.DB), ops)
	must(t, err)
	return list
}

// play runs calls as one group, all of whose calls must get a verdict.
func play(t *testing.T, db *testdb.Target, calls ...[]rowlatch.Op) (verdicts []error) {
	t.Helper()
	for i, result := range try(t, db, calls...) {
		if result.Sent {
			t.Fatalf("call %d was sent on", i)
		}
		verdicts = append(verdicts, result.Err)
	}
	return verdicts
}

func try(t *testing.T, db *testdb.Target, calls ...[]rowlatch.Op) []apply.Played {
	t.Helper()
	var lists []apply.List
	for _, ops := range calls {
		lists = append(lists, build(t, db, ops...))
	}
	return apply.Play(t.Context(), (*conn.Handle)(db.DB.Grouped()), lists...)
}

func ops(all ...rowlatch.Op) []rowlatch.Op { return all }

// dump returns the rows of a query as text.
func dump(t *testing.T, db *testdb.Target, query string) (text string) {
	t.Helper()
	rows, err := db.SQL.QueryContext(t.Context(), query)
	must(t, err)
	defer rows.Close()
	names, err := rows.Columns()
	must(t, err)
	for rows.Next() {
		values, targets := make([]*string, len(names)), make([]any, len(names))
		for i := range values {
			targets[i] = &values[i]
		}
		must(t, rows.Scan(targets...))
		for i, v := range values {
			if v != nil {
				text += fmt.Sprintf("%s=%s ", names[i], *v)
			}
		}
		text += "\n"
	}
	must(t, rows.Err())
	return text
}
