package pessimistic

import (
	"fmt"
	"time"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/rowlock"
	"github.com/rowlatch/rowlatch/internal/stmt"
)

const maxTimeout = 24 * time.Hour

// NoWait makes [Lock] fail with [rowlatch.ErrLocked] if a row is busy.
func NoWait() rowlatch.Clause {
	return option("pessimistic.NoWait", rowlock.Options{NoWait: true}, nil)
}

// Shared makes [Lock] hold off writers and admit other shared locks. Two
// transactions that share a row and then both update it deadlock.
func Shared() rowlatch.Clause {
	return option("pessimistic.Shared", rowlock.Options{Shared: true}, nil)
}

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
	return option("pessimistic.Timeout", rowlock.Options{Timeout: d}, err)
}

func option(name string, o rowlock.Options, err error) rowlatch.Clause {
	return rowlatch.Clause(stmt.Make(stmt.Spec{Name: name, Kind: stmt.KindOption, Value: o, Err: err}))
}
