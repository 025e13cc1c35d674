package main

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/rowlatch/rowlatch/internal/testkit/servers"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// stub provides every kind under the given name, except those that it lacks.
func stub(name string, lack error, lacking ...servers.Kind) source {
	return func(_ context.Context, kind servers.Kind, postgres server) (server, error) {
		if slices.Contains(lacking, kind) {
			return server{}, lack
		}
		if kind == servers.PgBouncer {
			return server{dsn: name, detail: name + " to " + postgres.dsn}, nil
		}
		return server{dsn: name, detail: name}, nil
	}
}

func TestAContainerIsOnlyForAKindThatIsNotInstalled(t *testing.T) {
	clearEnvironment(t)
	for _, tt := range []struct {
		noBinaries, noContainers []servers.Kind
		want                     string
	}{
		{nil, nil, "postgres (local), pgbouncer (local to local), mysql (local), mariadb (local), redis (local)"},
		{
			[]servers.Kind{servers.Postgres, servers.MySQL}, nil,
			"postgres (box), pgbouncer (local to box), mysql (box), mariadb (local), redis (local)",
		},
		{
			[]servers.Kind{servers.PgBouncer}, nil,
			"postgres (local), pgbouncer (box to local), mysql (local), mariadb (local), redis (local)",
		},
		{
			[]servers.Kind{servers.Postgres}, servers.Kinds,
			"mysql (local), mariadb (local), redis (local); NOT COVERED: postgres, pgbouncer",
		},
	} {
		f, err := provide(t.Context(), prefer(
			stub("local", servers.ErrNotInstalled, tt.noBinaries...), stub("box", errors.New("no engine"), tt.noContainers...)))
		must(t, err)
		if got := f.coverage(); got != "sqlite, "+tt.want {
			t.Errorf("without binaries for %v, got %q, expected %q", tt.noBinaries, got, tt.want)
		}
	}
}

func TestAServerThatDoesNotStartEndsTheRun(t *testing.T) {
	clearEnvironment(t)
	dir, err := os.MkdirTemp("", "rowlatch-path-") // root runs servers as nobody, who cannot reach t.TempDir
	must(t, err)
	t.Cleanup(func() { must(t, os.RemoveAll(dir)) })
	must(t, os.Chmod(dir, 0o755))
	const script = "#!/bin/sh\n[ \"$1\" = --version ] && echo v=7.0.0 && exit\necho out of order\nexit 1\n"
	must(t, os.WriteFile(filepath.Join(dir, "redis-server"), []byte(script), 0o755))
	t.Setenv("PATH", dir)

	_, err = provide(t.Context(), prefer(func(ctx context.Context, kind servers.Kind, postgres server) (server, error) {
		if kind == servers.Redis {
			return fromBinaries("secret")(ctx, kind, postgres)
		}
		return stub("local", nil)(ctx, kind, postgres)
	}, stub("box", nil)))
	if !errors.Is(err, errBroken) || !strings.Contains(err.Error(), "out of order") {
		t.Errorf("got %v, expected an error that quotes the server", err)
	}
}

// A container's PostgreSQL is known by its published port alone, and so is this one.
func TestALocalPgBouncerReachesPostgresByItsPort(t *testing.T) {
	servers.Need(t, servers.PgBouncer, servers.Postgres)
	local := fromBinaries("secret")
	postgres, err := local(t.Context(), servers.Postgres, server{})
	must(t, err)
	t.Cleanup(func() { must(t, postgres.close()) })
	bouncer, err := local(t.Context(), servers.PgBouncer, server{port: postgres.port})
	must(t, err)
	t.Cleanup(func() { must(t, bouncer.close()) })

	conn, err := pgx.Connect(t.Context(), bouncer.dsn)
	must(t, err)
	defer conn.Close(t.Context())
	var port int
	must(t, conn.QueryRow(t.Context(), "SELECT inet_server_port()", pgx.QueryExecModeSimpleProtocol).Scan(&port))
	if port != postgres.port {
		t.Errorf("reached port %d, expected %d", port, postgres.port)
	}
}
