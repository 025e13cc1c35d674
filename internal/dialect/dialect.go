// Package dialect says how servers differ: how each is recognised, what it can
// do, the fragments of SQL that it spells in its own way, and its error codes.
//
// Other packages ask what a server can do, not which one it is. A mechanism
// whose SQL really differs keeps a file for each dialect, and chooses among them
// with [Pick].
package dialect

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/rowlatch/rowlatch/internal/errs"
)

// Dialect describes a family of servers that accept the same SQL. There is one
// value for each family, which nobody modifies.
type Dialect struct {
	ID   uint8 // the value of rowlatch.Dialect
	Name string

	names

	NumberedArgs  bool // placeholders are $1, $2 and so on
	TypedArgs     bool // the server gives each placeholder a type, and reads text as that type
	Untyped       bool // a column stores a value of any type
	FloatDecimals bool // a decimal is a float, and so is a sum of integers that overflows
	Arrays        bool // a list can be bound as one value
	TextAsBytes   bool // the driver returns text and decimals as bytes
	TimeAsText    bool // times are stored as text, which does not sort by instant

	Returning      bool // a write can return columns
	OnConflict     bool // an INSERT can skip a duplicate without raising an error
	UpdateLimit    bool // an UPDATE takes ORDER BY and LIMIT
	AssignsInOrder bool // an assignment in SET sees those to its left
	TriggersSkip   bool // a trigger can drop a write without an error
	BulkSelect     bool // INSERT ... SELECT can lock out all other inserts while it waits
	WritesInWith   bool // a WITH can hold writes
	LocksInUnion   bool // a part of a UNION can lock its rows
	CountsChanges  bool // a row that a write leaves as it was may not be counted

	RowLocks            bool // without them, a transaction locks the whole database and is serializable
	WritesPastSnapshot  bool // in a transaction, a write sees newer rows than a plain read
	ErrorsAbort         bool // after any error, a transaction refuses statements until it is rolled back
	VariedTransactions  bool // how to run a transaction depends on the [Server]
	VariedReads         bool // and so does what a plain read shows
	CancelsStandbyWait  bool // a commit whose wait for a standby is cancelled succeeds, with a warning
	SharedAdvisoryLocks bool // a lock on a name can be shared
	TxAdvisoryLocks     bool // a lock on a name can end with a transaction
	Notifications       bool // the server has LISTEN and NOTIFY
	InProcess           bool // the database is a library, with no server, sessions or accounts

	// These are fragments of SQL. stmt.Builder.Fill puts a column in place of {c}, and
	// a value in place of {v}. An empty one is not needed on this server.
	Now         string // the start of the statement, in the form of TimeColumn
	TimeColumn  string // {c} in the form in which times are compared
	Interval    string // adds {v} microseconds to a time in that form
	SameZone    string // true if the session and the driver put the Unix time {v}, which is the time {v}, in one zone
	Dual        string // the FROM of a SELECT that has a WHERE and no table
	Clock       string // the start of the statement in microseconds since 1970
	Timestamp   string // the same moment, for a time column of rowlatch's own
	Micros      string // such a column {c} in microseconds since 1970
	ForceIndex  string // follows a table, to make a statement use its index {c}
	Abort       string // follows a write's first word, to make a duplicate an error whatever its constraint says
	BoundWaits  string // limits each wait for a lock to {v} milliseconds, until the transaction ends
	BoundTx     string // limits each wait for a lock to a second, and drops a transaction that is idle for five
	UnboundTx   string // undoes that after the transaction, where it would outlast that
	FirstRows   string // a LIMIT of {v} that is read in index order, however few rows the planner expects
	PacketLimit string // the most bytes in a statement, where to pass that costs the connection
	ReadOnly    string // true on a standby or a replica, even for an account that may write there

	// Probes give the names and values from which [Dialect.Recognise] tells servers apart. They
	// are sent in turn, since a relative that the first has shown might fail the next.
	Probes    []Probe
	recognise func(vars map[string]string) Server

	Locks      [LockDelete + 1]string // the suffix that makes a SELECT take each lock
	SkipLocked string                 // follows that, to pass over the rows of other transactions

	// RolledBack reports whether an error with code c has ended its transaction,
	// for codes that leave that open. It may run queries in that transaction.
	RolledBack func(c Code, query func(sql string, into ...any) error) bool
}

