package prune

import (
	"cmp"
	"context"
	"encoding/hex"
	"strconv"
	"strings"
	"time"

	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/stmt"
)

// backend is what differs between dialects. Where keys cannot be bound as one value they are literals:
// a step's text never repeats, so binding would only add a round trip.
type backend struct {
	// locate, if set, selects the two fields of a [place].
	locate string
	// delete returns the statement that deletes those of keys that are expired and that it can lock at once.
	delete func(w *walk, keys []key) stmt.Query
	// locksGaps is set if, at the usual isolation, that would lock the place of a key that has gone.
	locksGaps bool
	// patience bounds a sweep's delete. It is short where a lock on the table, as for an index, would have it keep a connection.
	patience time.Duration
}

var (
	postgres = backend{
		locate: `SELECT concat_ws(' ', current_database(), current_user, current_setting('search_path')),
	current_setting('transaction_isolation') <> 'read committed'`,
		delete: deletePostgres, patience: 3 * time.Second,
	}
	mysql  = backend{locate: "SELECT CONCAT_WS(' ', DATABASE(), CURRENT_USER()), FALSE", delete: deleteMySQL, locksGaps: true, patience: 3 * time.Second}
	sqlite = backend{delete: deleteSQLite, patience: stepTimeout}
)

// place is where a handle leads.
type place struct {
	name string
	// strict is set if even a lone read could make a serializable transaction fail.
	strict      bool
	sharded     bool // the table is spread over shards
	largestPage int
}

func locate(ctx context.Context, h *conn.Handle, schema string) (p place, _ error) {
	p.largestPage = largestPage
	text := backendOf(h).locate
	if text == "" {
		return p, nil
	}
	server, err := h.Server(ctx)
	if err != nil {
		return p, err
	}
	if p.sharded = server.Sharded(schema); server.Gateway {
		p.largestPage = gatewayPage
	}
	_, err = h.Read(ctx, stmt.Text(text), conn.Into(&p.name, &p.strict))
	return p, err
}

func (w *walk) table() string { return w.h.Dialect().Quote(w.Schema, w.Name) }

func (w *walk) columns() string { return strings.Join(w.Key, ", ") }

// selectExpired selects the next page, and one more row that has the server's clock.
func (w *walk) selectExpired() stmt.Query {
	d := w.h.Dialect()
	b := stmt.New(d).SQL("SELECT 0, e.* FROM (SELECT expires_at, " + w.columns() + " FROM " + w.table() + " WHERE expires_at > ")
	if d.NumberedArgs {
		b.SQL("(").Arg(w.after).SQL(")::bigint" + planAfresh("($1)::bigint")) // a driver may put a negative number in its place
	} else {
		b.SQL(strconv.FormatInt(w.after, 10))
	}
	return b.SQL(" AND expires_at <= " + d.Clock + " ORDER BY expires_at" + d.Limit(w.page) + ") e UNION ALL SELECT 1, " +
		d.Clock + strings.Repeat(", NULL", len(w.Key)) + " LIMIT " + strconv.Itoa(w.page+1)).Query()
}

// planAfresh is a true condition that keeps PostgreSQL from reusing a plan. One that was made while pruning kept
// the table tiny would scan it, for each key, after a burst. The subquery never runs: it
// only makes a plan that does not know the value of arg look dearer than one that does.
func planAfresh(arg string) string {
	return " AND (" + arg + " IS NOT NULL OR (SELECT count(*) FROM generate_series(1, 1000000)) > 0)"
}

// stillExpired is written so that no planner takes the index on expires_at in place of the primary key.
func (w *walk) stillExpired() string { return "expires_at + 0 <= " + w.h.Dialect().Clock }

