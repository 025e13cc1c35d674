package applytest_test

import (
	"context"
	"fmt"
	"math/big"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/pessimistic"
	"github.com/rowlatch/rowlatch/sqldb"
)

// A list makes rows ahead of their turn, and merges and reorders its statements. None of that may show.
func TestListsActAsTheirMethodsInOrder(t *testing.T) {
	onMySQL := testdb.Dialects(rowlatch.MySQL)
	eachShop(t, func(t *testing.T, s shop) {
		s.run(t, "a unique key", theLaterOfTwoNewRowsIsTheDuplicate)
		s.run(t, "a foreign key", aNewRowCannotReferToALaterOne)
		s.run(t, "a scope", aNewRowOutsideItsScopeIsNotFound)
		s.run(t, "a date", aRowIsMissingBeforeItsUpsertByAnySpelling, onMySQL)
		s.run(t, "a default and a check", defaultsAndChecksSeeEarlierOps, testdb.Dialects(rowlatch.Postgres))
		s.run(t, "a cascade", aGuardSeesACascadeFromAPlainIndex, testdb.Only(testdb.MariaDB))
		s.run(t, "a snapshot", returningBeginsNoSnapshot, onMySQL)
		s.run(t, "a destination", returningFillsAUsedNumeric, testdb.Only(testdb.AdapterPgx))
	})
}

// eachAlone calls test for each way in which a call runs by itself.
func (s shop) eachAlone(t *testing.T, test func(t *testing.T, do func(call) error)) {
	for _, w := range []way{onThePool, inInTx, inWrapped} {
		t.Run(w.name, func(t *testing.T) { test(t, func(c call) error { return w.run(t.Context(), s, c) }) })
	}
}

func theLaterOfTwoNewRowsIsTheDuplicate(t *testing.T, s shop) {
	s.eachAlone(t, func(t *testing.T, do func(call) error) {
		k := s.fresh()
		one, code := rowlatch.Add("balance", 1), rowlatch.Initial("code", k)
		wantRefusal(t, do(apply(wallets.UpsertOp(k+1, one, code), wallets.UpsertOp(k, one, code))), 1, rowlatch.ErrExists)
		s.want(t, wallets, k, "balance", "")
	})
}

func aNewRowCannotReferToALaterOne(t *testing.T, s shop) {
	s.exec(t, `CREATE TABLE members (id BIGINT PRIMARY KEY, n BIGINT NOT NULL, sponsor BIGINT, FOREIGN KEY (sponsor) REFERENCES members (id))`)
	members, one := rowlatch.Table{Name: "members"}, rowlatch.Add("n", 1)
	s.eachAlone(t, func(t *testing.T, do func(call) error) {
		k := s.fresh()
		sponsor, sponsored := members.UpsertOp(k, one), members.UpsertOp(k+1, one, rowlatch.Initial("sponsor", k))
		wantFailure(t, do(apply(sponsored, sponsor)))
		must(t, do(apply(sponsor, sponsored)))
		s.want(t, members, k, "n", "1, 1")
	})
}

func aNewRowOutsideItsScopeIsNotFound(t *testing.T, s shop) {
	s.eachAlone(t, func(t *testing.T, do func(call) error) {
		k, one := s.fresh(), rowlatch.Add("n", 1)
		outside := uses.UpsertOp(promo(k), one, rowlatch.Scope(rowlatch.Greater("credit", 10)))
		wantRefusal(t, do(apply(outside, uses.UpsertOp(promo(k+1), one))), 0, rowlatch.ErrNotFound)
		s.want(t, uses, k, "n", "")
	})
}

func aRowIsMissingBeforeItsUpsertByAnySpelling(t *testing.T, s shop) {
	s.exec(t, `CREATE TABLE days (id DATE PRIMARY KEY, n BIGINT NOT NULL)`)
	days, one := rowlatch.Table{Name: "days"}, rowlatch.Add("n", 1)
	noon := time.Date(2024, time.March, 31, 12, 0, 0, 0, time.UTC)
	s.eachAlone(t, func(t *testing.T, do func(call) error) {
		wantRefusal(t, do(apply(days.UpdateOp(noon.Add(time.Hour), one), days.UpsertOp(noon, one))), 0, rowlatch.ErrNotFound)
	})
}

