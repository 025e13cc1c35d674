package dsn_test

import (
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/go-sql-driver/mysql"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/dsn"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
)

func TestMain(m *testing.M) { testdb.Main(m) }

func TestParse(t *testing.T) {
	t.Setenv("PGHOST", "")
	for text, want := range map[string]string{
		"postgres://u:pw@db.test/shop":                    "PostgreSQL at db.test:5432/shop",
		" \"PostgreSQL://u:p%40w@db.test:6432/shop\"\r\n": "PostgreSQL at db.test:6432/shop",
		"postgres:///shop?host=/run/pg":                   "PostgreSQL at /run/pg:5432/shop",
		"host=db.test dbname=shop password='a b@tcp(x)/'": "PostgreSQL at db.test:5432/shop",
		"mysql://u:p%2Fw@db.test/shop?ssl-mode=required":  "MySQL at db.test:3306/shop",
		"mariadb://u@[::1]:3307/shop":                     "MySQL at [::1]:3307/shop",
		"mysql://u:pw@tcp(db.test:3306)/shop":             "MySQL at db.test:3306/shop",
		"u:p@/w@tcp(db.test)/shop?loc=UTC":                "MySQL at db.test:3306/shop",
		"u@unix(/run/my.sock)/shop":                       "MySQL at /run/my.sock/shop",
		"shop.db":                                         "SQLite at shop.db",
		"./data/my shop":                                  "SQLite at ./data/my shop",
		"sqlite:///var/shop":                              "SQLite at /var/shop",
		"file:my%20shop.db?_txlock=deferred":              "SQLite at my shop.db",

		"":                           "is empty",
		"shop":                       "no known form",
		"localhost:5432":             "no known form",
		"redis://localhost":          "scheme is not",
		"postgres:///shop":           "names no host",
		"postgres://u:pw@/shop":      "names no host",
		"postgres://u@:5432/shop":    "names no host",
		"dbname=shop":                "names no host",
		"postgres://u:1/w@host/shop": "malformed",
		"u:pw@/shop":                 "names no host",
		"u:pw@tcp(:3306)/shop":       "names no host",
		"mysql://u@db.test":          "names no database",
		"sqlite::memory:":            "names no file",
		strings.Repeat("x", 9000):    "longer than",
	} {
		source, err := dsn.Parse(text)
		if err == nil && source.String() != want || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%.60q: got %v, %v, want %s", text, source, err, want)
		}
	}
}

func TestOpen(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		db.Exec(t, `CREATE TABLE marker (n BIGINT)`)
		forms := []string{db.DSN}
		switch db.Dialect {
		case rowlatch.Postgres:
			forms = append(forms, db.DSN+"&pool_max_conns=3")
		case rowlatch.MySQL:
			c, _ := mysql.ParseDSN(db.DSN)
			forms = append(forms, (&url.URL{Scheme: "mysql", User: url.UserPassword(c.User, c.Passwd), Host: c.Addr, Path: c.DBName}).String())
		case rowlatch.SQLite:
			forms = append(forms, db.Database)
		}
		for i, text := range forms {
			exec(t, text, `INSERT INTO marker VALUES (1)`)
			if n := db.Int(t, `SELECT COUNT(*) FROM marker`); n != int64(i+1) {
				t.Errorf("form %d wrote elsewhere", i)
			}
		}
	}, testdb.Only(testdb.AdapterSQL))
}

func TestSQLitePathIsLiteral(t *testing.T) {
	path := filepath.Join(t.TempDir(), "50% #1.db")
	exec(t, path, `CREATE TABLE t (n BIGINT)`)
	if _, err := os.Stat(path); err != nil {
		t.Error(err)
	}
}

func exec(t *testing.T, text, query string) {
	t.Helper()
	source, err := dsn.Parse(text)
	if err != nil {
		t.Fatal(err)
	}
	pool, err := source.Open()
	if err != nil {
		t.Fatal(err)
	}
	defer pool.Close()
	if _, err := pool.ExecContext(t.Context(), query); err != nil {
		t.Fatal(err)
	}
}

// FuzzParse only parses: it connects to nothing.
func FuzzParse(f *testing.F) {
	for _, seed := range []string{"", "@", "/", "1/", "#", "?", "%", "' ", "\\", "@tcp(", ")/", "://", "1?", "1#", "@x/"} {
		f.Add(seed, seed)
	}
	const secret = "s3cr3tw0rd"
	f.Fuzz(func(t *testing.T, before, after string) {
		if strings.Contains(before+after, secret) {
			return
		}
		_, _ = dsn.Parse(before + after)
		password := before + secret + after
		quoted := strings.NewReplacer(`\`, `\\`, `'`, `\'`).Replace(password)
		for _, text := range []string{
			"postgres://u:" + password + "@db.test/shop", "mysql://u:" + password + "@db.test/shop",
			"u:" + password + "@tcp(db.test)/shop", "host=db.test password='" + quoted + "'",
		} {
			source, err := dsn.Parse(text)
			if err != nil && strings.Contains(err.Error(), secret) || strings.Contains(source.String(), secret) {
				t.Errorf("%q shows its password: %v, %v", text, source, err)
			}
		}
	})
}
