package conn

import (
	"strings"
	"sync/atomic"

	"github.com/rowlatch/rowlatch/internal/dialect"
)

// An effect is what a rollback to a savepoint would undo: a user's hook, or a statement that may have written or locked.

// Nested is what is known of a transaction that an ORM has begun within one of ours.
type Nested struct {
	tx     *Transaction
	outer  *Nested
	before int64        // the effects in tx when it began
	own    atomic.Int64 // those that have come through it
	used   atomic.Bool
	wrote  atomic.Bool
}

// Nest returns a handle like the transaction h, whose statements are those of a nested transaction that begins now.
func (h *Handle) Nest() (*Handle, *Nested) {
	h.tx.counting.Store(true)
	c := *h
	c.nested = &Nested{tx: h.tx, outer: h.nested, before: h.tx.effects.Load()}
	return &c, c.nested
}

// Used reports whether a statement has been sent through n, other than for a savepoint.
func (n *Nested) Used() bool { return n.used.Load() }

// Wrote reports whether one of those was plainly a write.
func (n *Nested) Wrote() bool { return n.wrote.Load() }

// Flanked reports whether there has been an effect since n began that did not come through it.
func (n *Nested) Flanked() bool { return n.tx.effects.Load()-n.before > n.own.Load() }

func (h *Handle) counts() bool { return h.tx != nil && h.tx.counting.Load() }

// Note takes note of something that is done through the transaction h.
func (h *Handle) Note(e dialect.Effect) {
	if e != dialect.NoEffect {
		h.tx.effects.Add(1)
	}
	for n := h.nested; n != nil; n = n.outer {
		if n.used.Store(true); e != dialect.NoEffect {
			n.own.Add(1)
		}
		if e == dialect.Writes {
			n.wrote.Store(true)
		}
	}
}

// NoteUsers does so for a statement of the user's.
func (h *Handle) NoteUsers(text string) {
	if !h.counts() {
		return
	}
	if control, _ := h.dialect.ControlOf(text); control == dialect.NoControl {
		h.Note(h.dialect.EffectOf(text))
	}
}

// note does so for one of ours.
func (h *Handle) note(step Step, text string) {
	switch {
	case !h.counts(), step == StepExec && strings.Contains(text, "SAVEPOINT"):
	case step == StepWrite:
		h.Note(dialect.Writes)
	case step == StepExec || dialect.Locks(text):
		h.Note(dialect.SomeEffect)
	default:
		h.Note(dialect.NoEffect)
	}
}
