package idempotency_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/idempotency"
	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/stmt"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/migrations"
)

func TestReplayMismatchAndScope(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		first := do(t, db.DB, request, false)
		if again := do(t, db.Open(t).DB, request, true); again != first {
			t.Errorf("replayed %v, want %v", again, first)
		}

		other := request
		other.Fingerprint = []byte("amount=31")
		_, _, err := idempotency.Do(t.Context(), db.DB, other, pay)
		wantIs(t, err, idempotency.ErrMismatch)
		wantText(t, err, `rowlatch: idempotency key "k1" in scope "acme": the key was used for a different request`)

		other.Scope = "globex"
		do(t, db.DB, other, false)
		wantRows(t, db, "payments", 2)
	})
}

func TestKeysAreExactBytes(t *testing.T) {
	long := strings.Repeat("x", idempotency.MaxKey-1)
	requests := []idempotency.Request{{Scope: "a", Key: "bc"}, {Scope: "ab", Key: "c"}, {Scope: "A", Key: "bc"}, {Scope: long + "s", Key: long + "k"}}
	for _, key := range []string{"Job", "job", "job ", "jöb", "job\x00", "\xff", "\xfe", `\x6a`, "j", "锁:库存", "'; --", long + "a", long + "b"} {
		requests = append(requests, keyed(key))
	}
	each(t, func(t *testing.T, db *testdb.Target) {
		for _, replay := range []bool{false, true} {
			for _, req := range requests {
				do(t, db.DB, req, replay)
			}
		}
	})
}

// Rows outlive releases, so what they hold is fixed.
func TestStoredFormat(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		do(t, db.DB, idempotency.Request{Scope: "s", Key: "k", Fingerprint: []byte("abc")}, false)
		column := func(name string) []byte {
			return testdb.Scalar[[]byte](t, db, `SELECT `+name+` FROM rowlatch_idempotency`)
		}
		got := fmt.Sprintf("%s %s %x %s", column("scope"), column("request_key"), column("fingerprint"), column("result"))
		if want := `s k ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad {"Payment":1}`; got != want {
			t.Errorf("stored %s, want %s", got, want)
		}
		expires := time.UnixMicro(db.Int(t, `SELECT expires_at FROM rowlatch_idempotency`))
		if left := time.Until(expires).Round(time.Hour); left != 24*time.Hour {
			t.Errorf("expires in %v, want 24h", left)
		}
	})
}

func TestFailureLeavesTheKeyFree(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		for _, c := range []struct {
			end  func() error
			want error
		}{
			{func() error { return errWork }, errWork},
			{func() error { panic(errWork) }, errWork},
			{func() error { cancel(); return nil }, context.Canceled},
		} {
			err := func() (err error) {
				defer func() {
					if p := recover(); p != nil {
						err = p.(error)
					}
				}()
				_, _, err = idempotency.Do(ctx, db.DB, request, func(ctx context.Context, tx *rowlatch.DB) (receipt, error) {
					r, err := pay(ctx, tx)
					return r, errors.Join(err, c.end())
				})
				return err
			}()
			wantIs(t, err, c.want)
		}
		do(t, db.DB, idempotency.Request{Scope: request.Scope, Key: request.Key}, false, patient)
		wantRows(t, db, "payments", 1)
	})
}

func TestInCallersTransaction(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		for i, level := range levels {
			req := keyed(level.String())
			for _, verdict := range []error{errWork, nil} {
				wantIs(t, rowlatch.InTx(t.Context(), db.DB, func(ctx context.Context, tx *rowlatch.DB) error {
					_, _, err := idempotency.Do(ctx, tx, req, func(ctx context.Context, tx *rowlatch.DB) (receipt, error) {
						r, err := pay(ctx, tx)
						return r, errors.Join(err, errWork)
					})
					wantIs(t, err, errWork)
					if first, again := do(t, tx, req, false), do(t, tx, req, true); first != again {
						t.Errorf("replayed %v, want %v", again, first)
					}
					_, _, err = idempotency.Do(ctx, tx, idempotency.Request{Key: req.Key, Fingerprint: []byte("other")}, pay)
					wantIs(t, err, idempotency.ErrMismatch)
					return verdict
				}, rowlatch.Isolation(level)), verdict)
			}
			do(t, db.DB, req, true)
			wantRows(t, db, "payments", int64(i+1))
		}
	})
}

func TestNestedCallWithTheSameKeyIsInProgress(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		_, _, err := idempotency.Do(t.Context(), db.DB, request, func(ctx context.Context, tx *rowlatch.DB) (receipt, error) {
			r, _, err := idempotency.Do(ctx, tx, request, pay, idempotency.Wait(0))
			return r, err
		})
		wantIs(t, err, idempotency.ErrInProgress)
	})
}

func TestWorkKeepsTheCallersLockTimeout(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		must(t, rowlatch.InTx(t.Context(), db.DB, func(ctx context.Context, tx *rowlatch.DB) error {
			read := func(ctx context.Context, query string) (value string) {
				_, err := (*conn.Handle)(tx).Read(ctx, stmt.Query{SQL: query}, conn.Into(&value))
				must(t, err)
				return value
			}
			read(ctx, "SELECT set_config('lock_timeout', '77s', true)")
			for range 2 {
				inside, _, err := idempotency.Do(ctx, tx, request, func(ctx context.Context, _ *rowlatch.DB) (string, error) {
					return read(ctx, "SHOW lock_timeout"), nil
				})
				must(t, err)
				if after := read(ctx, "SHOW lock_timeout"); inside != "77s" || after != "77s" {
					t.Errorf("lock_timeout is %s in the work and %s after it, want 77s", inside, after)
				}
			}
			return nil
		}))
	}, testdb.Dialects(rowlatch.Postgres))
}