// LockMode is the row lock that a SELECT takes.
type LockMode uint8

// The lock modes.
const (
	NoLock     LockMode = iota
	LockShared          // holds off writers
	LockUpdate          // the weakest lock that protects an update
	LockDelete          // also holds off foreign-key checks
)

// All lists the dialects by their IDs, which start at 1.
var All = [...]*Dialect{Postgres, MySQL, SQLite}

// Of returns the dialect that a rowlatch.Dialect stands for. Call [Dialect.Check]
// before using one that a user chose.
func Of[ID ~uint8](id ID) *Dialect {
	if id < 1 || int(id) > len(All) {
		return &Dialect{ID: uint8(id), Name: fmt.Sprintf("Dialect(%d)", uint8(id))}
	}
	return All[id-1]
}

// Check reports whether d is one of [All].
func (d *Dialect) Check() error {
	if d != Of(d.ID) {
		return fmt.Errorf("rowlatch: unknown %s: use rowlatch.Postgres, rowlatch.MySQL or rowlatch.SQLite", d.Name)
	}
	return nil
}

// Pick returns the argument for d. A new dialect adds a parameter, so the
// compiler lists every choice that has to be made for it.
func Pick[T any](d *Dialect, postgres, mysql, sqlite T) T {
	return [len(All)]T{postgres, mysql, sqlite}[d.ID-1]
}

// names is how a dialect treats identifiers.
type names struct {
	QuoteMark          string
	maxBytes, maxRunes int // 0 is no limit
	foldsColumns       bool
}

// Quote returns name as an identifier, qualified by schema if that is not empty.
// The caller has checked both with [Dialect.CheckName].
func (d *Dialect) Quote(schema, name string) string {
	q := d.QuoteMark
	quoted := q + strings.ReplaceAll(name, q, q+q) + q
	if schema != "" {
		return d.Quote("", schema) + "." + quoted
	}
	return quoted
}

// maxName is the limit on a name where the server has none.
const maxName = 1024

// CheckName reports why name cannot be an identifier on any server.
func CheckName(name string) error {
	switch {
	case name == "":
		return errors.New("a name is empty")
	case len(name) > maxName:
		return fmt.Errorf("name %s is longer than %d bytes", errs.Show(name), maxName)
	case strings.IndexByte(name, 0) >= 0 || !utf8.ValidString(name):
		return fmt.Errorf("name %s holds a NUL byte or invalid UTF-8", errs.Show(name))
	}
	return nil
}

// CheckName reports why name cannot be an identifier in d. PostgreSQL would cut a
// long name short, and could then find another column than the one meant.
func (d *Dialect) CheckName(name string) error {
	switch err := CheckName(name); {
	case err != nil:
		return err
	case d.maxBytes > 0 && len(name) > d.maxBytes:
		return fmt.Errorf("name %s is longer than %s's %d bytes", errs.Show(name), d.Name, d.maxBytes)
	case d.maxRunes > 0 && len(name) > d.maxRunes && utf8.RuneCountInString(name) > d.maxRunes:
		return fmt.Errorf("name %s is longer than %s's %d characters", errs.Show(name), d.Name, d.maxRunes)
	}
	return nil
}

// SameColumn reports whether the server takes a and b for the same column.
func (d *Dialect) SameColumn(a, b string) bool {
	return a == b || d.foldsColumns && strings.EqualFold(a, b)
}

// Limit returns a LIMIT for a read that pages through an index: see [Dialect.FirstRows].
func (d *Dialect) Limit(n int) string {
	return strings.Replace(cmp.Or(d.FirstRows, " LIMIT {v}"), "{v}", strconv.Itoa(n), 1)
}
