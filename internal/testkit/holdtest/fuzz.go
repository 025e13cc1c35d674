package holdtest

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"unicode"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/hold"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
)

// FuzzNames checks on real servers that two names exclude each other exactly when
// their bytes are equal, and that a name which is not allowed is refused by a
// message fit for a terminal.
func (s Suite[L, O]) FuzzNames(f *testing.F, filters ...testdb.Filter) {
	long := strings.Repeat("n", hold.MaxName-1)
	for _, pair := range [][2]string{
		{"job", "job"}, {"job", "Job"}, {"job", "job "}, {"é", "e\u0301"}, {"🔒", "🔑"}, {long + "a", long + "b"},
		{`'"; */ \ % _ ? $1`, "%"}, {"job", "job:turn"}, {"job", "job\x00"}, {"\x1b[2J", "\xff"}, {"", long + "ab"},
	} {
		f.Add(pair[0], pair[1])
	}
	only := testdb.Only("postgres/pgx", testdb.MySQL, testdb.MariaDB, testdb.SQLite)
	f.Fuzz(func(t *testing.T, first, second string) {
		testdb.Each(t, func(t *testing.T, db *testdb.Target) {
			s.in(t, db, func(e env[L, O]) { e.twoNames(first, second) })
		}, append(slices.Clip(filters), only)...)
	})
}

func (e env[L, O]) twoNames(first, second string) {
	a, b := e.instance(), e.instance()
	try := func(l instance[L, O], name string, taken bool, held func()) {
		err := l.TryDo(e.ctx, name, func(context.Context, L) error { held(); return nil })
		switch {
		case err != nil && strings.ContainsFunc(err.Error(), unicode.IsControl):
			e.Errorf("the error for %q has a control character: %q", name, err)
		case hold.CheckName(name) != nil:
			if err == nil || errors.Is(err, rowlatch.ErrLocked) {
				e.Errorf("the bad name %q gave %v", name, err)
			}
		case taken:
			e.is(name, err, rowlatch.ErrLocked)
		default:
			e.is(name, err, nil)
		}
	}
	try(a, first, false, func() {
		try(b, first, true, func() {})
		try(b, second, first == second, func() {})
	})
	try(b, first, false, func() {})
}
