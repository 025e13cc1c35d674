package dialect

import "regexp"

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

// These match the rest of a statement.
var (
	compound      = regexp.MustCompile(`(?i)^\s+NOT\s+ATOMIC\b`)
	setsStatement = regexp.MustCompile(`(?is)^\s+STATEMENT\s.*?\bFOR\b`)
	setCommits    = regexp.MustCompile(`(?i)^\s+PASSWORD\b|(?:[\s,.]|@@)autocommit\s*:?=\s*['"]?(?:1|ON|TRUE)\b`)
	ofTable       = regexp.MustCompile(`(?i)^(?:\s+NO_WRITE_TO_BINLOG|\s+LOCAL)?\s+(?:TABLES?|INDEX)\b`)
	ofTransaction = regexp.MustCompile(`(?i)^\s+TRANSACTION\s+'`)
)

// ControlOf tells from its first words what sql does to a transaction, and to which savepoint.
func (d *Dialect) ControlOf(sql string) (_ Control, savepoint string) {
	switch word, rest := d.firstWord(sql); word {
	case "SAVEPOINT", "RELEASE", "ROLLBACK":
		name := savepointName.FindStringSubmatch(d.uncommented(rest))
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
		if !compound.MatchString(rest) {
			return EndsTransaction, ""
		}
	case "SET":
		if prefix := setsStatement.FindString(rest); prefix != "" {
			return d.ControlOf(rest[len(prefix):])
		}
		if d == MySQL && setCommits.MatchString(d.bare(rest)) {
			return EndsTransaction, ""
		}
	case "PREPARE":
		if ofTransaction.MatchString(rest) {
			return EndsTransaction, ""
		}
	case "ANALYZE", "LOAD", "CACHE":
		if d == MySQL && ofTable.MatchString(rest) {
			return EndsTransaction, ""
		}
	case "CREATE", "DROP", "ALTER", "RENAME", "TRUNCATE", "GRANT", "REVOKE", "LOCK", "CHECK", "OPTIMIZE", "REPAIR", "FLUSH", "RESET", "INSTALL", "UNINSTALL":
		if d == MySQL && !keepsTransaction.MatchString(d.bare(rest)) { // it commits first
			return EndsTransaction, ""
		}
	}
	return NoControl, ""
}
