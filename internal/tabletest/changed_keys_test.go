package tabletest_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/stmt"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/lease"
	"github.com/rowlatch/rowlatch/migrations"
	"github.com/rowlatch/rowlatch/pessimistic"
	"github.com/rowlatch/rowlatch/statemachine"
)

var jobs = rowlatch.Table{Name: "jobs", Version: "version"}

// createJobs numbers n new jobs from 1. Their places run against their ids.
func createJobs(t *testing.T, db *testdb.Target, n int) {
	t.Helper()
	rows := make([]string, n)
	for i := range rows {
		rows[i] = fmt.Sprintf("(%d, %d)", i+1, n-i)
	}
	exec(t, db, `CREATE TABLE jobs (id BIGINT PRIMARY KEY, place INT NOT NULL, status VARCHAR(9) NOT NULL DEFAULT 'new',
		mark INT NOT NULL DEFAULT 0, version BIGINT NOT NULL DEFAULT 1)`, "INSERT INTO jobs (id, place) VALUES "+strings.Join(rows, ", "))
}

// changeAll is UpdateAll or TransitionAll.
type changeAll func(context.Context, *rowlatch.DB, ...rowlatch.Clause) (int64, error)

// eachChangeAll calls test with each way to change many rows of table, and resets the jobs before each.
func eachChangeAll(t *testing.T, db *testdb.Target, table rowlatch.Table, test func(*testing.T, changeAll)) {
	t.Helper()
	must(t, migrations.Up(t.Context(), db.SQL, db.Dialect))
	for _, name := range []string{"UpdateAll", "TransitionAll", "with history"} {
		m, err := statemachine.New(statemachine.Config[string]{Table: table, Column: "status", History: name == "with history",
			Transitions: map[string][]string{"new": {"done"}}})
		must(t, err)
		t.Run(name, func(t *testing.T) {
			exec(t, db, "UPDATE jobs SET status = 'new', mark = 0")
			test(t, func(ctx context.Context, db *rowlatch.DB, clauses ...rowlatch.Clause) (int64, error) {
				if name == "UpdateAll" {
					return table.UpdateAll(ctx, db, append(clauses, rowlatch.Equal("status", "new"), rowlatch.Set("status", "done"))...)
				}
				return m.TransitionAll(ctx, db, "done", clauses...)
			})
		})
	}
}

// marked calls change, and returns the keys that it reports, which must be those of the rows that got the mark.
func marked(t *testing.T, db *testdb.Target, h *rowlatch.DB, change changeAll, mark int, clauses ...rowlatch.Clause) []int64 {
	t.Helper()
	ids := []int64{-1}
	n, err := change(t.Context(), h, append(clauses, rowlatch.Set("mark", mark), rowlatch.ReturningKeys(&ids))...)
	must(t, err)
	slices.Sort(ids)
	if stored := testdb.Column[int64](t, db, "SELECT id FROM jobs WHERE mark = ? ORDER BY id", mark); !slices.Equal(ids, stored) || int(n) != len(ids) {
		t.Errorf("%d rows were counted and %v reported, and %v have changed", n, ids, stored)
	}
	return ids
}

func TestChangedKeysUnderRandomClauses(t *testing.T) {
	const rows = 1200
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		createJobs(t, db, rows)
		eachChangeAll(t, db, jobs, func(t *testing.T, change changeAll) {
			random, done := rand.New(rand.NewPCG(1, 2)), map[int64]bool{}
			for mark := 1; mark <= 12; mark++ {
				from, limit, backwards := random.Int64N(rows+200), 1+random.IntN(20), random.IntN(2) == 0
				clauses := []rowlatch.Clause{rowlatch.AtLeast("id", from), rowlatch.OrderByDesc("place"), rowlatch.Limit(limit)}
				var want []int64
				if mark == 12 { // the rest, in several statements where they go by key
					from, limit, backwards, clauses = 0, rows, false, nil
				}
				for id := max(from, 1); id <= rows; id++ {
					if !done[id] {
						want = append(want, id)
					}
				}
				if n := min(limit, len(want)); backwards {
					want, clauses[1] = want[len(want)-n:], rowlatch.OrderBy("place")
				} else {
					want = want[:n]
				}
				same(t, "the keys", marked(t, db, db.DB, change, mark, clauses...), want)
				for _, id := range want {
					done[id] = true
				}
			}
			same(t, "the keys when none is left", marked(t, db, db.DB, change, 13), nil)
		})
	})
}

