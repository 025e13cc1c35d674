package tabletest_test

import (
	"bytes"
	"cmp"
	"math"
	"math/big"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
)

// columnType is an SQL type, the Go type V of a field over it, and values at its limits.
type columnType[V any] struct {
	sql  string
	read string // how plain SQL reads the column v into a V, if not as it is

	exact   []V // stored as they are
	rounded []V // stored as something close
	misfits []V // refused, but good to compare with

	// compare is the server's order. Without one there are no guards on the column, and it is no key.
	compare   func(a, b V) int
	unordered bool // compare only says what is equal
	noKey     bool
}

// tester is a columnType of any V.
type tester interface {
	test(t *testing.T, s *setting)
}

func integer(sql string, least, most int64) columnType[int64] {
	c := columnType[int64]{sql: sql, exact: []int64{least, most, most - 1, 0, 1, 49}, compare: cmp.Compare[int64]}
	if most < math.MaxInt64 {
		c.misfits = []int64{least - 1, most + 1, math.MaxInt64}
	}
	return c
}

func decimal(sql string, exact, rounded, misfits []string) columnType[string] {
	return columnType[string]{sql: sql, exact: exact, rounded: rounded, misfits: misfits, compare: func(a, b string) int {
		x, _ := new(big.Rat).SetString(a)
		y, _ := new(big.Rat).SetString(b)
		return x.Cmp(y)
	}}
}

// text makes a type whose values are equal if fold makes them so.
func text(sql string, fold func(string) string, exact []string, misfits ...string) columnType[string] {
	return columnType[string]{sql: sql, exact: exact, misfits: misfits, unordered: true, noKey: strings.Contains(sql, "TEXT"),
		compare: func(a, b string) int { return strings.Compare(fold(a), fold(b)) }}
}

func asIs(s string) string     { return s }
func unpadded(s string) string { return strings.TrimRight(s, " ") }

// respelt makes a type whose values come back in the server's spelling.
func respelt(sql, read string, values ...string) columnType[string] {
	return columnType[string]{sql: sql, read: read, rounded: values}
}

func binary(sql string, exact [][]byte, misfits ...[]byte) columnType[[]byte] {
	return columnType[[]byte]{sql: sql, exact: exact, misfits: misfits, compare: bytes.Compare, unordered: true, noKey: strings.Contains(sql, "BLOB")}
}

func boolean(sql, read string) columnType[bool] {
	return columnType[bool]{sql: sql, read: read, exact: []bool{true, false}, unordered: true, noKey: true, compare: func(a, b bool) int {
		if a == b {
			return 0
		}
		return 1
	}}
}

var (
	noon  = time.Date(2030, 3, 31, 12, 0, 0, 0, time.UTC)
	tokyo = time.FixedZone("", 9*3600)
)

// moment makes a type of times that keeps multiples of unit.
func moment(sql string, unit time.Duration) columnType[time.Time] {
	return columnType[time.Time]{
		sql: sql, compare: time.Time.Compare, rounded: []time.Time{noon.Add(unit * 3 / 4), noon.Add(-unit / 4).In(tokyo)},
		exact: []time.Time{noon, noon.In(tokyo), noon.Add(unit), noon.Add(-8 * time.Hour).In(tokyo), time.Unix(86400, 0).UTC()},
	}
}

var (
	day     = noon.Truncate(24 * time.Hour)
	date    = columnType[time.Time]{sql: "DATE", compare: time.Time.Compare, exact: []time.Time{day, day.AddDate(0, 0, 1), day.AddDate(7000, 0, 0)}}
	doubles = []float64{0.1, 0.1 + 1e-16, -1, 1 << 53, 1e300, 1e-300}
	singles = []float32{0.5, -1.25, 1 << 10, 0.1, 3e30}
	words   = []string{"ann", "Ann", "7", "007", "7.0", "é'\\", "a,b"}
	uuids   = []string{"0190a1b2-c3d4-7e5f-8a6b-7c8d9e0f1a2b", "ffffffff-ffff-4fff-8fff-ffffffffffff"}
	octets  = [][]byte{{0}, {0, 0}, {0xff, '\\', '\''}, []byte("7"), []byte("07")}
	spans   = []time.Duration{0, time.Second, -90 * time.Minute, 800 * time.Hour}
	wide    = []string{"1", "1.000000000000000001", "-0.000000000000000001", "999999999999999999.999999999999999999", "9007199254740993"}
)

