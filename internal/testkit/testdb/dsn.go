package testdb

import (
	"cmp"
	"errors"
	"net"
	"net/url"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/go-sql-driver/mysql"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/rowlatch/rowlatch"
)

// An Option changes how [Target.Open] and [Connect] connect.
type Option func(*options)

type options struct {
	size                           int
	params                         url.Values
	addr, database, user, password string
}

func gather(opts []Option) options {
	o := options{size: defaultPoolSize, params: url.Values{}}
	for _, apply := range opts {
		apply(&o)
	}
	return o
}

// Size sets the pool's maximum number of connections. The default is 8.
func Size(n int) Option { return func(o *options) { o.size = n } }

// Param sets a DSN parameter, in the terms of the target's driver: Param("clientFoundRows", "true").
func Param(name, value string) Option { return func(o *options) { o.params.Add(name, value) } }

// Addr connects to another host and port, such as [Proxy.Addr].
func Addr(addr string) Option { return func(o *options) { o.addr = addr } }

// Database connects to another database than the target's.
func Database(name string) Option { return func(o *options) { o.database = name } }

// User connects as another account, which the test must create.
func User(name, password string) Option {
	return func(o *options) { o.user, o.password = name, password }
}

// DSNWith returns the target's DSN with the options applied. [Size] is not part of a DSN.
func (db *Target) DSNWith(t testing.TB, opts ...Option) string {
	t.Helper()
	dsn, err := db.editDSN(db.DSN, gather(opts))
	check(t, err)
	return dsn
}

// Driver is the name of the database/sql driver that takes the target's DSN.
func (db *Target) Driver() string {
	switch db.Dialect {
	case rowlatch.Postgres:
		return "pgx"
	case rowlatch.MySQL:
		return "mysql"
	default:
		return "sqlite"
	}
}

func (db *Target) requiredParams() url.Values {
	switch {
	case db.Vitess && !db.keyspace.Sharded: // wrapped transactions need it, since this vtgate has many keyspaces
		return url.Values{"parseTime": {"true"}, "transaction_mode": {"'single'"}}
	case db.Dialect == rowlatch.MySQL:
		return url.Values{"parseTime": {"true"}}
	case db.Server == PgBouncer && db.Adapter == AdapterPgx:
		return url.Values{"default_query_exec_mode": {"exec"}}
	case db.Server == PgBouncer:
		return url.Values{"default_query_exec_mode": {"cache_describe"}}
	default:
		return nil
	}
}

func sqliteDSN(file string) string {
	path := url.URL{Path: filepath.ToSlash(file)}
	return "file:" + path.EscapedPath() + "?_txlock=immediate&_time_format=sqlite" +
		"&_pragma=busy_timeout(30000)&_pragma=journal_mode(WAL)&_pragma=synchronous(OFF)"
}

func (db *Target) editDSN(dsn string, o options) (string, error) {
	switch db.Dialect {
	case rowlatch.Postgres:
		return editPostgresDSN(dsn, o)
	case rowlatch.MySQL:
		return editMySQLDSN(dsn, o)
	default:
		return withParams(dsn, o.params)
	}
}

func editPostgresDSN(dsn string, o options) (string, error) {
	u, err := parsePostgresDSN(dsn)
	if err != nil {
		return "", err
	}
	u.Host = cmp.Or(o.addr, u.Host)
	u.Path = cmp.Or(o.database, u.Path)
	if o.user != "" {
		u.User = url.UserPassword(o.user, o.password)
	}
	return withParams(u.String(), o.params)
}

func parsePostgresDSN(dsn string) (*url.URL, error) {
	u, err := url.Parse(dsn)
	if err != nil || (u.Scheme != "postgres" && u.Scheme != "postgresql") {
		// The parser's error would quote the password.
		return nil, errors.New("a PostgreSQL or PgBouncer server must be given as a postgres:// URL")
	}
	return u, nil
}

func editMySQLDSN(dsn string, o options) (string, error) {
	config, err := mysql.ParseDSN(dsn)
	if err != nil {
		return "", err
	}
	config.Addr = cmp.Or(o.addr, config.Addr)
	config.DBName = cmp.Or(o.database, config.DBName)
	if o.user != "" {
		config.User, config.Passwd = o.user, o.password
	}
	// The password comes before the last slash, and may contain a question mark.
	dsn = config.FormatDSN()
	slash := strings.LastIndexByte(dsn, '/')
	rest, err := withParams(dsn[slash:], o.params)
	return dsn[:slash] + rest, err
}

// withParams replaces parameters of the same name, except SQLite's _pragma, which accumulates.
func withParams(dsn string, params url.Values) (string, error) {
	if len(params) == 0 {
		return dsn, nil
	}
	base, query, _ := strings.Cut(dsn, "?")
	all, err := url.ParseQuery(query)
	for name, values := range params {
		if name != "_pragma" {
			all.Del(name)
		}
		all[name] = append(all[name], values...)
	}
	// libpq's URLs do not read a plus sign as a space.
	return base + "?" + strings.ReplaceAll(all.Encode(), "+", "%20"), err
}

// serverAddr is the host and port in the target's DSN.
func (db *Target) serverAddr() (string, error) {
	switch db.Dialect {
	case rowlatch.Postgres:
		config, err := pgconn.ParseConfig(db.DSN)
		if err != nil {
			return "", err
		}
		return net.JoinHostPort(config.Host, strconv.Itoa(int(config.Port))), nil
	case rowlatch.MySQL:
		config, err := mysql.ParseDSN(db.DSN)
		if err != nil {
			return "", err
		}
		return config.Addr, nil
	default:
		return "", errors.New("SQLite has no address; use the NotSQLite filter")
	}
}
