package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"strconv"
	"sync"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/hold"
	"github.com/rowlatch/rowlatch/internal/lease/store"
	"github.com/rowlatch/rowlatch/lease"
)

// maxOwner is the limit of [lease.Config.Owner].
const maxOwner = 255

type runner struct {
	*app
	ttl, wait, minHold, maxHold, grace duration
	oncePer                            duration
	noWait                             bool
	slots                              int
	conflictCode                       uint8
	owner                              string
}

func (a *app) runCommand() *cobra.Command {
	r := &runner{app: a, ttl: duration(15 * time.Second), grace: duration(5 * time.Second)}
	cmd := &cobra.Command{
		Use:                   "run [flags] NAME -- COMMAND [ARG...]",
		DisableFlagsInUseLine: true,
		Short:                 "Run a command under a lease: flock(1) across machines",
		Long: `Wait for the lease NAME, run COMMAND while renewing it, and release it.

The command gets this process's input, output and signals, and its exit code is
passed on. ROWLATCH_TOKEN holds the fencing token, ROWLATCH_NAME the name and
ROWLATCH_SLOT the slot.

With --once-per, the command is skipped, silently and with exit code 0, if it has
succeeded in this period or is running elsewhere. Periods are counted from
1970-01-01 00:00 UTC, and ROWLATCH_TICK holds the start of this one.

If the lease is lost, the command and its children get SIGTERM, and SIGKILL after
--grace or just before another could take the lease, whichever is sooner. They are
also killed if rowlatch is.

` + exitCodesHelp,
		Example: `  rowlatch run deploy -- ./deploy.sh
  rowlatch run --wait 5m reindex -- sh -c 'reindex --token "$ROWLATCH_TOKEN"'
  rowlatch run --slots 3 backups -- ./backup.sh

  # In the crontab of every machine, to run once an hour on one of them:
  rowlatch run --once-per 1h hourly-report -- ./report.sh`,
		Args: func(cmd *cobra.Command, args []string) error {
			if err := refuseMisplacedDSN(cmd, args); err != nil {
				return err
			}
			if cmd.ArgsLenAtDash() != 1 || len(args) < 2 {
				return usagef("expected one name, then --, then the command: %s", cmd.UseLine())
			}
			return nil
		},
		ValidArgsFunction: cobra.FixedCompletions(nil, cobra.ShellCompDirectiveDefault),
		RunE:              action(r.run),
	}
	flags := cmd.Flags()
	flags.Var(&r.oncePer, "once-per", "skip the command if it has succeeded in this period, or is running; at least 1s")
	flags.VarP(&r.wait, "wait", "w", "give up after waiting this long for the lease (default: wait for ever, or with --once-per not at all)")
	flags.BoolVarP(&r.noWait, "no-wait", "n", false, "give up at once if the lease is taken")
	flags.Uint8VarP(&r.conflictCode, "conflict-exit-code", "E", exitLocked, "the exit `code` on giving up, and if given also on a skip; with 0 nothing is printed")
	flags.Var(&r.ttl, "ttl", "how long the lease outlives the last renewal; at least 1s")
	flags.IntVar(&r.slots, "slots", 1, "let in this many holders at once")
	flags.Var(&r.minHold, "min-hold", "keep others out for this long, even if the command ends sooner")
	flags.Var(&r.maxHold, "max-hold", "stop the command before it has run this long (default: no limit)")
	flags.Var(&r.grace, "grace", "the most time between SIGTERM and SIGKILL")
	flags.StringVar(&r.owner, "owner", "", "what 'rowlatch locks' shows as the owner (default: host:pid)")
	cmd.MarkFlagsMutuallyExclusive("wait", "no-wait")
	return cmd
}

// check refuses what is wrong before there is any wait.
func (r *runner) check(name, command string) error {
	if err := hold.CheckName(name); err != nil {
		return &exitError{exitUsage, err}
	}
	switch second := duration(time.Second); {
	case r.ttl < second || r.ttl > duration(store.MaxTTL):
		return usagef("--ttl must be at least 1s and at most 10 years")
	case r.minHold > duration(store.MaxTTL):
		return usagef("--min-hold must be at most 10 years")
	case len(r.owner) > maxOwner:
		return usagef("--owner has %d bytes, and the limit is %d", len(r.owner), maxOwner)
	case r.maxHold != 0 && r.maxHold < second:
		return usagef("--max-hold must be at least 1s")
	case r.slots < 1 || r.slots > store.MaxSlots:
		return usagef("--slots must be from 1 to %d", store.MaxSlots)
	}
	if _, err := exec.LookPath(command); err != nil {
		return cannotStart(command, err)
	}
	return nil
}

