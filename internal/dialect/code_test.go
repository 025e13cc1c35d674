package dialect_test

import (
	"fmt"
	"testing"

	"github.com/go-sql-driver/mysql"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/rowlatch/rowlatch/internal/dialect"
)

func TestWhatAnErrorShows(t *testing.T) {
	pg := func(severity, code string) error { return &pgconn.PgError{SeverityUnlocalized: severity, Code: code} }
	my := func(number uint16, state string) error {
		return &mysql.MySQLError{Number: number, SQLState: [5]byte([]byte(state))}
	}
	engine := func(number uint16, message string) error {
		return &mysql.MySQLError{Number: number, SQLState: [5]byte([]byte("HY000")), Message: message}
	}
	for _, group := range []struct {
		nothingWritten, canPass bool
		errors                  map[string]error
	}{
		{true, false, map[string]error{
			"a syntax error": pg("ERROR", "42601"), "no privilege": pg("ERROR", "42501"), "a wrong password": pg("FATAL", "28P01"),
			"RAISE EXCEPTION": pg("ERROR", "P0001"), "what RDS Proxy does not support": pg("ERROR", "0A000"),
			"a duplicate": my(1062, "23000"), "a missing table": my(1146, "42S02"), "max_join_size": my(1104, "42000"),
			"a trigger's own number": my(50001, "HY000"), "a trigger that borrows a proxy's number": my(2013, "45000"),
			"a ProxySQL query rule": my(1148, "42000"), "what Vitess does not support": my(1235, "42000"),
		}},
		{true, true, map[string]error{
			"a deadlock": pg("ERROR", "40P01"), "a conflict with recovery": pg("FATAL", "40001"), "lock_timeout": pg("ERROR", "55P03"),
			"a standby": pg("ERROR", "25006"), "too many clients": pg("FATAL", "53300"), "a full lock table": pg("ERROR", "53200"),
			"a failed certification": my(1213, "40001"), "a lock wait": my(1205, "HY000"), "max_execution_time": my(3024, "HY000"),
			"too many connections": my(1040, "08004"), "no file handles": my(1016, "HY000"), "a Galera node out of step": my(1047, "08S01"),
			"read_only": my(1290, "HY000"), "innodb_read_only": my(1015, "HY000"), "a read-only schema": my(3989, "HY000"),
			"offline_mode": my(3032, "HY000"), "a full undo log": my(3019, "HY000"), "a full pool of Vitess": my(1203, "42000"),
			"a new primary that is catching up": my(3781, "HY000"), "a member that is leaving its group": my(3799, "HY000"),
			"another member's write, at COMMIT": engine(1180, "Got error 149 - 'Lock deadlock; Retry transaction' during COMMIT"),
			"the same in German":                engine(1180, "Fehler 149 - 'Lock deadlock; Retry transaction' beim COMMIT"),
			"the same at RELEASE":               engine(1030, "Got error 153 - 'No savepoint with that name' from storage engine"),
		}},
		{false, true, map[string]error{
			"a shutdown": pg("FATAL", "57P01"), "transaction_timeout": pg("FATAL", "25P04"), "an unknown completion": pg("ERROR", "40003"),
			"a crash on a log that turned read-only": pg("PANIC", "42501"), "a crash for lack of file handles": pg("PANIC", "53000"),
			"PgBouncer": pg("FATAL", "08P01"), "RDS Proxy for PostgreSQL": pg("ERROR", "08000"), "pgpool": pg("FATAL", "XX000"),
			"an error during COMMIT": my(1180, "HY000"), "KILL QUERY": my(1317, "70100"), "max_statement_time": my(1969, "70100"),
			"a replication hook": my(3100, "HY000"), "connection_memory_limit": my(4082, "HY000"), "an OK that is too large": my(3068, "08S01"),
			"MaxScale's lost server": my(1927, "08S01"), "MySQL Router's lost server": my(2013, "HY000"), "Vitess's lost tablet": my(1105, "HY000"),
			"ProxySQL's query_timeout": my(1907, "70100"), "ProxySQL's lack of a server": my(9001, "HY000"), "RDS Proxy's wait": my(9501, "HY000"),
			"a full disk at COMMIT":    engine(1180, "Got error 28 - 'No space left on device 149' during COMMIT"),
			"another number at COMMIT": engine(1180, "Got error 1490 - 'Unknown error' during COMMIT"),
		}},
	} {
		for name, err := range group.errors {
			err = fmt.Errorf("wrapped: %w", err)
			if refusal, passes := dialect.IsRefusal(err), dialect.CanPass(err); refusal != group.nothingWritten || passes != group.canPass {
				t.Errorf("%s: IsRefusal is %v and CanPass is %v", name, refusal, passes)
			}
		}
	}
}
