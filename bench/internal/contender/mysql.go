package contender

import (
	"context"
	"database/sql"
	"errors"
)

// mysqlCounters keeps its statements prepared, so that each costs one round trip and not two.
type mysqlCounters struct {
	db                                    *sql.DB
	get, getForUpdate, set, setIf, addOne *sql.Stmt
}

func (in *Instance) mysqlCounters(ctx context.Context) (*mysqlCounters, error) {
	db, err := in.sqlPool()
	if err != nil {
		return nil, err
	}
	c := &mysqlCounters{db: db}
	for statement, query := range map[**sql.Stmt]string{
		&c.get:          "SELECT n, version FROM counters WHERE id = ?",
		&c.getForUpdate: "SELECT n FROM counters WHERE id = ? FOR UPDATE",
		&c.set:          "UPDATE counters SET n = ? WHERE id = ?",
		&c.setIf:        "UPDATE counters SET n = ?, version = version + 1 WHERE id = ? AND version = ?",
		&c.addOne:       "UPDATE counters SET n = n + 1 WHERE id = ?",
	} {
		if *statement, err = db.PrepareContext(ctx, query); err != nil { //nolint:sqlclosecheck // closed with the pool
			return nil, err
		}
	}
	return c, nil
}

func (c *mysqlCounters) read(ctx context.Context, id int64) (n, version int64, err error) {
	err = c.get.QueryRowContext(ctx, id).Scan(&n, &version)
	return n, version, err
}

func (c *mysqlCounters) write(ctx context.Context, id, n int64) error {
	_, err := c.set.ExecContext(ctx, n, id)
	return err
}

func (c *mysqlCounters) swap(ctx context.Context, id, n, version int64) (bool, error) {
	result, err := c.setIf.ExecContext(ctx, n, id, version)
	if err != nil {
		return false, err
	}
	changed, err := result.RowsAffected()
	return changed == 1, err
}

func (c *mysqlCounters) increment(ctx context.Context, id int64) error {
	_, err := c.addOne.ExecContext(ctx, id)
	return err
}

//nolint:sqlclosecheck // the end of a transaction closes its statements
func (c *mysqlCounters) incrementForUpdate(ctx context.Context, id int64) error {
	tx, err := c.db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	var n int64
	if err = tx.StmtContext(ctx, c.getForUpdate).QueryRowContext(ctx, id).Scan(&n); err == nil {
		_, err = tx.StmtContext(ctx, c.set).ExecContext(ctx, n+1, id)
	}
	if err != nil {
		return errors.Join(err, tx.Rollback())
	}
	return tx.Commit()
}
