package conn

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/rowlatch/rowlatch/internal/dialect"
	"github.com/rowlatch/rowlatch/internal/errs"
	"github.com/rowlatch/rowlatch/internal/rowkey"
	"github.com/rowlatch/rowlatch/internal/stmt"
)

// Under MySQL's default REPEATABLE READ, a transaction's first plain read fixes the snapshot that all
// its plain reads show, while its locks and writes act on the current rows. So one that reads, locks and
// reads again misses what the lock's last holder wrote, and the server lets it write over that.
//
// No statement tells whether there is a snapshot without beginning one, and one that rowlatch began
// would spoil the transaction's next lock. So this file keeps track of which came first, the read or the
// lock. If the read did, the transaction is behind, and then:
//
//   - Store.Get takes a lock, and so shows the current row.
//   - In a transaction of ours, a plain read costs the attempt. The next one takes the row locks before it reads.
//   - In a wrapped one the user's reads cannot be seen, so a lock on a row that the snapshot has out of date is refused.
//
// A write can begin the snapshot too, through a trigger or a stored function. Most do not, so a lock
// that follows one is only suspect. Its rows are compared when the user is about to begin a snapshot anyway.

// snapshot is what is known of one transaction's.
type snapshot struct {
	mu     sync.Mutex
	read   bool // there may be one
	behind bool
	shown  map[string]bool // the rows that a Store has shown as they are, by rowText

	// These are for a transaction of ours.
	began    time.Time
	level    sql.IsolationLevel // the session's, once it has been asked for
	prepared bool               // the user has a statement that reads unseen
	wary     bool               // to have read before a lock is enough to run again
	unsure   bool               // a statement that is no read may have begun it
	stale    bool               // it has been found to hide a change to a locked row
	named    bool               // a named lock has been taken in it
	heldLate bool               // and that was while it was unsure
	first    []TxFunc           // takes the last attempt's row locks, which is yet to be done
	taken    []TxFunc           // takes each of its row locks again
	suspects []Granted          // the row locks that it took while it was unsure
	doubts   []Granted          // the row locks that it is behind
	holds    []context.Context  // those of the named locks that it is behind
	refusal  error

	selects string // in a wrapped one, the session's count of SELECTs after the last row lock
}

// Granted is a lock that a transaction has been granted on some rows.
type Granted struct {
	// Retake, if set, takes it in another transaction.
	Retake TxFunc
	// Compare returns [StaleSnapshot] unless the snapshot shows the rows as they are.
	Compare TxFunc
}

// StaleSnapshot returns the error for a row that has changed since a transaction's snapshot. It is retried like a deadlock.
func StaleSnapshot() error { return Outdated(ErrStale) }

var (
	// ErrStale is what a [StaleSnapshot] matches.
	ErrStale = errors.New("the row has changed since the transaction's snapshot, so a plain read would miss what the last holder wrote: " +
		"take the lock before the transaction's first read, or use READ COMMITTED")
	errReadFirst = errors.New("rowlatch: the transaction's snapshot is older than its row lock, so a plain read may have missed what the last holder wrote: " +
		"take the lock before the transaction's first read, or use READ COMMITTED")
)

// OlderSnapshot returns the refusal of a transaction whose snapshot is older than lock, a named
// lock that is still held. To run the transaction again would not help, since it takes the lock.
func OlderSnapshot(lock string) error {
	return errs.Unsupported("the transaction's snapshot is older than %s, and hides what the last holder wrote: "+
		"take the lock before the transaction begins, or use READ COMMITTED", lock)
}

// snapshot returns nil unless h is a transaction whose writes may pass its snapshot.
func (h *Handle) snapshot() *snapshot {
	if h.tx == nil || !h.dialect.WritesPastSnapshot || h.tx.level != sql.LevelDefault && h.tx.level != sql.LevelRepeatableRead {
		return nil
	}
	return Part[snapshot](h.tx.State())
}

// LocksGaps reports whether h is a transaction in which to look for a missing row may lock the gap where it would be.
func (h *Handle) LocksGaps() bool {
	return h.tx != nil && h.dialect.WritesPastSnapshot && (h.tx.level == sql.LevelDefault || h.tx.level >= sql.LevelRepeatableRead)
}

// locked calls fn under s.mu.
func (s *snapshot) locked(fn func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	fn()
}

// txKey finds in a context the transaction whose function was given it.
type txKey struct{}

