package contender

import (
	"context"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/pgxdb"
	"github.com/rowlatch/rowlatch/sqldb"
)

// A handle opens a pool of an instance, and wraps it for rowlatch.
type handle func(context.Context, *Instance) (*rowlatch.DB, error)

// direct uses pgx on PostgreSQL, and database/sql on MySQL.
func direct(ctx context.Context, in *Instance) (*rowlatch.DB, error) {
	if in.site.Dialect == rowlatch.MySQL {
		return standard(ctx, in)
	}
	pool, err := in.pgxPool(ctx)
	if err != nil {
		return nil, err
	}
	return pgxdb.Wrap(pool), nil
}

// standard uses database/sql on either.
func standard(_ context.Context, in *Instance) (*rowlatch.DB, error) {
	pool, err := in.sqlPool()
	if err != nil {
		return nil, err
	}
	return sqldb.Wrap(pool, in.site.Dialect), nil
}

// granted is direct, as an account that has only the documented grants.
func granted(ctx context.Context, in *Instance) (*rowlatch.DB, error) {
	limited, drop, err := in.site.Limited(ctx)
	if err != nil {
		return nil, err
	}
	as := NewInstance(limited, in.poolSize)
	in.onClose(drop)
	in.onClose(as.Close)
	return direct(ctx, as)
}

// grouped makes the calls on a handle share commits.
func grouped(open handle) handle {
	return func(ctx context.Context, in *Instance) (*rowlatch.DB, error) {
		db, err := open(ctx, in)
		if err != nil {
			return nil, err
		}
		return db.Grouped(), nil
	}
}
