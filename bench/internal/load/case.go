package load

import "github.com/rowlatch/rowlatch/bench/internal/contender"

// Work is what one call does.
type Work int

// The kinds of work.
const (
	Lock     Work = iota // acquire and release a lock
	Job                  // read, change and write a row
	Checkout             // take units of stock, and insert an order
	Limit                // ask a rate limiter for one unit
)

// Case is a kind of work, and how it falls on the keys.
type Case struct {
	Name, Label string
	Work        Work
	Hot         bool // every call takes one same key; otherwise any, at random
	Cart        bool // a hot checkout takes other items too
	Alone       bool // there is one worker, whatever the shape
	Flood       bool // the hot key has used up its limit
}

// The cases.
var (
	JobSpread      = Case{Name: "job-spread", Label: "Job, spread", Work: Job}
	JobHot         = Case{Name: "job-hot", Label: "Job, hot", Work: Job, Hot: true}
	JobAlone       = Case{Name: "job-alone", Label: "Job, alone", Work: Job, Alone: true}
	LockSpread     = Case{Name: "lock-spread", Label: "Lock, spread", Work: Lock}
	LockHot        = Case{Name: "lock-hot", Label: "Lock, hot", Work: Lock, Hot: true}
	CheckoutSpread = Case{Name: "checkout-spread", Label: "Checkout, spread", Work: Checkout}
	CheckoutHot    = Case{Name: "checkout-hot", Label: "Checkout, hot", Work: Checkout, Hot: true}
	CheckoutCart   = Case{Name: "checkout-cart", Label: "Checkout, cart", Work: Checkout, Hot: true, Cart: true}
	CheckoutAlone  = Case{Name: "checkout-alone", Label: "Checkout, alone", Work: Checkout, Alone: true}
	LimitSpread    = Case{Name: "limit-spread", Label: "Limit, spread", Work: Limit}
	LimitHot       = Case{Name: "limit-hot", Label: "Limit, hot", Work: Limit, Hot: true}
	LimitFlood     = Case{Name: "limit-flood", Label: "Limit, flood", Work: Limit, Hot: true, Flood: true}

	Cases = []Case{
		JobSpread, JobHot, JobAlone, LockSpread, LockHot, CheckoutSpread, CheckoutHot, CheckoutCart, CheckoutAlone,
		LimitSpread, LimitHot, LimitFlood,
	}
)

// Admits reports whether c can do this kind of work.
func (k Case) Admits(c contender.Contender) bool {
	if c.SoldOut && k != CheckoutHot || c.Tenfold && k.Alone {
		return false
	}
	return k.Work == Lock && c.Lock != nil || k.Work == Job && c.Job != nil || k.Work == Checkout && c.Checkout != nil ||
		k.Work == Limit && c.Limit != nil
}

// items is the size of an order.
func (k Case) items() int {
	if k.Cart {
		return contender.CartSize
	}
	return 1
}