// watchingSnapshot returns fn, made to fail if it has read from behind a lock.
func (h *Handle) watchingSnapshot(opts TxOptions, fn TxFunc) TxFunc {
	if !h.dialect.WritesPastSnapshot || opts.ReadCommitted {
		return fn
	}
	// To take the rows any sooner than it must would reverse their order with what fn takes
	// first, and the server cannot see a deadlock with a named lock or a mutex.
	var first []TxFunc
	var atOnce bool
	return func(ctx context.Context, tx *Handle) error {
		s := tx.snapshot()
		if s == nil {
			return fn(ctx, tx)
		}
		s.began, s.wary, s.first = time.Now(), first == nil && opts.Attempts != 1, first
		if atOnce {
			tx.retake(ctx, s)
		}
		if err := tx.Err(); err != nil {
			return err
		}
		err := fn(context.WithValue(ctx, txKey{}, tx), tx)
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.refusal == nil {
			return err
		}
		switch first, atOnce = s.taken, atOnce || s.unsure && s.stale && !s.named; {
		case err == nil:
			return s.refusal
		case errors.Is(err, s.refusal):
			return err
		}
		return fmt.Errorf("%w; then: %w", s.refusal, err)
	}
}

// retake takes the last attempt's row locks, once.
func (h *Handle) retake(ctx context.Context, s *snapshot) {
	var first []TxFunc
	s.locked(func() { first, s.first = s.first, nil })
	for _, take := range first {
		_ = take(ctx, h) // it has ended the transaction, or else the function will meet the error itself
	}
}

// owedLocks returns a function that puts back the row locks which are now yet to be taken. It is for
// a rollback to a savepoint, which frees them if the transaction had used no table before it.
func (h *Handle) owedLocks() (restore func()) {
	s := h.snapshot()
	if s == nil {
		return func() {}
	}
	var first []TxFunc
	s.locked(func() { first = s.first })
	return func() { s.locked(func() { s.first = first }) }
}

// beforeRead readies h for a read for the user, which may begin the snapshot.
func (h *Handle) beforeRead(ctx context.Context, s *snapshot) {
	h.retake(ctx, s)
	var suspects []Granted
	s.locked(func() { suspects, s.suspects = s.suspects, nil })
	for _, lock := range suspects {
		if lock.Compare(ctx, h) != nil {
			s.locked(func() { s.behind, s.stale, s.doubts = true, true, append(s.doubts, lock) })
		}
	}
}

// MayBeginSnapshot takes note of a write or a locking read that is about to be sent, and may run a plain read in the server.
func (h *Handle) MayBeginSnapshot() {
	if s := h.snapshot(); s != nil {
		s.locked(func() { s.unsure = s.unsure || !s.read })
	}
}

// BeganBefore reports whether h is a transaction that can write past its snapshot, and may be older than t.
func (h *Handle) BeganBefore(t time.Time) bool {
	s := h.snapshot()
	return s != nil && !s.began.After(t)
}

// MayHaveRead reports whether h is a transaction that can write past its snapshot, and may have begun it.
func (h *Handle) MayHaveRead() (may bool) {
	if s := h.snapshot(); s != nil {
		s.locked(func() { may = s.read || !h.tx.owned })
	}
	return may
}

// BeginsSnapshot takes note of a plain read that is about to be sent, and whose result no write depends on.
func (h *Handle) BeginsSnapshot() {
	if s := h.snapshot(); s != nil {
		s.locked(func() { s.read = true })
	}
}

// behind reports whether h's transaction has taken a lock after it may have begun its snapshot.
func (h *Handle) behind(ctx context.Context, s *snapshot) (behind bool) {
	s.locked(func() { behind = s.behind })
	return behind && h.repeats(ctx, s)
}

// repeats reports false if h's transaction is known not to be REPEATABLE READ.
func (h *Handle) repeats(ctx context.Context, s *snapshot) bool {
	if !h.tx.owned { // the session does not show a level that was given to BEGIN
		return true
	}
	level := h.tx.level
	if level == sql.LevelDefault {
		s.locked(func() { level = s.level })
	}
	if level == sql.LevelDefault {
		var name string
		_, _ = h.Unhooked().Aside().Read(ctx, stmt.Text(dialect.SessionIsolationSQL), Into(&name)) // without an answer, assume the worst
		if level = sql.LevelRepeatableRead; slices.Contains([]string{"READ-UNCOMMITTED", "READ-COMMITTED", "SERIALIZABLE"}, name) {
			level = sql.LevelReadCommitted
		}
		s.locked(func() { s.level = level })
	}
	return level == sql.LevelRepeatableRead
}

// Misled returns why h's transaction may not commit what it has read, or nil.
func (h *Handle) Misled() (refusal error) {
	if s := h.snapshot(); s != nil {
		s.locked(func() { refusal = s.refusal })
	}
	return refusal
}

// UserStatement takes note of SQL that the user is about to send, or to prepare.
func (h *Handle) UserStatement(ctx context.Context, text string, prepare bool) {
	h.NoteUsers(text)
	h.keepWitness(ctx, text)
	if h.tx != nil && h.tx.routed && dialect.MayLock(text) {
		h.tx.userHasLock.Store(true)
	}
	s := h.snapshot()
	if s == nil || !h.tx.owned {
		return
	}
	if !dialect.MayUseSnapshot(text) {
		h.MayBeginSnapshot()
		return
	}
	s.locked(func() { s.prepared = s.prepared || prepare })
	h.PlainRead(ctx)
}

