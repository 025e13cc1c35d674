package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/rowlatch/rowlatch/internal/errs"
)

// The exit codes come from sysexits.h and the shell, so that those of "run" are
// seldom mistaken for its command's.
const (
	exitNo          = 1
	exitUsage       = 64
	exitUnreachable = 69
	exitFailed      = 70
	exitLocked      = 75
	exitLost        = 76
	exitCannotRun   = 126
	exitNotFound    = 127
	exitSignal      = 128 // plus the signal's number
)

const exitCodesHelp = `Exit codes:
  0    done
  1    doctor found a problem, a migration is pending, or there was no lease to break
  64   bad arguments or DSN
  69   the database could not be reached or opened
  70   the operation failed or timed out
  75   run: another holds the lease
  76   run: the lease was lost, and the command was stopped
  126  run: the command could not be started
  127  run: the command was not found
Otherwise run exits as its command did, or with 128+n after signal n.`

// exitError ends the program with a code, and with a message unless err is nil.
type exitError struct {
	code int
	err  error
}

func (e *exitError) Error() string {
	if e.err == nil {
		return fmt.Sprintf("exit code %d", e.code)
	}
	return e.err.Error()
}

func usagef(format string, args ...any) error {
	return &exitError{exitUsage, fmt.Errorf(format, args...)}
}

// action makes [exitFailed] the code of any error that has none.
func action(run func(*cobra.Command, []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		err := run(cmd, args)
		if err == nil || errs.Has[*exitError](err) {
			return err
		}
		return &exitError{exitFailed, err}
	}
}
