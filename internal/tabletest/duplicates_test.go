package tabletest_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	gomysql "github.com/go-sql-driver/mysql"
	"github.com/jackc/pgx/v5/pgconn"
	modernc "modernc.org/sqlite"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/migrations"
	"github.com/rowlatch/rowlatch/statemachine"
)

var users = rowlatch.Table{Name: "users"}

// createUsers makes users 1 and 2, with a unique email and a unique phone.
func createUsers(t *testing.T, db *testdb.Target) {
	t.Helper()
	exec(t, db, "CREATE TABLE users (id BIGINT PRIMARY KEY, email VARCHAR(60), phone VARCHAR(60), version BIGINT DEFAULT 1)",
		"CREATE UNIQUE INDEX by_email ON users (email)", "CREATE UNIQUE INDEX by_phone ON users (phone)",
		"INSERT INTO users (id, email, phone) VALUES (1, 'secret', '555'), (2, 'other', '556')")
}

// sets makes a Set of each column and the value that follows it.
func sets(pairs ...any) (clauses []rowlatch.Clause) {
	for pair := range slices.Chunk(pairs, 2) {
		clauses = append(clauses, rowlatch.Set(pair[0].(string), pair[1]))
	}
	return clauses
}

// wantKey requires an ExistsError for a key, written as "index: column column".
func wantKey(t *testing.T, err error, want string) {
	t.Helper()
	e, ok := errors.AsType[*rowlatch.ExistsError](err)
	if !ok || e.Index+": "+strings.Join(e.Columns, " ") != want || strings.Contains(err.Error(), "secret") {
		t.Errorf("got error %v, want a duplicate in %q", err, want)
	}
}

// inserting requires that an insert hits a key, on h and in a transaction, which must then commit.
func inserting(t *testing.T, h *rowlatch.DB, table rowlatch.Table, want string, pairs ...any) {
	t.Helper()
	wantKey(t, table.Insert(t.Context(), h, sets(pairs...)...), want)
	must(t, rowlatch.InTx(t.Context(), h, func(ctx context.Context, tx *rowlatch.DB) error {
		t.Helper()
		wantKey(t, table.Insert(ctx, tx, sets(pairs...)...), want)
		return nil
	}))
}

// hitting is [inserting] for a new row 9, and the same for an update of row 2.
func hitting(t *testing.T, h *rowlatch.DB, table rowlatch.Table, want string, pairs ...any) {
	t.Helper()
	wantKey(t, rowlatch.InTx(t.Context(), h, func(ctx context.Context, tx *rowlatch.DB) error {
		return table.Update(ctx, tx, 2, sets(pairs...)...)
	}), want)
	wantKey(t, table.Update(t.Context(), h, 2, sets(pairs...)...), want)
	inserting(t, h, table, want, append(pairs, "id", 9)...)
}

func TestUpdateThatHitsAKey(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		type user struct {
			ID, Version int64
			Email       string
		}
		ctx, taken := t.Context(), rowlatch.Set("email", "secret")
		createUsers(t, db)
		must(t, migrations.Up(ctx, db.SQL, db.Dialect))
		store := newStore[user](t, rowlatch.Table{Name: "users", Version: "version"})
		machine, err := statemachine.New(statemachine.Config[string]{Table: users, Column: "email", History: true, Transitions: map[string][]string{"other": {"secret"}}})
		must(t, err)
		for _, err := range []error{
			users.Update(ctx, db.DB, 2, taken, rowlatch.Returning("phone", new(string))),
			users.Upsert(ctx, db.DB, 2, taken),
			errOf(users.UpdateAll(ctx, db.DB, taken, rowlatch.Equal("phone", "556"))),
			store.Save(ctx, db.DB, &user{ID: 2, Version: 1, Email: "secret"}),
			errOf(store.Update(ctx, db.DB, 2, func(u *user) error { u.Email = "secret"; return nil })),
			machine.Transition(ctx, db.DB, 2, "secret"),
			errOf(machine.TransitionAll(ctx, db.DB, "secret")),
		} {
			wantKey(t, err, "by_email: email")
			if !errors.As(err, pick[any](db, new(*pgconn.PgError), new(*gomysql.MySQLError), new(*modernc.Error))) {
				t.Errorf("%v lacks the driver's error", err)
			}
		}
		must(t, wrapped(t, db, db.Pool, func(tx *rowlatch.DB) {
			wantKey(t, rowlatch.Apply(ctx, tx, users.UpdateOp(2, taken)), "by_email: email")
			must(t, users.Update(ctx, tx, 2, rowlatch.Set("phone", "557")))
		}))
		same(t, "row 2", db.String(t, "SELECT email FROM users WHERE phone = '557'"), "other")
	})
}

