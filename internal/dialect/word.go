package dialect

import (
	"strings"
	"unicode"
)

// firstWord returns in upper case the word that a user's statement starts with, past any comments, and what follows it.
func (d *Dialect) firstWord(sql string) (word, rest string) {
	for {
		switch sql = strings.TrimLeft(sql, " \t\n\v\f\r(;"); {
		case strings.HasPrefix(sql, "--"), strings.HasPrefix(sql, "#"):
			_, sql, _ = strings.Cut(sql, "\n")
		case d == MySQL && (strings.HasPrefix(sql, "/*!") || strings.HasPrefix(sql, "/*M!")): // the server runs what is in it
			_, sql, _ = strings.Cut(sql, "!")
			sql = strings.TrimLeft(sql, "0123456789")
		case strings.HasPrefix(sql, "*/"): // the end of such a one
			sql = sql[2:]
		case strings.HasPrefix(sql, "/*"):
			sql = d.pastComment(sql[2:])
		default:
			rest = strings.TrimLeftFunc(sql, func(r rune) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) || r == '_' })
			return strings.ToUpper(sql[:len(sql)-len(rest)]), rest
		}
	}
}

// pastComment returns what follows the comment that sql starts within. PostgreSQL's comments nest.
func (d *Dialect) pastComment(sql string) string {
	for depth := 1; depth > 0 && sql != ""; sql = sql[1:] {
		if strings.HasPrefix(sql, "*/") {
			depth, sql = depth-1, sql[1:]
		} else if d == Postgres && strings.HasPrefix(sql, "/*") {
			depth, sql = depth+1, sql[1:]
		}
	}
	return sql
}
