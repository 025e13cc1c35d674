package store

import (
	"cmp"
	"context"
	"errors"
	"regexp"
	"strings"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/optimistic"
	"github.com/rowlatch/rowlatch/statemachine"
)

// CouponStatus says whether a coupon can be spent.
type CouponStatus string

// The states of a coupon.
const (
	Issued CouponStatus = "issued"
	Held   CouponStatus = "held" // by an unpaid order
	Used   CouponStatus = "used"
)

var (
	coupons      = rowlatch.Table{Name: "coupons", Key: []string{"code"}, Version: "version"}
	couponRows   = must(optimistic.NewStore[Coupon](coupons, optimistic.Config{}))
	couponStatus = must(statemachine.New(statemachine.Config[CouponStatus]{
		Table: coupons, Column: "status",
		Transitions: map[CouponStatus][]CouponStatus{Issued: {Held}, Held: {Used, Issued}},
	}))
)

// Coupon takes an amount off one order.
type Coupon struct {
	Code          string       `json:"code"`
	DiscountCents int64        `json:"discount_cents"`
	Status        CouponStatus `json:"status"`
	Version       int64        `json:"-"`
}

var codeForm = regexp.MustCompile(`^[A-Za-z0-9_-]{1,40}$`)

// cleanCode returns a code as it is stored, whatever its case and surrounding space.
func cleanCode(code string) (string, error) {
	if code = strings.TrimSpace(code); !codeForm.MatchString(code) {
		return "", refuse(Invalid, "a coupon's code must have 1 to 40 of the characters A-Z, 0-9, - and _")
	}
	return strings.ToUpper(code), nil
}

// CreateCoupon issues a coupon.
func (s *Store) CreateCoupon(ctx context.Context, code string, discountCents int64) (Coupon, error) {
	code, err := cleanCode(code)
	if err := cmp.Or(err, checkRange("discount_cents", discountCents, 1, maxCents)); err != nil {
		return Coupon{}, err
	}
	c := Coupon{Code: code, DiscountCents: discountCents, Status: Issued}
	err = couponRows.Insert(ctx, s.db(ctx), &c)
	return c, err
}

// Coupon returns one coupon.
func (s *Store) Coupon(ctx context.Context, code string) (Coupon, error) {
	code, err := cleanCode(code)
	if err != nil {
		return Coupon{}, err
	}
	return couponRows.Get(ctx, s.db(ctx), code)
}

// holdCoupon returns the coupon's discount. Of the checkouts that race for it, one succeeds.
func (s *Store) holdCoupon(ctx context.Context, code string) (discountCents int64, err error) {
	err = couponStatus.Transition(ctx, s.db(ctx), code, Held, rowlatch.Returning("discount_cents", &discountCents))
	if taken, ok := errors.AsType[*statemachine.TransitionError[CouponStatus]](err); ok {
		return 0, refuse(CouponUnavailable, "coupon %s is %s", code, taken.Found)
	}
	if errors.Is(err, rowlatch.ErrNotFound) {
		return 0, refuse(Invalid, "there is no coupon %s", code)
	}
	return discountCents, err
}