func TestKindsOfUniqueKey(t *testing.T) {
	const index = "CREATE UNIQUE INDEX k ON {t} "
	notMariaDB := func(db *testdb.Target) bool { return db.Server != testdb.MariaDB }
	cases := []struct {
		name      string
		on        testdb.Filter
		ddl, want string
		pairs     []any
	}{
		{"composite", nil, index + "(b, a)", "k: b a", []any{"a", "secret", "b", "x"}},
		{"partial", notMySQL, index + "(a) WHERE b = 'x'", "k: a", []any{"a", "secret", "b", "x"}},
		{"expression", notMariaDB, index + `((lower(a)), b, (coalesce("lower", 'n')))`, "k: a b lower", []any{"a", "SECRET", "b", "x"}},
		{"namesakes", notMySQL, index + `((CASE WHEN b = 'n' THEN NULL ELSE lower(CAST(a AS text)) END) DESC)`, "k: b a", []any{"a", "SECRET", "b", "x"}},
		{"field of a date", postgres, "ALTER TABLE {t} ADD year INT, ADD d DATE DEFAULT '2020-01-01'; " + index + "(n, (extract(year FROM d)))", "k: n d", []any{"n", 10}},
		{"period", testdb.Only(testdb.MariaDB), "ALTER TABLE {t} ADD s DATE DEFAULT '2020-01-01', ADD e DATE DEFAULT '2021-01-01', ADD PERIOD FOR p (s, e); " +
			index + "(a, p WITHOUT OVERLAPS)", "k: a s e", []any{"a", "secret"}},
		{"prefix", mysql, index + "(a(3))", "k: a", []any{"a", "second"}},
		{"collation", sqlite, index + "(a COLLATE NOCASE)", "k: a", []any{"a", "SECRET"}},
		{"two on one column", sqlite, index + "(a) WHERE b = 'x'; CREATE UNIQUE INDEX k2 ON {t} (a) WHERE b = 'z'", ": a", []any{"a", "secret", "b", "x"}},
		{"nulls", postgres, index + "(a) NULLS NOT DISTINCT WHERE id <> 1; INSERT INTO {t} (id) VALUES (3)", "k: a", []any{"a", nil}},
		{"include", postgres, index + "(a) INCLUDE (b)", "k: a", []any{"a", "secret"}},
		{"deferrable", postgres, "ALTER TABLE {t} ADD CONSTRAINT k UNIQUE (a) DEFERRABLE", "k: a", []any{"a", "secret"}},
		{"exclusion", postgres, "ALTER TABLE {t} ADD CONSTRAINT k EXCLUDE USING gist (int8range(n, n + 5) WITH &&)", "k: n", []any{"n", 12}},
		{"generated", nil, "ALTER TABLE {t} ADD g BIGINT GENERATED ALWAYS AS (n + 1) {stored}; " + index + "(g)", "k: g", []any{"n", 10}},
		{"default", nil, "ALTER TABLE {t} ADD d BIGINT DEFAULT 4; " + index + "(d, n)", "k: d n", []any{"n", 10}},
		{"odd name", nil, `CREATE UNIQUE INDEX "t.k' ""é" ON {t} (a); CREATE UNIQUE INDEX " ""é" ON {t} (b)`, `t.k' "é: a`, []any{"a", "secret"}},
		{"name within a name", nil, `CREATE UNIQUE INDEX "{t}.k" ON {t} (a); CREATE UNIQUE INDEX "it's.k" ON {t} (n); ` + index + "(b)", "{t}.k: a", []any{"a", "secret"}},
		{"name that ends in another", nil, `CREATE UNIQUE INDEX "it'k" ON {t} (a); ` + index + "(b)", "it'k: a", []any{"a", "secret"}},
	}
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		for i, c := range cases {
			if c.on != nil && !c.on(db) {
				continue
			}
			t.Run(c.name, func(t *testing.T) {
				table := rowlatch.Table{Name: fmt.Sprint("t", i)}
				fill := strings.NewReplacer("{t}", table.Name, "{stored}", pick(db, "STORED", "STORED", "VIRTUAL")).Replace
				exec(t, db, strings.Split(fill(`CREATE TABLE {t} (id BIGINT PRIMARY KEY, a VARCHAR(20), b VARCHAR(20), n BIGINT, "lower" VARCHAR(9), "text" INT); `+
					"INSERT INTO {t} (id, a, b, n) VALUES (1, 'secret', 'x', 10), (2, 'other', 'y', 20); "+c.ddl), "; ")...)
				hitting(t, db.DB, table, fill(c.want), c.pairs...)
				exec(t, db, "DROP TABLE "+table.Name)
			})
		}
	})
}

