// Command bench measures rowlatch beside its peers, and writes the results into the docs.
// Run it through scripts/bench. docs/benchmarks.md describes the method.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := command().ExecuteContext(ctx)
	stop()
	if err != nil {
		os.Exit(1) // cobra has printed it
	}
}

func command() *cobra.Command {
	var o options
	root := &cobra.Command{
		Use:   "bench",
		Short: "Measure rowlatch beside its peers, and write the results into docs/benchmarks.md",
		Example: `  scripts/bench                      everything but the soak
  scripts/bench -s mysql             one scenario, replacing its section
  scripts/bench -s postgres -c job-hot -w store,redsync
  scripts/bench -s checkout -c checkout-hot -w grouped,lua -r 3
  scripts/bench -s postgres -c lock-spread -w lease --reuse --cpuprofile cpu.prof`,
		Args:              cobra.NoArgs,
		SilenceUsage:      true,
		CompletionOptions: cobra.CompletionOptions{DisableDefaultCmd: true},
		RunE:              func(cmd *cobra.Command, _ []string) error { return run(cmd.Context(), o) },
	}
	root.PersistentFlags().StringVar(&o.dir, "dir", "/var/tmp", "folder on a disk for the servers' data")
	o.declareCommon(root)
	o.declareSelection(root)

	var length time.Duration
	soak := &cobra.Command{
		Use:   "soak",
		Short: "Watch memory and the tables under a long load, with no call to Prune",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if length < minSoak {
				return fmt.Errorf("--duration must be at least %v", minSoak)
			}
			o.duration = length
			return o.perform(cmd.Context(), []scenario{soakScenario})
		},
	}
	o.declareCommon(soak)
	soak.Flags().DurationVarP(&length, "duration", "d", 10*time.Minute, "length of the soak")

	root.AddCommand(soak, &cobra.Command{
		Use:   "serve",
		Short: "Start the servers, print the variables that --reuse reads, and wait for an interrupt",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return serve(cmd.Context(), o.dir) },
	})
	return root
}

func run(ctx context.Context, o options) error {
	chosen, err := o.choose()
	if err != nil {
		return err
	}
	return o.perform(ctx, chosen)
}

// perform runs the scenarios in turn, and records each as it ends.
func (o options) perform(ctx context.Context, chosen []scenario) (err error) {
	if reason := o.unpublished(); reason != "" {
		progress("The docs will be left alone: %s.", reason)
	} else if _, err := os.Stat(o.page()); err != nil {
		return err
	}
	hosts, err := newHosts(ctx, o.dir, o.reuse)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, hosts.close()) }()
	stopProfiles, err := o.startProfiles()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, stopProfiles()) }()

	for _, s := range chosen {
		fmt.Printf("## %s\n\n", s.name)
		r := &runner{options: o, scenario: s, hosts: hosts}
		if err := s.run(r, ctx); err != nil {
			return fmt.Errorf("%s: %w", s.name, err)
		}
		if err := r.publish(); err != nil {
			return err
		}
	}
	return nil
}

func progress(format string, args ...any) { fmt.Fprintf(os.Stderr, format+"\n", args...) }
