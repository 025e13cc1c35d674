package dialect

import (
	"cmp"
	"reflect"
	"slices"
	"strconv"
	"strings"
)

// Code is a server's error code. Only one dialect's fields are set.
type Code struct {
	Postgres string // the SQLSTATE
	MySQL    int    // the error number, or that of a deadlock which another error wraps
	SQLite   int    // the extended result code

	class [2]byte // the start of MySQL's SQLSTATE, if the driver gives that
	crash bool    // PostgreSQL's severity is PANIC
}

// signalled reports whether a trigger or a procedure raised the error with SIGNAL, under an
// SQLSTATE that no server or proxy uses. Its number is then its author's, and means nothing.
func (c Code) signalled() bool {
	return !c.inClass("00 01 02 08 0A 0K 0Z 20 21 22 23 24 25 28 2F 35 3D 40 42 44 70 HY XA Y0")
}

// inClass reports whether c has no MySQL SQLSTATE, or one in the classes listed.
func (c Code) inClass(classes string) bool {
	return c.class == [2]byte{} || strings.Contains(classes, string(c.class[:]))
}

// CodeOf returns the code of the first server error in err's tree. It reads
// methods and fields by name, so that no driver is linked.
func CodeOf(err error) Code {
	switch e := err.(type) { //nolint:errorlint // this walks the tree itself
	case nil:
		return Code{}
	case interface{ SQLState() string }:
		return Code{Postgres: e.SQLState(), crash: severity(err) == "PANIC"}
	case interface{ Field(code byte) string }: // bun's pgdriver
		return Code{Postgres: e.Field('C'), crash: e.Field('V') == "PANIC"}
	case interface{ Unwrap() error }:
		return CodeOf(e.Unwrap())
	case interface{ Unwrap() []error }:
		for _, member := range e.Unwrap() {
			if code := CodeOf(member); code != (Code{}) {
				return code
			}
		}
		return Code{}
	}
	v := reflect.Indirect(reflect.ValueOf(err))
	if v.Kind() != reflect.Struct {
		return Code{}
	}
	if number := v.FieldByName("Number"); v.Type().Name() == "MySQLError" && number.CanUint() {
		code := Code{MySQL: meaning(int(number.Uint()), field(err, "Message"))}
		if state := v.FieldByName("SQLState"); state.IsValid() && state.Type() == reflect.TypeFor[[5]byte]() {
			code.class = [2]byte{byte(state.Index(0).Uint()), byte(state.Index(1).Uint())}
		}
		return code
	}
	if !strings.Contains(v.Type().PkgPath(), "sqlite") {
		return Code{}
	}
	if e, ok := err.(interface{ Code() int }); ok {
		return Code{SQLite: e.Code()}
	}
	if code := v.FieldByName("ExtendedCode"); code.CanInt() { // mattn/go-sqlite3
		return Code{SQLite: int(code.Int())}
	}
	return Code{}
}

// severity returns that of a PostgreSQL error, in English if the driver keeps that.
func severity(err error) string {
	return cmp.Or(field(err, "SeverityUnlocalized"), field(err, "Severity"))
}

// ServerText returns the message of the first server error in err's tree, without what has been wrapped around it.
func ServerText(err error) string { return serverError(err).Error() }

// String returns the code as its server writes it, or nothing for the zero Code.
func (c Code) String() string {
	if number := c.MySQL + c.SQLite; number != 0 {
		return strconv.Itoa(number)
	}
	return c.Postgres
}

// Codes is a set of error codes that mean the same on different servers.
type Codes struct {
	postgres []string // whole SQLSTATEs, or their beginnings
	mysql    []int
	sqlite   []int // primary or extended result codes
}

// Has reports whether the first server error in err's tree has one of the codes.
func (s *Codes) Has(err error) bool {
	c := CodeOf(err)
	return slices.ContainsFunc(s.postgres, func(class string) bool { return strings.HasPrefix(c.Postgres, class) }) ||
		slices.Contains(s.mysql, c.MySQL) && !c.signalled() || slices.Contains(s.sqlite, c.SQLite) || slices.Contains(s.sqlite, c.SQLite&0xff)
}

