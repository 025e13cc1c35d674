package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/errs"
	"github.com/rowlatch/rowlatch/internal/lease/store"
	"github.com/rowlatch/rowlatch/lease"
)

// maxEarly is half of cron's minute, so that a period's edge is as far as can be from any time that a crontab names.
const maxEarly = 30 * time.Second

// tick checks --once-per and returns the tick that this run is for, or the zero time without that flag.
//
// It goes by this machine's clock, as cron does. A machine whose clock is wrong
// fires at the wrong moment, but its clock then shows the same time as any other's did.
func (r *runner) tick(cmd *cobra.Command) (time.Time, error) {
	switch {
	case !cmd.Flags().Changed("once-per"):
		return time.Time{}, nil
	case r.oncePer < duration(time.Second) || r.oncePer > duration(store.MaxTTL):
		return time.Time{}, usagef("--once-per must be at least 1s and at most 10 years")
	case r.slots != 1:
		return time.Time{}, usagef("--once-per runs one command at a time, and does not take --slots")
	case r.minHold != 0:
		return time.Time{}, usagef("--once-per does not take --min-hold: it remembers what has succeeded")
	}
	return tickFor(time.Now(), time.Duration(r.oncePer)), nil
}

// tickFor returns the start of the period that has now, or of the next if that is about to begin.
func tickFor(now time.Time, period time.Duration) time.Time {
	if now = now.Add(min(period/4, maxEarly)); period > time.Hour {
		now = now.Add(-behindSummer(now))
	}
	return store.TickAt(now, period)
}

// behindSummer returns how far the wall clock of t's zone is behind its summer time. Cron follows that clock, so the edges
// of periods must move with it, or two firings that are an hour closer than usual could fall into one.
func behindSummer(t time.Time) time.Duration {
	offset := func(t time.Time) time.Duration { _, seconds := t.Zone(); return time.Duration(seconds) * time.Second }
	in := func(m time.Month) time.Duration { return offset(time.Date(t.Year(), m, 1, 0, 0, 0, 0, t.Location())) }
	return max(in(time.January), in(time.July), offset(t)) - offset(t)
}

// once runs the command in args for tick, unless that is done or another is running.
func (r *runner) once(cmd *cobra.Command, locks *lease.Locker, args []string, tick time.Time, opts []lease.Option, signals <-chan os.Signal) error {
	name, when := args[0], tick.Format(time.RFC3339Nano)
	ctx, cancel := context.WithCancel(cmd.Context())
	defer cancel()
	stop := onSignal(signals, cancel)
	var failure error
	ran, err := locks.Once(ctx, name, tick, func(_ context.Context, l *lease.Lock) error {
		if failure = stop(); failure == nil { // while the command runs, signals are its own
			failure = r.supervise(l, job{argv: args[1:], env: []string{"ROWLATCH_TICK=" + when}}, signals)
			stop = onSignal(signals, cancel)
		}
		return failure
	}, opts...)
	switch signalled := stop(); {
	case failure != nil:
		return failure
	case !ran && (signalled != nil || err != nil):
		return cmp.Or(signalled, err)
	case errors.Is(err, rowlatch.ErrLockLost):
		return &exitError{exitLost, err}
	case ran || r.conflictCode == 0 || !cmd.Flags().Changed("conflict-exit-code"):
		return err
	}
	return &exitError{int(r.conflictCode), fmt.Errorf("%s was skipped: it has succeeded for %s, or is running", errs.Show(name), when)}
}
