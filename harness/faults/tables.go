package faults

import (
	"context"
	"database/sql"
	"fmt"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/harness/faults/history"
	"github.com/rowlatch/rowlatch/harness/faults/worker"
	"github.com/rowlatch/rowlatch/migrations"
)

// The journal's key is so wide that it never refuses a write that the table would have taken.
const (
	createTable = `CREATE TABLE {t} (id BIGINT PRIMARY KEY, status BIGINT NOT NULL, balance BIGINT NOT NULL, trail VARCHAR(250) NOT NULL)`

	createJournal = `CREATE TABLE {t}_journal (id BIGINT, version BIGINT, steps BIGINT, balance BIGINT, token BIGINT, trail VARCHAR(250),
		PRIMARY KEY (id, version, token, trail))`
	record = `INSERT INTO {t}_journal VALUES (NEW.id, NEW.version, NEW.version - OLD.version, NEW.balance, NEW.token, NEW.trail)`

	createOrders = `CREATE TABLE {t}_orders (id BIGINT PRIMARY KEY, item BIGINT NOT NULL)`

	createTrigger    = `CREATE TRIGGER {t}_record AFTER UPDATE ON {t} FOR EACH ROW `
	postgresFunction = `CREATE FUNCTION {t}_record() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN ` + record + `; RETURN NULL; END $$`
)

// execEach runs the statements for each workload, on the first primary.
func (r *run) execEach(ctx context.Context, statements func(worker.Workload) []string) error {
	return r.admin(r.primaries()[0], func(db *sql.DB) error {
		for _, name := range r.workloads {
			w := worker.Workloads[name]
			for _, statement := range statements(w) {
				if _, err := db.ExecContext(ctx, strings.ReplaceAll(statement, "{t}", w.Table().Name)); err != nil {
					return fmt.Errorf("set up %s: %w", name, err)
				}
			}
		}
		return nil
	})
}

func (r *run) createTables(ctx context.Context) error {
	if err := r.execEach(ctx, func(w worker.Workload) []string {
		statements := []string{createTable}
		for id := range w.Rows {
			statements = append(statements, fmt.Sprintf(`INSERT INTO {t} VALUES (%d, 0, %d, '%s')`, id+1, history.Opening, worker.TrailOf(0)))
		}
		return statements
	}); err != nil {
		return err
	}
	if err := r.awaitReplication(ctx); err != nil {
		return err
	}
	if err := r.migrate(ctx); err != nil {
		return err
	}
	if err := r.execEach(ctx, func(w worker.Workload) []string {
		switch {
		case w.Evidence == history.Orders:
			return []string{createOrders}
		case w.Evidence == history.Counts || !w.Evidence.Stored():
			return nil
		case r.dialect() == rowlatch.Postgres:
			return []string{createJournal, postgresFunction, createTrigger + `EXECUTE FUNCTION {t}_record()`}
		}
		return []string{createJournal, createTrigger + record}
	}); err != nil {
		return err
	}
	return r.awaitReplication(ctx)
}

// migrate does what a service's instances do when they start together, each on its own node.
func (r *run) migrate(ctx context.Context) error {
	var instances errgroup.Group
	for i := range workers {
		instances.Go(func() error {
			return r.admin(r.primaries()[i%len(r.primaries())], func(db *sql.DB) error {
				if err := migrations.Up(ctx, db, r.dialect()); err != nil {
					return err
				}
				for _, name := range r.workloads {
					if err := migrations.AddColumns(ctx, db, r.dialect(), worker.Workloads[name].Table()); err != nil {
						return err
					}
				}
				return nil
			})
		})
	}
	return instances.Wait()
}

// awaitReplication returns once each node of a cluster has applied all that any has committed.
func (t *topology) awaitReplication(ctx context.Context) error {
	if t.group != nil {
		return t.group.AwaitApplied(ctx)
	}
	if t.cluster == nil {
		return nil
	}
	return t.eachNode(func(db *sql.DB) error {
		db.SetMaxOpenConns(1)
		if _, err := db.ExecContext(ctx, `SET wsrep_sync_wait = 1`); err != nil {
			return err
		}
		_, err := db.ExecContext(ctx, `BEGIN`)
		return err
	})
}

// load reads a workload's rows, and their journals or their orders.
func load(ctx context.Context, db *sql.DB, w worker.Workload) (map[int64]history.Row, error) {
	table := w.Table().Name
	result := map[int64]history.Row{}
	var id, steps int64
	var trail worker.Trail
	var e history.Entry
	err := scanEach(ctx, db, `SELECT id, balance, version, trail FROM `+table, []any{&id, &e.Balance, &e.Version, &trail}, func() {
		result[id] = history.Row{Last: trail.Back(0), Balance: e.Balance, Version: e.Version}
	})
	if err != nil || w.Evidence == history.Counts || !w.Evidence.Stored() {
		return result, err
	}
	if w.Evidence == history.Orders {
		return result, scanEach(ctx, db, `SELECT item, id FROM `+table+`_orders ORDER BY id`, []any{&id, &e.Op}, func() {
			row := result[id]
			row.Orders = append(row.Orders, e.Op)
			result[id] = row
		})
	}
	previous := map[int64]history.ID{}
	return result, scanEach(ctx, db, `SELECT id, version, steps, balance, trail FROM `+table+`_journal ORDER BY id, version, token, trail`,
		[]any{&id, &e.Version, &steps, &e.Balance, &trail}, func() {
			if w.Claims && trail.Back(0) == previous[id] {
				return
			}
			previous[id] = trail.Back(0)
			row := result[id]
			for back := int(max(steps, 1)) - 1; back >= 0; back-- { // a coalesced write holds several
				call := e
				call.Op, call.Saw, call.Version = trail.Back(back), trail.Back(back+1), e.Version-int64(back)
				row.Journal = append(row.Journal, call)
			}
			result[id] = row
		})
}

func scanEach(ctx context.Context, db *sql.DB, query string, dest []any, each func()) error {
	rows, err := db.QueryContext(ctx, query)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		if err := rows.Scan(dest...); err != nil {
			return err
		}
		each()
	}
	return rows.Err()
}
