package store

import (
	"strings"

	"github.com/rowlatch/rowlatch/internal/dialect"
)

// On PostgreSQL a batch is one statement. Each locks its rows in a step named
// picked, which tests their latest versions, and then writes those alone. The
// write is an upsert that always conflicts, because that finds the row by its
// key whatever the planner believes about the table.

// NotifyChannel carries the id of a waiter who is next, in hexadecimal.
const NotifyChannel = "rowlatch_lease"

const (
	postgresTxSettings = `SELECT set_config('idle_in_transaction_session_timeout', '5s', true),
	set_config('lock_timeout', '1s', true), set_config('synchronous_commit', ` + dialect.DurableCommit + `, true)`

	// Plans are cached while the tables may grow from nothing, so they must use the keys.
	// The application's time limits give way to those of a batch and of an idle connection.
	postgresSettings = `SELECT set_config('default_transaction_isolation', 'read committed', false),
	set_config('lock_timeout', '1s', false), set_config('enable_seqscan', 'off', false),
	set_config('statement_timeout', '5s', false), set_config('idle_session_timeout', '0', false),
	set_config('jit', 'off', false), set_config('plan_cache_mode', 'force_generic_plan', false)`
)

// takeFrame acquires names that have one slot. If it takes none it need not wait
// for the disk. The last join is FULL only because that cannot be planned as a
// nested loop.
const takeFrame = `WITH clock AS MATERIALIZED (SELECT {now} AS now),
seen AS MATERIALIZED (
	SELECT w.*, c.now, l.slots, l.expires_at, {ahead} AS ahead
	FROM clock c
	CROSS JOIN unnest($1::bytea[], $2::bytea[], $3::bytea[], $4::bigint[], $5::bigint[], $6::bigint[], $7::bytea[], $8::bytea[])
		WITH ORDINALITY w(name, holder, waiter, since, life, keep, secret, metadata, n)
	LEFT JOIN LATERAL (SELECT slots, expires_at FROM {leases} WHERE name = w.name AND slot = 0 LIMIT 1) l ON true),
picked AS MATERIALIZED (
	SELECT s.* FROM seen s, LATERAL (
		SELECT FROM {leases} WHERE name = s.name AND slot = 0 AND slots = 1 AND expires_at <= s.now
		FOR UPDATE SKIP LOCKED) l
	WHERE s.ahead = 0 AND s.expires_at <= s.now),
taken AS (
	INSERT INTO {leases} AS l (name, slot, acquired_at, kept_until, expires_at, holder, owner, secret, metadata)
	SELECT name, 0, now, now + keep, now + life, holder, $9::bytea, secret, metadata FROM picked
	ON CONFLICT (name, slot) DO UPDATE SET state = 1,
		token = greatest(l.token + 1, (extract(epoch FROM clock_timestamp()) * 1000000)::bigint,
			CASE WHEN l.token = 0 THEN (SELECT token + 1 FROM {leases} WHERE name = {floor} AND slot = 0) END),
		acquired_at = excluded.acquired_at, kept_until = excluded.kept_until, expires_at = excluded.expires_at,
		holder = excluded.holder, owner = excluded.owner, secret = excluded.secret, metadata = excluded.metadata
	RETURNING name, token){tidy}
SELECT s.n, coalesce(t.token, 0), coalesce(s.slots, 0), coalesce(s.expires_at, 0), s.ahead, s.now,
	(SELECT set_config('synchronous_commit', CASE WHEN EXISTS (SELECT FROM taken) THEN ` + dialect.DurableCommit + ` ELSE 'off' END, true))
FROM seen s FULL JOIN taken t USING (name)`

// takeSQL respects the line. It also creates a missing row, unheld, for the next
// attempt, with a time that keeps a sweep off it, and deletes the places of those whom it serves.
var takeSQL = strings.NewReplacer(
	"{ahead}", `(
		SELECT count(*) FROM {waiters} q
		WHERE q.name = w.name AND q.expires_at > c.now AND (q.since, q.waiter) < (w.since, w.waiter))`,
	"{tidy}", `,
created AS (
	INSERT INTO {leases} (name, slot, expires_at) SELECT name, 0, now FROM seen WHERE slots IS NULL ORDER BY name ON CONFLICT DO NOTHING),
served AS (
	DELETE FROM {waiters} WHERE ctid = ANY(ARRAY(
		SELECT (SELECT ctid FROM {waiters} WHERE name = p.name AND waiter = p.waiter) FROM picked p
		WHERE p.since < 9223372036854775807)))`,
).Replace(takeFrame)

// takeSkippingSQL is for callers that skip the line. The server pays for every
// step of a statement, used or not, and a hot name waits for each statement.
var takeSkippingSQL = strings.NewReplacer("{ahead}", "0::bigint", "{tidy}", "").Replace(takeFrame)

