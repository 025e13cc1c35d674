// Package shape describes a table as its server's catalog has it, and lets each
// column decide how a value is bound, compared and read. It does no I/O: package
// catalog makes the descriptions, which nobody then modifies.
package shape

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/rowlatch/rowlatch/internal/dialect"
	"github.com/rowlatch/rowlatch/internal/errs"
)

// Table is a table or a view, as one account sees it in one session.
type Table struct {
	Dialect *dialect.Dialect
	// Schema, if set, qualifies its name in statements. One that was prepared for another table of that name would keep that table's types.
	Schema  string
	Columns []*Column
	System  []*Column // those that the server adds, such as rowid
	Indexes []Index   // the unique ones
	Bases   []Base

	View        bool
	Partitioned bool // its rows are in other tables, which its errors name
	Inherited   bool // it has child tables, which its indexes do not cover
	// Blind is set for a table that exists and that the catalog does not show, as in
	// a snapshot that is older than the table. Nothing is then known of it.
	Blind bool
	// Open is set if a name that is not among Columns is left for the server to judge.
	Open bool
	// Unlockable is set for a view over which FOR UPDATE may lock nothing.
	Unlockable bool
	// Subqueries is set for a view with parts that a read which has waited for a lock shows as they were before the wait.
	Subqueries bool
	// Engine names the storage engine if it has no transactions.
	Engine string

	// Routed is set for a table behind a gateway, and ShardedBy then has the columns that choose a row's shard, if it has several.
	// Its unique indexes hold only within a shard.
	Routed    bool
	ShardedBy []string
	Vindexed  []string // those, and any others whose values the gateway reads
	// SplitsSpellings is set if text that the column takes for equal, such as "ann" and "Ann", can go to different shards.
	SplitsSpellings bool

	// Triggers has the triggers and rules of the table, its partitions and children,
	// and the tables under a view.
	Triggers []Trigger
	// Unseen says why there may be more triggers than those, if there may.
	Unseen Unseen

	RowSecurity bool     // policies apply to this account
	Policies    []string // their names

	KeepsZero   bool // 0 in a column that the server numbers is a value like any other
	NoReturning bool // a write to it cannot return columns
	// Traces is set if a duplicate's error names no table, and its session can be asked whether a trigger met it.
	Traces bool
	// Namesakes is set if, with other session settings, the name could mean another table.
	Namesakes bool

	// Constraints is nil unless they are known and look at no other table, and the table's rows go by no other name.
	Constraints *Constraints
	Deferral    Deferral

	Pin Pin
}

// Unseen is a reason why a table's triggers are not known.
type Unseen uint8

// The reasons.
const (
	NoGrant Unseen = iota + 1 // the account may not see them
	Unread                    // asking would have begun the snapshot of a transaction
	Beneath                   // they would be on tables that the catalog does not link to this one
)

// Pin ties a statement to the table that it was built for. Its fields are SQL.
type Pin struct {
	// Test is true only in a session in which the name means this table. It has a {v} for each of Args.
	Test string
	Args []any
	// Loud, if set, is Test made to raise an error where it is false. A statement that finds no row then needs no second look.
	Loud string
	// Weak is set if Test cannot show all that was assumed, so that the name is looked up for each call.
	Weak bool
	// Strict is true in a session that refuses a value that does not fit its column. In one that
	// does not, Prefix goes before a write's first word and Hint after it, to the same effect. Hint
	// also overrules a SQLite constraint that says to replace or skip a row. Prefix also turns on the notes that Traces needs.
	Strict, Prefix, Hint string
}

// Index is a unique index.
type Index struct {
	Name    string
	Columns []string // a part that is an expression is empty
	// Partial is set if rows that are equal in Columns can still coexist: the index leaves
	// rows out, belongs to another table, or compares by another collation.
	Partial  bool
	Prefix   bool // it holds only the start of a column, which makes the whole unique too
	Deferred bool // a transaction can hold duplicates until it commits
	// Current, if set, is SQL that is true while Name means this very index, in a session whose reads show the current rows.
	Current string
}

// Event is a kind of write. Events are bits.
type Event uint8

// The events.
const (
	Insert Event = 1 << iota
	Update
	Delete
)

