package testdb

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/rowlatch/rowlatch/internal/testkit/gate"
)

// VitessTarget is the name of the target that reaches an unsharded keyspace through vtgate.
const VitessTarget = "vitess/sql"

// Sharded returns a target on an empty keyspace of two shards, with the driver's and Vitess's default settings.
// Its VSchema has rowlatch's tables. It skips the test unless the run is on Vitess.
func Sharded(t testing.TB) *Target {
	t.Helper()
	db, err := lookup(VitessTarget)
	check(t, err)
	db.keyspace.Sharded = true
	return db.open(t)
}

// borrow gives the target a keyspace until the test ends. server is vtgate's DSN.
func (db *Target) borrow(t testing.TB, server string) {
	t.Helper()
	skipIfExempt(t)
	var err error
	db.admin, err = sql.Open(db.Driver(), serverDSN(t, MySQL))
	check(t, err)
	t.Cleanup(func() { _ = db.admin.Close() })
	db.keyspace = db.emptyKeyspace(t, db.keyspace.Sharded)
	db.Database = db.keyspace.Name()
	db.DSN, err = db.editDSN(server, options{database: db.Database})
	check(t, err)
}

// emptyKeyspace waits for a keyspace that no test of any process has, and empties it.
func (db *Target) emptyKeyspace(t testing.TB, sharded bool) (k gate.Keyspace) {
	t.Helper()
	ctx := context.Background()
	c, err := db.admin.Conn(ctx)
	check(t, err)
	t.Cleanup(func() {
		_, err := c.ExecContext(ctx, "DO RELEASE_ALL_LOCKS()")
		check(t, errors.Join(err, c.Close()))
	})
	Eventually(t, "a free keyspace", func() (free bool) {
		for i := 0; i < gate.Keyspaces && !free; i++ {
			k = gate.Keyspace{Number: i, Sharded: sharded}
			check(t, c.QueryRowContext(ctx, "SELECT GET_LOCK(?, 0)", k.Name()).Scan(&free))
		}
		return free
	})
	for _, shard := range k.Shards() {
		db.killTransactions(t, k.Database(shard)) // an open one would block the drop
		for _, verb := range []string{"DROP", "CREATE"} {
			_, err = c.ExecContext(ctx, verb+" DATABASE "+db.Quote(k.Database(shard)))
			check(t, err)
		}
	}
	return k
}

// Shards lists the names of the shards of a Vitess target.
func (db *Target) Shards() []string { return db.keyspace.Shards() }

// CreateSharded creates a table in a target from [Sharded], with an xxhash vindex on one column.
// The VSchema outlasts the test, so all tests must give a name the same columns.
func (db *Target) CreateSharded(t testing.TB, table, by, columns string) {
	t.Helper()
	db.Exec(t, "CREATE TABLE "+table+" ("+columns+")")
	listed := func() bool { return slices.Contains(Column[string](t, db, "SHOW VSCHEMA TABLES"), table) }
	if !listed() {
		db.Exec(t, "ALTER VSCHEMA ON "+table+" ADD VINDEX xxhash("+by+")")
		Eventually(t, "vtgate to learn of "+table, listed)
	}
}

// TabletCalls returns how many statements vtgate has sent to each of [Target.Shards], by its own counters.
func (db *Target) TabletCalls(t testing.TB) []int64 {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, os.Getenv(gate.EnvVitessStatus), nil)
	check(t, err)
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	check(t, err)
	defer response.Body.Close()
	var status struct {
		VttabletCall struct {
			Histograms map[string]struct{ Count int64 }
		}
	}
	check(t, json.NewDecoder(response.Body).Decode(&status))
	calls := make([]int64, len(db.Shards()))
	for i, shard := range db.Shards() {
		for name, kind := range status.VttabletCall.Histograms {
			if strings.Contains(name, "."+db.Database+"."+shard+".") {
				calls[i] += kind.Count
			}
		}
	}
	return calls
}

// Shard returns a target whose helpers, such as [Target.Exec], go past Vitess to the database of one shard.
func (db *Target) Shard(t testing.TB, shard string) *Target {
	t.Helper()
	on := Target{Name: "mysql/sql", Server: MySQL, Adapter: AdapterSQL, Dialect: db.Dialect, Database: db.keyspace.Database(shard), admin: db.admin}
	var err error
	on.DSN, err = db.editDSN(serverDSN(t, MySQL), options{database: on.Database})
	check(t, err)
	plain, err := on.connectSQL(on.DSN, 1)
	check(t, err)
	plain.closeAfter(t)
	on.SQL = plain.SQL
	return &on
}

// KillShard ends each connection on which a tablet has a transaction open in one shard, and returns how many there were.
func (db *Target) KillShard(t testing.TB, shard string) int {
	t.Helper()
	return db.killTransactions(t, db.keyspace.Database(shard))
}

func (db *Target) killTransactions(t testing.TB, database string) int {
	t.Helper()
	const open = `SELECT t.processlist_id FROM performance_schema.threads t JOIN performance_schema.events_transactions_current e USING (thread_id)
		WHERE t.processlist_db = ? AND e.state = 'ACTIVE' AND e.autocommit = 'NO'`
	ids, err := column[int64](context.Background(), db.admin, open, database)
	check(t, errors.Join(err, db.kill(context.Background(), ids)))
	return len(ids)
}

// storedProgram matches the DDL that vtgate does not take, and that an operator runs on the shards themselves.
var storedProgram = regexp.MustCompile(`(?i)^\s*(CREATE|DROP)\s+(TRIGGER|FUNCTION)\s`)
