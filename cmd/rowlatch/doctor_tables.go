package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/rowlatch/rowlatch/internal/catalog"
	"github.com/rowlatch/rowlatch/internal/dialect"
	"github.com/rowlatch/rowlatch/internal/schema"
	"github.com/rowlatch/rowlatch/internal/shape"
	"github.com/rowlatch/rowlatch/internal/stmt"
)

// soleUse names what needs each table that an account from an earlier release lacks.
// Its service still works, so doctor only warns.
var soleUse = map[string]string{schema.LimitsTable: "rate limits", schema.TicksTable: "scheduled jobs"}

func (d *doctor) checkOwnTables(ctx context.Context) error {
	migrate := "rowlatch migrate up"
	if d.ownSchema != "" {
		migrate += " --schema " + shellWord(d.ownSchema)
	}
	tables := schema.Tables(dialect.Of(d.Dialect), d.ownSchema)
	var absent []string
	var denied []finding
	before := len(d.findings)
	for _, table := range tables {
		found, err := catalog.Read(ctx, d.handle(), d.ownSchema, table.Name)
		if errors.Is(err, catalog.ErrNoTable) {
			absent = append(absent, table.Name)
			continue
		}
		if findings := d.unlisted(ctx, table.Name, err); findings != nil {
			d.add(findings...)
			continue
		}
		if err != nil {
			return err
		}
		d.add(judgeOwnVindex(table.Name, found)...)
		lacking := slices.DeleteFunc(slices.Clone(table.Columns), func(name string) bool { return found.Column(name) != nil })
		if len(lacking) > 0 {
			d.add(finding{"tables", problem, table.Name + " lacks the columns " + strings.Join(lacking, ", "),
				"Run `" + migrate + "`. If nothing is pending, the table was altered: compare it with `rowlatch migrate sql`."})
		}
		if found.Engine != "" {
			d.add(finding{"tables", problem, table.Name + " has the engine " + found.Engine + ", which has no transactions or row locks",
				"ALTER TABLE " + found.Dialect.Quote(d.ownSchema, table.Name) + " ENGINE = InnoDB;"})
		}
		grants, err := d.checkGrants(ctx, d.ownSchema, table.Name, found, schema.Privileges(table.Name))
		if err != nil {
			return err
		}
		if use := soleUse[table.Name]; use != "" && len(grants) > 0 {
			grants[0].Status, grants[0].Detail = warning, grants[0].Detail+", which "+use+" need"
		}
		denied = append(denied, grants...)
	}
	if len(absent) > 0 {
		d.add(absence(absent, migrate))
	}
	if len(d.findings) == before {
		d.add(finding{"tables", fine, fmt.Sprintf("all %d of rowlatch's tables are there", len(tables)), ""})
	}
	if len(denied) == 0 && len(absent) == 0 {
		denied = []finding{{"grants", fine, "this account can use rowlatch's tables", ""}}
	}
	d.add(denied...)
	return nil
}

// absence is the finding for those of rowlatch's tables that the account does not see.
func absence(tables []string, migrate string) finding {
	severity, uses := warning, []string(nil)
	for _, name := range tables {
		if soleUse[name] == "" {
			severity, uses = problem, []string{"leases, idempotency, state history, rate limits", "scheduled jobs"}
			break
		}
		uses = append(uses, soleUse[name])
	}
	return finding{"tables", severity, "missing, or hidden from this account: " + strings.Join(tables, ", "),
		"Run `" + migrate + "` as an account with DDL rights, and grant what docs/operations.md lists. Only " + strings.Join(uses, " and ") + " need them."}
}

// checkUserTable only warns of a missing token column unless the user named it:
// most tables need none.
func (d *doctor) checkUserTable(ctx context.Context, wanted schema.Addition, needsToken bool) error {
	t := wanted.Table
	check := "table " + qualified(t.Schema, t.Name)
	found, err := catalog.Read(ctx, d.handle(), t.Schema, t.Name)
	if errors.Is(err, catalog.ErrNoTable) {
		d.add(finding{check, problem, err.Error(), "Check its name, case and schema, and grant SELECT and UPDATE on it."})
		return nil
	}
	if err != nil {
		return err
	}
	before := len(d.findings)
	d.add(judgeRoute(check, t, found)...)
	present := wanted
	present.Columns, present.Trigger = nil, false
	for _, name := range wanted.Columns {
		switch {
		case found.Column(name) != nil:
			present.Columns = append(present.Columns, name)
		case name == t.Version:
			d.add(finding{check, problem, "no version column " + showName(name),
				"Run `" + addColumnsLine(t, "--no-token --version-column", name) + "`, or name yours with --version-column."})
		default:
			f := finding{check, warning, "no token column " + showName(name) + ", which fencedwrite needs",
				"Run `" + addColumnsLine(t, "--no-version --token-column", name) + "`, or pass --no-token."}
			if needsToken {
				f.Status = problem
			}
			d.add(f)
		}
	}
	if missing, err := wanted.Missing(found); err == nil && missing.Trigger {
		d.add(finding{check, problem, "the version trigger is missing, or hidden from this account",
			"Run `" + addColumnsLine(t, "--no-token --trigger --version-column", t.Version) + "`."})
	}
	for _, p := range present.Verify(found) {
		d.add(finding{check, problem, p.Error(), "Alter the table, or describe it with --key, --version-column and --token-column."})
	}
	if len(d.findings) == before {
		d.add(finding{check, fine, "its key and columns are in order", ""})
	}
	if found.Unseen == shape.NoGrant {
		account, err := d.account(ctx)
		if err != nil {
			return err
		}
		d.add(finding{check, warning, "this account cannot see the table's triggers, so rowlatch assumes that there are some: " +
			"each write of an optimistic.Store is read back in a transaction, which takes four statements in place of one, " +
			"and a grouped Apply shares its commit but not its statements",
			"GRANT TRIGGER ON " + found.Dialect.Quote(t.Schema, t.Name) + " TO " + account + "; this also lets the account create and drop them."})
	}
	denied, err := d.checkGrants(ctx, t.Schema, t.Name, found, []string{"SELECT", "UPDATE"})
	d.add(denied...)
	return err
}

func addColumnsLine(t stmt.Table, flags, column string) string {
	table := shellWord(qualified(t.Schema, t.Name))
	if strings.Contains(t.Schema+t.Name, ".") {
		table = shellWord(t.Name) + " --table-schema " + shellWord(t.Schema)
	}
	return "rowlatch add-columns " + table + " " + flags + " " + shellWord(column)
}

// shellWord quotes a name within a command that people will paste.
func shellWord(word string) string {
	if word != "" && strings.Trim(strings.ToLower(word), "abcdefghijklmnopqrstuvwxyz0123456789_.-") == "" {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}
