package servertest_test

import (
	"context"
	"database/sql"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/rowlatch/rowlatch/internal/dialect"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
)

// setting is a way to set up a pool's sessions.
type setting struct {
	servers string // the names of those that have it
	params  string // of the DSN, joined by &
	refused []string
}

const (
	pg, my, maria, lite = testdb.Postgres, testdb.MySQL, testdb.MariaDB, testdb.SQLite
	both                = my + " " + maria
	// asText has pgx send and read every value as text, as it does behind a pooler.
	asText = "&default_query_exec_mode=exec"
)

var (
	onTables   = []string{"guards", "store", "statemachine", "idempotency", "idempotency.Prune", "pessimistic", "migrations"}
	locks      = []string{"pessimistic", "lease", "lease.Prune", "advisory"}
	writing    = slices.Concat(onTables, []string{"lease", "lease.Prune"})
	everything = slices.Concat(onTables, locks)
)

// Settings that have nothing to do with each other share a line, to keep the test short.
var settings = []setting{
	{pg + " " + both + " " + lite, "", nil},

	{both, "sql_select_limit=1", everything},
	{both, "sql_select_limit=1000&sql_buffer_result=1&big_tables=1&low_priority_updates=1", nil},
	{both, "sql_safe_updates=1", nil},
	{both, "max_join_size=1000", nil},
	{both, "sql_auto_is_null=1&insert_id=500&auto_increment_increment=7&auto_increment_offset=3", nil},
	{both, "timestamp=1000000000", everything},
	{both, "unique_checks=0", onTables},
	{both, "foreign_key_checks=0&div_precision_increment=0&group_concat_max_len=4&max_sort_length=64&max_error_count=0&sql_warnings=1", nil},
	{both, "lc_messages='de_DE'&lc_time_names='de_DE'&time_zone='+05:30'&sql_quote_show_create=0&default_storage_engine=MyISAM", nil},
	{both, "character_set_results=latin1", onTables},
	{both, "character_set_client=latin1", everything},
	{both, "character_set_results=NULL&collation_connection=utf8mb4_bin", nil},
	{both, "charset=utf8", nil},
	{both, "sql_mode=''", nil},
	{both, "sql_mode='ANSI,TRADITIONAL'", nil},
	{both, "sql_mode='NO_BACKSLASH_ESCAPES,HIGH_NOT_PRECEDENCE,NO_UNSIGNED_SUBTRACTION,ONLY_FULL_GROUP_BY,STRICT_ALL_TABLES'&interpolateParams=true", nil},
	{both, "sql_mode='PAD_CHAR_TO_FULL_LENGTH,NO_AUTO_VALUE_ON_ZERO,ALLOW_INVALID_DATES'", nil},
	{both, "clientFoundRows=true&columnsWithAlias=true&multiStatements=true", nil},
	{both, "autocommit=0", nil},
	{both, "completion_type=CHAIN", nil},
	{both, "autocommit=0&completion_type='RELEASE'", nil},
	{both, "last_insert_id=77&pseudo_thread_id=4000000000&sql_log_bin=0&sql_notes=0&innodb_strict_mode=0&innodb_table_locks=0&updatable_views_with_limit=NO", nil},
	{both, "optimizer_switch='derived_merge=off,semijoin=off,materialization=off,index_condition_pushdown=off'&max_seeks_for_key=1&eq_range_index_dive_limit=1", nil},
	{both, "session_track_state_change=1&session_track_transaction_info=CHARACTERISTICS&session_track_system_variables='*'&old_alter_table=1", nil},
	{my, "range_optimizer_max_mem_size=1", nil},
	{my, "gtid_next='ANONYMOUS'", nil},
	{my, "pseudo_replica_mode=1&rbr_exec_mode=IDEMPOTENT", nil},
	{my, "require_row_format=1", everything},
	{my, "sql_mode='TIME_TRUNCATE_FRACTIONAL,NO_DIR_IN_CREATE'&cte_max_recursion_depth=0&show_gipk_in_create_table_and_information_schema=0&max_execution_time=60000", nil},
	{my, "transaction_isolation='READ-UNCOMMITTED'", nil},
	{my, "transaction_isolation='SERIALIZABLE'&sql_require_primary_key=1&sql_generate_invisible_primary_key=1&explicit_defaults_for_timestamp=0", nil},
	{my, "transaction_read_only=1", writing},
	{maria, "tx_isolation='READ-UNCOMMITTED'", nil},
	{maria, "tx_isolation='SERIALIZABLE'&innodb_snapshot_isolation=1&old_mode=''&in_predicate_conversion_threshold=2", nil},
	{maria, "tx_read_only=1", writing},
	{maria, "sql_mode='ORACLE'", nil},
	{maria, "sql_mode='MSSQL,DB2,POSTGRESQL,MAXDB,MYSQL323,MYSQL40,IGNORE_BAD_TABLE_OPTIONS'", nil},
	{maria, "old=1&explicit_defaults_for_timestamp=0&max_recursive_iterations=0&check_constraint_checks=0&alter_algorithm=COPY&system_versioning_insert_history=1", nil},
	{maria, "max_statement_time=60&idle_transaction_timeout=60&pseudo_slave_mode=1&skip_replication=1&expensive_subquery_limit=0&default_regex_flags=EXTENDED", nil},
	{maria, "sql_mode='EMPTY_STRING_IS_NULL'", everything},
	{maria, "sql_mode='SIMULTANEOUS_ASSIGNMENT,TIME_ROUND_FRACTIONAL'", nil},
	{maria, "system_versioning_asof='2020-01-01 00:00:00'", onTables},
	{maria, "enforce_storage_engine=MyISAM&sql_mode=''", []string{"migrations"}},
	{maria, "sql_if_exists=1", []string{"migrations"}},

	{pg, "default_transaction_isolation=repeatable read", nil},
	{pg, "default_transaction_isolation=serializable&default_transaction_deferrable=on", nil},
	{pg, "default_transaction_read_only=on", writing},
	{pg, "transform_null_equals=on&default_query_exec_mode=simple_protocol", nil},
	{pg, "standard_conforming_strings=off&backslash_quote=off", nil},
	{pg, "array_nulls=off&bytea_output=escape&extra_float_digits=-15&DateStyle=German", nil},
	{pg, "array_nulls=off" + asText, everything},
	{pg, "bytea_output=escape" + asText, everything},
	{pg, "extra_float_digits=0" + asText, nil},
	{pg, "extra_float_digits=-1" + asText, onTables},
	{pg, "standard_conforming_strings=off&escape_string_warning=on" + asText, nil},
	{pg, "debug_parallel_query=on&enable_indexscan=off&enable_tidscan=off&enable_nestloop=off&constraint_exclusion=on&jit=off", nil},
	{pg, "restrict_nonsystem_relation_kind=view&track_activities=off&check_function_bodies=off&event_triggers=off&idle_in_transaction_session_timeout=1min", nil},
	{pg, "DateStyle=ISO, DMY&IntervalStyle=sql_standard&TimeZone=Asia/Kolkata" + asText, nil},
	{pg, "quote_all_identifiers=on", nil},
	{pg, "client_min_messages=error&session_replication_role=replica&search_path=nowhere, public, pg_catalog&row_security=off", nil},
	{pg, "exit_on_error=on", nil},
	{pg, "transaction_timeout=1min&statement_timeout=1min&lock_timeout=1min&synchronous_commit=off&plan_cache_mode=force_generic_plan", nil},

	{lite, "_pragma=count_changes(1)", nil},
	{lite, "_pragma=query_only(1)", writing},
	{lite, "_pragma=reverse_unordered_selects(1)&_pragma=recursive_triggers(1)&_pragma=read_uncommitted(1)&_pragma=case_sensitive_like(1)", nil},
	{lite, "_pragma=foreign_keys(1)&_pragma=full_column_names(1)&_pragma=trusted_schema(0)&_pragma=legacy_alter_table(1)&_txlock=deferred", nil},
}

