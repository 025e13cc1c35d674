package catalog

import (
	"slices"
	"strings"

	"github.com/rowlatch/rowlatch/internal/shape"
)

// parseConstraints reads those of t from its definition. It returns nil if there is none to read.
func parseConstraints(t *shape.Table, definition string) *shape.Constraints {
	all := words(definition)
	body := slices.IndexFunc(all, isList)
	if body < 0 {
		return nil
	}
	k, sources := shape.NewConstraints(), map[string][]string{}
	for _, item := range items(all[body]) {
		// listAfter returns the columns in the first brackets that follow word.
		listAfter := func(word string) []string {
			if at := slices.Index(item, word); at >= 0 {
				if list := slices.IndexFunc(item[at:], isList); list >= 0 {
					return mentioned(t, item[at+list])
				}
			}
			return nil
		}
		mark(k.Checked, slices.Concat(listAfter("CHECK"), listAfter("PERIOD"), listAfter("GENERATED")))
		if at := slices.IndexFunc(item, isList); item[0] == "KEY" && at > 0 && slices.ContainsFunc(items(item[at]), func(part []string) bool { return isList(part[0]) }) {
			mark(k.Checked, listAfter("KEY")) // an index on an expression
		} else if item[0] == "KEY" {
			k.Indexed = append(k.Indexed, listAfter("KEY")...)
		}
		mark(k.Linked, slices.Concat(listAfter("PRIMARY"), listAfter("UNIQUE"), listAfter("FOREIGN")))
		if rest := item[slices.Index(item, "REFERENCES")+1:]; slices.Contains(item, "FOREIGN") && slices.IndexFunc(rest, isList) > 0 {
			list := slices.IndexFunc(rest, isList)
			parent := unquoted(rest[list-1])
			for _, name := range listAfter("FOREIGN") {
				k.Refers[name] = append(k.Refers[name], parent)
			}
			for _, target := range items(rest[list]) {
				k.Targets = append(k.Targets, [2]string{strings.ToLower(parent), strings.ToLower(unquoted(target[0]))})
			}
		}
		if c := t.Column(unquoted(item[0])); c != nil {
			sources[c.Name] = listAfter("GENERATED")
			k.Personal = k.Personal || strings.Contains(literal.ReplaceAllString(strings.Join(item[1:], " "), ""), "@")
			if at := slices.Index(item, "DEFAULT") + 1; at > 0 && at < len(item) && shape.IsNumeral(strings.Trim(item[at], "'")) {
				k.Constants[c.Name] = strings.Trim(item[at], "'")
			}
		}
	}
	for _, c := range slices.Backward(t.Columns) { // a generated column can rest on an earlier one
		if k.Linked[c.Name] {
			mark(k.Linked, sources[c.Name])
		}
		if slices.Contains(all, "VERSIONING") || strings.Contains(all[body], "WITH SYSTEM VERSIONING") {
			k.Checked[c.Name] = true
		}
	}
	return k
}

// mentioned returns the columns of t that are named in sql.
func mentioned(t *shape.Table, sql string) (names []string) {
	for _, word := range token.FindAllString(sql, -1) {
		if c := t.Column(unquoted(word)); c != nil {
			names = append(names, c.Name)
		}
	}
	return names
}

func mark(set map[string]bool, names []string) {
	for _, name := range names {
		set[name] = true
	}
}
