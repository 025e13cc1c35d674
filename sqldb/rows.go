package sqldb

import (
	"database/sql"
	"errors"
	"slices"

	"github.com/rowlatch/rowlatch/internal/stmt"
)

// panicSafe carries the panic of a user's Scanner around database/sql, which
// would leave the rows locked: closing them then hangs, with the connection and
// all that its transaction holds.
type panicSafe struct{ *sql.Rows }

func (r panicSafe) Scan(targets ...any) error {
	if !slices.ContainsFunc(targets, stmt.Is[sql.Scanner]) {
		return r.Rows.Scan(targets...)
	}
	targets = slices.Clone(targets)
	for i, target := range targets {
		if s, ok := target.(sql.Scanner); ok {
			targets[i] = recovering{s}
		}
	}
	err := r.Rows.Scan(targets...)
	if p, ok := errors.AsType[scanPanic](err); ok {
		panic(p.value)
	}
	return err
}

type recovering struct{ sql.Scanner }

func (r recovering) Scan(src any) (err error) {
	defer func() {
		if value := recover(); value != nil {
			err = scanPanic{value}
		}
	}()
	return r.Scanner.Scan(src)
}

type scanPanic struct{ value any }

func (scanPanic) Error() string { return "a Scanner panicked" }
