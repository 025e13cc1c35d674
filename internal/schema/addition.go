package schema

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/dialect"
	"github.com/rowlatch/rowlatch/internal/errs"
	"github.com/rowlatch/rowlatch/internal/shape"
	"github.com/rowlatch/rowlatch/internal/stmt"
)

// Mark returns the comment by which a goose migration knows what it added, so
// that its down migration removes nothing else.
func Mark(version int64) string { return fmt.Sprintf("Added by rowlatch in migration %d.", version) }

// Addition is what rowlatch adds to one of the user's tables.
type Addition struct {
	Dialect *dialect.Dialect
	Table   stmt.Table
	// Columns holds Table.Version, Table.Token, both or neither.
	Columns []string
	Trigger bool
	// Mark is empty or comes from [Mark].
	Mark string
}

// NewAddition returns all that table needs: its version and token columns, and the
// version trigger if asked for.
func NewAddition(d *dialect.Dialect, table rowlatch.Table, trigger bool) (Addition, error) {
	t, err := stmt.Resolve(table)
	if err != nil {
		return Addition{}, err
	}
	a := Addition{Dialect: d, Table: t, Trigger: trigger}
	for _, column := range [...]string{t.Version, t.Token} {
		if column != "" {
			a.Columns = append(a.Columns, column)
		}
	}
	b := stmt.New(d).Table(t.Schema, t.Name).Names(t.Key).Names(a.Columns)
	if trigger && t.Version == "" {
		b.Fail(errors.New("the version trigger needs Table.Version"))
	}
	if t.Version != "" && d.SameColumn(t.Version, t.Token) {
		b.Fail(fmt.Errorf("column %s is both Table.Version and Table.Token", errs.ShowName(t.Version)))
	}
	return a, t.Wrap(b.Query().Err)
}

// Empty reports whether there is nothing to add.
func (a Addition) Empty() bool { return len(a.Columns) == 0 && !a.Trigger }

// Missing returns the part of a that s lacks. It fails if s has one of the
// columns with a type that will not do.
func (a Addition) Missing(s *shape.Table) (Addition, error) {
	missing := a
	missing.Columns = nil
	for _, name := range a.Columns {
		if column := s.Column(name); column == nil {
			missing.Columns = append(missing.Columns, name)
		} else if err := a.checkType(column); err != nil {
			return a, err
		}
	}
	_, found := a.findTrigger(s)
	missing.Trigger = a.Trigger && !found
	if missing.Trigger && backendFor(a.Dialect).triggerNeedsKey {
		if problems := absent(s, "Key", a.Table.Key); len(problems) > 0 {
			return a, problems[0]
		}
	}
	return missing, nil
}

// Marked returns the part of a that s has under a.Mark. The trigger goes with
// the version column whoever added it, since no update would work otherwise.
func (a Addition) Marked(s *shape.Table) Addition {
	marked := a
	marked.Columns = slices.DeleteFunc(slices.Clone(a.Columns), func(name string) bool {
		column := s.Column(name)
		return column == nil || column.Comment != a.Mark
	})
	source, found := a.findTrigger(s)
	marked.Trigger = found && (strings.Contains(source, a.Mark) || slices.Contains(marked.Columns, a.Table.Version))
	return marked
}

// findTrigger returns the source of the version trigger, if s has it.
func (a Addition) findTrigger(s *shape.Table) (string, bool) {
	for _, g := range s.Triggers {
		if g.Own && g.Name == a.triggerName() {
			return g.Source, true
		}
	}
	return "", false
}

// Up returns the statements that add a. They fail if a column exists already.
// A constant default changes only the catalog.
func (a Addition) Up() []string {
	b := backendFor(a.Dialect)
	var statements []string
	if len(a.Columns) > 0 {
		statements = b.addColumns(a)
	}
	if a.Trigger {
		version := a.Dialect.Quote("", a.Table.Version)
		statements = append(statements, b.createTrigger(a, version, a.comment()+"COALESCE(OLD."+version+", 0) + 1")...)
	}
	return statements
}

// Down returns the statements that remove a.
func (a Addition) Down() []string {
	b := backendFor(a.Dialect)
	var statements []string
	if a.Trigger {
		statements = b.dropTrigger(a)
	}
	if len(a.Columns) > 0 {
		statements = append(statements, b.alter(a, a.actions("DROP", func(string) string { return "" }))...)
	}
	return statements
}

// actions returns a part of ALTER TABLE for each column. definition is given the column's default.
func (a Addition) actions(verb string, definition func(notNull string) string) (actions []string) {
	for _, name := range a.Columns {
		notNull := "NOT NULL DEFAULT 0"
		if name == a.Table.Version {
			notNull = "NOT NULL DEFAULT 1"
		}
		actions = append(actions, verb+" COLUMN "+a.Dialect.Quote("", name)+definition(notNull))
	}
	return actions
}

// alterAtOnce makes one statement of actions.
func (a Addition) alterAtOnce(actions []string) []string {
	return []string{"ALTER TABLE " + a.table() + " " + strings.Join(actions, ", ")}
}

// triggerName names the version trigger and, on PostgreSQL, its function. Such
// names are shared by a whole schema, so a hash keeps apart the tables whose
// names are cut short.
func (a Addition) triggerName() string {
	table, column := backendFor(a.Dialect).fold(a.Table.Name, a.Table.Version)
	sum := sha256.Sum256([]byte(table + "\x00" + column))
	return fmt.Sprintf("%s%s_%x", shape.VersionTrigger, strings.ToValidUTF8(table[:min(len(table), 32)], ""), sum[:4])
}

func (a Addition) trigger() string { return a.Dialect.Quote(a.Table.Schema, a.triggerName()) }

func (a Addition) dropTrigger() []string { return []string{"DROP TRIGGER IF EXISTS " + a.trigger()} }

func (a Addition) table() string { return a.Dialect.Quote(a.Table.Schema, a.Table.Name) }

// comment returns the mark as an SQL comment with a space after it, or nothing.
func (a Addition) comment() string {
	if a.Mark == "" {
		return ""
	}
	return "/* " + a.Mark + " */ "
}

// backend is how one dialect adds to a user's table.
type backend struct {
	// fold returns the names of a table and a column in the one spelling of all that mean them.
	fold func(table, column string) (string, string)
	// wideIntegers is set if every integer type has 64 bits.
	wideIntegers bool

	addColumns func(Addition) []string
	alter      func(a Addition, actions []string) []string
	// createTrigger makes a trigger that sets the quoted version column to next when an
	// update leaves it as it was. triggerNeedsKey is set if the server would accept
	// that with a missing key column, and then fail every update.
	createTrigger   func(a Addition, version, next string) []string
	dropTrigger     func(Addition) []string
	triggerNeedsKey bool
	// timed puts statements under a lock timeout, for another program to run.
	timed func(timeout time.Duration, statements []string) []string
}

func backendFor(d *dialect.Dialect) backend { return dialect.Pick(d, postgres, mysql, sqlite)() }
