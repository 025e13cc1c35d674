package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os/exec"
	"time"
)

// As the first argument, these make this program the keeper of a command, or have
// it kill what a command has left.
const (
	keeperArg = "__keep"
	sweepArg  = "__sweep"
)

// Together, these variables mark the processes of one hold. Another slot or another
// database can have the same name and token, so the last is random.
const (
	nameVariable  = "ROWLATCH_NAME"
	tokenVariable = "ROWLATCH_TOKEN"
	runVariable   = "ROWLATCH_RUN"
)

// job is a command to run under a lease.
type job struct {
	argv []string
	// env is added to this process's environment.
	env []string
	// grace is how long a command that is told to stop has before it is killed.
	grace time.Duration
}

// cannotStart gives a failure to find or start a command the shell's exit code.
func cannotStart(name string, err error) *exitError {
	if errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
		return &exitError{exitNotFound, fmt.Errorf("%q: command not found", name)}
	}
	return &exitError{exitCannotRun, fmt.Errorf("cannot start the command: %w", err)}
}
