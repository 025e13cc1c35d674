package main

import (
	"fmt"
	"strings"
	"testing"

	"github.com/rowlatch/rowlatch/examples/internal/demo"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
)

func TestMain(m *testing.M) { testdb.Main(m) }

// A fiftieth of the crowd keeps the test short.
func TestSellsExactlyTheStock(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		c := crowd{units: 20, buyers: 400}
		var out strings.Builder
		if err := demo.Run(t.Context(), []string{db.DSN}, &out, c.play); err != nil {
			t.Fatal(err)
		}
		want := fmt.Sprintf("orders: %d\n   different buyers: %[1]d\n   units left: 0\n   promotions over quota: 0\n", c.units)
		if got := out.String(); !strings.HasSuffix(got, want) || !strings.Contains(got, fmt.Sprintf(": %d bought", c.units)) ||
			strings.Contains(got, ", 0 repeats") || strings.Contains(got, ", 0 requests") {
			t.Errorf("got\n%s", got)
		}
	}, testdb.Only(testdb.AdapterSQL))
}