func TestValueThatLooksLikeTheMessage(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		createUsers(t, db)
		for _, value := range []string{"x' for key 'by_phone", "x' for key 'users.by_phone'", `x) "by_phone" (phone)=(`, "users.phone"} {
			db.Exec(t, "UPDATE users SET email = ? WHERE id = 1", value)
			hitting(t, db.DB, users, "by_email: email", "email", value)
		}
	})
}

func TestDuplicatesInOtherLanguages(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		createUsers(t, db)
		h := db.Open(t, testdb.Size(1)).DB
		for language := range strings.FieldsSeq("cs_CZ da_DK de_DE el_GR es_ES et_EE fr_FR hi_IN hu_HU it_IT ja_JP ko_KR nl_NL no_NO pl_PL pt_PT ro_RO ru_RU sk_SK sr_RS sv_SE uk_UA zh_CN") {
			must(t, testdb.OwnSQL(t.Context(), h, "SET lc_messages = '"+language+"'"))
			t.Run(language, func(t *testing.T) {
				wantKey(t, users.Insert(t.Context(), h, sets("id", 9, "phone", "555")...), "by_phone: phone")
			})
		}
	}, mysql)
}

func TestExpressionsHoweverTheirColumnsAreQuoted(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		bare, ansi := testdb.Param("sql_quote_show_create", "0"), testdb.Param("sql_mode", "'ANSI'")
		handles := []*rowlatch.DB{db.Open(t, bare).DB, db.Open(t, ansi).DB, db.Open(t, bare, ansi).DB}
		for i, c := range [][2]string{
			{"(lower(email)), ten", "k: email ten"},
			{`(concat(coalesce("lower", 'ten\' ten'), "a b", email))`, "k: lower a b email"},
			{"(convert(email USING utf8mb4) COLLATE utf8mb4_bin), (-ten+1)", "k: email ten"},
			{`(CAST(email AS CHAR(9))), ("date" + INTERVAL 1 DAY)`, "k: email date"},
		} {
			table := rowlatch.Table{Name: fmt.Sprint("t", i)}
			exec(t, db, "CREATE TABLE "+table.Name+` (id BIGINT PRIMARY KEY, email VARCHAR(9), ten INT DEFAULT 1, "lower" CHAR(1), "a b" INT DEFAULT 1, `+
				`"date" DATE DEFAULT '2020-01-01', "day" INT, utf8mb4 INT, "_utf8mb4" INT, utf8mb4_bin INT, UNIQUE KEY k (`+c[0]+"))",
				"INSERT INTO "+table.Name+" (id, email) VALUES (1, 'secret'), (2, 'other')")
			for _, h := range handles {
				hitting(t, h, table, c[1], "email", "secret")
			}
		}
	}, testdb.Only(testdb.MySQL))
}

