package advisory

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/dedicated"
	"github.com/rowlatch/rowlatch/internal/dialect"
	"github.com/rowlatch/rowlatch/internal/errs"
	"github.com/rowlatch/rowlatch/internal/stmt"
)

// pgSetup has the server drop a silent holder and a waiter that has gone, and
// lifts the limits that were meant for the application's queries. Settings that
// this version or platform lacks are left out.
const pgSetup = `SELECT pg_backend_pid(), count(set_config(name, value, false))
FROM (VALUES
	('application_name', $1::text),
	('idle_session_timeout', $2::text),
	('client_connection_check_interval', CASE WHEN version() ~* 'windows|mingw|visual c' THEN '0' ELSE '1000' END),
	('statement_timeout', '0'),
	('transaction_timeout', '0'),
	('default_transaction_isolation', 'read committed'),
	('plan_cache_mode', 'force_generic_plan')
) AS wanted (name, value)
WHERE current_setting(name, true) IS NOT NULL`

// pgBatch runs requests in order. k is the key and t its turnstile, or 0 to
// ignore that. The first verb is empty, or pgNoWriter.
const pgBatch = `SELECT CASE
	WHEN op = 0 THEN pg_advisory_unlock(k)
	WHEN op = 1 THEN pg_advisory_unlock_shared(k)
	WHEN op = 2 THEN pg_advisory_unlock((k >> 32)::int, (k << 32 >> 32)::int)
	WHEN op = 3 THEN pg_advisory_unlock_shared((k >> 32)::int, (k << 32 >> 32)::int)
	WHEN t <> 0 AND NOT pg_try_advisory_xact_lock_shared((t >> 32)::int, (t << 32 >> 32)::int) THEN false%s
	WHEN op & 3 = 0 THEN pg_try_advisory_lock(k)
	WHEN op & 3 = 1 THEN pg_try_advisory_lock_shared(k)
	WHEN op & 3 = 2 THEN pg_try_advisory_lock((k >> 32)::int, (k << 32 >> 32)::int)
	ELSE pg_try_advisory_lock_shared((k >> 32)::int, (k << 32 >> 32)::int)
END FROM unnest($1::int8[], $2::int8[], $3::int8[]) AS request (op, k, t)`

// pgNoWriter is for a session that has the shared lock already. The server would
// let it past a queued writer, whom overlapping readers could then starve.
const pgNoWriter = `
	WHEN op & 8 = 8 AND (k, 1 + (op >> 1 & 1)) IN (
		SELECT classid::int8 << 32 | objid::int8, objsubid::int8 FROM pg_locks
		WHERE locktype = 'advisory' AND NOT granted AND mode = 'ExclusiveLock'
		AND database = (SELECT oid FROM pg_database WHERE datname = current_database())) THEN false`

// The bits of op in pgBatch.
const (
	pgShared = 1 << iota
	pgPair
	pgTry
	pgAgain
)

// pgWait waits for the lock if the turnstile ($2, $3) is open. If not, it waits
// for that instead, and the caller asks again. The call of the lock and pgWaitEnd follow.
const (
	pgWait = `SELECT CASE
	WHEN set_config('lock_timeout', $1::text, true) IS NULL THEN false
	WHEN NOT pg_try_advisory_lock_shared($2::int, $3::int) THEN pg_advisory_xact_lock_shared($2::int, $3::int) IS NULL
	WHEN pg_advisory_unlock_shared($2::int, $3::int) THEN `
	pgWaitEnd = " IS NOT NULL END"
)

var (
	pgBatchSQL      = fmt.Sprintf(pgBatch, "")
	pgBatchAgainSQL = fmt.Sprintf(pgBatch, pgNoWriter)
)

const (
	// pgOwnerPrefix starts the application_name of a locker's connections.
	pgOwnerPrefix = "rowlatch "
	// pgNoticeLimit fits the default track_activity_query_size.
	pgNoticeLimit = 1023
)

var postgres = backend{
	hash: hashPostgres, check: checkPostgresKey, open: openPostgres, list: listPostgres,
	scope: func(context.Context, *conn.Handle) (string, error) { return "", nil }, // each database has its own keys
}

var errStandby = errs.Unsupported("the server is a standby, whose locks exclude nobody on the primary; " +
	"connect to the primary, as package lease and advisory.LockTx also must")

type postgresSession struct {
	db *dedicated.Conn
	// comment has the notices. It starts every statement, because pg_stat_activity shows only the last.
	comment string
}

