package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/rowlatch/rowlatch/internal/testkit/servers"
)

const (
	envRequire = "ROWLATCH_TEST_REQUIRE"
	envLocal   = "ROWLATCH_TEST_LOCAL"
)

// A source provides one server. It is asked for each of servers.Kinds, in order.
type source func(context.Context, servers.Kind) (server, error)

type server struct {
	kind   servers.Kind
	dsn    string
	detail string       // its version or origin
	local  bool         // started from local binaries
	close  func() error // nil if it is not ours to stop
}

func chooseSource(ctx context.Context) source {
	switch {
	case slices.ContainsFunc(servers.Kinds, func(k servers.Kind) bool { return os.Getenv(k.EnvVar()) != "" }):
		return fromEnvironment
	case os.Getenv(envLocal) == "" && dockerRuns(ctx):
		return fromContainers()
	default:
		return fromBinaries()
	}
}

func dockerRuns(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, 15*time.Second)
	defer cancel()
	return exec.CommandContext(ctx, "docker", "version").Run() == nil // fails without an engine
}

func fromEnvironment(_ context.Context, kind servers.Kind) (server, error) {
	dsn := os.Getenv(kind.EnvVar())
	if dsn == "" {
		return server{}, fmt.Errorf("the environment names other servers, but %s is not set", kind.EnvVar())
	}
	return server{dsn: dsn, detail: "from the environment"}, nil
}

var errNoPostgres = errors.New("it needs PostgreSQL")

func fromBinaries() source {
	var postgres *servers.Server
	return func(ctx context.Context, kind servers.Kind) (server, error) {
		config := servers.Config{Kind: kind, DebianPostgres: os.Getenv("ROWLATCH_TEST_DEBIAN_POSTGRES") != ""}
		if kind == servers.PgBouncer {
			if postgres == nil {
				return server{}, errNoPostgres
			}
			config.Upstream = postgres
		}
		s, err := servers.Start(ctx, config)
		if err != nil {
			return server{}, err
		}
		if kind == servers.Postgres {
			postgres = s
		}
		return server{dsn: s.DSN(), detail: s.Version(), local: true, close: s.Close}, nil
	}
}

// A fleet is the servers of one run.
type fleet struct {
	running []server
	missing []string
}

// strict says whether a missing server is a failure.
func strict() bool {
	return os.Getenv(envRequire) != "" || !slices.Contains([]string{"", "0", "false"}, strings.ToLower(os.Getenv("CI")))
}

// provide gathers every server that it can. The caller closes the fleet, even after an error.
func provide(ctx context.Context, from source) (*fleet, error) {
	f := &fleet{}
	for _, kind := range servers.Kinds {
		s, err := from(ctx, kind)
		switch {
		case err == nil:
			s.kind = kind
			f.running = append(f.running, s)
			log.Printf("using %s (%s)", kind, s.detail)
		case ctx.Err() != nil:
			return f, context.Cause(ctx)
		case strict():
			return f, fmt.Errorf("%s is required, because CI or %s is set: %w", kind, envRequire, err)
		default:
			f.missing = append(f.missing, string(kind))
			log.Printf("going on without %s: %v", kind, err)
		}
	}
	return f, nil
}

// environ is what tests need in their environment.
func (f *fleet) environ() []string {
	var env []string
	for _, s := range f.running {
		env = append(env, s.kind.EnvVar()+"="+s.dsn)
	}
	if slices.ContainsFunc(f.running, func(s server) bool { return s.local }) && len(f.missing) == 0 {
		env = append(env, envLocal+"=1")
	}
	if strict() {
		env = append(env, envRequire+"=1")
	}
	return env
}

func (f *fleet) coverage() string {
	text := "sqlite"
	for _, s := range f.running {
		text += fmt.Sprintf(", %s (%s)", s.kind, s.detail)
	}
	if only := os.Getenv("ROWLATCH_TEST_ONLY"); only != "" {
		text += "; narrowed by ROWLATCH_TEST_ONLY to " + only
	}
	if len(f.missing) > 0 {
		text += "; NOT COVERED: " + strings.Join(f.missing, ", ")
	}
	return text
}

func (f *fleet) close() error {
	var err error
	for _, s := range slices.Backward(f.running) {
		if s.close != nil {
			err = errors.Join(err, s.close())
		}
	}
	return err
}
