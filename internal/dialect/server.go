package dialect

import (
	"cmp"
	"strings"

	"github.com/rowlatch/rowlatch/internal/errs"
)

// Server is what a dialect leaves open about a server.
type Server struct {
	Product string
	Oldest  [2]int // the oldest version of the product that is supported
	fit     fit
	// Known is set if the remaining probes are not to be sent.
	Known bool
	// refusals has, for each use, why the session's settings rule it out, or nothing.
	refusals [uses]string

	DirtyReads bool  // a plain read outside a transaction shows what others have not committed
	RowLimit   int64 // if not 0, a read with no LIMIT stops at this many rows
	Trials     []Trial

	MultiPrimary bool // as on Galera, row locks and named locks are local to a node
	Volatile     bool // it can become one of several primaries at any moment, or the only one
	SilentAborts bool // the server can roll a transaction back and report nothing
	// SavepointsHideAborts: SAVEPOINT in a transaction that the server has rolled back succeeds, and so does its COMMIT.
	SavepointsHideAborts bool
	// UnorderedDDL: two nodes can both make one change to a table, upon which every node that applies it twice leaves the cluster.
	UnorderedDDL bool
	// GroupConsistency is the session's group_replication_consistency, if the server is set up for a group.
	GroupConsistency string
	// LogsStatements: the binary log takes statements, so a write below REPEATABLE READ is refused.
	LogsStatements bool
	// StatementWaits: a statement can bound its own waits for locks, with WAIT or SET
	// STATEMENT, and GET_LOCK takes fractions. Otherwise it has MAX_EXECUTION_TIME.
	StatementWaits bool

	// Gateway: statements are routed to shards, and a client has no session on any server. See [IsVitess].
	Gateway  bool
	Keyspace string          // the session's, on a gateway
	sharded  map[string]bool // by keyspace

	// These are empty outside the MySQL dialect.
	ShareLock   string // the spelling of a shared row lock that takes NOWAIT
	TimeLimit   string // the session variable that bounds a statement's time
	KeepInLists string // continues a SET, and stops long IN lists from becoming joins, which may scan
}

// Probe is a query whose rows are names and values, or else just the value of Name.
type Probe struct {
	Name, SQL string
	Prefix    string                            // goes before each row's name
	Extra     int                               // how many more columns follow the value
	Needed    func(vars map[string]string) bool // if set, it says from the earlier answers whether to send this one
}

// Trial is a query for one value, on a session with a setting that does harm only if
// the driver uses PostgreSQL's text format. Nothing else shows which format that is.
type Trial struct {
	SQL    string
	Args   []any
	Passes func(value any) bool
	// Unreadable, if set, is in the error of a driver that cannot parse the value. Such errors have no type.
	Unreadable string

	from         use
	setting, fix string
}

// Recognise describes the server that answered d's [Dialect.Probes], or the first of them, with vars.
func (d *Dialect) Recognise(vars map[string]string) Server { return d.recognise(vars) }

// fit says which mechanisms are safe on a server.
type fit uint8

const (
	everything fit = iota
	noLocks        // a condition in a write and a unique key decide a race there, but a lock may not
	nothing
)

// relative is another product that speaks a dialect.
type relative struct {
	word    string // in lower case
	product string
	fit     fit
}

// orRelative returns s as the first of the relatives whose word is in about, or else as it is.
func (s Server) orRelative(relatives []relative, about string) Server {
	about = strings.ToLower(about)
	for _, r := range relatives {
		if strings.Contains(about, r.word) {
			s.become(r)
			break
		}
	}
	return s
}

func (s *Server) become(r relative) { s.Product, s.fit, s.Known = r.product, r.fit, true }

// use is what a session is wanted for. A setting that rules out one rules out those after it.
type use uint8

const (
	forAll use = iota
	forWrites
	forDDL
	uses
)

// refuse rules out a use, and those after it, if bad. fix is what the DSN should have.
func (s *Server) refuse(bad bool, from use, why, fix string) {
	for u := from; bad && u < uses; u++ {
		s.refusals[u] = cmp.Or(s.refusals[u], why+"; put "+fix+" in the DSN")
	}
}

// Fail takes note that one of [Server.Trials] did not give its answer.
func (s *Server) Fail(t Trial) {
	s.refuse(true, t.from, "the driver uses the text format, in which it cannot work with "+t.setting, t.fix)
}

// HasRefusals reports whether the session's settings rule anything out.
func (s Server) HasRefusals() bool { return s.refusals[forDDL] != "" }

func (s Server) check(u use) error {
	switch {
	case s.fit == nothing:
		return Unfit("the server is %s, on which no mechanism is known to be safe; use PostgreSQL, MySQL or MariaDB", s.Product)
	case s.refusals[u] != "":
		return Unfit("%s", s.refusals[u])
	}
	return nil
}

// IsRelative reports whether s is another product than its dialect's own, on which some mechanisms are refused.
func (s Server) IsRelative() bool { return s.fit != everything }

// CheckWrites refuses a server or a session on which a condition in a write is not known to decide a race.
func (s Server) CheckWrites() error { return s.check(forWrites) }

// CheckDDL refuses a server or a session on which a migration would not do what it says.
func (s Server) CheckDDL() error { return s.check(forDDL) }

// CheckLocks refuses a relative or a session on which row locks, leases and advisory locks are not known to exclude.
func (s Server) CheckLocks() error {
	if s.fit == noLocks {
		return Unfit("the server is %s, whose locks are not known to exclude every other client; "+
			"guard the write with optimistic.Version, a statemachine transition or fencedwrite", s.Product)
	}
	return s.check(forAll)
}

// Unfit returns a refusal of a server or of its settings. It matches [errors.ErrUnsupported].
func Unfit(format string, args ...any) error {
	return unfit{errs.Unsupported(format, args...)}
}

type unfit struct{ error }

func (e unfit) Unwrap() error { return e.error }

// IsUnfit reports whether err comes from [Unfit]. Unlike a standby's refusal, it will not pass with time.
func IsUnfit(err error) bool { return errs.Has[unfit](err) }