func openPostgres(ctx context.Context, c *dedicated.Conn, config Config) (_ session, pid int64, err error) {
	const instead = "use package lease, or advisory.LockTx"
	// This comes first, so that no setting is left on a connection that a pooler shares.
	switch pooled, err := c.Pooled(ctx); {
	case errors.Is(err, errors.ErrUnsupported):
		return nil, 0, errs.Unsupported("with a driver other than pgx a pooler cannot be ruled out; %s", instead)
	case err != nil:
		return nil, 0, err
	case pooled:
		return nil, 0, errs.Unsupported("the connection goes through a pooler, which can give one session lock to two clients; connect the locker directly, or %s", instead)
	}
	if err := c.CheckPrimary(ctx, errStandby, errMultiPrimary); err != nil {
		return nil, 0, err
	}
	_, err = c.Read(ctx, stmt.Text(pgSetup, pgOwnerPrefix+config.Owner, millis(config.SessionTimeout)), conn.Into(&pid, new(int64)))
	return &postgresSession{db: c}, pid, err
}

// millis rounds up, and is never the 0 that means no limit.
func millis(d time.Duration) string {
	return strconv.FormatInt(max(int64((d+time.Millisecond-1)/time.Millisecond), 1), 10)
}

func (s *postgresSession) run(ctx context.Context, requests []*request) ([]bool, error) {
	n := len(requests)
	if g := requests[0].grant; n == 1 && requests[0].kind == unlock {
		// The next holder of a busy lock waits for this, and the server starts pgBatch slowly.
		call, args := pgCall("pg_advisory_unlock", g.key, g.shared, nil)
		answers := make([]bool, 1)
		_, err := s.db.Read(ctx, stmt.Text(s.comment+"SELECT "+call, args...), conn.Into(&answers[0]))
		return answers, err
	}
	columns := make([]int64, 3*n)
	codes, keys, turnstiles := columns[:n], columns[n:2*n], columns[2*n:]
	sql := pgBatchSQL
	for i, r := range requests {
		g := r.grant
		keys[i] = g.key.id
		if g.shared {
			codes[i] |= pgShared
		}
		if g.key.kind == kindPair {
			codes[i] |= pgPair
		}
		if r.kind == try {
			codes[i] |= pgTry
			if !r.bypass {
				turnstiles[i] = g.turnstile.id
			}
		}
		if r.again {
			codes[i] |= pgAgain
			sql = pgBatchAgainSQL
		}
	}
	answers := make([]bool, 0, n)
	var ok bool
	_, err := s.db.Read(ctx, stmt.Text(s.comment+sql, codes, keys, turnstiles), func(r conn.Row) error {
		err := r.Scan(&ok)
		answers = append(answers, ok)
		return err
	})
	return answers, err
}

func (s *postgresSession) wait(ctx context.Context, t target, until time.Time) (bool, error) {
	call, args := pgCall("pg_advisory_lock", t.key, t.shared, []any{millis(time.Until(until)), t.turnstile.id >> 32, t.turnstile.id << 32 >> 32})
	var granted bool
	s.comment = ""
	_, err := s.db.Read(ctx, stmt.Text(pgWait+call+pgWaitEnd, args...), conn.Into(&granted))
	if dialect.LockTimeout.Has(err) {
		// The server can report a timeout and have granted the lock all the same.
		return false, s.db.Exec(ctx, stmt.Text("SELECT pg_advisory_unlock_all()"))
	}
	return granted, err
}

// pgCall returns a call of one of the locking functions, and args with the key added.
func pgCall(function string, key Key, shared bool, args []any) (string, []any) {
	if shared {
		function += "_shared"
	}
	n := len(args) + 1
	if key.kind == kindPair {
		return fmt.Sprintf("%s($%d::int, $%d::int)", function, n, n+1), append(args, key.id>>32, key.id<<32>>32)
	}
	return function + "($" + strconv.Itoa(n) + "::int8)", append(args, key.id)
}

func (s *postgresSession) check(ctx context.Context, notices []notice) error {
	s.comment = formatNotices(notices, pgNoticeLimit, func(n notice) string {
		if n.key == hashPostgres(n.name) {
			return "" // room is short, and the reader can work it out
		}
		return n.key.text("")
	})
	return s.db.Exec(ctx, stmt.Text(s.comment+"SELECT 1"))
}
