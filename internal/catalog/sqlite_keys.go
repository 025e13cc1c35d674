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

// base returns t with its keys. definitions has those of its indexes, by their names.
// SQLite's errors call a key by its columns, and by its name only if it has an expression.
func (s sqliteTable) base(t *shape.Table, definitions map[string]string) shape.Base {
	b := shape.Base{Schema: s.schema, Name: s.table}
	for _, x := range t.Indexes {
		k := shape.Key{Name: x.Name, Label: s.table + "." + strings.Join(x.Columns, ", "+s.table+"."), Columns: x.Columns}
		if slices.Contains(x.Columns, "") {
			k.Label = "index '" + strings.ReplaceAll(x.Name, "'", "''") + "'"
			k.Columns = columnsRead(keyParts(definitions[x.Name]), func(name string) string {
				if c := t.Column(name); c != nil {
					return c.Name
				}
				return ""
			})
		}
		b.Keys = append(b.Keys, k)
	}
	return b
}

// sqliteDuplicate matches the label in a duplicate's error. One driver adds the code.
var sqliteDuplicate = regexp.MustCompile(`(?s)UNIQUE constraint failed: (.*?)(?: \((?:1555|2067|2579)\))?$`)

// violatedSQLite can trust a table's description, which the statement has tested. A view's says nothing of its tables.
func violatedSQLite(ctx context.Context, h *conn.Handle, t *shape.Table, v dialect.Violation) (m Match, err error) {
	label, bases := sqliteDuplicate.FindStringSubmatch(v.Text), t.Bases
	if label == nil {
		return m, nil
	}
	if t.View && h != nil {
		bases, err = sqliteTable{name: name{t.Dialect, bases[0].Schema, bases[0].Name}}.beneath(ctx, h, 0)
	}
	m = matching(bases, func(k shape.Key) bool { return strings.EqualFold(k.Label, label[1]) })
	// A rowid is in no index, and is called by its table's name too.
	m.Other = !m.Own && !t.View && !slices.ContainsFunc(bases, func(b shape.Base) bool {
		return strings.HasPrefix(strings.ToLower(label[1]), strings.ToLower(b.Name)+".")
	})
	return m, err
}

// beneath returns the tables that the view s reads.
func (s sqliteTable) beneath(ctx context.Context, h *conn.Handle, depth int) (bases []shape.Base, _ error) {
	var read []sqliteTable
	q := stmt.Text("SELECT o.name, o.type, v.sql FROM "+s.objects()+" o, "+s.objects()+" v WHERE v.type = 'view' AND v.name = ?1 COLLATE NOCASE"+
		" AND o.type IN ('table', 'view') AND o.name <> v.name AND instr(lower(v.sql), lower(o.name))", s.table)
	_, err := h.Read(ctx, q, func(r conn.Row) error {
		other, query := s, ""
		err := r.Scan(&other.table, &other.kind, &query)
		if slices.ContainsFunc(lexemes(query), func(word string) bool { return strings.EqualFold(identifier(word), other.table) }) {
			read = append(read, other)
		}
		return err
	})
	for i := 0; i < len(read) && err == nil && depth < maxViews; i++ {
		t := &shape.Table{}
		if read[i].kind == "view" {
			t.Bases, err = read[i].beneath(ctx, h, depth+1)
		} else {
			t, err = read[i].describe(ctx, h)
		}
		if err == nil {
			bases = append(bases, t.Bases...)
		}
	}
	return bases, err
}