func TestDuplicateBehindATriggerInASessionWithoutNotes(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		createUsers(t, db)
		exec(t, db, "CREATE TABLE log (phone VARCHAR(60), CONSTRAINT by_email UNIQUE (phone))", "INSERT INTO log VALUES ('logged')",
			"CREATE TRIGGER trims BEFORE INSERT ON users FOR EACH ROW SET NEW.email = trim(NEW.email)",
			"CREATE TRIGGER logs BEFORE UPDATE ON users FOR EACH ROW INSERT INTO log VALUES (NEW.phone)")
		for _, mode := range []string{"'STRICT_ALL_TABLES'", "''"} {
			h := db.Open(t, testdb.Param("sql_notes", "0"), testdb.Param("sql_mode", mode)).DB
			hitting(t, h, users, "by_email: email", "email", "secret")
			inserting(t, h, users, "by_email: email", "id", 9, "email", " secret")
			wantKey(t, errOf(users.UpdateAll(t.Context(), h, rowlatch.Set("email", "secret"), rowlatch.Equal("id", 2))), "by_email: email")
			wantRefusal(t, users.Update(t.Context(), h, 2, rowlatch.Set("phone", "logged")), "Duplicate entry 'logged'")
			wantRefusal(t, users.Update(t.Context(), h, 2, rowlatch.Set("email", strings.Repeat("x", 61))), "email")
		}
	}, mysql)
}

func TestKeysThatHaveChanged(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		createUsers(t, db)
		hitting(t, db.DB, users, "by_email: email", "email", "secret")
		drop := func(name string) string { return "DROP INDEX " + name + pick(db, "", " ON users", "") }
		exec(t, db, drop("by_email"), drop("by_phone"), "CREATE UNIQUE INDEX by_email ON users (phone)", "CREATE UNIQUE INDEX added ON users (version, email)")
		hitting(t, db.DB, users, "by_email: phone", "phone", "555")
		hitting(t, db.DB, users, "added: version email", "email", "secret")
	})
}

func TestDuplicateThroughAView(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		createUsers(t, db)
		exec(t, db, "CREATE VIEW members AS SELECT id, email AS mail, phone FROM users", "CREATE VIEW people AS SELECT id, mail AS address, phone FROM members")
		if db.Dialect == rowlatch.SQLite {
			exec(t, db, "CREATE TRIGGER adds INSTEAD OF INSERT ON people BEGIN INSERT INTO users (id, email, phone) VALUES (NEW.id, NEW.address, NEW.phone); END",
				"CREATE TRIGGER edits INSTEAD OF UPDATE ON people BEGIN UPDATE users SET email = NEW.address, phone = NEW.phone WHERE id = OLD.id; END")
		}
		people := rowlatch.Table{Name: "people"}
		hitting(t, db.DB, people, "by_email: "+pick(db, "address", "address", "email"), "address", "secret")
		hitting(t, db.DB, people, "by_phone: phone", "phone", "555")
		inserting(t, db.DB, people, pick(db, "users_pkey: id", "PRIMARY: id", ": id"), "id", 1)
		// Each row is written by itself here, and one that is refused must not be passed over.
		wantKey(t, errOf(people.UpdateAll(t.Context(), db.DB, rowlatch.Set("phone", "555"), rowlatch.Equal("id", 2))), "by_phone: phone")
	})
}

func TestDuplicateWithoutAnIndex(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		exec(t, db, "CREATE TABLE users (id BIGINT)", "INSERT INTO users VALUES (1)")
		inserting(t, db.DB, users, ": id", "id", 1)
	})
}