// changeSQL is the frame of a renewal and of a release. FOR NO KEY UPDATE does
// not conflict with a guard, and neither does a write that leaves holder alone.
const changeSQL = `WITH clock AS MATERIALIZED (SELECT {now} AS now),
picked AS MATERIALIZED (
	SELECT w.*, c.now, l.* FROM clock c
	CROSS JOIN unnest($1::bytea[], $2::bigint[], $3::bytea[], $4::bigint[], $5::boolean[], $6::boolean[])
		WITH ORDINALITY w(name, slot, holder, ttl, exact, quiet, n)
	LEFT JOIN LATERAL (
		SELECT slots, kept_until, expires_at FROM {leases}
		WHERE name = w.name AND slot = w.slot AND holder = w.holder AND expires_at > c.now AND {allowed}
		FOR NO KEY UPDATE SKIP LOCKED) l ON true),
changed AS (
	INSERT INTO {leases} (name, slot, state, expires_at) SELECT name, slot, {changed} FROM picked WHERE slots IS NOT NULL
	ON CONFLICT (name, slot) DO UPDATE SET state = excluded.state, expires_at = excluded.expires_at)
SELECT p.n, p.slots IS NOT NULL, l.holder, coalesce(l.state, 0), coalesce(l.expires_at, 0), p.now,
	(SELECT set_config('synchronous_commit', {commit}, true)), {notify}
FROM picked p LEFT JOIN LATERAL (
	SELECT holder, state, expires_at FROM {leases} WHERE p.slots IS NULL AND name = p.name AND slot = p.slot LIMIT 1) l ON true`

var renewSQL = strings.NewReplacer(
	"{allowed}", "state = 1",
	"{changed}", "1, greatest(now + ttl, CASE WHEN exact THEN kept_until ELSE expires_at END)",
	"{commit}", dialect.DurableCommit,
	"{notify}", "0",
).Replace(changeSQL)

var releaseFrame = strings.NewReplacer(
	"{allowed}", "state <> 0",
	"{changed}", "0, CASE WHEN exact THEN now ELSE greatest(now, kept_until) END",
	"{commit}", "'off'",
).Replace(changeSQL)

// A transaction that notifies commits under a server-wide lock, so a release
// does so only if somebody waits.
var releaseSQL = strings.ReplaceAll(releaseFrame, "{notify}", `CASE WHEN p.quiet OR p.slots IS NULL THEN 0 ELSE (
		SELECT count(pg_notify('`+NotifyChannel+`', encode(q.waiter, 'hex'))) FROM (
			SELECT waiter FROM {waiters} WHERE name = p.name AND expires_at > p.now ORDER BY since, waiter LIMIT p.slots) q) END`)

// releaseSlotsSQL reads each name's line once, however many of its slots go. Of the
// waiters of one store, whose ids begin alike, it wakes only the first.
var releaseSlotsSQL = strings.ReplaceAll(releaseFrame, "{notify}", `(
	SELECT count(pg_notify('`+NotifyChannel+`', encode(q.waiter, 'hex')))
	FROM (SELECT DISTINCT name, slots, now FROM picked WHERE slots IS NOT NULL AND NOT quiet) r, LATERAL (
		SELECT DISTINCT ON (substr(waiter, 1, 8)) waiter FROM (
			SELECT waiter, since FROM {waiters} WHERE name = r.name AND expires_at > r.now ORDER BY since, waiter LIMIT r.slots) front
		ORDER BY substr(waiter, 1, 8), since, waiter) q)`)

var releaseQuietSQL = strings.ReplaceAll(releaseFrame, "{notify}", "0")

const joinSQL = `INSERT INTO {waiters} (name, waiter, since, expires_at, owner)
SELECT w.*, {now} + $4::bigint, $5::bytea
FROM unnest($1::bytea[], $2::bytea[], $3::bigint[]) w, set_config('synchronous_commit', 'off', true)
ON CONFLICT (name, waiter) DO UPDATE SET expires_at = excluded.expires_at`

// pruneSQL deletes the old rows of one-slot names from $1 up to $2. If a crash undoes that, they are deleted again.
const pruneSQL = `WITH gone AS (
	DELETE FROM {leases} WHERE ctid = ANY(ARRAY(
		SELECT ctid FROM {leases}
		WHERE name > $1::bytea AND name <= $2::bytea AND slots = 1 AND expires_at <= $3::bigint AND token <= $4::bigint
		FOR UPDATE SKIP LOCKED))
	RETURNING 1)
SELECT count(*) FROM gone WHERE (SELECT set_config('synchronous_commit', 'off', true)) IS NOT NULL`
