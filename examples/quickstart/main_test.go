package main

import (
	"regexp"
	"strings"
	"testing"

	"github.com/rowlatch/rowlatch/examples/internal/demo"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
)

func TestMain(m *testing.M) { testdb.Main(m) }

// wantTour runs the quickstart, and returns the name of its accounts table.
func wantTour(t *testing.T, args []string, last string) string {
	t.Helper()
	var out strings.Builder
	if err := demo.Run(t.Context(), args, &out, play); err != nil {
		t.Fatalf("%v, after\n%s", err, &out)
	}
	for _, line := range []string{
		`unguarded: +balance \d+, [1-9]\d* lost`, `optimistic: balance 100, 0 lost`, `token 101 is refused`, `: 1 won, 19 found`,
		`by its guard, is refused`, `by its token, is refused`, last,
		`3 of 20 logins are allowed`, `a second SMS must wait \d`, `after a refund it is allowed: true`,
	} {
		if !regexp.MustCompile(line).MatchString(out.String()) {
			t.Errorf("no %q in\n%s", line, &out)
		}
	}
	return regexp.MustCompile(`demo_\w+_accounts`).FindString(out.String())
}

func TestEmbedded(t *testing.T) { wantTour(t, nil, "not here") }

func TestOnServers(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		last := "B gets it"
		if db.Server == testdb.PgBouncer || db.Vitess {
			last = "not here"
		}
		table := wantTour(t, []string{db.DSN}, last)
		if _, err := db.SQL.ExecContext(t.Context(), "DELETE FROM "+table); err == nil {
			t.Errorf("%s was left behind", table)
		}
	}, testdb.NotSQLite, testdb.Only(testdb.AdapterSQL))
}
