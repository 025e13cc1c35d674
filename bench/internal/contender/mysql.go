package contender

import (
	"cmp"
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

// mysqlShop keeps its statements prepared too.
type mysqlShop struct {
	db      *sql.DB
	take    *sql.Stmt
	inserts map[int]*sql.Stmt
}

//nolint:sqlclosecheck // the statements are closed with the pool
func (in *Instance) mysqlShop(ctx context.Context) (*mysqlShop, error) {
	db, err := in.sqlPool()
	if err != nil {
		return nil, err
	}
	s := &mysqlShop{db: db, inserts: map[int]*sql.Stmt{}}
	for size, query := range insertOrders(func(int) string { return "?" }) {
		if s.inserts[size], err = db.PrepareContext(ctx, query); err != nil {
			return nil, err
		}
	}
	s.take, err = db.PrepareContext(ctx, "UPDATE products SET stock = stock - 1 WHERE sku = ? AND stock >= 1")
	return s, err
}

func (s *mysqlShop) sell(ctx context.Context, order Order) error {
	tx, err := s.db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	if err := s.sellIn(ctx, tx, order); err != nil {
		return errors.Join(err, tx.Rollback())
	}
	return tx.Commit()
}

//nolint:sqlclosecheck // the end of a transaction closes its statements
func (s *mysqlShop) sellIn(ctx context.Context, tx *sql.Tx, order Order) error {
	take := tx.StmtContext(ctx, s.take)
	for _, item := range order.Items {
		result, err := take.ExecContext(ctx, item.ID)
		if err != nil {
			return err
		}
		if changed, err := result.RowsAffected(); changed == 0 {
			return cmp.Or(err, ErrSoldOut)
		}
	}
	_, err := tx.StmtContext(ctx, s.inserts[len(order.Items)]).ExecContext(ctx, order.values()...)
	return err
}

func (s *mysqlShop) record(ctx context.Context, order Order) error {
	_, err := s.inserts[len(order.Items)].ExecContext(ctx, order.values()...)
	return err
}
