//go:build unix

package servers

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"

	"github.com/rowlatch/rowlatch/internal/schema"
	"github.com/rowlatch/rowlatch/internal/testkit/gate"
)

// Vitess is vtcombo: vtgate and its tablets in one process, over the MySQL server that is
// [Config.Upstream]. It has the keyspaces of [gate.Keyspace]. Only scripts/vitess needs it, so it is not one of [Kinds].
const Vitess Kind = "vitess"

func init() {
	products[Vitess] = product{
		software:  software{program: "vtcombo", version: regexp.MustCompile(`Version: (24\.[\d.]+)`), folder: "vitess"},
		arguments: vitessArguments,
		dsn: func(s *Server) string {
			return fmt.Sprintf("%s:%s@tcp(%s)/?parseTime=true", User, s.config.Password, s.Addr())
		},
		ping:     pingVitess,
		stop:     syscall.SIGTERM,
		orphaned: syscall.SIGKILL,
	}
}

func pingVitess(ctx context.Context, s *Server) error {
	db, err := sql.Open("mysql", s.DSN())
	if err != nil {
		return err
	}
	defer db.Close()
	return db.PingContext(ctx)
}

// BuildVitess installs vtcombo, which is a tool of the Go module in dir.
func BuildVitess(ctx context.Context, dir string) error {
	cache, err := cacheDir()
	if err != nil {
		return err
	}
	program := filepath.Join(cache, products[Vitess].software.folder, "bin", "vtcombo")
	return run(exec.CommandContext(ctx, "go", "build", "-C", dir, "-buildvcs=false", "-o", program, "vitess.io/vitess/go/cmd/vtcombo"))
}

// StatusURL is where Vitess publishes its counters.
func (s *Server) StatusURL() (string, error) {
	port, err := os.ReadFile(s.path("http.port"))
	return "http://" + loopback + ":" + string(port) + "/debug/vars", err
}

// vitessArguments leaves every setting that bears on transactions and queries at its default.
func vitessArguments(s *Server) ([]string, error) {
	http, err := freePort()
	if err != nil {
		return nil, err
	}
	settings := map[string]string{
		"bind-address": loopback, "port": http,
		"grpc-bind-address":         loopback,
		"mysql-server-bind-address": loopback, "mysql-server-port": s.port, "mysql-auth-server-impl": "none",
		"db-socket":                    s.config.Upstream.path("socket"),
		"db-credentials-file":          s.path("credentials.json"),
		"proto-topo":                   vitessTopology(),
		"schema-dir":                   s.dir,
		"vschema-ddl-authorized-users": "%",
		"tablet-types-to-wait":         "PRIMARY",
		"tablet-hostname":              loopback,
		"log-level":                    "error",
	}
	for _, role := range []string{"app", "dba", "allprivs", "filtered"} {
		settings["db-"+role+"-user"] = User
	}
	credentials := fmt.Sprintf(`{%q: [%q]}`, User, s.config.Password)
	return s.settings("--%s=%s", settings), errors.Join(s.write("credentials.json", credentials), s.write("http.port", http), writeVSchemas(s))
}

// writeVSchemas gives each sharded keyspace the VSchema that "rowlatch migrate vschema" prints.
func writeVSchemas(s *Server) error {
	for i := range gate.Keyspaces {
		dir := gate.Keyspace{Number: i, Sharded: true}.Name()
		if err := errors.Join(os.MkdirAll(s.path(dir), 0o755), s.write(filepath.Join(dir, "vschema.json"), schema.VSchema(schema.AnyBytes))); err != nil {
			return err
		}
	}
	return nil
}

// vitessTopology gives each shard its primary and no other tablet.
func vitessTopology() string {
	var topology strings.Builder
	for _, sharded := range []bool{false, true} {
		for i := range gate.Keyspaces {
			k := gate.Keyspace{Number: i, Sharded: sharded}
			fmt.Fprintf(&topology, "keyspaces { name: %q replica_count: 1 rdonly_count: -1", k.Name())
			for _, shard := range k.Shards() {
				fmt.Fprintf(&topology, " shards { name: %q }", shard)
			}
			topology.WriteString(" } ")
		}
	}
	return topology.String()
}
