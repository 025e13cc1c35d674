package sqldb

import (
	"context"
	"database/sql"
	"strconv"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/dialect"
	"github.com/rowlatch/rowlatch/internal/stmt"
)

// To prepare a read, vtgate asks a shard for its columns. In a transaction that has no shard yet it picks one at random, and
// brings that in. go-sql-driver prepares every statement that has arguments, so most transactions would seem to span two.

// unprepared returns a read of ours for a gateway, with its values as decimal and hexadecimal
// literals, which cannot be read as SQL. A read with any other kind of value is left as it is.
func (l line) unprepared(s conn.Statement) conn.Statement {
	if s.Each == nil || len(s.Args) == 0 || !l.gateway() {
		return s
	}
	parts := strings.Split(s.SQL, "?")
	if len(parts) != len(s.Args)+1 { // a name has a question mark
		return s
	}
	for i, arg := range s.Args {
		switch v := arg.(type) {
		case int64:
			parts[i] += " " + strconv.FormatInt(v, 10)
		case []byte:
			if v == nil {
				return s
			}
			parts[i] += "_binary " + stmt.Hex(v)
		case string:
			if !utf8.ValidString(v) {
				return s
			}
			parts[i] += "_utf8mb4 " + stmt.Hex([]byte(v))
		default:
			return s
		}
	}
	s.Query = stmt.Text(strings.Join(parts, ""))
	return s
}

// shardlessTx is a transaction of ours on a gateway. If it has to prepare a read before it has
// been to a shard, it then begins again, which drops the random shard and loses nothing.
type shardlessTx struct {
	tx *sql.Tx

	mu         sync.Mutex
	hasShard   bool
	savepoints []string // the statements on savepoints, which are all that it has run so far
}

// enter takes note of a statement. If that prepares, and is the one that takes the transaction to a shard, it returns it prepared.
func (t *shardlessTx) enter(ctx context.Context, query string, prepares bool) (*sql.Stmt, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.hasShard || query == dialect.TargetSQL || dialect.SetsConstant(query) {
		return nil, nil
	}
	if _, savepoint := dialect.MySQL.ControlOf(query); savepoint != "" {
		t.savepoints = append(t.savepoints, query)
		return nil, nil
	}
	if t.hasShard = true; !prepares || !dialect.IsSelect(query) {
		return nil, nil
	}
	s, err := t.tx.PrepareContext(ctx, query) //nolint:sqlclosecheck // it is closed with the transaction
	for _, again := range append([]string{"BEGIN"}, t.savepoints...) {
		if _, lost := t.tx.ExecContext(ctx, again); lost != nil {
			_ = t.Rollback() // so that no later statement commits by itself
			return nil, lost
		}
	}
	return s, err
}

func (t *shardlessTx) Rollback() error { return t.tx.Rollback() }

func (t *shardlessTx) PrepareContext(ctx context.Context, query string) (*sql.Stmt, error) {
	if s, err := t.enter(ctx, query, true); s != nil || err != nil {
		return s, err
	}
	return t.tx.PrepareContext(ctx, query)
}

func (t *shardlessTx) ExecContext(ctx context.Context, query string, args ...any) (res sql.Result, err error) {
	s, err := t.enter(ctx, query, len(args) > 0) //nolint:sqlclosecheck // it is closed with the transaction
	if s != nil {
		querying(t.tx, func() { res, err = s.ExecContext(ctx, args...) })
	} else if err == nil {
		return t.tx.ExecContext(ctx, query, args...)
	}
	return res, err
}

func (t *shardlessTx) QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error) {
	switch s, err := t.enter(ctx, query, len(args) > 0); { //nolint:sqlclosecheck // it stays open for its rows
	case err != nil:
		return nil, err
	case s != nil:
		return s.QueryContext(ctx, args...)
	}
	return t.tx.QueryContext(ctx, query, args...)
}

func (t *shardlessTx) QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row {
	switch s, err := t.enter(ctx, query, len(args) > 0); { //nolint:sqlclosecheck // it stays open for its rows
	case err != nil:
		return t.tx.QueryRowContext(ctx, "SELECT ?", failure{err})
	case s != nil:
		return s.QueryRowContext(ctx, args...)
	}
	return t.tx.QueryRowContext(ctx, query, args...)
}
