package statemachine_test

import (
	"database/sql/driver"
	"errors"
	"testing"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/statemachine"
)

// named is stored as a number, whatever it prints as.
type named uint8

func (n named) String() string { return [...]string{"Draft", "Sent", "Paid"}[n] }

// shouted is stored as its string, whatever it prints as.
type shouted string

func (s shouted) String() string { return string(s) + "!" }

// coded is stored as text, and has no Scan method.
type coded int

func (c coded) Value() (driver.Value, error) {
	if c > 2 {
		return nil, errors.New("no such code")
	}
	return [...]string{"draft", "sent", "paid"}[c], nil
}

func TestStateTypes(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		createHistory(t, db, "")
		enum := "TEXT"
		switch db.Dialect {
		case rowlatch.Postgres:
			db.Exec(t, `CREATE TYPE stage AS ENUM ('paid', 'sent', 'draft')`)
			enum = "stage"
		case rowlatch.MySQL:
			enum = "ENUM('paid', 'sent', 'draft')"
		}
		walk(t, db, "signed", "INT", "-1", "1", -1, 0, 1)
		walk[named](t, db, "named", "SMALLINT", "0", "2", 0, 1, 2)
		walk[shouted](t, db, "shouted", "VARCHAR(9)", "'draft'", "'paid'", "draft", "sent", "paid")
		walk(t, db, "padded", "CHAR(9)", "'draft'", "'paid'", "draft", "sent", "paid")
		walk[coded](t, db, "coded", enum, "'draft'", "'paid'", 0, 1, 2)
		walk[Status](t, db, `an "order".1`, enum, "'draft'", "'paid'", "draft", "sent", "paid")
	})
}

// walk takes a row from a to c, which the column stores as the literals first and last.
func walk[S statemachine.State](t *testing.T, db *testdb.Target, name, columnType, first, last string, a, b, c S) {
	t.Helper()
	t.Run(name, func(t *testing.T) {
		ctx := t.Context()
		db.Exec(t, `CREATE TABLE walked (id INT PRIMARY KEY, "Group" `+columnType+`)`)
		db.Exec(t, `INSERT INTO walked VALUES (1, `+first+`)`)
		_, err := db.SQL.ExecContext(ctx, `ALTER TABLE walked RENAME TO `+db.Quote(name))
		want(t, err, nil)
		m := build(t, statemachine.Config[S]{
			Table: rowlatch.Table{Name: name}, Column: "Group", Transitions: map[S][]S{a: {b}, b: {c}}, History: true,
		})
		if e, ok := errors.AsType[*statemachine.TransitionError[S]](m.Transition(ctx, db.DB, 1, c)); !ok || !e.Valid || e.Found != a {
			t.Fatalf("skipping a state gave %#v", e)
		}
		want(t, m.Transition(ctx, db.DB, 1, b), nil)
		want(t, m.Transition(ctx, db.DB, 1, b), statemachine.ErrAlready)
		_, err = m.TransitionAll(ctx, db.DB, c)
		want(t, err, nil)
		wantPath(t, db, m, 1, a, b, c)
		query := `SELECT id FROM ` + db.Quote(name) + ` WHERE ` + db.Quote("Group") + ` = ` + last
		want(t, db.SQL.QueryRowContext(ctx, query).Scan(new(int)), nil)
	})
}
