package conn

import (
	"context"

	"github.com/rowlatch/rowlatch/internal/stmt"
)

// Step is the kind of a [Call].
type Step uint8

// The steps.
const (
	StepRead Step = iota + 1
	StepWrite
	StepExec
	StepCommit
	StepAnnounce
)

// Call is something about to be sent to the server.
type Call struct {
	Step Step
	stmt.Query
	InTx bool
	// KeepsLocks is set where a row lock that a read takes lasts until the write.
	KeepsLocks bool
	// Driver is what the call is about to run on.
	Driver Driver
	// Dedicated is set on a dedicated connection and its transactions.
	Dedicated bool
}

// Hook stands between a handle and its driver, so that a test can count
// statements, act between them or spoil their answers. It calls run to send
// the call, and must either run a commit or roll it back.
type Hook func(ctx context.Context, call Call, run func() (Result, error)) (Result, error)

// Intercept returns a handle like h whose calls, and those of its transactions
// and sessions, go through hook and then through any hook that h has.
func (h *Handle) Intercept(hook Hook) *Handle {
	c := *h
	c.hook = hook
	if inner := h.hook; inner != nil {
		c.hook = func(ctx context.Context, call Call, run func() (Result, error)) (Result, error) {
			return hook(ctx, call, func() (Result, error) { return inner(ctx, call, run) })
		}
	}
	return &c
}

// Unhooked returns a handle like h without its hook, for statements that are no part of the call that sends them.
func (h *Handle) Unhooked() *Handle {
	if h.hook == nil {
		return h
	}
	c := *h
	c.hook = nil
	return &c
}

// Hooked reports whether h has a hook.
func (h *Handle) Hooked() bool { return h.hook != nil }

// Announce shows h's hook, if it has one, a row that a transaction is about to be begun for. It sends nothing.
func (h *Handle) Announce(ctx context.Context, row *stmt.RowID) error {
	_, err := h.send(ctx, StepAnnounce, stmt.Query{Row: row}, func() (Result, error) { return Result{}, nil })
	return err
}

// send calls run, through h's hook if it has one.
func (h *Handle) send(ctx context.Context, step Step, q stmt.Query, run func() (Result, error)) (Result, error) {
	if h.hook == nil {
		return run()
	}
	return h.hook(ctx, Call{step, q, h.InTx(), h.InTx() || h.pipelined, h.driver, h.dedicated}, run)
}
