package apply

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/errs"
	"github.com/rowlatch/rowlatch/internal/stmt"
	"github.com/rowlatch/rowlatch/internal/write"
)

// MaxOps is the most ops in a list.
const MaxOps = 1000

// Op is the underlying type of rowlatch.Op.
type Op struct{ build builder }

type builder func(*conn.Handle) *write.Op

// AnyOp is [Op] or rowlatch.Op.
type AnyOp interface{ ~struct{ build builder } }

// Declare returns the Op that build makes of key and clauses. Their slices may be reused afterwards.
func Declare[C stmt.AnyClause](key any, clauses []C, build func(h *conn.Handle, key any, clauses []C) *write.Op) Op {
	if v := reflect.ValueOf(key); v.Kind() == reflect.Slice && !v.IsNil() {
		key = reflect.AppendSlice(reflect.MakeSlice(v.Type(), 0, v.Len()), v).Interface()
	}
	clauses = slices.Clone(clauses)
	return Op{func(h *conn.Handle) *write.Op { return build(h, key, clauses) }}
}

// OpError makes the root package's error of that name. That package sets it, since it imports this one.
var OpError func(index int, err error) error

// List is the writes of one call, checked.
type List []*write.Op

// Build checks ops, and sends nothing.
func Build[O AnyOp](h *conn.Handle, ops []O) (List, error) {
	if err := h.Err(); err != nil {
		return nil, err
	}
	if len(ops) > MaxOps {
		return nil, fmt.Errorf("rowlatch: Apply was given %d ops, and the limit is %d", len(ops), MaxOps)
	}
	list := make(List, len(ops))
	if !h.IsGrouped() {
		h = conn.Grouped(h) // which spares each op a statement of its own until it needs one
	}
	for i, op := range ops {
		if Op(op).build == nil {
			return nil, OpError(i, errors.New("rowlatch: the zero value is not an Op"))
		}
		if list[i] = Op(op).build(h); list[i].Err != nil {
			return nil, OpError(i, list[i].Err)
		}
	}
	return list, nil
}

// Do stores all of the writes or none, and reports that to h's observer.
func (l List) Do(ctx context.Context, h *conn.Handle) error {
	var out conn.Outcome
	return h.Report(ctx, conn.Operation{Name: "apply"}, &out, func(ctx context.Context) error {
		return counted(&out, listed(share(ctx, h, request{ops: l}, &out, func() error { return l.alone(ctx, h, &out) }), 0))
	})
}

// Within runs the writes in a transaction that its caller rolls back if they fail.
func (l List) Within(ctx context.Context, tx *conn.Handle) error {
	return listed(l.attempt(ctx, tx, nil, true), 0)
}

// Announce shows a test's hook the rows of l, before a transaction is begun for it.
func (l List) Announce(ctx context.Context, h *conn.Handle) (err error) {
	for i := 0; i < len(l) && err == nil && h.Hooked() && !h.InTx(); i++ {
		if l[i].Row.Values != nil {
			err = h.Announce(ctx, &l[i].Row)
		}
	}
	return err
}

// Keyed runs the insert key and then the writes, in a group. It calls alone in place of that
// if they cannot be grouped, or if key is a duplicate.
func (l List) Keyed(ctx context.Context, h *conn.Handle, key *write.Op, out *conn.Outcome, alone func() error) error {
	ran := false
	key.Unnamed = true
	once := func() error { ran = true; return alone() }
	err := share(ctx, h, request{ops: slices.Concat(List{key}, l), keyed: true}, out, once)
	if ran {
		return err
	}
	if f, ok := errors.AsType[failure](err); ok && f.at == 0 {
		out.Group = 1
		return alone()
	}
	return counted(out, listed(err, 1))
}

// Do is [write.Op.Do], in a group if h asks for that.
func Do(ctx context.Context, h *conn.Handle, o *write.Op, name string) error {
	if o.Err != nil || !h.IsGrouped() {
		return o.Do(ctx, h, name)
	}
	var out conn.Outcome
	return h.Report(ctx, conn.Operation{Name: name, Table: o.Plan().String()}, &out, func(ctx context.Context) error {
		return counted(&out, single(o, share(ctx, h, request{ops: List{o}}, &out, func() error { return o.Alone(ctx, h, &out) })))
	})
}

// Run is [write.Op.Run], in a group if h asks for that. It sets out.Group.
func Run(ctx context.Context, h *conn.Handle, o *write.Op, out *conn.Outcome) error {
	if o.Err != nil || !h.IsGrouped() {
		return o.Run(ctx, h)
	}
	return single(o, share(ctx, h, request{ops: List{o}, described: true}, out, func() error { return o.Run(ctx, h) }))
}

// failure is the error of one op.
type failure struct {
	at  int
	err error
}

func (f failure) Error() string { return f.err.Error() }

func (f failure) Unwrap() error { return f.err }

// blame returns err as the failure of an op, unless it is the transaction's or the context's.
func blame(ctx context.Context, at int, err error) error {
	if err == nil || errs.IsUnknown(err) || conn.IsRetryable(err) || ctx.Err() != nil && errors.Is(err, ctx.Err()) && errs.KindOf(err) == 0 {
		return err
	}
	return failure{at, err}
}

// listed returns err as a list's caller gets it. The caller's ops start at first.
func listed(err error, first int) error {
	if f, ok := errors.AsType[failure](err); ok {
		return OpError(f.at-first, f.err)
	}
	return errs.Wrap("apply", err)
}

// single returns err as the caller of one write gets it.
func single(o *write.Op, err error) error {
	if f, ok := errors.AsType[failure](err); ok {
		return f.err
	}
	if e, ok := errors.AsType[departure](err); ok && o.Row.Values != nil {
		return o.Row.Wrap(e.error)
	} else if ok {
		return o.Plan().Wrap(e.error)
	}
	return err
}

// counted notes that a call which was served by a group has made an attempt.
func counted(out *conn.Outcome, err error) error {
	out.Attempts = max(out.Attempts, 1)
	return err
}
