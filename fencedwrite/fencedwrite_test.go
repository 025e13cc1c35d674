package fencedwrite_test

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/fencedwrite"
	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
)

func TestMain(m *testing.M) { testdb.Main(m) }

var accounts = rowlatch.Table{Name: "accounts", Token: "last_token"}

// setUp creates account 1 as an adopted table has it: with no token yet.
func setUp(t *testing.T, db *testdb.Target) {
	t.Helper()
	db.Exec(t, `CREATE TABLE accounts (id BIGINT PRIMARY KEY, balance BIGINT NOT NULL, last_token BIGINT)`)
	db.Exec(t, `INSERT INTO accounts (id, balance) VALUES (1, 100)`)
}

func want(t *testing.T, err, target error) {
	t.Helper()
	if !errors.Is(err, target) {
		t.Fatalf("got %v, want %v", err, target)
	}
}

func wantRow(t *testing.T, db *testdb.Target, balance, token int64) {
	t.Helper()
	b, tok := db.Int(t, `SELECT balance FROM accounts WHERE id = 1`), db.Int(t, `SELECT last_token FROM accounts WHERE id = 1`)
	if b != balance || tok != token {
		t.Fatalf("balance %d and token %d, want %d and %d", b, tok, balance, token)
	}
}

func TestStaleTokenIsRefusedByEveryWrite(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		setUp(t, db)
		ctx := t.Context()
		want(t, accounts.Update(ctx, db.DB, 1, rowlatch.Set("balance", 2), fencedwrite.Token(102)), nil)

		err := accounts.Update(ctx, db.DB, 1, rowlatch.Set("balance", 1), fencedwrite.Token(101))
		want(t, err, fencedwrite.ErrStaleToken)
		detail, ok := errors.AsType[*fencedwrite.StaleTokenError](err)
		if !ok || detail.Token != 101 || detail.Found != 102 || err.Error() != "rowlatch: accounts id=1: token 101 is stale, the row has seen 102" {
			t.Fatalf("got %v, with detail %#v", err, detail)
		}
		want(t, fencedwrite.Claim(ctx, db.DB, accounts, 1, 101), fencedwrite.ErrStaleToken)
		want(t, accounts.Delete(ctx, db.DB, 1, fencedwrite.Token(101)), fencedwrite.ErrStaleToken)
		if n, err := accounts.UpdateAll(ctx, db.DB, rowlatch.Set("balance", 1), fencedwrite.Token(101)); n != 0 || err != nil {
			t.Fatalf("UpdateAll = %d, %v", n, err)
		}
		wantRow(t, db, 2, 102)

		want(t, fencedwrite.Claim(ctx, db.DB, accounts, 2, 102), rowlatch.ErrNotFound)
		want(t, accounts.Insert(ctx, db.DB, rowlatch.Set("id", 2), rowlatch.Set("balance", 0), fencedwrite.Token(math.MaxInt64)), nil)
		want(t, fencedwrite.Claim(ctx, db.DB, accounts, 2, math.MaxInt64-1), fencedwrite.ErrStaleToken)
	})
}

func TestIdenticalRewrite(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		setUp(t, db)
		handles := []*rowlatch.DB{db.DB}
		if db.Dialect == rowlatch.MySQL {
			handles = append(handles, db.Open(t, testdb.Param("clientFoundRows", "true")).DB)
		}
		for i, h := range handles {
			token := int64(10 * (i + 1))
			write := func(ctx context.Context, h *rowlatch.DB) error {
				return accounts.Update(ctx, h, 1, rowlatch.Set("balance", 5), fencedwrite.Token(token))
			}
			for range 2 {
				want(t, write(t.Context(), h), nil)
				want(t, rowlatch.InTx(t.Context(), h, write), nil)
				want(t, fencedwrite.Claim(t.Context(), h, accounts, 1, token), nil)
			}
			want(t, accounts.Update(t.Context(), h, 1, rowlatch.Set("balance", 5), fencedwrite.Once(token+1)), nil)
			err := accounts.Update(t.Context(), h, 1, rowlatch.Set("balance", 5), fencedwrite.Once(token+1))
			if !errors.Is(err, fencedwrite.ErrStaleToken) || !strings.Contains(err.Error(), "already been used") {
				t.Fatalf("a second Once gave %v", err)
			}
			wantRow(t, db, 5, token+1)
		}
	})
}