func TestChangedKeysOfConcurrentCallers(t *testing.T) {
	const rows, callers = 60, 4
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		createJobs(t, db, rows)
		eachChangeAll(t, db, jobs, func(t *testing.T, change changeAll) {
			var reported [callers][]int64
			var wg sync.WaitGroup
			for i := range reported {
				wg.Go(func() {
					order := []rowlatch.Clause{rowlatch.OrderBy("id"), rowlatch.OrderBy("place")}[i%2]
					for more := true; more; {
						var ids []int64
						n, err := change(t.Context(), db.DB, rowlatch.Set("mark", i+1), order, rowlatch.Limit(4), rowlatch.ReturningKeys(&ids))
						wantIs(t, err, nil)
						same(t, "the count", int(n), len(ids))
						reported[i], more = append(reported[i], ids...), n > 0
					}
				})
			}
			wg.Wait()
			for i, ids := range reported {
				slices.Sort(ids)
				if stored := testdb.Column[int64](t, db, "SELECT id FROM jobs WHERE mark = ? ORDER BY id", i+1); !slices.Equal(ids, stored) {
					t.Errorf("caller %d was told %v, and has changed %v", i, ids, stored)
				}
			}
			same(t, "the rows left", db.Int(t, "SELECT COUNT(*) FROM jobs WHERE mark = 0"), 0)
		})
	})
}

func intercept(db *rowlatch.DB, hook conn.Hook) *rowlatch.DB {
	return (*rowlatch.DB)((*conn.Handle)(db).Intercept(hook))
}

func TestChangedKeysAreThoseOfTheAttemptThatCommitted(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		createJobs(t, db, 3)
		eachChangeAll(t, db, jobs, func(t *testing.T, change changeAll) {
			// The first attempt fails after it has read its keys, and the second finds row 1 taken.
			var failed, taken bool
			h := intercept(db.DB, func(ctx context.Context, call conn.Call, run func() (conn.Result, error)) (conn.Result, error) {
				if failed && !taken && call.InTx {
					taken = true
					must(t, errOf(call.Driver.Run(ctx, conn.Statement{Query: stmt.Text("UPDATE jobs SET status = 'done' WHERE id = 1")})))
				}
				res, err := run()
				if call.Step == conn.StepWrite && !failed {
					failed, err = true, conn.Outdated(errors.New("lost a race"))
				}
				return res, err
			})
			var ids []*int64 // which takes a transaction on every server
			must(t, errOf(change(t.Context(), h, rowlatch.OrderBy("id"), rowlatch.Limit(1), rowlatch.ReturningKeys(&ids))))
			same(t, "the keys", ids, []*int64{new(int64(2))})
		})
	})
}

func TestChangedKeysUnderALeaseAndInATransaction(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		createJobs(t, db, 4)
		eachChangeAll(t, db, jobs, func(t *testing.T, change changeAll) {
			ctx := t.Context()
			locks, err := lease.New(db.DB, lease.Config{TTL: time.Hour})
			must(t, err)
			defer locks.Close()
			name := testdb.UniqueName()
			l, err := locks.Lock(ctx, name)
			must(t, err)
			same(t, "the keys", marked(t, db, db.DB, change, 1, l.Guard(), rowlatch.Less("id", 3)), []int64{1, 2})
			var ids []int64
			must(t, wrapped(t, db, db.Pool, func(tx *rowlatch.DB) {
				must(t, errOf(change(ctx, tx, l.Guard(), rowlatch.Equal("id", 3), rowlatch.ReturningKeys(&ids))))
			}))
			other, err := lease.New(db.Open(t).DB, lease.Config{})
			must(t, err)
			defer other.Close()
			exec(t, db, "UPDATE rowlatch_leases SET expires_at = 1")
			must(t, errOf(other.Lock(ctx, name)))
			wantIs(t, errOf(change(ctx, db.DB, l.Guard(), rowlatch.ReturningKeys(&ids))), rowlatch.ErrLockLost)
			same(t, "the keys after a refusal", ids, []int64{3})
			same(t, "job 4", db.String(t, "SELECT status FROM jobs WHERE id = 4"), "new")
		})
	})
}

