package servertest_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/advisory"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/lease"
	"github.com/rowlatch/rowlatch/pessimistic"
	"github.com/rowlatch/rowlatch/sqldb"
)

// imitation is a real server that is sent other queries than its client wrote.
type imitation struct {
	driver.Connector
	rewrite func(query string) string
}

type fullConn interface {
	driver.Conn
	driver.ConnBeginTx
	driver.ConnPrepareContext
	driver.ExecerContext
	driver.QueryerContext
	driver.NamedValueChecker
	driver.SessionResetter
}

type imitatingConn struct {
	fullConn
	rewrite func(query string) string
}

func (i imitation) Connect(ctx context.Context) (driver.Conn, error) {
	c, err := i.Connector.Connect(ctx)
	if err != nil {
		return nil, err
	}
	return imitatingConn{c.(fullConn), i.rewrite}, nil
}

func (c imitatingConn) Raw() driver.Conn { return c.fullConn }

func (c imitatingConn) QueryContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Rows, error) {
	return c.fullConn.QueryContext(ctx, c.rewrite(query), args)
}

func imitate(t *testing.T, db *testdb.Target, rewrite func(string) string) *site {
	var connector driver.Connector
	if db.Dialect == rowlatch.Postgres {
		config, err := pgx.ParseConfig(db.DSN)
		must(t, err)
		connector = stdlib.GetConnector(*config)
	} else {
		var err error
		connector, err = mysql.MySQLDriver{}.OpenConnector(db.DSN)
		must(t, err)
	}
	pool := sql.OpenDB(imitation{connector, rewrite})
	t.Cleanup(func() { _ = pool.Close() }) // fails on connections that lockers destroyed
	return &site{db, t, sqldb.Wrap(pool, db.Dialect), pool}
}

// answering replaces each query that has the text with one that returns the rows, given as lists of literals.
func answering(text string, rows ...string) func(string) string {
	return func(query string) string {
		if !strings.Contains(query, text) {
			return query
		}
		return "SELECT " + strings.Join(rows, " UNION ALL SELECT ")
	}
}

func TestRelatives(t *testing.T) {
	version := func(text string) func(string) string { return answering("SELECT version()", "'"+text+"'") }
	extension := func(name string) func(string) string { return answering("pg_extension", "'extension "+name+"', '1'") }
	variables := func(rows ...string) func(string) string { return answering("SHOW VARIABLES", rows...) }
	relatives := []struct {
		server, name string // the name is what a refusal says
		rewrite      func(string) string
		refused      []string
	}{
		{pg, "CockroachDB", version("CockroachDB CCL v24.3.1 (x86_64-pc-linux-gnu, built 2024/12/12, go1.22.8)"), locks},
		{pg, "YugabyteDB", version("PostgreSQL 15.2-YB-2.25.0.0-b0 on x86_64-pc-linux-gnu, compiled by clang"), locks},
		{pg, "Citus", extension("citus"), locks},
		{pg, "Redshift", version("PostgreSQL 8.0.2 on i686-pc-linux-gnu, compiled by GCC gcc (GCC) 3.4.2, Redshift 1.0.77467"), everything},
		{pg, "Aurora DSQL", version("PostgreSQL 16"), everything},
		{pg, "Aurora", version("PostgreSQL 16.4 on aarch64-unknown-linux-gnu, compiled by aarch64-unknown-linux-gnu-gcc (GCC) 9.5.0, 64-bit"), nil},
		{pg, "TimescaleDB", extension("timescaledb"), nil},
		{my, "TiDB", variables("'version', '8.0.11-TiDB-v8.5.0'"), locks},
		{my, "OceanBase", variables("'version', '5.7.25-OceanBase_CE-v4.3.5.0'"), locks},
		{my, "SingleStore", variables("'version', '5.7.32'", "'memsql_version', '8.9.3'"), everything},
		{my, "primar", variables("'version', '8.0.41-32.1'", "'version_comment', 'Percona XtraDB Cluster (GPL)'", "'wsrep_provider', '/usr/lib/galera4/libgalera_smm.so'"), locks},
		{my, "Percona Server", variables("'version', '8.4.3-3'", "'version_comment', 'Percona Server (GPL), Release 3'"), nil},
		{my, "gtid_next", variables("'version', '8.4.3'", "'gtid_next', '3e11fa47-71ca-11e1-9e33-c80aa9429562:23'"), everything},
		{my, "read-only", strings.NewReplacer("@@global.innodb_read_only", "1").Replace, []string{"lease", "lease.Prune", "advisory"}},
		{maria, "read-only", strings.NewReplacer("@@global.read_only", "'NO_LOCK_NO_ADMIN'").Replace, []string{"lease", "lease.Prune", "advisory"}},
		{maria, "MariaDB 12", strings.NewReplacer("@@global.read_only", "'OFF'").Replace, nil},
	}
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		create(t, db)
		for _, r := range relatives {
			if r.server == db.Server {
				t.Run(r.name, func(t *testing.T) { runAll(imitate(t, db, r.rewrite), r.refused, r.name) })
			}
		}
	}, testdb.Only("postgres/sql", my, maria))
}

func TestGroupThatGainsPrimaries(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		create(t, db)
		var several atomic.Bool
		s := imitate(t, db, func(query string) string {
			mode := map[bool]string{false: "'ON'", true: "'OFF'"}[several.Load()]
			return answering("SHOW VARIABLES", "'version', '8.4.3'", "'group_replication_group_name', 'g'", "'group_replication_single_primary_mode', "+mode)(query)
		})
		s.reset()
		lockRow := func() error {
			return rowlatch.InTx(t.Context(), s.db, func(ctx context.Context, tx *rowlatch.DB) error {
				return pessimistic.Lock(ctx, tx, accounts, []int{-1})
			})
		}
		must(t, lockRow())
		named, err := advisory.New(s.db, advisory.Config{CheckInterval: 20 * time.Millisecond})
		must(t, err)
		defer named.Close()
		held, err := named.Lock(t.Context(), "job")
		must(t, err)

		several.Store(true)
		leases := s.leases(s.db)
		defer leases.Close()
		err = leases.Lead(t.Context(), "job", func(context.Context, *lease.Lock) error { return nil })
		wantIs(t, err, errors.ErrUnsupported)
		testdb.Eventually(t, "the advisory lock to be lost", func() bool { return held.Context().Err() != nil })
		testdb.Eventually(t, "row locks to be refused", func() bool { return errors.Is(lockRow(), errors.ErrUnsupported) })
	}, testdb.Only(my))
}

func TestOneProbeForAPool(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		create(t, db)
		var probes atomic.Int64
		s := imitate(t, db, func(query string) string {
			if strings.Contains(query, "SHOW VARIABLES") || query == "SELECT version()" {
				probes.Add(1)
			}
			return query
		})
		s.reset()
		for range 5 {
			tx, err := s.sql.Begin()
			must(t, err)
			must(t, errors.Join(pessimistic.Lock(t.Context(), sqldb.Wrap(tx, db.Dialect), accounts, []int{-1}), tx.Commit()))
			must(t, accounts.Update(t.Context(), sqldb.Wrap(s.sql, db.Dialect), -1, rowlatch.Add("balance", 1)))
		}
		must(t, same("probes", probes.Load(), 1))
	}, testdb.Only("postgres/sql", my, maria))
}
