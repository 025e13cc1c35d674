package contender

import (
	"bytes"
	"context"
	"database/sql"
	"encoding/binary"
	"net"
	"sync/atomic"

	"github.com/go-sql-driver/mysql"
)

// CountStatements has the instance count what it sends to the database, on pgx's pools and MySQL's.
// The count is taken on the wire, so it includes BEGIN, COMMIT and whatever runs in the background.
// Call it before any pool is opened. It cannot read TLS.
func (in *Instance) CountStatements() *atomic.Int64 {
	in.statements = new(atomic.Int64)
	return in.statements
}

type dialFunc = func(ctx context.Context, network, addr string) (net.Conn, error)

// counting dials connections that pass each write to count. Both drivers write whole messages.
func (in *Instance) counting(count func(written []byte) int) dialFunc {
	return func(ctx context.Context, network, addr string) (net.Conn, error) {
		c, err := new(net.Dialer).DialContext(ctx, network, addr)
		if err != nil {
			return nil, err
		}
		return countedConn{c, count, in.statements}, nil
	}
}

type countedConn struct {
	net.Conn
	count func([]byte) int
	total *atomic.Int64
}

func (c countedConn) Write(b []byte) (int, error) {
	c.total.Add(int64(c.count(b)))
	return c.Conn.Write(b)
}

func (in *Instance) countedMySQL() (*sql.DB, error) {
	config, err := mysql.ParseDSN(in.site.DSN)
	if err != nil {
		return nil, err
	}
	config.DialFunc = in.counting(mysqlStatements)
	connector, err := mysql.NewConnector(config)
	if err != nil {
		return nil, err
	}
	return sql.OpenDB(connector), nil
}

// postgresStatements counts Execute messages, and the statements of Query messages.
func postgresStatements(b []byte) (n int) {
	for len(b) >= 5 && b[0] != 0 { // the startup message has no type
		end := min(1+int(binary.BigEndian.Uint32(b[1:])), len(b))
		switch b[0] {
		case 'E':
			n++
		case 'Q':
			n += inText(b[5:end])
		}
		b = b[end:]
	}
	return n
}

// mysqlStatements counts COM_STMT_EXECUTE, and the statements of COM_QUERY.
func mysqlStatements(b []byte) int {
	const query, execute = 0x03, 0x17
	switch {
	case len(b) < 5 || b[3] != 0: // a command is the first packet of its sequence
		return 0
	case b[4] == query:
		return inText(b[5:])
	case b[4] == execute:
		return 1
	}
	return 0
}

// inText errs on the high side, since it takes every semicolon for a separator.
func inText(text []byte) int { return 1 + bytes.Count(text, []byte(";")) }
