package group_test

import (
	"context"
	"errors"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/rowlatch/rowlatch/internal/errs"
	"github.com/rowlatch/rowlatch/internal/group"
)

var (
	errRefused = errors.New("the server refused")
	errBroken  = errors.New("the runner broke")
)

// verdict is what a caller, or the undo hook, is told.
type verdict string

const (
	succeeded     verdict = "succeeded"
	refused       verdict = "refused"
	ejected       verdict = "ejected"
	didNotHappen  verdict = "cancelled, and did not happen"
	mayHappen     verdict = "cancelled, with an unknown outcome"
	unknownBroken verdict = "broken, with an unknown outcome"
)

func verdictOf(err error) verdict {
	switch cancelled := errors.Is(err, context.Canceled); {
	case err == nil:
		return succeeded
	case cancelled && errs.IsUnknown(err):
		return mayHappen
	case cancelled:
		return didNotHappen
	case errors.Is(err, errBroken) && errs.IsUnknown(err):
		return unknownBroken
	case errors.Is(err, errRefused) && !errs.IsUnknown(err):
		return refused
	case errors.Is(err, group.ErrEjected) && !errs.IsUnknown(err):
		return ejected
	}
	return verdict(err.Error())
}

// request is a real request, and what the rules say of it.
type request struct {
	*group.Request[int, *request]
	cancel context.CancelFunc
	undone []verdict // what the hook was really told

	batch    *batch
	weight   int
	phase    group.Phase
	ended    bool // its context has
	left     bool // its caller went while a runner had it
	told     verdict
	wantUndo []verdict
}

// batch is a real batch, and what the rules say of it.
type batch struct {
	*group.Batch[int, *request]
	ctx context.Context

	taken    bool
	requests []*request
}

func (b *batch) inPhase(p group.Phase) []*request {
	return slices.DeleteFunc(slices.Clone(b.requests), func(r *request) bool { return r.phase != p })
}

// waiting reports whether a caller waits for a request that b's runner has.
func (b *batch) waiting() bool {
	return slices.ContainsFunc(b.requests, func(r *request) bool { return r.phase != group.Queued && r.told == "" })
}

// model plays callers and runners in any order, one step at a time.
type model struct {
	group    *group.Group[int, *request]
	requests []*request
	batches  []*batch
	open     map[int]*batch
}

type callerKey struct{}

func pick[T any](t *rapid.T, from []T, fits func(T) bool) T {
	from = slices.DeleteFunc(slices.Clone(from), func(v T) bool { return !fits(v) })
	if len(from) == 0 {
		t.Skip("nothing fits this step")
	}
	return from[rapid.IntRange(0, len(from)-1).Draw(t, "index")]
}

func (m *model) anyRequest(t *rapid.T) *request {
	return pick(t, m.requests, func(*request) bool { return true })
}

// runnersRequest returns a request that a runner has taken, and may believe to be in one of phases.
func (m *model) runnersRequest(t *rapid.T, phases ...group.Phase) *request {
	return pick(t, m.requests, func(r *request) bool {
		return slices.Contains(phases, r.phase) || r.phase == group.Done && r.batch != nil
	})
}

func (m *model) Submit(t *rapid.T) {
	key, r := rapid.IntRange(0, 1).Draw(t, "key"), &request{weight: rapid.IntRange(1, 5).Draw(t, "weight")}
	ctx, cancel := context.WithCancel(context.WithValue(context.Background(), callerKey{}, true))
	var opened *group.Batch[int, *request]
	r.cancel = cancel
	r.Request, opened = m.group.Submit(ctx, key, r.weight, r)

	b, load := m.open[key], 0
	if b != nil {
		for _, other := range b.inPhase(group.Queued) {
			load += other.weight
		}
	}
	if fresh := b == nil || load > 0 && load+r.weight > m.group.Limit; fresh != (opened != nil) {
		t.Fatalf("weight %d on top of %d: opened a batch: %v", r.weight, load, !fresh)
	} else if fresh {
		b = &batch{Batch: opened}
		m.open[key], m.batches = b, append(m.batches, b)
	}
	r.batch, b.requests, m.requests = b, append(b.requests, r), append(m.requests, r)
}

// EndContext ends a context whose caller has yet to notice.
func (m *model) EndContext(t *rapid.T) {
	r := m.anyRequest(t)
	r.cancel()
	r.ended = true
}

// Notice has a caller find that its context has ended.
func (m *model) Notice(t *rapid.T) {
	r := pick(t, m.requests, func(r *request) bool { return r.ended })
	_ = r.Wait() // Check looks at the result
	r.leave()
}

func (m *model) Leave(t *rapid.T) {
	r := m.anyRequest(t)
	r.Leave()
	r.leave()
}

// leave is rules 1 and 2.
func (r *request) leave() {
	switch {
	case r.told != "":
	case r.phase == group.Queued:
		r.batch.requests = slices.DeleteFunc(r.batch.requests, func(other *request) bool { return other == r })
		r.phase, r.told, r.batch = group.Done, didNotHappen, nil
	case r.phase == group.Taken:
		r.phase, r.told, r.left = group.Done, didNotHappen, true
	default:
		r.told, r.left = mayHappen, true
	}
}

