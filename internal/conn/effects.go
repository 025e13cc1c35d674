package conn

import (
	"strings"

	"github.com/rowlatch/rowlatch/internal/dialect"
)

// Effects counts what a rollback to a savepoint would undo: hooks, and the statements, ours and the
// user's, that may have written or locked. Statements count only from its first call on.
func (t *Transaction) Effects() int64 {
	t.counting.Store(true)
	return t.effects.Load()
}

// NoteEffect adds one to that.
func (t *Transaction) NoteEffect() { t.effects.Add(1) }

// NoteUsers adds a statement of the user's, unless it plainly has no effect.
func (t *Transaction) NoteUsers(text string) {
	if t.counting.Load() && !t.dialect.Inert(text) {
		t.NoteEffect()
	}
}

// note adds one of ours, unless it only reads, or is about a savepoint. t may be nil.
func (t *Transaction) note(step Step, text string) {
	if t != nil && t.counting.Load() && (step == StepWrite || dialect.Locks(text) || step == StepExec && !strings.Contains(text, "SAVEPOINT")) {
		t.NoteEffect()
	}
}
