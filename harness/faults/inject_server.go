package faults

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"github.com/rowlatch/rowlatch/advisory"
	"github.com/rowlatch/rowlatch/harness/faults/history"
	"github.com/rowlatch/rowlatch/harness/faults/worker"
	"github.com/rowlatch/rowlatch/internal/testkit/servers"
	"github.com/rowlatch/rowlatch/sqldb"
)

// sessionsSQL selects the id of every client's session but the caller's.
func (t *topology) sessionsSQL() string {
	if t.kind == servers.Postgres {
		return `SELECT pid FROM pg_stat_activity WHERE backend_type = 'client backend' AND pid <> pg_backend_pid()`
	}
	return `SELECT id FROM information_schema.processlist WHERE user = '` + servers.User + `' AND id <> connection_id()`
}

var killSessions = fault{
	name: "kill-sessions", effect: history.EndsSessions, everyone: true,
	inject: func(ctx context.Context, r *run, _ int, _ *history.Fault) error {
		return r.eachNode(func(db *sql.DB) error {
			db.SetMaxOpenConns(1)
			if r.kind == servers.Postgres {
				_, err := db.ExecContext(ctx, `SELECT pg_terminate_backend(pid) FROM (`+r.sessionsSQL()+`) AS s`)
				return err
			}
			var id int64
			var ids []int64
			if err := scanEach(ctx, db, r.sessionsSQL(), []any{&id}, func() { ids = append(ids, id) }); err != nil {
				return err
			}
			for _, id := range ids {
				_, _ = db.ExecContext(ctx, fmt.Sprint("KILL ", id)) // it may have ended by itself
			}
			return nil
		})
	},
}

var killServer = fault{
	name: "kill-server", effect: history.EndsSessions, everyone: true,
	inject: func(ctx context.Context, r *run, _ int, _ *history.Fault) error {
		r.server.Kill()
		return r.server.Restart(ctx)
	},
}

var restartPooler = fault{
	name: "restart-pooler", effect: history.EndsSessions, everyone: true,
	inject: func(ctx context.Context, r *run, _ int, _ *history.Fault) error { return r.pooler.Restart(ctx) },
}

// killNode sends the victim's connections to another node, as a load balancer would. The other
// two nodes must take writes from everyone before the third comes back.
var killNode = fault{
	name: "kill-node", effect: history.EndsSessions, everyone: true,
	inject: func(ctx context.Context, r *run, victim int, f *history.Fault) error {
		r.cluster.Nodes[victim].Kill()
		if err := r.links[victim].Connect(r.entry(victim + 1).Addr()); err != nil {
			return err
		}
		if err := r.awaitProgress(ctx, history.Now()); err != nil {
			return err
		}
		if err := r.cluster.Rejoin(ctx, victim); err != nil {
			return err
		}
		return r.links[victim].Connect(r.entry(victim).Addr())
	},
}

// failoverSync stops replication first, so that commits are caught waiting for the standby.
var failoverSync = fault{
	name: "failover", effect: history.EndsSessions, everyone: true,
	inject: func(ctx context.Context, r *run, _ int, f *history.Fault) error {
		if err := r.sever(ctx, f); err != nil {
			return err
		}
		sleep(ctx, between(r.rand, 50*time.Millisecond, 300*time.Millisecond))
		if err := r.promote(ctx, f); err != nil {
			return err
		}
		return r.pair.AddStandby(ctx)
	},
}

// failoverAsync has the victim take every lock after replication has stopped, and write under
// them on the new primary.
var failoverAsync = fault{
	name: "failover", effect: history.EndsSessions | history.LosesCommits, everyone: true,
	inject: func(ctx context.Context, r *run, victim int, f *history.Fault) error {
		if err := r.sever(ctx, f); err != nil {
			return err
		}
		if err := r.awaitProgress(ctx, f.Severed); err != nil {
			return err
		}
		if err := r.stall(ctx, victim); err != nil {
			return err
		}
		if err := r.promote(ctx, f); err != nil {
			return err
		}
		// Long enough for the pool to drop its dead connections, and well within the TTL.
		sleep(ctx, r.TTL/4)
		r.processes[victim].send(worker.Resume)
		return r.pair.AddStandby(ctx)
	},
}

// absentStandby has callers give up on commits that wait for the standby, and try again. The
// failover then undoes every one of those commits, so none may have been acknowledged.
var absentStandby = fault{
	name: "absent-standby", effect: history.EndsSessions | history.StallsCommits, everyone: true,
	inject: func(ctx context.Context, r *run, _ int, f *history.Fault) error {
		if err := r.idle(ctx, worker.Rest); err != nil {
			return err
		}
		if err := r.sever(ctx, f); err != nil {
			return err
		}
		f.From = f.Severed
		r.tell(worker.GiveUp)
		r.tell(worker.Work)
		if err := r.awaitFailures(ctx, r.active(), 4, 7*time.Second); err != nil {
			return err
		}
		f.Until = history.Now()
		if err := r.promote(ctx, f); err != nil {
			return err
		}
		r.tell(worker.Relax)
		return r.pair.AddStandby(ctx)
	},
}

// readOnly demotes a MySQL server under a holder. The workers' account can write all the same.
var readOnly = fault{
	name: "read-only", effect: history.Demotes | history.EndsSessions, everyone: true, holder: true,
	inject: func(ctx context.Context, r *run, victim int, f *history.Fault) error {
		return r.admin(r.server, func(db *sql.DB) error {
			if _, err := db.ExecContext(ctx, `SET GLOBAL read_only = ON`); err != nil {
				return err
			}
			f.From = history.Now()
			sleep(ctx, r.TTL+lateness+r.Period) // longer than any holder may take to notice
			r.processes[victim].send(worker.Resume)
			if err := r.awaitFailures(ctx, r.locking(), 2, 2*r.TTL); err != nil {
				return err
			}
			f.Until = history.Now()
			_, err := db.ExecContext(ctx, `SET GLOBAL read_only = OFF`)
			return err
		})
	},
}

func (r *run) sever(ctx context.Context, f *history.Fault) error {
	err := r.pair.Sever(ctx)
	f.Severed = history.Now()
	return err
}

func (r *run) promote(ctx context.Context, f *history.Fault) error {
	if err := r.pair.Promote(ctx); err != nil {
		return err
	}
	// A link may hold an answer from the old primary until it is cut.
	for _, l := range r.links {
		l.Cut()
	}
	f.Killed = history.Now()
	for _, l := range r.links {
		if err := l.Connect(r.pair.Primary.Addr()); err != nil {
			return err
		}
	}
	return nil
}

// checkStandby makes sure that advisory refuses a standby, which would grant what the primary holds.
func (r *run) checkStandby(ctx context.Context) error {
	if r.pair == nil {
		return nil
	}
	return r.admin(r.pair.Standby, func(db *sql.DB) error {
		locks, err := advisory.New(sqldb.Wrap(db, r.dialect()), advisory.Config{})
		if err != nil {
			return err
		}
		defer locks.Close()
		if _, err := locks.TryLock(ctx, "advisory"); !errors.Is(err, errors.ErrUnsupported) {
			return fmt.Errorf("an advisory lock on a standby was not refused as unsupported: %v", err) //nolint:errorlint // it may be nil
		}
		return nil
	})
}
