package dsn

import (
	"cmp"
	"database/sql"
	_ "embed" // the settings
	"errors"
	"fmt"
	"net"
	"net/url"
	"regexp"
	"strings"

	"github.com/go-sql-driver/mysql"

	"github.com/rowlatch/rowlatch"
)

// mysqlSettings are the variables that SET SESSION takes on MySQL 8.4 or MariaDB 10.11, and a few of their relatives' and of Vitess.
//
//go:embed mysql_settings.txt
var mysqlSettings string

var mysqlVocabulary = &vocabulary{
	names: strings.Fields(`ssl-mode ssl-ca ssl-cert ssl-key tls
		allowAllFiles allowCleartextPasswords allowFallbackToPlaintext allowNativePasswords allowOldPasswords charset
		checkConnLiveness clientFoundRows collation columnsWithAlias compress connectionAttributes interpolateParams loc
		maxAllowedPacket multiStatements parseTime readTimeout rejectReadOnly timeout timeTruncate tinyInt1IsBool writeTimeout
		` + mysqlSettings),
	instead: map[string]string{
		"ssl sslmode usessl requiressl sslaccept sslverify sslverifyservercert verifyservercertificate encrypt": mysqlTLSAdvice,

		"sslca sslcapath sslrootcert serversslcert cacertificatefile trustcertificatekeystoreurl": "write ssl-ca=FILE, with the authorities' certificates in PEM",
		"sslcert sslkey sslidentity sslpassword certificatefile clientcertificatekeystoreurl":     "write ssl-cert=FILE&ssl-key=FILE, in PEM and with no passphrase",

		"sslcrl sslcrlpath sslcipher tlsversion tlsciphersuites enabledtlsprotocols": "the command has no such setting, and uses TLS 1.2 or later; remove it",

		"user username uid password passwd pwd":       "write user:password@ before the host",
		"host server port database dbname":            "write mysql://user@host:port/database",
		"socket unixsocket socketpath":                "write user@unix(/path/to/socket)/database",
		"encoding characterencoding useunicode":       "write charset=utf8mb4",
		"timezone servertimezone connectiontimezone":  "write loc=UTC&time_zone=%27%2B00%3A00%27, or your own zone in both",
		"connecttimeout connectiontimeout":            "write timeout=10s",
		"sockettimeout readtimeout writetimeout":      "write readTimeout=30s&writeTimeout=30s",
		"sessionvariables initcommand":                "give each session variable as a parameter of its own",
		"pool connectionlimit pooltimeout reconnect":  poolAdvice,
		"allowpublickeyretrieval serverpubkey strict": "the command does not need it; remove it",
	},
	tls:   mysqlTLSAdvice,
	other: "remove it, or write one of go-sql-driver's parameters or a session variable",
}

const mysqlTLSAdvice = "for TLS write ssl-mode=VERIFY_IDENTITY, with ssl-ca=FILE for a private authority, or ssl-mode=REQUIRED to check no certificate; for none, ssl-mode=DISABLED"

var (
	errMySQL     = errors.New("the MySQL DSN is malformed: check its address, and percent-encode the password in a URL")
	errMySQLHost = errors.New("the MySQL DSN names no host")

	// driverForm is go-sql-driver's: the credentials, the address, the database and the parameters.
	// Parameters with both @ and / could be the rest of a password.
	driverForm = regexp.MustCompile(`(?s)^(.*@|)((?:tcp[46]?|unix)\([^):][^)]*\))/([^/?]*)(?:\?([^@]*|[^/]*))?$`)
)

func parseMySQL(text string) (Source, error) {
	parts := driverForm.FindStringSubmatch(text)
	if parts == nil {
		return Source{}, errMySQLHost
	}
	user, password, _ := strings.Cut(strings.TrimSuffix(parts[1], "@"), ":")
	return mysqlSource(user, password, parts[2], parts[3], parts[4])
}

func parseMySQLURL(text string) (Source, error) {
	u, err := url.Parse(text)
	switch {
	case strings.Contains(text, "#"):
		return Source{}, errors.New("the MySQL DSN has a #, which would hide the rest of a URL: write %23")
	case err != nil || strings.Contains(u.Path+u.RawQuery, "@"):
		return Source{}, errMySQL
	case u.Hostname() == "":
		return Source{}, errMySQLHost
	}
	password, _ := u.User.Password()
	address := "tcp(" + net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), "3306")) + ")"
	return mysqlSource(u.User.Username(), password, address, strings.TrimPrefix(u.EscapedPath(), "/"), u.RawQuery)
}

// mysqlSource takes the address as in [driverForm], and the database percent-encoded.
func mysqlSource(user, password, address, database, query string) (Source, error) {
	if strings.HasPrefix(address, "tcp") && strings.ContainsAny(address, ",;=@") {
		return Source{}, errors.New("the MySQL DSN's address must be one host and its port")
	}
	if err := cmp.Or(parameter{name: "user", value: user}.checkValue(), parameter{name: "address", value: address}.checkValue(), checkPart("database name", database)); err != nil {
		return Source{}, err
	}
	written, err := splitQuery(query, url.QueryUnescape)
	if err != nil {
		return Source{}, err
	}
	params, err := mysqlVocabulary.check(written)
	if err != nil {
		return Source{}, err
	}
	config, err := mysqlConfig(address, params.without("tls", "ssl-mode", "ssl-ca", "ssl-cert", "ssl-key"))
	if err != nil {
		return Source{}, err
	}
	if err := secureMySQL(config, params); err != nil {
		return Source{}, err
	}
	if config.DBName, _ = url.PathUnescape(database); config.DBName == "" { // checkPart has decoded it once
		return Source{}, errors.New("the MySQL DSN names no database")
	}
	config.User, config.Passwd = user, password
	config.ParseTime = true
	config.Logger = &mysql.NopLogger{} // it would repeat, on standard error, errors that it returns
	connector, err := mysql.NewConnector(config)
	if err != nil {
		return Source{}, errMySQL
	}
	return Source{
		Dialect: rowlatch.MySQL,
		place:   config.Addr + "/" + config.DBName,
		open:    func() (*sql.DB, error) { return sql.OpenDB(connector), nil },
	}, nil
}

// mysqlConfig adds one parameter at a time, to name a bad one: the driver's errors quote values.
func mysqlConfig(address string, params parameters) (*mysql.Config, error) {
	config, err := mysql.ParseDSN(address + "/")
	if err != nil {
		return nil, errMySQL
	}
	for i, p := range params {
		if config, err = mysql.ParseDSN(address + "/?" + params[:i+1].query()); err != nil {
			return nil, fmt.Errorf("the DSN's parameter %s has a value that go-sql-driver does not take", p.name)
		}
	}
	return config, nil
}
