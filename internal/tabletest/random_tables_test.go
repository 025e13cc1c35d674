package tabletest_test

import (
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
)

// design is a random table, and what it does to the writes that it is given. In its SQL, @ stands for its name.
type design struct {
	columns []string // beyond those that every table has
	options string
	after   []string // statements that follow CREATE TABLE
	seeds   []string // and those that follow the first rows
	late    []string // and those that follow the seeds
	used    []string // the names of its features

	front   string // what rowlatch is told to use, if not the table
	twins   bool   // two rows can have one id
	byValue bool   // the key is the column v
	derives bool   // g is n + 1
	altersN bool   // a trigger changes n
	picky   bool   // it may refuse a sound write
}

// feature is one way in which a table can differ from the plainest.
type feature struct {
	name string
	on   func(*testdb.Target) bool
	add  func(d *design, db *testdb.Target)
}

func anywhere(*testdb.Target) bool    { return true }
func mariaDB(db *testdb.Target) bool  { return db.Server == testdb.MariaDB }
func notMySQL(db *testdb.Target) bool { return !mysql(db) }

const (
	twin    = "INSERT INTO @ (tenant, id, n, status, version) VALUES (2, 3, 30, 'open', 1)"
	audit   = "INSERT INTO audit (what) VALUES ('@')"
	theRow  = "tenant = OLD.tenant AND id = OLD.id"
	copyNew = "INSERT INTO @ (tenant, id, v, n, status, version) VALUES (NEW.tenant, NEW.id, NEW.v, NEW.n, NEW.status, NEW.version)"
	setNew  = "UPDATE @ SET v = NEW.v, n = NEW.n, status = NEW.status, version = NEW.version WHERE " + theRow
)

// layouts decide where rows are kept, and what is unique. A table has one.
var layouts = []feature{
	{"primary key", anywhere, func(d *design, _ *testdb.Target) { d.with("PRIMARY KEY (id)") }},
	{"v is the key", anywhere, func(d *design, _ *testdb.Target) { d.with("PRIMARY KEY (id)", "UNIQUE (v)"); d.byValue = true }},
	{"key of two columns", anywhere, func(d *design, _ *testdb.Target) { d.with("PRIMARY KEY (tenant, id)"); d.twin(twin) }},
	{"no index", anywhere, func(d *design, _ *testdb.Target) { d.twin(twin) }},
	{"partial index", notMySQL, func(d *design, _ *testdb.Target) {
		d.then("CREATE UNIQUE INDEX @_some ON @ (id) WHERE tenant = 1")
		d.twin(twin)
	}},
	{"deferrable", postgres, func(d *design, _ *testdb.Target) { d.with("UNIQUE (id) DEFERRABLE") }},
	{"partitions", testdb.NotSQLite, func(d *design, db *testdb.Target) {
		d.with("PRIMARY KEY (id, tenant)")
		d.twin(twin)
		if d.options = "PARTITION BY HASH (tenant) PARTITIONS 2"; postgres(db) {
			d.options = "PARTITION BY LIST (tenant)"
			d.then("CREATE TABLE @_1 PARTITION OF @ FOR VALUES IN (1)", "CREATE TABLE @_2 PARTITION OF @ DEFAULT")
		}
	}},
	{"inheritance", postgres, func(d *design, _ *testdb.Target) {
		d.with("PRIMARY KEY (id)")
		d.then("CREATE TABLE @_child () INHERITS (@)")
		d.twin(strings.Replace(twin, "@", "@_child", 1))
	}},
	{"rows go to a child", postgres, func(d *design, _ *testdb.Target) {
		d.then("CREATE TABLE @_child (PRIMARY KEY (id)) INHERITS (@)")
		d.then(trigger("@_zdivert", "BEFORE INSERT ON @ FOR EACH ROW", strings.Replace(copyNew, "@", "@_child", 1)+"; RETURN NULL")...)
	}},
	{"MyISAM", mysql, func(d *design, _ *testdb.Target) {
		d.with("PRIMARY KEY (id)")
		d.options, d.picky = "ENGINE = MyISAM", true
	}},
	{"Aria", mariaDB, func(d *design, _ *testdb.Target) { d.twin(twin); d.options, d.picky = "ENGINE = Aria", true }},
	{"system versioning", mariaDB, func(d *design, _ *testdb.Target) { d.with("PRIMARY KEY (id)"); d.options = "WITH SYSTEM VERSIONING" }},
	{"without rowid", sqlite, func(d *design, _ *testdb.Target) { d.with("PRIMARY KEY (id)"); d.options = "WITHOUT ROWID" }},
	{"conflicts replace", sqlite, func(d *design, _ *testdb.Target) { d.with("PRIMARY KEY (id) ON CONFLICT REPLACE") }},
}

