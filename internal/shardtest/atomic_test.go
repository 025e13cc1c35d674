package shardtest

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"testing"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/idempotency"
	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/pessimistic"
	"github.com/rowlatch/rowlatch/sqldb"
	"github.com/rowlatch/rowlatch/statemachine"
)

// wholes are the calls that promise all or none. Each writes to k.a, and to what belongs to other.
func (k bank) wholes(t *testing.T, other int64) map[string]func(context.Context, *rowlatch.DB) error {
	locks := newLocker(t, k.Open(t).DB)
	return map[string]func(context.Context, *rowlatch.DB) error{
		"Apply": func(ctx context.Context, db *rowlatch.DB) error {
			return rowlatch.Apply(ctx, db, add(k.a, -10), add(other, 10))
		},
		"a grouped Apply": func(ctx context.Context, db *rowlatch.DB) error {
			return rowlatch.Apply(ctx, db.Grouped(), add(k.a, -10), entry(other, 1))
		},
		"InTx": func(ctx context.Context, db *rowlatch.DB) error {
			return rowlatch.InTx(ctx, db, func(ctx context.Context, tx *rowlatch.DB) error {
				return errors.Join(accounts.Update(ctx, tx, k.a, rowlatch.Add("balance", -10)), accounts.Update(ctx, tx, other, rowlatch.Add("balance", 10)))
			})
		},
		"own SQL whose errors are ignored": func(ctx context.Context, db *rowlatch.DB) error {
			return rowlatch.InTx(ctx, db, func(ctx context.Context, tx *rowlatch.DB) error {
				for _, id := range []int64{k.a, other, k.a} {
					_ = testdb.OwnSQL(ctx, tx, `UPDATE accounts SET balance = balance + 1 WHERE id = `+text(id))
				}
				return nil
			})
		},
		"a row lock": func(ctx context.Context, db *rowlatch.DB) error {
			return rowlatch.InTx(ctx, db, func(ctx context.Context, tx *rowlatch.DB) error {
				return errors.Join(pessimistic.Lock(ctx, tx, accounts, []int64{other}), accounts.Update(ctx, tx, k.a, rowlatch.Add("balance", -10)))
			})
		},
		"UpdateAll": func(ctx context.Context, db *rowlatch.DB) error {
			_, err := accounts.UpdateAll(ctx, db, rowlatch.Add("balance", 1), rowlatch.In("id", k.a, other))
			return err
		},
		"history": func(ctx context.Context, db *rowlatch.DB) error {
			_, err := newMachine(t, true).TransitionAll(ctx, db, "closed", rowlatch.In("id", k.a, other))
			return err
		},
		"idempotency.Do": func(ctx context.Context, db *rowlatch.DB) error {
			_, err := charge(ctx, db, request(other, "do"), k.a)
			return err
		},
		"idempotency.Apply": func(ctx context.Context, db *rowlatch.DB) error {
			_, _, err := idempotency.Apply(ctx, db, request(other, "apply"), 1, []rowlatch.Op{add(k.a, -10)}, idempotency.NoPrune())
			return err
		},
		"a lease's guard": func(ctx context.Context, db *rowlatch.DB) error {
			l, err := locks.Lock(ctx, text(other))
			must(t, err)
			defer func() { must(t, l.Unlock(ctx)) }()
			return accounts.Update(ctx, db, k.a, rowlatch.Add("balance", -10), l.Guard())
		},
	}
}

// killingAtCommit returns a handle on which a shard's connection is killed just before each COMMIT, and how many have been.
func (k bank) killingAtCommit(t *testing.T, shard string) (*rowlatch.DB, *int) {
	killed := new(int)
	return (*rowlatch.DB)((*conn.Handle)(k.DB).Intercept(func(_ context.Context, call conn.Call, run func() (conn.Result, error)) (conn.Result, error) {
		if call.Step == conn.StepCommit {
			*killed += k.KillShard(t, shard)
		}
		return run()
	})), killed
}

