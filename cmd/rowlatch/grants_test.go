package main

import (
	"context"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/advisory"
	"github.com/rowlatch/rowlatch/fencedwrite"
	"github.com/rowlatch/rowlatch/idempotency"
	"github.com/rowlatch/rowlatch/internal/schema"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/lease"
	"github.com/rowlatch/rowlatch/optimistic"
	"github.com/rowlatch/rowlatch/pessimistic"
	"github.com/rowlatch/rowlatch/ratelimit"
	"github.com/rowlatch/rowlatch/statemachine"
)

// documentedAccount creates an account with exactly the grants of docs/operations.md.
func documentedAccount(t *testing.T, db *testdb.Target) (name string, login testdb.Option) {
	name, login = db.Account(t)
	grantDocumented(t, db, name)
	return name, login
}

func grantDocumented(t *testing.T, db *testdb.Target, name string) {
	heading := "### PostgreSQL"
	if db.Dialect == rowlatch.Postgres {
		db.Exec(t, "REVOKE ALL ON SCHEMA public FROM PUBLIC")
		db.Exec(t, "REVOKE ALL ON DATABASE "+db.Database+" FROM PUBLIC")
	} else {
		heading = "### MySQL"
	}
	block := regexp.MustCompile("(?s)" + heading + ".*?```sql\n(.*?)```").FindStringSubmatch(readDoc(t, "operations.md"))[1]
	for grant := range strings.Lines(strings.NewReplacer(" app;", " "+name, "shop", db.Database).Replace(block)) {
		db.Exec(t, grant)
	}
}

func TestDocumentedGrantsSuffice(t *testing.T) {
	eachServer(t, func(t *testing.T, db *testdb.Target) {
		db.Exec(t, `CREATE TABLE accounts (id BIGINT PRIMARY KEY, status VARCHAR(10) NOT NULL)`)
		migrated(t, db).exits(t, 0, "add-columns", "accounts")
		name, login := documentedAccount(t, db)
		c, limited := cli(db.DSNWith(t, login)), db.Open(t, login)
		if _, err := limited.SQL.ExecContext(t.Context(), "CREATE TABLE forbidden (id INT)"); err == nil {
			t.Fatal("the account has DDL rights")
		}
		// An account from before limits and ticks can do all that it did.
		later := []string{schema.LimitsTable, schema.TicksTable}
		for _, table := range later {
			db.Exec(t, "REVOKE "+strings.Join(schema.Privileges(table), ", ")+" ON "+table+" FROM "+name)
		}
		useRows(t, limited.DB)
		useLeases(t, limited.DB, c)
		if db.Server != testdb.PgBouncer {
			locks, err := advisory.New(limited.DB, advisory.Config{})
			must(t, err)
			defer locks.Close()
			_, err = locks.Lock(t.Context(), "session")
			must(t, err)
			contains(t, c.exits(t, 0, "locks", "session"), "advisory")
		}
		for _, args := range []string{"migrate up", "migrate status", "add-columns accounts", "doctor --table accounts"} {
			c.exits(t, 0, strings.Fields(args)...)
		}
		contains(t, c.exits(t, 0, "prune", "--older-than", "0"), "Leases deleted: 2", "keys deleted: 1")

		grantDocumented(t, db, name)
		useLimitsAndTicks(t, limited.DB)

		revoked := map[string]string{"rowlatch_leases": "INSERT, UPDATE, DELETE", "rowlatch_idempotency": "SELECT", "accounts": "UPDATE"}
		for table, privileges := range revoked {
			db.Exec(t, "REVOKE "+privileges+" ON "+table+" FROM "+name)
		}
		findings := examine(t, c, exitNo, "--table", "accounts")
		for table, privileges := range revoked {
			_, err := db.SQL.ExecContext(t.Context(), found(t, findings, "grants", problem, "lacks "+privileges+" on "+table).Fix)
			must(t, err)
		}
		revoked = map[string]string{"rowlatch_limits": "DELETE", "rowlatch_ticks": "INSERT, UPDATE"}
		for table, privileges := range revoked {
			db.Exec(t, "REVOKE "+privileges+" ON "+table+" FROM "+name)
			db.Exec(t, found(t, examine(t, c, 0), "grants", warning, "lacks "+privileges+" on "+table).Fix)
		}
		findings = examine(t, c, 0, "--table", "accounts")
		found(t, findings, "grants", fine, "can use")
		if db.Dialect == rowlatch.MySQL {
			grant, _, _ := strings.Cut(found(t, findings, "table accounts", warning, "cannot see the table's triggers").Fix, ";")
			db.Exec(t, grant)
			if output := c.exits(t, 0, "doctor", "--table", "accounts"); strings.Contains(output, "triggers") {
				t.Errorf("after %s, doctor says %s", grant, output)
			}
		}
	}, testdb.NotSQLite)
}

