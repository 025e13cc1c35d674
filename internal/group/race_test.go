package group_test

import (
	"context"
	"math/rand/v2"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/rowlatch/rowlatch/internal/group"
)

// grant counts what the server did for one request, and how often that was undone.
type grant struct{ made, undone atomic.Int32 }

// However a cancellation races with the runner, a grant is either its caller's or given back.
func TestNoGrantIsLostOrKeptInSecret(t *testing.T) {
	g := &group.Group[int, *grant]{Limit: 5, Undo: func(v *grant, _ error) { v.undone.Add(1) }}
	var callers, background sync.WaitGroup
	run := func(b *group.Batch[int, *grant]) {
		sent := b.Send()
		runtime.Gosched()
		for _, r := range sent {
			r.Value.made.Add(1)
			r.Finish(nil)
		}
	}
	const workers, calls = 16, 500
	var grants [workers][calls]grant
	var told [workers][calls]verdict
	for w := range workers {
		random := rand.New(rand.NewPCG(1, uint64(w)))
		callers.Go(func() {
			for i := range calls {
				ctx, cancel := context.WithCancel(t.Context())
				r, opened := g.Submit(ctx, random.IntN(2), 1, &grants[w][i])
				if opened != nil {
					background.Go(func() { run(opened) })
				}
				if random.IntN(2) == 0 {
					background.Go(cancel)
				}
				told[w][i] = verdictOf(r.Wait())
				cancel()
			}
		})
	}
	callers.Wait()
	background.Wait()

	want := map[verdict][2]int32{succeeded: {1, 0}, didNotHappen: {0, 0}, mayHappen: {1, 1}}
	for w := range workers {
		for i, v := range told[w] {
			got := [2]int32{grants[w][i].made.Load(), grants[w][i].undone.Load()}
			if expected, known := want[v]; !known || got != expected {
				t.Fatalf("a caller was told %q of a grant that was made %d times and undone %d times", v, got[0], got[1])
			}
		}
	}
	if batches, _ := g.Open(); batches != 0 {
		t.Errorf("%d batches are still remembered", batches)
	}
}