// The control: this is what the other tests would see if rowlatch left Vitess's default in force.
func TestPlainSQLIsHalfAppliedWhenAShardIsLostAtCommit(t *testing.T) {
	k := newBank(t)
	tx, err := k.SQL.BeginTx(t.Context(), nil)
	must(t, err)
	for _, id := range []int64{k.a, k.far} {
		_, err := tx.ExecContext(t.Context(), `UPDATE accounts SET balance = 0 WHERE id = ?`, id)
		must(t, err)
	}
	same(t, "connections killed", k.KillShard(t, k.Shards()[1]), 1)
	if tx.Commit() == nil {
		t.Error("the commit succeeded")
	}
	same(t, "the balances", [2]int64{k.balance(t, k.a), k.balance(t, k.far)}, [2]int64{0, 100})
}

func TestTwoShardsAreRefusedBeforeAnythingCommits(t *testing.T) {
	k := newBank(t)
	for name, call := range k.wholes(t, k.far) {
		for _, shard := range k.Shards() {
			t.Run(name+" "+shard, func(t *testing.T) {
				db, killed := k.killingAtCommit(t, shard)
				wantRefusal(t, call(t.Context(), db), "shard")
				same(t, "commits reached", *killed, 0)
				same(t, "the state", k.state(t), untouched)
			})
		}
	}
}

// The lock would be freed as its shard commits, before the write that it protects.
func TestOwnLockOnAnotherShardIsRefused(t *testing.T) {
	k := newBank(t)
	lockAndWrite := func(locked int64) error {
		return rowlatch.InTx(t.Context(), k.DB, func(ctx context.Context, tx *rowlatch.DB) error {
			return errors.Join(testdb.OwnSQL(ctx, tx, `SELECT id FROM accounts WHERE id = `+text(locked)+` for update`),
				accounts.Update(ctx, tx, k.a, rowlatch.Add("balance", 1)))
		})
	}
	wantRefusal(t, lockAndWrite(k.far), "shard")
	same(t, "the state", k.state(t), untouched)
	must(t, lockAndWrite(k.b))
}

func TestOneShardIsAllOrNoneWhenItIsLostAtCommit(t *testing.T) {
	k := newBank(t)
	for name, call := range k.wholes(t, k.b) {
		t.Run(name, func(t *testing.T) {
			before := k.state(t)
			db, killed := k.killingAtCommit(t, k.Shards()[0])
			if err := call(t.Context(), db); err == nil || errors.Is(err, errors.ErrUnsupported) || *killed == 0 {
				t.Errorf("got %v, with %d connections killed", err, *killed)
			}
			same(t, "the state", k.state(t), before)

			db, killed = k.killingAtCommit(t, k.Shards()[1])
			must(t, call(t.Context(), db)) // so a retry does the work, and replays nothing
			if *killed != 0 || k.state(t) == before {
				t.Errorf("the retry left %s, with %d connections on the other shard", before, *killed)
			}
		})
	}
}

// The text of a key of two columns is on a shard of its own, which is the row's only by chance.
func TestHistoryOnAnotherShardIsRefused(t *testing.T) {
	k, ctx := newBank(t), t.Context()
	machine, err := statemachine.New(statemachine.Config[int]{Table: entries, Column: "amount", History: true, Transitions: map[int][]int{1: {2}}})
	must(t, err)
	var moved int64
	for id := range int64(12) {
		must(t, rowlatch.Apply(ctx, k.DB, entry(k.a, id)))
		if err := machine.Transition(ctx, k.DB, rowlatch.Key{k.a, id}, 2); err == nil {
			moved++
		} else {
			wantRefusal(t, err, "shard")
		}
	}
	same(t, "rows moved", k.Int(t, `SELECT COUNT(*) FROM entries WHERE amount = 2`), moved)
	same(t, "transitions recorded", k.Int(t, `SELECT COUNT(*) FROM rowlatch_transitions`), moved)
	if moved == 12 {
		t.Error("none was on another shard")
	}
}