func TestResultThatCannotBeStoredRollsBack(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		returning := func(text string) (string, bool, error) {
			return idempotency.Do(t.Context(), db.DB, request, func(ctx context.Context, tx *rowlatch.DB) (string, error) {
				_, err := pay(ctx, tx)
				return text, err
			})
		}
		largest := strings.Repeat("x", idempotency.MaxResult-len(`""`))
		_, _, err := returning(largest + "x")
		wantText(t, err, "the limit is 1048576")
		_, _, err = returning("\xff")
		wantText(t, err, "does not survive")
		wantRows(t, db, "payments", 0)

		for _, wantReplay := range []bool{false, true} {
			if got, replayed, err := returning(largest); got != largest || replayed != wantReplay || err != nil {
				t.Errorf("got %d bytes, replayed %t, %v", len(got), replayed, err)
			}
		}
		_, replayed, err := idempotency.Do(t.Context(), db.DB, request, pay)
		wantText(t, err, "cannot be decoded as idempotency_test.receipt")
		if replayed {
			t.Error("replayed is set beside an error")
		}
		wantRows(t, db, "payments", 1)
	})
}

func TestSchemaAndMissingTable(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		ctx, name := t.Context(), db.Schema(t)
		in := idempotency.Schema(name)
		db.Exec(t, `CREATE TABLE payments (id {autokey}, amount BIGINT NOT NULL)`)
		_, _, err := idempotency.Do(ctx, db.DB, request, pay, in, noPrune)
		wantText(t, err, "migrations.Up")
		wantText(t, rowlatch.InTx(ctx, db.DB, func(ctx context.Context, tx *rowlatch.DB) error {
			_, err := idempotency.Begin[receipt](ctx, tx, request, in, noPrune)
			return err
		}), "migrations.Up")
		_, err = idempotency.Prune(ctx, db.DB, in)
		wantText(t, err, "migrations.Up")

		must(t, migrations.Up(ctx, db.SQL, db.Dialect, migrations.Schema(name)))
		do(t, db.DB, request, false, in, noPrune)
		do(t, db.DB, request, true, in, noPrune)
		db.Exec(t, `UPDATE "`+name+`".rowlatch_idempotency SET expires_at = 0`)
		if n, err := idempotency.Prune(ctx, db.DB, in); n != 1 || err != nil {
			t.Errorf("pruned %d, %v; want 1", n, err)
		}
	})
}

func TestBadInput(t *testing.T) {
	db, ctx := testdb.New(t, "sqlite/sql").DB, t.Context() // not migrated, so any statement would fail differently
	tooLong := strings.Repeat("x", 256)
	for text, req := range map[string]idempotency.Request{
		"the key is empty":        {},
		"the key has 256 bytes":   {Key: tooLong},
		"the scope has 256 bytes": {Key: "k", Scope: tooLong},
	} {
		_, _, err := idempotency.Do(ctx, db, req, pay)
		wantIs(t, err, idempotency.ErrInvalidRequest)
		wantText(t, err, text)
	}
	for text, opt := range map[string]idempotency.Option{
		"Retention(0s)":       idempotency.Retention(0),
		"TTL(-1s)":            idempotency.TTL(-time.Second),
		"Wait(25h0m0s)":       idempotency.Wait(25 * time.Hour),
		"Isolation(Snapshot)": idempotency.Isolation(sql.LevelSnapshot),
		"NUL byte":            idempotency.Schema("a\x00"),
	} {
		_, err := idempotency.Begin[receipt](ctx, db, request, opt)
		wantText(t, err, text)
	}
	_, _, err := idempotency.Do[receipt](ctx, db, request, nil)
	wantText(t, err, "nil function")
	_, _, err = idempotency.Do(ctx, nil, request, pay)
	wantText(t, err, "the DB is nil")
	var none *idempotency.Claim[receipt]
	wantText(t, none.Release(ctx, db), "the Claim is nil")
	wantText(t, rowlatch.InTx(ctx, db, func(ctx context.Context, tx *rowlatch.DB) error {
		_, err := idempotency.Prune(ctx, tx)
		return err
	}), "not a transaction")
}

type recorder []string

func (r *recorder) Start(ctx context.Context, _ rowlatch.Operation) context.Context { return ctx }

func (r *recorder) End(_ context.Context, op rowlatch.Operation, out rowlatch.Outcome) {
	*r = append(*r, strings.TrimSpace(op.Name+" "+op.Table+" "+out.Guard))
}

func TestObserverSeesEachCallOnce(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		var got recorder
		observed := db.DB.Observe(&got)
		do(t, observed, request, false)
		_, err := idempotency.Begin[receipt](t.Context(), observed, idempotency.Request{Scope: request.Scope, Key: request.Key})
		wantIs(t, err, idempotency.ErrMismatch)
		want := []string{"insert payments", "idempotency.do rowlatch_idempotency", "idempotency.begin rowlatch_idempotency mismatch"}
		if !slices.Equal(got, want) {
			t.Errorf("observed %q, want %q", got, want)
		}
	}, testdb.Only(testdb.SQLite))
}
