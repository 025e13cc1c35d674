package main

import (
	"slices"
	"strings"
	"testing"

	"github.com/rowlatch/rowlatch/internal/testkit/servers"
)

func TestMissingServer(t *testing.T) {
	for _, kind := range servers.Kinds {
		t.Setenv(kind.EnvVar(), "")
	}
	const dsn = "user:secret@/db"
	t.Setenv(servers.MySQL.EnvVar(), dsn)
	t.Setenv("ROWLATCH_TEST_ONLY", "")
	t.Setenv(envRequire, "")

	t.Setenv("CI", "")
	f, err := provide(t.Context(), chooseSource(t.Context()))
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
	if _, err := provide(t.Context(), chooseSource(t.Context())); err == nil || !strings.Contains(err.Error(), "ROWLATCH_TEST_POSTGRES") {
		t.Errorf("in CI, got %v, expected an error that names the missing variable", err)
	}
}