// habits are what a table does when it is written. It has up to two.
var habits = []feature{
	{"trigger changes n", anywhere, func(d *design, db *testdb.Target) {
		d.altersN = true
		for _, event := range []string{"INSERT", "UPDATE"} {
			d.trigger(db, "n"+event, "BEFORE "+event, "NEW.n := NEW.n + 1000", "SET NEW.n = NEW.n + 1000", "")
			d.trigger(db, "n"+event, "AFTER "+event, "", "", "UPDATE @ SET n = n + 1000 WHERE tenant = NEW.tenant AND id = NEW.id")
		}
	}},
	{"trigger changes n afterwards", postgres, func(d *design, _ *testdb.Target) {
		d.altersN = true
		d.late = append(d.late, trigger("@_later", "AFTER INSERT OR UPDATE ON @ FOR EACH ROW WHEN (pg_trigger_depth() = 0)",
			"UPDATE @ SET n = n + 500 WHERE tenant = NEW.tenant AND id = NEW.id; RETURN NULL")...)
	}},
	{"trigger counts versions", anywhere, func(d *design, db *testdb.Target) {
		d.trigger(db, "old", "BEFORE UPDATE", "NEW.version := OLD.version + 1", "SET NEW.version = OLD.version + 1", "")
		d.trigger(db, "old", "AFTER UPDATE", "", "", "UPDATE @ SET version = OLD.version + 1 WHERE "+theRow)
	}},
	{"trigger adds to the version", testdb.NotSQLite, func(d *design, db *testdb.Target) {
		d.trigger(db, "new", "BEFORE UPDATE", "NEW.version := NEW.version + 1", "SET NEW.version = NEW.version + 1", "")
	}},
	{"audit trigger", anywhere, func(d *design, db *testdb.Target) {
		for _, event := range []string{"INSERT", "UPDATE", "DELETE"} {
			d.trigger(db, "audit"+event, "AFTER "+event, audit, audit, audit)
		}
	}},
	{"trigger refuses some", anywhere, func(d *design, db *testdb.Target) {
		d.picky = true
		for _, event := range []string{"INSERT", "UPDATE"} {
			d.trigger(db, "skip"+event, "BEFORE "+event, audit+"; IF NEW.n % 3 = 0 THEN RETURN NULL; END IF",
				"IF NEW.n % 3 = 0 THEN SIGNAL SQLSTATE '45000'; END IF", audit+"; SELECT RAISE(IGNORE) WHERE NEW.n % 3 = 0")
		}
	}},
	{"trigger keeps deleted rows", notMySQL, func(d *design, db *testdb.Target) {
		d.picky = true
		d.trigger(db, "keep", "BEFORE DELETE", audit+"; RETURN NULL", "", audit+"; SELECT RAISE(IGNORE)")
	}},
	{"statement trigger", postgres, func(d *design, _ *testdb.Target) {
		d.late = append(d.late, trigger("@_statement", "AFTER INSERT OR UPDATE OR DELETE ON @", audit+"; RETURN NULL")...)
	}},
	{"rule also", postgres, func(d *design, _ *testdb.Target) {
		d.late = append(d.late, "CREATE RULE also_update AS ON UPDATE TO @ DO ALSO "+audit, "CREATE RULE also_insert AS ON INSERT TO @ DO ALSO "+audit)
	}},
	{"rule instead", postgres, func(d *design, _ *testdb.Target) {
		d.picky = true
		d.late = append(d.late, "CREATE RULE soft AS ON DELETE TO @ DO INSTEAD UPDATE @ SET status = 'gone' WHERE "+theRow,
			"CREATE RULE frozen AS ON UPDATE TO @ WHERE OLD.id = 2 DO INSTEAD NOTHING")
	}},
	{"row security", postgres, func(d *design, _ *testdb.Target) {
		d.picky = true
		d.late = append(d.late, "ALTER TABLE @ ENABLE ROW LEVEL SECURITY", "CREATE POLICY look ON @ FOR SELECT USING (true)",
			"CREATE POLICY touch ON @ USING (id % 2 = 1)")
	}},
	{"on update", mysql, func(d *design, _ *testdb.Target) {
		d.columns = slices.Insert(d.columns, 0, "touched DATETIME(6) DEFAULT CURRENT_TIMESTAMP(6) ON UPDATE CURRENT_TIMESTAMP(6) INVISIBLE")
	}},
}

