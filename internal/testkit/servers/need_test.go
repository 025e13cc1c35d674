//go:build linux

package servers

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"github.com/rowlatch/rowlatch/internal/testkit/gate"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
)

// ending records how a test would have ended.
type ending struct {
	testing.TB
	text string
}

func (e *ending) end(text string)                   { e.text = text; runtime.Goexit() }
func (e *ending) Skip(args ...any)                  { e.end("skip: " + fmt.Sprint(args...)) }
func (e *ending) Skipf(format string, args ...any)  { e.end("skip: " + fmt.Sprintf(format, args...)) }
func (e *ending) Fatalf(format string, args ...any) { e.end("fail: " + fmt.Sprintf(format, args...)) }

func endingOf(t *testing.T, test func(testing.TB)) string {
	e, done := &ending{TB: t, text: "run"}, make(chan struct{})
	go func() {
		defer close(done)
		test(e)
	}()
	<-done
	return e.text
}

// pretend makes a kind's program a system tool, which is there, or one that exists nowhere.
// It must not be used in a parallel test.
func pretend(t *testing.T, kind Kind, there bool) {
	actual := products[kind]
	t.Cleanup(func() { products[kind] = actual })
	w := software{program: "env", version: regexp.MustCompile(`(\d+)`), only: "/usr/bin", apt: "package"}
	if !there {
		w.program = "no-such-server"
	}
	products[kind] = product{software: w}
}

// onlyTool leaves nothing on PATH but a failing tool, and reports whether that has been run.
func onlyTool(t *testing.T, name string) (ran func() bool) {
	dir := t.TempDir()
	must(t, os.WriteFile(filepath.Join(dir, name), []byte("#!/bin/sh\n: > \"$0.ran\"\nexit 1\n"), 0o700))
	t.Setenv("PATH", dir)
	return func() bool {
		_, err := os.Stat(filepath.Join(dir, name+".ran"))
		return err == nil
	}
}

func TestAMissingServerIsSkippedUnlessRequired(t *testing.T) {
	pretend(t, Postgres, true)
	pretend(t, MariaDB, false)
	pretend(t, Etcd, false)
	var (
		found   = func(t testing.TB) { Need(t, Postgres) }
		absent  = func(t testing.TB) { Need(t, MariaDB) }
		second  = func(t testing.TB) { Need(t, Postgres, Etcd) }
		etcd    = func(t testing.TB) { Need(t, Etcd) }
		shared  = func(t testing.TB) { testdb.New(t, "mariadb/sql") }
		redis   = func(t testing.TB) { testdb.RedisAddr(t) }
		missing = ".*no-such-server is missing"
	)
	const named, required = "MYSQL=elsewhere ", "REQUIRE=1 "
	for i, tt := range []struct {
		env  string
		test func(testing.TB)
		want string
	}{
		{"", found, "skip: the environment names no server"},
		{named, found, "run"},
		{required, found, "run"},
		{named, absent, "skip: " + missing},
		{named, second, "skip: " + missing},
		{named, NeedGalera, "skip: " + missing},
		{required, absent, "fail: " + missing},
		{named + required, absent, "fail: " + missing},
		{named + required, second, "fail: " + missing},
		{named + required, NeedGalera, "fail: " + missing},
		{"", shared, "skip: ROWLATCH_TEST_MARIADB is not set"},
		{required, shared, "fail: .*ROWLATCH_TEST_MARIADB is not set"},
		{required, redis, "fail: .*ROWLATCH_TEST_REDIS is not set"},
		{required + "ONLY=pgx", absent, "skip: ROWLATCH_TEST_ONLY leaves out mariadb"},
		{required + "ONLY=pgx", found, "run"},
		{required + "ONLY=pgx", etcd, "fail: " + missing},
		{required + "ONLY=mysql,mariadb/sql", absent, "fail: " + missing},
		{required + "ONLY=postgress", found, `fail: .*"postgress" is not a target`},
	} {
		t.Run(fmt.Sprint(i), func(t *testing.T) {
			for _, kind := range Kinds {
				t.Setenv(kind.EnvVar(), "")
			}
			t.Setenv(gate.EnvRequire, "")
			t.Setenv(gate.EnvOnly, "")
			for assignment := range strings.FieldsSeq(tt.env) {
				name, value, _ := strings.Cut(assignment, "=")
				t.Setenv("ROWLATCH_TEST_"+name, value)
			}
			if got := endingOf(t, tt.test); !regexp.MustCompile("^" + tt.want).MatchString(got) {
				t.Errorf("under %q, got %q, expected %q", tt.env, got, tt.want)
			}
		})
	}
}

func TestOnlyStartInstalls(t *testing.T) {
	pretend(t, MySQL, false)
	products[MySQL] = product{software: software{program: "no-such-server", version: regexp.MustCompile(`(.)`), conda: "package"}}
	t.Setenv(gate.EnvRequire, "1")
	t.Setenv(gate.EnvOnly, "")
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
	ran := onlyTool(t, "micromamba")

	if got := endingOf(t, func(t testing.TB) { Need(t, MySQL) }); !strings.HasPrefix(got, "fail") || ran() {
		t.Errorf("Need gave %q, and whether it ran the installer is %v", got, ran())
	}
	if _, err := Start(t.Context(), Config{Kind: MySQL}); !errors.Is(err, ErrNotInstalled) || !ran() {
		t.Errorf("Start gave %v, and whether it ran the installer is %v", err, ran())
	}
}
