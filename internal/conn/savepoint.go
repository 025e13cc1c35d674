package conn

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"

	"github.com/rowlatch/rowlatch/internal/errs"
	"github.com/rowlatch/rowlatch/internal/stmt"
)

// savepoints numbers the open savepoints of the process, since two handles can wrap one
// transaction and MySQL replaces a savepoint of the same name. Numbers are used again,
// since servers keep statistics for each statement text.
var savepoints numbers

type numbers struct {
	mu     sync.Mutex
	unused []int
	most   int
}

func (n *numbers) take() int {
	n.mu.Lock()
	defer n.mu.Unlock()
	last := len(n.unused) - 1
	if last < 0 {
		n.most++
		return n.most
	}
	number := n.unused[last]
	n.unused = n.unused[:last]
	return number
}

func (n *numbers) free(number int) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.unused = append(n.unused, number)
}

// savepointName returns the statement that makes a savepoint, which is the caller's until it calls free.
func savepointName() (name string, free func()) {
	number := savepoints.take()
	return "SAVEPOINT rowlatch_" + strconv.Itoa(number), func() { savepoints.free(number) }
}

var (
	errUnended = errs.Unsupported("a nested transaction is still open: commit it or roll it back before the one around it ends, " +
		"and use a transaction from one goroutine at a time")
	errOvertaken = errors.New("rowlatch: the nested transaction has ended with the one around it")
)

// Savepoint is a transaction within a transaction. Release or Rollback ends it, once.
type Savepoint struct {
	h        *Handle
	name     string // the statement that made it
	free     func() // nil if it need not be ended, as when the user's own SQL has made it
	hooks    int    // how many were registered before it
	oweAgain func()
}

// allows refuses a savepoint that is to have a stricter level than h's transaction.
func (h *Handle) allows(level sql.IsolationLevel) error {
	has := h.tx.level
	if has == sql.LevelDefault && h.tx.owned {
		has = sql.LevelReadCommitted // at least
	}
	if level > has && h.dialect.RowLocks {
		return fmt.Errorf("rowlatch: a savepoint cannot raise the isolation to %v: ask for it where the transaction begins, with rowlatch.Isolation or idempotency.Isolation", level)
	}
	return nil
}

// Savepoint sets one in h's transaction, which must have at least the given level. The transaction cannot commit while it is open.
func (h *Handle) Savepoint(ctx context.Context, level sql.IsolationLevel) (*Savepoint, error) {
	if err := h.allows(level); err != nil {
		return nil, err
	}
	name, free := savepointName()
	if err := h.Exec(ctx, stmt.Text(name)); err != nil {
		free()
		return nil, errs.Wrap("savepoint", err)
	}
	return h.opened(name, free), nil
}

// opened takes note of a savepoint that the server has set.
func (h *Handle) opened(name string, free func()) *Savepoint {
	s := &Savepoint{h, name, free, len(h.tx.pendingHooks()), h.owedLocks()}
	h.tx.mu.Lock()
	defer h.tx.mu.Unlock()
	h.tx.open = append(h.tx.open, s)
	return s
}

// Err reports why s takes no more statements.
func (s *Savepoint) Err() error {
	t := s.h.tx
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.over == nil && !slices.Contains(t.open, s) {
		return errOvertaken
	}
	return t.over
}

// unended refuses to keep the writes of a savepoint that nobody has released, and
// that was set within s. Given nil, it looks at the whole transaction.
func (t *Transaction) unended(s *Savepoint) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if slices.ContainsFunc(t.open[slices.Index(t.open, s)+1:], func(inner *Savepoint) bool { return inner.free != nil }) {
		return errUnended
	}
	return nil
}

// forget takes note that the savepoints within s are gone, and s too unless it stays.
func (s *Savepoint) forget(stays bool) {
	t := s.h.tx
	t.mu.Lock()
	defer t.mu.Unlock()
	if i := slices.Index(t.open, s); i >= 0 {
		if t.open = t.open[:i]; stays {
			t.open = append(t.open, s)
		}
	}
}

// unwind drops what rowlatch has kept of the work since s.
func (s *Savepoint) unwind() {
	s.forget(true)
	s.h.tx.keepHooks(s.hooks)
	s.oweAgain()
}

// back undoes the work since s, which stays open.
func (s *Savepoint) back(ctx context.Context) error {
	if err := s.Err(); err != nil {
		return err
	}
	s.unwind()
	if err := s.h.Exec(ctx, stmt.Text("ROLLBACK TO "+s.name)); err != nil {
		return err
	}
	return s.h.rewrite(ctx)
}

// Release keeps the writes of s. If it fails, they are undone.
func (s *Savepoint) Release(ctx context.Context) error {
	err := cmp.Or(s.Err(), s.h.tx.unended(s))
	if err == nil {
		err = errs.Wrap("savepoint", s.h.Exec(ctx, stmt.Text("RELEASE "+s.name)))
	}
	if err != nil {
		s.Rollback(ctx)
		return err
	}
	s.forget(false)
	s.free()
	return nil
}

// Rollback undoes the writes of s, even if ctx has ended. If it cannot, it ends the whole transaction.
func (s *Savepoint) Rollback(ctx context.Context) {
	defer s.free()
	h := s.h
	if h.Err() != nil {
		return
	}
	ctx, cancel := Cleanup(ctx)
	defer cancel()
	err := s.back(ctx)
	if err == nil {
		err = h.Exec(ctx, stmt.Text("RELEASE "+s.name))
	}
	if err != nil {
		h.tx.Abort(ctx, err)
		return
	}
	s.forget(false)
}

func (h *Handle) savepoint(ctx context.Context, fn TxFunc) error {
	s, err := h.Savepoint(ctx, sql.LevelDefault)
	if err != nil {
		return err
	}
	succeeded := false
	defer func() {
		if !succeeded {
			s.Rollback(ctx)
		}
	}()
	if err := h.outcome(ctx, fn(ctx, h)); err != nil {
		return err
	}
	succeeded = true
	return s.Release(ctx)
}
