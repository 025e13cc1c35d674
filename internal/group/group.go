package group

import (
	"context"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/rowlatch/rowlatch/internal/errs"
)

// Group gathers requests with values of type T into batches. The zero Group is
// ready. Set its fields before its first use.
type Group[K comparable, T any] struct {
	// Limit is the most weight in a batch, or 0 for no limit. A heavier request
	// has a batch to itself.
	Limit int
	// Undo, if set, gets the result of each abandoned request, on the goroutine
	// that finishes it, so that a late grant can be given back.
	Undo func(value T, err error)

	mu   sync.Mutex // also guards every batch and request
	open map[K]*Batch[K, T]
}

// Submit queues a request that lasts as long as ctx. If it had to open a batch, it
// returns that too, and the caller must have it run or failed.
func (g *Group[K, T]) Submit(ctx context.Context, key K, weight int, value T) (_ *Request[K, T], opened *Batch[K, T]) {
	r := &Request[K, T]{Value: value, group: g, ctx: ctx, weight: weight, answered: make(chan struct{})}
	g.mu.Lock()
	defer g.mu.Unlock()
	b := g.open[key]
	if b == nil || g.Limit > 0 && b.weight > 0 && b.weight+weight > g.Limit {
		if g.open == nil {
			g.open = map[K]*Batch[K, T]{}
		}
		b = &Batch[K, T]{Key: key, group: g}
		g.open[key], opened = b, b
	}
	r.batch, b.queued, b.weight = b, append(b.queued, r), b.weight+weight
	return r, opened
}

// Open counts the batches that requests can still join, and the requests in them.
func (g *Group[K, T]) Open() (batches, requests int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, b := range g.open {
		requests += len(b.queued)
	}
	return len(g.open), requests
}

// Yield lets other goroutines run for as long as they bring requests under keys, up to a few
// times. The callers that were answered with the last batch are as a rule about to ask again.
func (g *Group[K, T]) Yield(keys ...K) {
	const most, quiet = 16, 2
	start := time.Now() // in a busy process, each turn can take long
	for n, last, still := 0, -1, 0; n < most && still < quiet && time.Since(start) < time.Millisecond; n++ {
		runtime.Gosched()
		g.mu.Lock()
		queued := 0
		for _, key := range keys {
			if b := g.open[key]; b != nil {
				queued += len(b.queued)
			}
		}
		g.mu.Unlock()
		if still++; queued != last {
			last, still = queued, 0
		}
	}
}

// Batch is requests of one key that are run together.
type Batch[K comparable, T any] struct {
	Key K

	group         *Group[K, T]
	queued, taken []*Request[K, T]
	weight        int  // of those queued
	waiting       int  // taken requests whose callers have no answer
	left          bool // the caller of a taken request has gone
	cancel        context.CancelFunc
}

// Take closes b to newcomers, and returns its requests in the order of their
// arrival. There are none if their callers have all gone.
func (b *Batch[K, T]) Take() []*Request[K, T] {
	b.group.mu.Lock()
	defer b.group.mu.Unlock()
	return b.take()
}

func (b *Batch[K, T]) take() []*Request[K, T] {
	if b.group.open[b.Key] == b {
		delete(b.group.open, b.Key)
	}
	return b.takeFrom(b)
}

// TakeLate moves to b, which has been taken, the requests of its key's open batch,
// and returns them. It takes none once all of b's own callers have their answers.
func (b *Batch[K, T]) TakeLate() []*Request[K, T] {
	b.group.mu.Lock()
	defer b.group.mu.Unlock()
	if next := b.group.open[b.Key]; next != nil && b.waiting > 0 {
		return b.takeFrom(next)
	}
	return nil
}

func (b *Batch[K, T]) takeFrom(from *Batch[K, T]) []*Request[K, T] {
	taken := from.queued
	from.queued, from.weight = nil, 0
	for _, r := range taken {
		r.batch = b
		r.move(Queued, Taken)
	}
	b.taken, b.waiting = append(b.taken, taken...), b.waiting+len(taken)
	return taken
}

// Send is [Batch.Take] and then [Request.Send] for each request. It returns those that are to be sent.
func (b *Batch[K, T]) Send() []*Request[K, T] {
	b.group.mu.Lock()
	defer b.group.mu.Unlock()
	return slices.DeleteFunc(b.take(), func(r *Request[K, T]) bool { return !r.send() })
}

// Context returns the context for b's statements. It carries nothing of any
// caller's, and ends when one has gone and no other is waiting. Call it once.
//
// Drivers close a connection to interrupt its statement. So a runner whose
// connection holds locks for others lets a short statement finish instead.
func (b *Batch[K, T]) Context() (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(context.Background())
	b.group.mu.Lock()
	defer b.group.mu.Unlock()
	b.cancel = cancel
	b.cancelIfDeserted()
	return ctx, cancel
}

func (b *Batch[K, T]) cancelIfDeserted() {
	if b.left && b.waiting == 0 && b.cancel != nil {
		b.cancel()
	}
}

// Fail closes b, and finishes with err each request that is not done.
func (b *Batch[K, T]) Fail(err error) { b.finishAll(err, err) }

// Abort is [Batch.Fail] for a runner that cannot go on, as after a panic. The requests
// that were not sent are ejected, and the others have an unknown outcome.
func (b *Batch[K, T]) Abort(cause error) { b.finishAll(ErrEjected, errs.Unknown(cause)) }

func (b *Batch[K, T]) finishAll(unsent, sent error) {
	b.group.mu.Lock()
	b.take()
	all := b.taken
	b.group.mu.Unlock()
	for _, r := range all {
		r.finish(unsent, sent)
	}
}
