package catalog

import (
	"context"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/stmt"
)

// seesTriggers reports whether the account certainly has TRIGGER on the table, without which the
// server hides its triggers. Unlike information_schema, SHOW GRANTS counts the active roles.
func seesTriggers(ctx context.Context, h *conn.Handle, database, table string) (bool, error) {
	var grants []string
	_, err := h.Read(ctx, stmt.Text("SHOW GRANTS"), func(r conn.Row) error {
		var grant string
		err := r.Scan(&grant)
		grants = append(grants, grant)
		return err
	})
	if err != nil && ctx.Err() == nil && h.Err() == nil {
		return false, nil // as through a proxy that has accounts of its own
	}
	return allowsTriggers(grants, database, table), err
}

func allowsTriggers(grants []string, database, table string) bool {
	var global, revoked, onTable bool
	patterns := map[string]bool{} // of those that match, the server heeds only one
	for _, grant := range grants {
		all := words(grant)
		on := slices.Index(all, "ON")
		if on < 0 || on+1 == len(all) {
			continue
		}
		has := slices.Contains(all[:on], "TRIGGER") || slices.Contains(all[:on], "ALL")
		switch target := append(all[on+1:], "", ""); {
		case target[0] == "*.*":
			global = global || has
		case target[1] == ".*" && all[0] == "REVOKE":
			revoked = revoked || has && unquoted(target[0]) == database
		case target[1] == ".*" && like(unquoted(target[0]), database):
			patterns[target[0]] = patterns[target[0]] || has
		case target[1] == "." && unquoted(target[0]) == database && target[2] != "" && unquoted(target[2]) == table:
			onTable = onTable || has
		}
	}
	return global && !revoked || onTable || len(patterns) > 0 && !slices.Contains(slices.Collect(maps.Values(patterns)), false)
}

var wildcard = regexp.MustCompile(`\\?.`)

// like matches a name against the pattern of a grant.
func like(pattern, name string) bool {
	expression := wildcard.ReplaceAllStringFunc(pattern, func(part string) string {
		switch part {
		case "%":
			return ".*"
		case "_":
			return "."
		}
		return regexp.QuoteMeta(strings.TrimPrefix(part, `\`))
	})
	matched, _ := regexp.MatchString("^"+expression+"$", name) // every part is quoted
	return matched
}
