package dialect

import (
	"regexp"
	"strings"
)

// These ask about the snapshot of a transaction, on a server with [Dialect.WritesPastSnapshot].
const (
	// SessionIsolationSQL gives the level of a transaction that was begun without one.
	// Each product runs only its own comment.
	SessionIsolationSQL = "SELECT COALESCE(/*!50720 @@transaction_isolation, */ /*M! @@tx_isolation, */ '')"
	// ActivitySQL gives two counters of the session: its SELECTs, and the savepoints
	// that it has asked of storage engines.
	ActivitySQL = "SHOW SESSION STATUS WHERE Variable_name IN ('Com_select', 'Handler_savepoint')"
)

// KeepsSnapshotSQL is true in a PostgreSQL transaction whose statements all have the snapshot of the first.
const KeepsSnapshotSQL = "current_setting('transaction_isolation') IN ('repeatable read', 'serializable')"

// These concern the marks by which a guard's session is found and ended.
var (
	// ReadOnlyTx: a transaction that was begun as read-only was asked to write.
	ReadOnlyTx = Codes{mysql: []int{1792}}
	// NoSession: the session to be killed has ended by itself.
	NoSession = Codes{mysql: []int{1094}}
)

var lockingRead = regexp.MustCompile(`(?i)\s(?:FOR\s+UPDATE|FOR\s+SHARE|LOCK\s+IN\s+SHARE\s+MODE)(?:\s+NOWAIT|\s+SKIP\s+LOCKED)?[\s;]*$`)

// MayUseSnapshot reports false for a user's statement that plainly sees only current
// rows on such a server: a write, a simple locking read, or one that reads nothing.
func MayUseSnapshot(sql string) bool {
	switch word, _ := MySQL.firstWord(sql); word {
	case "INSERT", "UPDATE", "DELETE", "REPLACE", "SAVEPOINT", "RELEASE", "ROLLBACK":
		return false
	case "SELECT":
		const longestClause = 64
		return !lockingRead.MatchString(sql[max(len(sql)-longestClause, 0):]) || strings.Count(strings.ToUpper(sql), "SELECT") > 1
	}
	return true
}
