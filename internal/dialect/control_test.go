package dialect_test

import (
	"testing"

	"github.com/rowlatch/rowlatch/internal/dialect"
)

func TestControlOf(t *testing.T) {
	for _, c := range []struct {
		on        *dialect.Dialect
		sql       string
		control   dialect.Control
		savepoint string
	}{
		{dialect.MySQL, "SAVEPOINT sp1", dialect.SetsSavepoint, "sp1"},
		{dialect.MySQL, "/* app */ savepoint `a_b`;", dialect.SetsSavepoint, "a_b"},
		{dialect.Postgres, "SAVEPOINT total", dialect.SetsSavepoint, "total"},
		{dialect.Postgres, "SAVEPOINT work", dialect.SetsSavepoint, "work"},
		{dialect.Postgres, `RELEASE "x"`, dialect.ReleasesSavepoint, "x"},
		{dialect.Postgres, "RELEASE SAVEPOINT SP_0a", dialect.ReleasesSavepoint, "SP_0a"},
		{dialect.SQLite, "ROLLBACK TRANSACTION TO savepoint_1", dialect.RollsBackToSavepoint, "savepoint_1"},
		{dialect.MySQL, "ROLLBACK WORK\nTO SAVEPOINT s", dialect.RollsBackToSavepoint, "s"},
		{dialect.MySQL, "ROLLBACK", dialect.EndsTransaction, ""},
		{dialect.MySQL, "ROLLBACK AND CHAIN", dialect.EndsTransaction, ""},
		{dialect.Postgres, "-- done\ncommit;", dialect.EndsTransaction, ""},
		{dialect.MySQL, "START TRANSACTION", dialect.EndsTransaction, ""},
		{dialect.MySQL, "TRUNCATE t", dialect.EndsTransaction, ""},
		{dialect.MySQL, "CREATE TABLE temporary_t (n INT)", dialect.EndsTransaction, ""},
		{dialect.MySQL, "CREATE TEMPORARY TABLE t (n INT)", dialect.NoControl, ""},
		{dialect.Postgres, "TRUNCATE t", dialect.NoControl, ""},
		{dialect.Postgres, "INSERT INTO t VALUES ('; COMMIT')", dialect.NoControl, ""},
		{dialect.MySQL, "/*Monthly*/ /**/ TRUNCATE t", dialect.EndsTransaction, ""},
		{dialect.MySQL, "/*!40000 ALTER TABLE t DISABLE KEYS */", dialect.EndsTransaction, ""},
		{dialect.MySQL, "/*M!100100 */ COMMIT", dialect.EndsTransaction, ""},
		{dialect.MySQL, "SET STATEMENT lock_wait_timeout=5 FOR TRUNCATE t", dialect.EndsTransaction, ""},
		{dialect.MySQL, "SET STATEMENT lock_wait_timeout=5 FOR SELECT 1 FOR UPDATE", dialect.NoControl, ""},
		{dialect.MySQL, "SET @@autocommit = 1", dialect.EndsTransaction, ""},
		{dialect.MySQL, "BEGIN NOT ATOMIC SELECT 1; END", dialect.NoControl, ""},
		{dialect.MySQL, "/* a /* b */ COMMIT", dialect.EndsTransaction, ""},
		{dialect.Postgres, "/* a /* b */ c */ COMMIT", dialect.EndsTransaction, ""},
		{dialect.Postgres, "/*!COMMIT*/ SELECT 1", dialect.NoControl, ""},
		{dialect.SQLite, "/* COMMIT", dialect.NoControl, ""},
		{dialect.MySQL, "LOAD INDEX INTO CACHE t", dialect.EndsTransaction, ""},
		{dialect.MySQL, "LOAD DATA LOCAL INFILE 'f' INTO TABLE t", dialect.NoControl, ""},
		{dialect.MySQL, "ANALYZE TABLE t", dialect.EndsTransaction, ""},
		{dialect.MySQL, "ANALYZE SELECT 1", dialect.NoControl, ""},
		{dialect.MySQL, "SET foreign_key_checks=1, LOCAL autocommit='ON'", dialect.EndsTransaction, ""},
		{dialect.MySQL, "SET @note = 'use autocommit=1'", dialect.NoControl, ""},
		{dialect.MySQL, "DROP /*!40005 TEMPORARY */ TABLE t", dialect.NoControl, ""},
		{dialect.Postgres, "-- x\rCOMMIT", dialect.EndsTransaction, ""},
		{dialect.Postgres, "PREPARE TRANSACTION 'x'", dialect.EndsTransaction, ""},
		{dialect.Postgres, `ROLLBACK /* x */ TO "a-b"`, dialect.RollsBackToSavepoint, "a-b"},
		{dialect.Postgres, "", dialect.NoControl, ""},
	} {
		if control, savepoint := c.on.ControlOf(c.sql); control != c.control || savepoint != c.savepoint {
			t.Errorf("%s, %q: got %d and %q, want %d and %q", c.on.Name, c.sql, control, savepoint, c.control, c.savepoint)
		}
	}
}

func TestEffectOf(t *testing.T) {
	for want, statements := range map[dialect.Effect][]string{
		dialect.NoEffect: {
			`SELECT count(*) FROM t WHERE (owner IN ('Acme (UK)', 'due for update', 'it''s f(x)')) /* g(y) */`,
			`WITH x AS (SELECT 1 WHERE note <> ') update me') (SELECT * FROM x) EXCEPT (SELECT 2)`,
		},
		dialect.SomeEffect: {
			`SELECT debit(1)`, `SELECT "Debit it"(1)`, `SELECT n FROM t FOR NO KEY UPDATE`, `SELECT * INTO archive FROM t`, `SET LOCAL app.tenant = 1`,
			`WITH x AS (SELECT replace(a, 'b', 'c') FROM t FOR UPDATE) SELECT * FROM x`, `EXPLAIN ANALYZE DELETE FROM t`, `CALL p()`,
		},
		dialect.Writes: {`/* x */ insert into t values (1)`, `WITH x AS (DELETE FROM t RETURNING n) SELECT * FROM x`, `WITH x AS (SELECT 1) UPDATE t SET n = 1`},
	} {
		for _, sql := range statements {
			for _, d := range []*dialect.Dialect{dialect.Postgres, dialect.MySQL} {
				if got := d.EffectOf(sql); got != want {
					t.Errorf("%s, %q: got %d, want %d", d.Name, sql, got, want)
				}
			}
		}
	}
}
