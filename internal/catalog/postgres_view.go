package catalog

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/rowlatch/rowlatch/internal/shape"
)

// These match parts of the tree in which PostgreSQL keeps a view's query.
var (
	// origin is a result that is a table's column as it is.
	origin = regexp.MustCompile(`:resno (\d+) :resname (?:\\.|\S)+ :ressortgroupref \d+ :resorigtbl (\d+) :resorigcol (\d+)`)
	// relation is a table that it reads.
	relation = regexp.MustCompile(`:rtekind 0 :relid (\d+) `)
	// unlockable is what FOR UPDATE refuses or does not reach into: a UNION, a WITH, an outer join or a grouping.
	unlockable = regexp.MustCompile(`:setOperations \{|:rtekind 6 |:jointype [1-3] |:has(Aggs|WindowFuncs|TargetSRFs) true|:(group|distinct)Clause \(`)
	brace      = regexp.MustCompile(`\\.|\{SUBLINK|\{AGGREF|[{}]`)
)

// withoutSubqueries removes from a tree the queries and aggregates within expressions, which no write or lock reaches.
func withoutSubqueries(tree string) string {
	var kept strings.Builder
	depth, from := 0, 0
	for _, at := range brace.FindAllStringIndex(tree, -1) {
		switch token := tree[at[0]:at[1]]; {
		case depth == 0 && len(token) > 2:
			kept.WriteString(tree[from:at[0]])
			depth++
		case depth > 0 && token[0] == '{':
			depth++
		case depth > 0 && token == "}":
			depth, from = depth-1, at[1]
		}
	}
	return kept.String() + tree[from:]
}

// follow gives the view t, whose number is oid, what it gets from its tables.
func (found *postgresTable) follow(t *shape.Table, oid string, describe func(oid string) (*shape.Table, string, error)) error {
	tree, sources := withoutSubqueries(found.Tree), map[string][]string{}
	for _, m := range origin.FindAllStringSubmatch(tree, -1) {
		sources[m[1]] = m[2:] // the outermost query comes last
	}
	seen := []string{oid}
	for _, m := range relation.FindAllStringSubmatch(tree, -1) {
		if slices.Contains(seen, m[1]) {
			continue
		}
		seen = append(seen, m[1])
		base, lockable, err := describe(m[1])
		if err != nil {
			return err
		}
		shows := map[string]string{} // by the table's column
		underlie(t, base, func(c *shape.Column) *shape.Column {
			s := sources[strconv.Itoa(c.Number)]
			i := slices.IndexFunc(base.Columns, func(b *shape.Column) bool { return s != nil && s[0] == m[1] && s[1] == strconv.Itoa(b.Number) })
			if i < 0 {
				return nil
			}
			c.Source, c.SourceTable, shows[base.Columns[i].Name] = base.Columns[i].Name, lockable, c.Name
			if base.View {
				c.Source, c.SourceTable = base.Columns[i].Source, base.Columns[i].SourceTable
			}
			return base.Columns[i]
		})
		// A view that the server can update by itself has one row for each of its one table's.
		for _, x := range base.Indexes {
			if found.Writable && len(found.Rules) == 0 && base.Covers(x, func(name string) bool { return shows[name] != "" }) {
				x.Columns = slices.Clone(x.Columns)
				for i, name := range x.Columns {
					x.Columns[i] = shows[name]
				}
				t.Indexes = append(t.Indexes, x)
			}
		}
	}
	t.Subqueries = t.Subqueries || len(tree) < len(found.Tree)
	t.Unlockable = t.Unlockable || len(seen) == 1 || unlockable.MatchString(tree)
	return nil
}
