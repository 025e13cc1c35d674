package pessimistic

import (
	"errors"
	"fmt"
	"time"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/stmt"
)

const maxTimeout = 24 * time.Hour

// NoWait makes [Lock] fail with [rowlatch.ErrLocked] if a row is busy.
func NoWait() rowlatch.Clause { return option("pessimistic.NoWait", options{noWait: true}, nil) }

// Shared makes [Lock] hold off writers and admit other shared locks. Two
// transactions that share a row and then both update it deadlock.
func Shared() rowlatch.Clause { return option("pessimistic.Shared", options{shared: true}, nil) }

// Timeout makes [Lock] fail with [rowlatch.ErrLocked] once it has waited d for
// a row. It affects no other statement. d must be positive and at most a day.
//
// MySQL and MariaDB round d up to whole seconds, and MySQL never waits longer
// than its innodb_lock_wait_timeout. Waits for several rows, or for a row that
// changes hands, can add up: the context bounds the whole call.
func Timeout(d time.Duration) rowlatch.Clause {
	var err error
	if d <= 0 {
		err = fmt.Errorf("%v is not positive: use NoWait not to wait", d)
	} else if d > maxTimeout {
		err = fmt.Errorf("%v is longer than the limit of %v", d, maxTimeout)
	}
	return option("pessimistic.Timeout", options{timeout: d}, err)
}

func option(name string, o options, err error) rowlatch.Clause {
	return rowlatch.Clause(stmt.Make(stmt.Spec{Name: name, Kind: stmt.KindOption, Value: o, Err: err}))
}

type options struct {
	shared  bool
	noWait  bool
	timeout time.Duration
}

func readOptions(specs []*stmt.Spec) (options, error) {
	var o options
	for _, s := range specs {
		more, ours := s.Value.(options)
		switch {
		case !ours:
			return o, fmt.Errorf("%s does not apply to pessimistic.Lock", s.Name)
		case o.timeout != 0 && more.timeout != 0:
			return o, errors.New("pessimistic.Timeout is given twice")
		}
		o = options{o.shared || more.shared, o.noWait || more.noWait, o.timeout + more.timeout}
	}
	if o.noWait && o.timeout != 0 {
		return o, errors.New("give pessimistic.NoWait or pessimistic.Timeout, not both")
	}
	return o, nil
}

// timeoutIn returns the timeout in units, rounded up: 0 would mean none.
func (o options) timeoutIn(unit time.Duration) int64 { return int64((o.timeout + unit - 1) / unit) }

// suffix returns the locking clause of a SELECT, given the server's words for the two locks.
func (o options) suffix(lock, shared string) string {
	if o.shared {
		lock = shared
	}
	if o.noWait {
		return lock + " NOWAIT"
	}
	return lock
}
