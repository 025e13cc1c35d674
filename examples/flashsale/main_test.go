package main

import (
	"fmt"
	"strings"
	"testing"

	"github.com/rowlatch/rowlatch/examples/internal/demo"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
)

func TestMain(m *testing.M) { testdb.Main(m) }

// Of 80 buyers, 20 repeat a request and 20 try for four units. Within the limit they want 100.
func TestSellsTheStockWithinTheLimit(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		for units, want := range map[int][]string{
			110: {
				"100 bought, 20 repeats got the same receipt, 40 requests were over the limit, 0 came too late\n",
				fmt.Sprintf(report, 100, 10),
			},
			90: {": 90 bought", fmt.Sprintf(report, 90, 0)}, // some buyer must have two
		} {
			var out strings.Builder
			if err := demo.Run(t.Context(), []string{db.DSN}, &out, crowd{units: units, buyers: 80}.play); err != nil {
				t.Fatal(err)
			}
			if got := out.String(); !strings.Contains(got, want[0]) || !strings.HasSuffix(got, want[1]) {
				t.Errorf("with %d units, got\n%s", units, got)
			}
		}
	}, testdb.Only(testdb.AdapterSQL))
}

const report = `orders: %d
   units left: %d
   units counted against buyers: %[1]d
   most orders of one buyer: 2
`