func TestChangedKeysThroughViewsAndTriggers(t *testing.T) {
	const put = "UPDATE jobs SET status = NEW.status, mark = NEW.mark, version = NEW.version WHERE id = OLD.id"
	const view = "CREATE VIEW shown AS SELECT * FROM jobs"
	for name, c := range map[string]struct {
		table                   rowlatch.Table
		postgres, mysql, sqlite []string
	}{
		"a view that rows leave": {shown, []string{view + " WHERE status = 'new'"}, []string{view + " WHERE status = 'new'"}, nil},
		"instead": {shown, append([]string{view}, trigger("put", "INSTEAD OF UPDATE ON shown FOR EACH ROW", put+"; RETURN NULL")...), nil,
			[]string{view, "CREATE TRIGGER put INSTEAD OF UPDATE ON shown BEGIN " + put + "; END"}},
		"a rule": {jobs, []string{createNotes, "CREATE RULE also AS ON UPDATE TO jobs DO ALSO DELETE FROM notes WHERE id = OLD.id"}, nil, nil},
		"amending": {jobs, trigger("amend", "BEFORE UPDATE ON jobs FOR EACH ROW", "NEW.version = NEW.version + 1; RETURN NEW"),
			[]string{"CREATE TRIGGER amend BEFORE UPDATE ON jobs FOR EACH ROW SET NEW.version = NEW.version + 1"},
			[]string{"CREATE TRIGGER amend AFTER UPDATE OF mark ON jobs BEGIN UPDATE jobs SET version = version + 1 WHERE id = NEW.id; END"}},
		"no version": {rowlatch.Table{Name: "jobs"}, []string{}, []string{}, []string{}},
	} {
		t.Run(name, func(t *testing.T) {
			testdb.Each(t, func(t *testing.T, db *testdb.Target) {
				createJobs(t, db, 5)
				exec(t, db, pick(db, c.postgres, c.mysql, c.sqlite)...)
				eachChangeAll(t, db, c.table, func(t *testing.T, change changeAll) {
					same(t, "the first keys", marked(t, db, db.DB, change, 1, rowlatch.OrderBy("place"), rowlatch.Limit(2)), []int64{4, 5})
					same(t, "the other keys", marked(t, db, db.DB, change, 2, rowlatch.NotEqual("id", 2)), []int64{1, 3})
				})
			}, testdb.Direct, func(db *testdb.Target) bool { return pick(db, c.postgres, c.mysql, c.sqlite) != nil })
		})
	}
}

func TestChangedKeysLeaveOutARowThatATriggerSkips(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		createJobs(t, db, 3)
		exec(t, db, pick(db, trigger("skip", "BEFORE UPDATE ON jobs FOR EACH ROW WHEN (OLD.id = 2)", "RETURN NULL"), nil,
			[]string{"CREATE TRIGGER skip BEFORE UPDATE ON jobs WHEN OLD.id = 2 BEGIN SELECT RAISE(IGNORE); END"})...)
		same(t, "the keys", marked(t, db, db.DB, jobs.UpdateAll, 1, rowlatch.Equal("status", "new")), []int64{1, 3})
	}, notMySQL)
}

func TestChangedKeysAndTheirCost(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		createJobs(t, db, 3)
		exec(t, db, "CREATE UNIQUE INDEX places ON jobs (place)")
		plain, all, sent := rowlatch.Table{Name: "jobs"}, rowlatch.Greater("id", 0), 0
		h := intercept(db.DB, func(_ context.Context, _ conn.Call, run func() (conn.Result, error)) (conn.Result, error) {
			sent++
			return run()
		})
		must(t, errOf(plain.UpdateAll(t.Context(), h, rowlatch.Equal("id", 1), rowlatch.Set("mark", 1))))
		same(t, "the statements without the clause", sent, 1)
		same(t, "the keys, one of a row that had the value", marked(t, db, h, plain.UpdateAll, 1, all), []int64{1, 2, 3})
		same(t, "the statements with it", sent-1, pick(db, 1, 3, 2)) // COMMIT among them
		wantIs(t, errOf(plain.UpdateAll(t.Context(), h, all, rowlatch.Set("place", 9), rowlatch.ReturningKeys(new([]int64)))), rowlatch.ErrExists)
		if db.Dialect == rowlatch.MySQL { // in any other order a place would be taken
			same(t, "the keys in order", marked(t, db, h, plain.UpdateAll, 2, all, rowlatch.Add("place", -1), rowlatch.OrderBy("place")), []int64{1, 2, 3})
		}
	})
}

