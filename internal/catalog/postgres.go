package catalog

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"hash/fnv"
	"strings"
	"time"

	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/dialect"
	"github.com/rowlatch/rowlatch/internal/shape"
	"github.com/rowlatch/rowlatch/internal/stmt"
)

func locatePostgres(ctx context.Context, h *conn.Handle, n name) (place, error) {
	const started = "extract(epoch FROM pg_postmaster_start_time())" // which tells servers apart
	quoted, stray := n.dialect.Quote(n.schema, n.table), h.Home() == nil
	var oid, database, account, server string
	var zoned *time.Time // shows where the driver takes a timestamp to be
	q := stmt.Text("SELECT concat(to_regclass($1::text)::oid), current_database()::text, current_user::text, "+started+"::text, "+
		"CASE WHEN current_setting('DateStyle') LIKE 'ISO%' THEN '2000-01-01'::timestamp END", quoted)
	if _, err := h.Read(ctx, q, conn.Into(&oid, &database, &account, &server, &zoned)); err != nil {
		return place{}, err
	}
	if oid == "" {
		return place{}, ErrNoTable
	}
	if !stray {
		server = ""
	}
	zone := cmp.Or(zoned, &time.Time{}).Location()
	return place{strings.Join([]string{oid, server, zone.String(), database}, " "), account, func(ctx context.Context, h *conn.Handle, _ func() error) (*shape.Table, error) {
		t, _, err := describePostgres(ctx, h, oid, zone, 0)
		if err != nil {
			return nil, err
		}
		// As a literal, the name is looked up only when the statement's own table is, and the test then costs nothing.
		t.Pin.Test = postgresString(quoted) + "::regclass = " + oid + "::oid"
		if pool := cmp.Or(h.Origin(), h).Pool(); pool == nil || pool.Contextual() {
			t.Pin.Test += " AND current_database() = " + postgresString(database)
		} else if !t.Namesakes || n.schema != "" { // so it fails only once the table has been replaced
			t.Pin.Loud = "1 / (" + t.Pin.Test + ")::int = 1"
		}
		if stray {
			t.Pin.Test += " AND " + started + " = " + server
		}
		// A prepared statement keeps the types that it was first given. With them in its text, a table
		// that has changed gets a statement of its own.
		types := fnv.New32a()
		for _, c := range t.Columns {
			_, _ = fmt.Fprintln(types, c.Name, c.Type, c.Size, c.Scale, c.Identity) // a hash takes every write
		}
		tag := fmt.Sprintf(" /* %08x */", types.Sum32())
		if t.Pin.Test += tag; t.Pin.Loud != "" {
			t.Pin.Loud += tag
		}
		t.Namesakes = t.Namesakes && n.schema == "" || stray
		return t, nil
	}}, nil
}

// postgresString returns text as a literal that means the same under any setting, and has no brace.
func postgresString(text string) string { return "E'" + literalEscapes.Replace(text) + "'" }

