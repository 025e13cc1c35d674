package applytest_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"fmt"
	"testing"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/migrations"
	"github.com/rowlatch/rowlatch/sqldb"
)

func TestWrappedConnectionsKeepEachCallersTenant(t *testing.T) {
	eachShop(t, func(t *testing.T, s shop) {
		s.run(t, "a default", aDefaultSeesItsCallersSetting)
		s.run(t, "a cascade", aTriggerBehindACascadeSeesItsCallersSetting)
		s.run(t, "a history", aHistoryGoesToItsCallersSchema)
	}, testdb.Only("postgres/sql"))
}

// settingKey has, in a context, the statement that chooses its tenant.
type settingKey struct{}

// settingConnector wraps connections so that they run that statement before any other.
type settingConnector struct {
	driver driver.Driver
	dsn    string
}

func (c settingConnector) Driver() driver.Driver { return c.driver }

func (c settingConnector) Connect(context.Context) (driver.Conn, error) {
	inner, err := c.driver.Open(c.dsn)
	return settingConn{inner}, err
}

type settingConn struct{ driver.Conn }

func (c settingConn) choose(ctx context.Context) error {
	if setting, ok := ctx.Value(settingKey{}).(string); ok {
		return errOf(c.Conn.(driver.ExecerContext).ExecContext(ctx, setting, nil))
	}
	return nil
}

func (c settingConn) PrepareContext(ctx context.Context, query string) (driver.Stmt, error) {
	if err := c.choose(ctx); err != nil {
		return nil, err
	}
	return c.Conn.(driver.ConnPrepareContext).PrepareContext(ctx, query)
}

func (c settingConn) BeginTx(ctx context.Context, opts driver.TxOptions) (driver.Tx, error) {
	if err := c.choose(ctx); err != nil {
		return nil, err
	}
	return c.Conn.(driver.ConnBeginTx).BeginTx(ctx, opts)
}

// tenants is how many calls [shop.asTenants] makes.
const tenants = 24

// asTenants makes a burst of calls on a wrapped pool, each with the setting that each returns for it.
func (s shop) asTenants(t *testing.T, each func(i int64) (setting string, _ call)) {
	t.Helper()
	const size = 4
	pool := sql.OpenDB(settingConnector{s.SQL.Driver(), s.DSN})
	t.Cleanup(func() { must(t, pool.Close()) })
	pool.SetMaxOpenConns(size)
	pool.SetMaxIdleConns(size)
	s.pool = &testdb.Pool{DB: sqldb.Wrap(pool, s.Dialect), SQL: pool}
	succeed(t, s.pileUp(t, times(tenants, func(i int64) call {
		setting, run := each(i)
		return func(ctx context.Context, db *rowlatch.DB) error {
			return run(context.WithValue(ctx, settingKey{}, setting), db)
		}
	})...)...)
}

func aDefaultSeesItsCallersSetting(t *testing.T, s shop) {
	s.exec(t, `CREATE FUNCTION tenant() RETURNS int LANGUAGE sql STABLE AS $$SELECT current_setting('app.tenant')::int$$`,
		`CREATE TABLE notes (id INT PRIMARY KEY, tenant INT DEFAULT tenant())`)
	s.asTenants(t, func(i int64) (string, call) {
		return fmt.Sprint("SET app.tenant = ", i), insert(rowlatch.Table{Name: "notes"}, rowlatch.Set("id", i))
	})
	same(t, "the rows with their caller's tenant", s.Int(t, `SELECT count(*) FROM notes WHERE tenant = id`), tenants)
}

func aTriggerBehindACascadeSeesItsCallersSetting(t *testing.T, s shop) {
	s.exec(t, `CREATE TABLE carts (id INT PRIMARY KEY)`, `CREATE TABLE items (cart INT REFERENCES carts ON DELETE CASCADE)`,
		`CREATE TABLE audit (cart INT, tenant INT)`,
		fmt.Sprintf(`INSERT INTO carts SELECT generate_series(0, %d)`, tenants), `INSERT INTO items SELECT id FROM carts`,
		`CREATE FUNCTION audit() RETURNS trigger LANGUAGE plpgsql AS
			$$BEGIN INSERT INTO audit VALUES (OLD.cart, current_setting('app.tenant')::int); RETURN OLD; END$$`,
		`CREATE TRIGGER audit AFTER DELETE ON items FOR EACH ROW EXECUTE FUNCTION audit()`)
	s.asTenants(t, func(i int64) (string, call) {
		return fmt.Sprint("SET app.tenant = ", i), remove(rowlatch.Table{Name: "carts"}, i)
	})
	same(t, "the rows with their caller's tenant", s.Int(t, `SELECT count(*) FROM audit WHERE tenant = cart`), tenants)
}

func aHistoryGoesToItsCallersSchema(t *testing.T, s shop) {
	schemas := []string{s.Schema(t), s.Schema(t)}
	for _, schema := range schemas {
		must(t, migrations.Up(t.Context(), s.SQL, s.Dialect, migrations.Schema(schema)))
	}
	s.exec(t, fmt.Sprintf(`INSERT INTO coupons (id, status) SELECT generate_series(0, %d), 'issued'`, tenants))
	s.asTenants(t, func(i int64) (string, call) {
		return "SET search_path = " + schemas[i%2] + ", public", func(ctx context.Context, db *rowlatch.DB) error {
			return recordedCoupon.Transition(ctx, db, i, "locked")
		}
	})
	for i, schema := range schemas {
		same(t, "a tenant's own entries", s.Int(t, `SELECT count(*) FROM `+schema+`.rowlatch_transitions WHERE row_key::int % 2 = ?`, i), tenants/2)
	}
}
