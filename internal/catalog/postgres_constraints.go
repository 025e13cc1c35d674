package catalog

import (
	"regexp"
	"slices"

	"github.com/rowlatch/rowlatch/internal/shape"
)

// postgresConstraints is what [postgresConstraintsSQL] gives.
type postgresConstraints struct {
	Child, Defers, DefersOwn bool
	// These are about functions that could read other rows: whether a check or a domain calls one, and the columns whose default does.
	Queries  bool
	Computed []string
	// Uses has the columns that something looks at. One without a name stands for them all.
	Uses []struct {
		Column string
		Kind   string // c for a check or an index on an expression, g for a generated column, u for an index, f for a foreign key
		Other  string // the generated column, or the table that is referred to
	}
}

// postgresConstraintsSQL is a part of [postgresQuery]. A check that is not validated can refuse any update.
// The two numbered functions are current_setting.
const postgresConstraintsSQL = `json_build_object(
	'Child', EXISTS (SELECT FROM pg_inherits h WHERE h.inhrelid = c.oid),
	'Defers', EXISTS (SELECT FROM pg_trigger g WHERE g.tginitdeferred),
	'DefersOwn', EXISTS (SELECT FROM pg_trigger g WHERE g.tgrelid = ANY (family) AND g.tgdeferrable AND NOT g.tgisinternal),
	'Queries', EXISTS (SELECT FROM pg_constraint k WHERE k.contype = 'c'
		AND (k.conrelid = ANY (family) OR k.contypid IN (` + postgresDomains + `))
		AND (k.conbin::text ~ ':funcid (2077|3294) ' OR EXISTS (` + postgresCalls + ` d.classid = 'pg_constraint'::regclass AND d.objid = k.oid)))
		OR EXISTS (` + postgresCalls + ` d.classid = 'pg_type'::regclass AND d.objid IN (` + postgresDomains + `)),
	'Computed', ARRAY(SELECT a.attname FROM pg_attrdef e JOIN pg_attribute a ON a.attrelid = e.adrelid AND a.attnum = e.adnum WHERE e.adrelid = c.oid
		AND EXISTS (` + postgresCalls + ` d.classid = 'pg_attrdef'::regclass AND d.objid = e.oid) ORDER BY 1),
	'Uses', ARRAY(SELECT DISTINCT jsonb_build_object('Column', a.attname, 'Kind', u.kind, 'Other', u.other) FROM (
			SELECT k.conrelid, unnest(CASE WHEN k.convalidated OR k.contype = 'f' THEN k.conkey ELSE '{0}' END)::int, k.contype::text,
				(SELECT o.relname::text FROM pg_class o WHERE o.oid = k.confrelid)
			FROM pg_constraint k WHERE k.conrelid = ANY (family) AND k.contype IN ('c', 'f')
			UNION ALL SELECT i.indrelid, n, CASE WHEN i.indisunique OR i.indisexclusion THEN 'u' ELSE 'c' END, NULL FROM pg_index i, unnest(i.indkey::int2[]::int[] || ARRAY(SELECT d.refobjsubid FROM pg_depend d
				WHERE d.classid = 'pg_class'::regclass AND d.objid = i.indexrelid AND d.refobjid = i.indrelid)) n
			WHERE i.indrelid = ANY (family) AND (i.indisunique OR i.indisexclusion OR i.indexprs IS NOT NULL) AND n <> 0
			UNION ALL SELECT c.oid, d.refobjsubid, 'g', g.attname::text FROM pg_attribute g
				JOIN pg_attrdef e ON e.adrelid = c.oid AND e.adnum = g.attnum
				JOIN pg_depend d ON d.classid = 'pg_attrdef'::regclass AND d.objid = e.oid AND d.refobjid = c.oid
			WHERE g.attrelid = c.oid AND g.attgenerated <> ''
			UNION ALL SELECT c.oid, g.attnum, 'c', NULL FROM pg_attribute g JOIN pg_type t ON t.oid = g.atttypid AND t.typtype = 'd' WHERE g.attrelid = c.oid
		) u (rel, number, kind, other) LEFT JOIN pg_attribute a ON a.attrelid = u.rel AND a.attnum = u.number))`

// postgresDomains selects the domains of the table's columns, and those that they rest on.
const postgresDomains = `WITH RECURSIVE up(oid, base) AS (
		SELECT t.oid, t.typbasetype FROM pg_attribute a JOIN pg_type t ON t.oid = a.atttypid AND t.typtype = 'd' WHERE a.attrelid = c.oid
		UNION SELECT t.oid, t.typbasetype FROM up JOIN pg_type t ON t.oid = up.base AND t.typtype = 'd')
	SELECT oid FROM up`

// postgresCalls, with a test of d after it, finds the functions that an object calls, apart from those in C and those that promise to be immutable.
const postgresCalls = `SELECT FROM pg_depend d JOIN pg_proc p ON p.oid = d.refobjid AND d.refclassid = 'pg_proc'::regclass
	JOIN pg_language l ON l.oid = p.prolang WHERE p.provolatile <> 'i' AND l.lanname NOT IN ('c', 'internal') AND`

// postgresConstant matches a default that is a number.
var postgresConstant = regexp.MustCompile(`^'?(-?\d+(?:\.\d+)?)'?(?:::(?:smallint|integer|bigint|numeric))?$`)

var (
	postgresCall = regexp.MustCompile(`([\w"]+)\(`)
	// impersonal matches the functions that are usual in a default, and the types that take a size.
	impersonal = regexp.MustCompile(`(?i)^(nextval|now|\w+_timestamp|localtimestamp|timezone|date_trunc|extract|random|md5|varying|char|character|numeric|timestamp|bit)$`)
)

// personal reports whether a default could rest on a setting of the session.
func personal(expression string) bool {
	return slices.ContainsFunc(postgresCall.FindAllStringSubmatch(expression, -1), func(m []string) bool {
		return !impersonal.MatchString(m[1]) && !random.MatchString(m[0])
	})
}

func (found postgresConstraints) describe(t *shape.Table) {
	switch {
	case found.DefersOwn:
		t.Deferral = shape.Untestable
	case found.Defers:
		t.Deferral = shape.Testable
	}
	if found.Child || t.View || found.Queries {
		return
	}
	k := shape.NewConstraints()
	k.Computed = found.Computed
	for _, c := range t.Columns {
		k.Personal = k.Personal || personal(c.Default)
		if m := postgresConstant.FindStringSubmatch(c.Default); m != nil {
			k.Constants[c.Name] = m[1]
		}
		for _, use := range found.Uses {
			switch {
			case use.Column != c.Name && use.Column != "":
			case use.Kind == "c" || use.Kind == "g":
				k.Checked[c.Name] = true
			default:
				if k.Linked[c.Name] = true; use.Kind == "f" && !slices.Contains(k.Refers[c.Name], use.Other) {
					k.Refers[c.Name] = append(k.Refers[c.Name], use.Other)
				}
			}
		}
	}
	for _, use := range found.Uses {
		if use.Kind == "g" && k.Linked[use.Other] {
			k.Linked[use.Column] = true
		}
	}
	t.Constraints = k
}