func span(sql, read string) columnType[time.Duration] {
	return columnType[time.Duration]{sql: sql, read: read, exact: spans, compare: cmp.Compare[time.Duration], noKey: true}
}

// typesOf follows the lists of data types in the servers' manuals.
func typesOf(db *testdb.Target) []tester {
	all := []tester{
		integer("BIGINT", math.MinInt64, math.MaxInt64), boolean("BOOLEAN", ""), date,
		columnType[float64]{sql: "DOUBLE PRECISION", exact: doubles, compare: cmp.Compare[float64]},
	}
	if !sqlite(db) {
		all = append(all,
			integer("SMALLINT", math.MinInt16, math.MaxInt16), integer("INTEGER", math.MinInt32, math.MaxInt32),
			decimal("DECIMAL(36,18)", wide, []string{"1.0000000000000000005"}, []string{"1000000000000000000"}),
			decimal("DECIMAL(5,2)", []string{"999.99", "-999.99", "1.5", "1.50", "0.01"}, []string{"1.505", "0.004"}, []string{"1000", "999.996"}),
			columnType[float64]{sql: "DECIMAL(5,2)", exact: []float64{0.1, 0.3, 999.99}, rounded: []float64{0.30000000000000004, 1.005}, compare: cmp.Compare[float64]})
	}
	switch {
	case postgres(db):
		return append(all,
			integer("positive", 0, math.MaxInt32), decimal("NUMERIC", wide, nil, nil), decimal("NUMERIC(3,-2)", []string{"100", "99900"}, []string{"149"}, []string{"100000"}),
			columnType[float32]{sql: "REAL", exact: singles, compare: cmp.Compare[float32]},
			text("TEXT", asIs, words), text("VARCHAR(3)", asIs, words, "sixsix"), text("CHAR(4)", unpadded, words, "sixsix"),
			text("citext", strings.ToLower, words), text("VARCHAR(9) COLLATE caseless", strings.ToLower, words), text("NAME", asIs, words),
			text("mood", asIs, []string{"sad", "7", "ok"}), text("UUID", asIs, uuids), binary("BYTEA", octets),
			moment("TIMESTAMPTZ", time.Microsecond), moment("TIMESTAMP", time.Microsecond), moment("TIMESTAMP(0)", time.Second), moment("TIMESTAMPTZ(3)", time.Millisecond),
			span("INTERVAL", "(extract(epoch FROM v) * 1e9)::bigint"), boolean("BIT(1)", "v::int"),
			columnType[uint8]{sql: "BIT(7)", read: "v::int", exact: []uint8{0, 49, 127}, compare: cmp.Compare[uint8], noKey: true},
			respelt("JSONB", "", `{"b":1,  "a":[1.50]}`, `"x"`, "7"), respelt("JSON", "", `{"b":1,  "a":2}`), respelt("XML", "v::text", "<a>1</a>"),
			respelt("MONEY", "v::text", "1.005", "-3"), respelt("CIDR", "v::text", "10.1/16", "::1"), respelt("MACADDR", "v::text", "0800.2b01.0203"),
			respelt("TSVECTOR", "v::text", "b a a"), respelt("INT4RANGE", "v::text", "[1,2]", "empty"), respelt("POINT", "v::text", "1,2"),
			respelt("INET", "abbrev(v)", "10.0.0.1", "::1/64"), respelt("INTERVAL", "v::text", "1 month 36 hours"), respelt("INT[]", "v::text", "{ 1,NULL}"),
			respelt("PG_LSN", "v::text", "16/b374d848"), respelt("VARBIT(4)", "v::text", "101", "0"), respelt("TIMETZ", "v::text", "1:02+03"))
	case sqlite(db):
		return append(all,
			integer("INT", math.MinInt64, math.MaxInt64), decimal("DECIMAL(10,2)", []string{"1.5", "1.50", "0.1", "9007199254740993"}, []string{"1.000000000000000001"}, nil),
			text("TEXT", asIs, words), text("VARCHAR(9) COLLATE NOCASE", strings.ToLower, words), text("VARCHAR(9) COLLATE RTRIM", unpadded, []string{"a", "a ", "b"}),
			binary("BLOB", octets), moment("DATETIME", time.Second), respelt("JSON", "", `{"a": 1}`, "1.50"), respelt("", "", "7", "x"))
	}
	all = append(all,
		integer("TINYINT", math.MinInt8, math.MaxInt8), integer("TINYINT UNSIGNED", 0, math.MaxUint8), integer("MEDIUMINT", -1<<23, 1<<23-1), integer("INT UNSIGNED", 0, math.MaxUint32),
		columnType[uint64]{sql: "BIGINT UNSIGNED", exact: []uint64{1, 1 << 63, math.MaxUint64, math.MaxUint64 - 1}, compare: cmp.Compare[uint64]},
		columnType[int64]{sql: "YEAR", exact: []int64{1901, 2030, 2155}, misfits: []int64{2156}, compare: cmp.Compare[int64]},
		columnType[float32]{sql: "FLOAT", exact: singles, compare: cmp.Compare[float32]},
		columnType[uint8]{sql: "BIT(7)", read: "v + 0", exact: []uint8{0, 49, 127}, misfits: []uint8{128}, compare: cmp.Compare[uint8], noKey: true},
		columnType[uint64]{sql: "BIT(64)", read: "CAST(v AS UNSIGNED)", exact: []uint64{49, math.MaxUint64}, compare: cmp.Compare[uint64], noKey: true}, boolean("BIT(1)", "v + 0"),
		text("VARCHAR(3)", strings.ToLower, words, "sixsix"), text("CHAR(4)", strings.ToLower, words, "sixsix"), text("VARCHAR(9) COLLATE utf8mb4_bin", asIs, words),
		text("TINYTEXT", strings.ToLower, words, strings.Repeat("é", 128)), text("VARCHAR(9) CHARACTER SET latin1", strings.ToLower, words),
		text("ENUM('sad', '7', '1')", asIs, []string{"sad", "7", "1"}, "glad", "2"), respelt("SET('a', 'b')", "", "b,a", "", "a"),
		binary("VARBINARY(3)", octets, []byte("four")), binary("BLOB", octets), respelt("BINARY(4)", "", "ab", "abcd"),
		moment("DATETIME", time.Second), moment("DATETIME(6)", time.Microsecond), moment("TIMESTAMP(3)", time.Millisecond),
		span("TIME", "CAST(TIME_TO_SEC(v) AS SIGNED) * 1000000000"), respelt("JSON", "", `{"b":1,  "a":[1.50]}`, `"x"`, "7"))
	if db.Server == testdb.MariaDB {
		all = append(all, text("UUID", asIs, uuids), respelt("INET6", "", "2001:0DB8::0001", "::1"))
	}
	return all
}

// userTypes are those of PostgreSQL's types above that are not built in.
var userTypes = []string{
	"CREATE DOMAIN positive AS INTEGER CHECK (VALUE >= 0)", "CREATE TYPE mood AS ENUM ('sad', '7', 'ok')", "CREATE EXTENSION citext",
	"CREATE COLLATION caseless (provider = icu, locale = 'und-u-ks-level2', deterministic = false)",
}

func (c columnType[V]) values() []V { return slices.Concat(c.exact, c.rounded, c.misfits) }