// What servers' errors mean.
var (
	// Conflict: a deadlock or a serialization failure. 1213 is also Galera's failed
	// certification, 3101 is Group Replication's, and 1020 is MariaDB's snapshot isolation.
	Conflict = Codes{[]string{"40001", "40P01"}, []int{1213, 1020, 3101}, []int{sqliteBusy, sqliteLocked}}
	// Duplicate: a unique key was violated.
	Duplicate = Codes{[]string{"23505", "23P01"}, []int{1062, 1586}, []int{1555, 2067, 2579}}
	// ManyRows: a subquery gave several values where one was wanted.
	ManyRows = Codes{mysql: []int{1242}}
	// BadValue: a value does not suit its column or its operator.
	BadValue = Codes{postgres: []string{"22"}}
	// Unsuited: a statement does not suit its table, whatever its values.
	Unsuited = Codes{postgres: []string{"0A000", "42703", "42804", "42809", "42846", "42883", "428C9", "55000"}}
	// MayBeStale: a statement may have been built for a table that has changed since, or for another of its name.
	MayBeStale = Codes{
		[]string{"0A", "22", "23502", "42", "55000"},
		[]int{1048, 1054, 1064, 1146, 1176, 1210, 1264, 1265, 1267, 1270, 1288, 1292, 1364, 1366, 1406, 1525, 1690, 1906, 3105, 3140, 3141, 3144, 3854, 3988},
		[]int{sqliteError, 20, 1299, 3091},
	}
	// LockTimeout: a statement gave up waiting for a lock, or was told not to wait.
	LockTimeout = Codes{[]string{"55P03"}, []int{1205, 3572}, []int{sqliteBusy}}
	// TimeLimit: a statement was cancelled, or outran MAX_EXECUTION_TIME.
	TimeLimit = Codes{postgres: []string{"57014"}, mysql: []int{3024}}
	// Cancelled: a request to cancel was honoured, which PostgreSQL can do just after a commit.
	Cancelled = Codes{postgres: []string{"57014"}}
	// Interrupted: a statement was killed, as it is by DDL on another node of a cluster.
	Interrupted = Codes{mysql: []int{1317}}
	// LockTableFull: the server has no room for another lock, and the session keeps those that it has.
	LockTableFull = Codes{postgres: []string{"53200"}}
	// Exhausted: the server ran out of room for locks or data, and rolled the transaction back.
	Exhausted = Codes{mysql: []int{1206}, sqlite: []int{sqliteFull, sqliteNoMemory}}
	// Unavailable: the server is starting, stopping, full, read-only or cut off from its cluster.
	Unavailable = Codes{
		postgres: []string{"08", "25", "53", "57"},
		mysql: []int{
			1015, 1016, 1021, 1036, 1037, 1038, 1040, 1041, 1042, 1043, 1047, 1053, 1114, 1129, 1135, 1158, 1159, 1160, 1161, 1203, 1226,
			1290, 1317, 1637, 1792, 1836, 1874, 1927, 3015, 3019, 3032, 3168, 3675, 3781, 3782, 3796, 3797, 3798, 3799, 3985, 3989, 4031,
		},
	}
	// ReadOnly: the server or the session takes no writes. 1015 is what a locking read gets under innodb_read_only.
	ReadOnly = Codes{[]string{"25006"}, []int{1015, 1036, 1290, 1792, 1836, 1874, 3989}, []int{sqliteReadOnly}}
	// Demoted: the server takes no writes, or has left its group, and a new connection may lead to another.
	Demoted = Codes{mysql: []int{1290, 1836, 3796}}
	// NoTransaction: a statement that needs a transaction was sent outside one.
	NoTransaction = Codes{postgres: []string{"25P01"}}
	// Aborted: an earlier error has left the transaction refusing statements.
	Aborted = Codes{postgres: []string{"25P02"}}
	// Unloggable: the binary log takes statements, and cannot record this write as one.
	Unloggable = Codes{mysql: []int{1665}}
	// Denied: the account lacks a privilege on a table or a column.
	Denied = Codes{postgres: []string{"42501"}, mysql: []int{1142, 1143}}
	// Hidden: the account has no privilege at all on a table or its database.
	Hidden = Codes{mysql: []int{1044, 1142}}
	// TooManyPrepared: the server holds as many prepared statements as it may.
	TooManyPrepared = Codes{mysql: []int{1461}}
	// PreparedElsewhere: a prepared statement was not where the driver left it, as behind a pooler.
	PreparedElsewhere = Codes{postgres: []string{"42P05", "26000"}}
	// AlreadyAdded: DDL met a column or a trigger of the same name.
	AlreadyAdded = Codes{mysql: []int{1060, 1359}}
	// NotInstant: DDL would have to rewrite the table.
	NotInstant = Codes{mysql: []int{1845, 1846, 4092}}

	missingTable = Codes{postgres: []string{"42P01", "3F000"}, mysql: []int{1146, 1049}}
	// sessionEnded has the errors with which a session or a server ends, or a commit fails
	// half way. 1105 is what Vitess answers when it loses a tablet, 1907 is ProxySQL's
	// for a statement that it has killed, and XX000 is pgpool's. 3068 and 4075 replace an OK.
	sessionEnded = Codes{
		[]string{"08", "57P", "58", "XX", "40003", "25P03", "25P04", "53100"},
		[]int{
			3, 1026, 1030, 1053, 1077, 1078, 1079, 1080, 1105, 1152, 1154, 1155, 1156, 1157, 1158, 1159, 1160, 1161, 1180, 1181, 1184,
			1296, 1297, 1317, 1401, 1598, 1907, 1927, 1969, 3068, 3100, 3169, 4031, 4075, 4081, 4082,
		},
		[]int{sqliteIO, sqliteInterrupt},
	}
	// passing has the errors that can pass with time and are in no other set that does.
	passing = Codes{postgres: []string{"40000", "55006", "72000"}, mysql: []int{1028, 1412, 1461, 1613, 1614, 1615, 1689, 3058, 3177}}
)

