package main

import (
	"slices"
	"strings"
	"testing"

	"github.com/rowlatch/rowlatch/internal/testkit/gate"
	"github.com/rowlatch/rowlatch/internal/testkit/servers"
)

func clearEnvironment(t *testing.T) {
	for _, kind := range servers.Kinds {
		t.Setenv(kind.EnvVar(), "")
	}
	for _, name := range []string{gate.EnvOnly, gate.EnvRequire, "CI"} {
		t.Setenv(name, "")
	}
}

func TestMissingServer(t *testing.T) {
	clearEnvironment(t)
	const dsn = "user:secret@/db"
	t.Setenv(servers.MySQL.EnvVar(), dsn)

	f, err := provide(t.Context(), chooseSource())
	if err != nil {
		t.Fatal(err)
	}
	if got, want := f.coverage(), "sqlite, mysql (from the environment); NOT COVERED: postgres, pgbouncer, mariadb, redis"; got != want {
		t.Errorf("coverage is %q, expected %q", got, want)
	}
	if got := f.environ(); !slices.Equal(got, []string{"ROWLATCH_TEST_MYSQL=" + dsn}) {
		t.Errorf("the environment is %q", got)
	}

	t.Setenv("CI", "true")
	if _, err := provide(t.Context(), chooseSource()); err == nil || !strings.Contains(err.Error(), "ROWLATCH_TEST_POSTGRES") {
		t.Errorf("in CI, got %v, expected an error that names the missing variable", err)
	}
}

func TestRequiredServersFromTheEnvironmentStillGetTheirPrograms(t *testing.T) {
	clearEnvironment(t)
	for _, kind := range servers.Kinds {
		t.Setenv(kind.EnvVar(), "elsewhere")
	}
	f, err := provide(t.Context(), chooseSource())
	must(t, err)
	if got := f.toInstall(); got != nil {
		t.Errorf("with nothing required, it would install %v", got)
	}

	t.Setenv("CI", "true")
	if got, want := f.toInstall(), append([]servers.Kind{servers.Etcd}, servers.Kinds...); !slices.Equal(got, want) {
		t.Errorf("in CI, it would install %v, expected %v", got, want)
	}
	if got := f.environ(); !slices.Contains(got, gate.EnvRequire+"=1") {
		t.Errorf("in CI, the environment is %q", got)
	}
}
