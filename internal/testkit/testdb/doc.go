// Package testdb runs one test suite on every server and adapter.
//
//	func TestMain(m *testing.M) { testdb.Main(m) }
//
//	func TestWithdraw(t *testing.T) {
//		testdb.Each(t, func(t *testing.T, db *testdb.Target) {
//			db.Exec(t, `CREATE TABLE accounts (id {autokey}, balance BIGINT NOT NULL, "order" {json})`)
//			db.Exec(t, `INSERT INTO accounts (id, balance) VALUES (?, ?)`, 1, 100)
//			err := accounts.Update(t.Context(), db.DB, 1, rowlatch.Add("balance", -30))
//			left := db.Int(t, `SELECT balance FROM accounts WHERE id = ?`, 1)
//			...
//		}, testdb.NotSQLite)
//	}
//
// # Targets
//
// [Each] runs a parallel subtest, in a new and empty database, for each of:
//
//	postgres/pgx   postgres/sql
//	pgbouncer/pgx  pgbouncer/sql  transaction mode; pgx's exec modes "exec" and "cache_describe"
//	mysql/sql      mariadb/sql    with parseTime=true
//	sqlite/sql                    a temporary file, with WAL and immediate transactions
//
// A [Filter] leaves some out. So does the environment:
//
//	ROWLATCH_TEST_POSTGRES, _PGBOUNCER  a postgres:// URL; without it the server's targets are skipped
//	ROWLATCH_TEST_MYSQL, _MARIADB       a go-sql-driver DSN; likewise
//	ROWLATCH_TEST_REDIS                 host:port; see [RedisAddr]
//	ROWLATCH_TEST_ONLY                  targets or servers to run, such as "postgres/pgx,mysql"
//	ROWLATCH_TEST_REQUIRE               if set, a missing server is a failure
//
// # By task
//
//   - Set up and inspect data: [Target.Exec], [Target.Int], [Scalar], [Column], [Target.Rewrite].
//   - Act as another instance of a service: [Target.Open], or [Target.Spawn] for another process.
//   - Use another schema or database: [Target.Schema], [Target.Sibling].
//   - Break things: [Target.KillSessions], [Target.Proxy].
//   - Wait for something that sends no signal: [Eventually].
//   - Write an Example function: [ExampleDB].
//
// Everything is closed when its test ends. A pool with a connection still checked out fails the
// test, and a goroutine left running fails [Main]. Helpers that take a [testing.TB] call Fatal on
// error, so call them from the test's own goroutine.
package testdb
