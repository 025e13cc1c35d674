package catalog

import (
	"context"
	"encoding/json"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/dialect"
	"github.com/rowlatch/rowlatch/internal/shape"
	"github.com/rowlatch/rowlatch/internal/stmt"
)

// postgresBases is what [postgresBasesSQL] gives.
type postgresBases []struct {
	Schema, Name string
	Keys         []postgresKey
}

type postgresKey struct {
	Name, Oid, Parent string
	Parts             []int // the numbers of its columns, and 0 for an expression
	Count             int   // how many of those are the key's, and not only included
	Tree              string
	Names             map[string]string // of the table's columns, by their numbers
}

// postgresBasesSQL lists the tables in the array family, in its order.
const postgresBasesSQL = `ARRAY(SELECT json_build_object('Name', b.relname, 'Schema', (SELECT n.nspname FROM pg_namespace n WHERE n.oid = b.relnamespace),
		'Keys', ARRAY(SELECT json_build_object('Name', (SELECT x.relname FROM pg_class x WHERE x.oid = i.indexrelid), 'Oid', i.indexrelid::text,
				'Parent', (SELECT h.inhparent::text FROM pg_inherits h WHERE h.inhrelid = i.indexrelid),
				'Parts', i.indkey::int2[], 'Count', i.indnkeyatts, 'Tree', i.indexprs::text,
				'Names', (SELECT json_object_agg(a.attnum, a.attname) FROM pg_attribute a
					WHERE a.attrelid = b.oid AND (a.attnum = ANY (i.indkey) OR i.indexprs IS NOT NULL)))
			FROM pg_index i WHERE i.indrelid = b.oid AND (i.indisunique OR i.indisexclusion) ORDER BY i.indexrelid))
		FROM unnest(family) WITH ORDINALITY AS m(oid, place) JOIN pg_class b ON b.oid = m.oid ORDER BY m.place)`

// postgresLineage lists a table and then its ancestors. It goes by the catalog's rows, since to look a name up needs a grant on its schema.
const postgresLineage = `SELECT to_json(` + postgresBasesSQL + `)::text FROM (SELECT ARRAY(WITH RECURSIVE up(oid) AS (
		SELECT c.oid FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace WHERE n.nspname = $1::text::name AND c.relname = $2::text::name
		UNION SELECT h.inhparent FROM up JOIN pg_inherits h ON h.inhrelid = up.oid)
	SELECT oid FROM up) OFFSET 0) AS f(family)`

func (found postgresBases) bases() (all []shape.Base) {
	byOid := map[string]postgresKey{}
	for _, b := range found {
		for _, k := range b.Keys {
			byOid[k.Oid] = k
		}
	}
	for _, b := range found {
		base := shape.Base{Schema: b.Schema, Name: b.Name}
		for _, k := range b.Keys {
			top := k
			for byOid[top.Parent].Oid != "" {
				top = byOid[top.Parent]
			}
			base.Keys = append(base.Keys, shape.Key{Name: top.Name, Label: k.Name, Columns: k.columns()})
		}
		all = append(all, base)
	}
	return all
}

// pin gives the indexes of the first table, which is t, their [shape.Index.Current].
func (found postgresBases) pin(t *shape.Table) {
	for _, k := range found[0].Keys {
		if i := slices.IndexFunc(t.Indexes, func(x shape.Index) bool { return x.Name == k.Name && !x.Partial }); i >= 0 {
			t.Indexes[i].Current = "to_regclass(" + postgresString(t.Dialect.Quote(t.Schema, k.Name)) + ") = " + k.Oid + "::oid" +
				" AND current_setting('transaction_isolation') = 'read committed'"
		}
	}
}

// variable matches the nesting of the tree in which PostgreSQL keeps an index's expressions, and the columns in it.
var variable = regexp.MustCompile(`\\.|[{}]|:varattno (\d+)`)

