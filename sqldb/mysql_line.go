package sqldb

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/dialect"
	"github.com/rowlatch/rowlatch/internal/stmt"
)

// serverSQL tells a server from the others behind one address, and the account, which may kill only its own sessions.
const serverSQL = "CONCAT_WS(' ', @@hostname, @@port, @@server_id, CURRENT_USER())"

// The LIMIT overrides sql_select_limit. vtgate answers the first by itself, as long as it has no LIMIT,
// and would bring a shard into a transaction for the second.
const (
	greetSQL    = "SELECT @@version, @@version_comment, @@autocommit + 0"
	identifySQL = "SELECT CONNECTION_ID(), " + serverSQL + ", @@autocommit + 0, @@completion_type <> 'NO_CHAIN' LIMIT 1"
)

// identity is what a MySQL session has said of itself.
type identity struct {
	id     uint64
	server string
	asked  time.Time

	gateway    bool // it is vtgate's, and has no id on any server
	autocommit bool
	chains     bool // a plain COMMIT or ROLLBACK begins another transaction, or ends the session
}

// lineState is what is kept with a MySQL connection. It must not refer to the connection's pool.
type lineState struct {
	identity atomic.Pointer[identity]
	vetted   atomic.Bool // it is fit for a transaction that its user began
	doubted  atomic.Bool // its server can end such a transaction in silence
	killing  sync.Once

	cache cache
}

// line is a MySQL connection, and the server's session behind it.
type line struct {
	physical
	*lineState
}

func lineAt(p physical) line { return line{p, conn.Part[lineState](p.state())} }

// identify asks the session who it is, unless that is known, and returns the line that q has turned out to be on.
func (l line) identify(ctx context.Context, q Tx) (line, error) {
	if l.identity.Load() != nil {
		return l, nil
	}
	who := identity{asked: time.Now()}
	rows, err := q.QueryContext(ctx, greetSQL)
	if err != nil {
		return l, err
	}
	defer rows.Close()
	l = lineAt(physicalOf(rows).real())
	var version, comment sql.NullString
	if _, err := conn.Drain(rows, conn.Into(&version, &comment, &who.autocommit)); err != nil || l.identity.Load() != nil {
		return l, err
	}
	if who.gateway = dialect.IsVitess(version.String, comment.String); !who.gateway {
		if _, err := run(ctx, q, conn.Statement{Query: stmt.Text(identifySQL), Each: conn.Into(&who.id, &who.server, &who.autocommit, &who.chains)}); err != nil {
			return l, err
		}
		if pool := l.pool(); pool != nil {
			killerOf(pool).saw(who)
		}
	}
	l.identity.Store(&who)
	return l, nil
}

func (l line) gateway() bool {
	who := l.identity.Load()
	return who != nil && who.gateway
}

// nothing returns a statement that does nothing. vtgate would send DO to a shard.
func (l line) nothing() string {
	if l.gateway() {
		return "SELECT 1"
	}
	return "DO 0"
}

// unanswered reports whether the server may still be at the statement that failed with err.
func unanswered(err error) bool {
	return err != nil && dialect.CodeOf(err) == dialect.Code{} && !unsent(dialect.MySQL, err) && !errors.Is(err, sql.ErrTxDone)
}

// stopIfLost kills the session if the statement that failed with err has cost the connection.
// The driver gives a statement up by closing its socket, which a server that waits for a lock does not notice.
func (l line) stopIfLost(ctx context.Context, q Tx, err error) {
	if unanswered(err) && l.lost(ctx, q) {
		l.stop(ctx)
	}
}

// lost reports true only of a connection that nobody can use again.
func (l line) lost(ctx context.Context, q Tx) bool {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), patience)
	defer cancel()
	_, err := q.ExecContext(ctx, l.nothing())
	if !errors.Is(err, sql.ErrTxDone) && !errors.Is(err, sql.ErrConnDone) {
		return errors.Is(err, driver.ErrBadConn)
	}
	// The transaction's own context has ended, and database/sql is rolling it back.
	// It closes the connection if that is broken, and else gives it to the next caller.
	return bounded(ctx, func() error {
		for !l.closed() {
			if err := conn.Sleep(ctx, time.Millisecond); err != nil {
				return err
			}
		}
		return nil
	}) == nil
}
