package testdb

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/go-sql-driver/mysql"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/testkit/gate"
)

// UniqueName returns a short lower-case identifier that no other test has, for things that a
// whole server shares: accounts, Redis keys and MySQL's lock names.
func UniqueName() string { return "rowlatch_" + strings.ToLower(rand.Text()[:12]) }

// create makes the target's database, and drops it when the test ends.
func (db *Target) create(t testing.TB) {
	t.Helper()
	if db.Server == SQLite {
		db.Database = filepath.Join(t.TempDir(), "test.db")
		db.DSN = sqliteDSN(db.Database)
		return
	}
	kind, _, _ := strings.Cut(db.Name, "/")
	gate.Narrow(t, kind)
	server, err := db.editDSN(serverDSN(t, kind), options{params: db.requiredParams()})
	if check(t, err); db.Vitess {
		db.borrow(t, server)
		return
	}
	db.admin, err = sql.Open(db.Driver(), server)
	check(t, err)
	t.Cleanup(func() { _ = db.admin.Close() })

	db.Database = UniqueName()
	_, err = db.admin.ExecContext(context.Background(), "CREATE DATABASE "+db.Database)
	check(t, err)
	t.Cleanup(func() {
		if err := db.drop(); err != nil {
			t.Errorf("testdb: drop database %s: %v", db.Database, err)
		}
	})
	db.DSN, err = db.editDSN(server, options{database: db.Database})
	check(t, err)
}

// drop also ends the database's sessions, among them PgBouncer's idle ones.
func (db *Target) drop() error {
	// PostgreSQL waits for a checkpoint here, which is slow on a busy server.
	ctx, cancel := context.WithTimeout(context.Background(), 4*Patience)
	defer cancel()
	if db.Dialect == rowlatch.Postgres {
		_, err := db.admin.ExecContext(ctx, "DROP DATABASE "+db.Database+" WITH (FORCE)")
		return err
	}
	_, err := db.killSessions(ctx) // an open transaction would block the drop
	for _, name := range append(db.schemas, db.Database) {
		_, dropErr := db.admin.ExecContext(ctx, "DROP DATABASE IF EXISTS "+name)
		err = errors.Join(err, dropErr)
	}
	return err
}

// Schema creates a second schema, for rowlatch.Table.Schema, and returns its name. On MySQL and
// MariaDB that is a database. SQLite has only the one, so there it returns "main".
func (db *Target) Schema(t testing.TB) string {
	t.Helper()
	if db.Server == SQLite {
		return "main"
	}
	if db.Vitess {
		return db.emptyKeyspace(t, false).Name()
	}
	name := db.Database + "_" + strings.ToLower(rand.Text()[:6])
	db.Exec(t, "CREATE SCHEMA "+name)
	if db.Dialect == rowlatch.MySQL {
		db.schemas = append(db.schemas, name)
	}
	return name
}

// Account creates an account that has no grants, and drops it when the test ends. It returns
// its name, and the option that logs in as it. Not for SQLite.
func (db *Target) Account(t testing.TB) (string, Option) {
	t.Helper()
	db.needsSession(t)
	name, password := UniqueName(), UniqueName()
	create, drop := "IDENTIFIED BY", []string{"DROP USER " + name}
	if db.Dialect == rowlatch.Postgres {
		create, drop = "PASSWORD", append([]string{"DROP OWNED BY " + name}, drop...)
	}
	db.Exec(t, "CREATE USER "+name+" "+create+" '"+password+"'")
	t.Cleanup(func() {
		for _, statement := range drop {
			db.Exec(t, statement)
		}
	})
	return name, User(name, password)
}

// Sessions counts the server's sessions in this database, from every pool and process, idle or
// not. Through PgBouncer these are its own connections to the server. Not for SQLite.
func (db *Target) Sessions(t testing.TB) int {
	t.Helper()
	db.needsSession(t)
	ids, err := db.sessions(context.Background())
	check(t, err)
	return len(ids)
}

// KillSessions ends every session that [Target.Sessions] counts, waits until they are gone and
// returns how many there were. The target's own helpers keep working afterwards; the next use of
// any other pool may meet a dead connection. Not for SQLite.
func (db *Target) KillSessions(t testing.TB) int {
	t.Helper()
	db.needsSession(t)
	db.SQL.SetMaxIdleConns(0)
	defer db.SQL.SetMaxIdleConns(plainPoolSize)
	killed, err := db.killSessions(context.Background())
	check(t, err)
	Eventually(t, "killed sessions to end", func() bool {
		left, err := db.sessions(context.Background())
		check(t, err)
		return !slices.ContainsFunc(left, func(id int64) bool { return slices.Contains(killed, id) })
	})
	return len(killed)
}

func (db *Target) sessions(ctx context.Context) ([]int64, error) {
	query := "SELECT id FROM information_schema.processlist WHERE db = ?"
	switch db.Server {
	case SQLite:
		return nil, errors.New("SQLite has no sessions; use the NotSQLite filter")
	case Postgres, PgBouncer:
		query = "SELECT pid FROM pg_stat_activity WHERE datname = $1 AND backend_type = 'client backend'"
	}
	return column[int64](ctx, db.admin, query, db.Database)
}

func (db *Target) killSessions(ctx context.Context) ([]int64, error) {
	ids, err := db.sessions(ctx)
	return ids, errors.Join(err, db.kill(ctx, ids))
}

func (db *Target) kill(ctx context.Context, ids []int64) error {
	const unknownThread = 1094 // the session has just ended by itself
	kill := "KILL %d"
	if db.Dialect == rowlatch.Postgres {
		kill = "SELECT pg_terminate_backend(%d)"
	}
	for _, id := range ids {
		_, err := db.admin.ExecContext(ctx, fmt.Sprintf(kill, id))
		if err != nil && !errors.Is(err, &mysql.MySQLError{Number: unknownThread}) {
			return err
		}
	}
	return nil
}
