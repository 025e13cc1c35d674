package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/rowlatch/rowlatch/internal/schema"
)

// status is how much a finding matters.
type status string

const (
	fine    status = "ok"
	warning status = "warning" // a mechanism is unavailable, or a guarantee is weaker
	problem status = "problem" // calls will fail, or data is at risk
)

type finding struct {
	Check  string `json:"check"`
	Status status `json:"status"`
	Detail string `json:"detail"`
	Fix    string `json:"fix,omitempty"`
}

// doctor gathers findings. It only reads.
type doctor struct {
	*database
	ownSchema string
	findings  []finding
}

func (d *doctor) add(findings ...finding) { d.findings = append(d.findings, findings...) }

// try turns a check that could not be made into a finding, so that the others still run.
func (d *doctor) try(check string, err error) {
	if err != nil {
		d.add(finding{check, problem, "could not be checked: " + plainMessage(err.Error()),
			"Run doctor again, as an account that may read the catalog."})
	}
}

func (a *app) doctorCommand() *cobra.Command {
	var flags tableFlags
	var tables []string
	var strict bool
	cmd := a.reporting(&cobra.Command{
		Use:   "doctor",
		Short: "Check the server, the tables and the grants",
		Long: `Check the server's version and settings, the way to it, rowlatch's tables and this
account's grants, and say what to do about each finding. It changes nothing.

Run it with the DSN that your service uses. It exits with 1 if it finds a problem.`,
		Example: `  rowlatch doctor
  rowlatch doctor --table accounts --table billing.invoices
  rowlatch doctor --table stock --key shop,sku --no-token --json`,
		Args: arguments(0, 0),
		RunE: action(func(cmd *cobra.Command, _ []string) error {
			source, err := a.source(cmd)
			if err != nil {
				return err
			}
			wanted := make([]schema.Addition, len(tables))
			for i, name := range tables {
				if wanted[i], err = flags.addition(source.Dialect, flags.table(cmd, name)); err != nil {
					return err
				}
			}
			return a.using(cmd, func(ctx context.Context, db *database) error {
				d := &doctor{database: db, ownSchema: a.schema}
				d.try("server", d.checkServer(ctx))
				d.try("keyspace", d.checkKeyspace(ctx))
				d.try("tables", d.checkOwnTables(ctx))
				for i, name := range tables {
					d.try("table "+name, d.checkUserTable(ctx, wanted[i], cmd.Flags().Changed("token-column")))
				}
				if ctx.Err() != nil {
					return ctx.Err()
				}
				return a.printFindings(d, strict)
			})
		}),
	})
	cmd.Flags().StringArrayVar(&tables, "table", nil, "also check this `TABLE` or SCHEMA.TABLE of yours; may be repeated")
	cmd.Flags().BoolVar(&strict, "strict", false, "exit with 1 on a warning too")
	flags.addTableFlags(cmd, "expect the version trigger")
	return cmd
}

func (a *app) printFindings(d *doctor, strict bool) error {
	place := d.String()
	counts := map[status]int{}
	var text strings.Builder
	text.WriteString(line("%s", place))
	for _, f := range d.findings {
		counts[f.Status]++
		text.WriteString(line("%-8s %s: %s", f.Status, f.Check, f.Detail))
		if f.Fix != "" {
			text.WriteString(line("%-8s -> %s", "", f.Fix))
		}
	}
	fmt.Fprintf(&text, "Problems: %d. Warnings: %d.\n", counts[problem], counts[warning])
	healthy := counts[problem] == 0 && (!strict || counts[warning] == 0)
	err := a.report(struct {
		Database string    `json:"database"`
		OK       bool      `json:"ok"`
		Findings []finding `json:"findings"`
	}{place, healthy, d.findings}, text.String())
	if err == nil && !healthy {
		return &exitError{code: exitNo}
	}
	return err
}
