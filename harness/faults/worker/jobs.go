package worker

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/harness/faults/history"
	"github.com/rowlatch/rowlatch/lease"
)

var errRunFailed = errors.New("the run fails on purpose")

// every runs a scheduled job until the process is told to stop. A third of its runs fail, so
// that ticks are retried, and every process gets some.
func every(c *client) {
	c.working.RUnlock() // a job goes on through Rest
	defer c.working.RLock()
	j := &job{client: c}
	locks, err := lease.New(c.db.Observe(j), lease.Config{TTL: c.TTL})
	if err != nil {
		log.Fatal(err)
	}
	defer locks.Close()
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	go func() {
		for !c.stopping.Load() {
			time.Sleep(10 * time.Millisecond)
		}
		cancel()
	}()
	if err := locks.Every(ctx, c.Name, c.Period/2, j.run); ctx.Err() == nil {
		log.Fatal("Every gave up: ", err)
	}
}

// job reports the runs of a scheduled job. Only an observer is told whether a success was recorded.
type job struct {
	*client
	running *history.Op
}

// turnName is what observers are told of one attempt at a tick.
const turnName = "lease.every"

func (j *job) Start(ctx context.Context, op rowlatch.Operation) context.Context {
	if op.Name == turnName {
		j.holdCall = history.Now()
	}
	return ctx
}

func (j *job) run(ctx context.Context, lock *lease.Lock, tick time.Time) error {
	hold := &history.Op{Kind: history.Hold, Row: 1, Token: lock.Token(), Call: j.holdCall, Return: history.Now(), Outcome: history.OK}
	j.running = &history.Op{Kind: history.Tick, Row: 1, Key: tick.UnixMicro(), Token: hold.Token, Call: hold.Return}
	for _, op := range []*history.Op{hold, j.running} {
		j.sign(op)
		j.emit(Event{Op: op})
	}
	defer j.watch(ctx, hold)()
	j.stallIfTold()
	time.Sleep(j.Period / 20)
	if j.rand.IntN(3) == 0 {
		return errRunFailed
	}
	return nil
}

func (j *job) End(_ context.Context, turn rowlatch.Operation, out rowlatch.Outcome) {
	if turn.Name != turnName || j.running == nil {
		return
	}
	op := j.running
	j.running, op.Return, op.Outcome = nil, history.Now(), classify(out.Err)
	if out.Err != nil {
		op.Err = fmt.Sprintf("%.300s", out.Err)
	}
	j.emit(Event{Op: op})
}