// usableKeys has UpdateAll and Next report the key of a row as a K, and finds the row by each.
func usableKeys[K any](t *testing.T, db *testdb.Target, columns, values string, key ...string) {
	t.Run(fmt.Sprintf("%T for %s", new(K), columns), func(t *testing.T) {
		table, ctx := rowlatch.Table{Name: testdb.UniqueName(), Key: key}, t.Context()
		exec(t, db, "CREATE TABLE "+table.Name+" ("+columns+", n INT, PRIMARY KEY ("+strings.Join(key, ", ")+"))", "INSERT INTO "+table.Name+" VALUES ("+values+", 0)")
		var keys []K
		must(t, errOf(table.UpdateAll(ctx, db.DB, rowlatch.Equal("n", 0), rowlatch.Add("n", 1), rowlatch.ReturningKeys(&keys))))
		must(t, rowlatch.InTx(ctx, db.DB, func(ctx context.Context, tx *rowlatch.DB) error {
			next, err := pessimistic.Next[K](ctx, tx, table, 2)
			same(t, "the keys of Next", next, keys)
			return errors.Join(err, pessimistic.Lock(ctx, tx, table, keys))
		}))
		for _, key := range keys {
			must(t, table.Update(ctx, db.DB, key, rowlatch.Add("n", 1)))
		}
		same(t, "the writes", db.Int(t, "SELECT n FROM "+table.Name), 2)
	})
}

func TestChangedKeysFindTheirRows(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		const id = "'6ba7b810-9dad-11d1-80b4-00c04fd430c8'"
		binary, bytes := pick(db, "a BYTEA", "a BINARY(16)", "a BLOB"), pick(db, `'\x6ba7b8109dad11d180b400c04fd430c8'`, "x'6ba7b8109dad11d180b400c04fd430c8'", "x'6ba7b8109dad11d180b400c04fd430c8'")
		usableKeys[string](t, db, "a VARCHAR(9)", "'锁,a'", "a")
		usableKeys[any](t, db, "a VARCHAR(9)", "'a'", "a")
		usableKeys[any](t, db, "a {uuid}", id, "a")
		usableKeys[string](t, db, "a {uuid}", id, "a")
		usableKeys[uuid.UUID](t, db, "a {uuid}", id, "a")
		usableKeys[[]byte](t, db, binary, bytes, "a")
		usableKeys[rowlatch.Key](t, db, binary, bytes, "a")
		usableKeys[rowlatch.Key](t, db, "a {uuid}, b {timestamp}, c DECIMAL(9,2), d DATE", id+", '2030-01-02 03:04:05.5', 1.10, '2030-01-02'", "a", "b", "c", "d")
		usableKeys[any](t, db, "a INT, b VARCHAR(9)", "1, 'b'", "a", "b")
		if db.Dialect == rowlatch.MySQL {
			usableKeys[uint64](t, db, "a BIGINT UNSIGNED", "18446744073709551615", "a")
			usableKeys[rowlatch.Key](t, db, "a BIT(8), b ENUM('y', 'x'), c BIGINT UNSIGNED, d VARBINARY(4)", "49, 'x', 18446744073709551615, 'ab'", "a", "b", "c", "d")
		}
	})
}