func (r *runner) run(cmd *cobra.Command, args []string) error {
	name, argv := args[0], args[1:]
	if err := r.check(name, argv[0]); err != nil {
		return err
	}
	tick, err := r.tick(cmd) // before connecting, which may be slow
	if err != nil {
		return err
	}
	if r.maxHold != 0 {
		r.ttl = min(r.ttl, r.maxHold)
	}
	signals := make(chan os.Signal, 8)
	signal.Notify(signals, passedSignals()...)
	defer signal.Stop(signals)

	var d *database
	err = interruptible(cmd.Context(), signals, func(ctx context.Context) (err error) {
		ctx, cancel := r.bounded(ctx)
		defer cancel()
		d, err = r.connect(ctx, cmd)
		return err
	})
	if err != nil {
		return err
	}
	defer d.sql.Close()
	locks, err := lease.New(d.db, lease.Config{TTL: time.Duration(r.ttl), Schema: r.schema, Owner: r.owner})
	if err != nil {
		return &exitError{exitUsage, err}
	}
	defer locks.Close()

	opts := []lease.Option{lease.Slots(r.slots), lease.MinHold(time.Duration(r.minHold)), lease.MaxHold(time.Duration(r.maxHold))}
	if r.noWait || cmd.Flags().Changed("wait") {
		opts = append(opts, lease.Wait(time.Duration(r.wait)))
	}
	if r.oncePer != 0 {
		return r.once(cmd, locks, args, tick, opts, signals)
	}
	var l *lease.Lock
	err = interruptible(cmd.Context(), signals, func(ctx context.Context) (err error) {
		l, err = locks.Lock(ctx, name, opts...)
		return err
	})
	switch {
	case errors.Is(err, rowlatch.ErrLocked) && r.conflictCode == 0:
		return nil
	case errors.Is(err, rowlatch.ErrLocked):
		return &exitError{int(r.conflictCode), err}
	case err != nil:
		return err
	}
	err = r.supervise(l, job{argv: argv}, signals)
	if failure := l.Unlock(context.Background()); failure != nil && !stoppedByLoss(err) {
		r.warn(failure.Error()) // the command's own result stands: it ended before the lease could
	}
	return err
}

// interruptible calls fn with a context that a signal ends, and then fails with that signal's code.
func interruptible(ctx context.Context, signals <-chan os.Signal, fn func(context.Context) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stop := onSignal(signals, cancel)
	err := fn(ctx)
	return cmp.Or(stop(), err)
}

// onSignal calls cancel at the next signal, unless stop is called first. stop is
// safe to repeat, and returns an error with that signal's code if there was one.
func onSignal(signals <-chan os.Signal, cancel func()) (stop func() error) {
	stopped, result := make(chan struct{}), make(chan error, 1)
	go func() {
		select {
		case <-stopped:
			result <- nil
		case s := <-signals:
			cancel()
			number, _ := s.(syscall.Signal)
			result <- &exitError{code: exitSignal + int(number)}
		}
	}()
	return sync.OnceValue(func() error {
		close(stopped)
		return <-result
	})
}

// supervise runs the command to its end, and returns nil if that is exit code 0.
//
// The lease's context ends at least a tenth of the TTL before its expiry. Half
// of that is for the command to stop in, and half for SIGKILL to take effect.
func (r *runner) supervise(l *lease.Lock, j job, signals <-chan os.Signal) error {
	margin := time.Duration(r.ttl) / 20
	lastMoment := func() time.Time { return l.Expiry().Add(-margin) }
	j.grace = time.Duration(r.grace)
	j.env = append(j.env,
		nameVariable+"="+l.Name(),
		tokenVariable+"="+strconv.FormatInt(l.Token(), 10),
		runVariable+"="+rand.Text(),
		"ROWLATCH_SLOT="+strconv.Itoa(l.Slot()))
	c, err := startChild(j, lastMoment())
	if err != nil {
		return err
	}
	exited := make(chan int)
	go func() { exited <- c.wait() }()
	renewals := time.NewTicker(margin / 2)
	defer renewals.Stop()

	lost := l.Context().Done()
	for {
		select {
		case <-renewals.C:
			c.killAt(lastMoment())
		case s := <-signals:
			c.signal(s)
		case <-lost:
			lost = nil
			renewals.Stop()
			c.stop()
			c.killAt(time.Now().Add(min(time.Duration(r.grace), time.Until(lastMoment()))))
		case code := <-exited:
			switch {
			case lost == nil:
				return &exitError{exitLost, fmt.Errorf("%w; the command was stopped", context.Cause(l.Context()))}
			case code != 0:
				return &exitError{code: code}
			}
			return nil
		}
	}
}

// stoppedByLoss tells that result of supervise from a command that chose the same exit code.
func stoppedByLoss(err error) bool {
	exit, ok := errors.AsType[*exitError](err)
	return ok && errors.Is(exit.err, rowlatch.ErrLockLost)
}