var literalEscapes = strings.NewReplacer(`\`, `\134`, `'`, `\047`, `{`, `\173`)

// postgresTable is what [postgresQuery] gives.
type postgresTable struct {
	Schema, Kind                            string
	Inherited, Secured, Namesakes, Writable bool
	Tree                                    string // of a view's query
	Lockable                                string // its name, if it is a table whose rows the account may lock
	Policies                                []string
	Columns                                 []postgresColumn
	Indexes                                 []shape.Index
	Bases                                   postgresBases
	Constraints                             postgresConstraints
	Triggers                                []struct {
		Name, Source string
		Own, Enabled bool
		Type         int
	}
	Rules []struct {
		Name, Event string
		Instead     bool
	}
}

const postgresQuery = `SELECT json_build_object(
	'Schema', (SELECT n.nspname FROM pg_namespace n WHERE n.oid = c.relnamespace),
	'Kind', c.relkind, 'Secured', c.relrowsecurity, 'Inherited', c.relkind <> 'p' AND cardinality(family) > 1,
	'Namesakes', EXISTS (SELECT FROM pg_class o WHERE o.relname = c.relname AND o.oid <> c.oid),
	'Writable', CASE WHEN c.relkind = 'v' THEN pg_relation_is_updatable(c.oid, false) & 4 <> 0 END,
	'Tree', (SELECT w.ev_action::text FROM pg_rewrite w WHERE w.ev_class = c.oid AND w.ev_type = '1'),
	'Lockable', CASE WHEN c.relkind IN ('r', 'p') AND has_table_privilege(c.oid, 'UPDATE') AND has_table_privilege(c.oid, 'SELECT')
		THEN concat(c.relnamespace::regnamespace, '.', quote_ident(c.relname)) END,
	'Policies', ARRAY(SELECT p.polname FROM pg_policy p WHERE p.polrelid = c.oid ORDER BY 1),
	'Columns', ARRAY(SELECT json_build_object('Number', a.attnum, 'Name', a.attname, 'Oid', a.atttypid::text,
			'Type', format_type(t.oid, NULL), 'Short', t.typname, 'Category', t.typcategory,
			'Modifier', greatest(a.atttypmod, d1.typtypmod, d2.typtypmod, d3.typtypmod),
			'Required', a.attnotnull OR d1.typnotnull OR d2.typnotnull OR d3.typnotnull,
			'Default', CASE WHEN a.attgenerated = '' THEN COALESCE(pg_get_expr(e.adbin, e.adrelid), d1.typdefault) END,
			'Generated', a.attgenerated <> '', 'Identity', a.attidentity, 'Comment', col_description(c.oid, a.attnum),
			'Cycles', EXISTS (SELECT FROM pg_depend d JOIN pg_sequence s ON s.seqrelid = d.refobjid AND s.seqcycle
					WHERE d.classid = 'pg_attrdef'::regclass AND d.objid = e.oid)
				OR a.attidentity <> '' AND EXISTS (SELECT FROM pg_depend d JOIN pg_sequence s ON s.seqrelid = d.objid AND s.seqcycle
					WHERE d.refclassid = 'pg_class'::regclass AND d.refobjid = c.oid AND d.refobjsubid = a.attnum))
		FROM pg_attribute a
		JOIN pg_type d1 ON d1.oid = a.atttypid
		LEFT JOIN pg_type d2 ON d2.oid = d1.typbasetype
		LEFT JOIN pg_type d3 ON d3.oid = d2.typbasetype
		JOIN pg_type t ON t.oid = COALESCE(NULLIF(d3.typbasetype, 0), d3.oid, d2.oid, d1.oid)
		LEFT JOIN pg_attrdef e ON e.adrelid = c.oid AND e.adnum = a.attnum
		WHERE a.attrelid = c.oid AND NOT a.attisdropped ORDER BY a.attnum),
	'Indexes', ARRAY(SELECT json_build_object('Name', (SELECT x.relname FROM pg_class x WHERE x.oid = i.indexrelid), 'Deferred', NOT i.indimmediate,
			'Columns', CASE WHEN i.indrelid = c.oid THEN ARRAY(
				SELECT CASE WHEN i.indcollation[n] = a.attcollation OR (SELECT l.collisdeterministic FROM pg_collation l WHERE l.oid = a.attcollation)
					THEN a.attname ELSE '' END
				FROM generate_subscripts(i.indcollation, 1) n LEFT JOIN pg_attribute a ON a.attrelid = c.oid AND a.attnum = i.indkey[n]) END,
			'Partial', i.indrelid <> c.oid OR NOT i.indisvalid OR NOT i.indisunique OR i.indpred IS NOT NULL)
		FROM pg_index i WHERE i.indrelid = ANY (family) AND (i.indisunique OR i.indisexclusion) ORDER BY i.indexrelid),
	'Bases', ` + postgresBasesSQL + `,
	'Constraints', ` + postgresConstraintsSQL + `,
	'Triggers', ARRAY(SELECT json_build_object('Name', g.tgname, 'Own', g.tgrelid = c.oid, 'Type', g.tgtype, 'Enabled', g.tgenabled <> 'D',
			'Source', CASE WHEN g.tgrelid = c.oid THEN (SELECT p.prosrc FROM pg_proc p WHERE p.oid = g.tgfoid) END)
		FROM pg_trigger g WHERE g.tgrelid = ANY (family) AND NOT g.tgisinternal AND (g.tgrelid = c.oid OR g.tgparentid = 0) ORDER BY g.oid),
	'Rules', ARRAY(SELECT json_build_object('Name', w.rulename, 'Event', w.ev_type, 'Instead', w.is_instead)
		FROM pg_rewrite w WHERE w.ev_class = c.oid AND w.ev_type <> '1' AND w.ev_enabled <> 'D' ORDER BY w.oid)
)::text FROM pg_class c, (SELECT ARRAY(WITH RECURSIVE down(oid) AS (
		SELECT $1::text::oid UNION SELECT unnest(ARRAY(SELECT h.inhrelid FROM pg_inherits h WHERE h.inhparent = down.oid)) FROM down)
	SELECT oid FROM down) OFFSET 0) AS f(family)
WHERE c.oid = $1::text::oid`

// describePostgres also returns the table's name as SQL, if its rows can be locked.
func describePostgres(ctx context.Context, h *conn.Handle, oid string, zone *time.Location, depth int) (*shape.Table, string, error) {
	var text string
	var found postgresTable
	if n, err := h.Read(ctx, stmt.Text(postgresQuery, oid), conn.Into(&text)); err != nil {
		return nil, "", err
	} else if n == 0 {
		return nil, "", ErrNoTable
	}
	if err := json.Unmarshal([]byte(text), &found); err != nil {
		return nil, "", err
	}
	t := found.table(h.Dialect(), zone)
	if !t.View {
		return t, found.Lockable, nil
	}
	return t, "", found.follow(t, oid, func(base string) (*shape.Table, string, error) {
		if depth == maxViews {
			return &shape.Table{Unseen: shape.Beneath}, "", nil
		}
		return describePostgres(ctx, h, base, zone, depth+1)
	})
}

// The bits of pg_trigger.tgtype.
const (
	forEachRow = 1 << iota
	before
	onInsert
	onDelete
	onUpdate
	_ // on truncate
	instead
)

func (found *postgresTable) table(d *dialect.Dialect, zone *time.Location) *shape.Table {
	t := &shape.Table{
		Dialect: d, Schema: found.Schema, Indexes: found.Indexes, View: found.Kind == "v", Inherited: found.Inherited,
		RowSecurity: found.Secured, Policies: found.Policies, Namesakes: found.Namesakes, Partitioned: found.Kind == "p",
	}
	if !t.View {
		t.Bases = found.Bases.bases()
		found.Bases.pin(t)
	}
	if found.Kind == "f" {
		t.Unseen = shape.Beneath
	}
	for _, c := range found.Columns {
		if c.Number > 0 {
			t.Columns = append(t.Columns, c.column(d, zone))
		} else {
			t.System = append(t.System, c.column(d, zone))
		}
	}
	found.Constraints.describe(t)
	const anything = shape.Alters | shape.Follows | shape.Skips
	for _, g := range found.Triggers {
		trigger := shape.Trigger{Name: g.Name, Own: g.Own, Source: g.Source}
		for bit, e := range map[int]shape.Event{onInsert: shape.Insert, onUpdate: shape.Update, onDelete: shape.Delete} {
			if g.Type&bit != 0 {
				trigger.Events |= e
			}
		}
		switch {
		case !g.Enabled:
		case g.Type&instead != 0:
			trigger.Effects = anything | shape.Replaces
		case g.Type&forEachRow == 0: // it runs for a refused write too
			trigger.Effects = anything
		case g.Type&before != 0:
			trigger.Effects = shape.Alters | shape.Skips
		default:
			trigger.Effects = shape.Alters | shape.Follows
		}
		t.Triggers = append(t.Triggers, trigger)
	}
	for _, r := range found.Rules {
		rule := shape.Trigger{Name: r.Name, Rule: true, Effects: anything | shape.Rewrites}
		rule.Events = map[string]shape.Event{"2": shape.Update, "3": shape.Insert, "4": shape.Delete}[r.Event]
		if r.Instead {
			rule.Effects |= shape.Replaces
		}
		t.Triggers = append(t.Triggers, rule)
	}
	return t
}
