package meter

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/stmt"
)

// backend has the statements that differ between dialects. Each is given sorted keys.
type backend struct {
	// lock locks the rows in that order, and makes those that are missing.
	lock func(*Meter, []*keyed) stmt.Query
	// read selects what [Meter.scan] takes, and then whether the server is read-only.
	read func(m *Meter, keys []*keyed, lock string) stmt.Query
	// write stores each key's [keyed.values].
	write func(*Meter, []*keyed) stmt.Query
	// shortcut, if set, decides some of the keys with no transaction.
	shortcut func(*Meter, context.Context, []*keyed) error
	// lasts is [prune.Table.Lasts].
	lasts string
	// step is the microseconds by which the clock moves.
	step int64
}

// levelColumns hold a [level].
const levelColumns = "rate, burst, period_ns, used, progress, decided_at"

// values returns those of [levelColumns], and that of expires_at.
func (k *keyed) values() []int64 {
	return []int64{k.Rate, k.Burst, int64(k.Period), k.used, k.progress, k.at, k.expiry()}
}

// assignments sets each of those columns to the value that an upsert has proposed, whose spelling has {c} for the column.
func assignments(proposed string) string {
	list := strings.Split(levelColumns+", expires_at", ", ")
	for i, column := range list {
		list[i] = column + " = " + strings.ReplaceAll(proposed, "{c}", column)
	}
	return strings.Join(list, ", ")
}

// scan returns a function that takes rows of limit_key, [levelColumns], the clock and a value for more, and passes each to found.
func (m *Meter) scan(keys []*keyed, more any, found func(*keyed, reading)) func(conn.Row) error {
	var key []byte
	r := reading{step: m.sql.step}
	targets := []any{&key, &r.Rate, &r.Burst, (*int64)(&r.Period), &r.used, &r.progress, &r.at, &r.now, more}
	return func(row conn.Row) error {
		if err := row.Scan(targets...); err != nil {
			return err
		}
		i, known := slices.BinarySearchFunc(keys, string(key), func(k *keyed, key string) int { return strings.Compare(k.key, key) })
		if !known || min(r.Rate, r.used, r.progress, r.at) < 0 || r.progress >= int64(r.Period) {
			return fmt.Errorf("a row of %s has values that rowlatch did not write", m.table)
		}
		found(keys[i], r)
		return nil
	}
}

func appendInts(text []byte, values []int64) []byte {
	for i, v := range values {
		if i > 0 {
			text = append(text, ',')
		}
		text = strconv.AppendInt(text, v, 10)
	}
	return text
}
