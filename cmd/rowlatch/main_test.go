package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/lease"
)

// asMain, in the environment, makes the test binary the command itself.
const asMain = "ROWLATCH_TEST_AS_MAIN"

func TestMain(m *testing.M) {
	if os.Getenv(asMain) != "" || slices.Contains(os.Args, keeperArg) || slices.Contains(os.Args, sweepArg) {
		main()
	}
	testdb.Main(m)
}

// eachServer runs a test once for each server: the command has only one adapter.
func eachServer(t *testing.T, test func(*testing.T, *testdb.Target), filters ...testdb.Filter) {
	testdb.Each(t, test, append(filters, testdb.Only(testdb.AdapterSQL))...)
}

// cli invokes the command within this process. Its value is DATABASE_URL.
type cli string

type result struct {
	code           int
	stdout, stderr string
}

func (c cli) try(t *testing.T, args ...string) result {
	var stdout, stderr strings.Builder
	a := &app{stdout: &stdout, stderr: &stderr, getenv: func(name string) string { return map[string]string{"DATABASE_URL": string(c)}[name] }}
	code := a.execute(t.Context(), args)
	return result{code, stdout.String(), stderr.String()}
}

// exits fails the test unless the command exits with code, and returns all its output.
func (c cli) exits(t *testing.T, code int, args ...string) string {
	t.Helper()
	r := c.try(t, args...)
	if r.code != code {
		t.Fatalf("rowlatch %q exited with %d, want %d\n%s%s", args, r.code, code, r.stdout, r.stderr)
	}
	return r.stdout + r.stderr
}

func decode[T any](t *testing.T, c cli, code int, args ...string) (value T) {
	t.Helper()
	must(t, json.Unmarshal([]byte(c.exits(t, code, append(args, "--json")...)), &value))
	return value
}

func migrated(t *testing.T, db *testdb.Target) cli {
	t.Helper()
	c := cli(db.DSN)
	c.exits(t, 0, "migrate", "up")
	return c
}

func locker(t *testing.T, db *testdb.Target, config lease.Config) *lease.Locker {
	t.Helper()
	config.TTL, config.NoPrune = time.Minute, true
	locks, err := lease.New(db.Open(t).DB, config)
	must(t, err)
	t.Cleanup(func() { must(t, locks.Close()) })
	return locks
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is not in:\n%s", part, text)
		}
	}
}

func readDoc(t *testing.T, name string) string {
	text, err := os.ReadFile(filepath.Join("..", "..", "docs", name))
	must(t, err)
	return string(text)
}
