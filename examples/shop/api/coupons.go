package api

import "net/http"

func (a api) createCoupon(w http.ResponseWriter, r *http.Request) error {
	var in struct {
		Code          string `json:"code"`
		DiscountCents int64  `json:"discount_cents"`
	}
	if err := decode(r, &in); err != nil {
		return err
	}
	coupon, err := a.shop.CreateCoupon(r.Context(), in.Code, in.DiscountCents)
	if err != nil {
		return err
	}
	w.Header().Set("Location", "/coupons/"+coupon.Code)
	return reply(w, http.StatusCreated, coupon)
}

func (a api) getCoupon(w http.ResponseWriter, r *http.Request) error {
	coupon, err := a.shop.Coupon(r.Context(), r.PathValue("code"))
	return replyOK(w, coupon, err)
}
