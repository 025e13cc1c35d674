//go:build linux

package servertest_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/advisory"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/lease"
	"github.com/rowlatch/rowlatch/migrations"
	"github.com/rowlatch/rowlatch/pessimistic"
	"github.com/rowlatch/rowlatch/sqldb"
)

// changeOfMode keeps the same pools and lockers, one of each on every node, there and back.
func (g group) changeOfMode(t *testing.T) {
	ctx := t.Context()
	kinds := make([]map[string]func() error, len(g.Nodes))
	var holds []context.Context
	for node := range g.Nodes {
		db := g.open(node).DB
		named := g.advisoryOn(db, advisory.Config{CheckInterval: 20 * time.Millisecond})
		leases := g.leasesOn(db)
		kinds[node] = map[string]func() error{
			"an advisory lock": func() error {
				return named.TryDo(ctx, "other", func(context.Context, *advisory.Lock) error { return nil })
			},
			"a lease": func() error {
				return leases.TryDo(ctx, "other", func(context.Context, *lease.Lock) error { return nil })
			},
			"a row lock": func() error {
				return rowlatch.InTx(ctx, db, func(ctx context.Context, tx *rowlatch.DB) error {
					return pessimistic.Lock(ctx, tx, accounts, []int{-1})
				})
			},
		}
		if node == 0 {
			held, err := named.Lock(ctx, "job")
			must(t, err)
			leased, err := leases.Lock(ctx, "job", lease.TTL(5*time.Second))
			must(t, err)
			holds = append(holds, held.Context(), leased.Context())
		}
	}
	onlyOn := func(primary int) {
		t.Helper()
		for node := range kinds {
			for kind, take := range kinds[node] {
				if node == primary {
					testdb.Eventually(t, kind+" on the primary", func() bool { return take() == nil })
				} else if take() == nil {
					t.Errorf("node %d granted %s, and the primary is %d", node, kind, primary)
				}
			}
		}
	}
	onlyOn(0)

	// The change waits for a transaction that has a row lock, and until then nobody else writes.
	changed := make(chan error, 1)
	rival := g.open(1).DB
	must(t, rowlatch.InTx(ctx, g.open(0).DB, func(_ context.Context, tx *rowlatch.DB) error {
		must(t, pessimistic.Lock(ctx, tx, accounts, []int{-2}))
		go func() { changed <- g.SetAllPrimary(ctx) }()
		time.Sleep(500 * time.Millisecond)
		if accounts.Update(ctx, rival, -2, rowlatch.Add("balance", 1)) == nil {
			t.Error("another node wrote a row that was locked")
		}
		return nil
	}))
	must(t, <-changed)
	time.Sleep(200 * time.Millisecond) // for which a pool trusts what it knows of the mode

	for _, hold := range holds {
		testdb.Eventually(t, "a hold to end", func() bool { return hold.Err() != nil })
	}
	for node := range kinds {
		for kind, take := range kinds[node] {
			if err := says("primar", take()); err != nil {
				t.Errorf("%s on node %d: %v", kind, node, err)
			}
		}
	}
	must(t, g.SetPrimary(ctx, 1))
	onlyOn(1)
}

// contention has writers on every node meet at one row, alone and in transactions.
func (g group) contention(t *testing.T) {
	must(t, g.SetAllPrimary(t.Context()))
	var writers sync.WaitGroup
	var stored [2]atomic.Int64 // by each kind of call
	for i := range 2 * len(g.Nodes) {
		db := g.open(i % len(g.Nodes)).DB
		add := func(ctx context.Context, db *rowlatch.DB) error {
			return accounts.Update(ctx, db, -1, rowlatch.Add("balance", 1))
		}
		nested := func(ctx context.Context, db *rowlatch.DB) error {
			return rowlatch.InTx(ctx, db, func(ctx context.Context, tx *rowlatch.DB) error {
				if err := accounts.Update(ctx, tx, -2, rowlatch.Add("balance", -1)); err != nil {
					return err
				}
				return rowlatch.InTx(ctx, tx, add)
			})
		}
		writers.Go(func() {
			for n := range 30 {
				// A node that lags can lose every attempt, and then says that it may be tried again.
				switch err := []func(context.Context, *rowlatch.DB) error{add, nested}[n%2](t.Context(), db); {
				case err == nil:
					stored[n%2].Add(1)
				case !rowlatch.IsRetryable(err):
					t.Error(err)
				}
			}
		})
	}
	writers.Wait()
	all, nested := stored[0].Load()+stored[1].Load(), stored[1].Load()
	t.Logf("%d of 180 calls were stored", all)
	g.everywhere(fmt.Sprintf("id = -1 AND balance = %d OR id = -2 AND balance = %d", 100+all, 100-nested), 2)
}

// everywhere checks that on each node n accounts meet a condition.
func (g group) everywhere(condition string, n int64) {
	g.t.Helper()
	must(g.t, g.AwaitApplied(g.t.Context()))
	for node := range g.Nodes {
		var got int64
		must(g.t, g.open(node).SQL.QueryRow("SELECT count(*) FROM accounts WHERE "+condition).Scan(&got))
		must(g.t, same(fmt.Sprintf("on node %d, %s", node, condition), got, n))
	}
}

