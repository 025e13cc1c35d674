package main

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/dialect"
	"github.com/rowlatch/rowlatch/internal/shape"
)

// checkGrants returns a finding, with the GRANT that mends it, if the account lacks any of needed.
func (d *doctor) checkGrants(ctx context.Context, in, table string, found *shape.Table, needed []string) ([]finding, error) {
	sql := d.handle().Dialect()
	if sql.InProcess || found.Routed { // vtgate has accounts of its own, and does not check them when it prepares
		return nil, nil
	}
	quoted := sql.Quote(in, table)
	account, err := d.account(ctx)
	if err != nil {
		return nil, err
	}
	if d.Dialect == rowlatch.Postgres && in != "" {
		usable, err := d.ask(ctx, "SELECT has_schema_privilege($1::text, 'USAGE')", in)
		if err != nil {
			return nil, err
		}
		if !usable {
			return []finding{{"grants", problem, qualified(in, table) + " is in a schema that this account may not use",
				"GRANT USAGE ON SCHEMA " + sql.Quote("", in) + " TO " + account + ";"}}, nil
		}
	}
	var lacking []string
	for _, privilege := range needed {
		has, err := dialect.Pick(sql, d.postgresAllows, d.mysqlAllows, nil)(ctx, quoted, found, privilege)
		if err != nil {
			return nil, err
		}
		if !has {
			lacking = append(lacking, privilege)
		}
	}
	if len(lacking) == 0 {
		return nil, nil
	}
	list := strings.Join(lacking, ", ")
	return []finding{{"grants", problem, "this account lacks " + list + " on " + qualified(in, table),
		fmt.Sprintf("GRANT %s ON %s TO %s;", list, quoted, account)}}, nil
}

// account returns the current account as GRANT takes it.
func (d *doctor) account(ctx context.Context) (string, error) {
	var name string
	if err := d.sql.QueryRowContext(ctx, "SELECT CURRENT_USER").Scan(&name); err != nil {
		return "", err
	}
	quote := d.handle().Dialect().Quote
	if at := strings.LastIndex(name, "@"); at >= 0 && d.Dialect == rowlatch.MySQL {
		return quote("", name[:at]) + "@" + quote("", name[at+1:]), nil
	}
	return quote("", name), nil
}

func (d *doctor) postgresAllows(ctx context.Context, table string, _ *shape.Table, privilege string) (bool, error) {
	return d.ask(ctx, "SELECT has_table_privilege($1::text, $2::text)", table, privilege)
}

// mysqlAllows prepares a statement and never runs it. The server's own check
// counts roles and wildcards, which information_schema leaves out.
func (d *doctor) mysqlAllows(ctx context.Context, table string, found *shape.Table, privilege string) (bool, error) {
	writable := max(slices.IndexFunc(found.Columns, func(c *shape.Column) bool { return !c.Generated }), 0)
	column := found.Dialect.Quote("", found.Columns[writable].Name)
	probe, err := d.sql.PrepareContext(ctx, map[string]string{
		"SELECT": "SELECT * FROM " + table + " WHERE FALSE",
		"INSERT": "INSERT INTO " + table + " (" + column + ") SELECT NULL FROM DUAL WHERE FALSE",
		"UPDATE": "UPDATE " + table + " SET " + column + " = NULL WHERE FALSE",
		"DELETE": "DELETE FROM " + table + " WHERE FALSE",
	}[privilege])
	if dialect.Denied.Has(err) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	defer probe.Close()
	return true, nil
}
