// Package applytest has no code. Its tests use Apply, Upsert and grouped handles as an application
// does, through the public API alone, and check what was stored with plain SQL.
package applytest
