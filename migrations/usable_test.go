package migrations_test

import (
	"context"
	"errors"
	"slices"

	"github.com/rowlatch/rowlatch/internal/catalog"
	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/dialect"
	"github.com/rowlatch/rowlatch/internal/errs"
	"github.com/rowlatch/rowlatch/internal/schema"
	"github.com/rowlatch/rowlatch/internal/stmt"
)

// finding is what is wrong with one of rowlatch's tables, for this account.
type finding struct {
	Table string
	// Missing is set if the table does not exist. MySQL does not tell an account
	// without privileges on it, and then all of them are listed instead.
	Missing bool
	// Columns and Privileges list those that are missing.
	Columns    []string
	Privileges []string
}

// checkTables returns a finding for each of rowlatch's tables that the account of h,
// which is not a transaction, could not use. It writes nothing.
func checkTables(ctx context.Context, h *conn.Handle, in string) ([]finding, error) {
	var findings []finding
	for _, t := range schema.Tables(h.Dialect(), in) {
		f, err := checkTable(ctx, h, in, t)
		if err != nil {
			return nil, errs.Wrap(t.Name, err)
		}
		if f.Missing || len(f.Columns)+len(f.Privileges) > 0 {
			findings = append(findings, f)
		}
	}
	return findings, nil
}

// checkTable has the server plan a statement of each kind. That takes account
// of roles, wildcards and ownership, which reading the grants would not.
func checkTable(ctx context.Context, h *conn.Handle, in string, t schema.Table) (finding, error) {
	d, f := h.Dialect(), finding{Table: t.Name}
	table, column := d.Quote(in, t.Name), d.Quote("", t.Columns[len(t.Columns)-1])
	insert := "INSERT INTO "
	if d == dialect.MySQL {
		insert = "INSERT IGNORE INTO " // MariaDB checks for defaults even in a plan
	}
	probes := map[string]string{
		"SELECT": "SELECT * FROM " + table + " WHERE 1 = 0",
		"INSERT": insert + table + " (" + column + ") SELECT NULL WHERE 1 = 0",
		"UPDATE": "UPDATE " + table + " SET " + column + " = NULL WHERE 1 = 0",
		"DELETE": "DELETE FROM " + table + " WHERE 1 = 0",
	}
	shape, err := catalog.Read(ctx, h, in, t.Name)
	if err == nil {
		f.Columns = slices.DeleteFunc(slices.Clone(t.Columns), func(name string) bool { return shape.Column(name) != nil })
		if len(f.Columns) > 0 {
			return f, nil
		}
	} else if !errors.Is(err, catalog.ErrNoTable) && !dialect.Denied.Has(err) {
		return f, err
	}
	for _, privilege := range schema.Privileges(t.Name) {
		_, err := h.Read(ctx, stmt.Query{SQL: "EXPLAIN " + probes[privilege]}, func(conn.Row) error { return nil })
		switch {
		case dialect.IsMissingTable(err):
			return finding{Table: t.Name, Missing: true}, nil
		case dialect.Denied.Has(err):
			f.Privileges = append(f.Privileges, privilege)
		case err != nil:
			return f, err
		}
	}
	return f, nil
}