// savepoints has another node's write roll a transaction back just before each thing that it can do next.
func (g group) savepoints(t *testing.T) {
	ctx := t.Context()
	must(t, g.SetAllPrimary(ctx))
	ours, theirs := g.open(0), g.open(1).DB
	add := func(db *rowlatch.DB, id int) error { return accounts.Update(ctx, db, id, rowlatch.Add("balance", 1)) }
	overrun := func() { must(t, errors.Join(add(theirs, -1), g.AwaitApplied(ctx))) }
	nest := func(tx *rowlatch.DB, fn func() error) error {
		return rowlatch.InTx(ctx, tx, func(context.Context, *rowlatch.DB) error { return fn() })
	}
	errOwn := errors.New("the function's own error")
	for name, next := range map[string]func(tx *rowlatch.DB, overrun func() bool) error{
		"COMMIT":  func(_ *rowlatch.DB, overrun func() bool) error { overrun(); return nil },
		"a write": func(tx *rowlatch.DB, overrun func() bool) error { overrun(); return add(tx, -3) },
		"SAVEPOINT": func(tx *rowlatch.DB, overrun func() bool) error {
			overrun()
			return nest(tx, func() error { return add(tx, -3) })
		},
		"RELEASE": func(tx *rowlatch.DB, overrun func() bool) error {
			return nest(tx, func() error { overrun(); return nil })
		},
		"ROLLBACK TO": func(tx *rowlatch.DB, overrun func() bool) error {
			return refusedBy(errOwn, nest(tx, func() error { overrun(); return errOwn }))
		},
		"the user's SAVEPOINT": func(tx *rowlatch.DB, overrun func() bool) error {
			overrun()
			return testdb.OwnSQL(ctx, tx, "SAVEPOINT mine")
		},
		"SAVEPOINT and an error": func(tx *rowlatch.DB, overrun func() bool) error {
			if !overrun() {
				return nil
			}
			return nest(tx, func() error { return errOwn })
		},
	} {
		g.reset()
		must(t, g.AwaitApplied(ctx))
		runs := 0
		if err := rowlatch.InTx(ctx, ours.DB, func(_ context.Context, tx *rowlatch.DB) error {
			if err := errors.Join(add(tx, -1), add(tx, -2)); err != nil {
				return err
			}
			return next(tx, func() bool {
				if runs++; runs == 1 {
					overrun()
				}
				return runs == 1
			})
		}); err != nil || runs != 2 {
			t.Errorf("before %s: %d runs gave %v", name, runs, err)
		}
		g.everywhere("id = -1 AND balance = 102 OR id = -2 AND balance = 101", 2)
	}

	// What rowlatch sends first in a transaction begins no snapshot.
	must(t, rowlatch.InTx(ctx, ours.DB, func(ctx context.Context, tx *rowlatch.DB) error {
		g.Exec(t, "UPDATE accounts SET note = 'late' WHERE id = -3")
		var note string
		err := sqldb.Unwrap(tx).QueryRowContext(ctx, "SELECT note FROM accounts WHERE id = -3").Scan(&note)
		return errors.Join(err, same("note", note, "late"))
	}))

	tx, err := ours.SQL.BeginTx(ctx, nil)
	must(t, err)
	defer tx.Rollback() //nolint:errcheck // it is not to commit
	wrapped := sqldb.Wrap(tx, rowlatch.MySQL)
	must(t, add(wrapped, -1))
	must(t, says("InTx", nest(wrapped, func() error { return nil })))
	overrun()
	if err := tx.Commit(); !rowlatch.IsRetryable(err) {
		t.Errorf("the COMMIT of a wrapped transaction gave %v", err)
	}
}

func (g group) ddl(t *testing.T) {
	ctx := t.Context()
	g.Exec(t, "CREATE TABLE parts (id BIGINT PRIMARY KEY)")
	must(t, g.SetAllPrimary(ctx))
	pool := g.open(1).SQL
	must(t, migrations.AddColumns(ctx, pool, g.Dialect, accounts))
	must(t, says("on one member", migrations.AddColumns(ctx, pool, g.Dialect, rowlatch.Table{Name: "parts", Version: "version"})))
}

func TestSavepointAfterAChangeOfMode(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		create(t, db)
		var several atomic.Bool
		s := imitate(t, db, func(query string) string {
			mode := map[bool]string{false: "'ON'", true: "'OFF'"}[several.Load()]
			return answering("SHOW VARIABLES", "'version', '8.4.3'", "'group_replication_group_name', 'g'", "'group_replication_single_primary_mode', "+mode)(query)
		})
		s.reset()
		runs := 0
		must(t, rowlatch.InTx(t.Context(), s.db, func(ctx context.Context, tx *rowlatch.DB) error {
			runs++
			several.Store(true)
			time.Sleep(200 * time.Millisecond)
			return rowlatch.InTx(ctx, tx, func(ctx context.Context, tx *rowlatch.DB) error {
				return accounts.Update(ctx, tx, -1, rowlatch.Add("balance", 1))
			})
		}))
		must(t, errors.Join(same("runs", runs, 2), s.has(1, "balance = 101")()))
	}, testdb.Only(my))
}

// refusals has what several primaries cannot do within a transaction.
func (g group) refusals(t *testing.T) {
	must(t, g.SetAllPrimary(t.Context()))
	db := g.open(0).DB
	addThen := func(query string, opts ...rowlatch.TxOption) error {
		return rowlatch.InTx(t.Context(), db, func(ctx context.Context, tx *rowlatch.DB) error {
			if err := accounts.Update(ctx, tx, -1, rowlatch.Add("balance", 1)); err != nil {
				return err
			}
			_ = testdb.OwnSQL(ctx, tx, query) // as a careless caller would
			return nil
		}, opts...)
	}
	must(t, says("DDL", addThen("CREATE TABLE IF NOT EXISTS later (id INT PRIMARY KEY)")))
	must(t, says("SERIALIZABLE", addThen("DO 0", rowlatch.Isolation(sql.LevelSerializable))))
	must(t, g.has(1, "id = -1 AND balance = 100")())
}
