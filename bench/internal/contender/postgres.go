package contender

import (
	"context"
	"strconv"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

func (in *Instance) pgxPool(ctx context.Context) (*pgxpool.Pool, error) {
	config, err := pgxpool.ParseConfig(in.site.DSN)
	if err != nil {
		return nil, err
	}
	config.MaxConns = int32(in.poolSize)
	if in.statements != nil {
		config.ConnConfig.DialFunc = in.counting(postgresStatements)
	}
	pool, err := pgxpool.NewWithConfig(ctx, config)
	if err != nil {
		return nil, err
	}
	in.onClose(func() error { pool.Close(); return nil })
	return pool, nil
}

// pgxCounters relies on pgx to prepare each statement once on each connection.
type pgxCounters struct{ pool *pgxpool.Pool }

const pgxWrite = "UPDATE counters SET n = $1 WHERE id = $2"

func (c pgxCounters) read(ctx context.Context, id int64) (n, version int64, err error) {
	err = c.pool.QueryRow(ctx, "SELECT n, version FROM counters WHERE id = $1", id).Scan(&n, &version)
	return n, version, err
}

func (c pgxCounters) write(ctx context.Context, id, n int64) error {
	_, err := c.pool.Exec(ctx, pgxWrite, n, id)
	return err
}

func (c pgxCounters) swap(ctx context.Context, id, n, version int64) (bool, error) {
	tag, err := c.pool.Exec(ctx, "UPDATE counters SET n = $1, version = version + 1 WHERE id = $2 AND version = $3", n, id, version)
	return tag.RowsAffected() == 1, err
}

func (c pgxCounters) increment(ctx context.Context, id int64) error {
	_, err := c.pool.Exec(ctx, "UPDATE counters SET n = n + 1 WHERE id = $1", id)
	return err
}

func (c pgxCounters) incrementForUpdate(ctx context.Context, id int64) error {
	return pgx.BeginFunc(ctx, c.pool, func(tx pgx.Tx) error {
		var n int64
		if err := tx.QueryRow(ctx, "SELECT n FROM counters WHERE id = $1 FOR UPDATE", id).Scan(&n); err != nil {
			return err
		}
		_, err := tx.Exec(ctx, pgxWrite, n+1, id)
		return err
	})
}

// pgxShop relies on pgx in the same way.
type pgxShop struct {
	pool    *pgxpool.Pool
	inserts map[int]string
}

func (in *Instance) pgxShop(ctx context.Context) (pgxShop, error) {
	pool, err := in.pgxPool(ctx)
	return pgxShop{pool, insertOrders(func(n int) string { return "$" + strconv.Itoa(n) })}, err
}

func (s pgxShop) sell(ctx context.Context, order Order) error {
	return pgx.BeginFunc(ctx, s.pool, func(tx pgx.Tx) error {
		for _, item := range order.Items {
			tag, err := tx.Exec(ctx, "UPDATE products SET stock = stock - 1 WHERE sku = $1 AND stock >= 1", item.ID)
			if err != nil {
				return err
			}
			if tag.RowsAffected() == 0 {
				return ErrSoldOut
			}
		}
		_, err := tx.Exec(ctx, s.inserts[len(order.Items)], order.values()...)
		return err
	})
}

func (s pgxShop) record(ctx context.Context, order Order) error {
	_, err := s.pool.Exec(ctx, s.inserts[len(order.Items)], order.values()...)
	return err
}
