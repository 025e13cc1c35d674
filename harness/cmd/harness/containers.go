package main

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os/exec"
	"strconv"
	"time"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/network"
	"github.com/testcontainers/testcontainers-go"
	"github.com/testcontainers/testcontainers-go/wait"

	"github.com/rowlatch/rowlatch/internal/testkit/servers"
)

type image struct {
	name, port string
	env        map[string]string
	args       []string
	ready      string // matches the log once the real server, not a set-up run of it, is listening
	dsn        string // with %s for the address
}

func images(password string) map[servers.Kind]image {
	postgresDSN := "postgres://" + servers.User + ":" + password + "@%s/postgres?sslmode=disable"
	mysql := func(name string, args ...string) image {
		return image{
			name: name, port: "3306/tcp",
			env:   map[string]string{"MYSQL_ROOT_PASSWORD": password, "MYSQL_DATABASE": servers.User},
			args:  append(args, "--max-connections=1000", "--max-allowed-packet=128M", "--innodb-flush-log-at-trx-commit=0"),
			ready: `port: 3306\s`,
			dsn:   "root:" + password + "@tcp(%s)/" + servers.User + "?parseTime=true",
		}
	}
	return map[servers.Kind]image{
		servers.Postgres: {
			name: "postgres:18", port: "5432/tcp",
			env:   map[string]string{"POSTGRES_USER": servers.User, "POSTGRES_PASSWORD": password},
			args:  []string{"--max_connections=1000", "--fsync=off"},
			ready: `(?s)init process complete.*ready to accept connections`,
			dsn:   postgresDSN,
		},
		servers.PgBouncer: { // PgBouncer has no official image
			name: "edoburu/pgbouncer:v1.25.2-p0", port: "5432/tcp",
			env: map[string]string{
				"DB_USER": servers.User, "DB_PASSWORD": password, "POOL_MODE": "transaction",
				"MAX_CLIENT_CONN": "2000", "DEFAULT_POOL_SIZE": "100", "AUTODB_IDLE_TIMEOUT": "30",
			},
			ready: `process up`,
			dsn:   postgresDSN,
		},
		servers.MySQL:   mysql("mysql:8.4", "--skip-log-bin"),
		servers.MariaDB: mysql("mariadb:10.11"),
		servers.Redis:   {name: "redis:7", port: "6379/tcp", ready: `Ready to accept connections`, dsn: "%s"},
	}
}

func dockerRuns(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, 15*time.Second)
	defer cancel()
	return exec.CommandContext(ctx, "docker", "version").Run() == nil // fails without an engine
}

// route tells PgBouncer's container how to reach PostgreSQL. A local one listens only on the
// host's loopback, so it takes a tunnel, and it keeps its passwords as MD5.
func route(postgres server) []testcontainers.ContainerCustomizer {
	if postgres.containerIP != "" {
		return []testcontainers.ContainerCustomizer{
			testcontainers.WithEnv(map[string]string{"DB_HOST": postgres.containerIP, "AUTH_TYPE": "scram-sha-256"}),
		}
	}
	return []testcontainers.ContainerCustomizer{
		testcontainers.WithHostPortAccess(postgres.port),
		testcontainers.WithEnv(map[string]string{
			"DB_HOST": testcontainers.HostInternal, "DB_PORT": strconv.Itoa(postgres.port), "AUTH_TYPE": "md5",
		}),
	}
}

func fromContainers(password string) source {
	return func(ctx context.Context, kind servers.Kind, postgres server) (server, error) {
		if !dockerRuns(ctx) {
			return server{}, errors.New("it is not installed, and no Docker engine runs")
		}
		im := images(password)[kind]
		options := []testcontainers.ContainerCustomizer{
			testcontainers.WithEnv(im.env),
			testcontainers.WithCmd(im.args...),
			testcontainers.WithExposedPorts(im.port),
			testcontainers.WithHostConfigModifier(func(config *container.HostConfig) {
				config.PortBindings = network.PortMap{
					network.MustParsePort(im.port): {{HostIP: netip.MustParseAddr("127.0.0.1")}},
				}
			}),
			testcontainers.WithWaitStrategyAndDeadline(3*time.Minute,
				wait.ForLog(im.ready).AsRegexp().WithStartupTimeout(3*time.Minute)),
		}
		if kind == servers.PgBouncer {
			options = append(options, route(postgres)...)
		}
		c, err := testcontainers.Run(ctx, im.name, options...)
		terminate := func() error { return testcontainers.TerminateContainer(c) }
		if err != nil {
			return server{}, errors.Join(err, terminate())
		}
		addr, addrErr := c.PortEndpoint(ctx, im.port, "")
		port, portErr := c.MappedPort(ctx, im.port)
		ip, ipErr := c.ContainerIP(ctx)
		if err := errors.Join(addrErr, portErr, ipErr); err != nil {
			return server{}, errors.Join(err, terminate())
		}
		return server{dsn: fmt.Sprintf(im.dsn, addr), detail: im.name, close: terminate, port: int(port.Num()), containerIP: ip}, nil
	}
}
