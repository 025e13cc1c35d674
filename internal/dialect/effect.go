package dialect

import (
	"regexp"
	"strings"
)

var (
	writingWord = regexp.MustCompile(`(?i)\b(?:INSERT|UPDATE|DELETE|MERGE|REPLACE)\b`)
	lockingWord = regexp.MustCompile(`(?i)\bFOR\s+(?:NO\s+KEY\s+)?UPDATE\b|\bFOR\s+(?:KEY\s+)?SHARE\b|\bSHARE\s+MODE\b|_xact_lock`)
	called      = regexp.MustCompile(`(\w+)["` + "`" + `]?\s*\(`)
	// harmless has the keywords that stand before a bracket, and the functions that ORMs use.
	harmless = regexp.MustCompile(`^(?:SELECT|DISTINCT|FROM|JOIN|LATERAL|ON|USING|WHERE|HAVING|BY|UNION|ALL|ANY|AS|IN|AND|OR|NOT|EXISTS|VALUES|OVER|FILTER|` +
		`WHEN|THEN|ELSE|CAST|COALESCE|NULLIF|COUNT|SUM|AVG|MIN|MAX|LOWER|UPPER|NOW)$`)
)

// Selects reports whether sql is a query or a setting, which is taken to write nothing.
func (d *Dialect) Selects(sql string) bool {
	switch word, _ := d.firstWord(sql); word {
	case "SELECT", "SHOW":
		return true
	case "WITH", "SET": // MariaDB has SET STATEMENT ... FOR UPDATE ...
		return !writingWord.MatchString(sql)
	}
	return false
}

// Locks reports whether the query sql takes a lock that lasts as long as its transaction.
func Locks(sql string) bool { return lockingWord.MatchString(sql) }

// Inert reports whether a user's statement plainly leaves nothing for a rollback
// to undo: it is a query that takes no lock, and calls no function that might write.
func (d *Dialect) Inert(sql string) bool {
	if word, _ := d.firstWord(sql); word == "SET" || !d.Selects(sql) || Locks(sql) {
		return false
	}
	for _, call := range called.FindAllStringSubmatch(sql, -1) {
		if !harmless.MatchString(strings.ToUpper(call[1])) {
			return false
		}
	}
	return true
}