// IsMissingTable reports whether a statement named a table or schema that does not exist.
func IsMissingTable(err error) bool {
	return missingTable.Has(err) || IsBadSQLiteStatement(err) && strings.Contains(err.Error(), "no such table")
}

// IsRefusal reports whether err is an ordinary refusal by the server, which shows
// that the statement had no effect. The errors with which a session ends can follow
// the commit, and so can those in which a MySQL proxy speaks of its own connection.
// So can a crash of PostgreSQL, whose code is only that of the system call that failed.
func IsRefusal(err error) bool {
	c := CodeOf(err)
	return c != Code{} && !c.crash && (!c.byProxy() && !sessionEnded.Has(err) || !c.inClass(troubled))
}

// troubled lists the classes of SQLSTATE in which a MySQL server or proxy reports trouble of its own.
const troubled = "00 08 40 70 HY XA Y0"

// byProxy reports whether c is in the range of MySQL's client library, which MaxScale and MySQL Router pass on,
// in that of ProxySQL and RDS Proxy, or in that of the server's own log.
func (c Code) byProxy() bool {
	return (c.MySQL >= 2000 && c.MySQL < 3000 || c.MySQL >= 9000 && c.MySQL < 16000) && c.inClass(troubled)
}

// CanPass reports whether err is a server's or a proxy's error that may be gone at a later try:
// a lost race, a time limit, a lack of room, or a server that is down or not the primary.
// It does not say that nothing was written, which is for [IsRefusal].
func CanPass(err error) bool {
	c := CodeOf(err)
	return c.crash || c.byProxy() || slices.ContainsFunc(
		[]*Codes{&Conflict, &LockTimeout, &TimeLimit, &Exhausted, &Unavailable, &sessionEnded, &passing},
		func(s *Codes) bool { return s.Has(err) })
}
