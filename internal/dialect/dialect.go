// Package dialect says how servers differ: how each is recognised, what it can
// do, the fragments of SQL that it spells in its own way, and its error codes.
//
// Other packages ask what a server can do, not which one it is. A mechanism
// whose SQL really differs keeps a file for each dialect, and chooses among them
// with [Pick].
package dialect

import "fmt"

// Dialect describes a family of servers that accept the same SQL. There is one
// value for each family, which nobody modifies.
type Dialect struct {
	ID   uint8 // the value of rowlatch.Dialect
	Name string

	names

	// NumberedArgs: placeholders are $1, $2 and so on, and the server gives each a type.
	NumberedArgs bool
	// Arrays: a column can be an array, and its type decides how a field is sent and read.
	Arrays bool
	// TextAsBytes: the driver returns text and decimals as bytes.
	TextAsBytes bool
	// TimeAsText: times are stored as text, which does not sort by instant.
	TimeAsText bool
	// NullKeys: a primary key that is left out, and not generated, is stored as NULL.
	NullKeys bool

	// Returning: a write can return columns.
	Returning bool
	// OnConflict: an INSERT can skip a duplicate without raising an error.
	OnConflict bool
	// UpdateLimit: an UPDATE takes ORDER BY and LIMIT.
	UpdateLimit bool
	// AssignsInOrder: an assignment in SET sees those to its left.
	AssignsInOrder bool
	// CountsChanges: a row that a write leaves as it was may not be counted.
	CountsChanges bool

	// RowLocks: rows are locked one by one. Without them, a transaction that
	// writes locks the whole database, and is serializable.
	RowLocks bool
	// WritesPastSnapshot: in a transaction, a write sees newer rows than a plain read.
	WritesPastSnapshot bool
	// ErrorsAbort: after any error, a transaction refuses statements until it is rolled back.
	ErrorsAbort bool
	// SharedAdvisoryLocks and TxAdvisoryLocks: a lock on a name can be shared, and
	// can end with a transaction.
	SharedAdvisoryLocks, TxAdvisoryLocks bool
	// Notifications: the server has LISTEN and NOTIFY.
	Notifications bool
	// InProcess: the database is a library, with no server, sessions or accounts.
	InProcess bool

	// The fragments below are for stmt.Builder.Fill, which puts a column in place
	// of {c} and a value in place of {v}. An empty one is not needed on this server.

	// Now is the start of the statement, in the form that TimeColumn gives a
	// column and that Interval adds {v} microseconds to.
	Now, TimeColumn, Interval string
	// Decimal is the text {v} as an exact number.
	Decimal string
	// NotNumber follows a comparison of {c} with a word, and NotNumberInList an IN
	// that has one. They keep it from passing because the word counts as a number.
	NotNumber, NotNumberInList string
	// SameDigits follows {c} = a number, and keeps text that only starts with the digits {v} from passing.
	SameDigits string
	// Dual is the FROM of a SELECT that has a WHERE and no table.
	Dual string

	// Clock is the start of the statement in microseconds since 1970.
	Clock string
	// Timestamp is the same moment for a time column of rowlatch's own, which Micros reads back as Clock.
	Timestamp, Micros string
	// ReadOnly is true on a standby or a replica, even for an account that may write there.
	ReadOnly string
	// ProbeSQL returns the names and values from which [Recognise] tells the servers of a family apart.
	ProbeSQL string

	// Locks has the suffix that makes a SELECT take each lock, and SkipLocked
	// what follows that to pass over the rows of other transactions.
	Locks      [LockDelete + 1]string
	SkipLocked string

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
