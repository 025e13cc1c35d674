package catalog

import (
	"context"
	"regexp"
	"slices"
	"strings"

	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/dialect"
	"github.com/rowlatch/rowlatch/internal/shape"
	"github.com/rowlatch/rowlatch/internal/stmt"
)

// sqliteTable is a table that has been found in one of a connection's databases.
type sqliteTable struct {
	name
	kind       string
	definition string // its own and those of its indexes and triggers
}

// locateSQLite knows a table by its definition, so that any change to that is seen at once.
func locateSQLite(ctx context.Context, h *conn.Handle, n name) (place, error) {
	s := sqliteTable{name: n}
	q := stmt.Text(`SELECT l.schema, l.type FROM pragma_table_list(?1) l JOIN pragma_database_list d ON d.name = l.schema
		WHERE ?2 = '' OR l.schema = ?2 COLLATE NOCASE ORDER BY d.name <> 'temp', d.seq LIMIT 1`, n.table, n.schema)
	if rows, err := h.Read(ctx, q, conn.Into(&s.schema, &s.kind)); err != nil {
		return place{}, err
	} else if rows == 0 {
		return place{}, ErrNoTable
	}
	identity := "(SELECT group_concat(sql, ';') FROM " + strings.ReplaceAll(s.objects(), "{", "{{") + " WHERE tbl_name = {v} COLLATE NOCASE)"
	if _, err := h.Read(ctx, stmt.New(n.dialect).SQL("SELECT ").Fill(identity, "", n.table).Query(), conn.Into(&s.definition)); err != nil {
		return place{}, err
	}
	return place{s.schema + " " + s.definition, "", func(ctx context.Context, h *conn.Handle, _ func() error) (*shape.Table, error) {
		t, err := s.describe(ctx, h)
		if err == nil {
			t.Pin.Test, t.Pin.Args = identity+" = {v}", []any{n.table, s.definition}
		}
		return t, err
	}}, nil
}

func (s sqliteTable) objects() string { return s.dialect.Quote(s.schema, "sqlite_master") }

var (
	ownConflicts  = regexp.MustCompile(`(?i)\bON\s+CONFLICT\s+(REPLACE|IGNORE|FAIL)\b`)
	autoincrement = regexp.MustCompile(`(?i)\bPRIMARY\s+KEY\b[^,]*\bAUTOINCREMENT\b`)
	withoutRowid  = regexp.MustCompile(`(?i)\bWITHOUT\s+ROWID\b`)
	// inert matches comments, strings and quoted names.
	inert        = regexp.MustCompile(`(?s)--[^\n]*|/\*.*?\*/|'[^']*'|"[^"]*"|\[.*?\]|` + quotedName)
	triggerEvent = regexp.MustCompile(`(?i)\s(INSERT|UPDATE|DELETE)\s+(ON|OF)\s`)
)

func (s sqliteTable) describe(ctx context.Context, h *conn.Handle) (*shape.Table, error) {
	t := &shape.Table{Dialect: s.dialect, View: s.kind == "view", NoReturning: s.kind != "table"}
	definitions := map[string]string{} // of its indexes
	var own string                     // the table's definition alone
	q := stmt.Text("SELECT type, name, COALESCE(sql, '') FROM "+s.objects()+" WHERE tbl_name = ?1 COLLATE NOCASE"+
		" UNION SELECT type, name, sql FROM sqlite_temp_master WHERE type = 'trigger' AND tbl_name = ?1 COLLATE NOCASE", s.table)
	_, err := h.Read(ctx, q, func(r conn.Row) error {
		var kind string
		g := shape.Trigger{Own: true, Events: shape.Insert | shape.Update | shape.Delete, Effects: shape.Alters | shape.Follows | shape.Skips}
		err := r.Scan(&kind, &g.Name, &g.Source)
		if kind != "trigger" {
			if kind != "index" {
				own = g.Source
			}
			definitions[g.Name] = g.Source
			return err
		}
		if m := triggerEvent.FindStringSubmatch(inert.ReplaceAllString(g.Source, " ")); m != nil {
			g.Events = map[string]shape.Event{"INSERT": shape.Insert, "UPDATE": shape.Update, "DELETE": shape.Delete}[strings.ToUpper(m[1])]
		}
		if t.View {
			g.Effects |= shape.Replaces | shape.Rewrites
		}
		t.Triggers = append(t.Triggers, g)
		return err
	})
	if err != nil {
		return nil, err
	}
	q = stmt.Text("SELECT 1 FROM " + s.objects() + " WHERE type = 'table' AND sql LIKE '%INITIALLY%DEFERRED%' LIMIT 1")
	if n, err := h.Read(ctx, q, conn.Into(new(int64))); err != nil {
		return nil, err
	} else if n > 0 {
		t.Deferral = shape.Untestable
	}
	if ownConflicts.MatchString(own) {
		t.Pin.Hint = s.dialect.Abort
	}
	key, err := s.readColumns(ctx, h, t, own)
	if err != nil {
		return nil, err
	}
	indexed, err := s.readIndexes(ctx, h, t, own)
	if !t.View && !withoutRowid.MatchString(own) {
		for _, name := range []string{"rowid", "oid", "_rowid_"} {
			if t.Column(name) == nil {
				t.System = append(t.System, &shape.Column{Dialect: s.dialect, Name: name, Type: "integer", Class: shape.Integer, Size: 64, Serial: true, HasDefault: true})
				t.Indexes = append(t.Indexes, shape.Index{Columns: []string{name}})
			}
		}
	}
	if len(key) == 1 && !indexed && s.kind == "table" { // it is the rowid, which comes back after a delete unless it is AUTOINCREMENT
		key[0].Serial, key[0].HasDefault, key[0].Nullable, key[0].Fresh = true, true, false, autoincrement.MatchString(own)
		t.Indexes = slices.Insert(t.Indexes, 0, shape.Index{Columns: []string{key[0].Name}})
	}
	t.Bases = []shape.Base{s.base(t, definitions)}
	return t, err
}