// deletePostgres hides the arrays' lengths in subqueries, since for hundreds of keys the planner would rather scan the table.
// They are bound as text, which every driver can do.
// The commit waits for neither the disk nor a standby: if a crash undoes it, the rows are deleted again.
func deletePostgres(w *walk, keys []key) stmt.Query {
	b := stmt.New(w.h.Dialect()).SQL("WITH expired AS MATERIALIZED (SELECT l.* FROM (SELECT ")
	var same []string
	for i, column := range w.Key {
		values := make([]string, len(keys))
		for j, k := range keys {
			values[j] = hex.EncodeToString(k[i])
		}
		b.Sep(i, ", ").SQL("decode(unnest((SELECT ").Arg(`{"` + strings.Join(values, `","`) + `"}`).SQL("::text::text[])), 'hex') AS " + column)
		same = append(same, column+" = k."+column)
	}
	clock := w.h.Dialect().Clock
	b.SQL(") k, LATERAL (SELECT " + w.columns() + ", " + cmp.Or(w.Lasts, "expires_at") + " AS lasts FROM " + w.table() +
		" WHERE " + strings.Join(same, " AND ") + " AND " + w.stillExpired() + " FOR UPDATE SKIP LOCKED) l)")
	if w.Lasts != "" {
		b.SQL(", early AS (UPDATE " + w.table() + " l SET expires_at = e.lasts FROM expired e WHERE " + w.joining("l", "e") + " AND e.lasts > " + clock + ")")
	}
	return b.SQL(" DELETE FROM " + w.table() + " WHERE (" + w.columns() + ") IN (SELECT " + w.columns() + " FROM expired WHERE lasts <= " + clock + ")" +
		planAfresh("$1::text") + " AND (SELECT set_config('synchronous_commit', 'off', true)) IS NOT NULL").Query()
}

// deleteMySQL locks in a derived table, since a DELETE has no SKIP LOCKED, and looks each row up by its whole key, which alone keeps
// clear of neighbouring rows. sql_safe_updates takes the scan of the derived table for a missing key. Each of the
// two comments turns it off for this statement, on MariaDB and on MySQL. An account with SUPER could write on a replica.
func deleteMySQL(w *walk, keys []key) stmt.Query {
	d, table := w.h.Dialect(), w.table()
	b := stmt.New(d).SQL("/*M! SET STATEMENT sql_safe_updates = 0 FOR */ DELETE /*+ SET_VAR(sql_safe_updates = 0) */ " + table + " FROM (SELECT l.")
	b.SQL(strings.Join(w.Key, ", l.") + " FROM (")
	for i, k := range keys {
		b.Sep(i, " UNION ALL ").SQL("SELECT ")
		for j, part := range k {
			if b.Sep(j, ", ").SQL(stmt.Hex(part)); i == 0 {
				b.SQL(" AS " + w.Key[j])
			}
		}
	}
	b.SQL(") k STRAIGHT_JOIN " + table + " l FORCE INDEX (PRIMARY) ON " + w.joining("l", "k") + " WHERE " + w.stillExpired())
	return b.SQL(" AND NOT " + d.ReadOnly + " LIMIT " + strconv.Itoa(len(keys)) + " FOR UPDATE SKIP LOCKED) expired STRAIGHT_JOIN " + table +
		" FORCE INDEX (PRIMARY) ON " + w.joining(table, "expired") + " WHERE " + w.stillExpired()).Query()
}

func (w *walk) joining(a, b string) string {
	tests := make([]string, len(w.Key))
	for i, column := range w.Key {
		tests[i] = a + "." + column + " = " + b + "." + column
	}
	return strings.Join(tests, " AND ")
}

func deleteSQLite(w *walk, keys []key) stmt.Query {
	b := stmt.New(w.h.Dialect()).SQL("DELETE FROM " + w.table() + " WHERE (" + w.columns() + ") IN (SELECT * FROM (VALUES (")
	for i, k := range keys {
		b.Sep(i, "), (")
		for j, part := range k {
			b.Sep(j, ", ").SQL(stmt.Hex(part))
		}
	}
	return b.SQL("))) AND " + w.stillExpired()).Query()
}