func (r *request) send() bool {
	if r.ended {
		r.leave()
	}
	if r.phase == group.Taken {
		r.phase = group.Sent
	}
	return r.phase == group.Sent
}

func (r *request) finish(unsent, sent verdict) {
	switch {
	case r.phase == group.Taken:
		r.told = unsent
	case r.phase == group.Sent && r.left:
		r.wantUndo = append(r.wantUndo, sent)
	case r.phase == group.Sent:
		r.told = sent
	}
	r.phase = group.Done
}

func (m *model) take(b *batch) []*request {
	if b.taken = true; m.open[b.Key] == b {
		delete(m.open, b.Key)
	}
	queued := b.inPhase(group.Queued)
	for _, r := range queued {
		r.phase = group.Taken
	}
	return queued
}

func expectRequests(t *rapid.T, got []*group.Request[int, *request], want []*request) {
	if !slices.EqualFunc(got, want, func(g *group.Request[int, *request], w *request) bool { return g.Value == w }) {
		t.Fatalf("the runner got %d requests, want these %d in the order of their arrival", len(got), len(want))
	}
}

func (m *model) Take(t *rapid.T) {
	b := pick(t, m.batches, func(b *batch) bool { return !b.taken })
	expectRequests(t, b.Take(), m.take(b))
}

func (m *model) TakeAndSend(t *rapid.T) {
	b := pick(t, m.batches, func(b *batch) bool { return !b.taken })
	expectRequests(t, b.Send(), slices.DeleteFunc(m.take(b), func(r *request) bool { return !r.send() }))
}

func (m *model) TakeLate(t *rapid.T) {
	b := pick(t, m.batches, func(b *batch) bool { return b.taken })
	var late []*request
	if next := m.open[b.Key]; next != nil && b.waiting() {
		late, next.requests = next.requests, nil
	}
	for _, r := range late {
		r.batch, r.phase, b.requests = b, group.Taken, append(b.requests, r)
	}
	expectRequests(t, b.TakeLate(), late)
}

func (m *model) Send(t *rapid.T) {
	r := m.runnersRequest(t, group.Taken)
	if got, want := r.Send(), r.send(); got != want {
		t.Fatalf("Send reported %v", got)
	}
}

func (m *model) Recall(t *rapid.T) {
	r := m.runnersRequest(t, group.Taken, group.Sent)
	r.Recall()
	if r.left {
		r.phase = group.Done
	} else if r.phase == group.Sent {
		r.phase = group.Taken
	}
}

func (m *model) Finish(t *rapid.T) {
	r := m.runnersRequest(t, group.Taken, group.Sent)
	err := rapid.SampledFrom([]error{nil, errRefused, group.ErrEjected}).Draw(t, "result")
	r.Finish(err)
	r.finish(verdictOf(err), verdictOf(err))
}

func (m *model) FailOrAbort(t *rapid.T) {
	b, unsent, sent := pick(t, m.batches, func(*batch) bool { return true }), refused, refused
	if rapid.Bool().Draw(t, "abort") {
		b.Abort(errBroken)
		unsent, sent = ejected, unknownBroken
	} else {
		b.Fail(errRefused)
	}
	m.take(b)
	for _, r := range b.requests {
		r.finish(unsent, sent)
	}
}

func (m *model) Context(t *rapid.T) {
	b := pick(t, m.batches, func(b *batch) bool { return b.taken && b.ctx == nil })
	ctx, cancel := b.Context()
	t.Cleanup(cancel)
	b.ctx = ctx //nolint:fatcontext // it is kept, and not nested
}

// Check compares all that callers, runners and the hook can see with the rules.
func (m *model) Check(t *rapid.T) {
	for i, r := range m.requests {
		var told verdict
		select {
		case <-r.Answered():
			told = verdictOf(r.Wait())
		default:
		}
		if told != r.told || !slices.Equal(r.undone, r.wantUndo) || told != "" && r.Abandoned() != (told == mayHappen) {
			t.Fatalf("request %d: its caller was told %q and the hook %q, want %q and %q", i, told, r.undone, r.told, r.wantUndo)
		}
	}
	queued := 0
	for i, b := range m.batches {
		if m.open[b.Key] == b {
			queued += len(b.requests)
		}
		if b.ctx == nil {
			continue
		}
		deserted := !b.waiting() && slices.ContainsFunc(b.requests, func(r *request) bool { return r.left })
		if ended := b.ctx.Err() != nil; ended != deserted || b.ctx.Value(callerKey{}) != nil {
			t.Fatalf("batch %d: its context has ended: %v, and has a caller's value: %v", i, ended, b.ctx.Value(callerKey{}))
		}
	}
	if batches, requests := m.group.Open(); batches != len(m.open) || requests != queued {
		t.Fatalf("%d open batches with %d requests, want %d with %d", batches, requests, len(m.open), queued)
	}
}

func TestCancellationRules(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		undo := func(r *request, err error) { r.undone = append(r.undone, verdictOf(err)) }
		m := &model{group: &group.Group[int, *request]{Limit: 8, Undo: undo}, open: map[int]*batch{}}
		for range 4 {
			t.Repeat(rapid.StateMachineActions(m))
		}
	})
}