var accounts = rowlatch.Table{Name: "accounts", Version: "version", Token: "last_token"}

func useRows(t *testing.T, db *rowlatch.DB) {
	type account struct {
		ID, Version int64
		Status      string
	}
	ctx := t.Context()
	store, err := optimistic.NewStore[account](accounts, optimistic.Config{})
	must(t, err)
	must(t, store.Insert(ctx, db, &account{ID: 1, Status: "new"}))
	_, err = store.Update(ctx, db, 1, func(a *account) error { a.Status = "open"; return nil })
	must(t, err)
	must(t, fencedwrite.Claim(ctx, db, accounts, 1, 5))

	machine, err := statemachine.New(statemachine.Config[string]{Table: accounts, Column: "status", Transitions: map[string][]string{"open": {"closed"}}, History: true})
	must(t, err)
	must(t, machine.Transition(ctx, db, 1, "closed"))
	_, err = machine.History(ctx, db, 1)
	must(t, err)

	_, _, err = idempotency.Do(ctx, db, idempotency.Request{Key: "a"}, func(ctx context.Context, tx *rowlatch.DB) ([]int64, error) {
		if db.Dialect() == rowlatch.Postgres {
			must(t, advisory.LockTx(ctx, tx, "tx"))
		}
		must(t, pessimistic.Lock(ctx, tx, accounts, []int64{1}))
		return pessimistic.Next[int64](ctx, tx, accounts, 1, machine.In("closed"))
	}, idempotency.Retention(time.Millisecond), idempotency.NoPrune())
	must(t, err)
	claim, err := idempotency.Begin[int](ctx, db, idempotency.Request{Key: "b"}, idempotency.NoPrune())
	must(t, err)
	_, err = claim.Complete(ctx, db, 1)
	must(t, err)
}

func useLimitsAndTicks(t *testing.T, db *rowlatch.DB) {
	ctx, limit := t.Context(), ratelimit.Window(2, time.Hour)
	limiter, err := ratelimit.New(db, ratelimit.Config{})
	must(t, err)
	must(t, limiter.Wait(ctx, "key", limit))
	must(t, limiter.Refund(ctx, "key", limit, 1))
	must(t, limiter.Reset(ctx, "key"))
	_, err = limiter.Prune(ctx)
	must(t, err)

	locks, err := lease.New(db, lease.Config{TTL: time.Minute})
	must(t, err)
	defer locks.Close()
	for tick := range int64(2) { // the first is inserted, and the second updates it
		ran, err := locks.Once(ctx, "report", time.Unix(tick, 0), func(context.Context, *lease.Lock) error { return nil })
		if must(t, err); !ran {
			t.Errorf("tick %d did not run", tick)
		}
	}
}

func useLeases(t *testing.T, db *rowlatch.DB, c cli) {
	ctx := t.Context()
	var lockers [2]*lease.Locker
	for i := range lockers {
		locks, err := lease.New(db, lease.Config{TTL: time.Minute, NoPrune: true})
		must(t, err)
		defer locks.Close()
		lockers[i] = locks
	}
	l, err := lockers[0].Lock(ctx, "job")
	must(t, err)
	second := make(chan error, 1)
	go func() {
		second <- lockers[1].Do(ctx, "job", func(ctx context.Context, l *lease.Lock) error { return accounts.Delete(ctx, db, 1, l.Guard()) })
	}()
	testdb.Eventually(t, "the waiter", func() bool { return strings.Contains(c.exits(t, 0, "locks"), "waiting") })
	must(t, l.Extend(ctx, time.Hour))
	must(t, rowlatch.InTx(ctx, db, l.Check))
	must(t, l.Unlock(ctx))
	must(t, <-second)

	_, err = lockers[0].Lock(ctx, "stuck", lease.MinHold(time.Hour))
	must(t, err)
	c.exits(t, 0, "break", "stuck")
}
