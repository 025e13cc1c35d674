package store

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/rowlatch/rowlatch/internal/dialect"
	"github.com/rowlatch/rowlatch/internal/group"
)

// batchWeight is the most rows, or kilobytes of metadata, in one batch.
const batchWeight = 1000

// kind says which ops can share a batch.
type kind uint8

const (
	kindRenew kind = iota
	kindRelease
	kindTake
	kindJoin
	kindLeave
	kindJob
)

// op is a request for a connection to run. Its kind says which payload is set.
type op struct {
	kind    kind
	ctx     context.Context
	weight  int
	timeout time.Duration // if less than batchTimeout
	urgent  time.Time     // when a renewal can wait no longer; zero is at once
	late    chan error    // if not nil, it gets the result that the caller did not wait for

	aside bool // see [Store.aside]

	take   *take
	change *change
	places []place
	job    func(context.Context, *session) error

	request *group.Request[kind, *op]
	sent    time.Time // a time before its batch left
	err     error     // its own, in a batch that succeeds
}

// name returns the name that o takes or renews, or "".
func (o *op) name() string {
	switch o.kind {
	case kindTake:
		return o.take.Names[0]
	case kindRenew:
		return o.change.Name
	default:
		return ""
	}
}

type batch = group.Batch[kind, *op]

// passLate is the undo hook. An acquisition that has ended waits for the result, to give back a grant.
func passLate(o *op, err error) {
	if o.late != nil {
		o.late <- err
	}
}

// run sends a batch, and returns an error if c cannot go on. The batch is bounded by
// its timeout, and is not cancelled when its callers have gone: it waits for no
// lock, and cancelling it would cost the connection that renews the others' leases.
func (c *session) run(ctx context.Context, k kind, requests []*group.Request[kind, *op]) error {
	timeout, ops := batchTimeout, make([]*op, len(requests))
	now := time.Now()
	for i, r := range requests {
		r.Value.sent = now
		ops[i], timeout = r.Value, min(timeout, cmp.Or(r.Value.timeout, timeout))
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()

	err := classify(c.send(ctx, k, ops))
	for _, r := range requests {
		r.Finish(cmp.Or(err, r.Value.err))
	}
	if c.broken == nil && (errors.Is(err, errBusy) || dialect.IsMissingTable(err)) {
		return nil
	}
	return cmp.Or(err, c.broken)
}

func (c *session) send(ctx context.Context, k kind, ops []*op) error {
	if k == kindTake || k == kindRenew {
		if err := c.checkSolePrimary(ctx); err != nil {
			return err
		}
	}
	switch k {
	case kindRenew, kindRelease:
		return c.changeAll(ctx, ops)
	case kindTake:
		return c.take(ctx, ops)
	case kindJoin:
		return c.join(c, ctx, placesOf(ops))
	case kindLeave:
		return c.write(ctx, c.deletePlaces(placesOf(ops)).Query(), nil)
	default:
		return ops[0].job(ctx, c)
	}
}