// Effect is something that a trigger or a rule can do to a write. Effects are bits.
type Effect uint8

// The effects.
const (
	Fires    Effect = 1 << iota // something runs, and may fail or write elsewhere
	Alters                      // the row may hold other values than those written
	Follows                     // it may change after the statement has returned its columns
	Skips                       // a statement that counts no row may still have changed something
	Replaces                    // something else runs in place of the write, so a count means nothing
	Rewrites                    // the statement cannot have ON CONFLICT
)

// Trigger is a trigger or a rule.
type Trigger struct {
	Name    string
	Rule    bool
	Own     bool // it is on this very table
	Source  string
	Events  Event
	Effects Effect
}

// VersionTrigger starts the name of rowlatch's version trigger. That does nothing
// to a write that advances the version.
const VersionTrigger = "rowlatch_version_"

func (g Trigger) acts(e Event, versioned bool) bool {
	return g.Events&e != 0 && g.Effects != 0 && (!strings.HasPrefix(g.Name, VersionTrigger) || e == Update && !versioned)
}

// Effects returns what can happen to a write of kind e, which advances a version if versioned.
func (t *Table) Effects(e Event, versioned bool) (all Effect) {
	switch {
	case t.Unseen != 0 && t.Dialect.TriggersSkip, t.Blind:
		all = Alters | Follows | Skips
	case t.Unseen != 0:
		all = Alters
	}
	return all | t.Known(e, versioned)
}

// Known is [Table.Effects] without what is only assumed.
func (t *Table) Known(e Event, versioned bool) (all Effect) {
	for _, g := range t.Triggers {
		if g.acts(e, versioned) {
			all |= g.Effects
		}
	}
	return all
}

// Culprits names what could have kept a write of kind e from being stored.
func (t *Table) Culprits(e Event) string {
	var names []string
	for _, g := range t.Triggers {
		name := "trigger " + errs.ShowName(g.Name)
		if g.Rule {
			name = "rule " + errs.ShowName(g.Name)
		}
		if g.acts(e, true) && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	if t.RowSecurity {
		names = append(names, t.Security())
	}
	if len(names) == 0 {
		return "a trigger, a rule or a row security policy"
	}
	return strings.Join(names, ", ")
}

// Security names the table's row security policies.
func (t *Table) Security() string {
	names := make([]string, len(t.Policies))
	for i, name := range t.Policies {
		names[i] = errs.ShowName(name)
	}
	return fmt.Sprintf("the row security policy (the table has %v)", names)
}

// Column finds a column as the server would, or returns nil. t may be nil.
func (t *Table) Column(name string) *Column {
	if t == nil {
		return nil
	}
	for _, c := range t.Columns {
		if c.Name == name {
			return c
		}
	}
	for _, columns := range [...][]*Column{t.Columns, t.System} {
		for _, c := range columns {
			if t.Dialect.SameColumn(c.Name, name) {
				return c
			}
		}
	}
	return nil
}

// Identifies reports whether at most one row can have given values in the columns for which fixed is true.
func (t *Table) Identifies(fixed func(column string) bool) bool {
	return slices.ContainsFunc(t.Indexes, func(x Index) bool { return !x.Deferred && t.Covers(x, fixed) })
}

// Covers reports whether x makes the rows of t unique in the columns for which fixed is true.
func (t *Table) Covers(x Index, fixed func(column string) bool) bool {
	for _, name := range x.Columns {
		if name == "" || !fixed(name) {
			return false
		}
	}
	return !x.Partial && !t.Inherited
}

// Stores reports whether the table's engine keeps what one statement has written.
func (t *Table) Stores() bool {
	return slices.Contains([]string{"", "myisam", "mrg_myisam", "aria", "memory"}, strings.ToLower(t.Engine))
}

// ErrUnlisted is within the [Misfit] for a column that a description lacks.
var ErrUnlisted = errors.New("the table has no such column")

// Misfit is an error that rests on the description of a table, and may go away with a newer one.
type Misfit struct{ Err error }

func (m Misfit) Error() string { return m.Err.Error() }

func (m Misfit) Unwrap() error { return m.Err }