func TestKeysThatCannotBeReportedChangeNothing(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		exec(t, db, "CREATE TABLE codes (id INT PRIMARY KEY, code VARCHAR(9) UNIQUE, n INT NOT NULL)", "INSERT INTO codes VALUES (1, '7', 0), (300, 'x', 0), (3, NULL, 0)")
		byID, byCode := rowlatch.Table{Name: "codes"}, rowlatch.Table{Name: "codes", Key: []string{"code"}}
		refused := func(h *rowlatch.DB) {
			fails := func(table rowlatch.Table, keys rowlatch.Clause) {
				t.Helper()
				wantRefusal(t, errOf(table.UpdateAll(t.Context(), h, rowlatch.Equal("n", 0), rowlatch.Add("n", 1), keys)), "ReturningKeys")
			}
			small := []int8{9}
			fails(byID, rowlatch.ReturningKeys(&small))
			same(t, "the destination", small, []int8{9})
			fails(byCode, rowlatch.ReturningKeys(new([]int64)))
			fails(byCode, rowlatch.ReturningKeys(new([]rowlatch.Key)))
		}
		refused(db.DB)
		must(t, wrapped(t, db, db.Pool, refused))
		same(t, "the changes", db.Int(t, "SELECT SUM(n) FROM codes"), 0)
	})
}

func TestKeysThatMySQLCannotFollow(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		exec(t, db, "CREATE TABLE codes (id INT, n INT NOT NULL, twice INT AS (n * 2) STORED UNIQUE)", "INSERT INTO codes (id, n) VALUES (1, 1), (1, 5)")
		add, keys := rowlatch.Add("n", 1), rowlatch.ReturningKeys(new([]int))
		computed, repeating := rowlatch.Table{Name: "codes", Key: []string{"twice"}}, rowlatch.Table{Name: "codes"}
		wantRefusal(t, errOf(computed.UpdateAll(t.Context(), db.DB, rowlatch.Equal("id", 1), add, keys)), "changed the key")
		wantRefusal(t, errOf(repeating.UpdateAll(t.Context(), db.DB, rowlatch.Equal("id", 1), rowlatch.Limit(1), add, keys)), "not unique")
		must(t, errOf(repeating.UpdateAll(t.Context(), db.DB, rowlatch.Greater("n", 1), add, keys)))
		same(t, "the values", testdb.Column[int](t, db, "SELECT n FROM codes ORDER BY n"), []int{1, 6})
	}, mysql)
}

// next returns the keys of up to nine rows.
func next[K any](t *testing.T, db *rowlatch.DB, table rowlatch.Table) (keys []K) {
	t.Helper()
	must(t, rowlatch.InTx(t.Context(), db, func(ctx context.Context, tx *rowlatch.DB) (err error) {
		keys, err = pessimistic.Next[K](ctx, tx, table, 9, rowlatch.OrderBy("id"))
		return err
	}))
	return keys
}

func TestKeysThatTheConnectionCannotCarry(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		exec(t, db, "CREATE TABLE codes (id VARCHAR(9) PRIMARY KEY, n INT) CHARACTER SET utf8mb4", "INSERT INTO codes VALUES ('a😀', 0), ('b', 0), ('a?', 5)")
		codes, narrow := rowlatch.Table{Name: "codes"}, db.Open(t, testdb.Param("charset", "utf8")).DB
		same(t, "the number of rows of Next", len(next[string](t, narrow, codes)), 3)
		clauses := []rowlatch.Clause{rowlatch.Equal("n", 0), rowlatch.Add("n", 1), rowlatch.ReturningKeys(new([]string))}
		wantRefusal(t, errOf(codes.UpdateAll(t.Context(), narrow, clauses...)), "by its key")
		must(t, errOf(codes.UpdateAll(t.Context(), db.DB, clauses...)))
		same(t, "the values", testdb.Column[int](t, db, "SELECT n FROM codes ORDER BY n"), []int{1, 1, 5})
	}, mysql)
}

func TestNextFindsKeysWhateverBecomesOfTheirIndex(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		exec(t, db, "CREATE TABLE codes (n INT PRIMARY KEY, id INT NOT NULL, UNIQUE u (id))", "INSERT INTO codes VALUES (1, 7)")
		hidden := map[string]string{testdb.MySQL: "INVISIBLE", testdb.MariaDB: "IGNORED"}[db.Server]
		for _, change := range []string{"COMMENT ''", "RENAME INDEX u TO v", "ALTER INDEX v " + hidden} {
			exec(t, db, "ALTER TABLE codes "+change)
			same(t, "the keys after "+change, next[int](t, db.DB, rowlatch.Table{Name: "codes"}), []int{7})
		}
	}, mysql)
}

