// Harness provides database servers and runs the repository's tests on them. Run it through
// scripts/test; docs/testing.md describes it.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
)

const usage = `usage:
  scripts/test               test every module, on every server
  scripts/test ARGUMENTS     run "go test -race ARGUMENTS" in the root module, such as:
                             scripts/test -run Retry ./optimistic
  scripts/test serve         start the servers, print their exports and wait for an interrupt
  scripts/test vitess ...    any of those in the root module, on Vitess alone, which is built first

docs/testing.md lists the environment variables.
`

func main() {
	log.SetFlags(0)
	log.SetPrefix("scripts/test: ")
	// SIGPIPE too, so that "scripts/test | head" leaves nothing behind.
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGPIPE)
	err := run(ctx, os.Args[1:])
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, args []string) (err error) {
	if len(args) == 1 && slices.Contains([]string{"help", "-h", "-help", "--help"}, args[0]) {
		fmt.Print(usage)
		return nil
	}
	var fleet *fleet
	if len(args) > 0 && args[0] == "vitess" {
		if args = args[1:]; len(args) == 0 {
			args = []string{"./..."}
		}
		fleet, err = provideVitess(ctx)
	} else if fleet, err = provide(ctx, chooseSource()); err == nil {
		fleet.equip(ctx)
	}
	defer func() { err = errors.Join(err, fleet.close()) }()
	if err != nil {
		return err
	}
	if slices.Equal(args, []string{"serve"}) {
		for _, assignment := range fleet.environ() {
			name, value, _ := strings.Cut(assignment, "=")
			fmt.Printf("export %s='%s'\n", name, strings.ReplaceAll(value, "'", `'\''`))
		}
		log.Print("serving until interrupted")
		<-ctx.Done()
		return nil
	}
	defer log.Printf("servers: %s", fleet.coverage())
	return test(ctx, fleet.environ(), args)
}
