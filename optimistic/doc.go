// Package optimistic makes read-modify-write safe with a version column: the
// write lands only if the row is still at the version that was read.
//
// # Change a row in Go
//
// A [Store] maps a struct to a table. [Store.Update] reads the row, calls your
// function, writes what changed, and starts again if another writer came first.
// On a contended row it queues, and then takes the row lock, so that callers
// make progress and see no conflict.
//
//	store, err := optimistic.NewStore[Account](accounts, optimistic.Config{})
//	acc, err := store.Update(ctx, db, id, func(a *Account) error {
//		a.Balance -= 30
//		return nil
//	})
//
// [Store.Insert] and [Store.GetOrCreate] add rows.
//
// # Refuse a stale edit
//
// When a person edits between the read and the write, as with a form or
// If-Match, a conflict is theirs to resolve. Read with [Store.Get], and write
// with [Store.Save], which returns [ErrConflict]. Without a Store, pass [Version]
// to [rowlatch.Table.Update] or [rowlatch.Table.Delete].
//
// # Lock rows and read them
//
// In a transaction, [Store.Lock] locks several rows and returns them as they are,
// and [Store.Next] gives a worker the next rows that no other holds.
//
// # Serve a hot row
//
// With [Config.Coalesce], the calls that are waiting for a row share one read and
// one write, and each still gets its own result.
//
// # Keep your own SQL
//
// [Retry] reruns any function that reports a conflict.
package optimistic
