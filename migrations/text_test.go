package migrations_test

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/catalog"
	"github.com/rowlatch/rowlatch/internal/dialect"
	"github.com/rowlatch/rowlatch/internal/schema"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/migrations"
)

var update = flag.Bool("update", false, "rewrite the files in testdata")

// runScript runs a script whole, as a DBA's client would.
func runScript(t *testing.T, db *testdb.Target, script string) error {
	t.Helper()
	var opts []testdb.Option
	if db.Dialect == rowlatch.MySQL {
		opts = append(opts, testdb.Param("multiStatements", "true"))
	}
	return second(pool(t, db, 1, opts...).ExecContext(t.Context(), script))
}

func TestSchemaSQLByHand(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		name := db.Schema(t)
		in := migrations.Schema(name)
		up, down, err := migrations.SchemaSQL(db.Dialect, in)
		must(t, err)
		for range 2 {
			must(t, runScript(t, db, up))
			wantStatus(t, db, allApplied, in)
			must(t, migrations.Up(t.Context(), db.SQL, db.Dialect, in))
			wantFindings(t, db.SQL, db, name, "[]")
		}
		must(t, runScript(t, db, down))
		var gone []finding
		for _, table := range schema.Tables(dialect.Of(db.Dialect), name) {
			gone = append(gone, finding{Table: table.Name, Missing: true})
		}
		wantFindings(t, db.SQL, db, name, fmt.Sprint(gone))
	})
}

func TestSQLByHand(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		createAccounts(t, db)
		up, down, err := migrations.SQL(db.Dialect, accounts, migrations.VersionTrigger())
		must(t, err)
		must(t, runScript(t, db, up))
		must(t, migrations.Verify(t.Context(), db.SQL, db.Dialect, accounts, migrations.VersionTrigger()))
		wantError(t, runScript(t, db, up), "version")
		must(t, runScript(t, db, down))
		wantShape(t, db, before, 0)

		if db.Server != testdb.SQLite {
			long, err := db.SQL.BeginTx(t.Context(), nil)
			must(t, err)
			must(t, second(long.ExecContext(t.Context(), `UPDATE accounts SET balance = 0`)))
			wantError(t, runScript(t, db, up), "timeout")
			must(t, long.Rollback())
		}
	})
}

func addition(t *testing.T, d *dialect.Dialect) schema.Addition {
	t.Helper()
	a, err := schema.NewAddition(d, accounts, true)
	must(t, err)
	return a
}

func TestGooseFileForWhatIsMissing(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		createAccounts(t, db, "version BIGINT")
		shape, err := catalog.Read(t.Context(), handle(db.SQL, db), "", "accounts")
		must(t, err)
		missing, err := addition(t, shape.Dialect).Missing(shape)
		must(t, err)
		file, err := schema.GooseFile(missing.Script(schema.DefaultLockTimeout))
		must(t, err)

		p := provider(t, db, pool(t, db, 1), fstest.MapFS{"1_accounts.sql": {Data: []byte(file)}})
		must(t, second(p.Up(t.Context())))
		wantShape(t, db, after, 1)
		must(t, second(p.Down(t.Context())))
		wantShape(t, db, "balance id version", 0)
	})
}

// Users have run these statements, and their databases hold these marks and
// trigger names. To change a table, add a migration; -update writes its file.
func TestReleasedDDLIsFrozen(t *testing.T) {
	for _, d := range dialect.All {
		columns := addition(t, d)
		columns.Mark = schema.Mark(20260101)
		changes := map[string]schema.Change{
			"0_versions": schema.Versions(d, ""),
			"columns":    {Up: columns.Up(), Down: columns.Down()},
		}
		for _, m := range schema.Migrations(d, "") {
			changes[fmt.Sprint(m.Version, "_", m.Name)] = m.Change
		}
		dir := filepath.Join("testdata", strings.ToLower(d.Name))
		for name, change := range changes {
			got, err := schema.GooseFile(change.Up, change.Down)
			must(t, err)
			path := filepath.Join(dir, name+".sql")
			if *update {
				must(t, os.MkdirAll(dir, 0o755))
				must(t, os.WriteFile(path, []byte(got), 0o644))
			}
			if want, err := os.ReadFile(path); got != string(want) {
				t.Errorf("%s differs (%v); the DDL is now:\n%s", path, err, got)
			}
		}
		if files, err := os.ReadDir(dir); len(files) != len(changes) {
			t.Errorf("%s has %d files (%v) for %d changes: was a migration removed or renamed?", dir, len(files), err, len(changes))
		}
	}
}
