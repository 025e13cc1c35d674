package faults

import (
	"bytes"
	"context"
	"encoding/hex"
	"errors"
	"math/rand/v2"
	"regexp"
	"syscall"
	"time"

	"github.com/rowlatch/rowlatch/harness/faults/history"
	"github.com/rowlatch/rowlatch/harness/faults/link"
	"github.com/rowlatch/rowlatch/harness/faults/worker"
)

// fault is one kind of trouble. This file has those that strike one worker.
type fault struct {
	name   string
	effect history.Effect
	// everyone says that the fault is not confined to the victim.
	everyone bool
	// holder has the victim stalled under every lock first. inject must then resume or kill it.
	holder bool
	// fatal says that the victim is killed.
	fatal bool
	// inject causes the fault, and undoes it before it returns.
	inject func(ctx context.Context, r *run, victim int, f *history.Fault) error
	// mend, if set, makes the topology whole again once every worker has recovered.
	mend func(ctx context.Context, r *run) error
}

func between(rng *rand.Rand, least, most time.Duration) time.Duration {
	return least + time.Duration(rng.Int64N(int64(most-least)))
}

// outlast is a length of time that is sometimes within a lock's life and sometimes beyond it.
func (r *run) outlast() time.Duration { return between(r.rand, r.TTL/5, r.SessionTimeout()*5/4) }

var pauseHolder = fault{
	name: "pause-holder", effect: history.Pauses, holder: true,
	inject: func(ctx context.Context, r *run, victim int, f *history.Fault) error {
		p := r.processes[victim]
		p.signal(syscall.SIGSTOP)
		defer p.signal(syscall.SIGCONT)
		defer p.send(worker.Resume) // waiting as it wakes, so that its write races its timers
		return r.awaitTakeover(ctx, f)
	},
}

// freezeHolder lets the holder send its write while it still has every reason to trust its lock.
// The write arrives after the next holder's.
var freezeHolder = fault{
	name: "freeze-holder", holder: true,
	inject: func(ctx context.Context, r *run, victim int, f *history.Fault) error {
		defer r.links[victim].Freeze()()
		r.processes[victim].send(worker.Resume)
		return r.awaitTakeover(ctx, f)
	},
}

var killHolder = fault{
	name: "kill-holder", fatal: true, holder: true,
	inject: func(ctx context.Context, r *run, victim int, f *history.Fault) error {
		if err := r.killWorker(victim); err != nil {
			return err
		}
		if err := r.awaitTakeover(ctx, f); err != nil {
			return err
		}
		return r.startWorker(victim)
	},
}

var pause = fault{
	name: "pause", effect: history.Pauses,
	inject: func(ctx context.Context, r *run, victim int, _ *history.Fault) error {
		r.processes[victim].signal(syscall.SIGSTOP)
		sleep(ctx, r.outlast())
		r.processes[victim].signal(syscall.SIGCONT)
		return nil
	},
}

var kill = fault{
	name: "kill", fatal: true,
	inject: func(_ context.Context, r *run, victim int, _ *history.Fault) error {
		if err := r.killWorker(victim); err != nil {
			return err
		}
		return r.startWorker(victim)
	},
}

var slow = fault{
	name: "slow",
	inject: func(ctx context.Context, r *run, victim int, _ *history.Fault) error {
		r.links[victim].Slow(between(r.rand, 10*time.Millisecond, 200*time.Millisecond))
		sleep(ctx, r.TTL)
		r.links[victim].Slow(0)
		return nil
	},
}

var freeze = fault{
	name: "freeze",
	inject: func(ctx context.Context, r *run, victim int, _ *history.Fault) error {
		defer r.links[victim].Freeze()()
		sleep(ctx, r.outlast())
		return nil
	},
}

var cut = fault{
	name: "cut", effect: history.EndsSessions, holder: true,
	inject: func(ctx context.Context, r *run, victim int, _ *history.Fault) error {
		r.links[victim].Cut()
		sleep(ctx, between(r.rand, r.CheckInterval(), r.TTL*3/2))
		defer r.processes[victim].send(worker.Resume)
		return r.links[victim].Connect(r.entry(victim).Addr())
	},
}

var deadlines = fault{
	name: "deadlines",
	inject: func(ctx context.Context, r *run, victim int, _ *history.Fault) error {
		r.processes[victim].send(worker.Hurry)
		sleep(ctx, 700*time.Millisecond)
		r.processes[victim].send(worker.Relax)
		return nil
	},
}

var (
	cutBeforeCommit = cutAtCommit("cut-before-commit", link.CutBefore)
	cutAfterCommit  = cutAtCommit("cut-after-commit", link.CutAfter)
)

// commitRequest matches COMMIT as a whole statement, in either protocol.
var commitRequest = regexp.MustCompile(`(?i)[\x00-\x0f]commit;?(\x00|$)`)

// limitMarker begins a limiter's key as PostgreSQL gets it.
var limitMarker = []byte(`\x` + hex.EncodeToString([]byte(worker.Marker)))

// cutAtCommit cuts at every COMMIT, at every third write, which outside a transaction is its own
// commit, and at every sixteenth other request, which takes in those of the locks.
func cutAtCommit(name string, verdict link.Verdict) fault {
	const enough = 40
	return fault{
		name: name, effect: history.EndsSessions,
		inject: func(ctx context.Context, r *run, victim int, _ *history.Fault) error {
			l, rng := r.links[victim], rand.New(rand.NewPCG(r.rand.Uint64(), 0))
			l.SetTrap(func(request []byte) link.Verdict {
				odds := 16
				if bytes.Contains(request, []byte(worker.Marker)) || bytes.Contains(request, limitMarker) {
					odds = 3
				}
				if commitRequest.Match(request) || rng.IntN(odds) == 0 {
					return verdict
				}
				return link.Pass
			})
			defer l.SetTrap(nil)
			return r.await(ctx, func() error {
				if l.Cuts() < enough {
					return errors.New("the worker is sending too few requests to cut")
				}
				return nil
			})
		},
	}
}
