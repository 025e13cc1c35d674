package shape

import (
	"time"

	"github.com/rowlatch/rowlatch/internal/dialect"
)

// Class is a family of column types that take the same values.
type Class uint8

// The classes.
const (
	Other   Class = iota // only the server knows what it takes: an address, a range, a point
	Dynamic              // SQLite stores whatever it is given
	Integer
	Decimal
	Float
	Bool
	Bits
	Text
	Enum // MySQL's ENUM and SET
	Binary
	UUID
	JSON
	Date
	Timestamp // a date and a time of day, with no zone
	Instant
	Span // an interval, or a time of day
	Array
)

// Column is a column of a [Table].
type Column struct {
	Dialect *dialect.Dialect
	Name    string
	Type    string // in lower case and without its size; for a domain, its base type
	Comment string
	// Number is its position, and Identity tells types of one name apart, where the server has them.
	Number   int
	Identity string

	Class Class
	// Size is the bits of an Integer, a Float or Bits, the digits of a Decimal, the characters
	// of Text and the bytes of Binary. It is 0 where there is no limit.
	Size int
	// Scale is the digits after the point, of a Decimal, a Float or a time's seconds. It is
	// [Unscaled] where the column keeps them all.
	Scale    int
	Unsigned bool
	Padded   bool     // a shorter value is filled up to Size
	Narrow   bool     // its character set may lack characters beyond ASCII
	Folds    bool     // it is behind a gateway, and its collation ignores case
	Labels   []string // of an Enum
	Timed    bool     // it is Dynamic, and declared as a time
	Document bool     // it is Text that must hold JSON
	// Zone is where the driver takes a Timestamp to be, if it drops the zone of a time that it sends.
	Zone *time.Location

	// Source is the column that a view shows in this one, and SourceTable is its table as SQL, if the account may lock that.
	Source, SourceTable string

	Nullable   bool
	HasDefault bool
	// Default is the default as SQL, if that is an expression that a query can evaluate.
	Default   string
	Generated bool // the server computes it, and refuses a value
	Touched   bool // the server sets it in an update that does not: ON UPDATE
	Serial    bool // the server numbers the rows in it
	// MaybeSerial is set for a column of a view that could be Serial in a table that is hidden.
	MaybeSerial bool
	Fresh       bool // a value that the server makes for it is never made again
	Clocked     bool // its default is the time in the session's zone
}

// Unscaled is the [Column.Scale] of a column that does not round.
const Unscaled = 1 << 20

// Numeric reports whether the column holds numbers.
func (c *Column) Numeric() bool { return c.Class == Integer || c.Class == Decimal || c.Class == Float }

// Temporal reports whether the column holds points in time.
func (c *Column) Temporal() bool {
	return c.Class == Date || c.Class == Timestamp || c.Class == Instant
}

// Counts returns the number of whole values from 0 up that the column holds exactly, or limit if that is less.
func (c *Column) Counts(limit int64) int64 {
	n := int64(1)
	switch {
	case c.Class == Integer && c.Size < 62:
		if n <<= c.Size - 1; c.Unsigned {
			n *= 2
		}
	case c.Class == Decimal && c.Size > 0 && c.Size-c.Scale < 18:
		for range c.Size - c.Scale {
			n *= 10
		}
	case c.Class == Float && c.Size == 32:
		n <<= 24
	default:
		return limit
	}
	return min(n, limit)
}
