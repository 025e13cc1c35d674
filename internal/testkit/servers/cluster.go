//go:build unix

package servers

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net"
	"time"

	_ "github.com/jackc/pgx/v5/stdlib" // registers "pgx"
)

// FreeAddr returns a loopback address for a listener that may have to close and open again.
func FreeAddr() (string, error) {
	port, err := freePort()
	return net.JoinHostPort(loopback, port), err
}

// query runs a statement on a connection of its own, and scans its first row into dest, if any.
func (s *Server) query(ctx context.Context, statement string, dest ...any) error {
	driver := "mysql"
	if s.config.Kind == Postgres {
		driver = "pgx"
	}
	db, err := sql.Open(driver, s.DSN())
	if err != nil {
		return err
	}
	defer db.Close()
	if len(dest) == 0 {
		_, err = db.ExecContext(ctx, statement)
		return err
	}
	return db.QueryRowContext(ctx, statement).Scan(dest...)
}

// await polls until a query returns true.
func (s *Server) await(ctx context.Context, what, condition string) error {
	return poll(ctx, what, func(ctx context.Context) error {
		var met bool
		if err := s.query(ctx, condition, &met); err != nil || met {
			return err
		}
		return errors.New("not yet")
	})
}

// poll calls pending, which says what has yet to happen, until it returns nil.
func poll(ctx context.Context, what string, pending func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	for {
		err := pending(ctx)
		if err == nil {
			return nil
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("wait for %s: %w (last error: %w)", what, ctx.Err(), err)
		case <-time.After(20 * time.Millisecond):
		}
	}
}
