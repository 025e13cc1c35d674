package lease

import (
	"context"
	"fmt"
	"math"
	"time"

	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/errs"
	"github.com/rowlatch/rowlatch/internal/hold"
	"github.com/rowlatch/rowlatch/internal/lease/store"
)

// recordGrace is for how long the recording of a success goes on when its caller's context
// has ended. It lets one attempt time out on a dead connection, and another be made.
const recordGrace = 2 * hold.ReleaseTimeout

// whileHeld repeats a step on a job's tick until it succeeds, its failure is for good, or its context ends.
var whileHeld = conn.Policy{Attempts: math.MaxInt, BaseDelay: 10 * time.Millisecond, MaxDelay: time.Second}

// job reads the job that l was taken for. Other callers have given way to l, so
// it outlasts failures for as long as ctx, which must end with the hold.
func (l *Lock) job(ctx context.Context) (job store.Job, err error) {
	err = whileHeld.Run(ctx, nil, store.IsTransient, func() (err error) {
		job, err = l.locker.job(ctx, l.Name())
		return err
	})
	return job, err
}

// record notes that tick has succeeded, if l is still held.
func (l *Lock) record(caller context.Context, tick time.Time) error {
	ctx, cancel := context.WithCancel(l.Context())
	defer cancel()
	defer context.AfterFunc(caller, func() {
		_ = conn.Sleep(ctx, recordGrace) // it is cut short if the recording has ended
		cancel()
	})()

	var doubt error
	err := whileHeld.Run(ctx, nil, store.IsTransient, func() error {
		if lost := l.term.Ready(); lost != nil {
			return lost
		}
		err := l.locker.store.RecordTick(ctx, l.grant.Grant, tick)
		switch {
		case errs.IsUnknown(err):
			doubt = err
		case store.IsGone(err):
			l.term.renewed(time.Now(), 0, err) // it says what a renewal would have
			return l.term.Ready()
		}
		return err
	})
	switch {
	case err == nil:
		return nil
	case doubt == nil:
		return hold.Wrap(l.Name(), fmt.Errorf("the job succeeded, but that was not recorded, so its tick is still open: %w", err))
	case !errs.IsUnknown(err):
		err = fmt.Errorf("%w; before that: %w", err, doubt)
	}
	return hold.Wrap(l.Name(), fmt.Errorf("the job succeeded, but that may not have been recorded: %w", err))
}
