//go:build unix

package servers

import (
	"os"
	"testing"

	"github.com/rowlatch/rowlatch/internal/testkit/gate"
)

// Need begins every test that starts servers of its own. It takes the kind under test, by which
// ROWLATCH_TEST_ONLY narrows, and then any other kinds that the test starts.
//
// It installs nothing. If a kind's program is missing, the test is skipped, or fails under
// ROWLATCH_TEST_REQUIRE. A run that neither names a server nor requires any starts none.
func Need(t testing.TB, kind Kind, others ...Kind) {
	t.Helper()
	gate.Narrow(t, string(kind))
	if !Named() && !gate.Required() {
		gate.Missing(t, string(kind), "the environment names no server, so tests start none; scripts/test runs them all")
	}
	for _, kind := range append([]Kind{kind}, others...) {
		if err := find(t.Context(), kind); err != nil {
			gate.Missing(t, string(kind), err.Error())
		}
	}
}

// NeedGalera is [Need] for a test that calls [StartGalera].
func NeedGalera(t testing.TB) {
	t.Helper()
	Need(t, MariaDB)
	if _, err := os.Stat(galeraLibrary); err != nil {
		gate.Missing(t, "galera", "install Debian's galera-4: "+err.Error())
	}
}
