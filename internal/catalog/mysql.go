package catalog

import (
	"cmp"
	"context"
	"database/sql"
	"regexp"
	"slices"
	"strings"

	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/shape"
	"github.com/rowlatch/rowlatch/internal/stmt"
)

// mysqlSession is what decides how a MySQL table is read and written.
type mysqlSession struct {
	database, mode string
	mariaDB        bool
	routed         bool         // it is vtgate's, and the catalog is read outside its transaction
	early          func() error // see [place]
}

func locateMySQL(ctx context.Context, h *conn.Handle, n name) (place, error) {
	if server, err := h.Server(ctx); err != nil {
		return place{}, err
	} else if server.Gateway {
		return locateVitess(ctx, h, n, server)
	}
	identity := "DATABASE()"
	switch {
	case h.Home() == nil:
		identity = "CONCAT_WS(',', DATABASE(), @@hostname, @@port, @@server_id)"
	case n.schema != "":
		identity = "''"
	}
	var s mysqlSession
	var id, account, version, binlog, notes string
	q := stmt.Text("SELECT COALESCE(HEX(" + identity + "), ''), COALESCE(DATABASE(), ''), @@sql_mode, CURRENT_USER(), VERSION(), " +
		"IF(@@log_bin, @@binlog_format, 'OFF'), IF(@@sql_notes, 'ON', 'OFF')")
	if _, err := h.Read(ctx, q, conn.Into(&id, &s.database, &s.mode, &account, &version, &binlog, &notes)); err != nil {
		return place{}, err
	}
	if s.database, s.mariaDB = cmp.Or(n.schema, s.database), strings.Contains(version, "MariaDB"); s.database == "" {
		return place{}, ErrNoTable
	}
	// Another pool's session may have another mode, which a statement that sets its own cannot test.
	pin, stray := s.strictness(), h.Home() == nil
	switch pin.Weak = stray && pin.Strict == ""; {
	case stray && binlog == "STATEMENT": // a replica would run the test too, and skip the write
		pin.Weak = true
	case id != "":
		pin.Test = "HEX(" + identity + ") = '" + id + "'"
	}
	return place{strings.Join([]string{id, s.mode, account, binlog, notes}, " "), account, func(ctx context.Context, h *conn.Handle, early func() error) (*shape.Table, error) {
		s := s
		s.early = early
		t, err := s.describe(ctx, h, s.database, n.table, 0)
		if err == nil {
			t.Pin, t.Traces, t.KeepsZero = pin, s.mariaDB, strings.Contains(s.mode, "NO_AUTO_VALUE_ON_ZERO")
			if t.Traces && notes == "OFF" && (len(t.Triggers) > 0 || t.Unseen != 0) {
				t.Pin.Prefix = setting(t.Pin.Prefix, withNotes)
			}
		}
		return t, err
	}}, nil
}

// strictness makes each write strict in a session that is not. That would cut text short,
// clamp numbers and make up values, with a warning that nobody reads.
func (s mysqlSession) strictness() shape.Pin {
	strict := "'" + strings.TrimPrefix(s.mode+",STRICT_ALL_TABLES", ",") + "'"
	switch {
	case strings.Contains(s.mode, "STRICT_"):
		return shape.Pin{Strict: "INSTR(@@sql_mode, 'STRICT_') > 0"}
	case s.mariaDB:
		return shape.Pin{Prefix: setting("", "sql_mode = "+strict)}
	}
	return shape.Pin{Hint: "/*+ SET_VAR(sql_mode = " + strict + ") */ "}
}

// setting returns a [shape.Pin.Prefix] with one more setting for MariaDB. It is a comment to MySQL.
func setting(prefix, assignment string) string {
	const start = "/*M! SET STATEMENT "
	if rest, found := strings.CutPrefix(prefix, start); found {
		return start + assignment + ", " + rest
	}
	return start + assignment + " FOR */ "
}

