package advisory

import (
	"context"
	"database/sql"
	"encoding/hex"
	"fmt"
	"math"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/dedicated"
	"github.com/rowlatch/rowlatch/internal/dialect"
	"github.com/rowlatch/rowlatch/internal/errs"
	"github.com/rowlatch/rowlatch/internal/stmt"
)

// These statements have no arguments, which would cost a second round trip.
// Text goes in through literal, or is escaped as notices are.
const (
	// mySetup has the server drop a silent holder, and lifts the limit on a statement's time.
	mySetup = `SET SESSION wait_timeout = %d, SESSION %s = 0, @rowlatch_owner = %s`
	// myWait waits for the lock (1) if its turnstile (2) is open. If not, it waits
	// for that instead, and the caller asks again. MySQL rounds the seconds (3), so
	// the hint (4) ends its wait on time; MariaDB takes fractions.
	myWait = `SELECT %[4]s CASE
	WHEN IS_FREE_LOCK(%[2]s) THEN GET_LOCK(%[1]s, %[3]s)
	WHEN GET_LOCK(%[2]s, %[3]s) THEN RELEASE_LOCK(%[2]s) - 1
END`
	myIsWaiting = `EXISTS (SELECT 1 FROM information_schema.PROCESSLIST WHERE ID = %d AND LOCATE(%s, CAST(INFO AS BINARY)) > 0)`
	// myInterrupt has brackets, in which the id is the server's even to a proxy that has ids of its own.
	myInterrupt = `KILL QUERY (%d)`
	// myOwnerStart follows the notice of a wait, for servers that do not show @rowlatch_owner.
	myOwnerStart = "/* owner "

	// myDatabase gives bytes, which the server does not convert to the client's character set.
	myDatabase    = `SELECT CAST(CONVERT(COALESCE(DATABASE(), '') USING utf8mb4) AS BINARY)`
	myNoticeLimit = 256 << 10
)

var mysql = backend{hash: hashMySQL, check: checkMySQLKey, open: openMySQL, scope: mysqlScope, list: listMySQL}

var (
	errMultiPrimary = errs.Unsupported("the server is one of several primaries, and GET_LOCK excludes nobody on the others; " +
		"guard the write with optimistic.Version, a statemachine transition or fencedwrite")
	errReadOnly = errs.Unsupported("the server is read-only, like a standby, whose locks exclude nobody on the primary; " +
		"connect to the primary, as package lease also must")
)

var errGateway = dialect.Unfit("vtgate keeps a named lock on a connection that it does not let its client watch or time out; use a lease")

type mysqlSession struct {
	db      *dedicated.Conn
	server  dialect.Server
	scope   string
	owner   string
	id      int64
	comment string                 // the notices as last published
	waiting atomic.Pointer[string] // how the statement of the wait under way begins
}

func openMySQL(ctx context.Context, c *dedicated.Conn, config Config) (_ session, id int64, err error) {
	if err := c.CheckPrimary(ctx, errReadOnly, errMultiPrimary); err != nil {
		return nil, 0, err
	}
	s := &mysqlSession{db: c, owner: config.Owner}
	if s.server, err = c.Server(ctx); err != nil {
		return nil, 0, err
	}
	if s.server.Gateway {
		return nil, 0, errGateway
	}
	var database string
	if _, err := c.Read(ctx, stmt.Text(myDatabase+", CONNECTION_ID()"), conn.Into(&database, &id)); err != nil {
		return nil, 0, err
	}
	s.scope, s.id = scopeOf(database), id
	seconds := int64(math.Ceil(config.SessionTimeout.Seconds()))
	return s, id, c.Exec(ctx, stmt.Text(fmt.Sprintf(mySetup, seconds, s.server.TimeLimit, literal(url.QueryEscape(config.Owner)))))
}

func mysqlScope(ctx context.Context, db *conn.Handle) (string, error) {
	var database string
	_, err := db.Read(ctx, stmt.Text(myDatabase), conn.Into(&database))
	return scopeOf(database), err
}

// literal returns text as a string that means the same under every sql_mode and character set.
func literal(text string) string {
	if !strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r > '~' || r == '\'' || r == '\\' || r == '?' }) {
		return "'" + text + "'"
	}
	return "_utf8mb4 x'" + hex.EncodeToString([]byte(text)) + "'"
}

func (s *mysqlSession) literal(k Key) string { return literal(k.text(s.scope)) }

