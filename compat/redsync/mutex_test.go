package redsync_test

import (
	"strings"
	"testing"
	"time"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/compat/redsync"
	"github.com/rowlatch/rowlatch/internal/testkit/compattest"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/lease"
)

// What the original does too is tested against it, in bench/compat.
func TestMain(m *testing.M) { testdb.Main(m) }

var want = compattest.Want

func mutex(t *testing.T, db *rowlatch.DB, name string, options ...redsync.Option) *redsync.Mutex {
	rs := redsync.New(db, redsync.Config{NoPrune: true})
	t.Cleanup(rs.CloseIdleConnections)
	return rs.NewMutex(name, append([]redsync.Option{redsync.WithExpiry(time.Hour)}, options...)...)
}

func errOf(_ bool, err error) error { return err }

func TestGuardRefusesAStalledHolder(t *testing.T) {
	compattest.Each(t, func(t *testing.T, db *testdb.Target) {
		a, b := mutex(t, db.DB, "job"), mutex(t, db.DB, "job")
		want(t, compattest.Write(t, db, a.Guard()), rowlatch.ErrLockLost)
		want(t, compattest.InTx(t, db, a.Check), rowlatch.ErrLockLost)
		want(t, a.Lock(), nil)
		want(t, compattest.Write(t, db, a.Guard()), nil)
		want(t, compattest.InTx(t, db, a.Check), nil)

		compattest.Expire(t, db, "job")
		want(t, b.Lock(), nil)
		want(t, compattest.Write(t, db, a.Guard()), rowlatch.ErrLockLost)
		if a.FencingToken() <= 0 || b.FencingToken() <= a.FencingToken() {
			t.Errorf("the tokens are %d and then %d", a.FencingToken(), b.FencingToken())
		}

		old := b.Guard()
		want(t, errOf(b.Unlock()), nil)
		want(t, b.Lock(), nil)
		want(t, compattest.Write(t, db, old), rowlatch.ErrLockLost)
		want(t, compattest.Write(t, db, b.Guard()), nil)
		if n := db.Int(t, `SELECT n FROM counters`); n != 2 {
			t.Errorf("%d writes landed", n)
		}
	})
}

func TestExtendCarriesTheGuard(t *testing.T) {
	compattest.Each(t, func(t *testing.T, db *testdb.Target) {
		m := mutex(t, db.DB, "job", redsync.WithSetNXOnExtend())
		want(t, m.Lock(), nil)
		heir := mutex(t, db.DB, "job", redsync.WithValue(m.Value()))
		want(t, errOf(heir.Extend()), nil)
		want(t, compattest.Write(t, db, heir.Guard()), nil)

		compattest.Expire(t, db, "job")
		old := m.Guard()
		want(t, errOf(m.Extend()), nil)
		want(t, compattest.Write(t, db, old), rowlatch.ErrLockLost)
		want(t, compattest.Write(t, db, m.Guard()), nil)
		if m.FencingToken() <= heir.FencingToken() {
			t.Error("the lock was taken anew with the old token")
		}
	})
}

func TestMutexAndLeaseExcludeEachOther(t *testing.T) {
	compattest.Each(t, func(t *testing.T, db *testdb.Target) {
		locks, err := lease.New(db.Open(t).DB, lease.Config{TTL: time.Hour, NoPrune: true})
		want(t, err, nil)
		defer locks.Close()
		m := mutex(t, db.DB, "job")
		want(t, m.Lock(), nil)
		_, err = locks.TryLock(t.Context(), "job")
		want(t, err, rowlatch.ErrLocked)
		want(t, errOf(m.Unlock()), nil)
		_, err = locks.TryLock(t.Context(), "job")
		want(t, err, nil)
		want(t, m.TryLock(), rowlatch.ErrLocked)
		want(t, errOf(mutex(t, db.DB, "job").Unlock()), rowlatch.ErrLocked) // an empty value owns nothing
	})
}

func TestBadInputIsNotRetried(t *testing.T) {
	db := testdb.New(t, "sqlite/sql")
	never := redsync.WithRetryDelayFunc(func(int) time.Duration { t.Error("retried"); return 0 })
	for text, m := range map[string]*redsync.Mutex{
		"the DB is nil": mutex(t, nil, "job", never),
		"name is empty": mutex(t, db.DB, "", never),
		"limit is 512":  mutex(t, db.DB, strings.Repeat("x", 513), never),
		"the TTL is 0s": mutex(t, db.DB, "job", redsync.WithExpiry(0), never),
		"migrations.Up": mutex(t, db.DB, "job", redsync.WithTries(1)),
	} {
		compattest.WantText(t, m.Lock(), text)
		compattest.WantText(t, errOf(m.Extend()), text)
	}
}
