package main

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/dialect"
	"github.com/rowlatch/rowlatch/internal/schema"
)

// tableFlags describe a table of the user's, for add-columns and doctor.
type tableFlags struct {
	schema             string
	key                []string
	version, token     string
	noVersion, noToken bool
	trigger            bool
}

func (f *tableFlags) addTableFlags(cmd *cobra.Command, triggerUsage string) {
	flags := cmd.Flags()
	flags.StringVar(&f.schema, "table-schema", "", "the table's schema; with this flag a dot in TABLE is part of the name")
	flags.StringSliceVar(&f.key, "key", []string{"id"}, "the `columns` of the table's key")
	flags.StringVar(&f.version, "version-column", "version", "the `name` of the version column")
	flags.StringVar(&f.token, "token-column", "last_token", "the `name` of the fencing token's column")
	flags.BoolVar(&f.noVersion, "no-version", false, "leave out the version column")
	flags.BoolVar(&f.noToken, "no-token", false, "leave out the token column")
	flags.BoolVar(&f.trigger, "trigger", false, triggerUsage)
	cmd.MarkFlagsMutuallyExclusive("version-column", "no-version")
	cmd.MarkFlagsMutuallyExclusive("token-column", "no-token")
	cmd.MarkFlagsMutuallyExclusive("trigger", "no-version")
}

// table takes NAME or SCHEMA.NAME.
func (f *tableFlags) table(cmd *cobra.Command, name string) rowlatch.Table {
	t := rowlatch.Table{Schema: f.schema, Name: name}
	if in, rest, ok := strings.Cut(name, "."); ok && !cmd.Flags().Changed("table-schema") {
		t.Schema, t.Name = in, rest
	}
	for _, column := range f.key {
		t.Key = append(t.Key, strings.TrimSpace(column))
	}
	if !f.noVersion {
		t.Version = f.version
	}
	if !f.noToken {
		t.Token = f.token
	}
	return t
}

// addition returns all that t should have, or a usage error.
func (f *tableFlags) addition(d rowlatch.Dialect, t rowlatch.Table) (schema.Addition, error) {
	addition, err := schema.NewAddition(dialect.Of(d), t, f.trigger)
	if err != nil {
		return addition, &exitError{exitUsage, err}
	}
	return addition, nil
}

func qualified(schema, name string) string {
	if schema == "" {
		return name
	}
	return schema + "." + name
}
