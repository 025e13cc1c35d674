package catalog

import (
	"regexp"
	"slices"
	"strings"
)

// lexeme matches a comment, a string, a quoted name, a word or a sign of standard SQL, which has no backslash escapes.
var lexeme = regexp.MustCompile(`(?s)--[^\n]*|/\*.*?\*/|'(?:[^']|'')*'|"(?:[^"]|"")*"|` + quotedName + `|\[[^\]'"]*\]|[\w$[:^ascii:]]+|\S`)

func lexemes(sql string) []string {
	return slices.DeleteFunc(lexeme.FindAllString(sql, -1), func(word string) bool { return strings.HasPrefix(word, "--") || strings.HasPrefix(word, "/*") })
}

// identifier returns the name that word spells, or nothing if it is a string, a number or a sign.
func identifier(word string) string {
	switch first := word[0]; {
	case len(word) > 1 && first == '[':
		return word[1 : len(word)-1]
	case len(word) > 1 && (first == '"' || first == '`'):
		return unquoted(word)
	case first == '_' || first >= 0x80 || 'a' <= first|0x20 && first|0x20 <= 'z':
		return word
	}
	return ""
}

var nesting = map[string]int{"(": 1, ")": -1}

// keyParts returns the lexemes within the first brackets of text, where an index's definition and PostgreSQL's errors list a key.
func keyParts(text string) []string {
	all := lexemes(text)
	all = all[slices.Index(all, "(")+1:]
	depth := 0
	for i, word := range all {
		if depth += nesting[word]; depth < 0 {
			return all[:i]
		}
	}
	return nil
}

// columnsRead returns the columns that the parts of a key read. column returns the one that a name means, if any.
// A function, a type, a collation or a keyword may have a column's name too, and is told from it by its place.
func columnsRead(parts []string, column func(name string) string) (columns []string) {
	due := true // an operand is
	for i, word := range parts {
		among := func(at int, words ...string) bool {
			return at >= 0 && at < len(parts) && slices.Contains(words, strings.ToUpper(parts[at]))
		}
		switch name := identifier(word); {
		case name == "":
			due = word != ")" && word[0] != '\'' && (word[0] < '0' || word[0] > '9')
		case among(i-1, "COLLATE", "AS", ":"), among(i, "NULL", "TRUE", "FALSE"), among(i-2, "EXTRACT") && among(i-1, "("):
			due = false
		case !due:
			due = !among(i, "END", "ISNULL", "NOTNULL")
		case column(name) != "" && !among(i+1, "(", ".") && !among(i, "CASE", "WHEN", "NOT"):
			columns, due = appendNew(columns, column(name)), false
		}
	}
	return columns
}
