package pgxdb

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/rowlatch/rowlatch/internal/conn"
)

const (
	// connectTimeout is pgxpool's own, for a configuration that has none.
	connectTimeout = 2 * time.Minute
	// maxRejected is how many new connections the pool's hook may turn down in a row.
	maxRejected = 3
)

func (p pool) Budget() int { return 0 }

func (p pool) Source() *conn.State { return p.state }

// AsSource goes by the pool's address, which is all that sqldb knows of it.
func (p pool) AsSource() *conn.State {
	return conn.StateOf((*byte)(reflect.ValueOf(p.pool).UnsafePointer()))
}

// Dedicate dials beside the pool, so that a session neither waits for a busy pool nor takes
// one of its connections. The pool's hooks see the session as a connection that
// is opened, acquired, released and closed, once each.
func (p pool) Dedicate(ctx context.Context, _ bool) (_ conn.Session, err error) {
	s, returned := &session{pool: p.pool, config: p.pool.Config()}, false
	defer func() {
		if !returned || err != nil { // any hook may panic
			s.Destroy()
		}
	}()
	err = s.acquire(ctx)
	returned = true
	if err != nil {
		return nil, err
	}
	return s, nil
}

func (s *session) acquire(ctx context.Context) (err error) {
	if tracer, ok := s.config.ConnConfig.Tracer.(pgxpool.AcquireTracer); ok {
		ctx = tracer.TraceAcquireStart(ctx, s.pool, pgxpool.TraceAcquireStartData{})
		defer func() {
			data := pgxpool.TraceAcquireEndData{Err: err}
			if s.acquired {
				data.Conn = s.conn
			}
			tracer.TraceAcquireEnd(ctx, s.pool, data)
		}()
	}
	for range maxRejected {
		if err := s.connect(ctx); err != nil {
			return err
		}
		switch ok, err := s.prepare(ctx); {
		case err != nil:
			return fmt.Errorf("the pool's PrepareConn, for a connection that serves all of a locker's callers: %w", err)
		case ok:
			s.acquired = true
			return nil
		}
		s.Destroy()
	}
	return errors.New("the pool's PrepareConn or BeforeAcquire turned down every new connection")
}

func (s *session) connect(ctx context.Context) (err error) {
	config := s.config.ConnConfig.Copy()
	if config.ConnectTimeout <= 0 {
		config.ConnectTimeout = connectTimeout
	}
	if hook := s.config.BeforeConnect; hook != nil {
		if err := hook(ctx, config); err != nil {
			return err
		}
	}
	if s.conn, err = pgx.ConnectConfig(ctx, config); err != nil {
		return err
	}
	if hook := s.config.AfterConnect; hook != nil {
		err = hook(ctx, s.conn)
	}
	s.admitted = err == nil
	return err
}

func (s *session) prepare(ctx context.Context) (bool, error) {
	if hook := s.config.PrepareConn; hook != nil {
		return hook(ctx, s.conn)
	}
	hook := s.config.BeforeAcquire //nolint:staticcheck // users still set it
	return hook == nil || hook(ctx, s.conn), nil
}

// Destroy runs the hooks that are due, and closes the connection whatever they do.
func (s *session) Destroy() {
	c, admitted, acquired := s.conn, s.admitted, s.acquired
	if c == nil {
		return
	}
	s.admitted, s.acquired = false, false
	defer hangUp(c)
	if hook := s.config.BeforeClose; hook != nil && admitted {
		defer hook(c)
	}
	if !acquired {
		return
	}
	if tracer, ok := s.config.ConnConfig.Tracer.(pgxpool.ReleaseTracer); ok {
		tracer.TraceRelease(s.pool, pgxpool.TraceReleaseData{Conn: c})
	}
	if hook := s.config.AfterRelease; hook != nil && !c.PgConn().IsBusy() && (single{c}).idle() == nil {
		hook(c)
	}
}

// hangUp also waits for the server to end an interrupted statement, so that the next session does not come on top of this one.
func hangUp(c *pgx.Conn) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	_ = c.Close(ctx) // the socket is closed either way
	select {
	case <-c.PgConn().CleanupDone():
	case <-ctx.Done():
	}
}
