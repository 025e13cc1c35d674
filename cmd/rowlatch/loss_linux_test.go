package main

import (
	"syscall"
	"testing"
	"time"

	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/lease"
)

// shortTTL leaves a busy machine 200 ms in which to carry out a kill.
const shortTTL = "4s"

// succeed takes the lease as soon as it can be had, and fails if the old command is still there.
func succeed(t *testing.T, db *testdb.Target, pids []int) {
	t.Helper()
	_, err := locker(t, db, lease.Config{}).Lock(t.Context(), "job", lease.Wait(testdb.Patience))
	must(t, err)
	if anyAlive(pids) {
		t.Error("the lease passed on while the command was running")
	}
}

func TestBrokenLeaseStopsTheCommand(t *testing.T) {
	t.Parallel()
	eachServer(t, func(t *testing.T, db *testdb.Target) {
		c := migrated(t, db)
		p := start(t, c.script(t, `sh -c 'trap "echo asked; exit" TERM; echo pid $$; sleep 300 & wait' & `+stubborn, "--ttl", shortTTL, "--grace", "1h"))
		pids := p.pids(t, 4)
		c.exits(t, 0, "break", "job")
		succeed(t, db, pids)
		p.line(t, "asked")
		p.line(t, "the command was stopped")
		p.exits(t, exitLost)
	})
}

func TestUnreachableDatabaseStopsTheCommand(t *testing.T) {
	t.Parallel()
	eachServer(t, func(t *testing.T, db *testdb.Target) {
		migrated(t, db)
		proxy := db.Proxy(t)
		p := start(t, cli(db.DSNWith(t, testdb.Addr(proxy.Addr()))).script(t, stubborn, "--ttl", shortTTL))
		pids := p.pids(t, 3)
		proxy.Freeze()
		succeed(t, db, pids)
		p.exits(t, exitLost)
	}, testdb.Only(testdb.Postgres, testdb.MySQL))
}

func TestKilledRowlatchTakesTheCommandAlong(t *testing.T) {
	p := start(t, onSQLite(t).script(t, stubborn, "--ttl", "1h", "--grace", "1h"))
	pids := p.pids(t, 3)
	must(t, syscall.Kill(-p.Process.Pid, syscall.SIGKILL))
	testdb.Eventually(t, "the command to die", func() bool { return !anyAlive(pids) })
}

func TestStoppedRowlatchStillEndsTheCommand(t *testing.T) {
	t.Parallel()
	db := testdb.New(t, "postgres/sql") // on SQLite it might be stopped with the file locked
	p := start(t, migrated(t, db).script(t, stubborn, "--ttl", shortTTL))
	pids := p.pids(t, 3)
	must(t, syscall.Kill(-p.Process.Pid, syscall.SIGSTOP))
	succeed(t, db, pids)
	must(t, p.Process.Signal(syscall.SIGCONT))
	p.exits(t, exitLost)
}

func TestRenewalsKeepTheCommandAlive(t *testing.T) {
	c := onSQLite(t)
	p := start(t, c.script(t, `echo ready; read x`, "--ttl", shortTTL))
	p.line(t, "ready")
	ttl, err := time.ParseDuration(shortTTL)
	must(t, err)
	testdb.Eventually(t, "the hold to outlast its TTL", func() bool { return *awaitLocks(t, c, 1, "")[0].Age > ttl.Seconds() })
	p.send(t, "\n")
	p.exits(t, 0)
}

func TestMaxHold(t *testing.T) {
	p := start(t, onSQLite(t).script(t, `sleep 300`, "--max-hold", shortTTL))
	p.line(t, "MaxHold")
	p.exits(t, exitLost)
}
