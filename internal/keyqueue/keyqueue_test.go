package keyqueue

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

func wantEmpty(t *testing.T, q *Queue[string, int]) {
	t.Helper()
	if len(q.lines) != 0 {
		t.Errorf("lines left behind: %v", q.lines)
	}
}

// enter returns nil if ctx ends first.
func enter(ctx context.Context, q *Queue[string, int], key string, patience time.Duration) *Ticket[string, int] {
	t, _ := q.Enter(ctx, key, Options{Patience: patience})
	return t
}

func TestCallersComeInOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var q Queue[string, int]
		first := enter(t.Context(), &q, "a", time.Hour)
		enter(t.Context(), &q, "b", time.Hour).Leave()
		var order []int
		var cancels []context.CancelFunc
		for i := range 5 {
			ctx, cancel := context.WithCancel(t.Context())
			cancels = append(cancels, cancel)
			go func() {
				if ticket := enter(ctx, &q, "a", time.Hour); ticket != nil {
					order = append(order, i)
					ticket.Leave()
				}
			}()
			synctest.Wait()
		}
		cancels[0]()
		cancels[3]()
		synctest.Wait()
		first.Leave()
		synctest.Wait()
		if !slices.Equal(order, []int{1, 2, 4}) {
			t.Errorf("order is %v", order)
		}
		wantEmpty(t, &q)
	})
}

func TestLongHoldPassesToOneWaiter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var q Queue[string, int]
		start, stuck := time.Now(), enter(t.Context(), &q, "a", time.Second)
		tickets := make(chan *Ticket[string, int])
		for range 2 {
			go func() { tickets <- enter(t.Context(), &q, "a", time.Second) }()
		}
		second := <-tickets
		stuck.Leave() // too late to pass anything on
		third := <-tickets
		if waited := time.Since(start); waited != 2*time.Second {
			t.Errorf("the third caller came after %v", waited)
		}
		third.Leave()
		second.Leave()
		wantEmpty(t, &q)
	})
}

func TestStateLastsAsLongAsTheLine(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var q Queue[string, int]
		first, next := enter(t.Context(), &q, "a", 0), make(chan *Ticket[string, int])
		*first.State() = 7
		go func() { next <- enter(t.Context(), &q, "a", 0) }()
		synctest.Wait()
		first.Leave()
		second := <-next
		if *second.State() != 7 || !second.Waited() || first.Waited() {
			t.Errorf("the second holder found %d, and waited: %t", *second.State(), second.Waited())
		}
		second.Leave()
		if *enter(t.Context(), &q, "a", 0).State() != 0 {
			t.Error("the state outlived its line")
		}
	})
}

func TestDeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var q Queue[string, int]
		start := time.Now()
		holder, err := q.Enter(t.Context(), "a", Options{Deadline: start.Add(-time.Second)})
		if err != nil {
			t.Fatalf("a free key was refused: %v", err)
		}
		for _, wait := range []time.Duration{0, time.Minute} {
			if _, err := q.Enter(t.Context(), "a", Options{Deadline: start.Add(wait)}); !errors.Is(err, ErrDeadline) || time.Since(start) != wait {
				t.Errorf("got %v after %v, with a deadline at %v", err, time.Since(start), wait)
			}
		}
		holder.Leave()
		wantEmpty(t, &q)
	})
}

func TestCancellationRacesWithAdmission(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var q Queue[string, int]
		var wg sync.WaitGroup
		start, inside := time.Now(), 0
		for seed := range uint64(16) {
			wg.Go(func() {
				random := rand.New(rand.NewPCG(seed, 1))
				for range 100 {
					ctx, cancel := context.WithTimeout(t.Context(), time.Duration(random.IntN(8))*time.Millisecond)
					if ticket := enter(ctx, &q, "a", time.Hour); ticket != nil {
						if inside++; inside != 1 {
							t.Error("two holders at once")
						}
						time.Sleep(time.Millisecond)
						inside--
						ticket.Leave()
					}
					cancel()
				}
			})
		}
		wg.Wait()
		if time.Since(start) >= time.Hour {
			t.Error("a ticket was dropped")
		}
		wantEmpty(t, &q)
	})
}
