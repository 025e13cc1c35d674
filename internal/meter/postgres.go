package meter

import (
	"context"
	"encoding/hex"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/dialect"
	"github.com/rowlatch/rowlatch/internal/stmt"
)

var postgres = backend{
	step: 1, shortcut: (*Meter).takePostgres, lasts: lastsSQL,
	lock:  func(m *Meter, keys []*keyed) stmt.Query { return m.withArrays(lockSQL, keys, nil) },
	read:  func(m *Meter, keys []*keyed, lock string) stmt.Query { return m.withArrays(readSQL+lock, keys, nil) },
	write: func(m *Meter, keys []*keyed) stmt.Query { return m.withArrays(writeSQL, keys, (*keyed).values) },
}

// In these statements {keys} has a row for each key k, and {1} and so on are that key's values. A batch is written by an
// upsert, which finds its rows by their key whatever the planner believes about the table, and takes them in the order given.
var (
	lockSQL = expand(`INSERT INTO {table} (limit_key, expires_at) SELECT k, {now} + {slack} FROM {keys} WHERE (SELECT {durability}) IS NOT NULL
ON CONFLICT (limit_key) DO UPDATE SET taken = 0 WHERE FALSE`)

	readSQL = expand(`SELECT l.*, {now}, FALSE FROM {keys}, LATERAL (SELECT limit_key, {level} FROM {table} WHERE limit_key = k LIMIT 1) l`)

	writeSQL = expand(`INSERT INTO {table} (limit_key, {level}, expires_at) SELECT k, {1}, {2}, {3}, {4}, {5}, {6}, {7} FROM {keys}
ON CONFLICT (limit_key) DO UPDATE SET ` + assignments("excluded.{c}"))

	// takeSQL offers the row that a new key would have. From a key that has one at the same pace, it takes as much as that
	// does. If there is less, it takes a multiple of the key's sixth value. The steps are those of [level.settled], and OFFSET 0
	// keeps each from being worked out again wherever it is used. It moves expires_at only to keep a busy key from falling due.
	takeSQL = expand(`INSERT INTO {table} AS l (limit_key, rate, burst, period_ns, used, taken, decided_at, expires_at)
SELECT k, {1}, {2}, {3}, {4}, {4}, {now}, (({now} + {5}) / {grain} + 1) * {grain} FROM {keys}
WHERE (SELECT {durability} || set_config('lock_timeout', '1s', true)) IS NOT NULL
ON CONFLICT (limit_key) DO UPDATE SET burst = excluded.burst, (used, progress, taken, decided_at, expires_at) = (
	SELECT used + taken, progress, taken, now, greatest(l.expires_at, ((now + {slack}) / {grain} + 1) * {grain})
	FROM (SELECT now, used, CASE used WHEN 0 THEN 0 ELSE mod(gone, l.period_ns)::bigint END AS progress, CASE
			WHEN used + excluded.used <= excluded.burst THEN excluded.used
			WHEN used >= excluded.burst THEN 0
			ELSE excluded.burst - used - (excluded.burst - used) % ($2::bigint[])[array_position($1::bytea[], l.limit_key)][6] END AS taken
		FROM (SELECT now, gone, CASE WHEN gone < l.period_ns THEN l.used WHEN l.rate = 0 THEN 0
				ELSE greatest(l.used - div(gone, l.period_ns), 0)::bigint END AS used
			FROM (SELECT now, l.progress + ((now - l.decided_at) * 1000)::numeric * greatest(l.rate, 1) AS gone
				FROM (SELECT greatest({now}, l.decided_at) AS now OFFSET 0) clock OFFSET 0) elapsed OFFSET 0) settled OFFSET 0) decided)
WHERE l.rate = excluded.rate AND l.period_ns = excluded.period_ns
RETURNING limit_key, {level}, {now}, taken`)

	// lastsSQL is [level.life] from the row's moment.
	lastsSQL = expand(`decided_at + {slack} + least({longest}, CASE WHEN used = 0 THEN 0 WHEN rate = 0 THEN period_ns - progress
	ELSE (used::numeric * period_ns - progress) / rate END / 1000)::bigint`)
)