func TestDuplicateInAPartition(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		exec(t, db, "CREATE TABLE users (id BIGINT, region INT, email TEXT, PRIMARY KEY (id, region), CONSTRAINT by_email UNIQUE (email, region)) PARTITION BY LIST (region)",
			"CREATE TABLE north PARTITION OF users FOR VALUES IN (1) PARTITION BY HASH (region)", "CREATE TABLE leaf (email TEXT, region INT NOT NULL, id BIGINT NOT NULL)",
			"ALTER TABLE north ATTACH PARTITION leaf FOR VALUES WITH (MODULUS 1, REMAINDER 0)", "INSERT INTO users VALUES (1, 1, 'secret'), (2, 1, 'other')")
		hitting(t, db.DB, users, "by_email: email region", "region", 1, "email", "secret")
		exec(t, db, "CREATE TABLE south PARTITION OF users FOR VALUES IN (2)", "INSERT INTO users VALUES (3, 2, 'secret')", "ALTER INDEX by_email RENAME TO renamed")
		for _, region := range []int{1, 2} {
			inserting(t, db.DB, users, "renamed: email region", "id", 9, "region", region, "email", "secret")
		}
	}, postgres)
}

// The log's index has the name of one of the table's, where the server allows that.
func TestDuplicateThatATriggerMakes(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		createUsers(t, db)
		log := pick(db, db.Schema(t)+".users", "log", "log")
		exec(t, db, "CREATE TABLE "+log+" (email VARCHAR(60), CONSTRAINT by_email UNIQUE (email))", "INSERT INTO "+log+" VALUES ('logged')")
		for _, event := range []string{"INSERT", "UPDATE"} {
			name, write := "logs_"+strings.ToLower(event), "INSERT INTO "+log+" VALUES (NEW.phone)"
			exec(t, db, pick(db, trigger(name, "BEFORE "+event+" ON users FOR EACH ROW", write+"; NEW.email = trim(NEW.email); RETURN NEW"),
				[]string{"CREATE TRIGGER " + name + " BEFORE " + event + " ON users FOR EACH ROW BEGIN " + write + "; SET NEW.email = trim(NEW.email); END"},
				[]string{"CREATE TRIGGER " + name + " BEFORE " + event + " ON users BEGIN " + write + "; END"})...)
		}
		handles := []*rowlatch.DB{db.DB}
		if testdb.NotSQLite(db) && testdb.Direct(db) {
			handles = append(handles, leastGrants(t, db, "users"))
		}
		for _, h := range handles {
			hitting(t, h, users, "by_email: email", "email", pick(db, " secret ", " secret ", "secret"))
			inserting(t, h, users, pick(db, "users_pkey: id", "PRIMARY: id", "sqlite_autoindex_users_1: id"), "id", 1)
			wantRefusal(t, users.Insert(t.Context(), h, sets("id", 9, "email", "new", "phone", "logged")...), "email")
			wantRefusal(t, users.Update(t.Context(), h, 2, sets("email", "other", "phone", "logged")...), "email")
		}
		same(t, "logged rows", db.Int(t, "SELECT COUNT(*) FROM "+log), 1)
	})
}

