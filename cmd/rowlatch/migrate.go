package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/rowlatch/rowlatch/internal/schema"
	"github.com/rowlatch/rowlatch/migrations"
)

func (a *app) migrateCommand() *cobra.Command {
	return group("migrate", "Create and update rowlatch's own tables",
		a.migrateUpCommand(), a.migrateStatusCommand(), a.migrateSQLCommand(), a.migrateVSchemaCommand())
}

type migrationReport struct {
	Version   int64     `json:"version"`
	Name      string    `json:"name"`
	Applied   bool      `json:"applied"`
	AppliedAt time.Time `json:"applied_at,omitzero"`
}

func (a *app) migrationStatus(ctx context.Context, d *database) ([]migrationReport, error) {
	all, err := migrations.Status(ctx, d.sql, d.Dialect, migrations.Schema(a.schema))
	reports := make([]migrationReport, len(all))
	for i, m := range all {
		reports[i] = migrationReport{m.Version, m.Name, m.Applied, m.AppliedAt}
	}
	return reports, err
}

func (m migrationReport) pending() bool { return !m.Applied }

func (a *app) migrateUpCommand() *cobra.Command {
	return a.reporting(&cobra.Command{
		Use:   "up",
		Short: "Apply the pending migrations",
		Long: `Create or update the tables of leases, idempotency keys, state history, rate
limits and scheduled jobs.

It is safe to repeat, and to run from many machines at once. It leaves your own
goose history alone. It creates the --schema, or the SQLite file, if that is missing.`,
		Example:     "  rowlatch migrate up\n  rowlatch migrate up --dsn app.db\n  rowlatch migrate up --schema rowlatch",
		Args:        arguments(0, 0),
		Annotations: map[string]string{createsFile: "yes"},
		RunE:        action(func(cmd *cobra.Command, _ []string) error { return a.using(cmd, a.migrateUp) }),
	})
}

func (a *app) migrateUp(ctx context.Context, d *database) error {
	before, err := a.migrationStatus(ctx, d)
	if err != nil {
		return err
	}
	if err := migrations.Up(ctx, d.sql, d.Dialect, migrations.Schema(a.schema)); err != nil {
		return err
	}
	applied, text := []int64{}, ""
	for _, m := range before {
		if m.pending() {
			applied = append(applied, m.Version)
			text += line("Applied %d %s", m.Version, m.Name)
		}
	}
	return a.report(map[string][]int64{"applied": applied}, cmp.Or(text, "Nothing is pending.\n"))
}

func (a *app) migrateStatusCommand() *cobra.Command {
	return a.reporting(&cobra.Command{
		Use:     "status",
		Short:   "List the migrations, and exit with 1 if any is pending",
		Example: "  rowlatch migrate status\n  rowlatch migrate status --json",
		Args:    arguments(0, 0),
		RunE:    action(func(cmd *cobra.Command, _ []string) error { return a.using(cmd, a.migrateStatus) }),
	})
}

func (a *app) migrateStatus(ctx context.Context, d *database) error {
	all, err := a.migrationStatus(ctx, d)
	if err != nil {
		return err
	}
	rows := [][]string{{"VERSION", "NAME", "APPLIED"}}
	for _, m := range all {
		when := "pending"
		if m.Applied {
			when = m.AppliedAt.Format(time.RFC3339)
		}
		rows = append(rows, []string{strconv.FormatInt(m.Version, 10), cmp.Or(m.Name, "(from a newer release)"), when})
	}
	err = a.report(map[string][]migrationReport{"migrations": all}, columns(rows))
	if err == nil && slices.ContainsFunc(all, migrationReport.pending) {
		return &exitError{code: exitNo}
	}
	return err
}

type scriptReport struct {
	Up   string `json:"up"`
	Down string `json:"down"`
}

func (a *app) printScript(s scriptReport, down bool) error {
	if down {
		return a.report(s, s.Down)
	}
	return a.report(s, s.Up)
}

func (a *app) migrateSQLCommand() *cobra.Command {
	var flag dialectFlag
	var down bool
	cmd := a.reporting(&cobra.Command{
		Use:   "sql",
		Short: "Print the migrations as SQL, without connecting",
		Long: `Print a script that does all that 'migrate up' does, for a DBA or another tool.
It needs only a dialect, and can be run again.`,
		Example: "  rowlatch migrate sql --dialect postgres | psql shop\n  rowlatch migrate sql --dialect mysql --down",
		Args:    arguments(0, 0),
		RunE: action(func(cmd *cobra.Command, _ []string) error {
			dialect, err := a.dialect(cmd, flag)
			if err != nil {
				return err
			}
			var s scriptReport
			if s.Up, s.Down, err = migrations.SchemaSQL(dialect, migrations.Schema(a.schema)); err != nil {
				return &exitError{exitUsage, err}
			}
			return a.printScript(s, down)
		}),
	})
	flag.add(cmd)
	cmd.Flags().BoolVar(&down, "down", false, "print the script that drops the tables, with their data")
	return cmd
}

// vindexKinds are those of Vitess that put a value's text on the same shard as the value.
var vindexKinds = []string{schema.AnyBytes, "hash", "binary_md5", "unicode_loose_xxhash", "unicode_loose_md5", "numeric", "reverse_bits", "binary"}

func (a *app) migrateVSchemaCommand() *cobra.Command {
	var vindex string
	cmd := a.reporting(&cobra.Command{
		Use:   "vschema",
		Short: "Print the VSchema of rowlatch's tables for a sharded Vitess keyspace",
		Long: `Print, as JSON and without connecting, how Vitess is to shard rowlatch's tables.
Merge it into the keyspace's VSchema before 'migrate up'. An unsharded keyspace needs none.

Idempotency keys and state history commit with your rows, so give --vindex the type
of your own tables' primary vindex.`,
		Example: "  rowlatch migrate vschema\n  rowlatch migrate vschema --vindex hash",
		Args:    arguments(0, 0),
		RunE: action(func(*cobra.Command, []string) error {
			kind := strings.ToLower(strings.TrimSpace(vindex))
			if !slices.Contains(vindexKinds, kind) {
				return &exitError{exitUsage, fmt.Errorf("--vindex must be one of %s", strings.Join(vindexKinds, ", "))}
			}
			text := schema.VSchema(kind)
			return a.report(json.RawMessage(text), text)
		}),
	})
	cmd.Flags().StringVar(&vindex, "vindex", schema.AnyBytes, "the `TYPE` of vindex that shards your own tables")
	return cmd
}