func (s mysqlSession) describe(ctx context.Context, h *conn.Handle, database, table string, depth int) (*shape.Table, error) {
	sees, err := seesTriggers(ctx, h, database, table)
	if err != nil {
		return nil, err
	}
	// On MySQL 8, to read information_schema begins the snapshot of a transaction. One that
	// goes on to wait for a lock would then not see what the lock's holder has written.
	if tx := h.Tx(); tx != nil && depth == 0 && !s.mariaDB && !s.routed && tx.Level() != sql.LevelReadCommitted {
		if t := describeQuietly(ctx, h, database, table); t != nil {
			if t.Bases, t.Unseen = mysqlBase(database, table, t.Indexes), shape.NoGrant; sees {
				t.Unseen = shape.Unread
			}
			return t, nil
		}
		if s.early != nil {
			if err := s.early(); err != nil {
				return nil, err
			}
		}
		h.BeginsSnapshot()
	}
	t := &shape.Table{Dialect: h.Dialect()}
	if err := s.readColumns(ctx, h, t, database, table); err != nil {
		return nil, err
	}
	kind, engine := "", ""
	q := stmt.Text("SELECT table_type, COALESCE(engine, '') FROM information_schema.tables WHERE table_schema = ? AND table_name = ?", database, table)
	if _, err := h.Read(ctx, q, conn.Into(&kind, &engine)); err != nil { // a temporary table has no row
		return nil, err
	}
	if t.Engine, t.View = withoutTransactions(engine), kind == "VIEW"; t.View {
		return t, s.readView(ctx, h, t, database, table, depth)
	}
	if err := readIndexes(ctx, h, t, database, table, kind == "SYSTEM VERSIONED"); err != nil {
		return nil, err
	}
	t.Bases = mysqlBase(database, table, t.Indexes)
	if kind == "SYSTEM VERSIONED" && t.Column("row_start") == nil {
		for _, name := range []string{"row_start", "row_end"} {
			t.System = append(t.System, mysqlColumn{name: name, kind: "timestamp(6)", extra: "stored generated"}.column(t.Dialect))
		}
	}
	if t.Constraints = parseConstraints(t, showCreate(ctx, h, database, table)); !sees {
		t.Unseen = shape.NoGrant
	}
	return t, readTriggers(ctx, h, t, database, table)
}

// withoutTransactions returns engine if it is one that cannot undo a write.
func withoutTransactions(engine string) string {
	if slices.Contains([]string{"myisam", "mrg_myisam", "aria", "memory", "csv", "archive", "blackhole", "federated", "connect"}, strings.ToLower(engine)) {
		return engine
	}
	return ""
}

func (s mysqlSession) readColumns(ctx context.Context, h *conn.Handle, t *shape.Table, database, table string) error {
	_, err := h.Read(ctx, stmt.Text("SHOW FULL COLUMNS FROM "+h.Dialect().Quote(database, table)), func(r conn.Row) error {
		var c mysqlColumn
		var collation, value sql.NullString
		var null, unused string
		err := r.Scan(&c.name, &c.kind, &collation, &null, &unused, &value, &c.extra, &unused, &c.comment)
		c.collation, c.nullable, c.hasDefault = collation.String, null == "YES", value.Valid
		// MariaDB shows an expression as it does a constant.
		if strings.Contains(c.extra, "DEFAULT_GENERATED") || s.mariaDB && call.MatchString(value.String) {
			c.expression = strings.ReplaceAll(value.String, `\'`, `'`) // MySQL escapes it once more than it would take
		}
		column := c.column(t.Dialect)
		column.Folds = s.routed && strings.HasSuffix(c.collation, "_ci")
		column.Document = s.mariaDB && column.Type == "longtext" && c.collation == "utf8mb4_bin" // what its JSON stands for
		t.Columns = append(t.Columns, column)
		return err
	})
	return err
}

var call = regexp.MustCompile(`^\w+\(.*\)$`)

func readIndexes(ctx context.Context, h *conn.Handle, t *shape.Table, database, table string, versioned bool) error {
	q := stmt.Text(`SELECT index_name, COALESCE(column_name, ''), sub_part IS NOT NULL FROM information_schema.statistics
		WHERE table_schema = ? AND table_name = ? AND non_unique = 0 ORDER BY index_name, seq_in_index`, database, table)
	_, err := h.Read(ctx, q, func(r conn.Row) error {
		var index, column string
		var prefix bool
		err := r.Scan(&index, &column, &prefix)
		if n := len(t.Indexes); n == 0 || t.Indexes[n-1].Name != index {
			t.Indexes = append(t.Indexes, shape.Index{Name: index})
		}
		// Every unique index of a system-versioned table has the end of the row's life, which is the same in all current rows.
		x, c := &t.Indexes[len(t.Indexes)-1], t.Column(column)
		if !versioned || len(x.Columns) == 0 || c != nil && (!c.Generated || c.Nullable) {
			x.Columns, x.Prefix = append(x.Columns, column), x.Prefix || prefix
		}
		return err
	})
	return err
}

func readTriggers(ctx context.Context, h *conn.Handle, t *shape.Table, database, table string) error {
	q := stmt.Text(`SELECT trigger_name, event_manipulation, action_timing, COALESCE(action_statement, '') FROM information_schema.triggers
		WHERE event_object_schema = ? AND event_object_table = ? ORDER BY trigger_name`, database, table)
	_, err := h.Read(ctx, q, func(r conn.Row) error {
		g := shape.Trigger{Own: true, Effects: shape.Fires}
		var events, timing string
		err := r.Scan(&g.Name, &events, &timing, &g.Source)
		for word, e := range map[string]shape.Event{"INSERT": shape.Insert, "UPDATE": shape.Update, "DELETE": shape.Delete} {
			if strings.Contains(events, word) {
				g.Events |= e
			}
		}
		if timing == "BEFORE" { // no other may change the table
			g.Effects |= shape.Alters
		}
		t.Triggers = append(t.Triggers, g)
		return err
	})
	return err
}
