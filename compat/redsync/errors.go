package redsync

import (
	"errors"
	"fmt"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/errs"
	"github.com/rowlatch/rowlatch/internal/lease/byvalue"
)

// The errors have the original's texts, for programs and alerts that match them.
var (
	// ErrFailed means that Lock's context ended while it waited, or that the lock
	// was granted too late to be of use.
	ErrFailed = errs.Sentinel(errs.Locked, "redsync: failed to acquire lock")
	// ErrExtendFailed means that an extension was granted too late to be of use.
	ErrExtendFailed = errs.Sentinel(errs.LockLost, "redsync: failed to extend lock")
	// ErrLockAlreadyExpired means that Unlock found nobody holding the lock.
	ErrLockAlreadyExpired = errs.Sentinel(errs.LockLost, "redsync: failed to unlock, lock was already expired")
)

// ErrTaken means that the lock is not this mutex's. It is returned as a pointer.
type ErrTaken struct {
	Nodes []int // always the one node, 0
}

func (err ErrTaken) Error() string {
	return fmt.Sprint("lock already taken, locked nodes: ", err.Nodes)
}

// Unwrap returns [rowlatch.ErrLocked].
func (ErrTaken) Unwrap() error { return rowlatch.ErrLocked }

// ErrNodeTaken is never returned: it stands for a minority of several nodes.
type ErrNodeTaken struct {
	Node int
}

func (err ErrNodeTaken) Error() string { return fmt.Sprintf("node #%d: lock already taken", err.Node) }

// RedisError is a failure of the database or of [Config.Also]. It is returned as a pointer.
type RedisError struct {
	Node int // always 0
	Err  error
}

func (e RedisError) Error() string { return fmt.Sprintf("node #%d: %v", e.Node, e.Err) }

// Unwrap returns Err.
func (e RedisError) Unwrap() error { return e.Err }

// translate returns the error that the original gives with a single node.
func translate(err error) error {
	switch {
	case err == nil:
		return nil
	case byvalue.Refused(err):
		return &ErrTaken{Nodes: []int{0}}
	}
	return errors.Join(&RedisError{Err: err})
}
