package statemachine_test

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/statemachine"
)

func TestHistoryInAnotherSchema(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		ctx, audit := t.Context(), db.Schema(t)
		createHistory(t, db, audit)
		createCoupons(t, db, Issued, Issued)
		m := build(t, statemachine.Config[Status]{Table: coupons, Column: "status", Transitions: edges, History: true, HistorySchema: audit})
		for _, to := range []Status{Locked, Issued, Expired} {
			want(t, m.Transition(ctx, db.DB, 1, to), nil)
		}
		db.Exec(t, `UPDATE coupons SET deleted = 1`)
		wantPath(t, db, m, 1, Issued, Locked, Issued, Expired)
		wantPath(t, db, m, 2)

		last, err := m.History(ctx, db.DB, 1, rowlatch.Limit(2), rowlatch.Scope(rowlatch.Equal("amount", 1)))
		if err != nil || len(last) != 2 || last[1].To != Expired || last[1].At.Before(last[0].At) || time.Since(last[1].At).Abs() > 10*time.Minute {
			t.Errorf("the last two entries are %v, %v", last, err)
		}
		_, err = m.History(ctx, db.DB, 1, rowlatch.Scope(rowlatch.Equal("amount", 2)))
		want(t, err, rowlatch.ErrNotFound)

		// The stored format. The hash is that of "1".
		first := ` FROM "` + audit + `".rowlatch_transitions WHERE table_name = 'coupons' AND column_name = 'status'
			AND row_key = '1' AND from_state = 'issued' AND to_state = 'locked'`
		if got := hex.EncodeToString(testdb.Scalar[[]byte](t, db, `SELECT row_hash`+first)); got != "6b86b273ff34fce19d6b804eff5a3f5747ada4eaa22f1d49c01e52ddb7875b4b" {
			t.Errorf("row_hash = %s", got)
		}
	})
}

func TestChangeAndRecordAreAtomic(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		createCoupons(t, db, Issued)
		m := couponMachine(t, true)
		withoutTable := func(ctx context.Context, h *rowlatch.DB) error {
			wantText(t, m.Transition(ctx, h, 1, Locked), "migrations.Up")
			_, err := m.TransitionAll(ctx, h, Locked)
			wantText(t, err, "migrations.Up")
			return coupons.Update(ctx, h, 1, rowlatch.Add("amount", 1))
		}
		want(t, withoutTable(t.Context(), db.DB), nil)
		want(t, rowlatch.InTx(t.Context(), db.DB, withoutTable), nil)
		_, err := m.History(t.Context(), db.DB, 1)
		wantText(t, err, "migrations.Up")
		if wantStates(t, db, Issued); db.Int(t, `SELECT amount FROM coupons`) != 3 {
			t.Error("the caller's transaction did not go on")
		}

		createHistory(t, db, "")
		undo := errors.New("undo")
		want(t, rowlatch.InTx(t.Context(), db.DB, func(ctx context.Context, tx *rowlatch.DB) error {
			want(t, m.Transition(ctx, tx, 1, Locked), nil)
			return undo
		}), undo)
		wantStates(t, db, Issued)
		wantPath(t, db, m, 1)
	})
}

func TestTransitionAllRecordsMoreThanOneBatch(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		createHistory(t, db, "")
		createCoupons(t, db, slices.Repeat([]Status{Issued, Locked, Used}, 300)...)
		m := couponMachine(t, true)
		if n, err := m.TransitionAll(t.Context(), db.DB, Expired, rowlatch.OrderBy("amount"), rowlatch.Limit(502)); n != 502 || err != nil {
			t.Fatalf("got %d, %v", n, err)
		}
		for state, first := range map[Status]int{Issued: 1, Locked: 2} {
			recorded := testdb.Column[int](t, db, `SELECT row_key FROM rowlatch_transitions WHERE from_state = ? ORDER BY id`, string(state))
			changed := testdb.Column[int](t, db, `SELECT id FROM coupons WHERE status = 'expired' AND id % 3 = ? ORDER BY id`, first)
			if len(recorded) != 251 || !slices.Equal(recorded, changed) {
				t.Errorf("from %s, recorded %v and changed %v", state, recorded, changed)
			}
		}
	})
}

