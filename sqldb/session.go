package sqldb

import (
	"context"
	"database/sql/driver"

	"github.com/rowlatch/rowlatch/internal/conn"
)

func (p pool) Budget() int { return p.db.Stats().MaxOpenConnections }

// Dedicate takes one of the pool's connections: database/sql cannot dial beside it.
func (p pool) Dedicate(ctx context.Context) (conn.Session, error) {
	c, err := p.db.Conn(ctx)
	if err != nil {
		return nil, err
	}
	return session{single{c, p.dialect}}, nil
}

type session struct{ single }

// Destroy calls the connection bad, which makes database/sql close it.
func (s session) Destroy() {
	_ = s.conn.Raw(func(any) error { return driver.ErrBadConn })
}