func TestDuplicateThatACascadeMakes(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		h := db.DB
		if db.Dialect == rowlatch.SQLite {
			h = db.Open(t, testdb.Size(1)).DB
			must(t, testdb.OwnSQL(t.Context(), h, "PRAGMA foreign_keys = ON"))
		}
		kinds := [][2]string{{"", ""}}
		if db.Dialect == rowlatch.Postgres {
			kinds = append(kinds, [2]string{"", " DEFERRABLE"}, [2]string{" PARTITION BY HASH (id)", ""})
		}
		for i, kind := range kinds {
			parent, child := rowlatch.Table{Name: fmt.Sprint("parent", i)}, fmt.Sprint("child", i)
			exec(t, db, "CREATE TABLE "+parent.Name+" (id BIGINT PRIMARY KEY, code BIGINT, UNIQUE (id, code))"+kind[0])
			if kind[0] != "" {
				exec(t, db, "CREATE TABLE part PARTITION OF "+parent.Name+" FOR VALUES WITH (MODULUS 1, REMAINDER 0)")
			}
			exec(t, db, "CREATE TABLE "+child+" (id BIGINT, code BIGINT UNIQUE"+kind[1]+", FOREIGN KEY (id, code) REFERENCES "+parent.Name+" (id, code) ON UPDATE CASCADE)",
				"INSERT INTO "+parent.Name+" VALUES (1, 1), (2, 2)", "INSERT INTO "+child+" VALUES (1, 1), (2, 2)")
			taken := rowlatch.Set("code", 1)
			for _, write := range []func(context.Context, *rowlatch.DB) error{
				func(ctx context.Context, h *rowlatch.DB) error { return parent.Update(ctx, h, 2, taken) },
				func(ctx context.Context, h *rowlatch.DB) error { return parent.Upsert(ctx, h, 2, taken) },
				func(ctx context.Context, h *rowlatch.DB) error {
					return errOf(parent.UpdateAll(ctx, h, taken, rowlatch.Equal("id", 2)))
				},
				func(ctx context.Context, h *rowlatch.DB) error {
					return rowlatch.Apply(ctx, h, parent.UpdateOp(2, taken))
				},
			} {
				for _, err := range []error{write(t.Context(), h), write(t.Context(), h.Grouped()), rowlatch.InTx(t.Context(), h, write)} {
					wantRefusal(t, err, child)
					same(t, "ErrExists", errors.Is(err, rowlatch.ErrExists), false)
				}
			}
		}
	})
}

// Neither server's error says which database it is about, and MariaDB's does not say which table.
func TestTriggersDuplicateInANamesake(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		createUsers(t, db)
		log := db.Schema(t) + ".users"
		exec(t, db, "CREATE TABLE "+log+" (phone VARCHAR(60), CONSTRAINT by_email UNIQUE (phone))", "INSERT INTO "+log+" VALUES ('logged')",
			"CREATE TRIGGER logs AFTER INSERT ON users FOR EACH ROW INSERT INTO "+log+" VALUES (NEW.phone)")
		h := db.DB
		if db.Server == testdb.MariaDB {
			h = db.Open(t, testdb.Param("sql_notes", "0")).DB
		}
		inserting(t, h, users, "by_email: email", "id", 9, "email", "secret")
		wantRefusal(t, users.Insert(t.Context(), h, sets("id", 9, "email", "new", "phone", "logged")...), "by_email")
		if db.Server == testdb.MariaDB {
			wantRefusal(t, users.Insert(t.Context(), h, sets("id", 9, "phone", "logged")...), "by_email")
		} else {
			inserting(t, h, users, ": ", "id", 9, "phone", "logged") // there is no email to look for
		}
	}, mysql)
}

func TestDuplicateThatRowSecurityHides(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		createUsers(t, db)
		exec(t, db, "ALTER TABLE users ENABLE ROW LEVEL SECURITY", "CREATE POLICY own ON users USING (id <> 1)")
		h := leastGrants(t, db, "users")
		hitting(t, h, users, "by_email: email", "email", "secret")
		exec(t, db, "DROP INDEX by_email", "DROP INDEX by_phone", "CREATE UNIQUE INDEX by_email ON users (lower(phone))")
		inserting(t, h, users, "by_email: phone", "id", 9, "phone", "555")
	}, postgres, testdb.Direct)
}

func TestDeferredDuplicateIsNamedAtOurCommit(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		exec(t, db, "CREATE TABLE users (id BIGINT PRIMARY KEY, n BIGINT CONSTRAINT late UNIQUE DEFERRABLE INITIALLY DEFERRED)", "INSERT INTO users VALUES (1, 1), (2, 2)")
		ctx, taken := t.Context(), rowlatch.Set("n", 1)
		wantKey(t, users.Insert(ctx, db.DB, taken, rowlatch.Set("id", 9)), "late: n")
		wantKey(t, users.Update(ctx, db.DB, 2, taken), "late: n")
		wantKey(t, rowlatch.Apply(ctx, db.DB, users.UpdateOp(2, taken), users.InsertOp(rowlatch.Set("id", 9))), "late: n")
		same(t, "the sum", db.Int(t, "SELECT SUM(id + n) FROM users"), 6)
	}, postgres)
}