// PlainRead takes note of a read for the user that is about to be sent. If that may
// miss what the last holder of a lock wrote, the transaction will not commit.
func (h *Handle) PlainRead(ctx context.Context) {
	s := h.snapshot()
	if s == nil {
		return
	}
	h.beforeRead(ctx, s)
	if h.BeginsSnapshot(); !h.behind(ctx, s) {
		return
	}
	var doubts []Granted
	var refusal error
	s.locked(func() {
		doubts, s.doubts = s.doubts, nil
		if slices.ContainsFunc(s.holds, func(hold context.Context) bool { return hold.Err() == nil }) {
			refusal = OlderSnapshot("the lock that was taken in it")
		}
	})
	for i := 0; i < len(doubts) && refusal == nil; i++ {
		if s.wary && doubts[i].Retake != nil { // the last holder may have written any row
			refusal = Outdated(errReadFirst)
		} else if refusal = doubts[i].Compare(ctx, h); refusal != nil {
			s.locked(func() { s.stale = true })
		}
	}
	s.locked(func() {
		if s.refusal == nil {
			s.refusal = refusal
		}
	})
}

// NoteHold takes note of a named lock that has just been granted. hold has the
// values of the context that asked for it, and ends with it.
func NoteHold(hold context.Context) {
	h, ok := hold.Value(txKey{}).(*Handle)
	if !ok || h.Err() != nil {
		return
	}
	s, unseen := h.snapshot(), false
	s.locked(func() {
		if s.named = true; !s.read {
			s.heldLate = s.unsure
			return
		}
		s.holds = append(slices.DeleteFunc(s.holds, func(old context.Context) bool { return old.Err() != nil }), hold)
		s.behind, unseen = true, s.prepared
	})
	if unseen {
		h.PlainRead(hold)
	}
}

// LockRows calls take, which gets lock for the transaction h, and sees to it that
// what their last holders wrote is not missed.
func (h *Handle) LockRows(ctx context.Context, lock Granted, take func() error) error {
	s := h.snapshot()
	if s != nil && !h.tx.owned {
		return h.lockWrapped(ctx, s, lock, take)
	}
	behind := h.MayHaveRead()
	if err := take(); s == nil || err != nil {
		return err
	}
	unseen := false
	s.locked(func() {
		if lock.Retake != nil {
			s.taken = append(s.taken, lock.Retake)
		}
		if behind {
			s.behind, s.doubts, unseen = true, append(s.doubts, lock), s.prepared
		} else if s.unsure {
			s.suspects = append(s.suspects, lock)
		}
	})
	if unseen {
		h.PlainRead(ctx)
	}
	return nil
}

// LockToRead returns the lock that a read of row for the user, which is about to be sent, needs so as to miss nothing.
func (h *Handle) LockToRead(ctx context.Context, row stmt.RowID) dialect.LockMode {
	s := h.snapshot()
	if s == nil {
		return dialect.NoLock
	}
	if h.beforeRead(ctx, s); !h.behind(ctx, s) && !h.MayPredateHold(ctx) {
		h.BeginsSnapshot()
		return dialect.NoLock
	}
	h.ShowCurrent(row)
	return dialect.LockShared
}

// ShowCurrent takes note that the user gets rows as they are, under a lock.
func (h *Handle) ShowCurrent(rows ...stmt.RowID) {
	if s := h.snapshot(); s != nil {
		s.locked(func() {
			if s.shown == nil {
				s.shown = map[string]bool{}
			}
			for _, row := range rows {
				s.shown[rowText(row)] = true
			}
		})
	}
}

func rowText(row stmt.RowID) string { return row.Table + "\x00" + rowkey.Text(row.Values) }

// SawCurrent reports whether a write to row can be taken to rest on the row as it is, whatever the
// snapshot has, since a Store has shown it so.
func (h *Handle) SawCurrent(row stmt.RowID) (saw bool) {
	if s := h.snapshot(); s != nil {
		text := rowText(row)
		s.locked(func() { saw = s.shown[text] })
	}
	return saw
}

// Peek calls look, which makes plain reads for rowlatch itself. If the transaction has used no table, it leaves
// no snapshot, which would hide later changes from the user's reads: a rollback to a savepoint
// undoes all of an engine's part if the engine joined after it.
func (h *Handle) Peek(ctx context.Context, look func() error) error {
	read := true
	if s := h.snapshot(); s != nil {
		s.locked(func() { read = s.read })
	}
	if read {
		return look()
	}
	if err := h.Unhooked().Exec(ctx, stmt.Text(probeSavepoint)); err != nil {
		return err
	}
	h.BeginsSnapshot()
	if err := look(); err != nil {
		return err
	}
	return h.Unhooked().Exec(ctx, stmt.Text("ROLLBACK TO "+probeSavepoint))
}
