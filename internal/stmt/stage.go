package stmt

import (
	"bytes"
	"database/sql"
	"reflect"
	"slices"
	"strings"

	"github.com/rowlatch/rowlatch/internal/shape"
)

// Stage has the Returning columns of p scanned aside, and returns the function that hands them to the caller.
func (p *Plan) Stage() (deliver func() error) {
	var deliveries []func() error
	p.Returning = slices.Clone(p.Returning)
	for i, s := range p.Returning {
		if !s.Public {
			continue
		}
		own, dest := *s, reflect.ValueOf(s.Value).Elem()
		p.Returning[i] = &own
		if scanner, ok := s.Value.(sql.Scanner); ok && wraps(dest) {
			held := new(held)
			own.Value, deliveries = held, append(deliveries, func() error { return scanner.Scan(held.value) })
			continue
		}
		aside := reflect.New(dest.Type())
		if shape.Flat(dest.Interface()) && dest.Kind() != reflect.Interface { // a Scanner may have settings
			aside.Elem().Set(dest)
		}
		own.Value, deliveries = aside.Interface(), append(deliveries, func() error { dest.Set(aside.Elem()); return nil })
	}
	return func() error {
		for _, deliver := range deliveries {
			if err := deliver(); err != nil {
				return err
			}
		}
		return nil
	}
}

// wraps reports whether a Scanner may fill what it points to. Those of pgx do not, and have scan plans of their own.
func wraps(dest reflect.Value) bool {
	return !dest.IsZero() && !shape.Flat(dest.Interface()) && !strings.Contains(dest.Type().PkgPath(), "/pgtype")
}

// held keeps a column for a Scanner.
type held struct{ value any }

func (h *held) Scan(src any) error {
	if b, ok := src.([]byte); ok {
		src = bytes.Clone(b)
	}
	h.value = src
	return nil
}