// fronts stand between rowlatch and the table. It has at most one.
var fronts = []feature{
	{"view", testdb.NotSQLite, func(d *design, _ *testdb.Target) { d.view() }},
	{"view with triggers", notMySQL, func(d *design, db *testdb.Target) { d.insteadOf(db, "COALESCE(NEW, OLD)") }},
	{"view whose triggers return NULL", postgres, func(d *design, db *testdb.Target) { d.insteadOf(db, "NULL") }},
}

func (d *design) with(columns ...string)    { d.columns = append(d.columns, columns...) }
func (d *design) then(statements ...string) { d.after = append(d.after, statements...) }
func (d *design) twin(insert string)        { d.twins, d.seeds = true, append(d.seeds, insert) }

// trigger adds a row trigger with the body for db's dialect, unless that is empty.
func (d *design) trigger(db *testdb.Target, name, when string, bodies ...string) {
	name, when = "@_"+strings.ToLower(name), when+" ON @ FOR EACH ROW"
	switch body := pick(db, bodies[0], bodies[1], bodies[2]); {
	case body == "":
	case postgres(db):
		d.late = append(d.late, trigger(name, when, body+"; RETURN NEW")...)
	default:
		d.late = append(d.late, "CREATE TRIGGER "+name+" "+when+" BEGIN "+body+"; END")
	}
}

func (d *design) view() {
	d.front, d.late = "@_view", append(d.late, "CREATE VIEW @_view AS SELECT * FROM @")
}

func (d *design) insteadOf(db *testdb.Target, result string) {
	d.view()
	for _, instead := range [][2]string{{"insert", copyNew}, {"update", setNew}, {"delete", "DELETE FROM @ WHERE " + theRow}} {
		name, when := "@_for_"+instead[0], "INSTEAD OF "+instead[0]+" ON @_view FOR EACH ROW"
		d.late = append(d.late, pick(db, trigger(name, when, instead[1]+"; RETURN "+result), nil, []string{"CREATE TRIGGER " + name + " " + when + " BEGIN " + instead[1] + "; END"})...)
	}
}

// newDesign draws a table whose column v has the type sql.
func newDesign(rng *rand.Rand, db *testdb.Target, sql string, keyable, restricted bool) *design {
	d := new(design)
	draw := func(features []feature) {
		for {
			if f := choose(rng, features); f.on(db) && !slices.Contains(d.used, f.name) && (keyable || f.name != "v is the key") {
				f.add(d, db)
				d.used = append(d.used, f.name)
				return
			}
		}
	}
	if rng.IntN(2) == 0 {
		draw(layouts[:2])
	} else {
		draw(layouts)
	}
	for range rng.IntN(3) {
		draw(habits)
	}
	if rng.IntN(4) == 0 && (!restricted || !strings.HasPrefix(d.options, "ENGINE")) { // the engine under a view would be hidden
		draw(fronts)
	}
	g := choose(rng, []string{"DEFAULT 7", "GENERATED ALWAYS AS (n + 1) STORED", "GENERATED ALWAYS AS (n + 1) " + pick(db, "STORED", "VIRTUAL", "VIRTUAL")})
	d.derives = strings.HasPrefix(g, "GENERATED")
	d.columns = slices.Concat([]string{"tenant BIGINT NOT NULL", "id BIGINT NOT NULL", "v " + sql + " NULL", "n BIGINT NOT NULL", "g BIGINT " + g,
		"status VARCHAR(9) NOT NULL", "version " + choose(rng, []string{"BIGINT", "INTEGER"}) + " NOT NULL"}, d.columns)
	return d
}

// statements returns the SQL that makes the table and its first rows.
func (d *design) statements(name string) []string {
	all := slices.Concat([]string{"CREATE TABLE @ (" + strings.Join(d.columns, ", ") + ") " + d.options}, d.after,
		[]string{"INSERT INTO @ (tenant, id, n, status, version) VALUES (1, 1, 10, 'open', 1), (1, 2, 20, 'open', 1), (1, 3, 31, 'open', 1)"}, d.seeds, d.late)
	for i := range all {
		all[i] = strings.ReplaceAll(all[i], "@", name)
	}
	return all
}

func choose[T any](rng *rand.Rand, from []T) T { return from[rng.IntN(len(from))] }