func (s *mysqlSession) run(ctx context.Context, requests []*request) ([]bool, error) {
	calls := make([]string, len(requests))
	for i, r := range requests {
		key := s.literal(r.grant.key)
		if r.kind == unlock {
			calls[i] = "RELEASE_LOCK(" + key + ")"
			continue
		}
		calls[i] = "GET_LOCK(" + key + ", 0)"
		if r.grant.key.kind == kindNamed { // this session may have it under another case
			calls[i] = "IF(IS_FREE_LOCK(" + key + "), " + calls[i] + ", 0)"
		}
		if !r.bypass {
			calls[i] = "IF(IS_FREE_LOCK(" + s.literal(r.grant.turnstile) + "), " + calls[i] + ", 0)"
		}
	}
	results, err := selectInts(ctx, s.db.Handle, append(calls, s.db.Dialect().ReadOnly))
	if err != nil {
		return nil, err
	}
	// A switchover demotes the primary and leaves its sessions open.
	if results[len(calls)].Int64 != 0 {
		return nil, errReadOnly
	}
	answers := make([]bool, len(requests))
	for i, result := range results[:len(calls)] {
		if !result.Valid && requests[i].kind == try {
			return nil, fmt.Errorf("GET_LOCK was interrupted for %s", errs.Show(requests[i].grant.name))
		}
		answers[i] = result.Int64 == 1
	}
	return answers, nil
}

// selectInts evaluates the expressions from left to right.
func selectInts(ctx context.Context, db *conn.Handle, expressions []string) ([]sql.NullInt64, error) {
	results := make([]sql.NullInt64, len(expressions))
	targets := make([]any, len(results))
	for i := range results {
		targets[i] = &results[i]
	}
	// Without an alias, the server sends each expression back as its column's name.
	_, err := db.Read(ctx, stmt.Text("SELECT "+strings.Join(expressions, " r, ")+" r"), conn.Into(targets...))
	return results, err
}

func (s *mysqlSession) wait(ctx context.Context, t target, until time.Time) (bool, error) {
	d := max(time.Until(until), time.Millisecond)
	seconds, hint := fmt.Sprintf("%.3f", d.Seconds()+0.0005), ""
	if !s.server.StatementWaits {
		seconds, hint = fmt.Sprintf("%.0f", math.Ceil(d.Seconds())), "/*+ MAX_EXECUTION_TIME("+millis(d)+") */"
	}
	start := s.formatNotices([]notice{{name: t.name, key: t.key, since: time.Now(), waiting: true}})
	text := start + myOwnerStart + url.QueryEscape(s.owner) + " */" +
		fmt.Sprintf(myWait, s.literal(t.key), s.literal(t.turnstile), seconds, hint) + " r, " + s.db.Dialect().ReadOnly + " r"
	var result, readOnly sql.NullInt64
	s.waiting.Store(&start)
	_, err := s.db.Read(ctx, stmt.Text(text), conn.Into(&result, &readOnly))
	s.waiting.Store(nil)
	switch {
	case readOnly.Int64 != 0:
		return false, errReadOnly
	case err == nil && result.Int64 == 1:
		return true, nil
	case err != nil && !dialect.TimeLimit.Has(err) && !dialect.Interrupted.Has(err):
		return false, err
	}
	// An interrupted statement may have been granted either lock first.
	_, err = selectInts(ctx, s.db.Handle, []string{"RELEASE_ALL_LOCKS()"})
	return false, err
}

// interrupt first looks for the statement, since after a failover the id may be another client's.
func (s *mysqlSession) interrupt(ctx context.Context, other session) error {
	victim := other.(*mysqlSession)
	start := victim.waiting.Load()
	if start == nil {
		return nil
	}
	found, err := selectInts(ctx, s.db.Handle, []string{fmt.Sprintf(myIsWaiting, victim.id, literal(*start))})
	if err == nil && found[0].Int64 == 1 {
		err = s.db.Exec(ctx, stmt.Text(fmt.Sprintf(myInterrupt, victim.id)))
	}
	if dialect.CodeOf(err) != (dialect.Code{}) {
		return nil // the other session has gone, or will be closed; the next check deals with this one
	}
	return err
}

func (s *mysqlSession) formatNotices(notices []notice) string {
	return formatNotices(notices, myNoticeLimit, func(n notice) string { return n.key.text(s.scope) })
}

func (s *mysqlSession) check(ctx context.Context, notices []notice) error {
	if err := s.db.CheckPrimary(ctx, errReadOnly, errMultiPrimary); err != nil {
		return err
	}
	comment := s.formatNotices(notices)
	if comment == s.comment {
		return nil
	}
	s.comment = comment
	return s.db.Exec(ctx, stmt.Text("SET @rowlatch_locks = "+literal(comment)))
}
