package dialect

import (
	"regexp"
	"strings"
	"unicode"
)

// firstWord returns in upper case the word that a user's statement starts with, past any comments, and what follows it.
func (d *Dialect) firstWord(sql string) (word, rest string) {
	for {
		switch sql = strings.TrimLeft(sql, " \t\n\v\f\r(;"); {
		case strings.HasPrefix(sql, "--"), strings.HasPrefix(sql, "#"):
			sql = strings.TrimLeftFunc(sql, func(r rune) bool { return r != '\n' && (r != '\r' || d != Postgres) })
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

// These match a comment, a string or a quoted name. Of a comment that MySQL runs, they match only the ends.
var (
	aside      = regexp.MustCompile(`(?s)--[^\r\n]*|/\*.*?\*/|'[^']*'|"[^"]*"`)
	mysqlAside = regexp.MustCompile(`(?s)(?:--\s|#)[^\n]*|/\*M?!\d*|\*/|/\*.*?\*/|'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|` + "`[^`]*`")
	oneWord    = regexp.MustCompile(`^.\w+.$`)
)

// uncommented returns sql without its comments.
func (d *Dialect) uncommented(sql string) string { return d.without(sql, false) }

// bare also leaves out what is in quotes, unless that is one word, so that data is not taken for SQL.
func (d *Dialect) bare(sql string) string { return d.without(sql, true) }

func (d *Dialect) without(sql string, data bool) string {
	asides := aside
	if d == MySQL {
		asides = mysqlAside
	}
	return asides.ReplaceAllStringFunc(sql, func(text string) string {
		switch quote := text[:1]; {
		case !strings.Contains("'\"`", quote):
			return " "
		case data && !oneWord.MatchString(text):
			return quote + "_" + quote
		}
		return text
	})
}
