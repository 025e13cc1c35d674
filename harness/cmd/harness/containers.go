package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/netip"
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

func images(password, postgresHost string) map[servers.Kind]image {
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
				"DB_HOST": postgresHost, "DB_USER": servers.User, "DB_PASSWORD": password,
				"AUTH_TYPE": "scram-sha-256", "POOL_MODE": "transaction",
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

func fromContainers() source {
	password, postgresHost := rand.Text(), ""
	return func(ctx context.Context, kind servers.Kind) (server, error) {
		if kind == servers.PgBouncer && postgresHost == "" {
			return server{}, errNoPostgres
		}
		im := images(password, postgresHost)[kind]
		c, err := testcontainers.Run(ctx, im.name,
			testcontainers.WithEnv(im.env),
			testcontainers.WithCmd(im.args...),
			testcontainers.WithExposedPorts(im.port),
			testcontainers.WithHostConfigModifier(func(config *container.HostConfig) {
				config.PortBindings = network.PortMap{
					network.MustParsePort(im.port): {{HostIP: netip.MustParseAddr("127.0.0.1")}},
				}
			}),
			testcontainers.WithWaitStrategyAndDeadline(3*time.Minute,
				wait.ForLog(im.ready).AsRegexp().WithStartupTimeout(3*time.Minute)))
		terminate := func() error { return testcontainers.TerminateContainer(c) }
		var addr string
		if err == nil {
			addr, err = c.PortEndpoint(ctx, im.port, "")
		}
		if err == nil && kind == servers.Postgres {
			postgresHost, err = c.ContainerIP(ctx)
		}
		if err != nil {
			return server{}, errors.Join(err, terminate())
		}
		return server{dsn: fmt.Sprintf(im.dsn, addr), detail: im.name, close: terminate}, nil
	}
}