// A, with token 1, has stalled before storing 100+10. B, with token 2, adds 1.
func TestClaimClosesTheGapBetweenReadAndWrite(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		setUp(t, db)
		ctx := t.Context()
		interleave := func(read int64) (errOfA error) {
			errOfA = accounts.Update(ctx, db.DB, 1, rowlatch.Set("balance", 110), fencedwrite.Token(1))
			want(t, accounts.Update(ctx, db.DB, 1, rowlatch.Set("balance", read+1), fencedwrite.Token(2)), nil)
			return errOfA
		}

		// Without Claim, A is told that its 10 is stored, and it is lost.
		want(t, interleave(db.Int(t, `SELECT balance FROM accounts`)), nil)
		wantRow(t, db, 101, 2)

		db.Exec(t, `UPDATE accounts SET balance = 100, last_token = 1`)
		var read int64
		want(t, fencedwrite.Claim(ctx, db.DB, accounts, 1, 2, rowlatch.Returning("balance", &read)), nil)
		want(t, interleave(read), fencedwrite.ErrStaleToken)
		wantRow(t, db, 101, 2)
	})
}

func TestRacingTokens(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		setUp(t, db)
		const callers = 24
		var wg sync.WaitGroup
		var won atomic.Int64
		write := func(clauses ...rowlatch.Clause) {
			if err := accounts.Update(t.Context(), db.DB, 1, clauses...); err == nil {
				won.Add(1)
			} else if !errors.Is(err, fencedwrite.ErrStaleToken) {
				t.Error(err)
			}
		}
		for _, i := range rand.New(rand.NewPCG(1, 2)).Perm(callers) {
			wg.Go(func() { write(rowlatch.Set("balance", i+1), fencedwrite.Token(int64(i+1))) })
		}
		wg.Wait()
		wantRow(t, db, callers, callers)

		won.Store(0)
		for range callers {
			wg.Go(func() { write(rowlatch.Add("balance", 1), fencedwrite.Once(99)) })
		}
		wg.Wait()
		wantRow(t, db, callers+1, 99)
		if won.Load() != 1 {
			t.Errorf("%d callers used one token", won.Load())
		}
	})
}

func TestBadArgumentsSendNothing(t *testing.T) {
	target := testdb.New(t, "sqlite/sql")
	db := (*rowlatch.DB)((*conn.Handle)(target.DB).Intercept(func(_ context.Context, call conn.Call, run func() (conn.Result, error)) (conn.Result, error) {
		t.Errorf("sent %s", call.SQL)
		return run()
	}))
	ctx := t.Context()
	for text, err := range map[string]error{
		"fencedwrite.Token: token 0 is not positive": accounts.Update(ctx, db, 1, fencedwrite.Token(0)),
		"fencedwrite.Once: token -1 is not positive": accounts.Update(ctx, db, 1, fencedwrite.Once(-1)),
		"fencedwrite.Claim: token 0 is not positive": fencedwrite.Claim(ctx, db, accounts, 1, 0),
		"Table.Token is not set":                     fencedwrite.Claim(ctx, db, rowlatch.Table{Name: "accounts"}, 1, 1),
		"Set does not apply to fencedwrite.Claim":    fencedwrite.Claim(ctx, db, accounts, 1, 1, rowlatch.Set("balance", 1)),
		"last_token is changed twice":                accounts.Update(ctx, db, 1, fencedwrite.Token(1), fencedwrite.Once(2)),
		"key id is nil":                              fencedwrite.Claim(ctx, db, accounts, nil, 1),
		"the DB is nil":                              fencedwrite.Claim(ctx, nil, accounts, 1, 1),
	} {
		if err == nil || !strings.Contains(err.Error(), text) {
			t.Errorf("got %v, want %q", err, text)
		}
	}
}
