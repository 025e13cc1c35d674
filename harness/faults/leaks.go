package faults

import (
	"context"
	"database/sql"
	"errors"
	"fmt"

	"github.com/rowlatch/rowlatch/harness/faults/worker"
	"github.com/rowlatch/rowlatch/internal/testkit/servers"
	"github.com/rowlatch/rowlatch/lease"
	"github.com/rowlatch/rowlatch/sqldb"
)

// heldSQL selects something for each named lock, held or awaited, and each open transaction.
var heldSQL = map[servers.Kind]string{
	servers.Postgres: `SELECT 'an advisory lock' FROM pg_locks WHERE locktype = 'advisory' UNION ALL
		SELECT 'a transaction: ' || query FROM pg_stat_activity
		WHERE xact_start IS NOT NULL AND backend_type = 'client backend' AND pid <> pg_backend_pid()`,
	servers.MySQL: `SELECT 'an advisory lock' FROM performance_schema.metadata_locks WHERE object_type = 'USER LEVEL LOCK' UNION ALL
		SELECT 'a transaction' FROM performance_schema.data_locks`,
	servers.MariaDB: `SELECT concat('a lock: ', lock_type) FROM information_schema.metadata_lock_info`,
}

// windDown ends the idle workers and looks for what they leave. Locks and transactions must be gone
// while their pools and lockers are still open, since closing those would hide the leak.
func (r *run) windDown(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 10*patience)
	defer cancel()
	if err := r.awaitNone(ctx, "the server still has", heldSQL[r.kind]); err != nil {
		return err
	}
	if err := r.awaitNoLeases(ctx); err != nil {
		return err
	}
	r.tell(worker.Exit)
	if err := r.await(ctx, func() error {
		for _, p := range r.processes {
			if !p.ended() || p.failure() != nil {
				return errors.New("a worker has not exited")
			}
		}
		return nil
	}); err != nil {
		return err
	}
	if r.pooler != nil {
		return nil // it keeps its own sessions open
	}
	return r.awaitNone(ctx, "the server still has session", r.sessionsSQL())
}

// awaitNone waits until a query returns no row on any node.
func (r *run) awaitNone(ctx context.Context, complaint, query string) error {
	return r.eachNode(func(db *sql.DB) error {
		return r.await(ctx, func() error {
			var left string
			switch err := db.QueryRowContext(ctx, query).Scan(&left); {
			case errors.Is(err, sql.ErrNoRows):
				return nil
			case err != nil:
				return err
			}
			return fmt.Errorf("%s %s", complaint, left)
		})
	})
}

// awaitNoLeases would wait in vain for a lease that a watchdog went on renewing.
func (r *run) awaitNoLeases(ctx context.Context) error {
	if len(r.primaries()) > 1 {
		return nil // it refuses leases
	}
	return r.admin(r.primaries()[0], func(db *sql.DB) error {
		leases, err := lease.New(sqldb.Wrap(db, r.dialect()), lease.Config{})
		if err != nil {
			return err
		}
		defer leases.Close()
		return r.await(ctx, func() error {
			live, err := leases.List(ctx, "")
			if len(live) > 0 {
				return fmt.Errorf("leases are still held: %+v", live)
			}
			return err
		})
	})
}