func expand(text string) string {
	pairs := []string{
		// The subquery hides the number of keys from the planner, which then keeps one plan for all.
		"{keys}", "unnest((SELECT $1::bytea[])) WITH ORDINALITY w(k, i)",
		// This clock moves while a statement waits. A float holds its microseconds, and costs less than a numeric.
		"{now}", "(date_part('epoch', clock_timestamp()) * 1000000)::bigint",
		"{level}", levelColumns,
		"{grain}", strconv.Itoa(expiryGrain), "{slack}", strconv.Itoa(expirySlack), "{longest}", strconv.FormatInt(MaxPeriod.Microseconds(), 10),
	}
	for _, n := range "1234567" {
		pairs = append(pairs, "{"+string(n)+"}", "($2::bigint[])[i]["+string(n)+"]")
	}
	return strings.NewReplacer(pairs...).Replace(text)
}

// withArrays completes a statement. It binds the keys, and a matrix of their values, as text, which every driver can.
func (m *Meter) withArrays(template string, keys []*keyed, values func(*keyed) []int64) stmt.Query {
	text, known := m.texts.Load(template)
	if !known {
		commit := dialect.DurableCommit
		if m.volatile {
			commit = "'off'"
		}
		text = strings.NewReplacer("{durability}", "set_config('synchronous_commit', "+commit+", true)", "{table}", m.table).Replace(template)
		m.texts.Store(template, text)
	}
	array := func(item func([]byte, *keyed) []byte) string {
		list := append(make([]byte, 0, 64*len(keys)), '{')
		for _, k := range keys {
			list = append(item(list, k), ',')
		}
		return string(append(list[:len(list)-1], '}'))
	}
	args := []any{array(func(list []byte, k *keyed) []byte { return hex.AppendEncode(append(list, `\\x`...), []byte(k.key)) })}
	if values != nil {
		args = append(args, array(func(list []byte, k *keyed) []byte { return append(appendInts(append(list, '{'), values(k)), '}') }))
	}
	return stmt.Text(text.(string), args...)
}

// takePostgres decides in one statement the keys whose calls only take units, under one limit. It leaves
// undecided a key whose limit has changed, or whose calls differ in size and do not all fit.
func (m *Meter) takePostgres(ctx context.Context, keys []*keyed) error {
	if since := m.isolated.Load(); since != nil && time.Since(*since) < time.Minute {
		return nil
	}
	keys = slices.DeleteFunc(slices.Clone(keys), func(k *keyed) bool {
		return slices.ContainsFunc(k.calls, func(p *pending) bool { return p.Op != Take || p.Limit != k.calls[0].Limit })
	})
	if len(keys) == 0 {
		return nil
	}
	var taken int64
	decided := make([]*keyed, 0, len(keys))
	err := conn.OnOneConnection(ctx, m.db, func(h *conn.Handle) error {
		for _, k := range keys {
			k.send()
		}
		if keys = slices.DeleteFunc(keys, (*keyed).deserted); len(keys) == 0 {
			return nil
		}
		_, err := h.Write(ctx, m.withArrays(takeSQL, keys, (*keyed).offer), m.scan(keys, &taken, func(k *keyed, r reading) {
			// The calls are played on the row as the statement found it, and at its moment.
			r.used, r.now = r.used-taken, min(r.now, r.at)
			if k.reading = r; k.play() == taken {
				decided = append(decided, k)
			}
		}))
		return err
	})
	if conn.IsRetryable(err) {
		// Above READ COMMITTED, a lone statement fails whenever it has had to wait for a row.
		m.isolated.Store(new(time.Now()))
		return nil
	}
	for _, k := range decided {
		k.decided = err == nil
	}
	return err
}

// offer returns k's values for [takeSQL].
func (k *keyed) offer() []int64 {
	k.reading = reading{step: 1}
	wanted, unit := k.play(), k.calls[0].N
	if slices.ContainsFunc(k.calls, func(p *pending) bool { return p.N != unit }) {
		unit = wanted
	}
	return []int64{k.Rate, k.Burst, int64(k.Period), wanted, k.life(), max(unit, 1)}
}
