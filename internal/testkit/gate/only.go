package gate

import (
	"os"
	"slices"
	"strings"
	"testing"
)

// EnvOnly is the variable that narrows a run to some targets, servers or adapters.
const EnvOnly = "ROWLATCH_TEST_ONLY"

// A Target is a database server, reached through one adapter.
type Target struct{ Server, Adapter string }

// Name is the target's name, such as "postgres/pgx".
func (t Target) Name() string { return t.Server + "/" + t.Adapter }

// In says whether one of the names is the target's own, its server's or its adapter's.
func (t Target) In(names ...string) bool {
	return slices.Contains(names, t.Name()) || slices.Contains(names, t.Server) || slices.Contains(names, t.Adapter)
}

// Targets lists every target.
var Targets = []Target{
	{"postgres", "pgx"}, {"postgres", "sql"}, {"pgbouncer", "pgx"}, {"pgbouncer", "sql"},
	{"mysql", "sql"}, {"mariadb", "sql"}, {"sqlite", "sql"}, {"vitess", "sql"},
}

// Chosen returns the targets that [EnvOnly] keeps, and Vitess only if it is named there. An unknown name fails the test, since it would
// otherwise pass every test by running none.
func Chosen(t testing.TB) []Target {
	t.Helper()
	names := strings.Fields(strings.ToLower(strings.ReplaceAll(os.Getenv(EnvOnly), ",", " ")))
	for _, name := range names {
		if !slices.ContainsFunc(Targets, func(target Target) bool { return target.In(name) }) {
			t.Fatalf("%s: %q is not a target, server or adapter", EnvOnly, name)
		}
	}
	return slices.DeleteFunc(slices.Clone(Targets), func(target Target) bool {
		if target.Server == "vitess" {
			return !slices.Contains(names, target.Server) && !slices.Contains(names, target.Name())
		}
		return len(names) > 0 && !target.In(names...)
	})
}

// Narrow skips the test if the server has targets and none is [Chosen]. That skip is deliberate,
// so it stands even if servers are [Required].
func Narrow(t testing.TB, server string) {
	t.Helper()
	onServer := func(target Target) bool { return target.Server == server }
	if slices.ContainsFunc(Targets, onServer) && !slices.ContainsFunc(Chosen(t), onServer) {
		t.Skipf("%s leaves out %s", EnvOnly, server)
	}
}