// readColumns returns those of the primary key.
func (s sqliteTable) readColumns(ctx context.Context, h *conn.Handle, t *shape.Table, definition string) (key []*shape.Column, err error) {
	q := stmt.Text(`SELECT name, lower(type), NOT "notnull", COALESCE(dflt_value, ''), pk > 0, hidden IN (2, 3) FROM pragma_table_xinfo(?, ?)`, s.table, s.schema)
	_, err = h.Read(ctx, q, func(r conn.Row) error {
		c, inKey := &shape.Column{Dialect: s.dialect, Scale: shape.Unscaled}, false
		err := r.Scan(&c.Name, &c.Type, &c.Nullable, &c.Default, &inKey, &c.Generated)
		c.HasDefault, c.Fresh = c.Default != "" && !strings.EqualFold(c.Default, "NULL"), strings.Contains(strings.ToLower(c.Default), "randomblob(")
		c.Comment = sqliteComment(definition, s.dialect, c.Name)
		classifySQLite(c)
		c.Document = regexp.MustCompile(`(?i)json_valid\(\W?` + regexp.QuoteMeta(c.Name) + `\W`).MatchString(definition)
		if t.Columns = append(t.Columns, c); inKey {
			key = append(key, c)
		}
		return err
	})
	return key, err
}

// sqliteComment finds the comment in the definition of a column that rowlatch has added. SQLite has no other.
func sqliteComment(definition string, d *dialect.Dialect, column string) string {
	_, rest, found := strings.Cut(definition, ", "+d.Quote("", column)+" INTEGER /* ")
	if comment, _, closed := strings.Cut(rest, " */"); found && closed {
		return comment
	}
	return ""
}

// readIndexes reports whether one of them is the primary key's.
func (s sqliteTable) readIndexes(ctx context.Context, h *conn.Handle, t *shape.Table, definition string) (primary bool, err error) {
	collates := strings.Contains(strings.ToUpper(definition), "COLLATE")
	q := stmt.Text(`SELECT l.name, l.origin, l.partial, COALESCE(i.name, ''), i.coll FROM pragma_index_list(?1, ?2) l, pragma_index_xinfo(l.name, ?2) i
		WHERE l."unique" AND i.key ORDER BY l.name, i.seqno`, s.table, s.schema)
	_, err = h.Read(ctx, q, func(r conn.Row) error {
		var x shape.Index
		var origin, column, collation string
		err := r.Scan(&x.Name, &origin, &x.Partial, &column, &collation)
		if n := len(t.Indexes); n == 0 || t.Indexes[n-1].Name != x.Name {
			t.Indexes = append(t.Indexes, x)
		}
		last := &t.Indexes[len(t.Indexes)-1]
		last.Columns, primary = append(last.Columns, column), primary || origin == "pk"
		// No pragma gives a column's own collation, which may take more values for equal than the index's does.
		if collates && strings.EqualFold(collation, "BINARY") && column != "" {
			last.Partial = last.Partial || regexp.MustCompile(`(?i)[(,]\s*\W?`+regexp.QuoteMeta(column)+`\W[^,]*\bCOLLATE\s+\W?(NOCASE|RTRIM)`).MatchString(definition)
		}
		return err
	})
	return primary, err
}

var sqliteDecimal = regexp.MustCompile(`^(decimal|numeric|number|money)\b`)

var sqliteInteger = regexp.MustCompile(`^(unsigned )?(tiny|small|medium|big ?)?int(eger|[248])?\b`)

// classifySQLite goes by the declared type, much as SQLite finds a column's affinity.
func classifySQLite(c *shape.Column) {
	has := func(parts ...string) bool {
		return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(c.Type, part) })
	}
	switch c.Class = shape.Dynamic; {
	case sqliteInteger.MatchString(c.Type):
		c.Class, c.Size = shape.Integer, 64
	case has("int"):
	case has("char", "clob", "text"):
		c.Class = shape.Text
	case has("binary(16)", "blob(16)"):
		c.Class, c.Size = shape.Binary, 16
	case has("real", "float", "double"):
		c.Class, c.Size = shape.Float, 64
	case sqliteDecimal.MatchString(c.Type):
		c.Class = shape.Decimal
	case has("date", "time"):
		c.Timed = true
	}
}
