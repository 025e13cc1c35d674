// Package prune deletes expired rows while a table is in use.
//
// A use starts a sweep if one is due: at the first use of a pool, and then about once a
// second. The sweep works in small steps until it has caught up, and then its goroutine ends.
// There is no timer, so a table that nobody uses costs nothing and keeps its last rows.
//
// [Pacer] says when a sweep is due. [Table] is the whole mechanism for a table that has
// an index on expires_at. Leases have none, and bring a sweep of their own.
//
// A step finds rows with a plain read, and then deletes by key those that are still expired and
// that it can lock at once. It runs at READ COMMITTED and waits for no row, so it locks no gap,
// is part of no deadlock, and is invisible to the checks of a serializable transaction. But on MySQL a
// caller that waited for a deleted row is left with a lock on its gap, and two of those can deadlock each other.
package prune
