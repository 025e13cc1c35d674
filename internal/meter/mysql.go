package meter

import (
	"context"
	"fmt"
	"strings"

	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/stmt"
)

var mysql = func() backend {
	b := listing(1, " FORCE INDEX (PRIMARY)", " ON DUPLICATE KEY UPDATE taken = taken", " ON DUPLICATE KEY UPDATE "+assignments("VALUES({c})"))
	b.shortcut = (*Meter).swapMySQL
	return b
}()

// swapMySQL decides a lone key that has been exhausted, by a read and a write that needs the row to be unchanged. Under
// a flood, each unit that comes back then costs two statements, where a transaction costs eight. A key that others
// are busy with is left undecided.
func (m *Meter) swapMySQL(ctx context.Context, keys []*keyed) error {
	k := keys[0]
	if len(keys) > 1 || !m.exhausted.knows(k.key) {
		return nil
	}
	for range 2 { // the loser of a race for the last unit is refused by the second read
		readOnly, err := m.readAlone(ctx, keys, true)
		if err != nil || readOnly || k.Period == 0 {
			return err
		}
		was := k.values()
		err = conn.OnOneConnection(ctx, m.db, func(h *conn.Handle) error {
			if k.decided = !k.change(); k.decided {
				return nil
			}
			res, err := h.Write(ctx, m.swapping(k, was), nil)
			k.decided = err == nil && res.Rows > 0
			return err
		})
		if k.decided || err != nil && !conn.IsRetryable(err) {
			return err
		}
		k.recall()
	}
	return nil
}

func (m *Meter) swapping(k *keyed, was []int64) stmt.Query {
	var set, where strings.Builder
	values := k.values()
	for i, column := range strings.Split(levelColumns, ", ") {
		fmt.Fprintf(&set, "%s = %d, ", column, values[i])
		fmt.Fprintf(&where, " AND %s = %d", column, was[i])
	}
	return stmt.Text(fmt.Sprintf("UPDATE %s SET %sexpires_at = %d WHERE limit_key = %s%s", m.table, &set, k.expiry(), stmt.Hex([]byte(k.key)), &where))
}
