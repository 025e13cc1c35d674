//go:build unix

package servers

import (
	"context"
	"fmt"
	"maps"
	"regexp"
	"strings"
	"syscall"

	"github.com/go-sql-driver/mysql"
)

var mysqlServer = product{
	software: software{
		program: "mysqld", version: regexp.MustCompile(`Ver (8\.4\.\d+)`),
		conda: "mysql-server=8.4", folder: "mysql",
	},
	initialise: func(ctx context.Context, s *Server) error {
		return run(s.command(ctx, s.program.path, "--no-defaults", "--initialize-insecure", "--datadir="+s.DataDir()))
	},
	arguments: func(s *Server) ([]string, error) {
		particular := map[string]string{"mysqlx": "OFF", "secure_file_priv": "NULL"}
		if _, logs := s.config.Settings["log_bin"]; !logs {
			particular["skip_log_bin"] = ""
		}
		return mysqlArguments(s, particular)
	},
	dsn:      mysqlDSN,
	ping:     pingMySQL,
	stop:     syscall.SIGTERM,
	orphaned: syscall.SIGKILL,
}

var mariadb = product{
	software: software{program: "mariadbd", version: regexp.MustCompile(`Ver ([\d.]+)-MariaDB`), apt: "mariadb-server"},
	initialise: func(ctx context.Context, s *Server) error {
		// The server may be in sbin, and its tools are in the bin beside that.
		return run(s.command(ctx, s.program.sibling("../bin/mariadb-install-db"), "--no-defaults",
			"--datadir="+s.DataDir(), "--skip-test-db", "--skip-name-resolve"))
	},
	arguments: func(s *Server) ([]string, error) {
		return mysqlArguments(s, map[string]string{"character_set_server": "utf8mb4"})
	},
	dsn:      mysqlDSN,
	ping:     pingMySQL,
	stop:     syscall.SIGTERM,
	orphaned: syscall.SIGKILL,
}

// mysqlAccounts runs at every start, so each statement can be repeated.
const mysqlAccounts = `CREATE USER IF NOT EXISTS '%[1]s'@'%%' IDENTIFIED BY '%[2]s';
GRANT ALL ON *.* TO '%[1]s'@'%%' WITH GRANT OPTION;
ALTER USER 'root'@'localhost' IDENTIFIED BY '%[2]s';
CREATE DATABASE IF NOT EXISTS %[1]s;
`

func mysqlArguments(s *Server, particular map[string]string) ([]string, error) {
	defaults := map[string]string{
		"datadir":                        s.DataDir(),
		"bind_address":                   loopback,
		"port":                           s.port,
		"socket":                         s.path("socket"),
		"pid_file":                       s.path("pid"),
		"init_file":                      s.path("accounts.sql"),
		"skip_name_resolve":              "",
		"max_connections":                "1000",
		"max_allowed_packet":             "128M",
		"innodb_flush_log_at_trx_commit": s.ifDurable("1", "0"),
		"innodb_doublewrite":             s.ifDurable("ON", "OFF"),
	}
	maps.Copy(defaults, particular)
	args := []string{"--no-defaults"}
	for _, arg := range s.settings("--%s=%s", defaults) {
		args = append(args, strings.TrimSuffix(arg, "="))
	}
	return args, s.write("accounts.sql", fmt.Sprintf(mysqlAccounts, User, s.config.Password))
}

func mysqlDSN(s *Server) string {
	return fmt.Sprintf("%[1]s:%[2]s@tcp(%[3]s)/%[1]s?parseTime=true", User, s.config.Password, s.Addr())
}

func pingMySQL(ctx context.Context, s *Server) error {
	config, err := mysql.ParseDSN(mysqlDSN(s))
	if err != nil {
		return err
	}
	config.Logger = &mysql.NopLogger{}
	connector, err := mysql.NewConnector(config)
	if err != nil {
		return err
	}
	conn, err := connector.Connect(ctx)
	if err != nil {
		return err
	}
	return conn.Close()
}
