package stmt_test

import (
	"strings"
	"testing"
	"unicode"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/dialect"
	"github.com/rowlatch/rowlatch/internal/errs"
	"github.com/rowlatch/rowlatch/internal/stmt"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
)

func TestMain(m *testing.M) { testdb.Main(m) }

var awkward = []string{"order", "a.b", `"`, "`", "``", `\`, "'", "?", "$1", "a\x00b", "\xff", "", " ", "库存", "a; DROP TABLE t", "\x1b[2J", strings.Repeat("é", 40)}

// unquote reads one identifier as a server's lexer does.
func unquote(sql string) (name, rest string) {
	q := sql[:1]
	for rest = sql[1:]; ; {
		part, after, _ := strings.Cut(rest, q)
		name += part
		if !strings.HasPrefix(after, q) {
			return name, after
		}
		name, rest = name+q, after[1:]
	}
}

func FuzzQuote(f *testing.F) {
	for _, name := range awkward {
		f.Add(name)
	}
	f.Fuzz(func(t *testing.T, name string) {
		for _, d := range dialect.All {
			q := stmt.New(d).Name(name).SQL(" end").Query()
			err := q.Err
			if (err != nil) != (d.CheckName(name) != nil) {
				t.Fatalf("%v: %q: %v", d.Name, name, err)
			}
			if err != nil {
				continue
			}
			if got, rest := unquote(q.SQL); got != name || rest != " end" || q.SQL != d.Quote("", name)+rest {
				t.Errorf("%v reads %s as %q, then %q", d.Name, q.SQL, got, rest)
			}
		}
		if shown := errs.ShowName(name) + errs.Show(name); strings.ContainsFunc(shown, unicode.IsControl) {
			t.Errorf("%q is shown as %q", name, shown)
		}
	})
}

// FuzzColumnOnServers checks that whatever name a server accepts for a column
// is the one that a guarded write reaches.
func FuzzColumnOnServers(f *testing.F) {
	for _, name := range awkward {
		f.Add(name)
	}
	f.Fuzz(func(t *testing.T, name string) {
		testdb.Each(t, func(t *testing.T, db *testdb.Target) {
			d := dialect.Of(db.Dialect)
			if d.CheckName(name) != nil {
				return
			}
			if _, err := db.SQL.ExecContext(t.Context(), "CREATE TABLE t (id BIGINT PRIMARY KEY, "+d.Quote("", name)+" BIGINT DEFAULT 1)"); err != nil {
				return // the server has rules of its own, such as no trailing space
			}
			db.Exec(t, `INSERT INTO t (id) VALUES (1)`)
			var got int64
			err := rowlatch.Table{Name: "t"}.Update(t.Context(), db.DB, 1, rowlatch.Add(name, 2), rowlatch.Equal(name, 1), rowlatch.Returning(name, &got))
			if err != nil || got != 3 {
				t.Errorf("%s: column %q: got %d, %v", db.Name, name, got, err)
			}
		}, testdb.Only("sqlite/sql", "postgres/pgx", testdb.MySQL, testdb.MariaDB))
	})
}
