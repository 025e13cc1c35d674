//go:build unix

package servers

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"syscall"

	"github.com/jackc/pgx/v5/pgconn"
)

var postgres = product{
	software: software{
		program: "postgres", version: regexp.MustCompile(`\(PostgreSQL\) (18\.\d+)`),
		conda: "postgresql=18", folder: "postgres",
	},
	initialise: initPostgres,
	arguments:  postgresArguments,
	dsn:        postgresDSN,
	ping:       pingPostgres,
	stop:       syscall.SIGINT,
	orphaned:   syscall.SIGQUIT,
}

var debianPostgres = software{
	program: "postgres", version: regexp.MustCompile(`\(PostgreSQL\) (\d+\.\d+)`),
	only: debianPostgresDirs, apt: "postgresql",
}

var pgbouncer = product{
	software:  software{program: "pgbouncer", version: regexp.MustCompile(`PgBouncer ([\d.]+)`), apt: "pgbouncer"},
	arguments: pgbouncerArguments,
	dsn:       postgresDSN,
	ping:      pingPostgres,
	stop:      syscall.SIGKILL, // it has no data, and the other signals differ between releases
	orphaned:  syscall.SIGKILL,
}

func initPostgres(ctx context.Context, s *Server) error {
	if primary := s.config.Upstream; primary != nil {
		cmd := s.command(ctx, s.program.sibling("pg_basebackup"), "--pgdata", s.DataDir(),
			"--host", loopback, "--port", primary.port, "--username", User,
			"--write-recovery-conf", "--checkpoint=fast", "--no-sync")
		cmd.Env = append(cmd.Env, "PGPASSWORD="+primary.config.Password)
		return run(cmd)
	}
	if err := s.write("password", s.config.Password); err != nil {
		return err
	}
	// Tests open thousands of connections, and SCRAM makes each one costly on purpose.
	return run(s.command(ctx, s.program.sibling("initdb"), "--pgdata", s.DataDir(),
		"--username", User, "--pwfile", s.path("password"), "--auth=md5",
		"--encoding=UTF8", "--locale=C", "--no-sync"))
}

func postgresArguments(s *Server) ([]string, error) {
	return append([]string{"-D", s.DataDir()}, s.settings("--%s=%s", map[string]string{
		"listen_addresses":        loopback,
		"port":                    s.port,
		"unix_socket_directories": "",
		"max_connections":         "1000",
		"fsync":                   s.ifDurable("on", "off"),
		"full_page_writes":        s.ifDurable("on", "off"),
	})...), nil
}

func pgbouncerArguments(s *Server) ([]string, error) {
	port := s.config.UpstreamPort
	if s.config.Upstream != nil {
		port = s.config.Upstream.Port()
	}
	if port == 0 {
		return nil, errors.New("PgBouncer needs Config.Upstream or Config.UpstreamPort")
	}
	settings := s.settings("%s = %s\n", map[string]string{
		"listen_addr":       loopback,
		"listen_port":       s.port,
		"unix_socket_dir":   "",
		"auth_type":         "md5",
		"auth_file":         s.path("users.txt"),
		"admin_users":       User,
		"pool_mode":         "transaction",
		"max_client_conn":   "2000",
		"default_pool_size": "100",
		// Each test has a database, and so a pool, of its own. Forget those that fall idle.
		"server_idle_timeout": "30",
		"autodb_idle_timeout": "30",
		"server_login_retry":  "1",
		"log_connections":     "0",
		"log_disconnections":  "0",
	})
	ini := fmt.Sprintf("[databases]\n* = host=%s port=%d auth_user=%s\n[pgbouncer]\n%s",
		loopback, port, User, strings.Join(settings, ""))
	return []string{s.path("pgbouncer.ini")}, errors.Join(
		s.write("users.txt", fmt.Sprintf("%q %q\n", User, s.config.Password)),
		s.write("pgbouncer.ini", ini))
}

func postgresDSN(s *Server) string {
	return fmt.Sprintf("postgres://%s:%s@%s/postgres?sslmode=disable", User, s.config.Password, s.Addr())
}

func pingPostgres(ctx context.Context, s *Server) error {
	conn, err := pgconn.Connect(ctx, postgresDSN(s))
	if err != nil {
		return err
	}
	return errors.Join(conn.Ping(ctx), conn.Close(ctx))
}
