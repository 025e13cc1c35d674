package advisory_test

import (
	"context"
	"strconv"
	"strings"
	"testing"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/advisory"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
)

// The expressions are those of docs/advisory.md.
func TestServerComputesTheSameKey(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		query := `SELECT count(IS_USED_LOCK(CONCAT('rowlatch:', LEFT(SHA2(DATABASE(), 256), 12), ':', LEFT(SHA2(?, 256), 32))))`
		if db.Dialect == rowlatch.Postgres {
			query = `SELECT (NOT pg_try_advisory_xact_lock(('x' || left(encode(sha256(convert_to(?, 'UTF8')), 'hex'), 16))::bit(64)::bigint))::int`
		}
		locks := instance(t, db, advisory.Config{})
		for _, name := range []string{"job", "锁:库存"} {
			before := db.Int(t, query, name)
			lock(t, locks, name)
			if after := db.Int(t, query, name); before != 0 || after != 1 {
				t.Errorf("%s: held before: %d, after: %d", name, before, after)
			}
		}
	}, supported)
}

func TestDatabasesAreIndependent(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		lock(t, instance(t, db, advisory.Config{}), "job")
		is(t, try(t, instance(t, db.Sibling(t), advisory.Config{}), "job"), nil)
	}, supported)
}

func keyed(keys map[string]advisory.Key) advisory.Config {
	return advisory.Config{Keys: func(name string) advisory.Key { return keys[name] }}
}

func TestKeysMeetOtherSoftware(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		named := testdb.UniqueName() + `'\?é`
		keys := map[string]advisory.Key{"GET_LOCK(?, 0)": advisory.NamedKey(named)}
		args, free := []any{named}, "RELEASE_ALL_LOCKS()"
		if db.Dialect == rowlatch.Postgres {
			args, free = nil, "pg_advisory_unlock_all()"
			keys = map[string]advisory.Key{
				"pg_try_advisory_lock(-42)":             advisory.Int64Key(-42),
				"pg_try_advisory_lock(0)":               advisory.Int64Key(0),
				"pg_try_advisory_lock(-2147483648, -1)": advisory.PairKey(-1<<31, -1),
				"pg_try_advisory_lock(7, 2147483647)":   advisory.PairKey(7, 1<<31-1),
			}
		}
		locks := instance(t, db, keyed(keys))
		theirs, err := db.SQL.Conn(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		defer theirs.Close()
		for call, key := range keys {
			take := func() (got bool) {
				is(t, theirs.QueryRowContext(t.Context(), "SELECT "+call, args...).Scan(&got), nil)
				return got
			}
			ours := lock(t, locks, call)
			if take() {
				t.Errorf("%s succeeded while we held it", call)
			}
			if db.Dialect == rowlatch.Postgres {
				is(t, tryTx(t, db.DB, "label", advisory.TxKey(key)), rowlatch.ErrLocked)
			}
			is(t, ours.Unlock(t.Context()), nil)
			if !take() {
				t.Errorf("%s failed after Unlock", call)
			}
			done := await(t.Context(), locks, call)
			awaitBlocked(t, db, 1)
			_, err := theirs.ExecContext(t.Context(), "SELECT "+free)
			is(t, err, nil)
			is(t, <-done, nil)
		}
	}, supported)
}

func TestNamesWithOneKeyExcludeEachOther(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		name := testdb.UniqueName()
		key, wrong := advisory.NamedKey(name), advisory.Int64Key(1)
		if db.Dialect == rowlatch.Postgres {
			key, wrong = wrong, key
		}
		locks := instance(t, db, keyed(map[string]advisory.Key{
			"a": key, "b": key, "wrong": wrong,
			"upper": advisory.NamedKey(strings.ToUpper(name)), "long": advisory.NamedKey(strings.Repeat("x", 65)),
		}))
		is(t, locks.Do(t.Context(), "a", func(context.Context, *advisory.Lock) error {
			if db.Server == testdb.MySQL {
				is(t, try(t, locks, "upper"), rowlatch.ErrLocked)
				mentions(t, try(t, locks, "long"), strconv.Itoa(64))
			}
			return try(t, locks, "b")
		}), rowlatch.ErrLocked)
		_, err := locks.LockAll(t.Context(), []string{"a", "b"})
		mentions(t, err, `same key as "a"`)
		refused(t, try(t, locks, "wrong"), "Key")
		is(t, try(t, locks, "b"), nil)
	}, supported)
}
