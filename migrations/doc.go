// Package migrations prepares a database for rowlatch. It takes a *sql.DB; for
// a pgx pool, get one from stdlib.OpenDBFromPool.
//
// # Your tables
//
// Packages optimistic and fencedwrite need a version and a token column in your
// table. Add them in whichever way suits your deployment:
//
//   - [AddColumns] adds them now, if they are missing.
//   - [Goose] makes that a migration in your own goose history.
//   - [SQL] returns the text, for a DBA or another tool.
//
// None rewrites the table, or holds up its other users for more than the
// [LockTimeout] at a time. [VersionTrigger] also covers writers that know
// nothing of the version. [Verify] checks a table against its declaration.
//
// # rowlatch's tables
//
// Leases, idempotency keys, state history, rate limits and the ticks of scheduled
// jobs live in tables of rowlatch's own. [Up] creates them, in a [Schema] if you
// like, and keeps their versions apart from your own goose history. [Status] says
// what is pending, and [SchemaSQL] returns the text.
package migrations
