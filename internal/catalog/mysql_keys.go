package catalog

import (
	"cmp"
	"context"
	"regexp"
	"slices"
	"strings"

	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/dialect"
	"github.com/rowlatch/rowlatch/internal/shape"
	"github.com/rowlatch/rowlatch/internal/stmt"
)

// mysqlBase returns a table with the keys that its indexes show, for an account that may not read its definition.
func mysqlBase(database, table string, indexes []shape.Index) []shape.Base {
	b := shape.Base{Schema: database, Name: table}
	for _, x := range indexes {
		k := shape.Key{Name: x.Name}
		if !slices.Contains(x.Columns, "") {
			k.Columns = x.Columns
		}
		b.Keys = append(b.Keys, k)
	}
	return []shape.Base{b}
}

// parseKeys returns the unique keys in a table's definition.
func parseKeys(definition string) (keys []shape.Key) {
	all := words(definition)
	body := slices.IndexFunc(all, isList)
	if body < 0 {
		return nil
	}
	members := items(all[body])
	for _, item := range members {
		k := shape.Key{Name: uniqueName(item)}
		if k.Name == "" {
			continue
		}
		for _, part := range items(item[slices.IndexFunc(item, isList)]) {
			for _, name := range partColumns(part, members) {
				k.Columns = appendNew(k.Columns, name)
			}
		}
		keys = append(keys, k)
	}
	return keys
}

// partColumns returns the columns of one part of a key, which is a column, an expression, or a period of MariaDB's.
func partColumns(part []string, members [][]string) []string {
	if isList(part[0]) {
		return operands(part[0], members)
	}
	for _, m := range members {
		if len(m) == 4 && m[0] == "PERIOD" && m[1] == "FOR" && m[2] == part[0] {
			return operands(m[3], members)
		}
	}
	return []string{unquoted(part[0])}
}

// operands returns the columns that an expression reads, of those among the members of a table's definition.
// The server quotes them, and nothing else. Without sql_quote_show_create it leaves most bare, but never a keyword,
// so a bare word that starts a member is a column unless it stands as a function, a character set or a collation.
func operands(expression string, members [][]string) (columns []string) {
	all := token.FindAllString(expression, -1)
	for i := 1; i < len(all)-1; i++ { // it is in brackets
		word, next := all[i], all[i+1]
		switch name := unquoted(word); {
		case name != word:
			columns = append(columns, name)
		case next == "(", next[0] == '\'' && word[0] == '_', slices.Contains([]string{"charset", "using", "collate"}, all[i-1]):
		case slices.ContainsFunc(members, func(item []string) bool { return strings.EqualFold(item[0], word) }):
			columns = append(columns, word)
		}
	}
	return columns
}

// violatedMySQL reads the message from its end. In every language the key comes last, in quotes, and the
// duplicate value, which can say anything, comes before it. Since 8.0.19 MySQL puts the table before the key.
func violatedMySQL(ctx context.Context, h *conn.Handle, t *shape.Table, v dialect.Violation) (Match, error) {
	bases := slices.Clone(t.Bases)
	for i, b := range bases {
		bases[i].Keys = slices.Clone(b.Keys)
		if h == nil {
			continue
		}
		if definition := showCreate(ctx, h, b.Schema, b.Name); definition != "" {
			bases[i].Keys = parseKeys(definition)
		} else if err := h.Err(); err != nil {
			return Match{}, err
		}
	}
	text := strings.ToLower(v.Text[:max(strings.LastIndex(v.Text, "'"), 0)])
	if !t.Traces {
		if m := endingWith(text, bases, func(b shape.Base, k shape.Key) string { return b.Name + "." + k.Name }); m.Own {
			m.Loose = slices.ContainsFunc(t.Triggers, func(g shape.Trigger) bool { return writesNamesake(g, m.Label) })
			return m, nil
		}
	}
	m := endingWith(text, bases, func(_ shape.Base, k shape.Key) string { return k.Name })
	m.Loose = true
	return m, nil
}

// qualifiedWrite matches a write to a table that is named with its database.
var qualifiedWrite = regexp.MustCompile(`(?i)\b(?:INSERT|REPLACE|INTO|UPDATE|IGNORE)\s+(?:` + quotedName + `|[^\s.]+)\.(` + quotedName + `|[^\s(]+)`)

// writesNamesake reports whether g writes to a table of the name that label starts with. A trigger
// cannot write to its own table, so that is another database's.
func writesNamesake(g shape.Trigger, label string) bool {
	return slices.ContainsFunc(qualifiedWrite.FindAllStringSubmatch(g.Source, -1), func(m []string) bool {
		return strings.HasPrefix(label, strings.ToLower(cmp.Or(m[3], m[2]))+".")
	})
}

// endingWith labels the keys of bases, and matches those whose label follows a quote at the end of text.
// Labels can have quotes too. The longest is the one, unless its start could be the message's own words.
func endingWith(text string, bases []shape.Base, label func(shape.Base, shape.Key) string) Match {
	longest := ""
	for _, b := range bases {
		for i, k := range b.Keys {
			b.Keys[i].Label = strings.ToLower(label(b, k))
			if own := b.Keys[i].Label; len(own) > len(longest) && strings.HasSuffix(text, "'"+own) {
				longest = own
			}
		}
	}
	return matching(bases, func(k shape.Key) bool {
		start, within := strings.CutSuffix(longest, "'"+k.Label)
		return k.Label == longest || within && (strings.Contains(start, "'") || strings.HasSuffix(start, " "))
	})
}

// Origin is where a statement's error arose.
type Origin uint8

// The origins. The zero one is not known.
const (
	InStatement Origin = iota + 1
	InTrigger
)

// withNotes is the setting that [Trace] needs.
const withNotes = "sql_notes = 1"

// Trace asks where the error of the last statement in the transaction tx arose, if [shape.Table.Traces] is set.
// MariaDB adds a note for each trigger or routine that an error has passed through. The statement was a write to t.
func Trace(ctx context.Context, tx *conn.Handle, t *shape.Table) (origin Origin, err error) {
	const stackTrace = 4094
	var notes, count int64
	tx = tx.Unhooked()
	if _, err := tx.Read(ctx, stmt.Text("SELECT @@sql_notes + 0, @@warning_count"), conn.Into(&notes, &count)); err != nil {
		return 0, err
	}
	noted := notes == 1 || strings.Contains(t.Pin.Prefix, withNotes)
	if noted && count == 1 { // the error itself
		return InStatement, nil
	}
	rows, err := tx.Read(ctx, stmt.Text("SHOW WARNINGS"), func(r conn.Row) error {
		var code int64
		var unused string
		err := r.Scan(&unused, &code, &unused)
		if code == stackTrace {
			origin = InTrigger
		}
		return err
	})
	if origin == 0 && err == nil && noted && count > 0 && rows == count {
		origin = InStatement
	}
	return origin, err
}
