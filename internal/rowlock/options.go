package rowlock

import (
	"errors"
	"fmt"
	"time"

	"github.com/rowlatch/rowlatch/internal/stmt"
)

// Options is the Value of a clause that says how [Lock] locks.
type Options struct {
	Shared  bool
	NoWait  bool
	Timeout time.Duration
}

func readOptions(op string, specs []*stmt.Spec) (Options, error) {
	var o Options
	for _, s := range specs {
		more, ours := s.Value.(Options)
		switch {
		case !ours:
			return o, fmt.Errorf("%s does not apply to %s", s.Name, op)
		case o.Timeout != 0 && more.Timeout != 0:
			return o, errors.New("pessimistic.Timeout is given twice")
		}
		o = Options{o.Shared || more.Shared, o.NoWait || more.NoWait, o.Timeout + more.Timeout}
	}
	if o.NoWait && o.Timeout != 0 {
		return o, errors.New("give pessimistic.NoWait or pessimistic.Timeout, not both")
	}
	return o, nil
}

// timeoutIn returns the timeout in units, rounded up: 0 would mean none.
func (o Options) timeoutIn(unit time.Duration) int64 { return int64((o.Timeout + unit - 1) / unit) }

// suffix returns the locking clause of a SELECT, given the server's words for the two locks.
func (o Options) suffix(lock, shared string) string {
	if o.Shared {
		lock = shared
	}
	if o.NoWait {
		return lock + " NOWAIT"
	}
	return lock
}
