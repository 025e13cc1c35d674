package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"runtime/pprof"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/rowlatch/rowlatch/bench/internal/contender"
	"github.com/rowlatch/rowlatch/bench/internal/load"
)

type options struct {
	dir, docs              string
	reuse, dry             bool
	scenarios, cases, who  []string
	rounds                 int
	duration               time.Duration
	cpuProfile, memProfile string
}

var (
	scenarioNames  = names(scenarios, func(s scenario) string { return s.name })
	caseNames      = names(load.Cases, func(k load.Case) string { return k.Name })
	contenderNames = names(contender.All, func(c contender.Contender) string { return c.Name })
)

func names[T any](items []T, name func(T) string) (all []string) {
	for _, item := range items {
		all = append(all, name(item))
	}
	return all
}

func (o *options) declareCommon(cmd *cobra.Command) {
	f := cmd.Flags()
	f.StringVar(&o.docs, "docs", "docs", "folder that holds benchmarks.md")
	f.BoolVarP(&o.dry, "dry", "n", false, "only print the results")
	f.BoolVar(&o.reuse, "reuse", false, "use the running servers that ROWLATCH_TEST_* name; see serve")
}

func (o *options) declareSelection(cmd *cobra.Command) {
	f := cmd.Flags()
	f.StringSliceVarP(&o.scenarios, "scenario", "s", nil, "any of "+strings.Join(scenarioNames, ", "))
	f.StringSliceVarP(&o.cases, "case", "c", nil, "any of "+strings.Join(caseNames, ", "))
	f.StringSliceVarP(&o.who, "contenders", "w", nil, "any of "+strings.Join(contenderNames, ", "))
	f.IntVarP(&o.rounds, "rounds", "r", 0, "rounds of each case (default 3 to 11, by scenario)")
	f.DurationVarP(&o.duration, "duration", "d", time.Second, "length of a contender's turn in a round")
	f.StringVar(&o.cpuProfile, "cpuprofile", "", "write a CPU profile of one case to this file, with samples labelled by contender")
	f.StringVar(&o.memProfile, "memprofile", "", "write an allocation profile of one contender to this file")
}

// choose checks the options, and returns the scenarios that have something to run under them.
func (o options) choose() ([]scenario, error) {
	err := errors.Join(known("scenario", o.scenarios, scenarioNames), known("case", o.cases, caseNames), known("contender", o.who, contenderNames))
	switch {
	case err != nil:
		return nil, err
	case o.rounds < 0 || o.duration <= 0:
		return nil, errors.New("--rounds and --duration must be positive")
	case o.profiling() && (len(o.scenarios) != 1 || len(o.cases) != 1):
		return nil, errors.New("a profile needs exactly one --scenario and one --case")
	case o.memProfile != "" && len(o.who) != 1:
		return nil, errors.New("an allocation profile needs exactly one of the --contenders")
	}
	chosen := slices.DeleteFunc(slices.Clone(scenarios), func(s scenario) bool {
		return !wanted(o.scenarios, s.name) || len(o.heats(s)) == 0
	})
	if len(chosen) == 0 {
		return nil, errors.New("none of those contenders takes part in those cases and scenarios")
	}
	return chosen, nil
}

func known(what string, given, all []string) error {
	for _, name := range given {
		if !slices.Contains(all, name) {
			return fmt.Errorf("there is no %s %q; choose from %s", what, name, strings.Join(all, ", "))
		}
	}
	return nil
}

func wanted(filter []string, name string) bool {
	return len(filter) == 0 || slices.Contains(filter, name)
}

// heat is a case and those who run it.
type heat struct {
	kind       load.Case
	contenders []contender.Contender
}

func (o options) heats(s scenario) (heats []heat) {
	for _, entry := range s.lineup {
		kind, who := entry.kind, entry.contenders
		if len(o.who) > 0 {
			who = o.who
		}
		contenders := slices.DeleteFunc(contender.Named(who...), func(c contender.Contender) bool { return !kind.Admits(c) })
		if wanted(o.cases, kind.Name) && len(contenders) > 0 {
			heats = append(heats, heat{kind, contenders})
		}
	}
	return heats
}

// unpublished says why the results do not belong in the docs, or is empty if they do.
func (o options) unpublished() string {
	switch {
	case o.dry:
		return "this is a dry run"
	case o.reuse:
		return "the servers are reused"
	case len(o.cases) > 0 || len(o.who) > 0:
		return "this is only part of a scenario"
	default:
		return ""
	}
}

func (o options) page() string { return filepath.Join(o.docs, "benchmarks.md") }

func (o options) profiling() bool { return o.cpuProfile != "" || o.memProfile != "" }

func (o options) startProfiles() (stop func() error, err error) {
	stop = func() error { return nil }
	if o.cpuProfile != "" {
		file, err := os.Create(o.cpuProfile)
		if err != nil {
			return nil, err
		}
		if err := pprof.StartCPUProfile(file); err != nil {
			return nil, errors.Join(err, file.Close())
		}
		stop = func() error { pprof.StopCPUProfile(); return file.Close() }
	}
	if o.memProfile == "" {
		return stop, nil
	}
	file, err := os.Create(o.memProfile)
	if err != nil {
		return nil, errors.Join(err, stop())
	}
	runtime.MemProfileRate = 16 << 10
	stopCPU := stop
	return func() error {
		err := stopCPU()
		runtime.GC() // the profile is as of the last collection
		return errors.Join(err, pprof.Lookup("allocs").WriteTo(file, 0), file.Close())
	}, nil
}
