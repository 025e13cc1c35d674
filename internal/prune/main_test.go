package prune_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/prune"
	"github.com/rowlatch/rowlatch/internal/schema"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/migrations"
)

func TestMain(m *testing.M) { testdb.Main(m) }

var limits = prune.Table{Name: schema.LimitsTable, Key: []string{"limit_key"}}

// never is an expiry that no test lives to see.
const never = 1 << 60

func each(t *testing.T, test func(*testing.T, *testdb.Target), filters ...testdb.Filter) {
	t.Helper()
	t.Parallel()
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		must(t, migrations.Up(t.Context(), db.SQL, db.Dialect))
		test(t, db)
	}, filters...)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func handle(db *rowlatch.DB) *conn.Handle { return (*conn.Handle)(db) }

// insert adds n rows to a table like that of limits. The ith expires at first + i*step.
func insert(t *testing.T, db *testdb.Target, table, prefix string, n int, first, step int64) {
	t.Helper()
	for from := 0; from < n; from += 2000 {
		var rows []string
		var keys []any
		for i := from; i < min(from+2000, n); i++ {
			rows, keys = append(rows, fmt.Sprintf("(?, %d)", first+int64(i)*step)), append(keys, fmt.Append(nil, prefix, i))
		}
		db.Exec(t, "INSERT INTO "+table+" (limit_key, expires_at) VALUES "+strings.Join(rows, ", "), keys...)
	}
}

func count(t *testing.T, db *testdb.Target) int64 {
	t.Helper()
	return db.Int(t, "SELECT count(*) FROM "+limits.Name)
}

// reports passes on the outcomes of sweeps, as far as it has room.
type reports chan error

func (reports) Start(ctx context.Context, _ rowlatch.Operation) context.Context { return ctx }

func (r reports) End(_ context.Context, op rowlatch.Operation, out rowlatch.Outcome) {
	if op.Name == "prune" && op.Table == limits.Name {
		select {
		case r <- out.Err:
		default:
		}
	}
}

func (r reports) next(t *testing.T) error {
	t.Helper()
	testdb.Eventually(t, "a sweep to be reported", func() bool { return len(r) > 0 })
	return <-r
}
