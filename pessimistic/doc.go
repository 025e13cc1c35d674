// Package pessimistic locks rows until a transaction ends. The database frees
// the locks at commit, at rollback and when the client dies.
//
// # Changing several rows together
//
// [Lock] takes the rows in one global order, so two calls cannot deadlock with
// each other. Lock first, in one call, and read afterwards: a transaction that
// has read before its lock may have to run again.
//
//	err := rowlatch.InTx(ctx, db, func(ctx context.Context, tx *rowlatch.DB) error {
//		if err := pessimistic.Lock(ctx, tx, accounts, []int64{from, to}); err != nil {
//			return err
//		}
//		... // read and write both rows
//	})
//
// [NoWait] and [Timeout] turn a wait into [rowlatch.ErrLocked]. [Shared] holds
// off writers and admits other readers. Guard clauses are tested under the lock.
//
// # Sharing a table among workers
//
// [Next] locks rows that no other transaction holds, and returns their keys.
//
// To get the rows themselves from either call, use the Lock and Next of an optimistic.Store.
//
// # Servers
//
// On SQLite a transaction locks the whole database, so transactions take turns.
// On a multi-primary cluster a row lock holds on one node only, and both
// functions return [errors.ErrUnsupported]: use package optimistic or statemachine.
package pessimistic
