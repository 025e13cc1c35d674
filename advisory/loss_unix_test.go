//go:build unix

package advisory_test

import (
	"syscall"
	"testing"

	"github.com/rowlatch/rowlatch/advisory"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
)

func TestPausedProcessLosesItsLock(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		paused := db.Spawn(t, holder, "3s")
		paused.Expect(t, "held")
		paused.Signal(t, syscall.SIGSTOP)
		successor := lock(t, instance(t, db, advisory.Config{}), "job")
		paused.Signal(t, syscall.SIGCONT)
		paused.Expect(t, "lost: true")
		is(t, successor.Unlock(t.Context()), nil)
	}, supported)
}
