package conn

import (
	"cmp"
	"context"
	"errors"
	"sync/atomic"

	"github.com/rowlatch/rowlatch/internal/dialect"
	"github.com/rowlatch/rowlatch/internal/errs"
	"github.com/rowlatch/rowlatch/internal/stmt"
)

// Handle is the underlying type of rowlatch.DB: a pool, a connection or a
// transaction, with its dialect and observer. It is immutable.
type Handle struct {
	driver   Driver
	dialect  *dialect.Dialect
	err      error
	tx       *Transaction // nil outside a transaction
	state    *State       // the pool's, if the handle comes from one
	budget   *budget      // nil unless it was made on a pool
	holder   *seat        // set in the transaction of a [TxOptions.Holder] on a pool
	origin   *Handle      // the handle on which Transact began the transaction
	nested   *Nested      // set if it stands for a transaction within tx
	observer Observer
	hook     Hook

	stray     bool // it is a connection or a transaction of a pool that is not known
	dedicated bool
	pipelined bool
	grouped   bool
	aside     bool // see [Handle.Aside]
	// busy is set while Transact has a transaction open on a single connection.
	// It is nil for a pool.
	busy *atomic.Bool
}

var errBusy = errors.New("rowlatch: the connection is in a transaction: use the handle that InTx passes")

// New returns a handle on driver, which is a [Beginner], or else a [Tx] that
// its user began and will end.
func New(driver Driver, d *dialect.Dialect) *Handle {
	h := &Handle{driver: driver, dialect: d, err: d.Check()}
	switch driver := driver.(type) {
	case Pool:
		h.budget = budgetOf(driver)
	case Beginner:
		h.busy = new(atomic.Bool)
	case Tx:
		h.tx = &Transaction{driver: driver, dialect: d}
	}
	if s, ok := driver.(Stateful); ok {
		h.state = s.State()
	}
	if h.state == nil {
		h.state, h.stray = new(State), true
	}
	return h
}

// Invalid returns a handle on which everything fails with err.
func Invalid(err error) *Handle { return &Handle{err: err} }

// Dedicate opens a session on the pool of h, and returns a handle on it too.
// A locker goes through package dedicated, which keeps to the pool's budget.
func Dedicate(ctx context.Context, h *Handle, spare bool) (*Handle, Session, error) {
	s, err := h.Pool().Dedicate(ctx, spare)
	if err != nil {
		return nil, nil, annotate(ctx, err)
	}
	on := h.on(s, nil)
	on.dedicated = true
	return on, s, nil
}

// Err reports why h cannot run statements: it is nil or was built from bad
// arguments, its transaction is over, or its connection is in a transaction
// that is not its own. Call it before any other method.
func (h *Handle) Err() error {
	switch {
	case h != nil && h.err != nil:
		return h.err
	case h == nil || h.driver == nil:
		return errors.New("rowlatch: the DB is nil or zero: get one from pgxdb.Wrap or sqldb.Wrap")
	case h.tx != nil:
		return h.tx.err()
	case h.busy != nil && h.busy.Load():
		return errBusy
	}
	return nil
}

// Driver returns the adapter's side of h, or nil if h is invalid.
func (h *Handle) Driver() Driver {
	if h == nil {
		return nil
	}
	return h.driver
}

// Dialect returns the SQL that h speaks.
func (h *Handle) Dialect() *dialect.Dialect { return h.dialect }

// Pool returns h's pool, or nil if h is a single connection or a transaction.
func (h *Handle) Pool() Pool {
	pool, _ := h.driver.(Pool)
	return pool
}

// Home returns the state of the pool or connection that h runs on, or nil if its adapter cannot tell which that is.
func (h *Handle) Home() *State {
	if h.stray {
		return nil
	}
	return h.state
}

// Origin returns the handle on which h's transaction was begun, or nil if that was not [Handle.Transact]'s doing.
func (h *Handle) Origin() *Handle { return h.origin }

// InTx reports whether h is a transaction.
func (h *Handle) InTx() bool { return h.tx != nil }

// Tx returns the state of h's transaction, or nil outside one.
func (h *Handle) Tx() *Transaction { return h.tx }

// on returns a handle like h that runs on d.
func (h *Handle) on(d Driver, tx *Transaction) *Handle {
	c := *h
	c.driver, c.tx = d, tx
	return &c
}

// Through returns a handle on h's transaction that sends its statements through d, which is on the same connection.
func (h *Handle) Through(d Driver) *Handle { return h.on(d, h.tx) }

// Read runs a query, and returns how many rows it passed to each.
func (h *Handle) Read(ctx context.Context, q stmt.Query, each func(Row) error) (int64, error) {
	if h != nil && h.dialect != nil && h.dialect.VariedReads && !h.dedicated {
		res, err := h.readVaried(ctx, Statement{Query: q, Each: each})
		return res.Rows, err
	}
	res, err := h.run(ctx, StepRead, Statement{Query: q, Each: each})
	return res.Rows, err
}

// Write runs a statement that stores something. Outside a transaction, a
// failure that leaves its fate open matches [errs.ErrUnknownOutcome], and so does
// an error from each, since the write commits all the same.
func (h *Handle) Write(ctx context.Context, q stmt.Query, each func(Row) error) (Result, error) {
	res, err := h.run(ctx, StepWrite, Statement{Query: q, Each: each, Stores: true})
	if err != nil && h.tx == nil && !errs.IsUnknown(err) && (unanswered(err) || cancelledLate(ctx, err)) {
		err = errs.Unknown(err)
	}
	return res, err
}

// Exec runs a statement that commits nothing and whose rows are not wanted: a
// setting, a savepoint, a lock, or a change that awaits a COMMIT statement.
func (h *Handle) Exec(ctx context.Context, q stmt.Query) error {
	_, err := h.run(ctx, StepExec, Statement{Query: q})
	return err
}

func (h *Handle) run(ctx context.Context, step Step, s Statement) (res Result, err error) {
	if err := cmp.Or(s.Err, h.Err()); err != nil {
		return Result{}, NotSent(err)
	}
	if ctx.Err() != nil {
		return Result{}, NotSent(Cancelled(ctx))
	}
	if err := h.checkPacket(ctx, s.Query); err != nil {
		return Result{}, NotSent(err)
	}
	if err := h.checkSavepoint(ctx, s.SQL); err != nil {
		return Result{}, NotSent(err)
	}
	if step == StepWrite {
		seat, err := h.sit(ctx, writer, s.Row)
		if err != nil {
			return Result{}, NotSent(err)
		}
		if h.yields(seat) {
			return h.writeYielding(ctx, seat, s)
		}
		defer seat.leave()
		if h.holder != nil && s.Row != nil {
			h.holder.locks(s.Row)
		}
	}
	s.Aside = h.aside
	h.note(step, s.SQL)
	if h.hook == nil { // spares the usual statement a closure
		res, err = h.driver.Run(ctx, s)
	} else {
		res, err = h.send(ctx, step, s.Query, func() (Result, error) { return h.driver.Run(ctx, s) })
	}
	if err != nil {
		err = annotate(ctx, err)
		h.tx.Failed(ctx, err)
	}
	return res, err
}