func TestHistoryIsAnUnbrokenPathUnderRaces(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		createHistory(t, db, "")
		createCoupons(t, db, Issued, Issued, Issued)
		ctx, states := t.Context(), []Status{Issued, Locked, Used}
		m := build(t, statemachine.Config[Status]{
			Table: coupons, Column: "status", History: true,
			Transitions: map[Status][]Status{Issued: {Locked, Used}, Locked: {Issued, Used}, Used: {Issued, Locked}},
		})
		var wg sync.WaitGroup
		var moved atomic.Int64
		for worker := range 6 {
			wg.Go(func() {
				for i := range 12 {
					n, err := int64(1), error(nil)
					if to := states[(worker+i)%3]; worker < 2 {
						n, err = m.TransitionAll(ctx, db.DB, to)
					} else {
						err = m.Transition(ctx, db.DB, 1+worker%3, to)
					}
					if err == nil {
						moved.Add(n)
					} else if !errors.Is(err, statemachine.ErrAlready) {
						t.Error(err)
					}
				}
			})
		}
		wg.Wait()
		for id := 1; id <= 3; id++ {
			entries, err := m.History(ctx, db.DB, id)
			want(t, err, nil)
			path := []Status{Issued}
			for _, e := range entries {
				path = append(path, e.To)
			}
			wantPath(t, db, m, id, path...)
			if db.Int(t, `SELECT version FROM coupons WHERE id = ? AND status = ?`, id, string(path[len(entries)])) != int64(len(path)) {
				t.Errorf("coupon %d has changed more often than in %v", id, path)
			}
			moved.Add(-int64(len(entries)))
		}
		if moved.Load() != 0 {
			t.Errorf("%d more moves were reported than recorded", moved.Load())
		}
	})
}

func TestOneHistoryWhateverTheKeysGoType(t *testing.T) {
	id := uuid.MustParse("0190a1b2-c3d4-7e5f-8a6b-7c8d9e0f1a2b")
	at := time.Date(2026, 1, 2, 3, 4, 5, 600_000_000, time.UTC)
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		createHistory(t, db, "")
		type spellings struct {
			columnType  string
			first, then any
			golden      string
		}
		cases := []spellings{
			{"INT", 42, int64(42), "42"},
			{"INT", "42", uint8(42), "42"},
			{"DECIMAL(20)", int64(1<<62 + 1), "4611686018427387905", "4611686018427387905"},
			{"{uuid}", id, id.String(), id.String()},
			{"VARCHAR(20)", Status("jöb,1"), new("jöb,1"), "jöb%2C1"},
			{"{timestamp}", at, &at, "2026-01-02T03:04:05.6Z"},
			{map[bool]string{true: "VARBINARY(16)", false: "{blob}"}[db.Dialect == rowlatch.MySQL], []byte{0, 0xff}, []byte{0, 0xff}, "%00%FF"},
		}
		switch db.Dialect {
		case rowlatch.Postgres:
			cases = append(cases, spellings{"uuid", strings.ToUpper(id.String()), id, id.String()})
		case rowlatch.MySQL:
			cases = append(cases, spellings{"VARCHAR(9)", "Ann", "Ann", "Ann"},
				spellings{"BIGINT UNSIGNED", uint64(1<<64 - 2), "18446744073709551614", "18446744073709551614"})
		}
		for i, c := range cases {
			ctx, table := t.Context(), rowlatch.Table{Name: fmt.Sprint("keyed", i), Key: []string{"tenant", "k"}}
			db.Exec(t, `CREATE TABLE `+table.Name+` (tenant INT, k `+c.columnType+`, status VARCHAR(9), PRIMARY KEY (tenant, k))`)
			want(t, table.Insert(ctx, db.DB, rowlatch.Set("tenant", 7), rowlatch.Set("k", c.first), rowlatch.Set("status", "issued")), nil)
			m := build(t, statemachine.Config[Status]{Table: table, Column: "status", Transitions: edges, History: true})
			first, then := rowlatch.Key{7, c.first}, rowlatch.Key{int64(7), c.then}
			if c.first == "Ann" {
				first[1] = "ANN"
			}

			want(t, m.Transition(ctx, db.DB, first, Locked), nil)
			want(t, m.Transition(ctx, db.DB, then, Issued), nil)
			_, err := m.TransitionAll(ctx, db.DB, Expired)
			want(t, err, nil)
			wantPath(t, db, m, first, Issued, Locked, Issued, Expired)
			want(t, table.Delete(ctx, db.DB, first), nil)
			wantPath(t, db, m, then, Issued, Locked, Issued, Expired)
			if got := db.String(t, `SELECT DISTINCT row_key FROM rowlatch_transitions WHERE table_name = ?`, table.Name); got != "7,"+c.golden {
				t.Errorf("row_key = %q, want 7,%s", got, c.golden)
			}
		}
	})
}
