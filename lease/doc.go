// Package lease has named locks with a time to live, kept in a table of the
// database that holds the data. They work through any pooler, and a holder that
// stalls past its lease cannot write: the database refuses it.
//
//	locks, err := lease.New(db, lease.Config{TTL: 15 * time.Second})
//	defer locks.Close()
//
//	err = locks.Do(ctx, "account:42", func(ctx context.Context, l *lease.Lock) error {
//		balance, err := recompute(ctx, 42) // ctx ends if the lease is lost
//		if err != nil {
//			return err
//		}
//		return accounts.Update(ctx, db, 42, rowlatch.Set("balance", balance), l.Guard())
//	})
//
// Create the tables first, with migrations.Up.
//
// # By task
//
//   - Run a function under a lease: [Locker.Do], or [Locker.TryDo] to skip it if
//     somebody else is at it.
//   - Hold one across calls: [Locker.Lock], [Locker.TryLock], [Lock.Unlock].
//   - Protect a write: [Lock.Guard] in a rowlatch write, [Lock.Check] for any
//     SQL, [Lock.Token] for another database or system.
//   - Take several names without deadlock: [Locker.LockAll].
//   - Let in up to n holders: [Slots].
//   - Elect a leader: [Locker.Lead].
//   - Run a job once for each tick across a fleet: [Locker.Every], or
//     [Locker.Once] under a scheduler of your own.
//   - Bound a hold: [MaxHold], or [NoRenew] with [Lock.Extend].
//   - Keep a name after its work is done: [MinHold].
//   - Operate: [Locker.List], [Locker.Holder], [Locker.Break], [Locker.Prune].
//   - Move off a Redis lock in a rolling deploy: [Config.Also].
//
// # What a lease does not do
//
// A lease is renewed in the background, and [Lock.Context] ends before anybody
// else can have it. But a paused process notices nothing until it has gone on
// for an instruction or two, so only a guard, a check or a token keeps its late
// write out. Writes that have none of them are not protected.
//
// A Locker refuses a read-only server, a multi-primary cluster and MySQL's
// binlog_format=STATEMENT with [errors.ErrUnsupported].
package lease
