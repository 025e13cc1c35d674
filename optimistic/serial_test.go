package optimistic_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"testing"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/optimistic"
)

type fate int

const (
	succeeds fate = iota
	onlyReads
	fails
	panics
	exits
	cancelsItself
	isCancelled // by whichever function runs next
	fates
)

// trial is a call whose function appends its id to a log in the row.
type trial struct {
	member
	id   int
	fate fate
	saw  []int // the log, on the function's last run
}

func logOf(a *Account) []int {
	entries, _ := a.Notes["log"].([]any)
	log := make([]int, len(entries))
	for i, entry := range entries {
		log[i] = int(entry.(float64))
	}
	return log
}

// mix does not commute, so the balance pins the order of the calls.
func mix(balance int64, id int) int64 { return (balance*31 + int64(id)) % 1_000_003 }

func (c *trial) run(ctx context.Context, store *optimistic.Store[Account], db *rowlatch.DB, victims chan context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	c.ctx, c.done = ctx, make(chan struct{})
	enlist := sync.OnceFunc(func() { victims <- cancel })
	c.fn = func(a *Account) error {
		select {
		case victim := <-victims:
			victim()
		default:
		}
		if c.saw = logOf(a); c.fate == onlyReads {
			return nil
		}
		entries, _ := a.Notes["log"].([]any)
		a.Notes["log"], a.Balance = append(entries, float64(c.id)), mix(a.Balance, c.id)
		switch c.fate {
		case fails:
			return errDeclined
		case panics:
			panic(c.id)
		case exits:
			runtime.Goexit()
		case cancelsItself:
			cancel()
		case isCancelled:
			enlist()
		default:
		}
		return nil
	}
	go c.call(store, db)
	<-c.done
}

func TestCoalescedResultsHaveASerialOrder(t *testing.T) {
	const workers, each = 18, 8
	for seed := range uint64(2) {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			testdb.Each(t, func(t *testing.T, db *testdb.Target) {
				store := openAccounts(t, db, optimistic.Config{Coalesce: true})
				pools := []*rowlatch.DB{db.DB, db.Open(t, testdb.Size(3)).DB}
				random := rand.New(rand.NewPCG(seed, 1))
				trials := make([]*trial, workers*each)
				for id := range trials {
					trials[id] = &trial{id: id, fate: max(succeeds, fate(random.IntN(int(fates)+4)-4))}
				}
				victims := make(chan context.CancelFunc, len(trials))
				var wg sync.WaitGroup
				for mine := range slices.Chunk(trials, each) {
					wg.Go(func() {
						for _, c := range mine {
							c.run(t.Context(), store, pools[c.id/each%len(pools)], victims)
						}
					})
				}
				wg.Wait()
				for _, pool := range pools {
					wantNothingLeft(t, store, pool)
				}
				final, err := store.Get(t.Context(), db.DB, 1)
				must(t, err)
				checkSerial(t, trials, &final)
			})
		})
	}
}

// checkSerial replays the stored log, and holds each call's result against it.
func checkSerial(t *testing.T, trials []*trial, final *Account) {
	log, balances := logOf(final), []int64{100}
	for i, id := range log {
		balances = append(balances, mix(balances[i], id))
		same(t, "first place of an entry", slices.Index(log, id), i)
	}
	onPath := func(seen []int) bool { return len(seen) <= len(log) && slices.Equal(seen, log[:len(seen)]) }
	isState := func(a *Account) bool {
		seen := logOf(a)
		return onPath(seen) && a.Balance == balances[len(seen)] && a.Version == int64(1+len(seen))
	}
	if !isState(final) {
		t.Errorf("the stored row does not follow from its log: %+v", final)
	}
	for _, c := range trials {
		place := slices.Index(log, c.id)
		var ok bool
		switch {
		case c.fate == panics:
			ok = place < 0 && c.panicked == c.id
		case c.fate == exits:
			ok = place < 0 && !c.returned && c.panicked == nil
		case c.fate == fails:
			ok = place < 0 && errors.Is(c.err, errDeclined) && onPath(c.saw)
		case c.fate == onlyReads:
			ok = place < 0 && c.err == nil && isState(&c.row)
		case c.err == nil:
			ok = c.fate != cancelsItself && isState(&c.row) && place >= 0 && len(logOf(&c.row)) == place+1
		case errors.Is(c.err, rowlatch.ErrUnknownOutcome):
			ok = c.fate == isCancelled
		default:
			ok = c.fate != succeeds && place < 0 && errors.Is(c.err, context.Canceled)
		}
		if !ok {
			t.Errorf("call %d with fate %d is at %d in the log, and got version %d, error %v, panic %v", c.id, c.fate, place, c.row.Version, c.err, c.panicked)
		}
	}
}
