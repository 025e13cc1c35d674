package main

import (
	"syscall"
	"testing"
	"time"

	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
)

// decade is a period that does not end during a test.
const decade = "3650d"

func onceArgs(command string, flags ...string) []string {
	return append(append([]string{"run", "--once-per", decade}, flags...), "job", "--", command)
}

func wantSkipped(t *testing.T, c cli, flags ...string) {
	t.Helper()
	if out := c.exits(t, 0, onceArgs("false", flags...)...); out != "" {
		t.Errorf("a skip printed %q", out)
	}
}

// startOnce returns a command in mid-run, which exits with the code that it is sent.
func startOnce(t *testing.T, c cli) *running {
	t.Helper()
	p := start(t, c.script(t, `trap 'exit 0' TERM; echo "tick $ROWLATCH_TICK"; read code; exit $code`, "--once-per", decade, "--ttl", "1h"))
	if got, want := p.line(t, "tick "), tickFor(time.Now(), 3650*day).Format(time.RFC3339); got != want {
		t.Errorf("ROWLATCH_TICK is %q, want %s", got, want)
	}
	return p
}

func TestOncePer(t *testing.T) {
	eachServer(t, func(t *testing.T, db *testdb.Target) {
		c := migrated(t, db)
		failing := startOnce(t, c)
		wantSkipped(t, c)
		began := time.Now()
		if wantSkipped(t, c, "--wait", "500ms"); time.Since(began) < 500*time.Millisecond {
			t.Error("--wait did not wait for the run to end")
		}
		contains(t, c.exits(t, 9, onceArgs("false", "-n", "-E", "9")...), "skipped")
		failing.send(t, "42\n")
		failing.exits(t, 42)

		killed := startOnce(t, c)
		must(t, killed.Process.Kill())
		_ = killed.Wait() // it was killed
		db.Exec(t, `UPDATE rowlatch_leases SET expires_at = 1`)

		c.exits(t, 0, onceArgs("true", "--ttl", "1h", "-E", "9")...)
		wantSkipped(t, c)
		wantSkipped(t, c, "--wait", "1h", "-E", "0")
		c.exits(t, exitLocked, onceArgs("false", "-E", "75")...)
		c.exits(t, 1, "run", "--once-per", "1s", "--ttl", "1h", "job", "--", "false") // a later tick
	})
}

func TestOncePerWaitsToTakeOver(t *testing.T) {
	c := onSQLite(t)
	first := startOnce(t, c)
	standby := start(t, c.script(t, `echo took over`, "--once-per", decade, "--ttl", "1h", "--wait", "1h"))
	first.send(t, "1\n")
	first.exits(t, 1)
	standby.line(t, "took over")
	standby.exits(t, 0)
	wantSkipped(t, c)
}

func TestOncePerPassesOnASignalAndRecordsACleanExit(t *testing.T) {
	c := onSQLite(t)
	p := startOnce(t, c)
	must(t, p.Process.Signal(syscall.SIGTERM))
	p.exits(t, 0)
	wantSkipped(t, c)
}

func TestOncePerAfterALossOrWithoutItsTable(t *testing.T) {
	t.Parallel()
	db := testdb.New(t, "sqlite/sql")
	c := migrated(t, db)
	p := startOnce(t, c)
	db.Exec(t, `UPDATE rowlatch_leases SET expires_at = 1`)
	p.send(t, "0\n")
	contains(t, p.line(t, "rowlatch: "), "lost")
	p.exits(t, exitLost)
	c.exits(t, 1, onceArgs("false", "--ttl", "1h")...)

	db.Exec(t, `DROP TABLE rowlatch_ticks`)
	contains(t, c.exits(t, exitFailed, onceArgs("true")...), "rowlatch migrate up")
	c.exits(t, 0, "run", "job", "--", "true")
}