func TestChangedKeysWaitForNoOtherRow(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		createJobs(t, db, 7)
		impatient := db.Open(t, testdb.Param("innodb_lock_wait_timeout", "1")).DB
		must(t, wrapped(t, db, db.Pool, func(*rowlatch.DB) {
			same(t, "the keys", marked(t, db, impatient, jobs.UpdateAll, 1, rowlatch.Greater("id", 0), rowlatch.OrderBy("id"), rowlatch.Limit(5)), []int64{1, 2, 3, 4, 5})
		}, "SELECT 1 FROM jobs WHERE id = 7 FOR UPDATE"))
	}, mysql)
}

func TestChangedKeysOfAJoinInOrder(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		createJobs(t, db, 3)
		exec(t, db, createNotes, "INSERT INTO notes (id) VALUES (1), (2), (3)", "CREATE VIEW shown AS SELECT jobs.*, note FROM jobs JOIN notes USING (id)")
		eachChangeAll(t, db, shown, func(t *testing.T, change changeAll) {
			same(t, "the keys", marked(t, db, db.DB, change, 1, rowlatch.OrderBy("place"), rowlatch.Limit(2)), []int64{2, 3})
		})
	}, mysql)
}

func TestChangedKeysOfRowsThatATriggerDeletes(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		createJobs(t, db, 6)
		const archive = "DELETE FROM jobs WHERE id = NEW.id AND status = 'done'"
		exec(t, db, pick(db, trigger("archive", "AFTER UPDATE ON jobs FOR EACH ROW", archive+"; RETURN NULL"), nil,
			[]string{"CREATE TRIGGER archive AFTER UPDATE ON jobs BEGIN " + archive + "; END"})...)
		eachChangeAll(t, db, jobs, func(t *testing.T, change changeAll) {
			want := testdb.Column[int64](t, db, "SELECT id FROM jobs ORDER BY id LIMIT 2")
			var ids []int64
			must(t, errOf(change(t.Context(), db.DB, rowlatch.OrderBy("id"), rowlatch.Limit(2), rowlatch.ReturningKeys(&ids))))
			same(t, "the keys", slices.Sorted(slices.Values(ids)), want)
		})
	}, notMySQL, testdb.Direct)
}

func TestChangedKeysAsRawBytesAreCopies(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		createJobs(t, db, 3)
		var ids []sql.RawBytes
		must(t, errOf(jobs.UpdateAll(t.Context(), db.DB, rowlatch.Greater("id", 0), rowlatch.ReturningKeys(&ids))))
		same(t, "the keys", slices.Sorted(slices.Values(slices.Concat(ids...))), []byte("123"))
	}, testdb.Only(testdb.MySQL, testdb.SQLite))
}

func TestReturningKeysWhereItDoesNotApply(t *testing.T) {
	db, ctx := testdb.New(t, "sqlite/sql").DB, t.Context()
	set, all, keys := rowlatch.Set("mark", 1), rowlatch.Greater("id", 0), rowlatch.ReturningKeys(new([]int64))
	wantRefusal(t, jobs.Update(ctx, db, 1, set, keys), "ReturningKeys does not apply to Update")
	wantRefusal(t, jobs.Insert(ctx, db, set, keys), "ReturningKeys does not apply to Insert")
	wantRefusal(t, rowlatch.Apply(ctx, db, jobs.DeleteOp(1, keys)), "ReturningKeys does not apply")
	wantRefusal(t, errOf(jobs.UpdateAll(ctx, db, set, rowlatch.Scope(keys))), "ReturningKeys")
	wantRefusal(t, errOf(jobs.UpdateAll(ctx, db, set, all, keys, keys)), "two ReturningKeys")
	wantRefusal(t, errOf(jobs.UpdateAll(ctx, db, set, all, rowlatch.ReturningKeys[int64](nil))), "destination is nil")
	wantRefusal(t, errOf(rowlatch.Table{Name: "jobs", Key: []string{"id", "place"}}.UpdateAll(ctx, db, set, all, keys)), "*[]rowlatch.Key")
}