func TestDuplicateOfARowThatIsNotCommitted(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		createUsers(t, db)
		answer := make(chan error, 1)
		must(t, wrapped(t, db, db.Pool, func(tx *rowlatch.DB) {
			must(t, users.Insert(t.Context(), tx, sets("id", 3, "phone", "557")...))
			go func() {
				answer <- rowlatch.InTx(t.Context(), db.DB, func(ctx context.Context, tx *rowlatch.DB) error {
					return users.Insert(ctx, tx, sets("id", 9, "email", "new", "phone", "557")...)
				})
			}()
			if db.Dialect == rowlatch.Postgres {
				testdb.Eventually(t, "the insert to wait", func() bool {
					return db.Int(t, "SELECT COUNT(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'") > 0
				})
			}
		}))
		wantKey(t, <-answer, "by_phone: phone")
	}, testdb.NotSQLite)
}

func TestDuplicateOfARowThatTheSnapshotHides(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		createUsers(t, db)
		must(t, wrapped(t, db, db.Pool, func(tx *rowlatch.DB) {
			exec(t, db, "INSERT INTO users (id, phone) VALUES (3, '557')")
			err := users.Insert(t.Context(), tx, sets("id", 9, "phone", "557")...)
			wantKey(t, err, "by_phone: phone")
		}, "SELECT COUNT(*) FROM users"))
	}, testdb.Only(testdb.MySQL)) // the others ask for the transaction to be run again
}

// afterWrite returns a handle that calls fn with the error of each write.
func afterWrite(db *rowlatch.DB, fn func(err error)) *rowlatch.DB {
	return (*rowlatch.DB)((*conn.Handle)(db).Intercept(func(_ context.Context, call conn.Call, run func() (conn.Result, error)) (conn.Result, error) {
		res, err := run()
		if call.Step == conn.StepWrite {
			fn(err)
		}
		return res, err
	}))
}

func TestDuplicateOfARowThatIsDeletedAtOnce(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		createUsers(t, db)
		id := 1
		h := afterWrite(db.DB, func(error) { db.Exec(t, "DELETE FROM users WHERE id = ?", id) })
		wantKey(t, users.Insert(t.Context(), h, sets("id", 9, "phone", "555")...), "by_phone: phone")
		if id = 2; db.Dialect == rowlatch.Postgres { // whose second statement finds the way free
			must(t, rowlatch.InTx(t.Context(), h, func(ctx context.Context, tx *rowlatch.DB) error {
				return users.Insert(ctx, tx, sets("id", 9, "phone", "556")...)
			}))
			same(t, "rows", testdb.Column[int](t, db, "SELECT id FROM users"), []int{9})
		}
	}, testdb.NotSQLite)
}

func TestLosingARaceToCreateIsNoErrorOnTheServer(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		exec(t, db, createItems)
		var failed error
		h := afterWrite(db.DB, func(err error) { failed = cmp.Or(failed, err) })
		_, created, err := newStore[item](t, items).GetOrCreate(t.Context(), h, 1, func(*item) error { exec(t, db, firstItem); return nil })
		must(t, cmp.Or(err, failed))
		same(t, "created", created, false)
	}, postgres)
}

func TestDuplicateOverrulesAConstraintsOwnPolicy(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		exec(t, db, "CREATE TABLE users (id INTEGER PRIMARY KEY, a UNIQUE ON CONFLICT ROLLBACK, b UNIQUE ON CONFLICT REPLACE)", "INSERT INTO users VALUES (1, 1, 1)")
		inserting(t, db.DB, users, "sqlite_autoindex_users_1: a", "a", 1)
		inserting(t, db.DB, users, "sqlite_autoindex_users_2: b", "b", 1)
		same(t, "rows", testdb.Column[int](t, db, "SELECT id FROM users"), []int{1})
	}, sqlite)
}
