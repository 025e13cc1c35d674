package catalog

import (
	"context"
	"slices"

	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/dialect"
	"github.com/rowlatch/rowlatch/internal/shape"
)

// Match is what a duplicate's error and the catalog together say of the key that was hit.
// What they leave open is empty.
type Match struct {
	shape.Key
	// Own is set if the error names a key of the table, or of one that holds its rows.
	Own bool
	// Loose is set if it would say the same of another table's key, which a trigger may have hit.
	Loose bool
	// Other is set if it names a table that holds none of the table's rows, such as one that a cascade has reached.
	Other bool
}

// Violated finds the key of t that the duplicate error err is about. An index may have been added, renamed or
// replaced since t was read, so unless the error itself bears t out, the keys are read again through h.
// h is nil where no statement can be sent. With an error, the Match is what is known without that read.
func Violated(ctx context.Context, h *conn.Handle, t *shape.Table, err error) (Match, error) {
	if h != nil {
		h = h.Unhooked()
	}
	return dialect.Pick(t.Dialect, violatedPostgres, violatedMySQL, violatedSQLite)(ctx, h, t, dialect.ViolationOf(err))
}

// matching returns what the keys that an error could mean have in common.
func matching(bases []shape.Base, meant func(shape.Key) bool) (m Match) {
	for _, b := range bases {
		for _, k := range b.Keys {
			if !meant(k) {
				continue
			}
			if k = b.Show(k); !m.Own {
				m.Key, m.Own = k, true
			}
			if k.Name != m.Name {
				m.Name = ""
			}
			if !slices.Equal(k.Columns, m.Columns) {
				m.Columns = nil
			}
		}
	}
	return m
}

// appendNew appends name unless names has it.
func appendNew(names []string, name string) []string {
	if slices.Contains(names, name) {
		return names
	}
	return append(names, name)
}
