package sqldb

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
)

// A *sql.Stmt cannot be wrapped. So the one that a user gets in a transaction
// belongs to a driver of this file, which runs the real one and sees its errors.

// watchStmt returns a statement that stands for real, and whose Close closes that.
func (w watched) watchStmt(real *sql.Stmt, text string) (*sql.Stmt, error) {
	pool := sql.OpenDB(stmtDriver{w, real, text})
	defer pool.Close() // which leaves alone a connection that is out, and leaves no goroutine
	c, err := pool.Conn(context.Background())
	if err != nil {
		return nil, err
	}
	return c.PrepareContext(context.Background(), "") //nolint:sqlclosecheck // the user closes it
}

// stmtDriver is a connector, its driver and its one connection.
type stmtDriver struct {
	w    watched
	real *sql.Stmt
	text string
}

func (d stmtDriver) Connect(context.Context) (driver.Conn, error) { return d, nil }
func (d stmtDriver) Driver() driver.Driver                        { return d }
func (d stmtDriver) Open(string) (driver.Conn, error)             { return d, nil }
func (stmtDriver) Begin() (driver.Tx, error)                      { return nil, errors.ErrUnsupported }
func (stmtDriver) Close() error                                   { return nil }
func (d stmtDriver) Prepare(string) (driver.Stmt, error)          { return watchedStmt{stmtDriver: d}, nil }

// CheckNamedValue leaves every argument as it is, for the real driver to judge.
func (stmtDriver) CheckNamedValue(*driver.NamedValue) error { return nil }

type watchedStmt struct {
	stmtDriver
	contextOnly
}

func (s watchedStmt) Close() error { return s.real.Close() }

func (s watchedStmt) ExecContext(ctx context.Context, args []driver.NamedValue) (res driver.Result, err error) {
	s.w.tx.NoteUsers(s.text)
	err = s.w.watch(ctx, func() error {
		res, err = s.real.ExecContext(ctx, arguments(args)...)
		return err
	})
	return res, err
}

func (s watchedStmt) QueryContext(ctx context.Context, args []driver.NamedValue) (driver.Rows, error) {
	var rows *sql.Rows
	s.w.tx.NoteUsers(s.text)
	err := s.w.watch(ctx, func() (err error) {
		querying(s.w.Querier, func() { rows, err = s.real.QueryContext(ctx, arguments(args)...) }) //nolint:rowserrcheck,sqlclosecheck // the stream does both
		return err
	})
	if err != nil {
		return nil, err
	}
	s.w.follow(rows)
	return newStream(rows)
}

// contextOnly completes a statement that has the methods with a context, and takes any arguments. database/sql then calls no others.
type contextOnly struct{}

func (contextOnly) NumInput() int                              { return -1 }
func (contextOnly) Exec([]driver.Value) (driver.Result, error) { return nil, driver.ErrSkip }
func (contextOnly) Query([]driver.Value) (driver.Rows, error)  { return nil, driver.ErrSkip }
