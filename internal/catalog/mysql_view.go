package catalog

import (
	"cmp"
	"context"
	"regexp"
	"strings"

	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/shape"
	"github.com/rowlatch/rowlatch/internal/stmt"
)

const quotedName = "`((?:[^`]|``)+)`"

var (
	// viewBase and viewColumn match parts of a view's definition, which the server writes out in full.
	viewBase   = regexp.MustCompile(`(?i)(?:from|join) \(*` + quotedName + `\.` + quotedName + `(?: ` + quotedName + `)?`)
	viewColumn = regexp.MustCompile(`[ ,](?:` + quotedName + `\.)?` + quotedName + `\.` + quotedName + ` AS ` + quotedName)
)

// readView follows a view to its tables, as far as the account may see them.
func (s mysqlSession) readView(ctx context.Context, h *conn.Handle, t *shape.Table, database, view string, depth int) error {
	var definition, updatable string
	q := stmt.Text("SELECT COALESCE(view_definition, ''), is_updatable FROM information_schema.views WHERE table_schema = ? AND table_name = ?", database, view)
	if _, err := h.Read(ctx, q, conn.Into(&definition, &updatable)); err != nil {
		return err
	}
	t.Unlockable = updatable == "NO" && !outerJoin(ctx, h, definition, database, view)
	for _, c := range t.Columns {
		c.MaybeSerial = c.Class == shape.Integer && !c.Nullable && c.Default == ""
	}
	unquote := strings.NewReplacer("``", "`").Replace
	bases := viewBase.FindAllStringSubmatch(definition, -1)
	if len(bases) == 0 || depth == maxViews {
		t.Unseen = shape.Beneath
		return nil
	}
	for _, m := range bases {
		in := unquote(m[1])
		if s.routed { // the definition has the shard's own name for the keyspace
			in = database
		}
		base, err := s.describe(ctx, h, in, unquote(m[2]), depth+1)
		if hidden(err) == ErrNoTable { //nolint:errorlint // hidden returns that very value
			t.Unseen = shape.Beneath
			continue
		} else if err != nil {
			return err
		}
		underlie(t, base, func(c *shape.Column) *shape.Column {
			for _, shown := range viewColumn.FindAllStringSubmatch(definition, -1) {
				if shown[2] == cmp.Or(m[3], m[2]) && unquote(shown[4]) == c.Name {
					return base.Column(unquote(shown[3]))
				}
			}
			return nil
		})
	}
	return nil
}

// outerJoin reports whether a view cannot be updated only because it has an outer join, through which rows are still locked.
func outerJoin(ctx context.Context, h *conn.Handle, definition, database, view string) bool {
	if !strings.Contains(definition, " left join ") {
		return false
	}
	var plan string
	_, err := h.Read(ctx, stmt.Text("EXPLAIN FORMAT=JSON SELECT * FROM "+h.Dialect().Quote(database, view)), conn.Into(&plan))
	return err == nil && !strings.Contains(plan, `"materialized`)
}
