package catalog

import (
	"context"
	"regexp"
	"slices"
	"strings"

	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/dialect"
	"github.com/rowlatch/rowlatch/internal/shape"
	"github.com/rowlatch/rowlatch/internal/stmt"
)

// describeQuietly reads all of a table but its triggers from SHOW CREATE TABLE, which begins
// no snapshot. It returns nil where that does not tell: for a view, for an account with grants
// on single columns, and in ANSI mode.
func describeQuietly(ctx context.Context, h *conn.Handle, database, table string) *shape.Table {
	definition := showCreate(ctx, h, database, table)
	t := parseTable(h.Dialect(), definition)
	if t != nil {
		t.Constraints = parseConstraints(t, definition)
	}
	return t
}

// showCreate returns a table's definition, or nothing if the server will not give it.
func showCreate(ctx context.Context, h *conn.Handle, database, table string) string {
	var unused, definition string
	if _, err := h.Read(ctx, stmt.Text("SHOW CREATE TABLE "+h.Dialect().Quote(database, table)), conn.Into(&unused, &definition)); err != nil {
		return ""
	}
	return definition
}

var (
	token        = regexp.MustCompile("(?s)" + quotedName + `|"(?:[^"]|"")*"|` + literal.String() + `|[(),]|[^\s(),'"` + "`]+")
	tableOptions = regexp.MustCompile(`ENGINE=(\w+)(?:.*? CHARSET=(\w+))?`)
)

// words splits SQL into names, strings, commas, other words, and whole brackets.
func words(sql string) (all []string) {
	depth, start := 0, 0
	for _, at := range token.FindAllStringIndex(sql, -1) {
		if depth == 0 {
			start = at[0]
		}
		switch sql[at[0]:at[1]] {
		case "(":
			depth++
		case ")":
			depth--
		}
		if depth == 0 {
			all = append(all, sql[start:at[1]])
		}
	}
	return all
}

// items returns the words of each member of a list in brackets.
func items(list string) [][]string {
	all := [][]string{nil}
	for _, word := range words(list[1 : len(list)-1]) {
		if word == "," {
			all = append(all, nil)
		} else {
			all[len(all)-1] = append(all[len(all)-1], word)
		}
	}
	return all
}

func isList(word string) bool { return word[0] == '(' }

func unquoted(word string) string {
	if q := word[:1]; q == "`" || q == `"` {
		return strings.ReplaceAll(word[1:len(word)-1], q+q, q)
	}
	return word
}

func parseTable(d *dialect.Dialect, definition string) *shape.Table {
	all := words(definition)
	body := slices.IndexFunc(all, isList)
	options := tableOptions.FindStringSubmatch(strings.Join(all[body+1:], " "))
	if body < 0 || options == nil {
		return nil
	}
	t := &shape.Table{Dialect: d, Engine: withoutTransactions(options[1])}
	for _, item := range items(all[body]) {
		switch item[0] {
		case "PRIMARY", "UNIQUE":
			t.Indexes = append(t.Indexes, parseIndex(item))
		case "KEY", "FULLTEXT", "SPATIAL", "CONSTRAINT":
		default:
			t.Columns = append(t.Columns, parseColumn(item, options[2]).column(d))
		}
	}
	slices.SortFunc(t.Indexes, func(a, b shape.Index) int { return strings.Compare(strings.ToLower(a.Name), strings.ToLower(b.Name)) })
	return t
}

// uniqueName returns the name of the unique key that an item of a table's definition is, if it is one.
func uniqueName(item []string) string {
	switch item[0] {
	case "PRIMARY":
		return "PRIMARY"
	case "UNIQUE":
		return unquoted(item[2])
	}
	return ""
}

func parseIndex(item []string) shape.Index {
	x := shape.Index{Name: uniqueName(item)}
	for _, part := range items(item[slices.IndexFunc(item, isList)]) {
		column := unquoted(part[0])
		if isList(part[0]) {
			column = ""
		}
		x.Columns, x.Prefix = append(x.Columns, column), x.Prefix || len(part) > 1 && isList(part[1])
	}
	return x
}

func parseColumn(item []string, charset string) mysqlColumn {
	c := mysqlColumn{name: unquoted(item[0]), kind: item[1], collation: charset, nullable: true}
	for i := 2; i < len(item); i++ {
		word, next := item[i], item[min(i+1, len(item)-1)]
		switch {
		case i == 2 && isList(word):
			c.kind += word
		case word == "unsigned":
			c.kind += " unsigned"
		case word == "SET" || word == "COLLATE":
			c.collation = next
		case word == "NOT" && next == "NULL":
			c.nullable = false
		case word == "GENERATED":
			c.extra += " stored generated"
		case word == "UPDATE":
			c.extra += " on update"
		case word == "AUTO_INCREMENT":
			c.extra += " auto_increment"
		case word == "COMMENT":
			c.comment = unescape(next[1 : len(next)-1])
		case word != "DEFAULT":
		case isList(next):
			c.hasDefault, c.expression = true, next[1:len(next)-1]
		case next == "CURRENT_TIMESTAMP":
			if c.hasDefault, c.expression = true, next; i+2 < len(item) && isList(item[i+2]) {
				c.expression += item[i+2]
			}
		default:
			c.hasDefault = next != "NULL"
		}
	}
	return c
}
