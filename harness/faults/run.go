package faults

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/fnv"
	"log"
	"math/rand/v2"
	"time"

	"github.com/rowlatch/rowlatch/harness/faults/history"
	"github.com/rowlatch/rowlatch/harness/faults/link"
	"github.com/rowlatch/rowlatch/harness/faults/worker"
	"github.com/rowlatch/rowlatch/internal/testkit/servers"
)

// workers is the number of processes, and of nodes in a cluster.
const workers = 3

// Options says how much of a scenario to run.
type Options struct {
	worker.Timing
	Seed uint64
	// Rounds is how many times to inject each of the scenario's faults. The default is 1.
	Rounds int
	// Only, if set, is the one kind of fault to inject.
	Only string
	// Keep saves the evidence even if the run passes.
	Keep bool
}

type run struct {
	Scenario
	Options
	topology
	rand      *rand.Rand
	recorder  *recorder
	links     []*link.Link
	processes []*process
	serial    int
	flushes   int
	injected  []history.Fault
}

// Run runs a scenario on servers of its own. The calling program must begin with [worker.Main].
func Run(ctx context.Context, s Scenario, opts Options) *Report {
	opts.Period, opts.TTL = max(opts.Period, s.least.Period), max(opts.TTL, s.least.TTL)
	const tries = 4
	for n := 1; ; n++ {
		report := runOnce(ctx, s, opts)
		if n == tries || !errors.Is(report.Err, errGroupStuck) {
			return report
		}
		log.Printf("%s starts again: %v", s.Name, report.Failure())
	}
}

func runOnce(ctx context.Context, s Scenario, opts Options) *Report {
	name := fnv.New64a()
	_, _ = name.Write([]byte(s.Name))
	r := &run{Scenario: s, Options: opts, recorder: newRecorder(), rand: rand.New(rand.NewPCG(opts.Seed, name.Sum64()))}
	report := &Report{Scenario: s.Name, Options: opts}
	begun := time.Now()

	if report.Err = r.setUp(ctx); report.Err == nil {
		report.Err = r.injectAll(ctx)
	}
	if report.Err == nil {
		report.Err = r.idle(ctx, worker.Stop)
	}
	if report.Err == nil { // the history is whole, so a leak need not hide what else went wrong
		report.Err = errors.Join(r.windDown(ctx), r.judge(ctx, report))
	}
	report.Faults, report.Flushes = r.injected, r.flushes
	if ctx.Err() == nil && (opts.Keep || report.Failure() != nil) {
		report.Err = errors.Join(report.Err, r.saveEvidence(ctx, report))
	}
	for _, p := range r.processes {
		p.kill()
	}
	for _, l := range r.links {
		l.Close()
	}
	report.Err = errors.Join(report.Err, r.close())
	report.Took = time.Since(begun)
	return report
}

func (r *run) setUp(ctx context.Context) error {
	if err := r.start(ctx, &r.topology); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, 5*patience)
	defer cancel()
	if err := cmp.Or(r.createTables(ctx), r.checkStandby(ctx)); err != nil {
		return err
	}
	if err := r.group.setMode(ctx); err != nil {
		return err
	}
	for i := range workers {
		addr, err := servers.FreeAddr()
		if err != nil {
			return err
		}
		l, err := link.New(addr, r.entry(i).Addr())
		if err != nil {
			return err
		}
		r.links = append(r.links, l)
		if err := r.startWorker(i); err != nil {
			return err
		}
	}
	if err := r.awaitRefusals(ctx); err != nil {
		return err
	}
	return r.awaitProgress(ctx, history.Now())
}

func (r *run) startWorker(index int) error {
	r.serial++
	config := worker.Config{Index: index, Serial: r.serial, Seed: r.Seed, Workloads: r.workloads, Refused: r.refused, Timing: r.Timing}
	config.Setup = r.setups[(uint64(index)+r.Seed)%workers]
	r.access(&config, r.links[index].Addr())
	if r.redis != nil {
		config.Redis = r.redis.Addr()
	}
	p, err := spawn(config, func(e worker.Event) { r.recorder.record(index, e) })
	if err != nil {
		return err
	}
	if index == len(r.processes) {
		r.processes = append(r.processes, nil)
	}
	r.processes[index] = p
	return nil
}

func (r *run) killWorker(index int) error {
	r.processes[index].kill()
	return r.processes[index].failure()
}

func (r *run) injectAll(ctx context.Context) error {
	for range max(r.Rounds, 1) {
		for _, i := range r.rand.Perm(len(r.faults)) {
			if kind := r.faults[i]; r.Only == "" || r.Only == kind.name {
				if err := r.inject(ctx, kind); err != nil {
					return fmt.Errorf("fault %d, %s: %w", len(r.injected), kind.name, err)
				}
			}
		}
	}
	return nil
}

func (r *run) inject(ctx context.Context, kind fault) error {
	ctx, cancel := context.WithTimeout(ctx, 10*patience)
	defer cancel()
	victim := r.rand.IntN(workers)
	if kind.fatal {
		// A killed process takes its leaks with it, so the first lives through the run.
		victim = 1 + r.rand.IntN(workers-1)
	}
	sleep(ctx, between(r.rand, 0, r.Period))
	if kind.holder {
		if err := r.stall(ctx, victim); err != nil {
			return err
		}
	}
	r.injected = append(r.injected, history.Fault{Name: kind.name, Worker: victim, Effect: kind.effect, Start: history.Now()})
	f := &r.injected[len(r.injected)-1]
	if kind.everyone {
		f.Worker = history.Everyone
	}
	err := kind.inject(ctx, r, victim, f)
	f.Healed = history.Now()
	if err == nil {
		err = r.awaitProgress(ctx, f.Healed)
	}
	f.Recovered = history.Now()
	if err == nil && kind.mend != nil {
		err = kind.mend(ctx, r)
	}
	return err
}
