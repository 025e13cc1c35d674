package servers

import (
	"os"
	"slices"
	"strings"
)

// Kind names a server product.
type Kind string

// The servers that [Start] can run.
const (
	Postgres  Kind = "postgres"  // PostgreSQL 18
	PgBouncer Kind = "pgbouncer" // in transaction mode, for every database of its upstream
	MySQL     Kind = "mysql"     // MySQL 8.4
	MariaDB   Kind = "mariadb"
	Redis     Kind = "redis"
)

// Kinds lists every kind, each after the one it depends on.
var Kinds = []Kind{Postgres, PgBouncer, MySQL, MariaDB, Redis}

// EnvVar is the environment variable through which tests get the [Server.DSN] of this kind.
func (k Kind) EnvVar() string { return "ROWLATCH_TEST_" + strings.ToUpper(string(k)) }

// Named says whether the environment names a server of any of the [Kinds].
func Named() bool {
	return slices.ContainsFunc(Kinds, func(k Kind) bool { return os.Getenv(k.EnvVar()) != "" })
}

// User is the account, with every privilege, that each SQL server is given.
const User = "rowlatch"

// Config describes a server. Only Kind is required.
type Config struct {
	Kind Kind

	// Durable makes the server flush each commit to disk. Without it, a killed server may lose
	// acknowledged writes.
	Durable bool

	// Settings adds to or replaces the server's settings, under the names that its configuration
	// file uses. MySQL and MariaDB take an empty value for a setting that is only a flag.
	Settings map[string]string

	// Upstream is the PostgreSQL server that a PgBouncer pools. Given to a PostgreSQL server, it
	// makes that server a streaming standby of Upstream.
	Upstream *Server

	// UpstreamPort, in place of Upstream, is the loopback port of the PostgreSQL server that a
	// PgBouncer pools. That server must know [User] by Password.
	UpstreamPort int

	// DebianPostgres runs the distribution's PostgreSQL instead of version 18.
	DebianPostgres bool

	// Password is the password of [User]. The default is Upstream's, or else a random one.
	// It must consist of letters and digits.
	Password string
}
