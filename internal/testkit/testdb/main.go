package testdb

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"
	"go.uber.org/goleak"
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
	reportSkipped()
	os.Exit(code)
}

var (
	skippedMu sync.Mutex
	skipped   = map[string]bool{}
)

// serverDSN returns what the environment says of a server, or ends the test if it says nothing.
func serverDSN(t testing.TB, server string) string {
	t.Helper()
	name := "ROWLATCH_TEST_" + strings.ToUpper(server)
	dsn := os.Getenv(name)
	if dsn == "" {
		if os.Getenv("ROWLATCH_TEST_REQUIRE") != "" {
			t.Fatalf("%s is not set, and ROWLATCH_TEST_REQUIRE forbids skipping %s", name, server)
		}
		skippedMu.Lock()
		skipped[server] = true
		skippedMu.Unlock()
		t.Skipf("%s is not set; scripts/test starts every server", name)
	}
	return dsn
}

// reportSkipped prefers the terminal, because "go test ./..." hides a passing package's output.
func reportSkipped() {
	if len(skipped) == 0 {
		return
	}
	out := os.Stderr
	if terminal, err := os.OpenFile("/dev/tty", os.O_WRONLY, 0); err == nil {
		defer terminal.Close()
		out = terminal
	}
	fmt.Fprintf(out, "skipped for want of a server: %s (scripts/test runs them all)\n",
		strings.Join(slices.Sorted(maps.Keys(skipped)), ", "))
}

// RedisAddr returns the host and port of a Redis server, or skips the test if there is none.
// Tests share the server, so each must use keys of its own, such as those from [UniqueName].
func RedisAddr(t testing.TB) string {
	t.Helper()
	return serverDSN(t, "redis")
}

// NeedLocal skips a test that installs and starts servers of its own, unless that is allowed.
func NeedLocal(t testing.TB) {
	t.Helper()
	if os.Getenv("ROWLATCH_TEST_LOCAL") == "" {
		t.Skip("installs and starts servers; set ROWLATCH_TEST_LOCAL=1 to allow that")
	}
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
