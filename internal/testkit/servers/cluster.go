//go:build unix

package servers

import (
	"context"
	"database/sql"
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
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	for {
		var met bool
		err := s.query(ctx, condition, &met)
		if met {
			return nil
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("wait for %s: %w (last error: %v)", what, ctx.Err(), err) //nolint:errorlint // err may be nil
		case <-time.After(20 * time.Millisecond):
		}
	}
}
