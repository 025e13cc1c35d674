package migrations_test

import (
	"database/sql"
	"testing"

	"github.com/go-sql-driver/mysql"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/testkit/servers"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/migrations"
)

func TestClusterGetsAnotherTryAfterABrokenAnswer(t *testing.T) {
	servers.NeedGalera(t)
	cluster, err := servers.StartGalera(t.Context(), map[string]string{"innodb_flush_log_at_trx_commit": "2"})
	must(t, err)
	defer func() { must(t, cluster.Close()) }()
	config, err := mysql.ParseDSN(cluster.Nodes[0].DSN())
	must(t, err)
	proxy := testdb.NewProxy(t, config.Addr)
	config.Addr = proxy.Addr()
	db, err := sql.Open("mysql", config.FormatDSN())
	must(t, err)
	defer db.Close()
	must(t, second(db.ExecContext(t.Context(), "CREATE TABLE accounts (id BIGINT PRIMARY KEY, note TEXT)")))

	cut, table := proxy.CutAfter("SHOW FULL COLUMNS"), rowlatch.Table{Name: "accounts", Version: "version"}
	must(t, migrations.AddColumns(t.Context(), db, rowlatch.MySQL, table))
	<-cut
	must(t, migrations.Verify(t.Context(), db, rowlatch.MySQL, table))

	table.Version = "note" // an error that stays is still reported
	wantError(t, migrations.AddColumns(t.Context(), db, rowlatch.MySQL, table), "expected INTEGER or BIGINT")
}