func defaultsAndChecksSeeEarlierOps(t *testing.T, s shop) {
	k := s.stock(t, 2)
	s.exec(t,
		fmt.Sprintf(`CREATE FUNCTION in_stock() RETURNS BIGINT STABLE LANGUAGE sql AS 'SELECT stock FROM products WHERE id = %d'`, k),
		`CREATE TABLE counts (id BIGINT PRIMARY KEY, seen BIGINT DEFAULT in_stock())`,
		`CREATE TABLE promises (id BIGINT PRIMARY KEY, n BIGINT CHECK (n <= in_stock()))`)
	counts, promises := rowlatch.Table{Name: "counts"}, rowlatch.Table{Name: "promises"}
	ctx, db := t.Context(), s.plain()
	must(t, rowlatch.Apply(ctx, db, take(k, 1), counts.InsertOp(rowlatch.Set("id", k))))
	must(t, rowlatch.Apply(ctx, db, take(k, 1), take(k+1, 1), counts.InsertOp(rowlatch.Set("id", k+1))))
	s.want(t, counts, k, "seen", "9, 8")
	wantFailure(t, rowlatch.Apply(ctx, db, take(k, 1), promises.InsertOp(rowlatch.Set("id", k), rowlatch.Set("n", 8))))
}

func aGuardSeesACascadeFromAPlainIndex(t *testing.T, s shop) {
	s.exec(t,
		`CREATE TABLE crates (id BIGINT PRIMARY KEY, batch BIGINT, KEY (batch))`,
		`CREATE TABLE bottles (id BIGINT PRIMARY KEY, batch BIGINT, n BIGINT, FOREIGN KEY (batch) REFERENCES crates (batch) ON UPDATE CASCADE)`,
		`INSERT INTO crates VALUES (1, 1)`, `INSERT INTO bottles VALUES (1, 1, 0)`)
	crates, bottles := rowlatch.Table{Name: "crates"}, rowlatch.Table{Name: "bottles"}
	s.eachAlone(t, func(t *testing.T, do func(call) error) {
		err := do(apply(crates.UpdateOp(1, rowlatch.Set("batch", 2)), bottles.UpdateOp(1, rowlatch.Add("n", 1), rowlatch.Equal("batch", 1))))
		wantRefusal(t, err, 1, rowlatch.ErrCondition)
	})
}

func returningBeginsNoSnapshot(t *testing.T, s shop) {
	k := s.stock(t, 3)
	must(t, rowlatch.Apply(t.Context(), s.plain(), take(k, 1), order(k, k))) // which describes the tables
	var name string
	must(t, rowlatch.InTx(t.Context(), s.plain(), func(ctx context.Context, tx *rowlatch.DB) error {
		must(t, orders.Delete(ctx, tx, k))
		must(t, rowlatch.Apply(ctx, tx, take(k, 1, rowlatch.Returning("name", &name)), take(k+1, 1)))
		s.Exec(t, `UPDATE products SET stock = 3 WHERE id = ?`, k+2)
		must(t, pessimistic.Lock(ctx, tx, products, []int64{k + 2}))
		var stock int64
		must(t, sqldb.Unwrap(tx).QueryRowContext(ctx, `SELECT stock FROM products WHERE id = ?`, k+2).Scan(&stock))
		same(t, "the stock under the lock", stock, 3)
		return nil
	}, rowlatch.Attempts(1)))
}

// pgx fills this type from an integer, which its Scan method cannot.
func returningFillsAUsedNumeric(t *testing.T, s shop) {
	k := s.stock(t, 2)
	left := pgtype.Numeric{Int: big.NewInt(4), Valid: true}
	must(t, rowlatch.Apply(t.Context(), s.plain(), take(k, 1, rowlatch.Returning("stock", &left)), take(k+1, 1)))
	same(t, "the returned stock", left.Int.Int64(), 9)
}
