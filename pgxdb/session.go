package pgxdb

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/rowlatch/rowlatch/internal/conn"
)

func (p pool) Budget() int { return 0 }

// Dedicate dials as the pool would, but beside it, so that a session neither
// waits for a busy pool nor takes one of its connections.
func (p pool) Dedicate(ctx context.Context) (conn.Session, error) {
	config := p.pool.Config()
	if config.BeforeConnect != nil {
		if err := config.BeforeConnect(ctx, config.ConnConfig); err != nil {
			return nil, err
		}
	}
	c, err := pgx.ConnectConfig(ctx, config.ConnConfig)
	if err != nil {
		return nil, err
	}
	s := session{single{c}}
	if config.AfterConnect != nil {
		if err := config.AfterConnect(ctx, c); err != nil {
			s.Destroy()
			return nil, err
		}
	}
	return s, nil
}

type session struct{ single }

func (s session) Destroy() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	_ = s.conn.Close(ctx) // the socket is closed either way
}

func (s session) BackendPID() (uint32, bool) { return s.conn.PgConn().PID(), true }

func (s session) WaitForNotification(ctx context.Context) (string, error) {
	n, err := s.conn.WaitForNotification(ctx)
	if n == nil {
		return "", cmp.Or(err, errors.ErrUnsupported)
	}
	return n.Payload, nil
}
