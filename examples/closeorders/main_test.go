package main

import (
	"os"
	"strings"
	"testing"

	"github.com/rowlatch/rowlatch/examples/internal/demo"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
)

func TestMain(m *testing.M) {
	if os.Getenv(workerVariable) != "" {
		main()
		return
	}
	testdb.Main(m)
}

func TestSurvivorsCloseEveryExpiredOrder(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		var out strings.Builder
		if err := demo.Run(t.Context(), []string{db.DSN}, &out, play); err != nil {
			t.Fatal(err)
		}
		_, after, _ := strings.Cut(out.String(), "killing")
		if !strings.Contains(after, "leads shard") || !strings.Contains(after, "480 of 600 orders are closed") {
			t.Errorf("got\n%s", &out)
		}
	}, testdb.Only(testdb.AdapterSQL))
}
