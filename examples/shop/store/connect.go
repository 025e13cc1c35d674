package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	_ "github.com/go-sql-driver/mysql" // the driver "mysql"
	_ "github.com/jackc/pgx/v5/stdlib" // the driver "pgx"
	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	"github.com/rowlatch/rowlatch"
)

// DSNForms lists the ways to name a database.
const DSNForms = "postgres://user:password@host/db, mysql://user:password@host/db, user:password@tcp(host:3306)/db, or a SQLite FILE.db"

// parameters lists those that a URL may have. A driver would send one that it does not know to the
// server after logging in, so another client's useSSL=true would give a login without TLS.
var parameters = map[string][]string{
	"postgres": {"sslmode", "sslrootcert", "sslcert", "sslkey", "host", "connect_timeout", "default_query_exec_mode", "application_name", "options", "search_path", "statement_timeout"},
	"mysql":    {"tls", "timeout", "readTimeout", "writeTimeout", "charset", "interpolateParams", "parseTime", "sql_mode", "transaction_isolation"},
}

var mysqlDriverForm = regexp.MustCompile(`^([^:]*):?(.*)@tcp\((.*)\)(/.*)$`)

func connect(ctx context.Context, dsn string) (*sql.DB, rowlatch.Dialect, error) {
	if slices.Contains([]string{".db", ".sqlite", ".sqlite3"}, filepath.Ext(dsn)) && !strings.Contains(dsn, "@") {
		pool, err := openSQLite(ctx, strings.TrimPrefix(dsn, "file:"))
		return pool, rowlatch.SQLite, err
	}
	if m := mysqlDriverForm.FindStringSubmatch(dsn); m != nil {
		dsn = "mysql://" + url.UserPassword(m[1], m[2]).String() + "@" + m[3] + m[4]
	}
	// The parser's error may quote the password. A stray @ or # means that a part of it would pass for the host.
	u, err := url.Parse(strings.Replace(dsn, "postgresql://", "postgres://", 1))
	if err != nil || parameters[u.Scheme] == nil || u.Fragment != "" || strings.Contains(u.RawQuery, "@") || strings.ContainsAny(u.Path, "@=?") {
		return nil, 0, errors.New("the DSN is malformed: give " + DSNForms + ", and percent-encode the password")
	}
	query, err := url.ParseQuery(u.RawQuery)
	maps.DeleteFunc(query, func(name string, _ []string) bool { return slices.Contains(parameters[u.Scheme], name) })
	if err != nil || len(query) > 0 {
		return nil, 0, fmt.Errorf("the DSN may have no parameters but %q", parameters[u.Scheme])
	}
	if u.Scheme == "postgres" {
		u.RawQuery += "&default_query_exec_mode=cache_describe" // works through PgBouncer
		pool, err := sql.Open("pgx", u.String())
		return pool, rowlatch.Postgres, err
	}
	// rowlatch.Now is in the session's time zone, which must be the driver's: UTC.
	password, _ := u.User.Password()
	pool, err := sql.Open("mysql", fmt.Sprintf("%s:%s@tcp(%s)%s?parseTime=true&time_zone=%s&%s",
		u.User.Username(), password, u.Host, u.EscapedPath(), url.QueryEscape("'+00:00'"), u.Query().Encode()))
	return pool, rowlatch.MySQL, err
}

func openSQLite(ctx context.Context, path string) (*sql.DB, error) {
	pool, err := sql.Open("sqlite", "file:"+(&url.URL{Path: path}).EscapedPath()+
		"?_pragma=busy_timeout(30000)&_pragma=foreign_keys(1)&_txlock=immediate&_time_format=sqlite")
	if err != nil {
		return nil, err
	}
	// The switch to WAL ignores the busy timeout when instances start together.
	for {
		_, err := pool.ExecContext(ctx, "PRAGMA journal_mode = WAL")
		if err == nil {
			return pool, nil
		}
		if e, ok := errors.AsType[*sqlite.Error](err); !ok || e.Code()&0xff != sqlite3.SQLITE_BUSY {
			pool.Close()
			return nil, err
		}
		time.Sleep(10 * time.Millisecond)
	}
}
