package meter

import (
	"cmp"
	"strconv"
	"strings"

	"github.com/rowlatch/rowlatch/internal/stmt"
)

// listing returns a backend whose statements list their keys. keep and overwrite end its two upserts.
//
// Where a list cannot be bound as one value, each length would be a statement to prepare. So keys are
// written as literals.
func listing(step int64, byKey, keep, overwrite string) backend {
	return backend{
		step: step,
		lock: func(m *Meter, keys []*keyed) stmt.Query {
			expiry := ", " + m.db.Dialect().Clock + " + " + strconv.Itoa(expirySlack)
			return list("INSERT INTO "+m.table+" (limit_key, expires_at) VALUES (", keys, func(*keyed) string { return expiry }, "), (", ")"+keep)
		},
		read: func(m *Meter, keys []*keyed, lock string) stmt.Query {
			d := m.db.Dialect()
			head := "SELECT limit_key, " + levelColumns + ", " + d.Clock + ", " + cmp.Or(d.ReadOnly, "FALSE") + " FROM " + m.table + byKey + " WHERE limit_key IN ("
			return list(head, keys, func(*keyed) string { return "" }, ", ", ")"+lock)
		},
		write: func(m *Meter, keys []*keyed) stmt.Query {
			values := func(k *keyed) string { return ", " + string(appendInts(nil, k.values())) }
			return list("INSERT INTO "+m.table+" (limit_key, "+levelColumns+", expires_at) VALUES (", keys, values, "), (", ")"+overwrite)
		},
	}
}

// list writes each key and what follows it, between head and tail.
func list(head string, keys []*keyed, after func(*keyed) string, between, tail string) stmt.Query {
	items := make([]string, len(keys))
	for i, k := range keys {
		items[i] = stmt.Hex([]byte(k.key)) + after(k)
	}
	return stmt.Text(head + strings.Join(items, between) + tail)
}
