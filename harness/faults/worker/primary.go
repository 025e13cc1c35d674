package worker

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"sync/atomic"
	"time"

	"github.com/go-sql-driver/mysql"
)

func openMySQL(c Config) (*sql.DB, error) {
	config, err := mysql.ParseDSN(c.DSN)
	if err != nil {
		return nil, err
	}
	if len(c.Members) == 0 {
		return sql.Open("mysql", c.DSN)
	}
	p := &primary{}
	for _, config.Addr = range c.Members {
		member, err := mysql.NewConnector(config)
		if err != nil {
			return nil, err
		}
		p.members = append(p.members, member)
	}
	return sql.OpenDB(p), nil
}

// primary connects to whichever member of a group takes writes. Unlike a router, it never closes a connection that it has given out.
type primary struct {
	members []driver.Connector
	last    atomic.Int64 // the member to try first
}

// memberTimeout bounds a try at one member, since a paused one accepts connections and says nothing.
const memberTimeout = 2 * time.Second

func (p *primary) Driver() driver.Driver { return mysql.MySQLDriver{} }

func (p *primary) Connect(ctx context.Context) (_ driver.Conn, failures error) {
	first := int(p.last.Load())
	for i := range p.members {
		i = (first + i) % len(p.members)
		c, err := connectIfWritable(ctx, p.members[i])
		if err == nil {
			p.last.Store(int64(i))
			return c, nil
		}
		failures = errors.Join(failures, err)
	}
	return nil, errors.New("no member takes writes: " + failures.Error())
}

func connectIfWritable(ctx context.Context, member driver.Connector) (driver.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, memberTimeout)
	defer cancel()
	c, err := member.Connect(ctx)
	if err != nil {
		return nil, err
	}
	rows, err := c.(driver.QueryerContext).QueryContext(ctx, "SELECT 1 FROM DUAL WHERE NOT @@read_only", nil)
	if err == nil {
		err = errors.Join(rows.Next(make([]driver.Value, 1)), rows.Close())
	}
	if err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}
