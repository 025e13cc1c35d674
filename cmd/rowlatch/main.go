// Rowlatch prepares, checks and operates a database that the rowlatch library
// uses, and runs commands under a lease.
//
//	rowlatch migrate up|status|sql   rowlatch's own tables
//	rowlatch add-columns TABLE       version and token columns for a table of yours
//	rowlatch doctor                  what is wrong, and what to do about it
//	rowlatch locks                   who holds what, and who waits
//	rowlatch break NAME              make a lease run out
//	rowlatch prune                   delete old leases and expired keys
//	rowlatch run NAME -- COMMAND     flock(1) across machines
//
// The database comes from --dsn or DATABASE_URL. See "rowlatch help" and docs/cli.md.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime/debug"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/rowlatch/rowlatch/internal/dsn"
)

func main() {
	if len(os.Args) > 1 && os.Args[1] == keeperArg {
		os.Exit(keep(os.Args[2:]))
	}
	if len(os.Args) == 2 && os.Args[1] == sweepArg {
		os.Exit(sweep())
	}
	a := &app{stdout: os.Stdout, stderr: os.Stderr, getenv: os.Getenv}
	os.Exit(a.execute(context.Background(), os.Args[1:]))
}

// app is one invocation: its surroundings and the flags that all commands share.
type app struct {
	stdout, stderr io.Writer
	getenv         func(string) string

	dsn     string
	schema  string
	timeout duration
	json    bool

	parsed dsn.Source
}

// execute returns the exit code.
func (a *app) execute(ctx context.Context, args []string) int {
	if err := checkSize(args); err != nil {
		a.warn(err.Error())
		return exitUsage
	}
	root := a.root()
	root.SetArgs(hideFromCompletion(args))
	root.SetOut(a.stdout)
	root.SetErr(a.stderr)
	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	exit, ok := errors.AsType[*exitError](err)
	if !ok { // commands return nothing else, so this is from cobra
		exit = &exitError{exitUsage, err}
	}
	if exit.err != nil {
		a.warn(hideArguments(exit.Error(), args))
	}
	if exit.code == exitUsage && exit.err != nil {
		fmt.Fprintf(a.stderr, "See '%s --help'.\n", cmd.CommandPath())
	}
	return exit.code
}

// checkSize bounds whatever could reach a message or the server. The arguments of the user's command are the system's to limit.
func checkSize(args []string) error {
	const maxArguments, maxBytes = 1000, 8192
	if dash := slices.Index(args, "--"); dash >= 0 && slices.Contains(args[:dash], "run") {
		args = args[:min(dash+2, len(args))]
	}
	if len(args) > maxArguments {
		return fmt.Errorf("there are %d arguments, and the limit is %d", len(args), maxArguments)
	}
	for i, arg := range args {
		if len(arg) > maxBytes {
			return fmt.Errorf("argument %d has %d bytes, and the limit is %d", i+1, len(arg), maxBytes)
		}
	}
	return nil
}

func (a *app) root() *cobra.Command {
	root := group("rowlatch", "Prepare, check and operate a database that rowlatch uses",
		a.migrateCommand(), a.addColumnsCommand(), a.doctorCommand(),
		a.locksCommand(), a.breakCommand(), a.pruneCommand(), a.runCommand(), a.versionCommand())
	root.Long = root.Short + `.

The database comes from --dsn or DATABASE_URL, and is never guessed:
  ` + dsn.Forms + `

` + exitCodesHelp
	root.Example = `  export DATABASE_URL=postgres://app@db.example.com/shop
  rowlatch migrate up
  rowlatch doctor --table accounts
  rowlatch run --no-wait nightly-report -- ./report.sh`
	root.Version = version()
	root.SilenceErrors, root.SilenceUsage = true, true
	root.PersistentPreRunE = refuseMisplacedDSN
	root.SetFlagErrorFunc(flagError)
	root.CompletionOptions.SetDefaultShellCompDirective(cobra.ShellCompDirectiveNoFileComp)

	a.timeout = duration(time.Minute)
	flags := root.PersistentFlags()
	flags.StringVar(&a.dsn, "dsn", "", "the database (default: $DATABASE_URL, which other users cannot read in ps)")
	flags.StringVar(&a.schema, "schema", "", "the PostgreSQL schema or MySQL database of rowlatch's own tables")
	flags.Var(&a.timeout, "timeout", "give up on the database after this long; 0 means never")
	return root
}

// group returns a command that only holds others.
func group(name, short string, commands ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{
		Use:                        name,
		Short:                      short,
		SuggestionsMinimumDistance: 2,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				return nil
			}
			if err := refuseMisplacedDSN(cmd, args); err != nil {
				return err
			}
			if near := cmd.SuggestionsFor(args[0]); len(near) > 0 {
				return usagef("unknown command: did you mean '%s %s'?", cmd.CommandPath(), near[0])
			}
			return usagef("unknown command")
		},
		RunE: func(cmd *cobra.Command, _ []string) error {
			cmd.SetOut(cmd.ErrOrStderr())
			cmd.HelpFunc()(cmd, nil)
			return &exitError{code: exitUsage}
		},
	}
	cmd.AddCommand(commands...)
	return cmd
}

func version() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}

func (a *app) versionCommand() *cobra.Command {
	return a.reporting(&cobra.Command{
		Use:   "version",
		Short: "Print the version",
		Args:  arguments(0, 0),
		RunE: action(func(*cobra.Command, []string) error {
			return a.report(map[string]string{"version": version()}, line("rowlatch version %s", version()))
		}),
	})
}
