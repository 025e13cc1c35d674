package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log"
	"os"

	"github.com/rowlatch/rowlatch/internal/testkit/servers"
)

// A source provides one server. Given PgBouncer, it is also given the PostgreSQL to pool.
type source func(ctx context.Context, kind servers.Kind, postgres server) (server, error)

type server struct {
	kind   servers.Kind
	dsn    string
	detail string       // its version or origin
	close  func() error // nil if it is not ours to stop

	port        int    // on the host's loopback
	containerIP string // empty unless it is in a container
}

// errBroken marks a local server that is installed and does not start. It ends any run.
var errBroken = errors.New("it is installed, but does not start")

var errNoPostgres = errors.New("it needs PostgreSQL")

func chooseSource() source {
	if servers.Named() {
		return fromEnvironment
	}
	password := rand.Text() // one for all, since PgBouncer and PostgreSQL must agree
	return prefer(fromBinaries(password), fromContainers(password))
}

// prefer asks for a container only if the kind can be neither found nor installed.
func prefer(binaries, containers source) source {
	return func(ctx context.Context, kind servers.Kind, postgres server) (server, error) {
		if kind == servers.PgBouncer && postgres.dsn == "" {
			return server{}, errNoPostgres
		}
		s, err := binaries(ctx, kind, postgres)
		if !errors.Is(err, servers.ErrNotInstalled) || ctx.Err() != nil {
			return s, err
		}
		log.Printf("trying a container for %s: %v", kind, err)
		return containers(ctx, kind, postgres)
	}
}

func fromEnvironment(_ context.Context, kind servers.Kind, _ server) (server, error) {
	dsn := os.Getenv(kind.EnvVar())
	if dsn == "" {
		return server{}, fmt.Errorf("the environment names other servers, but %s is not set", kind.EnvVar())
	}
	return server{dsn: dsn, detail: "from the environment"}, nil
}

func fromBinaries(password string) source {
	return func(ctx context.Context, kind servers.Kind, postgres server) (server, error) {
		s, err := servers.Start(ctx, servers.Config{
			Kind: kind, Password: password, UpstreamPort: postgres.port,
			DebianPostgres: os.Getenv("ROWLATCH_TEST_DEBIAN_POSTGRES") != "",
		})
		switch {
		case errors.Is(err, servers.ErrNotInstalled):
			return server{}, err
		case err != nil:
			return server{}, fmt.Errorf("%w: %w", errBroken, err)
		}
		return server{dsn: s.DSN(), detail: s.Version(), close: s.Close, port: s.Port()}, nil
	}
}