func TestAGroupOverTwoKeyspacesServesEachCall(t *testing.T) {
	here, ctx := testdb.New(t, testdb.VitessTarget), t.Context()
	tables := []rowlatch.Table{{Name: "counters"}, {Schema: here.Schema(t), Name: "counters"}}
	for _, name := range []string{"counters", tables[1].Schema + ".counters"} {
		here.Exec(t, `CREATE TABLE `+name+` (id BIGINT PRIMARY KEY, n BIGINT NOT NULL)`)
		here.Exec(t, `INSERT INTO `+name+` VALUES (1, 0)`)
	}
	grouped := here.Open(t, testdb.Param("transaction_mode", "'multi'")).DB.Grouped()
	same(t, "calls", together(t, 60, nil, func(i int) error { return tables[i%2].Update(ctx, grouped, 1, rowlatch.Add("n", 1)) }), 60)
	wantRefusal(t, rowlatch.Apply(ctx, grouped, tables[0].UpdateOp(1, rowlatch.Add("n", 1)), tables[1].UpdateOp(1, rowlatch.Add("n", 1))), "shard")
	same(t, "the counts", [2]int64{here.Int(t, `SELECT n FROM counters`), here.Int(t, `SELECT n FROM `+tables[1].Schema+`.counters`)}, [2]int64{30, 30})
}

func TestWrappedTransactions(t *testing.T) {
	k, ctx := newBank(t), t.Context()
	wrapped := func(pool *sql.DB, call func(context.Context, *rowlatch.DB) error) error {
		tx, err := pool.BeginTx(ctx, nil)
		must(t, err)
		if err := call(ctx, sqldb.Wrap(tx, k.Dialect)); err != nil {
			_ = tx.Commit() // as a careless caller would
			return err
		}
		return tx.Commit()
	}
	single := func() *sql.DB {
		return k.Open(t, testdb.Param("transaction_mode", "'single'"), testdb.Param("interpolateParams", "true"), testdb.Size(1)).SQL
	}
	preparing := k.Open(t, testdb.Param("transaction_mode", "'single'")).SQL
	for name, call := range k.wholes(t, k.far) {
		t.Run(name, func(t *testing.T) {
			wantRefusal(t, wrapped(k.Pool.SQL, call), "transaction_mode='single'")
			wantRefusal(t, wrapped(preparing, call), "interpolateParams=true")
			wantRefusal(t, wrapped(single(), call), "keep to one")
			same(t, "the state", k.state(t), untouched)
		})
	}
	for name, call := range k.wholes(t, k.b) {
		t.Run(name+" on one shard", func(t *testing.T) {
			before := k.state(t)
			if must(t, wrapped(single(), call)); k.state(t) == before {
				t.Error("nothing was written")
			}
		})
	}
}

// vtgate keeps the level of a transaction for its session.
func TestAPoolKeepsItsSettings(t *testing.T) {
	k, ctx := newBank(t), t.Context()
	pool := k.Open(t, testdb.Size(1), testdb.Param("innodb_lock_wait_timeout", "77"))
	for _, other := range []int64{k.b, k.far} {
		err := rowlatch.InTx(ctx, pool.DB, func(ctx context.Context, tx *rowlatch.DB) error {
			return rowlatch.Apply(ctx, tx, add(k.a, 1), add(other, 1))
		}, rowlatch.Isolation(sql.LevelReadCommitted))
		same(t, "refused", err != nil, other == k.far)
		_, err = idempotency.Prune(ctx, pool.DB)
		must(t, err)

		var mode, level, wait, life string
		const settings = `SELECT @@transaction_mode, @@transaction_isolation, @@innodb_lock_wait_timeout, @@transaction_timeout`
		must(t, pool.SQL.QueryRowContext(ctx, settings).Scan(&mode, &level, &wait, &life))
		same(t, "the settings", fmt.Sprintln(mode, level, wait, life), "MULTI REPEATABLE-READ 77 0\n")
	}
}

// A tablet that runs out of time kills its connection, and answers with the number of an error that otherwise means no write.
func TestATabletsTimeoutIsAnUnknownOutcome(t *testing.T) {
	k, ctx := newBank(t), t.Context()
	hasty := k.Open(t, testdb.Param("query_timeout", "1500")).DB
	must(t, accounts.Update(ctx, hasty, k.a, rowlatch.Add("balance", 1)))
	must(t, rowlatch.InTx(ctx, k.DB, func(own context.Context, tx *rowlatch.DB) error {
		must(t, pessimistic.Lock(own, tx, accounts, []int64{k.a}))
		wantIs(t, accounts.Update(ctx, hasty, k.a, rowlatch.Add("balance", 1)), rowlatch.ErrUnknownOutcome)
		return nil
	}))
}
