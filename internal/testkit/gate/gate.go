// Package gate decides whether a test runs, is skipped or fails for want of a server. Tests reach
// it through testdb for the shared servers, and through servers.Need for servers of their own.
package gate

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
)

// EnvRequire is the variable that makes a missing server a failure.
const EnvRequire = "ROWLATCH_TEST_REQUIRE"

// Required says whether [EnvRequire] is set.
func Required() bool { return os.Getenv(EnvRequire) != "" }

var (
	skippedMu sync.Mutex
	skipped   = map[string]bool{}
)

// Missing ends a test that lacks a server. The test fails if servers are [Required], and is
// skipped otherwise.
func Missing(t testing.TB, server, reason string) {
	t.Helper()
	if Required() {
		t.Fatalf("%s forbids skipping %s: %s", EnvRequire, server, reason)
	}
	skippedMu.Lock()
	skipped[server] = true
	skippedMu.Unlock()
	t.Skip(reason)
}

// ReportSkipped names the servers that were [Missing]. It prefers the terminal, because
// "go test ./..." hides a passing package's output.
func ReportSkipped() {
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
