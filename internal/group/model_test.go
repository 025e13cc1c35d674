package group_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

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
	*testing.T
	random   *rand.Rand
	group    *group.Group[int, *request]
	requests []*request
	batches  []*batch
	open     map[int]*batch
}

type callerKey struct{}

// with plays a step on one of from that fits it, if there is any.
func with[T any](m *model, from []T, fits func(T) bool, step func(T)) {
	if from = slices.DeleteFunc(slices.Clone(from), func(v T) bool { return !fits(v) }); len(from) > 0 {
		step(from[len(from)-1-m.random.IntN(min(len(from), 6))]) // the latest have the most left to happen
	}
}

func (m *model) submit() {
	key, r := m.random.IntN(2), &request{weight: 1 + m.random.IntN(5)}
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
		m.Fatalf("weight %d on top of %d: opened a batch: %v", r.weight, load, !fresh)
	} else if fresh {
		b = &batch{Batch: opened}
		m.open[key], m.batches = b, append(m.batches, b)
	}
	r.batch, b.requests, m.requests = b, append(b.requests, r), append(m.requests, r)
}

// endContext ends a context whose caller has yet to notice.
func (m *model) endContext(r *request) {
	r.cancel()
	r.ended = true
}

// notice has a caller find that its context has ended.
func (m *model) notice(r *request) {
	_ = r.Wait() // check looks at the result
	r.leave()
}

func (m *model) leave(r *request) {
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

func (m *model) close(b *batch) []*request {
	if b.taken = true; m.open[b.Key] == b {
		delete(m.open, b.Key)
	}
	queued := b.inPhase(group.Queued)
	for _, r := range queued {
		r.phase = group.Taken
	}
	return queued
}

func (m *model) expect(got []*group.Request[int, *request], want []*request) {
	if !slices.EqualFunc(got, want, func(g *group.Request[int, *request], w *request) bool { return g.Value == w }) {
		m.Fatalf("the runner got %d requests, want these %d in the order of their arrival", len(got), len(want))
	}
}

func (m *model) take(b *batch) {
	m.expect(b.Take(), m.close(b))
}

func (m *model) takeAndSend(b *batch) {
	m.expect(b.Send(), slices.DeleteFunc(m.close(b), func(r *request) bool { return !r.send() }))
}

func (m *model) takeLate(b *batch) {
	var late []*request
	if next := m.open[b.Key]; next != nil && b.waiting() {
		late, next.requests = next.requests, nil
	}
	for _, r := range late {
		r.batch, r.phase, b.requests = b, group.Taken, append(b.requests, r)
	}
	m.expect(b.TakeLate(), late)
}

func (m *model) send(r *request) {
	if got, want := r.Send(), r.send(); got != want {
		m.Fatalf("Send reported %v", got)
	}
}

func (m *model) recall(r *request) {
	r.Recall()
	if r.left {
		r.phase = group.Done
	} else if r.phase == group.Sent {
		r.phase = group.Taken
	}
}

func (m *model) finish(r *request) {
	err := []error{nil, errRefused, group.ErrEjected}[m.random.IntN(3)]
	r.Finish(err)
	r.finish(verdictOf(err), verdictOf(err))
}

func (m *model) failOrAbort(b *batch) {
	unsent, sent := refused, refused
	if m.random.IntN(2) == 0 {
		b.Abort(errBroken)
		unsent, sent = ejected, unknownBroken
	} else {
		b.Fail(errRefused)
	}
	m.close(b)
	for _, r := range b.requests {
		r.finish(unsent, sent)
	}
}

func (m *model) context(b *batch) {
	ctx, cancel := b.Context()
	m.Cleanup(cancel)
	b.ctx = ctx
}

// check compares all that callers, runners and the hook can see with the rules.
func (m *model) check() {
	for i, r := range m.requests {
		var told verdict
		select {
		case <-r.Answered():
			told = verdictOf(r.Wait())
		default:
		}
		if told != r.told || !slices.Equal(r.undone, r.wantUndo) || told != "" && r.Abandoned() != (told == mayHappen) {
			m.Fatalf("request %d: its caller was told %q and the hook %q, want %q and %q", i, told, r.undone, r.told, r.wantUndo)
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
			m.Fatalf("batch %d: its context has ended: %v, and has a caller's value: %v", i, ended, b.ctx.Value(callerKey{}))
		}
	}
	if batches, requests := m.group.Open(); batches != len(m.open) || requests != queued {
		m.Fatalf("%d open batches with %d requests, want %d with %d", batches, requests, len(m.open), queued)
	}
}

// step plays one thing that a caller or a runner may do now.
func (m *model) step() {
	onRequest := func(step func(*request), fits func(*request) bool) func() {
		return func() { with(m, m.requests, fits, step) }
	}
	onBatch := func(step func(*batch), fits func(*batch) bool) func() {
		return func() { with(m, m.batches, fits, step) }
	}
	// A runner cannot know that a request which it has taken is done already.
	taken := func(r *request) bool { return r.batch != nil && r.phase != group.Queued }
	steps := []func(){
		m.submit, m.submit, m.submit,
		onRequest(m.endContext, func(*request) bool { return true }),
		onRequest(m.notice, func(r *request) bool { return r.ended }),
		onRequest(m.leave, func(*request) bool { return true }),
		onRequest(m.send, func(r *request) bool { return taken(r) && r.phase != group.Sent }),
		onRequest(m.recall, taken),
		onRequest(m.finish, taken),
		onBatch(m.take, func(b *batch) bool { return !b.taken }),
		onBatch(m.takeAndSend, func(b *batch) bool { return !b.taken }),
		onBatch(m.takeLate, func(b *batch) bool { return b.taken }),
		onBatch(m.context, func(b *batch) bool { return b.taken && b.ctx == nil }),
		onBatch(m.failOrAbort, func(*batch) bool { return true }),
	}
	steps[m.random.IntN(len(steps))]()
}

func TestCancellationRules(t *testing.T) {
	seen := map[verdict]bool{}
	for seed := range uint64(300) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			undo := func(r *request, err error) { r.undone = append(r.undone, verdictOf(err)) }
			m := &model{T: t, random: rand.New(rand.NewPCG(seed, 0)), group: &group.Group[int, *request]{Limit: 8, Undo: undo}, open: map[int]*batch{}}
			for range 100 {
				m.step()
				m.check()
			}
			for _, r := range m.requests {
				seen[r.told] = true
			}
		})
	}
	for _, v := range []verdict{succeeded, refused, ejected, didNotHappen, mayHappen, unknownBroken} {
		if !seen[v] {
			t.Errorf("no caller was ever told %q", v)
		}
	}
}
