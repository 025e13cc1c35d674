package store

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Code is the kind of a [Refusal], for programs to test.
type Code string

// The kinds of refusal.
const (
	Invalid           Code = "invalid"
	OutOfStock        Code = "out_of_stock"
	CouponUnavailable Code = "coupon_unavailable"
	WrongStatus       Code = "wrong_status"
	Overdue           Code = "overdue"
)

// Refusal says why the shop did not do what was asked, in words fit for a client.
type Refusal struct {
	Code   Code
	Detail string
}

func (r *Refusal) Error() string { return r.Detail }

func refuse(code Code, format string, args ...any) error {
	return &Refusal{Code: code, Detail: fmt.Sprintf(format, args...)}
}

// These limits keep the largest total below 2^53, which every JSON parser reads exactly.
const (
	maxCents    = 1_000_000_000
	maxStock    = 1_000_000_000
	maxQuantity = 1000
	maxLines    = 50
	maxText     = 200
)

func checkRange(field string, n, least, most int64) error {
	if n < least || n > most {
		return refuse(Invalid, "%s must be from %d to %d", field, least, most)
	}
	return nil
}

func checkText(field, text string) error {
	if strings.TrimSpace(text) == "" || !utf8.ValidString(text) || utf8.RuneCountInString(text) > maxText || strings.ContainsFunc(text, unicode.IsControl) {
		return refuse(Invalid, "%s must have 1 to %d characters, and no control characters", field, maxText)
	}
	return nil
}
