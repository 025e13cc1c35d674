package testdb

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"
	"go.uber.org/goleak"

	"github.com/rowlatch/rowlatch/internal/testkit/gate"
)

// Main runs a package's tests and exits; call it from TestMain. It fails if a goroutine outlives
// the tests, and says which servers were skipped. In a process started by [Target.Spawn] it runs
// that program instead.
func Main(m *testing.M, ignore ...goleak.Option) {
	// The driver logs each broken connection, and tests break them on purpose.
	_ = mysql.SetLogger(&mysql.NopLogger{})
	if name := os.Getenv(envProgram); name != "" {
		os.Exit(runProgram(name))
	}
	code := m.Run()
	if code == 0 {
		// Drivers close broken connections in the background, which takes a while under load.
		var leak error
		if !poll(func() bool { leak = goleak.Find(ignore...); return leak == nil }) {
			fmt.Fprintln(os.Stderr, leak)
			code = 1
		}
	}
	gate.ReportSkipped()
	os.Exit(code)
}

// serverDSN returns what the environment says of a server, or ends the test if it says nothing.
func serverDSN(t testing.TB, server string) string {
	t.Helper()
	name := "ROWLATCH_TEST_" + strings.ToUpper(server)
	dsn := os.Getenv(name)
	if dsn == "" {
		gate.Missing(t, server, name+" is not set; scripts/test starts every server")
	}
	return dsn
}

// RedisAddr returns the host and port of a Redis server, or skips the test if there is none.
// Tests share the server, so each must use keys of its own, such as those from [UniqueName].
func RedisAddr(t testing.TB) string {
	t.Helper()
	return serverDSN(t, "redis")
}

// Patience bounds every wait in this package. It is long because a test machine may be slow and
// busy; only a failing test waits this long.
const Patience = 30 * time.Second

// Eventually polls until done returns true, and fails the test if that takes over [Patience].
// What completes the sentence "timed out waiting for ...".
func Eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	if !poll(done) {
		t.Fatalf("timed out waiting for %s", what)
	}
}

func poll(done func() bool) bool {
	deadline := time.Now().Add(Patience)
	for pause := time.Millisecond; !done(); pause = min(2*pause, 50*time.Millisecond) {
		if time.Now().After(deadline) {
			return false
		}
		time.Sleep(pause)
	}
	return true
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("testdb: %v", err)
	}
}