func (k postgresKey) columns() (columns []string) {
	tree := variable.FindAllStringSubmatch(k.Tree, -1)
	for _, part := range k.Parts[:min(k.Count, len(k.Parts))] {
		if part != 0 {
			columns = appendNew(columns, k.Names[strconv.Itoa(part)])
		}
		for depth, within := 0, part == 0; within && len(tree) > 0; tree = tree[1:] {
			switch m := tree[0]; {
			case m[0] == "{":
				depth++
			case m[0] == "}":
				depth--
				within = depth > 0
			case m[1] != "":
				columns = appendNew(columns, k.Names[m[1]])
			}
		}
	}
	if slices.Contains(columns, "") { // an expression reads the whole row
		return nil
	}
	return columns
}

func violatedPostgres(ctx context.Context, h *conn.Handle, t *shape.Table, v dialect.Violation) (Match, error) {
	if v.Table == "" { // the driver keeps only the message, or a trigger has raised the error
		m := matching(t.Bases, func(k shape.Key) bool { return k.Label == v.Constraint || strings.Contains(v.Text, `"`+k.Label+`"`) })
		m.Loose = true
		return m, nil
	}
	base, known := findBase(t.Bases, v.Schema, v.Table)
	key, listed := findKey(base, v.Constraint)
	// Row security and grants on single columns withhold the detail. What comes before its brackets depends on the language.
	parts := keyParts(v.Detail[max(strings.Index(v.Detail, "("), 0):])
	agrees := listed && slices.Equal(key.Columns, columnsRead(parts, func(name string) string {
		if t.Column(name) == nil && !slices.Contains(key.Columns, name) {
			return ""
		}
		return name
	}))
	var err error
	if h != nil && (!agrees || parts == nil || key.Name != key.Label) {
		var now shape.Base
		var found bool
		if now, found, err = readBase(ctx, h, t, v); found {
			base, known = now, true
			key, listed = findKey(base, v.Constraint)
			agrees = listed
		}
	}
	if !known {
		// Unless the catalog was read, it may be a new partition. A view's table may have a new name.
		return Match{Other: v.Where != "" || !t.View && (h != nil && err == nil || !t.Partitioned && !t.Inherited)}, err
	}
	if !listed {
		key.Name = v.Constraint
	}
	if plain := plainColumns(parts); plain != nil || parts != nil && !agrees {
		key.Columns = plain
	}
	return Match{Key: base.Show(key), Own: true}, err
}

// readBase reads the table that v names as it is now, if that holds rows of t. It may be a new partition.
func readBase(ctx context.Context, h *conn.Handle, t *shape.Table, v dialect.Violation) (shape.Base, bool, error) {
	var text string
	var lineage postgresBases
	if _, err := h.Read(ctx, stmt.Text(postgresLineage, v.Schema, v.Table), conn.Into(&text)); err != nil {
		return shape.Base{}, false, err
	}
	if err := json.Unmarshal([]byte(text), &lineage); err != nil {
		return shape.Base{}, false, err
	}
	for n := len(lineage); n > 0; n-- {
		if top, known := findBase(t.Bases, lineage[n-1].Schema, lineage[n-1].Name); known {
			base := lineage[:n].bases()[0]
			base.Shown = top.Shown
			return base, true, nil
		}
	}
	return shape.Base{}, false, nil
}

func findBase(bases []shape.Base, schema, name string) (shape.Base, bool) {
	return find(bases, func(b shape.Base) bool { return b.Schema == schema && b.Name == name })
}

func findKey(b shape.Base, label string) (shape.Key, bool) {
	return find(b.Keys, func(k shape.Key) bool { return k.Label == label })
}

func find[T any](list []T, wanted func(T) bool) (first T, found bool) {
	if i := slices.IndexFunc(list, wanted); i >= 0 {
		return list[i], true
	}
	return first, false
}

// plainColumns returns the parts of a key if each is a column, and otherwise nil.
func plainColumns(parts []string) (columns []string) {
	for i, word := range parts {
		if i%2 == 0 && identifier(word) != "" {
			columns = appendNew(columns, identifier(word))
		} else if i%2 == 0 || word != "," {
			return nil
		}
	}
	return columns
}
