package dialect

import (
	"regexp"
	"strings"
)

// Control is what a user's statement does to the transaction that it is sent in.
type Control uint8

// The kinds of [Control].
const (
	NoControl Control = iota
	SetsSavepoint
	ReleasesSavepoint
	RollsBackToSavepoint
	EndsTransaction // or begins another
)

// savepointName matches the rest of a statement on a savepoint, after its first word.
var savepointName = regexp.MustCompile(`(?i)^((?:\s+WORK|\s+TRANSACTION)?\s+TO)?(?:\s+SAVEPOINT)?\s+["'` + "`" + `]?([^\s;"'` + "`" + `]+)`)

// keepsTransaction matches the rest of the CREATE or DROP that MySQL does not commit for.
var keepsTransaction = regexp.MustCompile(`(?i)^(?:\s+OR\s+REPLACE)?\s+(?:TEMPORARY|PREPARE)\b`)

var writingWord = regexp.MustCompile(`(?i)\b(?:INSERT|UPDATE|DELETE|MERGE|REPLACE)\b`)

// Selects reports whether sql is a query or a setting, which is taken to write nothing.
func Selects(sql string) bool {
	first := firstWord.FindStringSubmatch(sql)
	if first == nil {
		return false
	}
	switch strings.ToUpper(first[1]) {
	case "SELECT", "SHOW":
		return true
	case "WITH", "SET": // MariaDB has SET STATEMENT ... FOR UPDATE ...
		return !writingWord.MatchString(sql)
	}
	return false
}

// ControlOf tells from its first words what sql does to a transaction, and to which savepoint.
func (d *Dialect) ControlOf(sql string) (_ Control, savepoint string) {
	first := firstWord.FindStringSubmatch(sql)
	if first == nil {
		return NoControl, ""
	}
	rest := sql[len(first[0]):]
	switch word := strings.ToUpper(first[1]); word {
	case "SAVEPOINT", "RELEASE", "ROLLBACK":
		name := savepointName.FindStringSubmatch(rest)
		switch {
		case word == "ROLLBACK" && (name == nil || name[1] == ""):
			return EndsTransaction, ""
		case name == nil:
			return NoControl, ""
		case word == "ROLLBACK":
			return RollsBackToSavepoint, name[2]
		case word == "RELEASE":
			return ReleasesSavepoint, name[2]
		}
		return SetsSavepoint, name[2]
	case "BEGIN", "START", "COMMIT", "END", "ABORT":
		return EndsTransaction, ""
	case "CREATE", "DROP", "ALTER", "RENAME", "TRUNCATE", "GRANT", "REVOKE", "LOCK", "ANALYZE", "CHECK", "OPTIMIZE", "REPAIR", "FLUSH":
		if d == MySQL && !keepsTransaction.MatchString(rest) { // it commits first
			return EndsTransaction, ""
		}
	}
	return NoControl, ""
}
