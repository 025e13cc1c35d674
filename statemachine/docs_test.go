package statemachine_test

import (
	"context"
	"errors"
	"testing"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/statemachine"
)

var ErrCouponUsed = errors.New("the coupon has been used")

func TestDocumentedTransition(t *testing.T) {
	redeem := func(ctx context.Context, db *rowlatch.DB, id int64, user string) error {
		type Status string
		const Issued, Locked, Used, Expired Status = "issued", "locked", "used", "expired"

		coupons := rowlatch.Table{Name: "coupons"}
		coupon, err := statemachine.New(statemachine.Config[Status]{
			Table: coupons, Column: "status",
			Transitions: map[Status][]Status{Issued: {Locked, Used, Expired}, Locked: {Used, Issued}},
		})
		if err != nil {
			return err
		}

		err = coupon.Transition(ctx, db, id, Used, rowlatch.Set("used_by", user))
		if errors.Is(err, statemachine.ErrAlready) {
			return ErrCouponUsed
		}

		return err
	}
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		db.Exec(t, `CREATE TABLE coupons (id BIGINT PRIMARY KEY, status VARCHAR(9), used_by VARCHAR(9))`)
		db.Exec(t, `INSERT INTO coupons VALUES (1, 'issued', NULL)`)
		want(t, redeem(t.Context(), db.DB, 1, "ann"), nil)
		want(t, redeem(t.Context(), db.DB, 1, "bob"), ErrCouponUsed)
		if user := db.String(t, `SELECT used_by FROM coupons`); user != "ann" {
			t.Errorf("the coupon was used by %s", user)
		}
	})
}
