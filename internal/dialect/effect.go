package dialect

import (
	"regexp"
	"strings"
)

// Effect is what a statement leaves for a rollback to undo.
type Effect uint8

// The kinds of [Effect].
const (
	NoEffect   Effect = iota // it is a query that takes no lock, and calls no function that might write
	SomeEffect               // it locks, or what it does cannot be seen from its text
	Writes
)

var (
	withWrites  = regexp.MustCompile(`(?i)[()]\s*(?:(?:INSERT|MERGE|REPLACE)\s+(?:INTO|OR)|UPDATE|DELETE)\s`)
	lockingWord = regexp.MustCompile(`(?i)\bFOR\s+(?:NO\s+KEY\s+)?UPDATE\b|\bFOR\s+(?:KEY\s+)?SHARE\b|\bSHARE\s+MODE\b|_xact_lock`)
	selectsInto = regexp.MustCompile(`(?i)\sINTO\s`)
	called      = regexp.MustCompile(`(\w+)["` + "`" + `]?\s*\(`)
	// harmless has the keywords that stand before a bracket, and the functions that ORMs use.
	harmless = regexp.MustCompile(`^(?:SELECT|DISTINCT|FROM|JOIN|LATERAL|ON|USING|WHERE|HAVING|BY|UNION|EXCEPT|INTERSECT|ALL|ANY|AS|IN|AND|OR|NOT|LIKE|BETWEEN|` +
		`EXISTS|VALUES|OVER|FILTER|WHEN|THEN|ELSE|CAST|COALESCE|NULLIF|COUNT|SUM|AVG|MIN|MAX|LOWER|UPPER|NOW)$`)
)

// Locks reports whether a query of ours takes a lock that lasts as long as its transaction.
func Locks(sql string) bool { return lockingWord.MatchString(sql) }

// EffectOf returns that of a user's statement.
func (d *Dialect) EffectOf(sql string) Effect {
	word, rest := d.firstWord(sql)
	switch word {
	case "INSERT", "UPDATE", "DELETE", "MERGE", "REPLACE", "TRUNCATE", "CREATE", "ALTER", "DROP":
		return Writes
	case "SELECT", "WITH", "SHOW":
	default:
		return SomeEffect
	}
	switch rest = d.bare(rest); {
	case word == "WITH" && withWrites.MatchString(rest):
		return Writes
	case Locks(rest), selectsInto.MatchString(rest):
		return SomeEffect
	}
	for _, call := range called.FindAllStringSubmatch(rest, -1) {
		if !harmless.MatchString(strings.ToUpper(call[1])) {
			return SomeEffect
		}
	}
	return NoEffect
}
