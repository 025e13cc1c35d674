//go:build linux

package servertest_test

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"time"

	"github.com/go-sql-driver/mysql"
)

// primary connects to the member that takes writes. Pass it to sql.OpenDB.
type primary []driver.Connector // from mysql.NewConnector, one for each member

func (primary) Driver() driver.Driver { return mysql.MySQLDriver{} }

func (p primary) Connect(ctx context.Context) (driver.Conn, error) {
	var failures error
	for _, member := range p {
		c, err := connectIfWritable(ctx, member)
		if err == nil {
			return c, nil
		}
		failures = errors.Join(failures, err)
	}
	return nil, fmt.Errorf("no member takes writes: %w", failures)
}

func connectIfWritable(ctx context.Context, member driver.Connector) (driver.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second) // A frozen server never answers.
	defer cancel()
	c, err := member.Connect(ctx)
	if err != nil {
		return nil, err
	}
	rows, err := c.(driver.QueryerContext).QueryContext(ctx, "SELECT 1 FROM DUAL WHERE NOT @@read_only", nil)
	if err == nil {
		err = errors.Join(rows.Next(make([]driver.Value, 1)), rows.Close()) // A secondary gives no row.
	}
	if err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}