func TestSettings(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		create(t, db)
		for _, c := range settings {
			if !slices.Contains(strings.Fields(c.servers), db.Server) {
				continue
			}
			t.Run(c.params, func(t *testing.T) {
				var opts []testdb.Option
				for param := range strings.SplitSeq(c.params, "&") {
					if name, value, ok := strings.Cut(param, "="); ok {
						opts = append(opts, testdb.Param(name, value))
					}
				}
				pool := db.Open(t, opts...)
				ignored := []string{"character_set_results=latin1", "character_set_client=latin1", "transaction_read_only=1"}
				if db.Vitess && (slices.Contains(ignored, c.params) || pool.SQL.PingContext(t.Context()) != nil) {
					t.Skip("vtgate ignores or rejects one of these settings")
				}
				runAll(&site{db, t, pool.DB, pool.SQL}, c.refused, "")
			})
		}
	}, testdb.Direct)
}

// The encoding is the user's word on what their strings are. Text then means what it does in their own SQL, and locks exclude everybody.
func TestClientEncoding(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		create(t, db)
		latin := testdb.Param("charset", "latin1")
		if db.Server == pg {
			latin = testdb.Param("client_encoding", "LATIN1")
		}
		own, err := sql.Open(db.Driver(), db.DSNWith(t, latin))
		must(t, err)
		defer own.Close()
		defer func(usual *sql.DB) { db.SQL = usual }(db.SQL)
		db.SQL = own
		pool := db.Open(t, latin)
		runAll(&site{db, t, pool.DB, pool.SQL}, nil, "")
	}, testdb.Direct, testdb.NotSQLite)
}

// runAll demands the right result of each mechanism, but of those listed a refusal that has the text and writes nothing.
func runAll(s *site, refused []string, text string) {
	for _, m := range mechanisms {
		s.reset()
		before := s.contents()
		ctx, cancel := context.WithTimeout(s.t.Context(), testdb.Patience)
		err := m.run(s, ctx)
		switch cancel(); {
		case errors.Is(err, errSkip):
		case !slices.Contains(refused, m.name):
			if err != nil {
				s.t.Errorf("%s: %v", m.name, err)
			}
		case !errors.Is(err, errors.ErrUnsupported) && !dialect.ReadOnly.Has(err) || !strings.Contains(err.Error(), text):
			s.t.Errorf("%s: got %v, expected a refusal that says %q", m.name, err, text)
		case !slices.Equal(s.contents(), before):
			s.t.Errorf("%s wrote something, and then said: %v", m.name, err)
		}
	}
}
