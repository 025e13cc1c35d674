// Faults is the long run of the fault suite. Run it through scripts/faults; docs/guarantees.md
// describes it.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/rowlatch/rowlatch/harness/faults"
	"github.com/rowlatch/rowlatch/harness/faults/worker"
)

type plan struct {
	faults.Options
	scenarios      []faults.Scenario
	parallel       int
	minFaults, ops int
	limit          time.Duration
	detail         bool
}

func main() {
	worker.Main()
	log.SetFlags(0)
	log.SetPrefix("scripts/faults: ")
	p, err := parse()
	if err != nil {
		log.Fatal(err)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) // so that "scripts/faults | head" still cleans up
	err = p.run(ctx)
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

func parse() (p plan, err error) {
	var known []string
	for _, s := range faults.Scenarios {
		if s.Family != "" && !slices.Contains(known, s.Family) {
			known = append(known, s.Family)
		}
		known = append(known, s.Name)
	}
	names := flag.String("scenario", "", "run these once each, in place of the long run: "+strings.Join(known, ","))
	flag.StringVar(&p.Only, "fault", "", "inject only this kind of fault, once for each scenario that has it and each round")
	flag.Uint64Var(&p.Seed, "seed", 1, "chooses the faults; each further pass over the scenarios adds 1")
	flag.IntVar(&p.Rounds, "rounds", 3, "how many times a run injects each of its faults; on a replication group, at most 2")
	flag.DurationVar(&p.Period, "period", 150*time.Millisecond, "the time between a client's calls")
	flag.DurationVar(&p.TTL, "ttl", time.Second, "the life of a lease; raise it on a slow machine")
	flag.BoolVar(&p.Keep, "keep", false, "save the histories of runs that pass too")
	flag.IntVar(&p.parallel, "parallel", 3, "how many scenarios run side by side")
	flag.IntVar(&p.minFaults, "faults", 1000, "the long run goes on until it has injected this many faults")
	flag.IntVar(&p.ops, "operations", 1_000_000, "and has checked this many operations")
	flag.DurationVar(&p.limit, "limit", time.Hour, "start no further run after this long")
	flag.BoolVar(&p.detail, "detail", false, "give recovery times for each workload")
	flag.Parse()
	if flag.NArg() > 0 {
		return p, fmt.Errorf("unexpected argument %q; see -help", flag.Arg(0))
	}
	if p.Rounds < 1 || p.parallel < 1 || p.Period < time.Millisecond {
		return p, errors.New("-rounds and -parallel must be at least 1, and -period at least 1ms")
	}
	if p.TTL < time.Second || p.TTL > 10*time.Second || p.TTL%time.Second != 0 {
		return p, errors.New("-ttl must be a whole number of seconds, from 1s to 10s")
	}
	chosen := strings.FieldsFunc(strings.ToLower(*names), func(r rune) bool { return r == ',' || r == ' ' })
	for _, name := range chosen {
		if !slices.Contains(known, name) {
			return p, fmt.Errorf("there is no scenario %q; there are %s", name, strings.Join(known, ", "))
		}
	}
	var kinds []string
	for _, s := range faults.Scenarios {
		if len(chosen) == 0 || slices.Contains(chosen, s.Name) || slices.Contains(chosen, s.Family) {
			kinds = append(kinds, s.Faults()...)
			if p.Only == "" || slices.Contains(s.Faults(), p.Only) {
				p.scenarios = append(p.scenarios, s)
			}
		}
	}
	if len(p.scenarios) == 0 {
		slices.Sort(kinds)
		return p, fmt.Errorf("no chosen scenario has the fault %q; they have %s", p.Only, strings.Join(slices.Compact(kinds), ", "))
	}
	if len(chosen) > 0 || p.Only != "" {
		p.minFaults, p.ops = 0, 0
	}
	return p, nil
}

// run goes through the scenarios once, and on round them until it has done enough or one fails.
func (p plan) run(ctx context.Context) error {
	var (
		mu      sync.Mutex
		summary faults.Summary
		runs    sync.WaitGroup
		planned int // faults, counting the runs under way
	)
	begun, slots := time.Now(), make(chan struct{}, p.parallel)
	for i := 0; ; i++ {
		slots <- struct{}{}
		mu.Lock()
		t := summary.Totals()
		mu.Unlock()
		pass := i / len(p.scenarios)
		if ctx.Err() != nil || time.Since(begun) > p.limit || pass > 0 && (t.Failed > 0 || planned >= p.minFaults && t.Ops >= p.ops) {
			break
		}
		scenario, opts := p.scenarios[i%len(p.scenarios)], p.Options
		opts.Seed += uint64(pass)
		opts.Rounds = scenario.RoundsFor(opts.Rounds)
		planned += opts.Rounds * len(scenario.Faults())
		if scenario.Heavy {
			runs.Wait()
		}
		runs.Go(func() {
			defer func() { <-slots }()
			report := faults.Run(ctx, scenario, opts)
			one := faults.Summary{report}.Totals()
			log.Printf("%s, seed %d: %d faults and %d operations in %v", scenario.Name, opts.Seed, one.Faults, one.Ops, report.Took.Round(time.Second))
			if err := report.Failure(); err != nil && ctx.Err() == nil {
				log.Printf("FAILED: %v", err)
			}
			mu.Lock()
			defer mu.Unlock()
			summary = append(summary, report)
		})
		if scenario.Heavy {
			runs.Wait()
		}
	}
	runs.Wait()
	summary.Print(os.Stdout, p.detail)
	log.Printf("finished in %v", time.Since(begun).Round(time.Second))
	switch t := summary.Totals(); {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case t.Failed > 0:
		return fmt.Errorf("%d of %d runs failed", t.Failed, len(summary))
	case len(summary) < len(p.scenarios) || t.Faults < p.minFaults || t.Ops < p.ops:
		return errors.New("the time of -limit ran out first")
	}
	return nil
}
